"""Make an empty sandbox a fair judge of manifests that were written for a cluster that has their namespaces."""

from collections.abc import Sequence

from kapplyx.cluster.client import Cluster
from kapplyx.core.events import Emit, Note
from kapplyx.core.model import Manifest, Target
from kapplyx.rules.kinds import NAMESPACE, NAMESPACES


def create_assumed(cluster: Cluster, manifests: Sequence[Manifest], emit: Emit) -> None:
    """Create the namespaces that the input uses but does not define."""
    defined = {manifest.ref.name for manifest in manifests if manifest.ref.group_kind == NAMESPACE}
    used = {cluster.namespace, *(manifest.ref.namespace for manifest in manifests)}
    for name in sorted(used - defined - {""}):
        target = Target(NAMESPACES, "", name)
        if not cluster.get(target):
            emit(Note(f"Creating the namespace {name} in the sandbox, since the input takes it for granted"))
            cluster.create(target, target.stub())
