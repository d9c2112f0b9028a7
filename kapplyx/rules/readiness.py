"""Is this object ready? A pure function of its state."""

from collections.abc import Callable
from typing import NamedTuple

from kapplyx.core.model import CRD, JOB, POD, SERVICE, Body, group_kind
from kapplyx.core.paths import dig


class State(NamedTuple):
    """Ready, failed for good, or neither yet. `detail` says what is awaited or what went wrong."""

    ready: bool = False
    failed: bool = False
    detail: str = ""


READY = State(ready=True)
UNSEEN = "its controller has not seen this version yet"


def assess(body: Body) -> State:
    if body["metadata"].get("deletionTimestamp"):
        return _failed("it is being deleted")
    kind = group_kind(body)
    # Until the controller has seen this generation, the status describes the one before.
    observed = dig(body, "status", "observedGeneration")
    if observed is None and kind[0] == "apps" and kind in _RULES:
        observed = 0
    if kind != POD and isinstance(observed, int) and observed < body["metadata"].get("generation", 0):
        return _waiting(UNSEEN)
    return _RULES.get(kind, _by_conditions)(body)


def has_finished(body: Body) -> bool:
    """Whether a Job or Pod has run to its end, well or badly."""
    return _holds(body, "Complete") or _holds(body, "Failed") or dig(body, "status", "phase") in ("Succeeded", "Failed")


def pod_state(pod: Body) -> str:
    """A Pod's state in a few words, with the reason if it has one."""
    status = pod.get("status") or {}
    for container in [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]:
        stuck = dig(container, "state", "waiting") or dig(container, "state", "terminated")
        if stuck and stuck.get("reason") not in ("Completed", "PodInitializing"):
            code = f" (exit code {stuck['exitCode']})" if "exitCode" in stuck else ""
            return f"container {container['name']}: {_explain(stuck, 'stopped')}{code}"
    scheduled = _condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        return _explain(scheduled, "not scheduled")
    phase: str = status.get("phase", "Pending")
    return f"{phase}: {_explain(status, '')}" if status.get("reason") else phase


def _deployment(body: Body) -> State:
    progress = _condition(body, "Progressing")
    if progress.get("reason") == "ProgressDeadlineExceeded":
        return _failed(_explain(progress, ""))
    wanted = _replicas(body)
    old = _count(body, "replicas") - _count(body, "updatedReplicas")
    return (
        _short(body, "updatedReplicas", wanted, "updated")
        or _short(body, "availableReplicas", wanted, "available")
        or (_waiting(f"{old} old still running") if old > 0 else READY)
    )


def _stateful_set(body: Body) -> State:
    wanted = _replicas(body)
    strategy = dig(body, "spec", "updateStrategy") or {}
    held_back = wanted if strategy.get("type") == "OnDelete" else dig(strategy, "rollingUpdate", "partition") or 0
    surplus = _count(body, "replicas") - wanted
    return (
        _short(body, "updatedReplicas", wanted - held_back, "updated")
        or _short(body, "availableReplicas", wanted, "available")
        or (_waiting(f"{surplus} old still running") if surplus > 0 else READY)
    )


def _daemon_set(body: Body) -> State:
    wanted = _count(body, "desiredNumberScheduled")
    by_hand = dig(body, "spec", "updateStrategy", "type") == "OnDelete"
    return (
        _short(body, "updatedNumberScheduled", 0 if by_hand else wanted, "updated")
        or _short(body, "numberAvailable", wanted, "available")
        or READY
    )


def _replica_set(body: Body) -> State:
    return _short(body, "availableReplicas", _replicas(body), "available") or READY


def _pod(body: Body) -> State:
    phase = dig(body, "status", "phase")
    if phase == "Succeeded" or (phase != "Failed" and _holds(body, "Ready")):
        return READY
    return State(failed=phase == "Failed", detail=pod_state(body))


def _job(body: Body) -> State:
    for ending in ("Failed", "FailureTarget"):
        if _holds(body, ending):
            return _failed(_explain(_condition(body, ending), "failed"))
    if _holds(body, "Complete"):
        return READY
    if dig(body, "spec", "suspend"):
        return _waiting("suspended")
    return _waiting(f"{_count(body, 'succeeded')} of {dig(body, 'spec', 'completions') or 1} complete")


def _claim(body: Body) -> State:
    phase = dig(body, "status", "phase")
    if phase == "Lost":
        return _failed("its volume is lost")
    return READY if phase == "Bound" else _waiting("not bound to a volume")


def _service(body: Body) -> State:
    pending = dig(body, "spec", "type") == "LoadBalancer" and not dig(body, "status", "loadBalancer", "ingress")
    return _waiting("no load balancer address") if pending else READY


def _definition(body: Body) -> State:
    names = _condition(body, "NamesAccepted")
    if names.get("status") == "False":
        return _failed(f"its names were not accepted: {_explain(names, '')}")
    return READY if _holds(body, "Established") else _waiting("not established")


def _api_service(body: Body) -> State:
    return READY if _holds(body, "Available") else _waiting(_explain(_condition(body, "Available"), "not available"))


def _by_conditions(body: Body) -> State:
    """The conventions of kstatus. An object that has none of these conditions is ready by existing."""
    generation = body["metadata"].get("generation", 0)
    for name in ("Stalled", "Reconciling", "Ready"):
        condition = _condition(body, name)
        seen = condition.get("observedGeneration")
        if isinstance(seen, int) and 0 < seen < generation:
            return _waiting(UNSEEN)
        if name == "Ready" and condition and not _holds(body, name):
            return _waiting(_explain(condition, "not ready"))
        if name != "Ready" and _holds(body, name):
            return State(failed=name == "Stalled", detail=_explain(condition, name.lower()))
    return READY


_RULES: dict[tuple[str, str], Callable[[Body], State]] = {
    ("apps", "Deployment"): _deployment,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "ReplicaSet"): _replica_set,
    POD: _pod,
    JOB: _job,
    ("", "PersistentVolumeClaim"): _claim,
    SERVICE: _service,
    CRD: _definition,
    ("apiregistration.k8s.io", "APIService"): _api_service,
}


def _waiting(detail: str) -> State:
    return State(detail=detail)


def _failed(detail: str) -> State:
    return State(failed=True, detail=detail)


def _replicas(body: Body) -> int:
    return int(body["spec"].get("replicas", 1))


def _count(body: Body, field: str) -> int:
    return int(dig(body, "status", field) or 0)


def _short(body: Body, field: str, wanted: int, word: str) -> State | None:
    count = _count(body, field)
    return _waiting(f"{count} of {wanted} {word}") if count < wanted else None


def _condition(body: Body, name: str) -> Body:
    conditions = dig(body, "status", "conditions")
    found = [each for each in conditions if dig(each, "type") == name] if isinstance(conditions, list) else []
    return found[0] if found else {}


def _holds(body: Body, name: str) -> bool:
    return _condition(body, name).get("status") in ("True", True)


def _explain(condition: Body, otherwise: str) -> str:
    return ": ".join(str(condition[key]) for key in ("reason", "message") if condition.get(key)) or otherwise
