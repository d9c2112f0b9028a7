"""Exit 0 means that our version is there and works, and an undo ends in a working app."""

import signal
import time

import pytest

from tests.support import kubelet
from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.running import PROGRAM, Process

SET = ("--set", "shop")
GATE = o.config_map("gate", annotations={"kapplyx/ready-when": "data.a=open", "kapplyx/wave": "1"})
CRASH = {"spec": {"template": {"metadata": {"annotations": {"kapplyx/simulate": "crash"}}}}}

READS = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
PROBED = {"readinessProbe": {"exec": {"command": ["true"]}}}
LOOPING = kubelet.container({"waiting": {"reason": "CrashLoopBackOff"}}, 3, {"exitCode": 1, "reason": "Error"})


def run(kube, pod, restarts=0):
    last = {"exitCode": 1, "reason": "Error"} if restarts else None
    kubelet.report(kube, pod, "Running", containerStatuses=kubelet.container({"running": {}}, restarts, last, True))


def pod_of(kube, image):
    return eventually(
        lambda: [each for each in kubelet.pods(kube, "db") if each["spec"]["containers"][0]["image"] == image]
    )[0]


def open_gate(kube):
    kube.patch(GATE, {"data": {"a": "open"}}, by="kubectl-patch")


def test_a_restart_soon_after_the_start_fails_the_release_before_its_post_hooks(kube, kx):
    hook = o.secret(annotations={"helm.sh/hook": "post-install"})
    process = kx.start("apply", o.deployment(), hook, "--atomic", "--stable-for", "60s", "-o", "json")
    run(kube, pod := kubelet.pods(kube, "web")[0])
    process.says("stay ready for 60s")
    run(kube, pod, restarts=1)
    ran = process.finish(seconds=30)
    assert (ran.code, ran.actions) == (3, {"Deployment/web": "rolled-back", "Secret/login": "skipped"})
    assert "container app restarted after Error (exit code 1)" in ran.results[0]["error"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [(["--stable-for=1s"], "stay ready for 1s"), (["--stable-for=1h", "--timeout=8s"], "cuts --stable-for short")],
)
def test_a_pod_that_stays_ready_passes_and_the_next_run_does_not_wait(kube, proxy, kx, flags, said):
    kx.apply(o.secret(), *SET)
    process = kx.start("apply", o.deployment(), *SET, "--prune", *flags)
    run(kube, kubelet.pods(kube, "web")[0])
    ran = process.finish()
    assert ran.code == 0 and said in ran.err and not kube.get(o.secret())
    proxy.log.clear()
    kx.apply(o.deployment(), *SET, "--prune", *flags)
    assert not [each for each in proxy.log if each.path.endswith("/pods")]


def test_a_crash_that_the_workloads_status_does_not_show_yet_is_not_missed(kube, proxy, kx):
    """The Pod crashes before kapplyx has seen it ready, and for a while the Deployment reads as it did before that."""
    kx.apply(o.deployment(), *SET, "--wait", "--timeout=2s", code=3)  # so that the next run counts the Pod as new
    run(kube, pod := kubelet.pods(kube, "web")[0])
    available = eventually(lambda: (live := kube.get(o.deployment()))["status"].get("availableReplicas") and live)
    kubelet.report(kube, pod, "Pending")
    listed = {"kind": "DeploymentList", "apiVersion": "apps/v1", "metadata": {}, "items": [available]}
    behind = {"deployments": (200, {}, listed), "web": (200, {}, available)}
    proxy.inject(lambda each: behind.get(each.path.rpartition("/")[2]) if each.method == "GET" else None)
    process = kx.start("apply", o.deployment(), *SET, "--stable-for=3s", "--timeout=8s")
    process.says("stay ready for 3s")
    proxy.heal()
    ran = process.finish()
    assert ran.code == 3 and "0 of 1 available" in ran.err


@pytest.mark.parametrize(("flag", "container"), [("--atomic", PROBED), ("--wait", None)])
def test_by_default_a_new_pod_has_to_stay_ready_for_ten_seconds(kube, kx, flag, container):
    kx.started.append(
        process := Process([PROGRAM, "apply", flag, "-f", str(kx.write(o.deployment(container=container)))])
    )
    run(kube, pod := kubelet.pods(kube, "web")[0])
    process.says("stay ready for 10s")
    run(kube, pod, restarts=1)
    assert process.finish(seconds=30).code == 3


def test_a_restart_that_a_dead_watch_has_not_told_of_fails_the_release(kube, proxy, kx):
    process = kx.start("apply", o.deployment(), "--stable-for=3s")
    run(kube, pod := kubelet.pods(kube, "web")[0])
    process.says("stay ready for 3s")
    eventually(lambda: proxy.watching() == 2)
    time.sleep(0.5)  # for the news that the Pod is ready
    proxy.mute_watches()
    ended = {"exitCode": 1, "reason": "Error", "finishedAt": "2020-01-01T00:00:01Z"}
    kubelet.report(kube, pod, "Running", containerStatuses=kubelet.container({"running": {}}, 1, ended, True))
    ran = process.finish(seconds=30)
    assert ran.code == 3 and "restarted after Error" in ran.err


def test_an_old_pod_that_flaps_does_not_fail_the_release_that_mends_it(kube, kx):
    kx.apply(o.deployment())
    old = kubelet.pods(kube, "web")[0]
    process = kx.start("apply", o.deployment(image="app:2"), "--stable-for=1s")
    process.says("Waiting for deployment")
    (new,) = (each for each in kubelet.pods(kube, "web", 2) if each["metadata"]["uid"] != old["metadata"]["uid"])
    run(kube, old)
    kubelet.report(kube, old, "Pending", containerStatuses=LOOPING)
    time.sleep(1.5)  # for a look at its Pods
    kubelet.report(kube, new, "Running")
    assert process.finish(seconds=30).code == 0


def test_the_wait_and_the_verdict_share_one_watch_for_each_kind(kube, proxy, kx):
    process = kx.start("apply", *(o.deployment(f"web{number}") for number in range(12)), "--stable-for=1s")
    process.says("Waiting for deployment")
    for number in range(12):
        run(kube, kubelet.pods(kube, f"web{number}")[0])
    assert process.finish(seconds=30).code == 0
    assert sorted(each.path.rpartition("/")[2] for each in proxy.log if each.is_watch) == ["deployments", "pods"]
    assert sum(each.path.endswith("/pods") and not each.is_watch for each in proxy.log) <= 3


@pytest.mark.parametrize("replicas", [1, 2])
def test_without_the_right_to_list_pods_the_workloads_status_decides(kube, kx, replicas):
    kube.grant("deployer", ["*"], ["deployments"])
    process = kx.start("apply", o.deployment(), "--stable-for=60s", "--as", "deployer")
    run(kube, pod := kubelet.pods(kube, "web")[0])
    process.says("Pods cannot be listed")
    kube.patch(o.deployment(), {"spec": {"replicas": replicas}}, sub="scale")
    eventually(lambda: kube.get(o.deployment())["status"].get("updatedReplicas") == replicas)
    kubelet.report(kube, pod, "Pending")
    assert f"did not stay ready for 60s: 0 of {replicas} available" in process.finish(seconds=30).err


@pytest.mark.parametrize("writes", [True, False])
def test_an_edit_of_our_version_during_the_wait_fails_it_and_says_who(kube, kx, writes):
    kx.apply(o.deployment(image="app:0" if writes else "app:1"))
    process = kx.start("apply", o.deployment(), "--wait")
    process.says("Waiting for")
    kube.kubectl("set", "image", "deployment/web", "app=app:9")
    ran = process.finish(seconds=30)
    assert (
        ran.code == 3 and "kubectl-set changed spec.template.spec.containers[name=app].image during the wait" in ran.err
    )


@pytest.mark.parametrize(
    ("meanwhile", "error"),
    [
        (["delete", "configmap/settings"], "it was deleted during the wait"),
        (["patch", "configmap/settings", "-p", '{"data": {"a": "2"}}'], "kubectl-patch changed data.a"),
        (["patch", "configmap/settings", "-p", '{"data": {"a": null}}'], "somebody changed data.a"),
        (["label", "configmap/settings", "by=hand"], None),
        (["scale", "deployment/web", "--replicas=1"], None),
    ],
)
def test_earlier_waves_are_looked_at_again(kube, kx, meanwhile, error):
    process = kx.start("apply", o.config_map(), o.deployment(spec={"replicas": 0}), GATE, "--wait")
    process.says("Waiting for configmap/gate")
    kube.kubectl(*meanwhile)
    open_gate(kube)
    if meanwhile[0] == "scale":
        process.says("deployment.apps/web: 0 of 1")
        run(kube, kubelet.pods(kube, "web")[0])
    ran = process.finish(seconds=30)
    assert ran.code == (3 if error else 0) and (error or "") in ran.err


def test_an_edit_of_one_of_two_mounts_of_a_volume_is_seen(kube, kx):
    mounts = [{"name": "v", "mountPath": "/a"}, {"name": "v", "mountPath": "/b", "subPath": "ours"}]
    web = o.deployment(spec={"replicas": 0}, container={"volumeMounts": mounts}, volumes=[{"name": "v"}])
    process = kx.start("apply", web, GATE, "--wait")
    process.says("Waiting for configmap/gate")
    edit = o.pod_spec(container={"volumeMounts": [{"mountPath": "/b", "subPath": "theirs"}]})
    kube.patch(web, {"spec": {"template": {"spec": edit}}}, by="kubectl-edit", strategic=True)
    open_gate(kube)
    ran = process.finish(seconds=30)
    assert ran.code == 3 and "volumeMounts[mountPath=/b].subPath during the wait" in ran.err


def test_a_failed_hook_that_no_record_tells_of_is_run_again(kube, kx):
    hook = o.annotated(o.job(), {"helm.sh/hook": "post-upgrade"})
    kx.apply(o.secret(), hook, *SET)
    kube.create(hook)
    kubelet.finish(kube, hook, "Failed")
    assert kx.diff(o.secret(), hook, *SET).actions["Job/migrate"] == "created"


def test_the_undo_says_when_what_it_restored_is_not_ready(kube, kx, monkeypatch):
    monkeypatch.setattr("kapplyx.release.steps.undo.LEAST_TIME", 0)
    web = o.deployment(spec={"strategy": {"type": "Recreate"}})
    kx.apply(web)
    run(kube, kubelet.pods(kube, "web")[0])
    kx.apply(web, "--wait")
    ran = kx.apply(
        o.deployment(image="app:2", spec={"strategy": {"type": "Recreate"}}), "--atomic", "--timeout", "3s", code=3
    )
    assert (ran.json["rollback"], ran.json["rollbackReady"]) == ("complete", False)
    assert ran.err.endswith("complete, but deployment.apps/web has not become ready again.\n")


@pytest.mark.own_plane(nodes=1)
def test_a_stateful_set_gets_off_a_broken_template(kube, kx):
    good = o.deployment("db", "StatefulSet", {"replicas": 2})
    bad = o.edited(good, CRASH)
    kx.apply(good, "--wait")
    ran = kx.apply(bad, "--atomic", "--fail-fast", code=3)
    assert ran.json["rollbackReady"] is True and "Deleted pod/db-1" in ran.err
    kx.apply(bad, "--wait", "--fail-fast", code=3)
    kube.grant("narrow", ["get", "list", "watch", "create", "update"])
    process = kx.start("apply", good, "--wait", "--as", "narrow")
    process.says(f"To go on, run: kubectl delete pod -n {kube.namespace} db-1")
    process.popen.kill()
    assert (
        "Deleted pod/db-1"
        in kx.apply(o.edited(good, {"spec": {"template": {"metadata": {"labels": {"v": "3"}}}}}), "--wait").err
    )


def test_a_crd_with_annotations_is_established(kube, kx, unique):
    crd = o.annotated(o.crd(unique), {"example.com/version": "1"})
    assert kx.apply(crd, o.widget(unique)).json["summary"] == {"created": 2}


def test_a_retry_has_to_stay_ready_too(kube, kx):
    for restarts in (0, 1):
        process = kx.start("apply", o.deployment(), *SET, "--stable-for=60s")
        run(kube, pod := kubelet.pods(kube, "web")[0], restarts)
        process.says("stay ready for 60s")
        run(kube, pod, restarts + 1)
        assert process.finish().code == 3


def test_a_retry_that_only_sat_out_stable_for_prunes_nothing_of_a_newer_run(kube, proxy, kx):
    given = (o.deployment(), *SET, "--prune")
    kx.apply(*given, "--wait", "--timeout=2s", code=3)
    run(kube, kubelet.pods(kube, "web")[0])
    eventually(lambda: kube.get(o.deployment())["status"].get("availableReplicas"))
    proxy.once(
        lambda each: each.path.endswith("/pods"), lambda: kx.start("apply", o.secret(), *given).finish() and None
    )
    ran = kx.start("apply", *given, "--stable-for=1s").finish()
    assert kube.get(o.secret())
    assert ran.code == 3 and "another run has changed the set" in ran.err


def test_an_undo_for_another_object_leaves_a_slow_pod_of_a_statefulset(kube, proxy, kx):
    old, new = (o.deployment("db", "StatefulSet", image=image) for image in ("app:1", "app:2"))
    process = kx.start("apply", old, "--wait")
    run(kube, pod_of(kube, "app:1"))
    process.finish()
    process = kx.start("apply", new, o.job(), "--atomic")
    kubelet.report(kube, pod_of(kube, "app:2"), "Pending", containerStatuses=kubelet.container({"running": {}}))
    kubelet.finish(kube, o.job(), "Failed")
    process.says("Rolling back")
    eventually(
        lambda: any("Waiting for statefulset" in line for line in "".join(process.err).split("Rolling back")[1:])
    )
    time.sleep(2.5)  # for two looks at its Pods
    assert not any(each.method == "DELETE" and "/pods/" in each.path for each in proxy.log)


def test_a_pod_that_comes_back_on_the_old_template_is_deleted_only_once(kube, kx):
    """With no `rollingUpdate`, the controller makes a Pod from the old template while a later one still has that."""

    def database(image):
        return o.deployment(
            "db", "StatefulSet", {"replicas": 2, "updateStrategy": {"type": "RollingUpdate"}}, image=image
        )

    kx.apply(database("app:1"))
    run(kube, first := kubelet.pods(kube, "db")[0])
    run(kube, kubelet.pods(kube, "db", 2)[1])
    kubelet.report(kube, first, "Pending", containerStatuses=LOOPING)
    eventually(lambda: kube.get(database("app:1"))["status"].get("currentReplicas") == 2)
    process = kx.start("apply", database("app:2"), "--wait")
    process.says("Deleted pod/db-0")
    kubelet.report(kube, again := kubelet.pods(kube, "db", 2)[0], "Pending", containerStatuses=LOOPING)
    process.says("it has come back on that template once already")
    assert kube.get(o.pod("db-0"))["metadata"]["uid"] == again["metadata"]["uid"]


def test_the_whole_release_is_looked_at_again_after_a_second_wait(kube, kx):
    process = kx.start("apply", o.config_map(), o.deployment(spec={"replicas": 0}), GATE, "--wait")
    process.says("Waiting for configmap/gate")
    kube.kubectl("scale", "deployment/web", "--replicas=1")
    open_gate(kube)
    process.says("deployment.apps/web: 0 of 1")
    kube.delete(o.config_map())
    run(kube, kubelet.pods(kube, "web")[0])
    ran = process.finish(seconds=30)
    assert ran.code == 3 and "it was deleted during the wait" in ran.err


@pytest.mark.parametrize(
    ("meanwhile", "code"),
    [(["set", "image", "deployment/web", "app=app:0"], 3), (["patch", "cm/settings", "-p", '{"data": {"a": "2"}}'], 0)],
    ids=["a workload is put back", "the hook patches something else"],
)
def test_workloads_are_looked_at_again_after_the_post_hooks(kube, kx, meanwhile, code):
    hook = o.annotated(o.job(), {"helm.sh/hook": "post-install"})
    process = kx.start("apply", o.config_map(), o.deployment(spec={"replicas": 0}), hook, "--wait")
    process.says("Running the post-install hook")
    kube.kubectl(*meanwhile)
    kubelet.finish(kube, hook)
    assert process.finish(seconds=30).code == code


def test_an_undo_that_was_not_awaited_is_not_called_ready(kube, kx):
    kx.apply(o.deployment())
    ran = kx.apply(o.deployment(image="app:2"), "--atomic", "--timeout=2s", code=3)
    assert (ran.json["rollback"], ran.json["rollbackReady"]) == ("complete", None)


def test_a_partial_undo_is_not_called_ready(kube, kx):
    process = kx.start("apply", o.config_map(), GATE, "--atomic", "-o", "json")
    process.says("Waiting for configmap/gate")
    kube.patch(o.config_map(), {"data": {"a": "by hand"}}, by="kubectl-edit")
    ran = process.finish(signal.SIGTERM)
    assert (ran.json["rollback"], ran.json["rollbackReady"]) == ("partial", None)


@pytest.mark.parametrize("wave", ["0", "2"], ids=["tried", "skipped"])
def test_an_unchanged_workload_is_awaited_once_its_configuration_is_back(kube, kx, wave):
    web = o.annotated(o.deployment(container=READS), {"kapplyx/wave": wave})
    process = kx.start("apply", o.config_map(), web, "--wait")
    run(kube, pod := kubelet.pods(kube, "web")[0])
    process.finish()
    gate = o.annotated(o.job(), {"kapplyx/wave": "1"})
    process = kx.start("apply", o.config_map(data={"a": "bad"}), web, gate, "--atomic", "-o", "json")
    process.says("Waiting for job")
    kubelet.report(kube, pod, "Pending", containerStatuses=LOOPING)
    kubelet.finish(kube, gate, "Failed")
    process.says("Waiting for deployment.apps/web: 0 of 1")
    run(kube, pod, restarts=4)
    assert process.finish(seconds=30).json["rollbackReady"] is True


def test_the_undo_frees_a_stateful_set_that_was_only_partly_ready(kube, kx):
    old, new = (o.deployment("db", "StatefulSet", {"replicas": 2}, image=image) for image in ("app:1", "app:2"))
    kx.apply(old)
    run(kube, kubelet.pods(kube, "db")[0])
    slow = kubelet.pods(kube, "db", 2)[1]
    eventually(lambda: kube.get(old)["status"].get("readyReplicas"))
    process = kx.start("apply", new, "--atomic", "--fail-fast", "-o", "json")
    process.says("Waiting for statefulset")
    run(kube, slow)
    kubelet.report(kube, pod_of(kube, "app:2"), "Pending", containerStatuses=LOOPING)
    process.says("Deleted pod/db-1")
    run(kube, kubelet.pods(kube, "db", 2)[1])
    assert process.finish(seconds=30).json["rollbackReady"] is True


def test_fail_fast_gives_an_old_pod_time_to_pick_up_mended_configuration(kube, kx):
    kx.apply(o.config_map(data={"a": "bad"}), o.deployment())
    kubelet.report(kube, pod := kubelet.pods(kube, "web")[0], "Pending", containerStatuses=LOOPING)
    process = kx.start("apply", o.config_map(), o.labelled(o.deployment(), chart="2"), "--atomic", "--fail-fast")
    process.says("CrashLoopBackOff")
    run(kube, pod, restarts=4)
    assert process.finish(seconds=30).code == 0


@pytest.mark.parametrize(("stable_for", "code"), [("60s", 3), ("100ms", 0)], ids=["within the time", "after it"])
def test_the_pods_of_an_earlier_wave_are_watched_while_a_later_one_is_awaited(kube, kx, stable_for, code):
    process = kx.start("apply", o.deployment(), GATE, f"--stable-for={stable_for}", "--timeout=100s")
    run(kube, pod := kubelet.pods(kube, "web")[0])
    process.says("Waiting for configmap/gate")
    time.sleep(1)  # the shorter time is over by then
    run(kube, pod, restarts=1)
    if not code:  # a relapse ends the wait by itself
        open_gate(kube)
    ran = process.finish(seconds=30)
    assert ran.code == code and ("restarted after Error" in ran.err) == bool(code)


def test_without_the_right_to_list_pods_scaling_up_is_no_failure(kube, kx):
    kube.grant("deployer", ["*"], ["deployments"])
    process = kx.start("apply", o.deployment(), "--stable-for=3s", "--as", "deployer")
    run(kube, kubelet.pods(kube, "web")[0])
    process.says("Pods cannot be listed")
    kube.patch(o.deployment(), {"spec": {"replicas": 2}}, sub="scale")
    process.says("1 of 2 available")
    for pod in kubelet.pods(kube, "web", 2):
        run(kube, pod)
    assert process.finish(seconds=30).code == 0


def test_a_replication_controller_is_awaited(kube, kx):
    spec = {"selector": {"app": "web"}, "template": o.deployment()["spec"]["template"]}
    process = kx.start("apply", o.make("v1", "ReplicationController", "web", spec=spec), "--wait", "--fail-fast")
    kubelet.report(kube, kubelet.pods(kube, "web")[0], "Pending", containerStatuses=LOOPING)
    ran = process.finish(seconds=30)
    assert ran.code == 3 and "CrashLoopBackOff" in ran.err


def test_the_undo_is_not_called_ready_if_a_user_of_its_configuration_has_gone(kube, kx):
    kx.apply(o.config_map(), web := o.deployment(container=READS, spec={"replicas": 0}), "--wait")
    process = kx.start("apply", o.config_map(data={"a": "2"}), web, GATE, "--atomic", "-o", "json")
    process.says("Waiting for configmap/gate")
    kube.delete(web)
    open_gate(kube)
    assert process.finish(seconds=30).json["rollbackReady"] is False


@pytest.mark.parametrize(
    ("method", "name", "value", "says"),
    [("PUT", "settings", "1", "The rollback is complete"), ("DELETE", "old", "2", "nothing is rolled back")],
)
def test_a_signal_during_the_last_write_undoes_it_or_says_that_it_stays(kube, proxy, kx, method, name, value, says):
    def interrupt():
        process.popen.send_signal(signal.SIGTERM)
        time.sleep(0.2)

    kx.apply(o.config_map(data={"a": "1"}), o.config_map("old"), *SET)
    proxy.once(lambda each: each.is_write and each.method == method and each.path.endswith(f"/{name}"), interrupt)
    process = kx.start("apply", o.config_map(data={"a": "2"}), *SET, "--prune", "--atomic")
    ran = process.finish()
    assert (ran.code, kube.get(o.config_map())["data"]["a"]) == (143, value) and says in ran.err
