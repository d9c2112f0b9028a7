"""Reasons and logs. No container runs here, so the proxy answers for the kubelet."""

import time

import pytest

from tests.support import kubelet
from tests.support import objects as o
from tests.support.kube import eventually

RUNNING = kubelet.container({"running": {}})
READS = {"envFrom": [{"secretRef": {"name": "login"}}]}


def is_log(exchange):
    return exchange.path.endswith("/log")


def warn(kube, pod, message, reason="Unhealthy"):
    about = {"apiVersion": "v1", "kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")}}
    kube.create(o.make("v1", "Event", "probe", involvedObject=about, type="Warning", reason=reason, message=message))


def start_job(kube, kx, job, *flags):
    process = kx.start("apply", job, "--wait", *flags)
    kubelet.report(kube, pod := kubelet.pods(kube, "migrate")[0], "Running", containerStatuses=RUNNING)
    return process, pod


def test_all_streams_a_jobs_log_masked_escaped_and_bounded(kube, proxy, kx):
    kube.create(o.secret(value="not-in-the-input"))
    job = o.job()
    job["spec"]["template"]["spec"]["containers"][0] |= READS
    proxy.always(is_log, (200, {}, b"using not-in-the-input\n::error::\x1b[2J\n" + b"x" * 200_000 + b"\nend"))
    process, pod = start_job(kube, kx, job, "--logs", "all")
    process.says("] end")
    kubelet.finish(kube, job)
    ran, name = process.finish(), pod["metadata"]["name"]
    assert (
        ran.code == 0 and f"[{name}/app] using ***\n[{name}/app] ::error::\\x1b[2J\n" in ran.err and len(ran.err) < 6000
    )


@pytest.mark.parametrize(("flags", "is_shown"), [((), True), (("--logs", "none"), False)])
def test_a_jobs_log_outlives_its_pod(kube, proxy, kx, flags, is_shown):
    if is_shown:
        proxy.once(is_log, (200, {}, b"".join(b"line %d\n" % number for number in range(100))))
    process, pod = start_job(kube, kx, o.job(), *flags)
    eventually(lambda: any(map(is_log, proxy.log))) if is_shown else process.says("Waiting for job")
    kube.delete(o.pod(pod["metadata"]["name"]))
    ran = process.finish(seconds=40)
    assert (
        ran.code == 3
        and ("  | line 80\n" in ran.err) == any(map(is_log, proxy.log)) == is_shown
        and "line 79" not in ran.err
    )


@pytest.mark.parametrize(("policy", "is_shown"), [("hook-succeeded", True), ("hook-failed", False)])
def test_a_hook_can_ask_for_its_log(kube, proxy, kx, policy, is_shown):
    hook = o.annotated(o.job(), {"helm.sh/hook": "pre-install", "helm.sh/hook-output-log-policy": policy})
    proxy.always(is_log, (200, {}, b"12 rows migrated\n"))
    process, _ = start_job(kube, kx, hook)
    eventually(lambda: any(map(is_log, proxy.log)))
    kubelet.finish(kube, hook)
    assert ("12 rows migrated" in process.finish().err) == is_shown


def test_a_log_that_cannot_be_read_fails_nothing(kube, proxy, kx):
    proxy.always(is_log, 403)
    process, _ = start_job(kube, kx, o.job(), "--logs", "all")
    kubelet.finish(kube, o.job())
    assert process.finish().code == 0


@pytest.mark.parametrize(("failures", "is_shown"), [(5, True), (6, False)])
def test_a_node_that_cannot_serve_a_log_is_soon_given_up(kube, proxy, kx, failures, is_shown):
    kx.apply(web := o.deployment())
    kubelet.report(kube, kubelet.pods(kube, "web")[0], "Pending", containerStatuses=RUNNING)
    answers = iter([500] * failures + [(200, {}, b"warming up\n")])
    proxy.inject(lambda exchange: next(answers) if is_log(exchange) else None)
    assert ("  | warming up" in kx.apply(web, "--wait", "--timeout", "1s", code=3).err) == is_shown


def test_a_probes_output_and_the_log_explain_a_pod_that_never_gets_ready(kube, proxy, kx):
    kube.create(o.secret(value="not-in-the-input"))
    kx.apply(web := o.deployment(container=READS), "--set", "shop")
    kubelet.report(kube, pod := kubelet.pods(kube, "web")[0], "Pending", containerStatuses=RUNNING)
    warn(kube, pod, "Readiness probe failed: not-in-the-input is refused")
    proxy.always(is_log, (200, {}, b"warming up\n"))
    assert "running, but not ready; Readiness probe failed: *** is refused" in kx("status", "--set", "shop", code=3).out
    ran = kx.apply(web, "--wait", "--timeout", "3s", code=3)
    assert (
        "probe failed: *** is refused" in ran.result["error"]
        and "  | warming up" in ran.err
        and "not-in-the" not in ran.err
    )


@pytest.mark.parametrize("kind", ["Deployment", "Pod"])
@pytest.mark.parametrize(("may_read_secrets", "shown"), [(True, "*** is refused"), (False, "cannot be masked")])
def test_a_termination_message_is_masked_like_a_log(kube, kx, kind, may_read_secrets, shown):
    """With `FallbackToLogsOnError`, it is the end of the log."""
    kube.create(o.secret(value="not-in-the-input"))
    kube.grant("narrow", ["*"], ["deployments", "replicasets", "pods"])
    web = o.deployment(container=READS) if kind == "Deployment" else o.labelled(o.pod(container=READS), app="web")
    process = kx.start("apply", web, "--wait", "--fail-fast", *([] if may_read_secrets else ["--as", "narrow"]))
    ended = {"exitCode": 1, "reason": "Error", "message": "not-in-the-input is refused\n"}
    looping = kubelet.container({"waiting": {"reason": "CrashLoopBackOff"}}, 1, ended)
    kubelet.report(kube, kubelet.pods(kube, "web")[0], "Pending", containerStatuses=looping)
    ran = process.finish(seconds=40)
    assert "not-in-the" not in ran.out + ran.err
    assert ran.code == 3 and shown in ran.out + ran.err


def test_a_probes_output_is_masked_when_its_pod_is_ready_again(kube, kx):
    kube.create(o.secret(value="not-in-the-input"))
    process = kx.start("apply", o.labelled(o.pod(container=READS), app="web"), "--stable-for=60s")
    kubelet.report(kube, pod := kubelet.pods(kube, "web")[0], "Running", containerStatuses=RUNNING)
    process.says("stay ready for 60s")
    warn(kube, pod, "Liveness probe failed: not-in-the-input is refused")
    restarted = kubelet.container({"running": {}}, 1, {"exitCode": 137, "reason": "Error"}, ready=True)
    kubelet.report(kube, pod, "Running", containerStatuses=restarted)
    ran = process.finish(seconds=40)
    assert "Liveness probe failed: *** is refused" in ran.out + ran.err


def test_the_log_of_an_earlier_try_is_shown_if_the_last_one_has_gone(kube, proxy, kx):
    proxy.once(is_log, (200, {}, b"the table is missing\n"))
    process, pod = start_job(kube, kx, o.job())
    eventually(lambda: not proxy.armed)
    proxy.once(is_log, (200, {}, b"unable to retrieve container logs for containerd://1f"))
    kubelet.report(kube, pod, "Running", containerStatuses=kubelet.container({"running": {}}, restarts=1))
    eventually(lambda: not proxy.armed)
    kube.delete(o.pod(pod["metadata"]["name"]))
    assert "  | the table is missing" in process.finish(seconds=40).err


def test_the_value_that_a_secret_had_before_the_run_is_masked_too(kube, proxy, kx):
    kx.apply(o.secret(value="old-pw"), web := o.deployment(container=READS))
    kubelet.report(kube, pod := kubelet.pods(kube, "web")[0], "Pending", containerStatuses=RUNNING)
    warn(kube, pod, "Readiness probe failed: old-pw is refused")
    proxy.always(is_log, (200, {}, b"trying old-pw\n"))
    ran = kx.apply(o.secret(value="new-pw"), web, "--wait", "--timeout=3s", code=3)
    assert "*** is refused" in ran.out and "trying ***" in ran.err and "old-pw" not in ran.out + ran.err


QUOTED = 'OCI runtime create failed: exec: "psql -p not-in-the-input": no such file or directory'


@pytest.mark.parametrize(
    ("state", "event"),
    [
        ({"terminated": {"exitCode": 128, "reason": "StartError", "message": QUOTED}}, None),
        ({"waiting": {"reason": "RunContainerError", "message": QUOTED}}, None),
        ({"running": {}}, "Failed"),
        ({"running": {}}, "ProbeWarning"),
        ({"running": {}}, "FailedPreStopHook"),
    ],
)
def test_a_command_that_the_node_quotes_is_masked(kube, kx, state, event):
    kube.create(o.secret(value="not-in-the-input"))
    kx.apply(o.deployment(container=READS), "--set", "shop")
    kubelet.report(kube, pod := kubelet.pods(kube, "web")[0], "Pending", containerStatuses=kubelet.container(state))
    if event:
        warn(kube, pod, QUOTED, event)
    assert 'exec: "psql -p ***": no such file' in kx("status", "--set", "shop", code=3).out


def test_a_pods_own_reason_is_said_once(kube, kx):
    process = kx.start("apply", o.labelled(o.pod(), app="web"), "--set", "shop", "--wait")
    kubelet.report(kube, pod := kubelet.pods(kube, "web")[0], "Pending", containerStatuses=RUNNING)
    warn(kube, pod, "Readiness probe failed: cold")
    reason = " container app is running, but not ready; Readiness probe failed: cold\n"
    process.says(f"Waiting for pod/one:{reason}")
    assert f"  {reason}" in kx("status", "--set", "shop", code=3).out


def test_the_log_of_a_container_that_is_reported_only_after_its_job_has_failed_is_shown(kube, proxy, kx):
    held = {"metadata": {"finalizers": ["example.com/kubelet"]}}
    job = o.edited(o.job(activeDeadlineSeconds=2), {"spec": {"template": held}})
    proxy.always(is_log, (200, {}, b"waiting for the lock\n"))
    process = kx.start("apply", job, "--wait")
    pod = kubelet.pods(kube, "migrate")[0]
    eventually(lambda: kube.get(job)["status"].get("conditions"))
    time.sleep(1)  # long enough for the run to have heard of the failure
    kubelet.report(kube, pod, "Running", containerStatuses=RUNNING)
    ran = process.finish(seconds=40)
    kube.release(o.pod(pod["metadata"]["name"]))
    assert ran.code == 3 and "  | waiting for the lock" in ran.err


@pytest.mark.parametrize("is_ready_again", [True, False])
def test_a_restart_by_a_liveness_probe_names_the_probe(kube, kx, is_ready_again):
    process = kx.start("apply", o.deployment(), "--stable-for=60s")
    kubelet.report(kube, pod := kubelet.pods(kube, "web")[0], "Running", containerStatuses=RUNNING)
    process.says("stay ready for 60s")
    about = {"apiVersion": "v1", "kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")}}
    message = "Container app failed liveness probe, will be restarted"
    kube.create(o.make("v1", "Event", "kill", involvedObject=about, type="Normal", reason="Killing", message=message))
    restarted = kubelet.container({"running": {}}, 1, {"exitCode": 137, "reason": "Error"}, is_ready_again)
    kubelet.report(kube, pod, "Running" if is_ready_again else "Pending", containerStatuses=restarted)
    assert process.finish(seconds=30).err.count("container app was stopped because its liveness probe failed") == 1
