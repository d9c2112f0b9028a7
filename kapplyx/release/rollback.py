"""Undo an --atomic run: put replaced objects back and delete created ones, unless somebody has edited them."""

from collections.abc import Sequence
from dataclasses import replace

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.conflicts import retry_on_conflict
from kapplyx.core.errors import Failure, KapplyxError, Unanswered, Unsettled
from kapplyx.core.events import Advanced, Note, Started
from kapplyx.core.model import Action, Body, Ref
from kapplyx.core.outcome import Outcome
from kapplyx.core.paths import format_path, is_terminating
from kapplyx.core.plan import DeleteTarget, Plan
from kapplyx.core.pool import as_finished
from kapplyx.release.delete import why_not_deletable
from kapplyx.release.journal import Journal
from kapplyx.rules import kinds, order
from kapplyx.rules.kinds import Stage
from kapplyx.rules.revert import edit_since, reverted


def roll_back(cluster: Cluster, plan: Plan, also_going: Sequence[DeleteTarget], journal: Journal) -> None:
    """Record each written object as rolled back, or with the reason why not."""
    groups = _in_order(plan, journal)
    if total := sum(map(len, groups)):
        journal.emit(Note(f"Rolling back {total} of {len(plan.steps)} objects"))
    journal.emit(Started("Rolling back", total))
    deleted = list(also_going)
    left: set[Ref] = set()

    def undo(outcome: Outcome) -> Outcome:
        try:
            cluster.deadline.check()
            if outcome.action == Action.CREATED:
                _delete(cluster, outcome, deleted, left)
            elif outcome.action == Action.REPLACED:
                retry_on_conflict(cluster.deadline, lambda: _restore(cluster, outcome))
            else:
                raise Failure("the old object was deleted, which cannot be undone")
        except KapplyxError as error:
            if not isinstance(error, Failure):
                cluster.deadline.cancel(str(error))
            return replace(outcome, rollback_error=Failure(str(error)))
        return replace(outcome, rolled_back=True)

    for group in groups:
        undone = dict(as_finished(undo, group, cluster.concurrency, cluster.deadline))
        for index, written in enumerate(group):
            outcome = undone.get(index) or replace(written, rollback_error=Unanswered("the server did not answer"))
            if not outcome.rolled_back:
                left.add(outcome.ref)
            elif outcome.action == Action.CREATED:
                deleted.append(DeleteTarget(outcome.target, outcome.uid or ""))
            journal.record(outcome)
            journal.emit(Advanced(outcome.ref))


def _in_order(plan: Plan, journal: Journal) -> list[list[Outcome]]:
    """Webhooks first, as they may block the rest. Old configuration is back before the Pods that read it."""
    hooks: list[Outcome] = []
    changed: list[list[Outcome]] = []
    created: list[list[Outcome]] = []
    for phase in plan.phases:
        written = [outcome for step in phase.steps if (outcome := journal.outcomes[step.target]).writes]
        if written and kinds.of(written[0].ref).stage == Stage.WEBHOOKS:
            hooks += written
        else:
            changed.append([each for each in written if each.action != Action.CREATED])
            created[:0] = order.teardown([each for each in written if each.action == Action.CREATED], lambda o: o.ref)
    return [hooks, *changed, *created]


def _untouched(cluster: Cluster, outcome: Outcome) -> Body | None:
    """The object as it is now, or None if it has gone. Raises if it is no longer as we left it."""
    current = cluster.get(outcome.target)
    if current and outcome.after and not is_terminating(current):
        if current["metadata"]["uid"] != outcome.uid:
            raise Failure("somebody else has created it anew")
        if edit := edit_since(outcome.after, current):
            raise Failure(f"somebody else has edited {format_path(edit.path)}")
        return current
    return None


def _delete(cluster: Cluster, outcome: Outcome, deleted: list[DeleteTarget], left: set[Ref]) -> None:
    if current := _untouched(cluster, outcome):
        ours = DeleteTarget.of(outcome.target.resource, current)
        if reason := why_not_deletable(cluster, ours, deleted, left):
            raise Failure(reason)
        cluster.delete(ours.target, ours.uid)


def _restore(cluster: Cluster, outcome: Outcome) -> None:
    assert outcome.before and outcome.after
    if not (current := _untouched(cluster, outcome)):
        raise Failure("somebody else has deleted it")
    body = reverted(outcome.before, outcome.after, current)
    try:
        cluster.update(outcome.target, body, validation="ignore")
    except Unsettled:
        if not (now := cluster.get(outcome.target)) or edit_since(body, now):
            raise
