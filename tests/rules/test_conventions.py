"""The conventions by which a custom kind with no rule is judged. The states are model-labelled."""

import pytest

from kapplyx.rules.readiness.conventions import by_conventions, cells_of
from tests.support.custom import body, check, part, widget


def ancestor(name, conditions, **ref):
    return part(conditions, ancestorRef={"name": name, **ref})


def scaled(conditions="", strategy=None, **counts):
    return widget(conditions, {"replicas": 4, "updateStrategy": strategy}, replicas=4, **counts)


FLAGS = [
    *((widget(**{flag: True}), "ready") for flag in ("readyToUse", "healthy", "applied")),
    *((widget(phase="Running", **{flag: False}), f"waiting: {flag} is False") for flag in ("readyToUse", "healthy")),
    (widget(applied="false", message="no role"), "waiting: no role"),
    (widget(ready="False"), "waiting: ready is false"),
    (widget(errors=[]), "ready"),
    (widget(problems=["no secret"]), "waiting: no secret"),
    (widget(errors=["no disk"]), "waiting: no disk"),
    (widget(validationErrors=[{"message": "no host"}]), "waiting: no host"),
]
CONDITIONS = [
    (widget("Deployed WorkersHealthy", phase="Running"), "ready"),
    (widget("Deployed WorkersHealthy=False", phase="Running"), "waiting: WorkersHealthy is False"),
    (widget("Ready DataSynchronized=False"), "waiting: DataSynchronized"),
    (widget("Ready WorkersHealthy=Unknown"), "ready"),
    (widget("Ready@2 WorkersHealthy=False@1"), "ready"),
    (widget("Ready BackupHealthy=False MetricsHealthy=False:MetricsDisabled SourcesUnhealthy=False"), "ready"),
    (widget("Available FailedScale"), "waiting: FailedScale"),
    (widget("FailedScale=False"), "ready"),
    (widget("FailedScale Ready"), "ready"),
    (widget("Available ReconcileError", phase="Running"), "waiting: ReconcileError"),
    (widget("Available StorageDegraded"), "waiting: StorageDegraded"),
    (widget("Available LastBackupFailed NoErrors"), "ready"),
    (widget("Available RollingOut"), "waiting: RollingOut"),
    (widget("Updating Available"), "ready"),
    (widget("Available RollingOut=False"), "ready"),
    (widget("PodsReady=False", phase="Running"), "waiting: PodsReady"),
    (widget("PodsReady=False", phase="Succeeded"), "ready"),
    (widget("PodsReady=False Complete"), "ready"),
    (widget("Complete:JobFailed"), "waiting: JobFailed"),
    (widget("Ready Completed:Failed"), "waiting: Completed is True: Failed"),
    (widget("Completed:Failed Ready"), "ready"),
    (widget("Complete:JobComplete"), "ready"),
    (widget("Complete=False"), "waiting: Complete is False"),
    (widget("Started Done=False"), "waiting: Done is False"),
    (widget("ClusterJoined=False"), "waiting: ClusterJoined"),
    (widget("TlsConfigured=False:NotRequired"), "ready"),
]
WORDS = [
    (widget(currentState="Initialized"), "ready"),
    *((widget(phase=word), f"waiting: {word}") for word in ("New", "ImagePullBackOff", "ConfigOutOfSync", "Canceled")),
    (widget(phase="NewVersionAvailable"), "ready"),
    (widget(state="requested"), "waiting: requested"),
    (body("DiskBackup.example.com", state="running"), "waiting: running"),
    (body("DiskBackup.example.com", phase="Running"), "waiting: Running"),
    (body("DiskBackup.example.com", phase="Completed"), "ready"),
    (body("DiskBackup.example.com", spec={"full": {"schedule": "@daily"}}, phase="Running"), "ready"),
    (widget("Available", currentState="Provisioning the disks"), "waiting: currentState is"),
    (widget(phase="Running", currentStatus="orphaned"), "waiting: currentStatus is"),
    (widget(phase="Running", healthStatus="red"), "waiting: healthStatus is red"),
    (widget(phase="Running", mirrorStatus="Unknown"), "ready"),
    *((widget(state=word), f"waiting: {word}") for word in ("NonCompliant", "NotFound", "TimedOut", "HEALTH_ERR")),
    *((widget(state=word), f"waiting: {word}") for word in ("expanding", "Unable to start", "Not installed")),
    *((widget(state=word), "ready") for word in ("operational", "Replicating", "Compliant", "DownloadingDone")),
]
PARENTS = [
    (widget(ancestors=[ancestor("a", "Accepted@2")]), "ready"),
    (widget(ancestors=[ancestor("a", "Accepted@2"), ancestor("b", "Accepted=False@2")]), "waiting: ancestor b"),
    (widget(ancestors=[ancestor("a", "Accepted=False@1"), ancestor("a", "Accepted@2")]), "ready"),
    (widget(ancestors=[ancestor("a", "Accepted@1"), ancestor("b", "Accepted@2")]), "waiting: not seen"),
    (widget(ancestors=[ancestor("a", "Accepted@1", namespace="x"), ancestor("a", "Accepted@2")]), "waiting: not seen"),
    (widget(bindings=[part("Accepted=False", name="main")]), "waiting: binding main"),
    (widget(gateways=[part("Accepted=False", controllerName="x")]), "waiting: Accepted is False"),
    (widget(history=[part("Failed")]), "ready"),
]
COUNTS = [
    (scaled("Ready", readyReplicas=4, updatedReplicas=4), "ready"),
    (scaled("Ready", readyReplicas=3), "waiting: 3 of 4 ready"),
    (scaled("Ready", readyReplicas=4, updatedReplicas=1), "waiting: 1 of 4 updated"),
    (widget("Ready", {"replicas": 4}, replicas=2, readyReplicas=2), "ready"),
    (scaled(updatedReplicas=4), "waiting: 0 of 4 ready"),
    (scaled(unavailableReplicas=4), "waiting: 0 of 4 ready"),
    (scaled(unavailableReplicas=0), "ready"),
    (scaled(), "ready"),
    (scaled(readyReplicas=4, updatedReplicas=4, updatedReadyReplicas=2), "waiting: 2 of 4 updated and ready"),
    (scaled("", {"type": "RollingUpdate"}, readyReplicas=4, updatedReplicas=1), "waiting: 1 of 4 updated"),
    (scaled("", {"type": "OnDelete"}, readyReplicas=4, updatedReplicas=0), "ready"),
    (scaled("", {"rollingUpdate": {"partition": 2}}, readyReplicas=4, updatedReplicas=1), "waiting: 1 of 2 updated"),
    (scaled("", {"partition": "60%"}, readyReplicas=4, updatedReplicas=1), "ready"),
    (scaled("", {"partition": "50%"}, readyReplicas=4, updatedReplicas=1), "waiting: 1 of 2 updated"),
    (widget(desiredNumberScheduled=2, numberReady=2, updatedNumberScheduled=1), "waiting: 1 of 2 updated"),
    (widget(spec={"instances": 3}, readyInstances=2), "waiting: 2 of 3 ready"),
]
STOPPED = [
    (widget("Ready=False", {"job": {"state": "suspended"}}), "held: spec.job.state"),
    (widget("Ready=False", {"desiredState": "Stopped"}), "held: spec.desiredState"),
    (widget("Ready=False", {"running": False}), "held: spec.running"),
    (widget("Ready=False", {"state": "present", "running": True}), "waiting: not ready"),
    (widget(spec={"suspend": True}, phase="Failed"), "waiting: suspended by spec.suspend, but phase is Failed"),
    (widget("Ready=False:InvalidSpec@2", {"paused": True}), "waiting: InvalidSpec"),
    # Pausing is how one leaves a failure alone, and a paused controller does not update its status.
    (widget("Ready=False:InvalidSpec@1", {"paused": True}), "held: spec.paused"),
    (widget(spec={"paused": True}, phase="Failed", observedGeneration=1), "held: spec.paused"),
]
CONVENTIONS = [*FLAGS, *CONDITIONS, *WORDS, *PARENTS, *COUNTS, *STOPPED]


@pytest.mark.parametrize(("state", "expected"), CONVENTIONS)
def test_a_kind_with_no_rule_goes_by_the_conventions(state, expected):
    check(state, expected)


@pytest.mark.parametrize(
    ("column", "cell", "state", "is_ready"),
    [
        ("Ready", True, widget(a=1), True),
        ("READY", "1/3", widget(a=1), False),
        ("Ready", "3/3", widget(phase="Pending"), True),
        ("Ready", None, widget(a=1), False),
        ("Status", "Provisioning", widget(a=1), False),
        ("Status", "False", widget("Degraded=False"), True),
        ("Health", "red", widget(a=1), False),
        ("Phase", "Sunny", widget(a=1), True),
        ("Mode", "Failed", widget(a=1), True),
    ],
)
def test_a_printer_column_comes_before_a_guess(column, cell, state, is_ready):
    table = {"columnDefinitions": [{"name": column, "type": "string"}], "rows": [{"cells": [cell]}]}
    assert by_conventions(state, cells_of(table)).ready is is_ready
