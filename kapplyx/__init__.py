"""Make a Kubernetes cluster say what a set of YAML files says.

The names in `__all__` are the Python API (docs/python.md). Every module is private.
"""

from kapplyx.api import Cluster, connect, create_or_replace, load_manifests, watch
from kapplyx.errors import ClusterError, InputError, KapplyxError
from kapplyx.model import Action, FieldChange, Manifest, Ref, Result, WatchEvent
from kapplyx.predicates import Predicates
from kapplyx.selectors import Selector
from kapplyx.version import __version__

__all__ = [
    "Action",
    "Cluster",
    "ClusterError",
    "FieldChange",
    "InputError",
    "KapplyxError",
    "Manifest",
    "Predicates",
    "Ref",
    "Result",
    "Selector",
    "WatchEvent",
    "__version__",
    "connect",
    "create_or_replace",
    "load_manifests",
    "watch",
]
