"""How to read the `status` of a built-in kind. The table of kinds says which of these rules is for which kind."""

from typing import NamedTuple

from kapplyx.core.model import Body
from kapplyx.core.paths import dig
from kapplyx.rules.readiness.conditions import condition, explain, generation, holds, is_current, is_stale, is_true
from kapplyx.rules.unchecked import mapping, mappings, number, text

_POD_COUNTS = (("replicas", "currentNumberScheduled"), ("updatedReplicas", "updatedNumberScheduled"))


class Readiness(NamedTuple):
    """Ready, failed for good, or neither yet. `detail` says what is awaited or what went wrong.

    A ready object has a `detail` only if it is paused or suspended.
    """

    ready: bool = False
    failed: bool = False
    detail: str = ""


READY = Readiness(ready=True)
UNSEEN = Readiness(detail="its controller has not seen this version yet")
NO_STATUS = Readiness(detail="its controller has not written a status yet")
# With these reasons a waiting container's message quotes its command, in which variables are expanded, or its output.
_QUOTING = ("RunContainerError", "CreateContainerError", "PostStartHookError")


def has_finished(body: Body) -> bool:
    """Whether a Job or Pod has run to its end, well or badly."""
    return holds(body, "Complete") or holds(body, "Failed") or dig(body, "status", "phase") in ("Succeeded", "Failed")


def container_statuses(pod: Body) -> list[Body]:
    return [*mappings(pod, "status", "initContainerStatuses"), *mappings(pod, "status", "containerStatuses")]


def last_exit(pod: Body, container: Body, ended: Body) -> str:
    """Such as `OOMKilled (exit code 137, memory limit 32Mi)`."""
    facts = [f"exit code {ended['exitCode']}"] if "exitCode" in ended else []
    for stated in (*mappings(pod, "spec", "initContainers"), *mappings(pod, "spec", "containers")):
        limit = dig(stated, "resources", "limits", "memory")
        if limit and stated.get("name") == container.get("name") and ended.get("reason") == "OOMKilled":
            facts.append(f"memory limit {limit}")
    return (text(ended, "reason") or "stopped") + (f" ({', '.join(facts)})" if facts else "")


def termination_message(pod: Body) -> str:
    """What a container or its node wrote as it last failed. It may quote Secrets, so `pod_state` leaves it out."""
    for container in container_statuses(pod):
        ended = mapping(container, "state", "terminated") or mapping(container, "lastState", "terminated")
        held = mapping(container, "state", "waiting")
        failure = held if held.get("reason") in _QUOTING else ended if ended.get("exitCode") else {}
        if message := text(failure, "message").strip():
            return message
    return ""


def _container_state(pod: Body, container: Body) -> str | None:
    """What is wrong with a container that is waiting or has ended, if anything."""
    ended, held = mapping(container, "state", "terminated"), mapping(container, "state", "waiting")
    if (ended or held).get("reason") in ("Completed", "PodInitializing") or not (ended or held):
        return None
    why = text(held, "reason") if held.get("reason") in _QUOTING else explain(held, "stopped")
    return last_exit(pod, container, ended) if ended else why + _last_run(pod, container)


def _last_run(pod: Body, container: Body) -> str:
    earlier = mapping(container, "lastState", "terminated")
    return f"; its last run ended with {last_exit(pod, container, earlier)}" if earlier else ""


def unready_container(pod: Body) -> Body | None:
    """The first one that runs and is not ready. An init container is not ready until it has ended."""
    running = (each for each in container_statuses(pod) if dig(each, "state", "running") is not None)
    return next((each for each in running if not each.get("ready")), None)


def pod_state(body: Body) -> str:
    """A Pod's state in a few words, with the reason if it has one."""
    status = mapping(body, "status")
    for container in container_statuses(body):
        if state := _container_state(body, container):
            return f"container {container.get('name')}: {state}"
    if slow := unready_container(body):
        is_sidecar = any(each.get("name") == slow.get("name") for each in sidecars(body.get("spec")))
        if slow in mappings(status, "initContainerStatuses") and not is_sidecar:
            return f"init container {slow.get('name')} is still running{_last_run(body, slow)}"
        return f"container {slow.get('name')} is running, but not ready{_last_run(body, slow)}"
    scheduled = condition(body, "PodScheduled")
    if scheduled.get("status") == "False":
        return explain(scheduled, "not scheduled")
    phase = text(status, "phase") or "Pending"
    return f"{phase}: {explain(status, '')}" if status.get("reason") else phase


def sidecars(pod_spec: Body | None) -> list[Body]:
    """The init containers that run for as long as their Pod. Another `restartPolicy` only says how one is retried."""
    return [each for each in mappings(pod_spec, "initContainers") if each.get("restartPolicy") == "Always"]


def hold_on_pods(workload: Body) -> str | None:
    """The setting by which its user keeps a workload from updating all its Pods, if it has one."""
    if dig(workload, "apiVersion") != "apps/v1":
        return None
    strategy = dig(workload, "spec", "updateStrategy")
    if dig(strategy, "type") == "OnDelete":
        return "its update strategy is OnDelete"
    if partition := number(strategy, "rollingUpdate", "partition"):
        return f"its partition is {partition}"
    return "it is paused" if dig(workload, "spec", "paused") else None


def pod_counts(workload: Body | None) -> tuple[int, int]:
    """How many of a workload's Pods are of an old template, and how many it has in all."""
    total, new = (sum(_count(workload or {}, field) for field in fields) for fields in _POD_COUNTS)
    return max(total - new, 0), total


def old_pods(workload: Body) -> str | None:
    """Say how many Pods stay on an old template by the user's own choice, if any do."""
    if not (setting := hold_on_pods(workload)):
        return None
    old, total = pod_counts(workload)
    if unseen(workload, 0):
        return f"its Pods may stay on an old template, because {setting}" if total else None
    return f"{old} of {total} Pods {'is' if old == 1 else 'are'} still old, because {setting}" if old else None


def deployment(body: Body) -> Readiness:
    if unseen(body, 0):
        return UNSEEN
    if dig(body, "spec", "paused"):
        return on_hold("paused by spec.paused")
    progress = condition(body, "Progressing")
    if progress.get("reason") == "ProgressDeadlineExceeded":
        return failed(explain(progress, ""))
    wanted = wanted_replicas(body)
    old = _count(body, "replicas") - _count(body, "updatedReplicas")
    return (
        too_few(body, "updatedReplicas", wanted, "updated")
        or too_few(body, "availableReplicas", wanted, "available")
        or (waiting(f"{old} old still running") if old > 0 else READY)
    )


def stateful_set(body: Body) -> Readiness:
    wanted = wanted_replicas(body)
    strategy = dig(body, "spec", "updateStrategy")
    partition = number(strategy, "rollingUpdate", "partition") or 0
    held_back = wanted if dig(strategy, "type") == "OnDelete" else partition
    surplus = _count(body, "replicas") - wanted
    return (
        unseen(body, 0)
        or too_few(body, "updatedReplicas", wanted - held_back, "updated")
        or too_few(body, "availableReplicas", wanted, "available")
        or (waiting(f"{surplus} old still running") if surplus > 0 else READY)
    )


def daemon_set(body: Body) -> Readiness:
    wanted = _count(body, "desiredNumberScheduled")
    by_hand = dig(body, "spec", "updateStrategy", "type") == "OnDelete"
    return (
        unseen(body, 0)
        or too_few(body, "updatedNumberScheduled", 0 if by_hand else wanted, "updated")
        or too_few(body, "numberAvailable", wanted, "available")
        or READY
    )


def replica_set(body: Body) -> Readiness:
    return unseen(body, 0) or too_few(body, "availableReplicas", wanted_replicas(body), "available") or READY


def pod(body: Body) -> Readiness:
    phase = dig(body, "status", "phase")
    if phase in ("Succeeded", "Failed"):
        return READY if phase == "Succeeded" else failed(pod_state(body))
    ready = condition(body, "Ready")
    if not is_true(ready):
        return waiting(pod_state(body))
    if is_stale(body["status"], body) or is_stale(ready, body):
        return UNSEEN
    outdated = outdated_container(body)
    return waiting(f"container {outdated} still runs its previous image") if outdated else READY


def outdated_container(pod: Body) -> str | None:
    """The name of a container that its kubelet has yet to restart with the image in the spec.

    A node reports an image by any of the names that it has for it. So another name counts only if the spec may have
    changed since the container started.
    """
    if generation(pod) == 1:
        return None
    writes = [each for each in mappings(pod, "metadata", "managedFields") if dig(each, "fieldsV1", "f:spec")]
    written = max((text(each, "time") for each in writes), default="")
    for wanted, reported in (("containers", "containerStatuses"), ("initContainers", "initContainerStatuses")):
        images = {text(each, "name"): text(each, "image") for each in mappings(pod, "spec", wanted)}
        for container in mappings(pod, "status", reported):
            name, started = text(container, "name"), text(container, "state", "running", "startedAt")
            if dig(container, "state", "terminated") or (written and started > written):
                continue
            if f'"{images.get(name)}"' in text(container, "state", "waiting", "message"):
                continue  # the kubelet has tried the new image
            if _differ(images.get(name, ""), text(container, "image")):
                return name
    return None


def _differ(wanted: str, reported: str) -> bool:
    """Whether two image names clearly differ. Nodes swap registries, add `:latest`, and swap tags and digests."""
    if not wanted or not reported or reported.startswith("sha256:"):
        return False
    (name, _, digest), (other_name, _, other_digest) = wanted.partition("@"), reported.partition("@")
    if digest or other_digest:
        return bool(digest and other_digest) and digest != other_digest
    return _name_and_tag(name) != _name_and_tag(other_name)


def _name_and_tag(image: str) -> tuple[str, str]:
    name, _, tag = image.rpartition("/")[2].partition(":")
    return name, tag or "latest"


def job(body: Body) -> Readiness:
    for ending in ("Failed", "FailureTarget"):
        if holds(body, ending):
            return failed(explain(condition(body, ending), "failed"))
    if holds(body, "Complete"):
        return READY
    if dig(body, "spec", "suspend"):
        return on_hold("suspended by spec.suspend")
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
    if unseen(body):
        return UNSEEN
    names = condition(body, "NamesAccepted")
    if names.get("status") == "False":
        return failed(f"its names were not accepted: {explain(names, '')}")
    return READY if holds(body, "Established") else waiting("not established")


def api_service(body: Body) -> Readiness:
    return READY if holds(body, "Available") else waiting(explain(condition(body, "Available"), "not available"))


def by_conditions(body: Body) -> Readiness:
    """Judge an object by the conventions of kstatus. One that has none of these conditions is ready by existing."""
    ready = condition(body, "Ready")
    unready = waiting(explain(ready, "not ready")) if ready and not is_true(ready) else None
    if unseen(body):
        # Some controllers move `status.observedGeneration` only on success, and say in `Ready` what holds them up.
        return unready if unready and is_current(ready, body) else UNSEEN
    for name in ("Stalled", "Reconciling"):
        if is_true(found := condition(body, name)):
            if is_stale(found, body):
                return UNSEEN
            return Readiness(failed=name == "Stalled", detail=explain(found, name.lower()))
    return UNSEEN if is_stale(ready, body) else unready or READY


def unseen(body: Body, default: int | None = None) -> Readiness | None:
    """Return `UNSEEN` if `status.observedGeneration` is behind, since the status then describes an older spec."""
    observed = number(body, "status", "observedGeneration")
    observed = default if observed is None else observed
    return UNSEEN if observed is not None and observed < generation(body) else None


def waiting(detail: str) -> Readiness:
    return Readiness(detail=detail)


def failed(detail: str) -> Readiness:
    return Readiness(failed=True, detail=detail)


def on_hold(detail: str) -> Readiness:
    """Return "ready" for an object that its manifest pauses or suspends, since there is nothing to wait for."""
    return Readiness(ready=True, detail=detail)


def wanted_replicas(body: Body) -> int:
    wanted = number(body, "spec", "replicas")
    return 1 if wanted is None else wanted


def _count(body: Body, field: str) -> int:
    return number(body, "status", field) or 0


def too_few(body: Body, field: str, wanted: int | None, word: str, absent: int | None = 0) -> Readiness | None:
    """Return "waiting" if `status.FIELD` is below `wanted`. A missing field counts as `absent`, or passes if None."""
    count = number(body, "status", field)
    count = absent if count is None else count
    return waiting(f"{count} of {wanted} {word}") if count is not None and wanted and count < wanted else None
