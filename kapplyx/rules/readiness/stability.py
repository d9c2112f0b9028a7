"""Whether new Pods stay ready. A container with no probe is ready the moment it starts, so ready once proves little."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from kapplyx.core.model import Body, Ref
from kapplyx.core.outcome import Outcome
from kapplyx.core.paths import dig, is_terminating
from kapplyx.rules import annotations, kinds
from kapplyx.rules.fields.managed_fields import last_write
from kapplyx.rules.readiness import status
from kapplyx.rules.readiness.conditions import condition, holds
from kapplyx.rules.readiness.dispatch import readiness_of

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
    if not (before and after) or before["metadata"]["uid"] != applied.uid:
        return ""
    return None if before["spec"] == after["spec"] else last_write(after) if kinds.of(after).pod_template else ""


class _FirstReady(NamedTuple):
    when: float
    """By our own clock, since a node's may be wrong."""
    transition: object
    restarts: dict[str, int]


class Stability:
    def __init__(self, seconds: float, *, is_retry: bool = False) -> None:
        """After a run that has not succeeded, no Pod has proved itself."""
        self._is_retry = is_retry
        self._seconds = seconds
        self._first: dict[str, _FirstReady] = {}
        self._stable: set[str] = set()
        self.unproven: dict[Ref, Outcome] = {}
        """The workloads that are ready, and whose new Pods have to be looked at while the run waits for others."""

    def since(self, applied: Outcome) -> str | None:
        return new_pods_since(replace(applied, before=None) if self._is_retry else applied)

    def note_ready(self, applied: Outcome) -> None:
        if self._seconds and self.since(applied) is not None:
            self.unproven[applied.ref] = applied

    def note_pods(self, applied: Outcome, found: Sequence[Body], now: float) -> str | None:
        """`relapse` for a workload in `unproven`, which it leaves once there is nothing more to learn."""
        if (relapse := self.relapse(applied, found, now)) or not self.is_proving(applied, found, waited=math.inf):
            self.unproven.pop(applied.ref, None)
        return relapse

    def relapse(self, applied: Outcome, found: Iterable[Body], now: float) -> str | None:
        """Note how a workload's Pods are doing. Returns what went wrong with a new one that had been ready."""
        for pod in self._on_trial(applied, found):
            uid, transition = pod["metadata"]["uid"], condition(pod, "Ready").get("lastTransitionTime")
            containers = {each["name"]: each for each in status.container_statuses(pod)}
            restarts = {name: each.get("restartCount", 0) for name, each in containers.items()}
            if not (first := self._first.get(uid)):
                if holds(pod, "Ready") and status.pod(pod).ready:  # not while it still runs its previous image
                    self._first[uid] = _FirstReady(now, transition, restarts)
                continue
            head = f"pod/{pod['metadata']['name']} did not stay ready for {self._seconds:g}s"
            if not holds(pod, "Ready"):
                return f"{head}: {status.pod_state(pod)}"
            for name in (name for name, count in restarts.items() if count > first.restarts.get(name, 0)):
                ended = status.last_exit(pod, containers[name], dig(containers[name], "lastState", "terminated") or {})
                return f"{head}: container {name} restarted after {ended}"
            if transition != first.transition:
                return f"{head}: it was not ready for a moment"
            if now - first.when >= self._seconds:
                self._stable.add(uid)
        return None

    def is_proving(self, applied: Outcome, found: Iterable[Body], waited: float) -> bool:
        """Whether a new Pod has not been ready for long enough, `waited` seconds after its workload was ready.

        One that was never seen ready may have crashed between two looks, before the workload's status has caught up.
        """
        may_lag = waited < min(self._seconds, STATUS_LAG)
        return any(
            pod["metadata"]["uid"] in self._first or (may_lag and not status.has_finished(pod))
            for pod in self._on_trial(applied, found)
        )

    def _on_trial(self, applied: Outcome, found: Iterable[Body]) -> list[Body]:
        """A Pod that is evicted or scaled away has not failed."""
        since = self.since(applied) if self._seconds else None
        return [
            pod
            for pod in found
            if since is not None
            and pod["metadata"]["creationTimestamp"] >= since
            and pod["metadata"]["uid"] not in self._stable
            and not (is_terminating(pod) or holds(pod, "DisruptionTarget") or dig(pod, "status", "reason") == "Evicted")
        ]
