"""How to read a `status`. The table of kinds says which of these rules is for which kind."""

from typing import NamedTuple

from kapplyx.core.model import Body
from kapplyx.core.paths import dig


class Readiness(NamedTuple):
    """Ready, failed for good, or neither yet. `detail` says what is awaited or what went wrong."""

    ready: bool = False
    failed: bool = False
    detail: str = ""


READY = Readiness(ready=True)
UNSEEN = Readiness(detail="its controller has not seen this version yet")


def has_finished(body: Body) -> bool:
    """Whether a Job or Pod has run to its end, well or badly."""
    return _holds(body, "Complete") or _holds(body, "Failed") or dig(body, "status", "phase") in ("Succeeded", "Failed")


def pod_state(body: Body) -> str:
    """A Pod's state in a few words, with the reason if it has one."""
    status = body.get("status") or {}
    for container in [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]:
        stuck = dig(container, "state", "waiting") or dig(container, "state", "terminated")
        if stuck and stuck.get("reason") not in ("Completed", "PodInitializing"):
            code = f" (exit code {stuck['exitCode']})" if "exitCode" in stuck else ""
            return f"container {container['name']}: {_explain(stuck, 'stopped')}{code}"
    scheduled = _condition(body, "PodScheduled")
    if scheduled.get("status") == "False":
        return _explain(scheduled, "not scheduled")
    phase: str = status.get("phase", "Pending")
    return f"{phase}: {_explain(status, '')}" if status.get("reason") else phase


def deployment(body: Body) -> Readiness:
    if _unseen(body, 0):
        return UNSEEN
    progress = _condition(body, "Progressing")
    if progress.get("reason") == "ProgressDeadlineExceeded":
        return failed(_explain(progress, ""))
    wanted = _replicas(body)
    old = _count(body, "replicas") - _count(body, "updatedReplicas")
    return (
        _short(body, "updatedReplicas", wanted, "updated")
        or _short(body, "availableReplicas", wanted, "available")
        or (waiting(f"{old} old still running") if old > 0 else READY)
    )


def stateful_set(body: Body) -> Readiness:
    wanted = _replicas(body)
    strategy = dig(body, "spec", "updateStrategy") or {}
    held_back = wanted if strategy.get("type") == "OnDelete" else dig(strategy, "rollingUpdate", "partition") or 0
    surplus = _count(body, "replicas") - wanted
    return (
        _unseen(body, 0)
        or _short(body, "updatedReplicas", wanted - held_back, "updated")
        or _short(body, "availableReplicas", wanted, "available")
        or (waiting(f"{surplus} old still running") if surplus > 0 else READY)
    )


def daemon_set(body: Body) -> Readiness:
    wanted = _count(body, "desiredNumberScheduled")
    by_hand = dig(body, "spec", "updateStrategy", "type") == "OnDelete"
    return (
        _unseen(body, 0)
        or _short(body, "updatedNumberScheduled", 0 if by_hand else wanted, "updated")
        or _short(body, "numberAvailable", wanted, "available")
        or READY
    )


def replica_set(body: Body) -> Readiness:
    return _unseen(body, 0) or _short(body, "availableReplicas", _replicas(body), "available") or READY


def pod(body: Body) -> Readiness:
    phase = dig(body, "status", "phase")
    if phase == "Succeeded" or (phase != "Failed" and _holds(body, "Ready")):
        return READY
    return Readiness(failed=phase == "Failed", detail=pod_state(body))


def job(body: Body) -> Readiness:
    for ending in ("Failed", "FailureTarget"):
        if _holds(body, ending):
            return failed(_explain(_condition(body, ending), "failed"))
    if _holds(body, "Complete"):
        return READY
    if dig(body, "spec", "suspend"):
        return waiting("suspended")
    return waiting(f"{_count(body, 'succeeded')} of {dig(body, 'spec', 'completions') or 1} complete")


def claim(body: Body) -> Readiness:
    phase = dig(body, "status", "phase")
    if phase == "Lost":
        return failed("its volume is lost")
    return READY if phase == "Bound" else waiting("not bound to a volume")


def service(body: Body) -> Readiness:
    pending = dig(body, "spec", "type") == "LoadBalancer" and not dig(body, "status", "loadBalancer", "ingress")
    return waiting("no load balancer address") if pending else READY


def definition(body: Body) -> Readiness:
    if _unseen(body):
        return UNSEEN
    names = _condition(body, "NamesAccepted")
    if names.get("status") == "False":
        return failed(f"its names were not accepted: {_explain(names, '')}")
    return READY if _holds(body, "Established") else waiting("not established")


def api_service(body: Body) -> Readiness:
    return READY if _holds(body, "Available") else waiting(_explain(_condition(body, "Available"), "not available"))


def by_conditions(body: Body) -> Readiness:
    """The conventions of kstatus. An object that has none of these conditions is ready by existing."""
    if _unseen(body):
        return UNSEEN
    generation = body["metadata"].get("generation", 0)
    for name in ("Stalled", "Reconciling", "Ready"):
        condition = _condition(body, name)
        seen = condition.get("observedGeneration")
        if isinstance(seen, int) and 0 < seen < generation:
            return UNSEEN
        if name == "Ready" and condition and not _holds(body, name):
            return waiting(_explain(condition, "not ready"))
        if name != "Ready" and _holds(body, name):
            return Readiness(failed=name == "Stalled", detail=_explain(condition, name.lower()))
    return READY


def _unseen(body: Body, default: int | None = None) -> Readiness | None:
    """Until the controller has seen this generation, the status describes the one before."""
    observed = dig(body, "status", "observedGeneration")
    observed = default if observed is None else observed
    return UNSEEN if isinstance(observed, int) and observed < body["metadata"].get("generation", 0) else None


def waiting(detail: str) -> Readiness:
    return Readiness(detail=detail)


def failed(detail: str) -> Readiness:
    return Readiness(failed=True, detail=detail)


def _replicas(body: Body) -> int:
    return int(body["spec"].get("replicas", 1))


def _count(body: Body, field: str) -> int:
    return int(dig(body, "status", field) or 0)


def _short(body: Body, field: str, wanted: int, word: str) -> Readiness | None:
    count = _count(body, field)
    return waiting(f"{count} of {wanted} {word}") if count < wanted else None


def _condition(body: Body, name: str) -> Body:
    conditions = dig(body, "status", "conditions")
    found = [each for each in conditions if dig(each, "type") == name] if isinstance(conditions, list) else []
    return found[0] if found else {}


def _holds(body: Body, name: str) -> bool:
    return _condition(body, name).get("status") in ("True", True)


def _explain(condition: Body, otherwise: str) -> str:
    return ": ".join(str(condition[key]) for key in ("reason", "message") if condition.get(key)) or otherwise
