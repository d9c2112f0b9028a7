"""Delete chosen objects, in the reverse of the order in which they are created."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import replace

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.deletion import delete_object, wait_until_deleted, why_spared
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import Denied, DeniedUnquoted, Failure, Unanswered
from kapplyx.core.model import PART_OF, Action, Body, Ref, Resource
from kapplyx.core.options import Mode
from kapplyx.core.outcome import Outcome, Outcomes, State
from kapplyx.core.paths import label
from kapplyx.core.plan import Check, DeleteTarget
from kapplyx.core.pool import as_finished
from kapplyx.release.run import Run
from kapplyx.release.steps.contents import Leaving, why_occupied
from kapplyx.rules import annotations, kinds
from kapplyx.rules.fields.managed_fields import owns_membership
from kapplyx.rules.kinds import Stage
from kapplyx.rules.ordering import order
from kapplyx.rules.protection import why_protected

SYNC_PATIENCE = 5
"""Seconds that `sync`, which has other objects to look after, waits for a finalizer."""


class MemberChecks:
    """What keeps a member of a set, or an old incarnation, from being deleted.

    It must still be ours, have no keep mark, and hold nothing of others. `more` adds a command's own checks.
    """

    def __init__(
        self, run: Run, wanted: Set[Ref], more: Sequence[Check] = (), going: Sequence[DeleteTarget] = ()
    ) -> None:
        self._run = run
        self._wanted = wanted
        self._own: list[Check] = [*more, lambda each: why_protected(each.live)]
        self._going = going

    def choose(self, candidates: Iterable[tuple[Resource, Body]]) -> tuple[list[DeleteTarget], list[Outcome]]:
        """Those that may be deleted as things stand, and a spared outcome for each of the others."""
        chosen = [DeleteTarget.of(kind, live)._replace(wave=annotations.wave(live) or 0) for kind, live in candidates]
        reasons = {each.ref: reason for each in chosen if (reason := why_spared(each, self._own))}
        for each in [
            each for each in chosen if each.ref not in reasons and kinds.of(each.ref).stage == Stage.DEFINITIONS
        ]:
            if reason := self._why_occupied(each, [other for other in chosen if other.ref not in reasons]):
                reasons[each.ref] = reason
        spared = [Outcome.spared(each, reasons[each.ref]) for each in chosen if each.ref in reasons]
        return [each for each in chosen if each.ref not in reasons], spared

    def at_the_gate(self, chosen: DeleteTarget, deleted: Sequence[DeleteTarget]) -> list[Check]:
        """The same checks for the moment of the delete, which may be minutes later."""

        def why_not_ours(now: DeleteTarget) -> str | None:
            was, is_now = ((label(each.live, PART_OF), owns_membership(each.live)) for each in (chosen, now))
            return None if was == is_now else "it has moved to another set, or left this one"

        return [why_not_ours, *self._own, lambda now: self._why_occupied(now, deleted)]

    def _why_occupied(self, container: DeleteTarget, going: Sequence[DeleteTarget]) -> str | None:
        if kinds.of(container.ref).stage != Stage.DEFINITIONS:
            return None
        run = self._run
        leaving = Leaving.of([*going, *self._going], run.session.siblings.gone)
        return why_occupied(run.cluster, container, leaving, self._wanted, run.options.mode)


def delete_in_order(
    run: Run,
    targets: Sequence[DeleteTarget],
    action: Action,
    checks: MemberChecks | None = None,
    *,
    wait: bool = False,
    mode: Mode | None = None,
) -> Iterator[Outcome]:
    """With `wait`, each stage is gone before the next. Custom objects are gone before any workload in either case."""
    cluster, mode, done = run.cluster, mode or run.options.mode, Outcomes()
    deleted: list[DeleteTarget] = []

    def delete(each: DeleteTarget) -> Outcome:
        if reason := cluster.deadline.reason:
            return Outcome.skipped(each, reason)
        if mode == Mode.LOCAL_PREVIEW:
            return Outcome.done(each, action)
        try:
            at_gate = checks.at_the_gate(each, deleted) if checks and mode == Mode.WRITE else []
            live, spared = delete_object(cluster, each, at_gate, dry_run=mode != Mode.WRITE)
        except Denied as denial:
            return _denied(cluster, each, denial)
        except Failure as error:
            return Outcome.failure(each, error)
        return Outcome.spared(each, spared) if spared else replace(Outcome.done(each, action), before=live)

    def await_gone(each: DeleteTarget) -> Outcome:
        try:
            wait_until_deleted(cluster.within(patience), each)
        except Failure as error:
            return done[each.target].failed(error)
        return done[each.target]

    def for_each(work: Callable[[DeleteTarget], Outcome], stage: list[DeleteTarget]) -> Iterator[Outcome]:
        return done.adding(outcome for _, outcome in as_finished(work, stage, cluster.concurrency, cluster.deadline))

    unanswered = Unanswered("no answer from the server; it may or may not have been deleted")
    stages = _in_order(targets)
    for number, stage in enumerate(stages, 1):
        yield from done.adding(Outcome.failure(each, unanswered) for each in stage)
        yield from for_each(delete, stage)
        if mode != Mode.WRITE:
            continue
        run.results.emit_writes(done[each.target] for each in stage)
        going = [each for each in stage if done[each.target].state == State.DONE]
        deleted += going
        rest = [each for later in stages[number:] for each in later]
        finalized = [each for each in stage if order.has_operator(done[each.target].before or each.live)]
        finalized = finalized if any(order.may_be_operator(each.ref) for each in rest) else []
        patience = Deadline(None if run.options.await_deletions else SYNC_PATIENCE, cluster.deadline)
        yield from for_each(await_gone, going if wait else [each for each in finalized if done[each.target].writes])
        if stuck := [each.ref for each in finalized if not done[each.target].ok]:
            yield from (Outcome.skipped(each, f"{stuck[0]} may still need it to run its finalizers") for each in rest)
            return


def _in_order(targets: Sequence[DeleteTarget]) -> list[list[DeleteTarget]]:
    """The waves in reverse, with two exceptions.

    A Namespace or CRD takes its contents along, so it goes last. A custom object with a finalizer may need any of the
    workloads to run it, so it goes before the first of them.
    """
    waves: dict[float, list[DeleteTarget]] = {}
    for each in targets:
        waves.setdefault(-math.inf if kinds.of(each.ref).stage == Stage.DEFINITIONS else each.wave, []).append(each)
    stages = [stage for number in sorted(waves)[::-1] for stage in order.teardown(waves[number], lambda each: each.ref)]
    for first, stage in enumerate(stages):
        if any(order.may_be_operator(each.ref) for each in stage):
            early = [[each for each in later if order.has_operator(each.live)] for later in stages[first:]]
            late = [[each for each in later if not order.has_operator(each.live)] for later in stages[first:]]
            return list(filter(None, [*stages[:first], *early, *late]))
    return stages


def _denied(cluster: Cluster, refused: DeleteTarget, denial: Denied) -> Outcome:
    """A webhook may quote a Secret's live values, which can be masked only once they have been read."""
    if not kinds.of(refused.ref).secret:
        return Outcome.failure(refused, denial)
    with suppress(Failure):
        if live := cluster.get(refused.target):
            return replace(Outcome.failure(refused, denial), before=live)
    return Outcome.failure(refused, DeniedUnquoted())
