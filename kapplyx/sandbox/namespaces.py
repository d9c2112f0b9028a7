"""Make an empty sandbox a fair judge of manifests that were written for a cluster that has their namespaces."""

from collections.abc import Sequence

from kapplyx.cluster.client import Cluster
from kapplyx.core.model import NAMESPACE, Manifest, Observer, Resource, Target

_NAMESPACES = Resource("", "v1", "Namespace", "namespaces", False)


def create_assumed(cluster: Cluster, manifests: Sequence[Manifest], observer: Observer) -> None:
    """Create the namespaces that the input uses but does not define."""
    defined = {manifest.ref.name for manifest in manifests if manifest.ref.group_kind == NAMESPACE}
    used = {cluster.namespace, *(manifest.ref.namespace for manifest in manifests)}
    for name in sorted(used - defined - {""}):
        target = Target(_NAMESPACES, "", name)
        if not cluster.get(target):
            observer.note(f"Creating the namespace {name} in the sandbox, since the input takes it for granted")
            cluster.create(target, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
