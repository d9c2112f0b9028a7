"""The verdict on the whole release, after its last wave: new Pods stay ready, and nothing has changed meanwhile."""

import time
from collections.abc import Iterator, Sequence

from kapplyx.core.events import Note, Warn
from kapplyx.core.outcome import Outcome, Outcomes
from kapplyx.release.run import Run
from kapplyx.release.waiting.wait import is_awaitable, wait_for
from kapplyx.rules import annotations, kinds
from kapplyx.rules.readiness import status
from kapplyx.rules.readiness.tracked import FIRST_STATUS, Tracked

TIME_TO_FINISH = 3.0
"""Seconds before the timeout at which `--stable-for` is cut short, so that the run can still end in time."""


def confirm_verdict(run: Run, done: Outcomes, *, hooks_follow: bool) -> Iterator[Outcome]:
    """Wait until the new Pods have stayed ready, and all is ready at once. A run with no wait so far sends nothing."""
    group, left = _awaited(run, done), run.cluster.deadline.remaining
    end = time.monotonic() + (left / 2 if hooks_follow else left - TIME_TO_FINISH)
    seconds = max((each.trial.seconds for each in group if each.trial), default=0)
    run.session.has_waited |= bool(seconds)
    if any(map(Tracked.is_proving, group)):
        run.emit(Note(f"Waiting for the new Pods to stay ready for {seconds:g}s"))
    if run.session.has_waited:
        yield from _until_confirmed(run, done, group, end)
    if done.ok and time.monotonic() >= end and any(map(Tracked.is_proving, group)):
        run.emit(Warn(f"--timeout cuts --stable-for short, so the new Pods have been ready for less than {seconds:g}s"))
    for each in group:  # a post hook may restart them
        each.trial = None
    yield from _mention_old_pods(run, done) if done.ok else ()


def confirm_workloads(run: Run, done: Outcomes) -> Iterator[Outcome]:
    """After the post hooks. Other objects are theirs to change, as charts do to a webhook's `failurePolicy`."""
    with_pods = (each for each in _awaited(run, done) if kinds.of(each.ref).pod_template)
    group = [each for each in with_pods if not kinds.of(each.ref).runs_to_completion]
    yield from _until_confirmed(run, done, group, 0)


def _awaited(run: Run, done: Outcomes) -> list[Tracked]:
    applied = done.of(step for wave in run.plan.waves if wave.is_awaited for step in wave.steps)
    return [
        run.tracker.add(each)
        for each in applied
        if is_awaitable(run, each) and annotations.is_awaited(each.after or {})
    ]


def _until_confirmed(run: Run, done: Outcomes, group: Sequence[Tracked], end: float) -> Iterator[Outcome]:
    """Wait, and then read everything again, until that shows nothing new."""
    while done.ok:
        yield from wait_for(run, run.tracker, group, end)
        if done.ok:
            run.cluster.deadline.check()
            run.tracker.read_again(group)
            if all(each.state.ready and not (time.monotonic() < end and each.is_proving()) for each in group):
                return


def _mention_old_pods(run: Run, done: Outcomes) -> Iterator[Outcome]:
    """Say how many Pods stay old by the user's own choice. Even without a wait, the controller gets time to count."""
    group, end = [run.tracker.add(each) for each in run.holding_old_pods(done)], time.monotonic() + FIRST_STATUS
    for _ in run.tracker.follow(group):
        if time.monotonic() > end or all(each.state != status.UNSEEN for each in group):
            break
    run.tracker.stop()
    yield from (each.outcome.warned(old) for each in group if (old := status.old_pods(each.live)))
