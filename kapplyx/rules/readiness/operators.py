"""The states of well-known operators that a row cannot describe. `kinds/addons.py` says which kind each is for."""

import re
from typing import NamedTuple

from kapplyx.core.model import Body
from kapplyx.core.paths import dig
from kapplyx.rules.readiness import conventions, status
from kapplyx.rules.readiness.conditions import (
    by_type,
    condition,
    describe,
    explain,
    generation,
    holds,
    is_stale,
    is_true,
)
from kapplyx.rules.readiness.rows import UNREPORTED, Row
from kapplyx.rules.readiness.signs import report, shown
from kapplyx.rules.readiness.status import READY, UNSEEN, Readiness, failed, on_hold, too_few, waiting
from kapplyx.rules.unchecked import annotation_text, mappings, number, text

# Gateway API


def gateway(body: Body) -> Readiness:
    before_v1 = holds(body, "Ready") and not condition(body, "Programmed")
    state = Row("Accepted?", "ResolvedRefs?", "Ready" if before_v1 else "Programmed")(body)
    return next(conventions.of_parts(body), READY) if state.ready else state


def route(body: Body) -> Readiness:
    asked = [_parent(each, body) for each in mappings(body, "spec", "parentRefs")]
    by_default = dig(body, "spec", "useDefaultGateways") == "All"
    if not asked and not by_default:
        return READY  # no controller looks at a route without parents
    entries = mappings(body, "status", "parents")
    if not entries:
        return UNREPORTED
    reported = []
    for entry in entries:
        parent, accepted = _parent(dig(entry, "parentRef"), body), by_type(entry).get("Accepted", {})
        # A controller may leave behind its report on a parent that the route has since dropped.
        if parent not in asked and not (by_default and not is_stale(accepted, body)):
            continue
        if conventions.is_superseded(entry, entries, body):
            reported += [parent] if is_true(accepted) else []
            continue
        if objection := next(conventions.of_conditions(body, entry, f"{parent}: "), None):
            return objection
        if is_stale(accepted, body):
            return UNSEEN
        if not accepted:
            return waiting(f"{parent}: no Accepted condition yet")
        reported.append(parent)
    # A parent in the core group is a mesh's. Not every mesh reports, so another parent's word will do.
    if silent := [each for each in asked if each not in reported and (each.group or not reported)]:
        return waiting(f"{silent[0]} has not accepted it")
    return READY if reported else UNSEEN


class _Parent(NamedTuple):
    group: str
    kind: str
    namespace: str
    name: str
    section: str
    port: int | None

    def __str__(self) -> str:
        return ":".join(str(each) for each in (f"parent {self.name}", self.section, self.port) if each)


def _parent(ref: object, body: Body) -> _Parent:
    """Read a route's reference to a parent, and fill in its defaults. A Gateway is in the route's own group."""
    group = text(body, "apiVersion").partition("/")[0] if dig(ref, "group") is None else text(ref, "group")
    return _Parent(
        "" if group == "core" else group,
        text(ref, "kind") or "Gateway",
        text(ref, "namespace") or text(body, "metadata", "namespace"),
        text(ref, "name"),
        text(ref, "sectionName"),
        number(ref, "port"),
    )


# Argo Rollouts


def rollout(body: Body) -> Readiness:
    template = number(annotation_text(body, "rollout.argoproj.io/workload-generation"))
    seen = number(body, "status", "workloadObservedGeneration")
    if template is not None and seen is not None and seen != template:
        return UNSEEN
    progress, phase = condition(body, "Progressing"), dig(body, "status", "phase")
    if dig(body, "status", "abort") is True or progress.get("reason") == "RolloutAborted":
        return failed(text(body, "status", "message") or explain(progress, "aborted"))
    # Neither is final: a missing Service may yet be created, and a late rollout goes on.
    if holds(body, "InvalidSpec"):
        return waiting(describe(condition(body, "InvalidSpec")))
    if progress.get("reason") == "ProgressDeadlineExceeded":
        return waiting(explain(progress, ""))
    if pauses := [each.get("reason") for each in mappings(body, "status", "pauseConditions")]:
        by_hand = all(_awaits_promotion(body, reason) for reason in pauses)
        return on_hold("paused until it is promoted") if by_hand else waiting(f"paused: {pauses[0]}")
    if dig(body, "status", "controllerPause"):
        return waiting("resuming after a pause")
    if phase:
        return READY if phase == "Healthy" else waiting(report(body["status"], "phase"))
    return _rollout_without_phase(body)


def _awaits_promotion(body: Body, reason: object) -> bool:
    """Whether the manifest asks for this pause, and for a person to end it."""
    strategy = dig(body, "spec", "strategy")
    if reason == "BlueGreenPause":
        return dig(strategy, "blueGreen", "autoPromotionEnabled") is False
    steps = dict(enumerate(mappings(strategy, "canary", "steps")))
    pause = dig(steps.get(number(body, "status", "currentStepIndex") or 0), "pause")
    return reason == "CanaryPauseStep" and isinstance(pause, dict) and pause.get("duration") is None


def _rollout_without_phase(body: Body) -> Readiness:
    """Judge a Rollout by its counts and hashes, which are all that controllers before 1.0 write."""
    state, strategy = body["status"], dig(body, "spec", "strategy")
    for field, word in (("updatedReplicas", "updated"), ("availableReplicas", "available")):
        if short := too_few(body, field, status.wanted_replicas(body), word):
            return short
    serving = (dig(state, "stableRS"), dig(state, "canary", "stableRS"), dig(state, "blueGreen", "activeSelector"))
    if any(each and each != dig(state, "currentPodHash") for each in serving):
        return waiting("not promoted yet")
    old = (number(state, "replicas") or 0) - (number(state, "updatedReplicas") or 0)
    old_ones_linger = dig(strategy, "blueGreen") or dig(strategy, "canary", "trafficRouting")
    return waiting(f"{old} old still running") if old > 0 and not old_ones_linger else READY


# External Secrets


def synced_secret(body: Body) -> Readiness:
    """Judge by `syncedResourceVersion`, which is a generation, a dash and a hash."""
    synced = number(text(body, "status", "syncedResourceVersion").partition("-")[0])
    return UNSEEN if synced is not None and synced < generation(body) else READY


def external_secret(body: Body) -> Readiness:
    """Judge an ExternalSecret. One that is synced only once keeps the generation of that sync."""
    policy, interval = dig(body, "spec", "refreshPolicy"), text(body, "spec", "refreshInterval")
    no_interval = re.fullmatch(r"-.*|[^1-9]+", interval)  # a duration of zero or less
    once = policy == "CreatedOnce" or (policy != "OnChange" and no_interval)
    return READY if once else synced_secret(body)


# Prometheus Operator


def prometheus(body: Body) -> Readiness:
    """Count the updated Pods of a Prometheus or one of its siblings. `Available` counts ready ones of any revision."""
    if shown("spec.updateStrategy.type=OnDelete", body) or shown("spec.mode=DaemonSet", body):
        return READY
    wanted = status.wanted_replicas(body) * max(number(body, "spec", "shards") or 1, 1)
    return too_few(body, "updatedReplicas", wanted, "updated", absent=None) or READY


# Crunchy Postgres


def postgres_instances(body: Body) -> Readiness:
    """Count the Pods of each instance set. One with no name goes by its place in the list."""
    reported = {text(each, "name"): each for each in mappings(body, "status", "instances")}
    for place, each in enumerate(mappings(body, "spec", "instances")):
        name, wanted = text(each, "name") or f"{place:02}", status.wanted_replicas({"spec": each})
        for field, word in (("readyReplicas", "ready"), ("updatedReplicas", "updated")):
            if short := too_few({"status": reported.get(name)}, field, wanted, f"{word} in {name}"):
                return short
    return conventions.by_conventions(body)


# OpenTelemetry


def collector(body: Body) -> Readiness:
    """Judge a collector by `statusReplicas`, such as `1/3`. It is `0/0` until the workload has made a Pod."""
    ready, _, made = map(number, text(body, "status", "scale", "statusReplicas").partition("/"))
    if ready is None or made is None:
        return READY
    least = 0 if dig(body, "spec", "mode") == "daemonset" else min(status.wanted_replicas(body), 1)
    return READY if ready >= max(made, least) else waiting(f"{ready} of {max(made, least)} ready")


# OpenKruise


def kruise_rollout(body: Body) -> Readiness:
    """Judge a Rollout, whose steps count from one. A pause with no duration waits for a person."""
    for strategy in ("canary", "blueGreen"):
        state = dig(body, "status", f"{strategy}Status")
        steps = dict(enumerate(mappings(body, "spec", "strategy", strategy, "steps"), start=1))
        step = steps.get(number(state, "currentStepIndex") or 0)
        if step and dig(state, "currentStepState") == "StepPaused" and dig(step, "pause", "duration") is None:
            return on_hold("paused until it is approved")
    return Row("status.phase=Healthy")(body)


# Elastic


def elasticsearch(body: Body) -> Readiness:
    nodes = sum(number(each, "count") or 0 for each in mappings(body, "spec", "nodeSets"))
    # Yellow means that a replica shard has no node. With one node, it never will.
    well = ("green", "yellow") if nodes == 1 else ("green",)
    if dig(body, "status", "health") not in well:
        return waiting(report(body["status"], "health"))
    return too_few(body, "availableNodes", nodes, "available", absent=None) or READY


def elastic_application(body: Body) -> Readiness:
    if stopped := conventions.scaled_to_zero(body, "count"):
        return stopped
    health, expected = dig(body, "status", "health"), number(body, "status", "expectedNodes")
    if health != "green" and (health or not expected):
        return waiting(report(body["status"], "health"))
    wanted = expected or number(body, "spec", "count")
    return too_few(body, "availableNodes", wanted, "available", absent=None if health else 0) or READY
