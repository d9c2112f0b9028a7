PYTHON ?= python3
# Settings of `make e2e`. They count only on the command line, so that no stray variable calls a cluster disposable.
DISPOSABLE :=
IMAGE :=
RECORD :=
BIN := $(CURDIR)/.venv/bin
# Modules are compiled as they are first used, which is far quicker than compiling all of the kubernetes package.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(BIN):$(PATH)

.PHONY: demo test quick e2e lint bench picture schema compiled

demo: .venv/installed
	$(BIN)/kapplyx sandbox run --nodes 1 -- sh fixtures/demo.sh

test: compiled
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

quick: compiled
	$(BIN)/pytest -q -n 2 -m "not cluster and not slow" $(ARGS)

e2e: compiled
	KAPPLYX_E2E_DISPOSABLE="$(DISPOSABLE)" KAPPLYX_E2E_IMAGE="$(IMAGE)" KAPPLYX_E2E_RECORD="$(RECORD)" \
		$(BIN)/pytest tests/e2e --timeout 600 $(ARGS)

bench: compiled
	$(BIN)/python bench/run.py $(ARGS)

picture: .venv/installed
	$(BIN)/kapplyx sandbox run -- $(BIN)/python docs/picture.py

schema: .venv/installed
	$(BIN)/python -m kapplyx.commandline.set_keys > kapplyx/project/schema.json

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# So that no benchmark or test pays for it.
compiled: .venv/installed
	$(BIN)/python -m compileall -q kapplyx

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[sandbox,dev]'
	touch $@
