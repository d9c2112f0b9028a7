"""Make a Kubernetes cluster say what a set of YAML files says.

The names in `__all__` are the Python API (docs/reference/python.md). Every module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from kapplyx.core.version import __version__

if TYPE_CHECKING:
    from kapplyx.api import (
        Cluster,
        apply,
        connect,
        create_or_replace,
        delete,
        diff,
        list_objects,
        load_manifests,
        watch,
    )
    from kapplyx.core.errors import ClusterError, InputError, KapplyxError, Problem, Source
    from kapplyx.core.model import Action, FieldChange, KeptField, Manifest, Ref, Report, Result, WatchEvent
    from kapplyx.query import Predicates
    from kapplyx.rules.readiness.dispatch import readiness_of
    from kapplyx.rules.readiness.status import Readiness
    from kapplyx.selectors import Selector


__all__ = [
    "Action",
    "Cluster",
    "ClusterError",
    "FieldChange",
    "InputError",
    "KapplyxError",
    "KeptField",
    "Manifest",
    "Predicates",
    "Problem",
    "Readiness",
    "Ref",
    "Report",
    "Result",
    "Selector",
    "Source",
    "WatchEvent",
    "__version__",
    "apply",
    "connect",
    "create_or_replace",
    "delete",
    "diff",
    "list_objects",
    "load_manifests",
    "readiness_of",
    "watch",
]

# The command line imports this file too, and should not wait for code that its command does not run.
_MODULES = ("core.errors", "core.model", "selectors", "rules.readiness.dispatch", "api")

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        for module in _MODULES if name in __all__ else ():
            if found := getattr(import_module(f"kapplyx.{module}"), name, None):
                return globals().setdefault(name, found)
        raise AttributeError(f"module 'kapplyx' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
