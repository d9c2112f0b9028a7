"""Find a set's members that are no longer wanted, and delete those that may be deleted."""

from kapplyx.cluster.client import Cluster
from kapplyx.core.model import Action, Ref
from kapplyx.core.outcome import Outcome
from kapplyx.core.paths import is_terminating
from kapplyx.core.plan import Plan
from kapplyx.release.applyset import ApplySet, Scope, list_members
from kapplyx.release.delete import delete_in_order, filter_deletable
from kapplyx.release.journal import Journal
from kapplyx.rules import kinds, status


def prune(cluster: Cluster, plan: Plan, applyset: ApplySet, scope: Scope, journal: Journal) -> None:
    """Delete the members that the plan does not want, and narrow the record to where the rest are."""
    steps = plan.wanted
    found = list_members(cluster, applyset, scope, [step.target.resource for step in steps])
    wanted = {step.ref for step in steps}
    # By uid as well, since one object may be served under two groups.
    uids = {*plan.left_uids, *(journal.outcomes[step.target].uid for step in plan.steps)}
    uids.update(old["metadata"]["uid"] for step in steps for old in step.incarnations)
    unwanted = [
        (resource, live)
        for resource, live in found.members
        if Ref.of(live) not in wanted and live["metadata"]["uid"] not in uids and not is_terminating(live)
    ]
    targets, spared = filter_deletable(cluster, unwanted, wanted | {applyset.record.ref})
    deleted = delete_in_order(cluster, targets, Action.PRUNED, journal, dry_run=plan.options.dry_run)
    journal.record(*spared, *found.failures)
    if deleted and not found.failures and not plan.options.dry_run:
        vacated = scope.minus(Scope.of([*wanted, *(outcome.ref for outcome in spared)]))
        applyset.update_scope(cluster, lambda recorded: recorded.minus(vacated))


def trim(cluster: Cluster, plan: Plan, journal: Journal) -> None:
    """Delete the incarnations that there is no room for, one by one, so that the oldest always go first."""
    expired = [(step.target.resource, old) for step in plan.wanted for old in step.expired if not is_terminating(old)]
    targets, spared = filter_deletable(cluster, expired, {step.ref for step in plan.wanted})
    for each in targets:
        job = cluster.get(each.target) if kinds.of(each.ref).spared_while_running else None
        if job and not status.has_finished(job):
            journal.record(Outcome.spared(each, "it is still running"))
        else:
            delete_in_order(cluster, [each], Action.PRUNED, journal, dry_run=plan.options.dry_run)
    journal.record(*spared)
