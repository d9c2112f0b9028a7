"""Wait until applied objects are ready, one fails, or the deadline passes."""

import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, Queue
from typing import TypeVar

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.deletion import delete_object
from kapplyx.cluster.watch import in_background
from kapplyx.core.deadline import INTERRUPTED, TICK, Deadline
from kapplyx.core.errors import Failure, KapplyxError
from kapplyx.core.events import Advanced, Note, Started, Warn
from kapplyx.core.model import Body, Collection, Ref
from kapplyx.core.outcome import Outcome
from kapplyx.core.plan import DeleteTarget
from kapplyx.core.text import abridged
from kapplyx.release.run import Run
from kapplyx.release.waiting import diagnose
from kapplyx.release.waiting.logs import ContainerLogs
from kapplyx.release.waiting.track import POLL, Seen, track
from kapplyx.rules import kinds
from kapplyx.rules.kinds import Stage
from kapplyx.rules.readiness import pods, status
from kapplyx.rules.readiness.operators import UNREPORTED
from kapplyx.rules.readiness.stability import is_brought
from kapplyx.rules.readiness.status import NO_STATUS, Readiness
from kapplyx.rules.readiness.verdict import judge

FIRST_STATUS = 5.0
"""Seconds for a controller to write a first status, and to take notice before its silence is worth a line."""
DIAGNOSIS_TIME = 10
_QUIET = 2.0  # seconds between two notes on one object
_LOOKS_A_POLL = 5

T = TypeVar("T")


@dataclass(repr=False)
class _Awaited:
    outcome: Outcome
    live: Body
    state: Readiness
    cause: str = ""
    told: str = ""
    told_at: float = -_QUIET


def wait_until_ready(
    run: Run, applied: Sequence[Outcome], *, undo: Cluster | None = None, look_first: bool = False
) -> Iterator[Outcome]:
    """Wait for these objects. Yields a new outcome for each that is not ready, or that is ready with a warning.

    An `undo` passes its own cluster. With `look_first`, an object is not taken for ready by its state when written.
    """
    applied = [each for each in applied if each.after]
    if unready := [
        each.ref
        for each in applied
        if run.options.simulated and each.after and not (is_awaitable(run, each) or judge(each, each.after).ready)
    ]:
        run.emit(Note(f"Not awaited, since no container serves them: {abridged(unready, 3)}"))
    wait = _Wait(run, undo)
    for outcome in (each for each in applied if is_awaitable(run, each)):
        wait.add(outcome, look_first=look_first)
    if wait.pending:
        run.session.has_waited = True
        wait.run()
    yield from wait.warned
    halted = None if any(each.state.failed for each in wait.pending.values()) else (undo or run.cluster).deadline.reason
    looking = Deadline(DIAGNOSIS_TIME)
    for each in wait.pending.values():
        if halted == INTERRUPTED:
            yield each.outcome.failed(Failure(f"not ready ({halted}): {each.state.detail}"))
        elif halted or each.state.failed:
            reason = f"not ready{f' ({halted})' if halted else ''}: {each.state.detail}"
            yield explain_failure(run, each.outcome, reason, each.live, wait.logs, looking)
        else:
            yield each.outcome.warned(f"not ready yet when the wait ended: {each.state.detail}")


def is_awaitable(run: Run, outcome: Outcome) -> bool:
    """Only the input is awaited. On simulated nodes, nothing that needs a running container can become ready."""
    needs_container = kinds.is_custom(outcome.ref.group) or kinds.of(outcome.ref).stage == Stage.WEBHOOKS
    is_in_input = not (outcome.change and outcome.change.step.is_assumed)
    return is_in_input and not (run.options.simulated and needs_container)


def explain_failure(
    run: Run,
    outcome: Outcome,
    reason: str,
    live: Body | None = None,
    logs: ContainerLogs | None = None,
    deadline: Deadline | None = None,
) -> Outcome:
    """The failure, with its Pods' states and events. The log that may explain it is shown at once."""
    run.not_ready.add(outcome.ref)
    cluster, diagnosis = run.cluster.within(deadline or Deadline(DIAGNOSIS_TIME)), []
    with suppress(KapplyxError):
        cluster.deadline.check()
        if live := live or cluster.get(outcome.target):
            found = diagnose.pods_of(cluster, live).all
            lines = diagnose.explain(cluster, outcome.target, live, found, run.secret_versions)
            diagnosis = [line for line in lines if not reason.endswith(line.removeprefix(f"{outcome.ref}: "))]
            (logs or ContainerLogs(run, cluster)).explain(cluster, outcome, found)
    return outcome.failed(Failure(reason), tuple(diagnosis))


class _Wait:
    """Threads watch and look for causes. Only the caller's thread judges what they find, and acts on it."""

    def __init__(self, run: Run, undo: Cluster | None) -> None:
        self._run = run
        self._is_undo = undo is not None
        self._run_deadline = (undo or run.cluster).deadline
        self._cluster = run.cluster.within(Deadline(parent=self._run_deadline))
        self._emit = run.emit
        self._news: Queue[Callable[[], None] | Exception] = Queue()
        """What the threads have found, as calls for the caller's thread to make, or the error that ended one."""
        self._started = time.monotonic()
        self._stuck_pods: dict[Ref, str] = {}
        """The uid of each Pod that has held a StatefulSet up."""
        self.logs = ContainerLogs(run, self._cluster)
        self.warned: list[Outcome] = []
        self.pending: dict[Ref, _Awaited] = {}

    def add(self, outcome: Outcome, *, look_first: bool) -> None:
        assert outcome.after
        state = status.UNSEEN if look_first else judge(outcome, outcome.after)
        state = self._run.columns.refine(self._cluster, outcome.target.resource, outcome.after, state)
        awaited = self.pending[outcome.ref] = _Awaited(outcome, outcome.after, state)
        self._settle(awaited)

    def run(self) -> None:
        groups: dict[Collection, dict[Ref, Outcome]] = {}
        for ref, each in self.pending.items():
            groups.setdefault(each.outcome.target.collection, {})[ref] = each.outcome
        self._emit(Started("Waiting", len(self.pending)))
        awaited = [each.outcome for each in self.pending.values()]
        try:
            for collection, outcomes in groups.items():
                in_background(
                    partial(track, self._cluster, collection, outcomes, self.pending, self._emit, self._post_state),
                    self._news.put,
                )
            in_background(self._look_for_causes, self._news.put)
            if self._run.options.stable_for and not self._is_undo:
                in_background(self._look_at_unproven, self._news.put)
            while self.pending and not self._run_deadline.reason:
                if any(each.state.failed for each in self.pending.values()):
                    break
                for each in list(self.pending.values()):
                    self._settle(each)
                    self._tell(each)
                with suppress(Empty):
                    if isinstance(news := self._news.get(timeout=TICK), Exception):
                        raise news
                    news()
            self.logs.rescue(each.outcome for each in self.pending.values() if each.state.failed)
            self.logs.finish(awaited, self.pending)
        finally:
            self._cluster.deadline.cancel("the wait is over")

    def _post_state(self, seen: Seen) -> None:
        if seen.live and (awaited := self.pending.get(seen.ref)):
            resource = awaited.outcome.target.resource
            seen = seen._replace(state=self._run.columns.refine(self._cluster, resource, seen.live, seen.state))
        self._news.put(partial(self._hear_of_state, seen))

    def _hear_of_state(self, seen: Seen) -> None:
        if (awaited := self.pending.get(seen.ref)) and not awaited.state.failed:
            awaited.state, awaited.live = seen.state, seen.live or awaited.live
            self._settle(awaited)

    def _hear_of_cause(self, ref: Ref, found: diagnose.Pods, cause: Readiness | None) -> None:
        """Act on what a look behind an object's own status has found."""
        if not (awaited := self.pending.get(ref)) or awaited.state.failed:
            return
        awaited.cause = cause.detail if cause else ""
        self.logs.follow(awaited.outcome, found.all)
        self._delete_stuck_pod(awaited, found.all)
        if not self._is_undo and (
            relapse := self._run.stability.relapse(awaited.outcome, found.current, time.monotonic())
        ):
            awaited.state = status.failed(relapse)
        elif cause and (cause.ready or (cause.failed and self._fails_fast(awaited, found.current))):
            awaited.state = cause
        self._settle(awaited)

    def _hear_of_ready(self, outcome: Outcome, found: Sequence[Body]) -> None:
        """Judge the Pods of a workload that has yet to stay ready. A relapse fails the wait, and so later waves."""
        if relapse := self._run.stability.note_pods(outcome, found, time.monotonic()):
            live = outcome.after if outcome.after and kinds.of(outcome.ref).pod_template else found[0]
            self.pending[outcome.ref] = _Awaited(outcome, live, status.failed(relapse))

    def _fails_fast(self, awaited: _Awaited, found: Sequence[Body]) -> bool:
        stuck = (pod for pod in found if pods.is_stuck(pod, awaited.live))
        return self._run.options.fail_fast and any(is_brought(pod, awaited.outcome) for pod in stuck)

    def _delete_stuck_pod(self, awaited: _Awaited, found: Sequence[Body]) -> None:
        """A StatefulSet that has been moved off a broken template waits for ever for that template's Pod."""
        pod = pods.blocking_update(awaited.live, found, has_failed=awaited.outcome.ref in self._run.not_ready)
        if not pod:
            return
        stuck, refusal = DeleteTarget.of(kinds.PODS, pod), "this run has not changed it"
        about = f"{stuck.ref}, which keeps {awaited.outcome.ref} on its old template"
        earlier, self._stuck_pods[stuck.ref] = self._stuck_pods.get(stuck.ref), stuck.uid
        if earlier:
            if earlier != stuck.uid:
                remedy = "To go on, set spec.updateStrategy.rollingUpdate.partition to 0"
                self._emit(Warn(f"{about}, is not deleted (it has come back on that template once already). {remedy}"))
            return
        if awaited.outcome.writes:
            try:
                if not delete_object(
                    self._cluster, stuck, [lambda now: "ready" if status.pod(now.live).ready else None]
                ).spared:
                    self._emit(Note(f"Deleted {about}"))
                return
            except Failure as error:
                refusal = str(error)
        command = shlex.join(["kubectl", "delete", "pod", "-n", stuck.ref.namespace, stuck.ref.name])
        self._emit(Warn(f"{about}, is not deleted ({refusal}). To go on, run: {command}"))

    def _settle(self, awaited: _Awaited) -> None:
        outcome = awaited.outcome
        if awaited.state == NO_STATUS and (not outcome.writes or time.monotonic() - self._started > FIRST_STATUS):
            self.warned.append(outcome.warned("it counts as ready, though no controller has written its status"))
        elif not awaited.state.ready:
            return
        elif awaited.state.detail:
            self._emit(Note(f"{outcome.ref} counts as ready: {awaited.state.detail}"))
        del self.pending[outcome.ref]
        self._run.stability.note_ready(outcome)
        self._emit(Advanced(outcome.ref))

    def _tell(self, awaited: _Awaited) -> None:
        now, state = time.monotonic(), awaited.state
        if awaited.outcome.ref not in self.pending:
            return
        if state in (status.UNSEEN, NO_STATUS, UNREPORTED) and now - self._started < FIRST_STATUS:
            return
        text = diagnose.with_cause(state.detail, awaited.cause)
        if text != awaited.told and now - awaited.told_at >= _QUIET:
            awaited.told, awaited.told_at = text, now
            self._emit(Note(f"Waiting for {awaited.outcome.ref}: {text}"))

    def _look_for_causes(self) -> None:
        for ref, awaited in self._in_turns(self.pending):
            with suppress(KapplyxError):
                target, live = awaited.outcome.target, awaited.live
                found = diagnose.pods_of(self._cluster, live)
                cause = diagnose.cause(self._cluster, target, live, found, self._run.secret_versions)
                self._news.put(partial(self._hear_of_cause, ref, found, cause))

    def _look_at_unproven(self) -> None:
        for _, outcome in self._in_turns(self._run.stability.unproven):
            found: list[Body] = []
            with suppress(KapplyxError):  # the verdict looks again, and says what it cannot check
                found = diagnose.pods_now(self._cluster, outcome)
            self._news.put(partial(self._hear_of_ready, outcome, found))

    def _in_turns(self, objects: dict[Ref, T]) -> Iterator[tuple[Ref, T]]:
        """Again and again until the wait ends. A few at a time, so that a large release does not flood the server."""
        while True:
            self._cluster.deadline.sleep(POLL)
            for count, (ref, each) in enumerate(objects.copy().items(), 1):
                if ref in objects:
                    yield ref, each
                    self._cluster.deadline.sleep(0 if count % _LOOKS_A_POLL else POLL)
