"""Undo an --atomic run: put replaced objects back and delete created ones, unless somebody has edited them.

Everything is read and judged before anything is undone. What has to stay keeps all that it refers to, and restoring
a CRD changes how its objects read.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.deletion import delete_object, wait_until_deleted
from kapplyx.cluster.preview import ServerPreview
from kapplyx.core.deadline import INTERRUPTED, Deadline
from kapplyx.core.errors import ApiError, Cancelled, ClusterError, Failure, KapplyxError, LockLost, Unanswered
from kapplyx.core.events import Advanced, Note, Started
from kapplyx.core.model import Action, Body, Collection, Ref
from kapplyx.core.outcome import Outcome, Outcomes, State
from kapplyx.core.paths import dig
from kapplyx.core.plan import DeleteTarget
from kapplyx.core.pool import as_finished
from kapplyx.release.losses.claims import Claims
from kapplyx.release.run import Run
from kapplyx.release.steps import restore
from kapplyx.release.steps.contents import Leaving, why_occupied
from kapplyx.release.waiting.tracker import Tracker
from kapplyx.release.waiting.wait import is_awaitable, wait_for
from kapplyx.rules import annotations, consent, kinds
from kapplyx.rules.fields import storage
from kapplyx.rules.kinds import Stage
from kapplyx.rules.ordering import order
from kapplyx.rules.protection import why_protected
from kapplyx.rules.readiness.dispatch import readiness_of

LEAST_TIME = 60
TIME_WHEN_INTERRUPTED = 2


def undo(run: Run, done: Outcomes, trial: Outcomes) -> Iterator[Outcome]:
    """Each written object as rolled back, or with the reason why not. `trial` is the run's dry run."""
    timeout = run.options.timeout
    cluster = run.cluster.within(Deadline(timeout and max(timeout, LEAST_TIME)))  # the run's own may have passed
    undone = Outcomes()
    run.tracker.stop()
    yield from undone.adding(_take_back(run, cluster, done, trial))
    yield from _await_restored(run, cluster, list(_affected(run, done, trial, undone)))


def _affected(run: Run, done: Outcomes, trial: Outcomes, undone: Outcomes) -> Iterator[Outcome]:
    """The workloads and custom objects that were put back, or that were left alone but use something that was."""
    restored = {each.ref for each in undone if each.rolled_back and each.before}
    for step in run.plan.steps:
        outcome = undone.get(step.ref) or done.get(step.ref)
        if outcome and not outcome.before and (tried := trial.get(step.ref)):  # the run did not get to it
            outcome = replace(outcome, uid=tried.uid, before=tried.before, after=tried.before)
        if (
            outcome
            and outcome.before
            and (kinds.of(step.ref).pod_template is not None or kinds.is_custom(step.ref.group))
        ):
            uses = () if outcome.writes else order.dependencies(step.target, step.body, optional=True)
            if step.ref in restored or not (kinds.of(step.ref).runs_to_completion or restored.isdisjoint(uses)):
                yield outcome


def _was_working(before: Body | None) -> bool:
    """A StatefulSet that was partly ready counts too, since only our wait frees it from a Pod that has failed."""
    is_partly_ready = dig(before, "status", "updateRevision") and dig(before, "status", "readyReplicas")
    return bool(before and annotations.is_awaited(before) and (readiness_of(before).ready or is_partly_ready))


def _await_restored(run: Run, cluster: Cluster, affected: list[Outcome]) -> Iterator[Outcome]:
    """What was working before the run has to be ready again. After a signal there are only seconds for that."""
    due = {each.ref: each for each in affected if _was_working(each.before)}
    yield from (replace(each, is_unawaited=True) for each in affected if each.ref not in due)
    hurry = Deadline(TIME_WHEN_INTERRUPTED if run.cluster.deadline.reason == INTERRUPTED else None, cluster.deadline)
    tracker = Tracker(cluster.within(hurry), run.emit, run.secret_versions)
    try:
        found = tracker.cluster.gather(lambda each: cluster.get(each.target), due.values())
        restored = [
            replace(each, state=State.DONE, error=None, change=None, before=each.after, after=live)
            for each, live in zip(due.values(), found, strict=True)
        ]
        yield from (
            replace(due[each.ref], not_ready_again="it has been deleted") for each in restored if not each.after
        )
        group = [tracker.add(each) for each in restored if is_awaitable(run, each)]
        unready = {each.ref: each for each in wait_for(run, tracker, group) if each.error}
        yield from (
            replace(due[ref], not_ready_again="\n".join([str(each.error), *each.diagnosis]))
            for ref, each in unready.items()
        )
    except KapplyxError as error:
        yield from (replace(each, not_ready_again=f"not known to be ready: {error}") for each in due.values())
    finally:
        hurry.cancel("the undo is over")


def _take_back(run: Run, cluster: Cluster, done: Outcomes, trial: Outcomes) -> Iterator[Outcome]:
    session, new_record = run.set_session, []
    if not run.session.is_acquired:  # at most the Namespace of a new set has been written
        unlocked = Failure("the set could not be locked")
        yield from (replace(each, rollback_error=unlocked) for each in done if each.writes and each.after)
        return
    if session and session.lock.held:
        try:
            session.lock.ensure_fresh(cluster.deadline)
        except LockLost as error:
            run.results.expect([Outcome.failure(session.set.record, Failure(f"{error}; nothing is undone"))])
            return
        except KapplyxError:
            pass  # each write asks again
    if session and session.is_new and session.record:
        new_record = [DeleteTarget.of(session.set.record.resource, session.record)]
        session.lock.record_may_go = True  # with a Namespace that the run created
    undone = Outcomes()
    tried = done.of(step for step in run.plan.steps if step.target in trial)  # none, if the dry run stopped the run
    if touched := [each for each in tried if each.writes or _may_have_written(each, trial)]:
        run.emit(Note(f"Rolling back {len(touched)} of {len(run.plan.steps)} objects"))
        run.emit(Started("Rolling back", len(touched)))
        yield from undone.adding(_Undo(run, cluster, trial, new_record).all(touched))
    if (
        session
        and new_record
        and session.record
        and not any(each.rollback_error or (each.writes and not each.rolled_back) for each in undone)
    ):
        with suppress(KapplyxError):  # a record with no members does no harm
            session.delete_record(cluster.deadline)


def _may_have_written(outcome: Outcome, trial: Outcomes) -> bool:
    if not (outcome.error and (decided := trial.written(outcome.ref)) and decided.change):
        return False
    return isinstance(outcome.error, Unanswered) or _may_pass(outcome.error) or decided.action == Action.RECREATED


def _may_pass(error: Exception) -> bool:
    return isinstance(error, ClusterError) or (isinstance(error, ApiError) and error.is_transient)


class _Undo:
    """The order of an undo, and what has to stay. `restore.py` deals with one object."""

    def __init__(self, run: Run, cluster: Cluster, trial: Outcomes, also_going: list[DeleteTarget]) -> None:
        self._run = run
        self._cluster = cluster
        self._steps = {step.ref: step for step in run.plan.steps}
        self._trial = trial
        self._deleted = list(also_going)
        self._pending: dict[Ref, Outcome] = {}
        self._staying: set[Ref] = set()
        self._spared: set[Ref] = set()
        """Created objects that stay on purpose, as those with a keep mark do. The undo is complete all the same."""
        self._needed: dict[Ref, Ref] = {}
        """What each of those needs, and so keeps."""
        self._seen: dict[Ref, Body | None] = {}
        """The live states that were found free of other people's edits."""
        self._created: dict[Ref, str] = {}
        """The uid of each object that is to be deleted."""
        self._restored_crds: dict[Ref, Body] = {}

    def all(self, touched: list[Outcome]) -> Iterator[Outcome]:
        yield from self._each(self._inspect, touched)
        self._created = {
            ref: each.uid or ""
            for ref, each in self._pending.items()
            if each.action == Action.CREATED and not why_protected(self._seen[ref] or {})
        }
        for group in self._in_order():
            yield from self._each(self._undo, [self._pending.pop(ref) for ref in group if ref in self._pending])

    def _each(self, work: Callable[[Outcome], Outcome], outcomes: list[Outcome]) -> Iterator[Outcome]:
        cluster, silence = self._cluster, Unanswered("the server did not answer")
        done = dict(
            as_finished(lambda each: _persist(cluster, work, each), outcomes, cluster.concurrency, cluster.deadline)
        )
        for index, given in enumerate(outcomes):
            yield self._noted(done.get(index) or replace(given, rollback_error=silence))
        for given in outcomes:
            if given.ref in self._staying:
                yield from self._keep_needs_of(given.ref)

    def _noted(self, outcome: Outcome) -> Outcome:
        if outcome.writes and not (outcome.rolled_back or outcome.rollback_error or outcome.ref in self._spared):
            self._pending[outcome.ref] = outcome
            return outcome
        self._run.emit(Advanced(outcome.ref))
        if outcome.rollback_error:
            self._staying.add(outcome.ref)
        elif outcome.action == Action.CREATED and outcome.rolled_back:
            self._deleted.append(DeleteTarget(outcome.target, {"metadata": {"uid": outcome.uid}}))
            if kinds.of(outcome.ref).runs_to_completion:
                return outcome.warned("it is deleted, but whatever it did while it ran is not undone")
        return outcome

    def _keep_needs_of(self, ref: Ref) -> Iterator[Outcome]:
        step = self._steps[ref]
        for need in order.dependencies(step.target, step.body, optional=True):
            if outcome := self._pending.pop(need, None):
                yield self._noted(replace(outcome, rollback_error=Failure(f"{ref} stays, and needs it")))
                yield from self._keep_needs_of(need)

    def _in_order(self) -> list[list[Ref]]:
        """Webhooks first, as they may block the rest. Old configuration is back before the Pods that read it."""
        webhooks: list[Ref] = []
        while_served: list[Ref] = []  # new objects of a changed CRD, whose version may be about to go
        changed: list[list[Ref]] = []
        created: list[list[Ref]] = []
        for phase in self._run.plan.phases:
            refs = [step.ref for step in phase.steps if step.ref in self._pending]
            if refs and kinds.of(refs[0]).stage == Stage.WEBHOOKS:
                webhooks += refs
                continue
            new = [ref for ref in refs if self._pending[ref].action == Action.CREATED]
            while_served += [ref for ref in new if self._has_replaced_crd(ref)]
            changed.append([ref for ref in refs if self._pending[ref].action != Action.CREATED])
            created[:0] = order.teardown(new, lambda ref: ref)
        return [webhooks, while_served, *changed, *created]

    def _has_replaced_crd(self, ref: Ref) -> bool:
        crd = self._pending.get(order.definition_of(self._steps[ref].target))
        return bool(crd and crd.action == Action.REPLACED)

    def _inspect(self, outcome: Outcome) -> Outcome:
        outcome, self._seen[outcome.ref] = restore.inspect(self._cluster, outcome, self._trial[outcome.target].change)
        return outcome

    def _undo(self, outcome: Outcome) -> Outcome:
        seen = self._seen[outcome.ref]
        if outcome.action == Action.CREATED:
            if reason := seen and self._delete(outcome, DeleteTarget(outcome.target, seen)):
                step = self._steps[outcome.ref]
                self._spared.add(outcome.ref)
                self._needed |= dict.fromkeys(order.dependencies(step.target, step.body, optional=True), outcome.ref)
                return outcome.warned(f"not deleted, because {reason}")
        elif crd := self._restored_crds.get(order.definition_of(outcome.target)):
            restore.under_old_crd(self._cluster, outcome, crd, self._trial[outcome.target].before)
        else:
            restore.put_back(self._cluster, outcome, seen, self._restored_crds)
            restore.hand_fields_back(self._cluster, outcome)
        return replace(outcome, rolled_back=True)

    def _why_a_password(self, secret: DeleteTarget) -> str | None:
        """A Secret of a workload that the run created stays, if a claim of that workload does."""
        if consent.is_given(self._run.plan, secret.target):
            return None
        names = {(ref.namespace, str(ref)) for ref in self._created}
        links = [
            each
            for each in self._run.links
            if secret.ref in each.secret_refs and (each.namespace, each.workload) in names
        ]
        reasons = (Claims(self._cluster).why_holds_a_password(each, set(self._created.values())) for each in links)
        return next(filter(None, reasons), None)

    def _why_an_heir(self, created: DeleteTarget) -> str | None:
        """A StatefulSet stays if it would take along what was there before, as after a kill while its storage grew."""
        if not storage.templates(created.live):
            return None
        preview, places = ServerPreview(self._cluster, []), (kinds.PODS, kinds.CLAIMS)
        found = (preview.neighbours(Collection(each, created.ref.namespace), metadata_only=True) for each in places)
        older = storage.taken_over(created.live, *found)
        return f"{older[0]} was there before, and would go with it" if older else None

    def _delete(self, outcome: Outcome, created: DeleteTarget) -> str | None:
        """Returns why it is spared on purpose, and raises if it has to stay for another reason."""

        def check(now: DeleteTarget) -> str | None:
            if reason := why_protected(now.live) or self._run.session.siblings.why_in_use(now):
                return reason
            if self._steps[outcome.ref].policy.is_from_crds:
                return "it is from the chart's crds/"
            if user := self._needed.get(now.ref):
                return f"{user} stays, and needs it"
            restore.check_untouched(outcome, created.live, now.live)
            if reason := self._why_a_password(now) or self._why_an_heir(now):
                return reason
            if reason := why_occupied(self._cluster, now, Leaving.of(self._deleted), self._staying):
                raise Failure(reason)
            return None

        live, spared = delete_object(self._cluster, created, [check])
        if not live:
            restore.check_untouched(outcome, created.live, self._cluster.get(created.target))
        elif not spared and order.has_operator(live) and any(map(order.may_be_operator, list(self._pending))):
            wait_until_deleted(self._cluster, created)
        return spared


def _persist(cluster: Cluster, work: Callable[[Outcome], Outcome], outcome: Outcome) -> Outcome:
    """A server or a login that fails now may work again within the time that the undo has."""
    last: Exception | None = None
    try:
        cluster.deadline.check()
        for _ in cluster.deadline.attempts(cap=2):
            try:
                return work(outcome)
            except (ClusterError, ApiError) as error:
                if not _may_pass(error):
                    raise
                last = error
    except Failure as error:
        reason = f"{error}: {last}" if last and isinstance(error, Cancelled) else str(error)
        return replace(outcome, rollback_error=Failure(reason))
    raise AssertionError
