"""Stand in for the scheduler, the kubelets, a volume provisioner and a load balancer. The real controllers do the rest.

No Node gets an address, so the API server has nothing to dial.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.request import Request, resource_path
from kapplyx.cluster.watch import follow, in_background
from kapplyx.core.errors import ApiError, ClusterError
from kapplyx.core.events import ignore
from kapplyx.core.model import Body, Collection, Resource, Target, WatchEvent
from kapplyx.core.paths import dig, is_terminating, without
from kapplyx.core.values import is_subset
from kapplyx.rules import kinds
from kapplyx.rules.readiness import status
from kapplyx.sandbox import pods

MANAGER = "simulated-node"
_VOLUME_PREFIX = "simulated-"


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
        self._send("PUT", resource_path(*target), body)  # admission has tainted it as not ready

    def _run_pod(self, target: Target, pod: Body) -> None:
        path, node = resource_path(*target), pod["spec"].get("nodeName")
        uid = pod["metadata"]["uid"]
        if not node:
            node = pods.required_node(pod) or self._names[zlib.crc32(uid.encode()) % len(self._names)]
            self._send("POST", f"{path}/binding", {"metadata": {"name": target.name}, "target": {"name": node}})
        elif node not in self._names:
            return
        elif not status.has_finished(pod) and not _is_reported(wanted := pods.status_of(pod), pod):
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
                "PUT", f"{resource_path(*target)}/status", {**service, "status": {"loadBalancer": {"ingress": ingress}}}
            )

    def _send(self, method: str, path: str, body: Body) -> None:
        self._cluster.send(Request(method, path, {"fieldManager": MANAGER}, body))


def _is_reported(wanted: Body, pod: Body) -> bool:
    """Return whether a Pod has this status already, ignoring `observedGeneration` if the server drops that field."""
    known = "observedGeneration" in pod["status"]
    return is_subset(wanted if known else without(wanted, ("observedGeneration",)), pod["status"])
