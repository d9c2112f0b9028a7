from contextlib import closing, suppress

import pytest

from tests.support import kubelet
from tests.support import objects as o
from tests.support.admission import Webhook, mutate
from tests.support.kube import eventually

WAIT = ("--wait", "--timeout", "5m", "-o", "json")


@pytest.mark.parametrize("verbs", [["*"], ["get", "create", "update"], ["get", "create", "update", "list"]])
def test_a_deployment_is_awaited_by_watching_or_polling(kube, proxy, kx, verbs):
    kube.grant("deployer", verbs)
    process = kx.start("apply", o.deployment(spec={"replicas": 3}), o.config_map(), *WAIT, "--as", "deployer")
    first, *rest = kubelet.pods(kube, "web", 3)
    kubelet.report(kube, first, "Running")
    process.says("Waiting for deployment.apps/web: 1 of 3 available")
    for pod in rest:
        kubelet.report(kube, pod, "Running")
    assert process.finish(seconds=20).code == 0
    assert any(each.is_watch and each.status == 200 for each in proxy.log) == (verbs == ["*"])


def test_a_job_is_ready_when_complete_not_when_started(kube, kx):
    process = kx.start("apply", o.job(), *WAIT)
    kubelet.report(kube, kubelet.pods(kube, "migrate")[0], "Running")
    process.says("0 of 1 complete")
    assert process.popen.poll() is None
    kubelet.finish(kube, o.job())
    assert process.finish(seconds=20).code == 0


def test_a_failed_job_ends_the_wait_at_once(kube, kx):
    process = kx.start("apply", o.job(), o.deployment(), *WAIT)
    kubelet.finish(kube, o.job(), "Failed")
    ran = process.finish(seconds=15)
    assert (ran.code, ran.actions) == (3, {"Job/migrate": "failed", "Deployment/web": "created"})
    assert "BackoffLimitExceeded" in ran.err and "container app: Error (exit code 7)" in ran.err
    assert "BackoffLimitExceeded" in kx.apply(o.job(), "--wait", code=3).result["error"]


def test_an_exceeded_progress_deadline_ends_the_wait_and_shows_events(kube, kx):
    stuck = o.deployment(spec={"progressDeadlineSeconds": 2}, serviceAccountName="missing")
    error = kx.apply(stuck, "--wait", "--timeout", "60s", code=3).result["error"]
    assert "ProgressDeadlineExceeded" in error
    assert "event on replicaset/web-" in error and 'serviceaccount "missing" not found' in error


def test_one_deadline_covers_all_objects(kube, kx):
    ran = kx.apply(o.deployment(), o.service(type="LoadBalancer"), o.claim("none"), "--wait", "--timeout", "3s", code=3)
    assert [each["error"].partition("\n")[0] for each in ran.results] == [
        f"not ready (timed out after 3s): {detail}"
        for detail in ("no load balancer address", "not bound to a volume", "0 of 1 available")
    ]
    assert ": Pending" in ran.results[-1]["error"]


@pytest.mark.parametrize("seen", [True, False])
def test_an_object_recreated_during_the_wait_is_not_the_one_awaited(kube, proxy, kx, seen):
    def recreate():
        kube.delete(o.deployment())
        kube.create(o.deployment(spec={"replicas": 0}))

    proxy.once(lambda each: each.is_watch if seen else "fieldSelector" in each.query, recreate)
    assert "during the wait" in kx.apply(o.deployment(), "--wait", code=3).result["error"]


def test_a_custom_resource_is_awaited_by_its_conditions(kube, kx, unique):
    def condition(kind, status):
        kube.patch(o.widget(unique), {"status": {"conditions": [{"type": kind, "status": status, "reason": "Why"}]}})

    kx.apply(o.crd(unique), o.widget(unique), "--wait")
    condition("Ready", "False")
    process = kx.start("apply", o.widget(unique), *WAIT)
    process.says("Why")
    condition("Ready", "True")
    assert process.finish(seconds=20).code == 0


STUCK = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 1}}}


def crash(kube, pod):
    container = {"name": "app", "image": "app:1", "imageID": "", "ready": False, "restartCount": 3, **STUCK}
    kubelet.report(kube, pod, "Pending", containerStatuses=[container])


@pytest.mark.parametrize("strategy", ["RollingUpdate", "Recreate"])
def test_an_old_progress_deadline_does_not_fail_the_next_release(kube, proxy, kx, strategy):
    """The controller's first word on the new generation is played here, since it is soon corrected."""
    spec = {"progressDeadlineSeconds": 1, "strategy": {"type": strategy}}
    kx.apply(o.deployment(image="bad:1", spec=spec), "--wait", code=3)

    def has_stalled():
        """The deadline may pass even before the Pod is created, which then counts as progress."""
        status = kube.get(o.deployment())["status"]
        return status.get("updatedReplicas") and "ProgressDeadlineExceeded" in str(status) and status

    stale = eventually(has_stalled)

    def first_list():
        live = kube.get(o.deployment())
        live["status"] = {**stale, "observedGeneration": live["metadata"]["generation"]}
        version = {"resourceVersion": live["metadata"]["resourceVersion"]}
        return 200, {}, {"kind": "DeploymentList", "metadata": version, "items": [live]}

    proxy.once(lambda each: "fieldSelector" in each.query and not each.is_watch, first_list)
    good = o.deployment(spec={**spec, "progressDeadlineSeconds": 600})
    process = kx.start("apply", good, "--atomic")
    process.says("still that of the version before")

    def is_done():
        for pod in kube.list(o.pod()):
            with suppress(AssertionError):  # an old one has just gone
                kubelet.report(kube, pod, "Running")
        return process.popen.poll() is not None

    eventually(is_done)
    assert process.finish().code == 0


@pytest.mark.parametrize(("phase", "code"), [("Succeeded", 0), ("Failed", 3)])
@pytest.mark.parametrize("verbs", [["*"], ["get", "create", "list"]])
def test_a_job_that_has_gone_before_the_wait_counts_as_it_ended(kube, proxy, kx, phase, code, verbs):
    def run_to_its_end():
        kubelet.finish(kube, job, phase)
        eventually(lambda: not kube.get(job) and {"Completed", "BackoffLimitExceeded"} & reasons())

    def reasons():
        return {each["reason"] for each in kube.list(o.make("v1", "Event", "any"))}

    job = o.job(ttlSecondsAfterFinished=0)
    kube.grant("deployer", verbs, ["jobs"] if verbs == ["*"] else ["*"])
    proxy.once(lambda each: "fieldSelector" in each.query, run_to_its_end)
    error = kx.apply(job, "--wait", "--as", "deployer", code=code).result["error"]
    assert code == 0 or "BackoffLimitExceeded" in error


@pytest.mark.parametrize("rights", [(), ("--as", "deployer")], ids=["by its class", "by its events"])
def test_what_is_idle_as_its_manifest_asks_is_ready_with_a_note(kube, kx, unique, rights):
    late = {"provisioner": "example.com/none", "volumeBindingMode": "WaitForFirstConsumer"}
    kube.create(o.make("storage.k8s.io/v1", "StorageClass", unique, **late))
    kube.grant("deployer", ["*"])
    given = o.deployment(spec={"paused": True}), o.job(suspend=True), o.claim(unique)
    assert kx.apply(*given, "--atomic", "--timeout", "30s", *rights).err.count("counts as ready") == 3


def test_a_new_custom_object_gets_a_moment_for_its_first_status(kube, proxy, kx, unique, monkeypatch):
    kube.define(o.crd(unique, status=True))
    broken = {"status": {"phase": "Failed", "conditions": [{"type": "Available", "status": "False"}]}}
    proxy.once(lambda each: each.is_watch, lambda: kube.patch(o.widget(unique), broken, sub="status") and None)
    kx.apply(o.widget(unique), "--wait", "--timeout", "1s", code=3)
    monkeypatch.setattr("kapplyx.rules.readiness.tracked.FIRST_STATUS", 0.3)
    ran = kx.apply(o.widget(unique, "ignored"), "--wait")
    assert "no controller has written its status" in ran.result["warnings"][0] and "Waiting" not in ran.err
    assert not kx.apply(o.widget(unique, "free", annotations={"kapplyx/wait": "false"}), "--wait").result["warnings"]


def test_the_cause_is_shown_while_waiting(kube, kx):
    process = kx.start("apply", o.deployment(), o.deployment("refused", serviceAccountName="missing"), *WAIT)
    crash(kube, kubelet.pods(kube, "web")[0])
    process.says("container app: CrashLoopBackOff")
    process.says('serviceaccount "missing" not found')
    assert process.popen.poll() is None and "has not seen" not in "".join(process.err)


@pytest.mark.parametrize("may_read_secrets", [True, False])
def test_the_log_is_shown_masked_before_the_rollback(kube, proxy, kx, may_read_secrets):
    kube.create(o.secret(value="not-in-the-input"))
    kube.grant("deployer", ["*"], ["*"] if may_read_secrets else ["deployments", "replicasets", "pods", "pods/log"])
    proxy.always(lambda each: each.path.endswith("/log"), (200, {}, b"connecting\nbad password not-in-the-input\n"))
    web = o.deployment(container={"envFrom": [{"secretRef": {"name": "login"}}]})
    process = kx.start("apply", web, "--atomic", "--fail-fast", "--as", "deployer")
    crash(kube, kubelet.pods(kube, "web")[0])
    ran = process.finish(seconds=15)
    shown = "  | connecting\n  | bad password ***\n" if may_read_secrets else "is not shown"
    assert ran.code == 3 and ran.err.index(shown) < ran.err.index("Rolling back") and "not-in-the-input" not in ran.err
    (asked,) = (each.query for each in proxy.log if each.path.endswith("/log"))
    assert (asked["tailLines"], asked["previous"]) == ("20", "true")


def test_a_job_that_admission_has_suspended_is_not_ready(kube, kx):
    with closing(Webhook(kube, ["configmaps", "jobs"])) as queue:
        suspend = mutate({"op": "add", "path": "/spec/suspend", "value": True})
        queue.decide = lambda request: suspend if request["kind"]["kind"] == "Job" else None
        given = (o.job(), o.job("later", suspend=True), "--set", "shop", "--wait")
        ran = kx.apply(*given, "--timeout=2s", code=3)
    assert ran.actions == {"Job/migrate": "failed", "Job/later": "created"} and "a queue" in ran.err
    assert kx("status", "--set", "shop", code=3).out.count("a queue") == 1
    process = kx.start("apply", *given)
    process.says("a queue")
    kube.patch(o.job(), {"spec": {"suspend": False}}, by="queue")
    kubelet.finish(kube, o.job())
    assert process.finish(seconds=20).code == 0


@pytest.mark.parametrize(
    ("kind", "spec", "said"),
    [
        ("StatefulSet", {"updateStrategy": {"type": "OnDelete"}}, "because its update strategy is OnDelete"),
        ("StatefulSet", {"updateStrategy": {"rollingUpdate": {"partition": 1}}}, "because its partition is 1"),
        ("Deployment", {"paused": True}, "because it is paused"),
    ],
)
def test_the_result_says_how_many_pods_stay_old(kube, kx, kind, spec, said):
    def web(image):
        return o.deployment("web", kind, spec, image=image), "--set", "shop"

    kx.apply(o.deployment("web", kind), "--set", "shop")
    kubelet.report(kube, kubelet.pods(kube, "web")[0], "Running")
    assert not kx.apply(*web("app:1"), "--wait").result["warnings"]
    for flags in ((), ["--wait"]):
        assert kx.apply(*web("app:2"), *flags).result["warnings"] == [f"1 of 1 Pods is still old, {said}"]
    assert said in kx("status", "--set", "shop").out
    assert not kx.apply(*web("app:1")).result["warnings"]
