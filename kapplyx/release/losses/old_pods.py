"""Hold back the prune of what only a workload's old Pods read, until those have gone."""

from collections.abc import Iterator, Sequence

from kapplyx.core.errors import ApiError, Forbidden
from kapplyx.core.events import Note
from kapplyx.core.model import Action, Body, Collection, Ref, Target
from kapplyx.core.options import Mode
from kapplyx.core.outcome import Outcome, Outcomes
from kapplyx.core.paths import dig, is_terminating, label
from kapplyx.core.plan import DeleteTarget, Step
from kapplyx.core.text import abridged
from kapplyx.release.run import Run
from kapplyx.rules import consent, kinds
from kapplyx.rules.ordering import order
from kapplyx.rules.readiness import pods, status
from kapplyx.rules.unchecked import number

TIME_TO_PRUNE = 3.0
"""Seconds before the timeout at which the wait ends, so that the rest can still be pruned."""
_READ_BY_PODS = (kinds.CONFIG_MAP, kinds.SECRET, kinds.SERVICE_ACCOUNT)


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
    workloads = [step for step in run.plan.wanted if step.ref.namespace in places and _keeps_pods(step)]
    held: dict[Ref, str] = {}
    for attempt in run.cluster.deadline.attempts() if workloads else ():
        looks = run.cluster.gather(lambda step: list(_reads(run, step, applied.get(step.ref), set(chosen))), workloads)
        found = [(step, *each) for step, reads in zip(workloads, looks, strict=True) for each in reads]
        held |= {ref: why for _, ref, why, will_end in found if not will_end}
        awaited = {ref: why for _, ref, why, will_end in found if will_end and mode == Mode.WRITE and ref not in held}
        workloads = list({step: None for step, ref, _, _ in found if ref in awaited})
        if not (awaited and run.options.await_deletions and run.cluster.deadline.remaining > TIME_TO_PRUNE):
            held |= awaited
            break
        if not attempt:
            run.session.has_waited = True
            names = abridged([step.ref for step in workloads], 3)
            run.emit(Note(f"Waiting for the old Pods of {names} to go, before pruning {abridged(list(awaited), 3)}"))
    return [
        Outcome.spared(each, f"{held[ref]}; a later run prunes it, or {consent.how_to_give(run.plan, each.target)}")
        for ref, each in chosen.items()
        if ref in held
    ]


def _keeps_pods(step: Step) -> bool:
    kind = kinds.of(step.ref)
    return bool(kind.pod_template and not kind.runs_to_completion and dig(step.body, "spec", "selector"))


def _reads(run: Run, step: Step, did: Outcome | None, chosen: set[Ref]) -> Iterator[tuple[Ref, str, bool]]:
    """Each of `chosen` that a workload's old Pods read, with the reason to give, and whether they will go unaided."""
    old = chosen - set(order.dependencies(step.target, step.body, optional=True))
    try:
        query = {"labelSelector": pods.selector(step.body)}
        found = run.cluster.items(Collection(kinds.PODS, step.ref.namespace), query)
    except Forbidden:
        why = f"the Pods of {step.ref} cannot be listed, and its old ones may still read it"
        yield from ((ref, why, False) for ref in old & _may_read(run, step, did, old))
        return
    read = {
        ref
        for pod in found
        if _has_started(pod) and _is_of(pod, step)
        for ref in order.dependencies(Target.of(kinds.PODS, pod), pod, optional=True)
    }
    if read & old:
        # A pause by hand is in the live object alone.
        is_held = status.holds_old_pods(step.body) or status.holds_old_pods(_live(run, step, did))
        yield from ((ref, f"the old Pods of {step.ref} still read it", not is_held) for ref in read & old)


def _has_started(pod: Body) -> bool:
    """Whether a node has taken it, and may yet have to start a container of it."""
    is_placed = dig(pod, "spec", "nodeName") or dig(pod, "status", "phase") == "Running"
    return bool(is_placed) and not (is_terminating(pod) or status.has_finished(pod))


def _is_of(pod: Body, workload: Step) -> bool:
    """A workload that is about to be pruned may have the same selector."""
    names = (workload.ref.name, f"{workload.ref.name}-{label(pod, 'pod-template-hash')}")
    return any(owner["name"] in names for owner in pod["metadata"].get("ownerReferences") or ())


def _live(run: Run, step: Step, did: Outcome | None) -> Body:
    """The workload as this run leaves it."""
    return (did and (did.after or (did.change and did.change.body))) or run.live.get(step, insist=True) or {}


def _may_read(run: Run, step: Step, did: Outcome | None, chosen: set[Ref]) -> set[Ref]:
    """Tell from the workload alone what its old Pods may read."""
    if did and did.action == Action.REPLACED and did.before and not run.options.wait:
        if not _has_old_pods(did.before):
            return set(order.dependencies(step.target, did.before, optional=True))
        return chosen
    try:
        return chosen if _has_old_pods(run.cluster.get(step.target)) else set()
    except ApiError:
        return chosen


def _has_old_pods(workload: Body | None) -> bool:
    counts = (("updatedReplicas", "replicas"), ("updatedNumberScheduled", "currentNumberScheduled"))
    return any((number(workload, "status", new) or 0) < (number(workload, "status", all_) or 0) for new, all_ in counts)
