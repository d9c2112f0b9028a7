"""Make a Kubernetes cluster say what a set of YAML files says.

The names in `__all__` are the Python API (docs/python.md). Every module is private.
"""

from kapplyx.api import Cluster, apply, connect, create_or_replace, delete, diff, list_objects, load_manifests, watch
from kapplyx.core.errors import ClusterError, InputError, KapplyxError, Problem, Source
from kapplyx.core.model import Action, FieldChange, KeptField, Manifest, Ref, Report, Result, WatchEvent
from kapplyx.core.version import __version__
from kapplyx.query import Predicates
from kapplyx.rules.readiness import readiness_of
from kapplyx.rules.status import Readiness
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
