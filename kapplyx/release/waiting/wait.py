"""Wait until applied objects are ready, one fails, or the deadline passes."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from kapplyx.core.deadline import INTERRUPTED, Deadline
from kapplyx.core.errors import Failure, KapplyxError
from kapplyx.core.events import Advanced, Note, Started
from kapplyx.core.outcome import Outcome
from kapplyx.core.text import abridged
from kapplyx.release.run import Run
from kapplyx.release.steps.stuck_pods import StuckPods
from kapplyx.release.waiting import diagnose
from kapplyx.release.waiting.logs import ContainerLogs
from kapplyx.release.waiting.tracker import Tracker
from kapplyx.rules import kinds
from kapplyx.rules.readiness.stability import trial_of
from kapplyx.rules.readiness.tracked import Tracked
from kapplyx.rules.readiness.verdict import judge

DIAGNOSIS_TIME = 10


def wait_until_ready(run: Run, applied: Sequence[Outcome]) -> Iterator[Outcome]:
    """Wait for a wave or a hook. Yields a new outcome for each object that is not ready, or is so with a warning."""
    left_out = [each for each in applied if run.options.simulated and not is_awaitable(run, each)]
    if unready := [each.ref for each in left_out if each.after and not judge(each, each.after).ready]:
        run.emit(Note(f"Not awaited, since no container serves them: {abridged(unready, 3)}"))
    awaited = [each for each in applied if is_awaitable(run, each)]
    group = [run.tracker.add(each, trial_of(each, run.options, is_retry=run.is_retry)) for each in awaited]
    yield from wait_for(run, run.tracker, group)


def is_awaitable(run: Run, outcome: Outcome) -> bool:
    """Only the input is awaited. On simulated nodes, nothing that needs a running container can become ready."""
    needs_container = kinds.is_custom(outcome.ref.group) or kinds.of(outcome.ref).stage == kinds.Stage.WEBHOOKS
    is_in_input = not (outcome.change and outcome.change.step.is_assumed)
    return bool(outcome.after) and is_in_input and not (run.options.simulated and needs_container)


def wait_for(run: Run, tracker: Tracker, group: Sequence[Tracked], prove_until: float = 0) -> Iterator[Outcome]:
    """Wait until all are ready and, up to the time `prove_until`, until their new Pods have stayed so.

    A new Pod of an earlier wave that does not stay ready ends the wait too.
    """
    cluster = tracker.cluster.within(Deadline(parent=tracker.cluster.deadline))
    logs, stuck = ContainerLogs(run, cluster), StuckPods(run, cluster)
    judged = list(dict.fromkeys((*group, *tracker.on_trial)))
    pending = dict.fromkeys(awaited := [each for each in group if not each.state.ready])
    if pending:
        run.session.has_waited = True
        run.emit(Started("Waiting", len(pending)))
    try:
        for looked_at in tracker.follow(group):
            for each in (each for each in looked_at if not each.state.ready):
                logs.follow(each.outcome, each.own_pods)
                stuck.delete_blocker(each)
                if run.options.fail_fast:
                    each.fail_if_stuck()
            for each in [each for each in pending if each.state.ready]:
                del pending[each]
                run.emit(Advanced(each.ref))
            for news in filter(None, (each.news(time.monotonic()) for each in group)):
                run.emit(news)
            is_in_time = time.monotonic() < prove_until
            if any(each.state.failed for each in judged) or (
                all(each.state.ready for each in group) and not (is_in_time and any(map(Tracked.is_proving, group)))
            ):
                break
        logs.rescue(each.outcome for each in awaited if each.state.failed)
        logs.finish([each.outcome for each in awaited], {each.ref for each in pending})
    finally:
        cluster.deadline.cancel("the wait is over")
    failed = [each for each in judged if each.state.failed]
    halted, looking = None if failed else tracker.cluster.deadline.reason, Deadline(DIAGNOSIS_TIME)
    for each in dict.fromkeys((*group, *failed)):
        reason = f"not ready{f' ({halted})' if halted else ''}: {each.state.detail}"
        if each.state.ready:
            yield from [each.outcome.warned(each.warning)] if each.warning else ()
        elif halted == INTERRUPTED:
            yield each.outcome.failed(Failure(reason))
        elif halted or each.state.failed:
            yield each.outcome.failed(Failure(reason), _explain(run, each, reason, logs, looking))
        else:
            yield each.outcome.warned(f"not ready yet when the wait ended: {each.state.detail}")


def _explain(run: Run, failed: Tracked, reason: str, logs: ContainerLogs, deadline: Deadline) -> tuple[str, ...]:
    """Its Pods' states and events. The log that may explain the failure is shown at once."""
    run.not_ready.add(failed.ref)
    cluster, found, lines = run.cluster.within(deadline), failed.own_pods, []
    with suppress(KapplyxError):  # the watch of its Pods may be behind that of the workload
        found = diagnose.list_pods(cluster, failed.live)
    with suppress(KapplyxError):
        deadline.check()
        lines = diagnose.explain(cluster, failed.outcome.target, failed.live, found, run.secret_versions)
        logs.explain(cluster, failed.outcome, found)
    return tuple(line for line in lines if not reason.endswith(line.removeprefix(f"{failed.ref}: ")))
