"""Undo an --atomic run: put replaced objects back and delete created ones, unless somebody has edited them."""

from collections.abc import Iterator, Sequence

from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import ApiError, Failure, KapplyxError, Unsettled
from kapplyx.core.model import Action, Body, Observer, Ref
from kapplyx.core.paths import format_path
from kapplyx.core.plan import DeleteTarget, Outcome
from kapplyx.core.pool import as_finished
from kapplyx.release import delete
from kapplyx.replace import ROUNDS
from kapplyx.rules import kinds, order
from kapplyx.rules.kinds import Stage
from kapplyx.rules.redact import Masker
from kapplyx.rules.revert import edit_since, reverted
from kapplyx.rules.server_errors import shorten


def roll_back(
    cluster: Cluster, written: Sequence[Outcome], also_going: Sequence[DeleteTarget], observer: Observer
) -> Iterator[Outcome]:
    """Each outcome again, `rolled-back` or with the reason why not."""
    observer.begin("Rolling back", len(written))
    deleted = list(also_going)
    left: set[Ref] = set()

    def undo(outcome: Outcome) -> Outcome:
        try:
            cluster.deadline.check()
            if outcome.written == Action.CREATED:
                _delete(cluster, outcome, deleted, left)
            elif outcome.written == Action.REPLACED:
                _restore(cluster, outcome)
            else:
                raise Failure("the old object was deleted, which cannot be undone")
        except KapplyxError as error:
            if not isinstance(error, Failure):
                cluster.deadline.cancel(str(error))
            return _left_alone(outcome, shorten(Masker(outcome.before, outcome.after).text(str(error))))
        return outcome.amended(action=Action.ROLLED_BACK)

    for stage in _stages(written):
        undone = dict(as_finished(undo, stage, cluster.concurrency, cluster.deadline))
        for index, outcome in enumerate(stage):
            outcome = undone.get(index) or _left_alone(outcome, "the server did not answer")
            if outcome.result.action != Action.ROLLED_BACK:
                left.add(outcome.target.ref)
            elif outcome.written == Action.CREATED:
                deleted.append(DeleteTarget(outcome.target, outcome.result.uid or ""))
            observer.advance()
            yield outcome


def _stages(written: Sequence[Outcome]) -> list[list[Outcome]]:
    """Webhooks first, as they may block the rest. Old configuration is back before the Pods that read it."""

    def ref(outcome: Outcome) -> Ref:
        return outcome.target.ref

    hooks = [each for each in written if kinds.of(ref(each)).stage == Stage.WEBHOOKS]
    rest = [each for each in written if kinds.of(ref(each)).stage != Stage.WEBHOOKS]
    created = [each for each in rest if each.written == Action.CREATED]
    changed = [each for each in rest if each.written != Action.CREATED]
    return [hooks, *order.stages(changed, ref), *order.teardown(created, ref)]


def _untouched(cluster: Cluster, outcome: Outcome) -> Body | None:
    """The object as it is now, or None if it has gone. Raises if it is no longer as we left it."""
    current = cluster.get(outcome.target)
    if current and outcome.after and not current["metadata"].get("deletionTimestamp"):
        if current["metadata"]["uid"] != outcome.result.uid:
            raise Failure("somebody else has created it anew")
        if edit := edit_since(outcome.after, current):
            raise Failure(f"somebody else has edited {format_path(edit.path)}")
        return current
    return None


def _delete(cluster: Cluster, outcome: Outcome, deleted: list[DeleteTarget], left: set[Ref]) -> None:
    if current := _untouched(cluster, outcome):
        victim = DeleteTarget.of(outcome.target.resource, current)
        if reason := delete.why_not_deletable(cluster, victim, deleted, left):
            raise Failure(reason)
        cluster.delete(victim.target, victim.uid)


def _restore(cluster: Cluster, outcome: Outcome) -> None:
    assert outcome.before and outcome.after
    for _ in zip(range(ROUNDS), cluster.deadline.attempts(), strict=False):
        if not (current := _untouched(cluster, outcome)):
            raise Failure("somebody else has deleted it")
        body = reverted(outcome.before, outcome.after, current)
        try:
            cluster.update(outcome.target, body, validation="ignore")
            return
        except ApiError as error:
            if error.status != 409:
                raise
            if isinstance(error, Unsettled) and (now := cluster.get(outcome.target)) and not edit_since(body, now):
                return
    raise Failure("somebody else keeps changing it")


def _left_alone(outcome: Outcome, reason: str) -> Outcome:
    return outcome.amended(error="\n".join(filter(None, [outcome.result.error, f"not rolled back: {reason}"])))
