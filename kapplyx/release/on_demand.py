"""The parts of `apply` that an ordinary run does without. Each is imported when `apply.py` first names it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kapplyx.release import change_set, diff
    from kapplyx.release.steps import hooks, undo
    from kapplyx.release.waiting import confirm, wait

__all__ = ["change_set", "confirm", "diff", "hooks", "undo", "wait"]

_MODULES = ("change_set", "diff", "steps.hooks", "steps.undo", "waiting.confirm", "waiting.wait")

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        for module in _MODULES:
            if module.rpartition(".")[2] == name:
                return import_module(f"kapplyx.release.{module}")
        raise AttributeError(name)
