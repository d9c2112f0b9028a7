"""Stand in for the scheduler, the kubelets, a volume provisioner and a load balancer. The real controllers do the rest.

No container runs. No Node or Pod gets an address, so the API server has nothing to dial.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.request import Request, object_path, resource_path
from kapplyx.cluster.watch import follow, in_background
from kapplyx.core.errors import ApiError, ClusterError
from kapplyx.core.events import ignore
from kapplyx.core.model import Body, Collection, Resource, Target, WatchEvent
from kapplyx.core.paths import annotation, dig, is_terminating, without
from kapplyx.core.values import is_subset
from kapplyx.rules import kinds
from kapplyx.rules.annotations import SIMULATE
from kapplyx.rules.readiness import status

MANAGER = "simulated-node"
_VOLUME_PREFIX = "simulated-"
_RESTARTS = 6  # as many as a Job allows by default


class Nodes:
    def __init__(self, cluster: Cluster, count: int) -> None:
        self._cluster = cluster
        self._names = [f"simulated-{number}" for number in range(1, count + 1)]

    def start(self) -> None:
        """Register the Nodes and start their watches, which run until the cluster's deadline is cancelled."""
        for name in self._names:
            self._register(name)
        for resource, handle in (
            (kinds.PODS, self._run_pod),
            (kinds.CLAIMS, self._provision),
            (kinds.VOLUMES, self._reclaim),
            (kinds.SERVICES, self._balance),
        ):
            in_background(partial(self._follow, resource, handle), lambda _: None)

    def _follow(self, resource: Resource, handle: Callable[[Target, Body], None]) -> None:
        while True:
            with suppress(ApiError, ClusterError):
                for event in follow(self._cluster, Collection(resource, ""), {}, ignore, patient=True):
                    if isinstance(event, WatchEvent) and event.type != "deleted":
                        with suppress(ApiError):  # after a conflict, the newer state is on its way
                            handle(Target.of(resource, event.object), event.object)
            self._cluster.deadline.sleep(1)

    def _register(self, name: str) -> None:
        target = Target(kinds.NODES, "", name)
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        ready = {"type": "Ready", "status": "True", "reason": "Simulated"}
        body = target.stub() | {"metadata": {"name": name, "labels": labels}, "status": {"conditions": [ready]}}
        self._send("POST", resource_path(kinds.NODES, ""), body)
        self._send("PUT", object_path(target), body)  # admission has tainted it as not ready

    def _run_pod(self, target: Target, pod: Body) -> None:
        path, node = object_path(target), pod["spec"].get("nodeName")
        uid = pod["metadata"]["uid"]
        if not node:
            node = required_node(pod) or self._names[zlib.crc32(uid.encode()) % len(self._names)]
            self._send("POST", f"{path}/binding", {"metadata": {"name": target.name}, "target": {"name": node}})
        elif node not in self._names:
            return
        elif not status.has_finished(pod) and not _is_reported(wanted := status_of(pod), pod):
            self._send("PUT", f"{path}/status", {**pod, "status": {**pod["status"], **wanted}})
        elif is_terminating(pod):
            self._send("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})

    def _provision(self, target: Target, claim: Body) -> None:
        spec = claim["spec"]
        if spec.get("volumeName") or is_terminating(claim):
            return
        for volume in self._cluster.items(Collection(kinds.VOLUMES, "")):
            reserved = tuple(dig(volume, "spec", "claimRef", key) for key in ("namespace", "name"))
            same_class = (volume["spec"].get("storageClassName") or "") == (spec.get("storageClassName") or "")
            if same_class and reserved in ((None, None), target[1:]) and dig(volume, "status", "phase") != "Released":
                return  # a PersistentVolume that the claim can bind to exists already
        uid = claim["metadata"]["uid"]
        volume = Target(kinds.VOLUMES, "", _VOLUME_PREFIX + uid).stub()
        volume["spec"] = {key: spec[key] for key in ("accessModes", "storageClassName", "volumeMode") if key in spec}
        volume["spec"] |= {
            "capacity": spec["resources"]["requests"],
            "claimRef": {"namespace": target.namespace, "name": target.name, "uid": uid},
            "csi": {"driver": "simulated.invalid", "volumeHandle": uid},
        }
        self._send("POST", resource_path(kinds.VOLUMES, ""), volume)

    def _reclaim(self, target: Target, volume: Body) -> None:
        if target.name.startswith(_VOLUME_PREFIX) and dig(volume, "status", "phase") == "Released":
            self._cluster.delete(target, volume["metadata"]["uid"])

    def _balance(self, target: Target, service: Body) -> None:
        if not status.service(service).ready:
            ingress = [{"hostname": f"{target.name}.{target.namespace}.invalid"}]
            self._send(
                "PUT", f"{object_path(target)}/status", {**service, "status": {"loadBalancer": {"ingress": ingress}}}
            )

    def _send(self, method: str, path: str, body: Body) -> None:
        self._cluster.send(Request(method, path, {"fieldManager": MANAGER}, body))


def _is_reported(wanted: Body, pod: Body) -> bool:
    """Return whether a Pod has this status already, ignoring `observedGeneration` if the server drops that field."""
    known = "observedGeneration" in pod["status"]
    return is_subset(wanted if known else without(wanted, ("observedGeneration",)), pod["status"])


def status_of(pod: Body) -> Body:
    """Return a Pod's status. It depends only on the Pod, times included, so an up-to-date Pod needs no write."""
    spec, born = pod["spec"], pod["metadata"]["creationTimestamp"]
    crashes, restarts = annotation(pod, SIMULATE) == "crash", spec.get("restartPolicy")
    if crashes and restarts != "Never" and not is_terminating(pod):
        phase, state = "Running", {"waiting": {"reason": "CrashLoopBackOff", "message": "a simulated crash"}}
    elif crashes:
        phase, state = "Failed", _ended(1, born)
    elif restarts == "Always" and not is_terminating(pod):
        phase, state = "Running", {"running": {"startedAt": born}}
    else:
        phase, state = "Succeeded", _ended(0, born)
    ready, looping = "running" in state, "waiting" in state

    def container(stated: Body, state: Body, ready: bool, looping: bool = False) -> Body:
        status = {"name": stated["name"], "image": stated["image"], "imageID": "", "state": state, "ready": ready}
        status["started"] = "running" in state
        return status | {"restartCount": _RESTARTS * looping, "lastState": _ended(1, born) if looping else {}}

    status = {
        "phase": phase,
        "startTime": born,
        "conditions": _conditions(pod, phase, ready),
        "containerStatuses": [container(each, state, ready, looping) for each in spec["containers"]],
    }
    if spec.get("initContainers"):
        status["initContainerStatuses"] = [container(each, _ended(0, born), True) for each in spec["initContainers"]]
    if generation := pod["metadata"].get("generation"):
        status["observedGeneration"] = generation
    return status


def required_node(pod: Body) -> str | None:
    """Return the node that a DaemonSet made this Pod for, if any."""
    required = dig(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    fields = [field for term in dig(required, "nodeSelectorTerms") or [] for field in term.get("matchFields") or []]
    return next((field["values"][0] for field in fields if field["operator"] == "In"), None)


def _conditions(pod: Body, phase: str, ready: bool) -> list[Body]:
    unready = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(phase, "ContainersNotReady")
    rows = [
        ("PodScheduled", True, None),
        ("PodReadyToStartContainers", phase == "Running", None),
        ("Initialized", True, "PodCompleted" if phase == "Succeeded" else None),
        *((name, ready, None if ready else unready) for name in ("ContainersReady", "Ready")),
        *((gate["conditionType"], ready, None) for gate in pod["spec"].get("readinessGates") or []),
    ]
    since = pod["metadata"]["creationTimestamp"]
    return [
        {"type": name, "status": str(holds), "lastTransitionTime": since} | ({"reason": reason} if reason else {})
        for name, holds, reason in rows
    ]


def _ended(code: int, time: str) -> Body:
    reason = "Error" if code else "Completed"
    return {"terminated": {"exitCode": code, "reason": reason, "startedAt": time, "finishedAt": time}}
