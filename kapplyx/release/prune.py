"""Find a set's members that are no longer wanted, and delete those that may be deleted."""

from collections.abc import Iterator, Sequence, Set

from kapplyx.cluster.client import Cluster
from kapplyx.core.model import Action, Body, Ref
from kapplyx.core.plan import Outcome, Wanted
from kapplyx.release.applyset import ApplySet, Scope, list_members
from kapplyx.release.delete import filter_deletable, remove, spare
from kapplyx.rules import kinds, status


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
    found = list_members(cluster, applyset, scope, [outcome.target.resource for outcome in applied])
    wanted = {outcome.target.ref for outcome in applied}
    # By uid as well, since one object may be served under two groups.
    uids = {*history, *(outcome.result.uid for outcome in applied)}
    leavers = [
        (resource, live)
        for resource, live in found.members
        if Ref.of(live) not in wanted and live["metadata"]["uid"] not in uids and not _is_leaving(live)
    ]
    victims, spared = filter_deletable(cluster, leavers, wanted | {applyset.record.ref})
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
    victims, spared = filter_deletable(cluster, expired, {each.target.ref for each in wanted})
    for victim in victims:
        job = cluster.get(victim.target) if kinds.of(victim.target.ref).spared_while_running else None
        if job and not status.has_finished(job):
            yield spare(victim, "it is still running")
        else:
            yield from remove(cluster, [victim], Action.PRUNED, dry_run=dry_run)
    yield from spared


def _is_leaving(live: Body) -> bool:
    return "deletionTimestamp" in live["metadata"]
