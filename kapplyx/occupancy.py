"""Would deleting this Namespace or CRD take anything along that nobody asked to delete?"""

from collections.abc import Sequence, Set

from kapplyx.cluster import discovery
from kapplyx.cluster.client import METADATA, Cluster
from kapplyx.errors import ApiError, Failure
from kapplyx.model import CRD, NAMESPACE, Body, Collection, Ref
from kapplyx.paths import annotation
from kapplyx.work import Victim
from kapplyx.workers import gather

PROTECTION = "kapplyx/prune"

_DISCOVERY_LAG = 3  # seconds for which discovery may go on offering a kind that has gone
_IN_EVERY_NAMESPACE = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}


def objection(cluster: Cluster, victim: Victim, victims: Sequence[Victim], wanted: Set[Ref]) -> str | None:
    """Why `victim` must stay, given all that is about to be deleted and all that the input wants."""
    if victim.target.ref.group_kind not in (NAMESPACE, CRD):
        return None
    try:
        held = _held(cluster, victim.target.ref, victims, wanted)
    except Failure as error:
        return f"what it holds cannot be checked: {error}"
    if not held:
        return None
    return f"it still holds {held[0]}" + (f" and {len(held) - 1} more" if held[1:] else "")


def _held(cluster: Cluster, container: Ref, victims: Sequence[Victim], wanted: Set[Ref]) -> list[Ref]:
    """A 404 means that a kind has just gone, or only one version of it has. Discovery will soon tell which."""
    for _ in cluster.halt.attempts(_DISCOVERY_LAG):
        try:
            return _search(cluster, container, victims, wanted)
        except ApiError as error:
            if error.status != 404:
                raise
    raise Failure("a kind that the server offers cannot be listed")


def _search(cluster: Cluster, container: Ref, victims: Sequence[Victim], wanted: Set[Ref]) -> list[Ref]:
    kind, name = container.group_kind, container.name
    collections = _collections(discovery.catalog(cluster), kind, name)
    kinds = {collection.resource.group_kind for collection in collections}
    if held := [ref for ref in wanted if (ref.namespace == name if kind == NAMESPACE else ref.group_kind in kinds)]:
        return sorted(held)
    others = _bystanders(cluster, collections, victims)
    if others and all(each["metadata"].get("ownerReferences") for each in others):
        cluster.halt.sleep(1)  # an owner may be too new to have been listed, or only just deleted
        others = _bystanders(cluster, collections, victims)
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
        if resource.namespaced and {"list", "delete"} <= set(resource.verbs) and resource.kind != "Event"
    ]


def _bystanders(cluster: Cluster, collections: list[Collection], victims: Sequence[Victim]) -> list[Body]:
    lists = gather(lambda each: cluster.items(each, accept=METADATA), collections, cluster.concurrency, cluster.halt)
    going = {victim.uid for victim in victims}
    refs = {victim.target.ref for victim in victims}
    remaining = [item for items in lists for item in items]
    while leaving := {item["metadata"]["uid"] for item in remaining if _goes_anyway(item, going, refs)}:
        going |= leaving
        remaining = [item for item in remaining if item["metadata"]["uid"] not in leaving]
    return remaining


def _goes_anyway(item: Body, going: Set[str], victims: Set[Ref]) -> bool:
    metadata, ref = item["metadata"], Ref.of(item)
    owners = {owner["uid"] for owner in metadata.get("ownerReferences") or []}
    return bool(
        metadata["uid"] in going
        or metadata.get("deletionTimestamp")
        or (owners and owners <= going)
        or (not ref.group and (ref.kind, ref.name) in _IN_EVERY_NAMESPACE and not is_protected(item))
        or (ref.group_kind == ("", "Endpoints") and ref._replace(kind="Service") in victims)
    )


def is_protected(body: Body) -> bool:
    return (annotation(body, PROTECTION) or "").lower() == "false"
