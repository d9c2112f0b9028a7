PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/kapplyx sandbox run -- sh fixtures/demo.sh

test: .venv/installed
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

bench: .venv/installed
	$(BIN)/python bench/run.py $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[sandbox,dev]'
	touch $@
