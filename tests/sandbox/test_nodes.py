import pytest

from tests.support import objects as o
from tests.support.kube import eventually

ATOMIC = ("--atomic", "--timeout", "60s")


def crashing(workload):
    return o.edited(workload, {"spec": {"template": {"metadata": {"annotations": {"kapplyx/simulate": "crash"}}}}})


@pytest.mark.own_plane(nodes=2)
def test_a_release_runs_on_simulated_nodes_and_a_bad_one_does_not(kube, kx):
    data = {"metadata": {"name": "data"}, "spec": o.claim("fast")["spec"]}
    database = o.deployment("db", "StatefulSet", {"serviceName": "db", "replicas": 2, "volumeClaimTemplates": [data]})
    web = o.deployment(spec={"strategy": {"type": "Recreate"}}, initContainers=[{"name": "first", "image": "app:1"}])
    agent = o.deployment("agent", "DaemonSet")
    quick = o.job(ttlSecondsAfterFinished=0)
    kx.apply(database, web, agent, quick, o.pod(), o.claim("slow"), o.service(type="LoadBalancer"), *ATOMIC)
    assert kube.get(agent)["status"]["numberReady"] == 2
    assert {each["status"]["phase"] for each in kube.list(o.claim(""))} == {"Bound"}
    assert kube.get(o.service())["status"]["loadBalancer"]["ingress"][0]["hostname"].endswith(".invalid")
    assert not any(each["status"].get("podIP") for each in kube.list(o.pod()))
    assert not any(each["status"].get("addresses") for each in kube.list(o.make("v1", "Node", "any")))
    kx.apply(o.pod(image="app:2"), *ATOMIC)
    kx.apply(o.claim("slow"), "-n", "default", *ATOMIC)

    assert "BackoffLimitExceeded" in kx.apply(crashing(o.job("bad", ttlSecondsAfterFinished=0)), *ATOMIC, code=3).err
    for workload in (web, agent, database):
        ran = kx.apply(crashing(workload), "--wait", "--fail-fast", "--timeout", "60s", code=3)
        assert "CrashLoopBackOff" in ran.result["error"] and "timed out" not in ran.err
    # The Pods that crash are old ones now.
    kx.apply(web, agent, *ATOMIC, "--fail-fast")
    kx.delete(web, agent, database)
    eventually(lambda: len(kube.list(o.pod())) == 1)
