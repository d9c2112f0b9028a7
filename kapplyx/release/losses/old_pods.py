"""Hold back the prune of what only a workload's old Pods read, until those have gone."""

import time
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import NamedTuple

from kapplyx.core.errors import ApiError, Forbidden
from kapplyx.core.events import Note
from kapplyx.core.model import Action, Body, Ref, Target
from kapplyx.core.options import Mode
from kapplyx.core.outcome import Outcome, Outcomes, State
from kapplyx.core.paths import dig, is_terminating
from kapplyx.core.plan import DeleteTarget, Step
from kapplyx.core.text import abridged
from kapplyx.release.run import Run
from kapplyx.rules import consent, kinds
from kapplyx.rules.ordering import order
from kapplyx.rules.readiness import status
from kapplyx.rules.readiness.status import READY
from kapplyx.rules.readiness.tracked import Tracked

TIME_TO_PRUNE = 3.0
"""Seconds before the timeout at which the wait ends, so that the rest can still be pruned."""
_READ_BY_PODS = (kinds.CONFIG_MAP, kinds.SECRET, kinds.SERVICE_ACCOUNT)


class _Read(NamedTuple):
    """An object that a workload's old Pods read."""

    ref: Ref
    workload: Tracked
    why: str
    will_end: bool = False
    """Whether those Pods will go unaided."""

    def goes_on(self) -> bool:
        return self.ref in _read_by_pods(self.workload)


def still_read(run: Run, applied: Outcomes, targets: Sequence[DeleteTarget], mode: Mode) -> list[Outcome]:
    """Wait until no old Pod reads any of `targets`, and return a spared outcome for each that one still does.

    A dry run takes a rollout to end, unless it is paused. `sync` does not wait, and prunes in a later pass.
    """
    chosen = {
        each.ref: each
        for each in targets
        if each.ref.group_kind in _READ_BY_PODS and not consent.is_given(run.plan, each.target)
    }
    places = {ref.namespace for ref in chosen}
    steps = [step for step in run.plan.wanted if step.ref.namespace in places and _keeps_pods(step)]
    workloads = {
        Tracked(Outcome.of(step, State.DONE), step.body, None, time.monotonic(), READY): step for step in steps
    }
    run.tracker.read_pods(list(workloads))
    looks = run.cluster.gather(lambda each: list(_reads(run, workloads[each], each, applied, set(chosen))), workloads)
    found = [read for reads in looks for read in reads]
    held = {each.ref: each.why for each in found if not each.will_end}
    awaited = [each for each in found if mode == Mode.WRITE and each.ref not in held]
    if awaited and run.options.await_deletions:
        awaited = _wait(run, awaited)
    held |= {each.ref: each.why for each in awaited}
    return [
        Outcome.spared(each, f"{held[ref]}; a later run prunes it, or {consent.how_to_give(run.plan, each.target)}")
        for ref, each in chosen.items()
        if ref in held
    ]


def _wait(run: Run, awaited: list[_Read]) -> list[_Read]:
    """Wait until the old Pods have gone. Returns what they still read at the timeout."""
    run.session.has_waited = True
    workloads, refs = list({each.workload: None for each in awaited}), list({each.ref: None for each in awaited})
    names = abridged([each.ref for each in workloads], 3)
    run.emit(Note(f"Waiting for the old Pods of {names} to go, before pruning {abridged(refs, 3)}"))
    for _ in run.tracker.follow(workloads):
        awaited = list(dropwhile(lambda each: not each.goes_on(), awaited))
        if not awaited or run.cluster.deadline.remaining < TIME_TO_PRUNE:
            break
    run.tracker.stop()
    run.cluster.deadline.check()
    return list(filter(_Read.goes_on, awaited))


def _keeps_pods(step: Step) -> bool:
    kind = kinds.of(step.ref)
    return bool(kind.pod_template and not kind.runs_to_completion and dig(step.body, "spec", "selector"))


def _reads(run: Run, step: Step, workload: Tracked, applied: Outcomes, chosen: set[Ref]) -> Iterator[_Read]:
    """Each of `chosen` that a workload's old Pods read."""
    old, did = chosen - set(order.dependencies(step.target, step.body, optional=True)), applied.get(step.ref)
    if isinstance(workload.pods_error, Forbidden):
        why = f"the Pods of {step.ref} cannot be listed, and its old ones may still read it"
        yield from (_Read(ref, workload, why) for ref in old & _may_read(run, step, did, old))
    elif workload.pods_error:
        raise workload.pods_error
    elif read := _read_by_pods(workload) & old:
        # A pause by hand is in the live object alone.
        is_held = status.hold_on_pods(step.body) or status.hold_on_pods(_live(run, step, did))
        will_end = kinds.of(step.ref).updates_pods and not is_held
        yield from (_Read(ref, workload, f"the old Pods of {step.ref} still read it", will_end) for ref in read)


def _read_by_pods(workload: Tracked) -> set[Ref]:
    started = filter(_has_started, (workload.pods or {}).values())
    return {ref for pod in started for ref in order.dependencies(Target.of(kinds.PODS, pod), pod, optional=True)}


def _has_started(pod: Body) -> bool:
    """Whether a node has taken it, and may yet have to start a container of it."""
    is_placed = dig(pod, "spec", "nodeName") or dig(pod, "status", "phase") == "Running"
    return bool(is_placed) and not (is_terminating(pod) or status.has_finished(pod))


def _live(run: Run, step: Step, did: Outcome | None) -> Body:
    """The workload as this run leaves it."""
    return (did and (did.after or (did.change and did.change.body))) or run.live.get(step, insist=True) or {}


def _may_read(run: Run, step: Step, did: Outcome | None, chosen: set[Ref]) -> set[Ref]:
    """Tell from the workload alone what its old Pods may read."""
    if did and did.action == Action.REPLACED and did.before and not run.options.wait:
        if not status.pod_counts(did.before)[0]:
            return set(order.dependencies(step.target, did.before, optional=True))
        return chosen
    try:
        return chosen if status.pod_counts(run.cluster.get(step.target))[0] else set()
    except ApiError:
        return chosen
