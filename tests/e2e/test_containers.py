"""The verdict, the undo, the reasons and the logs, with real containers."""

import os

import pytest

from tests.e2e.namespace import PATIENCE
from tests.support import objects as o
from tests.support.kube import eventually

IMAGE = os.environ.get("KAPPLYX_E2E_IMAGE") or "busybox:1.37"
IDLE = "exec sleep 3600"


def shell(script, name="app", **fields):
    return {"name": name, "image": IMAGE, "command": ["sh", "-c", script], **fields}


def probe(script):
    return {"exec": {"command": ["sh", "-c", script]}, "periodSeconds": 3, "timeoutSeconds": 20}


def server(container, kind="Deployment", **pod):
    return o.deployment("api", kind, containers=[container], terminationGracePeriodSeconds=1, **pod)


def job(container, restart, retries, **pod):
    pod = {"containers": [container], "restartPolicy": restart, "terminationGracePeriodSeconds": 1, **pod}
    return o.job("import", backoffLimit=retries, template={"spec": pod})


def script_of(pod_spec):
    return pod_spec["containers"][0]["command"][-1]


def first(pod, statuses="containerStatuses"):
    return pod["status"].get(statuses, [{"state": {}, "lastState": {}, "ready": False}])[0]


def is_running(pod):
    return "running" in first(pod)["state"]


def is_ready(pod):
    return any(each["type"] == "Ready" and each["status"] == "True" for each in pod["status"].get("conditions", []))


def waits_with(reason):
    return lambda pod: first(pod)["state"].get("waiting", {}).get("reason") == reason


def test_a_crash_soon_after_the_start_is_undone(ns):
    ns.apply(server(shell(IDLE)), "--wait")
    # The rest of the default 10 s is left for a slow kubelet to report the crash.
    doomed = "echo licence check pending; sleep 3; exit 9"
    ran = ns.apply(server(shell(doomed)), "--atomic", "--fail-fast", code=3)
    assert "did not stay ready" in ran.result["error"] and "exit code 9" in ran.result["error"]
    assert "licence check pending" in ran.err
    assert (ran.json["rollback"], ran.json["rollbackReady"]) == ("complete", True)
    assert script_of(ns.get("deployment/api")["spec"]["template"]["spec"]) == IDLE
    ns.saw("ready", lambda pod: script_of(pod["spec"]) == doomed and is_ready(pod))
    ns.saw(
        "crashed after it was ready",
        lambda pod: script_of(pod["spec"]) == doomed and first(pod)["state"].get("terminated"),
    )


def test_a_plain_wait_fails_an_app_that_crashes_after_three_seconds(ns):
    ran = ns.apply(server(shell("echo no licence; sleep 3; exit 9")), "--wait", code=3)
    assert "did not stay ready for 10s" in ran.result["error"] and "exit code 9" in ran.result["error"]
    assert "no licence" in ran.err


def test_a_restart_by_a_liveness_probe_names_the_probe(ns):
    hanging = shell(IDLE, livenessProbe={**probe("echo deadlocked; exit 1"), "failureThreshold": 2})
    error = ns.apply(server(hanging), "--stable-for=2m", code=3).result["error"]
    assert "its liveness probe failed" in error and "deadlocked" in error


def test_a_stateful_set_works_again_after_the_undo(ns):
    ns.apply(server(shell(IDLE), "StatefulSet"), "--wait")
    broken = server(shell("exit 2", readinessProbe=probe("exit 1")), "StatefulSet")
    ran = ns.apply(broken, "--atomic", "--fail-fast", code=3)
    pod = ns.get("pod/api-0")
    assert (script_of(pod["spec"]), is_ready(pod)) == (IDLE, True)
    assert ran.json["rollbackReady"] is True
    ns.saw("crash loop", waits_with("CrashLoopBackOff"))


NEVER_READY = {
    "probe fails": (
        server(shell(f"echo building the index; {IDLE}", readinessProbe=probe("echo 3 shards to go; exit 1"))),
        (is_running, "Unhealthy"),
        ("3 shards to go", "building the index"),
    ),
    "init container hangs": (
        server(shell(IDLE), initContainers=[shell(f"echo asking for the schema; {IDLE}", "schema")]),
        (lambda pod: "running" in first(pod, "initContainerStatuses")["state"], None),
        ("init container schema is still running", "asking for the schema"),
    ),
    "volume cannot be mounted": (
        server(
            shell(IDLE, volumeMounts=[{"name": "maps", "mountPath": "/maps"}]),
            volumes=[{"name": "maps", "hostPath": {"path": "/kapplyx-absent", "type": "Directory"}}],
        ),
        (waits_with("ContainerCreating"), "FailedMount"),
        ('MountVolume.SetUp failed for volume "maps"', None),
    ),
}


@pytest.mark.parametrize("name", NEVER_READY)
def test_a_pod_that_never_gets_ready_is_explained(ns, name):
    workload, symptoms, (reason, log) = NEVER_READY[name]
    ns.apply(workload)
    ns.saw(name, *symptoms)  # first, so that the timeout can be short on a node of any speed
    ran = ns.apply(workload, "--wait", timeout=6, code=3)
    assert reason in ran.result["error"]
    assert not log or log in ran.err
    assert reason in ns.run("status", code=3).out


def test_a_container_that_runs_out_of_memory_is_shown_with_its_limit(ns):
    greedy = shell(
        "dd if=/dev/zero of=/dev/null bs=200M", resources={"limits": {"memory": "24Mi"}}, readinessProbe=probe("exit 1")
    )
    ran = ns.apply(server(greedy), "--wait", "--fail-fast", code=3)
    assert "OOMKilled (exit code 137, memory limit 24Mi)" in ran.result["error"]
    ns.saw("out of memory", waits_with("CrashLoopBackOff"))


def test_a_job_keeps_its_retries_under_fail_fast(ns):
    flaky = shell(
        "mkdir /state/first || mkdir /state/second || exit 0; exit 1",
        volumeMounts=[{"name": "state", "mountPath": "/state"}],
    )
    pod = {"volumes": [{"name": "state", "emptyDir": {}}], "initContainers": [shell("true", "prepare")]}
    ns.apply(job(flaky, "OnFailure", 5, **pod), "--wait", "--fail-fast")
    ns.saw("job between retries", waits_with("CrashLoopBackOff"))
    assert first(ns.saw("job succeeded", lambda pod: pod["status"]["phase"] == "Succeeded"))["restartCount"] == 2


def test_the_log_of_a_job_outlives_its_pod(ns):
    """With `OnFailure`, the controller deletes the Pod as it gives up."""
    failing = job(shell("echo row 17 is malformed; sleep 4; exit 1"), "OnFailure", 1, terminationGracePeriodSeconds=0)
    ran = ns.apply(failing, "--wait", code=3)
    assert "BackoffLimitExceeded" in ran.result["error"]
    assert "row 17 is malformed" in ran.err
    eventually(lambda: not ns.get("pods")["items"], PATIENCE)


def test_all_logs_come_while_a_hook_runs_and_are_masked(ns):
    """The hook goes on only when the test labels its Pod, which it does after it has read the first line."""
    script = "echo signing in with $password; until grep -q proceed /pod/labels; do sleep 1; done; echo refused; exit 7"
    container = shell(
        script, envFrom=[{"secretRef": {"name": "login"}}], volumeMounts=[{"name": "pod", "mountPath": "/pod"}]
    )
    labels = {
        "name": "pod",
        "downwardAPI": {"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]},
    }
    hook = o.annotated(job(container, "Never", 0, volumes=[labels]), {"helm.sh/hook": "post-install"})
    process = ns.start("apply", o.secret(value="open-sesame"), hook, "--logs=all", f"--timeout={PATIENCE}s")
    process.says("/app] signing in with", PATIENCE)
    ns.kubectl("label", "pods", "--all", "proceed=yes")
    ran = process.finish(seconds=PATIENCE)
    assert ran.code == 3 and ran.err.count("/app] refused") == 1, ran.err
    assert "exit code 7" in ran.out + ran.err and "open-sesame" not in ran.out + ran.err
    ns.saw("job failed", lambda pod: pod["status"]["phase"] == "Failed")
