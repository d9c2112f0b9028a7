import pytest

from kapplyx.rules.readiness import readiness_of
from tests.support import objects as o


def state(kind, spec=None, generation=2, **status):
    group = {"Job": "batch/v1", "Widget": "example.com/v1", "APIService": "apiregistration.k8s.io/v1"}
    group |= dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"), "apps/v1")
    body = o.make(group.get(kind, "v1"), kind, "a", spec=spec or {}, status={"observedGeneration": 2, **status})
    return o.edited(body, {"metadata": {"generation": generation}})


def having(kind, status="True", **more):
    return [{"type": kind, "status": status, **more}]


THREE = {"replicas": 3}
DEADLINE = having("Progressing", "False", reason="ProgressDeadlineExceeded")
CRASHING = [{"name": "app", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]


@pytest.mark.parametrize(
    ("body", "verdict", "detail"),
    [
        (state("Deployment", THREE, replicas=3, updatedReplicas=3, availableReplicas=3), "ready", ""),
        (state("Deployment", THREE, 3, replicas=3, updatedReplicas=3, availableReplicas=3), "waiting", "not seen"),
        (state("Deployment", THREE, replicas=3, updatedReplicas=3, availableReplicas=1), "waiting", "1 of 3 available"),
        (state("Deployment", THREE, replicas=4, updatedReplicas=1, availableReplicas=3), "waiting", "1 of 3 updated"),
        (state("Deployment", THREE, replicas=4, updatedReplicas=3, availableReplicas=3), "waiting", "1 old"),
        (state("Deployment", {"replicas": 0}), "ready", ""),
        (state("Deployment", {"replicas": 0}, observedGeneration=None), "waiting", "not seen"),
        (state("Deployment", conditions=DEADLINE), "failed", "ProgressDeadlineExceeded"),
        (state("Deployment", generation=3, conditions=DEADLINE), "waiting", "not seen"),
        (state("StatefulSet", THREE, updatedReplicas=1, availableReplicas=3), "waiting", "1 of 3 updated"),
        (
            state(
                "StatefulSet",
                {**THREE, "updateStrategy": {"rollingUpdate": {"partition": 2}}},
                updatedReplicas=1,
                availableReplicas=3,
            ),
            "ready",
            "",
        ),
        (state("StatefulSet", {"updateStrategy": {"type": "OnDelete"}}, availableReplicas=1), "ready", ""),
        (
            state("DaemonSet", desiredNumberScheduled=2, updatedNumberScheduled=2, numberAvailable=1),
            "waiting",
            "1 of 2",
        ),
        (state("DaemonSet", desiredNumberScheduled=0), "ready", ""),
        (state("ReplicaSet", THREE, availableReplicas=2), "waiting", "2 of 3"),
        (state("Pod", phase="Running", conditions=having("Ready")), "ready", ""),
        (state("Pod", phase="Succeeded"), "ready", ""),
        (state("Pod", phase="Running", containerStatuses=CRASHING), "waiting", "CrashLoopBackOff"),
        (state("Pod", phase="Failed", reason="Evicted"), "failed", "Evicted"),
        (state("Job", active=1), "waiting", "0 of 1 complete"),
        (state("Job", {"suspend": True}), "waiting", "suspended"),
        (state("Job", conditions=having("Complete")), "ready", ""),
        (state("Job", conditions=having("FailureTarget", reason="DeadlineExceeded")), "failed", "DeadlineExceeded"),
        (state("PersistentVolumeClaim", phase="Bound"), "ready", ""),
        (state("PersistentVolumeClaim", phase="Lost"), "failed", "lost"),
        (state("Service"), "ready", ""),
        (state("Service", {"type": "LoadBalancer"}, loadBalancer={"ingress": [{"ip": "192.0.2.1"}]}), "ready", ""),
        (state("APIService", conditions=having("Available", "False", reason="MissingEndpoints")), "waiting", "Missing"),
        (state("Widget"), "ready", ""),
        (state("Widget", conditions="free text"), "ready", ""),
        (state("Widget", generation=3, conditions=having("Ready")), "waiting", "not seen"),
        (state("Widget", conditions=having("Ready", observedGeneration=1)), "waiting", "not seen"),
        (state("Widget", conditions=having("Ready", "Unknown")), "waiting", "not ready"),
        (state("Widget", conditions=having("Ready") + having("Reconciling")), "waiting", "reconciling"),
        (state("Widget", conditions=having("Stalled", message="no licence")), "failed", "no licence"),
        (o.edited(state("Widget"), {"metadata": {"deletionTimestamp": "now"}}), "failed", "being deleted"),
    ],
)
def test_readiness(body, verdict, detail):
    found = readiness_of(body)
    assert (found.ready, found.failed) == (verdict == "ready", verdict == "failed")
    assert detail in found.detail
