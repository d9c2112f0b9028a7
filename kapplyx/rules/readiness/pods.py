"""A workload's Pods: which they are, and whether they are stuck."""

import re
from collections.abc import Iterator, Sequence

from kapplyx.core.model import Body, Ref, group_kind
from kapplyx.core.paths import annotation, dig, is_terminating, label, owner_uids
from kapplyx.rules import kinds
from kapplyx.rules.readiness.conditions import condition, holds, is_true
from kapplyx.rules.readiness.status import container_statuses, has_finished, sidecars, unready_container, unseen
from kapplyx.rules.unchecked import mapping, mappings

ON_FIRST_USE = "WaitForFirstConsumer"

_OPERATORS = {
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
}
# The kubelet has tried and failed. One ErrImagePull, before any back-off, may be a hiccup of the registry.
_STUCK = {"CrashLoopBackOff", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError"}
_MOST_VALUES = 50  # of one label in a selector, which has to fit into a URL
_REVISION = "deployment.kubernetes.io/revision"


def selector(workload: Body) -> str:
    stated = dig(workload, "spec", "selector") or {}
    labels = stated.get("matchLabels") or stated  # a ReplicationController's is nothing but labels
    terms = [f"{key}={value}" for key, value in labels.items() if isinstance(value, str)]
    for term in stated.get("matchExpressions") or []:
        terms.append(_OPERATORS[term["operator"]].format(key=term["key"], values=",".join(term.get("values") or [])))
    return ",".join(terms)


def shared_selector(workloads: Sequence[Body]) -> str:
    """One selector that matches the Pods of all these workloads, and as few others as it can."""
    if len(workloads) == 1:
        return selector(workloads[0])
    stated = [mapping(each, "spec", "selector", "matchLabels") for each in workloads]
    shared = {key: sorted({each[key] for each in stated}) for key in stated[0] if all(key in each for each in stated)}
    return ",".join(
        f"{key} in ({','.join(values)})" if len(values) <= _MOST_VALUES else key for key, values in shared.items()
    )


def workloads_of(pod: Body) -> Iterator[Ref]:
    """What owns the Pod, and the Deployment that its ReplicaSet is named after."""
    for owner in pod["metadata"].get("ownerReferences") or ():
        yield (ref := Ref(*group_kind(owner), pod["metadata"]["namespace"], owner["name"]))
        name, _, suffix = ref.name.rpartition("-")
        if ref.group_kind == kinds.REPLICA_SETS.group_kind and suffix == label(pod, "pod-template-hash"):
            yield Ref(*kinds.DEPLOYMENT, ref.namespace, name)


def is_current(pod: Body, workload: Body, replica_sets: Sequence[Body]) -> bool:
    """Whether the Pod comes from the workload's current template. The controller must have seen that template."""
    if kinds.of(workload).pods_through:
        revision = annotation(workload, _REVISION)
        mine = [each for each in replica_sets if _is_owned(each, workload) and annotation(each, _REVISION) == revision]
        return any(_is_owned(pod, each) for each in mine)
    if pod["metadata"]["uid"] == workload["metadata"]["uid"]:
        return True
    if revision := dig(workload, "status", "updateRevision"):
        return _is_owned(pod, workload) and bool(label(pod, "controller-revision-hash") == revision)
    generation = annotation(workload, "deprecated.daemonset.template.generation")
    return _is_owned(pod, workload) and label(pod, "pod-template-generation") == generation


def belongs_to(pod: Body, workload: Body) -> bool:
    """Whether it is the workload's own, of whichever template. A hook's Pods often match the selector too."""
    if kinds.of(workload).pods_through:
        return Ref.of(workload) in workloads_of(pod)
    return pod["metadata"]["uid"] == workload["metadata"]["uid"] or _is_owned(pod, workload)


def is_stuck(pod: Body, workload: Body) -> bool:
    """Whether waiting is unlikely to help. A Job's crash is no such case while the Job has retries left."""
    retries = kinds.of(workload).runs_to_completion and kinds.of(workload).pod_template
    hopeless = _STUCK - {"CrashLoopBackOff"} if retries else _STUCK
    return any(dig(container, "state", "waiting", "reason") in hopeless for container in container_statuses(pod))


def blocking_update(workload: Body, found: Sequence[Body], *, has_failed: bool) -> Body | None:
    """The Pod of an old template that a StatefulSet waits for, and so never replaces. None while another is on its way.

    It must be stuck, unless its template `has_failed` our own wait. A Pod that is merely slow may be recovering data.
    """
    strategy, revision = dig(workload, "spec", "updateStrategy"), dig(workload, "status", "updateRevision")
    if (
        not revision
        or unseen(workload, 0)
        or dig(strategy, "type") == "OnDelete"
        or dig(strategy, "rollingUpdate", "partition")
    ):
        return None
    unready = [pod for pod in found if is_terminating(pod) or not holds(pod, "Ready")]
    if not unready or any(is_terminating(pod) or is_current(pod, workload, ()) for pod in unready):
        return None
    # With no `rollingUpdate`, a Pod comes back on the old template unless those after it have left that.
    choose = min if dig(strategy, "rollingUpdate") else max
    first = choose(unready, key=lambda pod: (len(pod["metadata"]["name"]), pod["metadata"]["name"]))
    is_unschedulable = condition(first, "PodScheduled").get("reason") == "Unschedulable"
    return first if has_failed or is_unschedulable or is_stuck(first, workload) else None


def is_running(pod: Body) -> bool:
    """Whether one of its containers is running. A sidecar does not count, since it runs even if the rest cannot."""
    running = {each["name"] for each in container_statuses(pod) if dig(each, "state", "running") is not None}
    return bool(running - {each["name"] for each in sidecars(pod.get("spec"))}) and not has_finished(pod)


def container_to_blame(pod: Body) -> tuple[str, bool] | None:
    """The container whose log may explain a failure, and whether that is the log of its previous run."""
    statuses = container_statuses(pod)
    for container in statuses:
        if dig(container, "state", "terminated", "exitCode"):
            return container["name"], False
        if not container.get("ready") and dig(container, "lastState", "terminated"):
            return container["name"], True
    if slow := unready_container(pod):
        return slow["name"], False
    if restarted := next((each for each in statuses if dig(each, "lastState", "terminated")), None):
        return restarted["name"], True
    # A Job's container counts as ready for as long as it runs.
    running = [each["name"] for each in statuses if dig(each, "state", "running") is not None]
    return (running[-1], False) if running and dig(pod, "spec", "restartPolicy") != "Always" else None


def quotes_program(event: Body) -> bool:
    """Whether an event about a Pod may hold a container's command or output, and with it a Secret's value."""
    if event.get("reason") == "Failed":  # also the reason for an image or a ConfigMap that is missing
        return any(words in str(event.get("message")) for words in ("OCI runtime", "exec:", "executable file"))
    return event.get("reason") in ("Unhealthy", "ProbeWarning", "FailedPostStartHook", "FailedPreStopHook")


def has_restarted(pod: Body) -> bool:
    """Whether one of its containers has been restarted, or has stopped though it should not."""
    has_stopped = any(dig(each, "state", "terminated") for each in mappings(pod, "status", "containerStatuses"))
    is_restarted = any(each.get("restartCount") for each in container_statuses(pod))
    return is_restarted or (has_stopped and dig(pod, "status", "phase") != "Succeeded")


def probe_kill(event: Body) -> str | None:
    """Say which probe had which container stopped, if that is what a `Killing` event is about."""
    found = re.search(r"ontainer (\S+) failed (liveness|startup) probe", str(event.get("message")))
    return f"container {found[1]} was stopped because its {found[2]} probe failed" if found else None


def replica_failure(workload: Body) -> str | None:
    """Return the reason why the workload's ReplicaSet cannot create Pods, or None."""
    found = condition(workload, "ReplicaFailure")
    return str(found.get("message")) if is_true(found) else None


def has_consumer(claim: Body) -> bool:
    return bool(annotation(claim, "volume.kubernetes.io/selected-node") or dig(claim, "spec", "volumeName"))


def _is_owned(body: Body, owner: Body) -> bool:
    return owner["metadata"]["uid"] in owner_uids(body)
