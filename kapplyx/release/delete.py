"""Delete chosen objects, in the reverse of the order in which they are created."""

from collections.abc import Iterator, Sequence, Set

from kapplyx.cluster import discovery
from kapplyx.cluster.client import METADATA, Cluster, wait_until_deleted
from kapplyx.core.errors import ApiError, Failure
from kapplyx.core.model import Action, Body, Collection, Ref, Resource
from kapplyx.core.paths import annotation
from kapplyx.core.plan import DeleteTarget, Outcome
from kapplyx.core.pool import as_finished, gather
from kapplyx.rules import kinds, order
from kapplyx.rules.kinds import CRD, NAMESPACE


def remove(
    cluster: Cluster, victims: Sequence[DeleteTarget], action: Action, *, dry_run: bool = False, wait: bool = False
) -> Iterator[Outcome]:
    """With `wait`, each stage is gone before the next begins, so that controllers can run their finalizers."""

    def delete(victim: DeleteTarget) -> Outcome:
        if reason := cluster.deadline.reason:
            return victim.outcome(Action.SKIPPED, error=reason)
        try:
            cluster.delete(victim.target, victim.uid, dry_run=dry_run)
        except Failure as error:
            return victim.outcome(Action.FAILED, error=str(error))
        return victim.outcome(action)

    def outlive(outcome: Outcome) -> Outcome:
        try:
            if not outcome.result.error:
                wait_until_deleted(cluster, DeleteTarget(outcome.target, outcome.result.uid or ""))
        except Failure as error:
            return outcome.failed(str(error))
        return outcome

    for stage in order.teardown(victims, lambda victim: victim.target.ref):
        unanswered = "no answer from the server; it may or may not have been deleted"
        outcomes = [victim.outcome(Action.FAILED, error=unanswered) for victim in stage]
        try:
            for index, outcome in as_finished(delete, stage, cluster.concurrency, cluster.deadline):
                outcomes[index] = outcome
            if wait and not dry_run:
                for index, outcome in as_finished(outlive, outcomes.copy(), cluster.concurrency, cluster.deadline):
                    outcomes[index] = outcome
        finally:
            yield from outcomes


PROTECTION = "kapplyx/prune"

_DISCOVERY_LAG = 3  # seconds for which discovery may go on offering a kind that has gone


def why_not_deletable(
    cluster: Cluster, victim: DeleteTarget, victims: Sequence[DeleteTarget], wanted: Set[Ref]
) -> str | None:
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


def _held(cluster: Cluster, container: Ref, victims: Sequence[DeleteTarget], wanted: Set[Ref]) -> list[Ref]:
    """A 404 means that a kind has just gone, or only one version of it has. Discovery will soon tell which."""
    for _ in cluster.deadline.attempts(_DISCOVERY_LAG):
        try:
            return _search(cluster, container, victims, wanted)
        except ApiError as error:
            if error.status != 404:
                raise
    raise Failure("a kind that the server offers cannot be listed")


def _search(cluster: Cluster, container: Ref, victims: Sequence[DeleteTarget], wanted: Set[Ref]) -> list[Ref]:
    kind, name = container.group_kind, container.name
    collections = _collections(discovery.catalog(cluster), kind, name)
    served = {collection.resource.group_kind for collection in collections}
    if held := [ref for ref in wanted if (ref.namespace == name if kind == NAMESPACE else ref.group_kind in served)]:
        return sorted(held)
    others = _bystanders(cluster, collections, victims)
    if others and all(each["metadata"].get("ownerReferences") for each in others):
        cluster.deadline.sleep(1)  # an owner may be too new to have been listed, or only just deleted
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
        if resource.namespaced and {"list", "delete"} <= set(resource.verbs) and not kinds.of(resource).incidental
    ]


def _bystanders(cluster: Cluster, collections: list[Collection], victims: Sequence[DeleteTarget]) -> list[Body]:
    lists = gather(
        lambda each: cluster.items(each, accept=METADATA), collections, cluster.concurrency, cluster.deadline
    )
    going = {victim.uid for victim in victims}
    refs = {victim.target.ref for victim in victims}
    remaining = [item for items in lists for item in items]
    while leaving := {item["metadata"]["uid"] for item in remaining if _goes_anyway(item, going, refs)}:
        going |= leaving
        remaining = [item for item in remaining if item["metadata"]["uid"] not in leaving]
    return remaining


def _goes_anyway(item: Body, going: Set[str], victims: Set[Ref]) -> bool:
    metadata, ref, kind = item["metadata"], Ref.of(item), kinds.of(item)
    owners = {owner["uid"] for owner in metadata.get("ownerReferences") or []}
    return bool(
        metadata["uid"] in going
        or metadata.get("deletionTimestamp")
        or (owners and owners <= going)
        or (ref.name == kind.in_every_namespace and not is_protected(item))
        or (kind.deleted_with and Ref(*kind.deleted_with, ref.namespace, ref.name) in victims)
    )


def is_protected(body: Body) -> bool:
    return (annotation(body, PROTECTION) or "").lower() == "false"


def filter_deletable(
    cluster: Cluster,
    candidates: Sequence[tuple[Resource, Body]],
    wanted: Set[Ref],
    also_going: Sequence[DeleteTarget] = (),
) -> tuple[list[DeleteTarget], list[Outcome]]:
    """The candidates that may be deleted, and a `skipped` outcome for each of the others."""
    victims, spared = [], []
    for resource, live in candidates:
        if is_protected(live):
            spared.append(spare(DeleteTarget.of(resource, live), f'it is annotated {PROTECTION}: "false"'))
        else:
            victims.append(DeleteTarget.of(resource, live))
    for victim in list(victims):
        if reason := why_not_deletable(cluster, victim, [*victims, *also_going], wanted):
            victims.remove(victim)
            spared.append(spare(victim, reason))
    return victims, spared


def spare(victim: DeleteTarget, reason: str) -> Outcome:
    return victim.outcome(Action.SKIPPED, warnings=(f"not deleted, because {reason}",))
