"""Whether a Namespace or CRD holds anything that must not be deleted along with it."""

from collections.abc import Sequence, Set
from contextlib import suppress
from typing import NamedTuple, Self

from kapplyx.cluster import discovery
from kapplyx.cluster.client import METADATA, Cluster
from kapplyx.core.errors import Failure, Forbidden, NotFound
from kapplyx.core.model import PART_OF, Body, Collection, Ref
from kapplyx.core.options import Mode
from kapplyx.core.paths import annotation, label, owner_uids
from kapplyx.core.plan import DeleteTarget
from kapplyx.core.text import abridged
from kapplyx.rules import kinds
from kapplyx.rules.kinds import CRD, NAMESPACE
from kapplyx.rules.protection import why_protected

_DISCOVERY_LAG = 3  # seconds for which discovery may go on offering a kind that has gone
_OPENSHIFT_MARK = "openshift.io/sa.scc.uid-range"  # OpenShift annotates each of its namespaces with this


class Leaving(NamedTuple):
    """What is deleted before the container, or along with it."""

    uids: Set[str]
    refs: Set[Ref]

    @classmethod
    def of(cls, targets: Sequence[DeleteTarget], uids: Set[str] = frozenset()) -> Self:
        return cls({*uids, *(each.uid for each in targets)}, {each.ref for each in targets})


def why_occupied(
    cluster: Cluster,
    target: DeleteTarget,
    targets: Leaving,
    wanted: Set[Ref],
    mode: Mode = Mode.WRITE,
) -> str | None:
    """Why `target` must stay, given all that is about to be deleted and all that the input wants.

    A local preview goes by what it may list. Whoever applies may see more, and a deletion must not be hidden.
    """
    if target.ref.group_kind not in (NAMESPACE, CRD):
        return None
    try:
        held = _held(cluster, target, targets, wanted, mode)
    except Failure as error:
        return f"what it holds cannot be checked: {error}"
    if not held:
        return None
    return f"it still holds {abridged(held, 1)}"


def _held(cluster: Cluster, container: DeleteTarget, targets: Leaving, wanted: Set[Ref], mode: Mode) -> list[Ref]:
    """A 404 means that a kind has just gone, or only one version of it has. Discovery will soon tell which."""
    for _ in cluster.deadline.attempts(_DISCOVERY_LAG):
        with suppress(NotFound):
            return _search(cluster, container, targets, wanted, mode)
    raise Failure("a kind that the server offers cannot be listed")


def _search(cluster: Cluster, container: DeleteTarget, targets: Leaving, wanted: Set[Ref], mode: Mode) -> list[Ref]:
    kind, name = container.ref.group_kind, container.ref.name
    on_openshift = kind == NAMESPACE and annotation(container.live, _OPENSHIFT_MARK) is not None
    collections = _collections(discovery.catalog(cluster), kind, name)
    served = {collection.resource.group_kind for collection in collections}
    if held := [ref for ref in wanted if (ref.namespace == name if kind == NAMESPACE else ref.group_kind in served)]:
        return sorted(held)
    others = _other_objects(cluster, collections, targets, mode, on_openshift)
    if others and all(each["metadata"].get("ownerReferences") for each in others):
        cluster.deadline.sleep(1)  # an owner may be too new to have been listed, or only just deleted
        others = _other_objects(cluster, collections, targets, mode, on_openshift)
    return sorted(map(Ref.of, others))


def _collections(catalog: discovery.Catalog, kind: tuple[str, str], name: str) -> list[Collection]:
    if kind == CRD:
        served = [Collection(resource, "") for resource in catalog.preferred() if str(resource) == name]
        if not served:
            raise Failure("its kind is not served")
        return served
    if catalog.down:
        raise Failure(f"the API {catalog.down[0]} is down")
    return [
        Collection(resource, name)
        for resource in catalog.preferred()
        if resource.namespaced and {"list", "delete"} <= set(resource.verbs) and not kinds.of(resource).incidental
    ]


def _other_objects(
    cluster: Cluster, collections: list[Collection], targets: Leaving, mode: Mode, on_openshift: bool
) -> list[Body]:
    def read(collection: Collection) -> list[Body]:
        try:
            return cluster.items(collection, accept=METADATA)
        except Forbidden:
            if mode == Mode.LOCAL_PREVIEW:
                return []
            raise

    lists = cluster.gather(read, collections)
    going, refs = set(targets.uids), targets.refs
    remaining = [item for items in lists for item in items]
    if on_openshift:
        # This goes by uid, since OpenShift serves each role binding in an API group of its own too.
        going |= {item["metadata"]["uid"] for item in remaining if _is_from_openshift(item)}
    while leaving := {item["metadata"]["uid"] for item in remaining if _goes_anyway(item, going, refs)}:
        going |= leaving
        remaining = [item for item in remaining if item["metadata"]["uid"] not in leaving]
    return remaining


def _is_from_openshift(item: Body) -> bool:
    return bool(kinds.of(item).from_openshift(item)) and not (label(item, PART_OF) or why_protected(item))


def _goes_anyway(item: Body, going: Set[str], targets: Set[Ref]) -> bool:
    metadata, ref, kind = item["metadata"], Ref.of(item), kinds.of(item)
    owners = owner_uids(item)
    return bool(
        metadata["uid"] in going
        or metadata.get("deletionTimestamp")
        or (owners and owners <= going)
        or (ref.name == kind.in_every_namespace and not why_protected(item))
        or (kind.deleted_with and Ref(*kind.deleted_with, ref.namespace, ref.name) in targets)
    )
