"""Find a set's members that are no longer wanted, and delete those that may be deleted."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import cache

from kapplyx import managers, occupancy, readiness
from kapplyx.cluster import discovery
from kapplyx.cluster.client import METADATA, Cluster
from kapplyx.errors import ApiError, Failure
from kapplyx.model import JOB, PART_OF, Action, Body, Collection, Ref, Resource, Target
from kapplyx.removing import remove
from kapplyx.sets import ApplySet, Scope
from kapplyx.work import Outcome, Victim, Wanted
from kapplyx.workers import gather


@dataclass
class Survey:
    """What a search for members found."""

    members: list[tuple[Resource, Body]] = field(default_factory=list)
    failures: list[Outcome] = field(default_factory=list)
    """One for each place that could not be searched."""


def survey(cluster: Cluster, applyset: ApplySet, scope: Scope, known: Sequence[Resource] = ()) -> Survey:
    """The set's members, by their metadata. A label that we did not write makes no member."""
    found = Survey()
    resources = {resource.group_kind: resource for resource in known}
    catalog = cache(lambda: discovery.catalog(cluster))
    collections = []
    for group, kind in sorted(scope.kinds):
        try:
            if resource := resources.get((group, kind)) or catalog().of_kind(group, kind):
                namespaces = sorted(scope.namespaces) if resource.namespaced else [""]
                collections += [Collection(resource, namespace) for namespace in namespaces]
        except Failure as error:
            found.failures.append(_unsearched(Collection(Resource(group, "", kind, "", True), ""), error))

    def read(collection: Collection) -> list[Body] | Failure:
        try:
            return cluster.items(collection, {"labelSelector": f"{PART_OF}={applyset.id}"}, accept=METADATA)
        except Failure as error:
            # In a dry run, a kind may not be served yet.
            return [] if isinstance(error, ApiError) and error.status == 404 else error

    for collection, items in zip(
        collections, gather(read, collections, cluster.concurrency, cluster.halt), strict=True
    ):
        if isinstance(items, Failure):
            found.failures.append(_unsearched(collection, items))
        else:
            found.members += [(collection.resource, item) for item in items if managers.owns_membership(item)]
    return found


def sentence(
    cluster: Cluster,
    candidates: Sequence[tuple[Resource, Body]],
    wanted: Set[Ref],
    also_going: Sequence[Victim] = (),
) -> tuple[list[Victim], list[Outcome]]:
    """The candidates that may be deleted, and a `skipped` outcome for each of the others."""
    victims, spared = [], []
    for resource, live in candidates:
        if occupancy.is_protected(live):
            spared.append(spare(Victim.of(resource, live), f'it is annotated {occupancy.PROTECTION}: "false"'))
        else:
            victims.append(Victim.of(resource, live))
    for victim in list(victims):
        if reason := occupancy.objection(cluster, victim, [*victims, *also_going], wanted):
            victims.remove(victim)
            spared.append(spare(victim, reason))
    return victims, spared


def spare(victim: Victim, reason: str) -> Outcome:
    return victim.outcome(Action.SKIPPED, warnings=(f"not deleted, because {reason}",))


def prune(
    cluster: Cluster,
    applyset: ApplySet,
    scope: Scope,
    applied: Sequence[Outcome],
    history: Set[str],
    *,
    dry_run: bool,
) -> Iterator[Outcome]:
    """Delete the members that are not `applied`, nor among the uids of `history`, and narrow the record."""
    found = survey(cluster, applyset, scope, [outcome.target.resource for outcome in applied])
    wanted = {outcome.target.ref for outcome in applied}
    # By uid as well, since one object may be served under two groups.
    uids = {*history, *(outcome.result.uid for outcome in applied)}
    leavers = [
        (resource, live)
        for resource, live in found.members
        if Ref.of(live) not in wanted and live["metadata"]["uid"] not in uids and not _is_leaving(live)
    ]
    victims, spared = sentence(cluster, leavers, wanted | {applyset.record.ref})
    complete = not found.failures
    for outcome in remove(cluster, victims, Action.PRUNED, dry_run=dry_run):
        complete = complete and not outcome.result.error
        yield outcome
    yield from (*spared, *found.failures)
    if complete and not dry_run:
        vacated = scope.minus(Scope.of([*wanted, *(outcome.target.ref for outcome in spared)]))
        applyset.revise(cluster, lambda recorded: recorded.minus(vacated))


def trim(cluster: Cluster, wanted: Sequence[Wanted], *, dry_run: bool) -> Iterator[Outcome]:
    """Delete the incarnations that there is no room for, one by one, so that the oldest always go first."""
    expired = [(each.target.resource, old) for each in wanted for old in each.expired if not _is_leaving(old)]
    victims, spared = sentence(cluster, expired, {each.target.ref for each in wanted})
    for victim in victims:
        job = cluster.get(victim.target) if victim.target.ref.group_kind == JOB else None
        if job and not readiness.has_finished(job):
            yield spare(victim, "it is still running")
        else:
            yield from remove(cluster, [victim], Action.PRUNED, dry_run=dry_run)
    yield from spared


def _is_leaving(live: Body) -> bool:
    return "deletionTimestamp" in live["metadata"]


def _unsearched(collection: Collection, error: Failure) -> Outcome:
    message = f"cannot look for the set's members of this kind: {error}"
    return Outcome.of(Target(*collection, "*"), Action.FAILED, error=message)
