import pytest

from tests.support import kubelet
from tests.support import objects as o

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
