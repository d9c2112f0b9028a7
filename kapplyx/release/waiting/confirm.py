"""The verdict on the whole release, after its last wave: new Pods stay ready, and nothing has changed meanwhile."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from kapplyx.core.errors import ApiError, Forbidden
from kapplyx.core.events import Note, Warn
from kapplyx.core.model import Body, Ref
from kapplyx.core.options import Mode, ReadAhead
from kapplyx.core.outcome import Outcome, Outcomes
from kapplyx.release.reads.read_ahead import read_ahead
from kapplyx.release.run import Run
from kapplyx.release.waiting import diagnose
from kapplyx.release.waiting.track import POLL
from kapplyx.release.waiting.wait import explain_failure, is_awaitable, wait_until_ready
from kapplyx.rules import annotations, kinds
from kapplyx.rules.readiness import status
from kapplyx.rules.readiness.stability import is_only_scaled, new_pods_since
from kapplyx.rules.readiness.status import Readiness
from kapplyx.rules.readiness.verdict import judge

TIME_TO_FINISH = 3.0
"""Seconds before the timeout at which `--stable-for` is cut short, so that the run can still end in time."""


def confirm_verdict(run: Run, done: Outcomes, *, hooks_follow: bool) -> Iterator[Outcome]:
    """It costs nothing if the run has had nothing to wait for. What is no longer ready is awaited again."""
    awaited = _awaited(run, done)
    workloads = [each for each in awaited if run.options.stable_for and run.stability.since(each) is not None]
    left = run.cluster.deadline.remaining
    end = time.monotonic() + (left / 2 if hooks_follow else left - TIME_TO_FINISH)
    run.session.has_waited |= bool(workloads)
    if run.session.has_waited:
        yield from _until_all_is_ready(run, done, awaited, workloads, end)
    run.stability.unproven.clear()  # if the time was cut short, the wait for a hook is not to fail over them


def confirm_workloads(run: Run, done: Outcomes) -> Iterator[Outcome]:
    """After the post hooks. Other objects are theirs to change, as charts do to a webhook's `failurePolicy`."""
    with_pods = (each for each in _awaited(run, done) if kinds.of(each.ref).pod_template)
    yield from _until_all_is_ready(run, done, [each for each in with_pods if not kinds.of(each.ref).runs_to_completion])


def _awaited(run: Run, done: Outcomes) -> list[Outcome]:
    awaited = done.of(step for wave in run.plan.waves if wave.is_awaited for step in wave.steps)
    return [each for each in awaited if each.after and annotations.is_awaited(each.after) and is_awaitable(run, each)]


def _until_all_is_ready(
    run: Run, done: Outcomes, awaited: Sequence[Outcome], workloads: Sequence[Outcome] = (), end: float = 0
) -> Iterator[Outcome]:
    """The new Pods of `workloads` have to stay ready, but are given no longer than until `end`."""
    while done.ok:
        yield from _sit_out(run, workloads, end)
        unready = [(each, state) for each, state in _look_again(run, awaited) if not state.ready] if done.ok else []
        for outcome, state in (each for each in unready if each[1].failed):
            yield explain_failure(run, outcome, f"not ready: {state.detail}")
        if not (unready and done.ok):
            return
        again = done.of(each.change.step for each, _ in unready if each.change)
        yield from wait_until_ready(run, again, look_first=True)
        workloads = [each for each in workloads if any(each.ref == other.ref for other in again)]


def _sit_out(run: Run, workloads: Sequence[Outcome], end: float) -> Iterator[Outcome]:
    cluster, stability, seconds, began = run.cluster, run.stability, run.options.stable_for, time.monotonic()
    unlisted: set[Ref] = set()

    def look(workload: Outcome) -> tuple[str | None, bool]:
        """What has gone wrong, and whether it has to be looked at again."""
        try:
            if workload.ref not in unlisted:
                found = diagnose.pods_now(cluster, workload)
                now = time.monotonic()
                return stability.relapse(workload, found, now), stability.is_proving(workload, found, now - began)
        except Forbidden:
            unlisted.add(workload.ref)
        except ApiError:
            return None, True
        with suppress(ApiError):
            live = cluster.get(workload.target)
            if live and not (state := judge(workload, live)).ready and not is_only_scaled(workload, live):
                return f"it did not stay ready for {seconds:g}s: {state.detail}", False
        return None, time.monotonic() - began < seconds

    for count in itertools.count():
        looks = list(zip(workloads, cluster.gather(look, workloads), strict=True))
        if failures := [(each, relapse) for each, (relapse, _) in looks if relapse]:
            yield from (explain_failure(run, each, relapse) for each, relapse in failures)
            return
        if not (workloads := [each for each, (_, is_proving) in looks if is_proving]):
            return
        if not count:
            run.emit(Note(f"Waiting for the new Pods to stay ready for {seconds:g}s"))
            if unlisted:
                run.emit(Warn("Pods cannot be listed, so a restart counts only if the workload's status shows it"))
        if time.monotonic() >= end:
            run.emit(
                Warn(f"--timeout cuts --stable-for short, so the new Pods have been ready for less than {seconds:g}s")
            )
            return
        cluster.deadline.sleep(min(POLL, seconds))


def _look_again(run: Run, awaited: Sequence[Outcome]) -> list[tuple[Outcome, Readiness]]:
    cluster = run.cluster
    found = read_ahead(
        cluster, [each.change.step for each in awaited if each.change], ReadAhead.ALWAYS, Mode.WRITE
    ).found

    def look(outcome: Outcome) -> tuple[Outcome, Readiness]:
        try:
            return outcome, _still(run, outcome, found.get(outcome.ref) or cluster.get(outcome.target))
        except Forbidden:  # it was ready as it was written, which takes no right to read
            return outcome, status.READY

    return cluster.gather(look, awaited)


def _still(run: Run, outcome: Outcome, live: Body | None) -> Readiness:
    """A finished Job may have been cleaned up, and what was let through with no status or no volume still is."""
    if not live:
        is_job = kinds.of(outcome.ref).runs_to_completion and new_pods_since(outcome) is None
        return status.READY if is_job else status.failed("it was deleted during the wait")
    state = run.columns.refine(run.cluster, outcome.target.resource, live, judge(outcome, live))
    is_let_through = state == status.NO_STATUS or (outcome.ref.group_kind == kinds.CLAIM and not state.failed)
    return status.READY if is_let_through else state
