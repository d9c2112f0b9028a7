"""Whether new Pods stay ready. A container with no probe is ready the moment it starts, so ready once proves little."""

import math
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from kapplyx.core.model import Body
from kapplyx.core.options import Options
from kapplyx.core.outcome import Outcome
from kapplyx.core.paths import dig, is_terminating
from kapplyx.rules import annotations, kinds
from kapplyx.rules.fields.managed_fields import last_write
from kapplyx.rules.readiness import status
from kapplyx.rules.readiness.conditions import condition, holds
from kapplyx.rules.readiness.dispatch import readiness_of
from kapplyx.rules.unchecked import mapping, mappings, text

STABLE_FOR = 10.0
"""Seconds for which a new Pod must stay ready, by default."""
STATUS_LAG = 10.0
"""Seconds that a workload's status is given to show that one of its Pods is not ready."""


def new_pods_since(applied: Outcome) -> str | None:
    """The time from which a workload's Pods count as new, by the server's clock. None if the run brings it none."""
    before, after, kind = applied.before, applied.after, kinds.of(applied.ref)
    if (
        not after
        or kind.pod_template is None
        or not annotations.is_awaited(after)
        or dig(after, "spec", "replicas") == 0
    ):
        return None
    if dig(after, *kind.pod_template, "spec", "restartPolicy") != "Always":
        return None
    return "" if before and not readiness_of(before).ready else _brought_since(applied)


def is_brought(pod: Body, applied: Outcome) -> bool:
    """Whether the Pod has come of the run's write. One that was in back-off before may recover at its next try."""
    since = _brought_since(applied)
    return since is not None and pod["metadata"]["creationTimestamp"] >= since and not status.outdated_container(pod)


def is_only_scaled(applied: Outcome, live: Body) -> bool:
    """Whether its replicas have changed since the run's write, and it has lost none that both numbers ask for."""
    then, now = (status.wanted_replicas(body) for body in (applied.after or live, live))
    return then != now and not status.too_few(live, "availableReplicas", min(then, now), "available")


def _brought_since(applied: Outcome) -> str | None:
    before, after = applied.before, applied.after
    if after and applied.change and applied.change.keeps_pods:
        return text(after, "metadata", "creationTimestamp")
    if not (before and after) or before["metadata"]["uid"] != applied.uid:
        return ""
    return None if before["spec"] == after["spec"] else last_write(after) if kinds.of(after).pod_template else ""


class _FirstReady(NamedTuple):
    when: float
    """By our own clock, since a node's may be wrong."""
    transition: str
    restarts: dict[str, int]


class Trial:
    """Each Pod of one workload that was created at `since` or later has to stay ready for `seconds`."""

    def __init__(self, since: str, seconds: float) -> None:
        self.seconds = seconds
        self.relapses: dict[str, str] = {}
        """What went wrong with each Pod that has failed it, by uid."""
        self._since = since
        self._first: dict[str, _FirstReady] = {}

    def note(self, pod: Body, now: float) -> str | None:
        """Take in a Pod's state. Returns what went wrong with it, if it had been ready."""
        uid = pod["metadata"]["uid"]
        if not self._concerns(pod):
            return None
        if not (first := self._first.get(uid)):
            if holds(pod, "Ready") and status.pod(pod).ready:  # not while it still runs its previous image
                restarts = {each["name"]: each.get("restartCount", 0) for each in status.container_statuses(pod)}
                self._first[uid] = _FirstReady(now, _transition(pod), restarts)
        elif (relapse := _relapse(pod, first)) and min(now - first.when, _lasted(pod, first)) < self.seconds:
            self.relapses.setdefault(
                uid, f"pod/{pod['metadata']['name']} did not stay ready for {self.seconds:g}s: {relapse}"
            )
        return self.relapses.get(uid)

    def is_open(self, found: Iterable[Body], now: float, waited: float) -> bool:
        """Whether a new Pod has not been ready for long enough, `waited` seconds after its workload was ready.

        One that was never seen ready may have crashed before we looked, and before the workload's status caught up.
        """
        may_lag = waited < min(self.seconds, STATUS_LAG)
        return any(
            now - first.when < self.seconds
            if (first := self._first.get(pod["metadata"]["uid"]))
            else may_lag and not status.has_finished(pod)
            for pod in found
            if self._concerns(pod)
        )

    def _concerns(self, pod: Body) -> bool:
        """A Pod that is evicted or scaled away has not failed."""
        is_leaving = is_terminating(pod) or holds(pod, "DisruptionTarget") or dig(pod, "status", "reason") == "Evicted"
        return pod["metadata"]["creationTimestamp"] >= self._since and not is_leaving


def trial_of(applied: Outcome, options: Options, *, is_retry: bool) -> Trial | None:
    """What the new Pods of a workload have to prove. After a run that has not succeeded, every Pod counts as new."""
    seconds = options.stable_for
    if seconds is None:
        is_unproven = options.atomic or (options.wait and _lacks_probe(applied.after or {}))
        seconds = STABLE_FOR if is_unproven and not options.simulated else 0
    since = new_pods_since(replace(applied, before=None) if is_retry else applied) if seconds else None
    return None if since is None else Trial(since, seconds)


def _lacks_probe(workload: Body) -> bool:
    """Whether a container that lasts as long as its Pod is ready the moment it starts."""
    spec = kinds.pod_spec(workload) if workload else None
    return any(not each.get("readinessProbe") for each in (*mappings(spec, "containers"), *status.sidecars(spec)))


def _transition(pod: Body) -> str:
    return text(condition(pod, "Ready"), "lastTransitionTime")


def _relapse(pod: Body, first: _FirstReady) -> str | None:
    if not holds(pod, "Ready"):
        return status.pod_state(pod)
    for each in _restarted(pod, first):
        ended = status.last_exit(pod, each, mapping(each, "lastState", "terminated"))
        return f"container {each['name']} restarted after {ended}"
    return "it was not ready for a moment" if _transition(pod) != first.transition else None


def _restarted(pod: Body, first: _FirstReady) -> list[Body]:
    found = status.container_statuses(pod)
    return [each for each in found if each.get("restartCount", 0) > first.restarts.get(each["name"], 0)]


def _lasted(pod: Body, first: _FirstReady) -> float:
    """Seconds for which the Pod was ready, by its node's clock. The news of its relapse may reach us much later."""
    ends = [text(each, "lastState", "terminated", "finishedAt") for each in _restarted(pod, first)]
    ends += [text(each, "state", "terminated", "finishedAt") for each in mappings(pod, "status", "containerStatuses")]
    ends += [_transition(pod)] * (_transition(pod) != first.transition)
    try:
        return (
            datetime.fromisoformat(min(filter(None, ends))) - datetime.fromisoformat(first.transition)
        ).total_seconds()
    except ValueError:
        return math.inf
