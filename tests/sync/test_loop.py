import json
import re
import signal
import tempfile
from pathlib import Path

import pytest
import urllib3

from kapplyx import load_manifests
from kapplyx.core.deadline import Deadline
from kapplyx.sandbox.plane import ControlPlane
from tests.support import kubelet
from tests.support import objects as o
from tests.support.kube import Kube, eventually
from tests.support.running import ROOT

SETTINGS = o.config_map()
PRUNE = ("--set", "shop", "--prune")


def start(kx, *args):
    process = kx.start("sync", "-o", "json", *args)
    process.says("Watching")
    return process


def actions(process):
    return [f"{line['name']} {line['action']}" for line in map(json.loads, process.out)]


def value(kube):
    return (kube.get(SETTINGS) or {"data": {}})["data"].get("a")


def await_passes(proxy, count):
    """Until that many more full passes have ended. Each starts by looking up the core kinds."""

    def started():
        return sum(each.path in ("/api/v1", "/apis/batch/v1") for each in proxy.log)

    before = started()
    eventually(lambda: started() > before + count)


def test_drift_and_deletion_are_repaired_from_the_cache_and_rest_is_silent(kube, proxy, kx):
    process = start(kx, SETTINGS, o.deployment(container={"resources": {"limits": {"cpu": 0.5}}}), o.service())

    def drift():
        """Once this is repaired, sync has dealt with all that happened before it."""
        count = len(process.out)
        kube.kubectl("annotate", "configmap/settings", "by=hand")
        process.events(count + 1)
        assert "by" not in kube.get(SETTINGS)["metadata"]["annotations"]

    eventually(lambda: proxy.watching() == 3 and kube.get(o.deployment())["status"].get("replicas"))
    process.events(3)
    drift()
    proxy.log.clear()
    kube.kubectl("delete", "configmap/settings", "--wait=false")
    process.events(5)
    kubelet.report(kube, kubelet.pods(kube, "web")[0], "Running")
    kube.create(o.config_map("not-ours"))
    eventually(lambda: kube.get(o.deployment())["status"].get("availableReplicas"))
    drift()
    assert [each.method for each in proxy.log] == ["POST", "PUT", "PUT"]
    assert process.finish(signal.SIGTERM, 5).code == 143
    assert actions(process)[3:] == ["settings replaced", "settings created", "settings replaced"]


def test_watches_are_renewed_only_with_a_pass_which_repairs_what_they_missed(kube, proxy, kx):
    start(kx, SETTINGS, "--interval", "3s", "--request-timeout", "1s")
    eventually(proxy.watching)
    assert int(proxy.log[-1].query["timeoutSeconds"]) > 1
    proxy.mute_watches()
    proxy.always(lambda each: each.is_watch, 500)
    kube.patch(SETTINGS, {"data": {"a": "drift"}}, by="kubectl-edit")
    eventually(lambda: value(kube) == "1" and not proxy.armed)


def test_edits_are_followed_and_only_they_are_applied(kube, proxy, kx):
    file = kx.write(SETTINGS, o.service(), o.secret(), name="in/app.yaml")
    process = start(kx, "-f", file.parent, *PRUNE)
    eventually(lambda: proxy.watching() == 3)
    proxy.log.clear()
    kx.write(o.config_map(data={"a": "2"}), o.service(), name="next").rename(file)
    process.says("pruned")
    assert actions(process)[3:] == ["settings replaced", "login pruned"]
    assert proxy.wire("web") == []


def test_a_config_map_volume_swap_is_followed(kube, kx):
    def publish(version):
        kx.write(o.config_map(data={"a": version}), name=f"..{version}/app.yaml")
        (kx.folder / "..data_tmp").symlink_to(f"..{version}")
        (kx.folder / "..data_tmp").rename(kx.folder / "..data")

    publish("1")
    (kx.folder / "app.yaml").symlink_to("..data/app.yaml")
    start(kx, "-R", "-f", kx.folder)
    publish("2")
    eventually(lambda: value(kube) == "2")


@pytest.mark.parametrize("content", ["a: b: c", "", "twin"])
def test_a_broken_or_empty_file_leaves_the_last_good_input_in_force(kube, proxy, kx, unique, content):
    kx.write(o.service(), name="in/other.yaml")
    file = kx.write(SETTINGS, name="in/app.yaml")
    process = start(kx, "-f", file.parent, *PRUNE, "--interval", "1s")
    twin = json.dumps(o.edited(o.service(type="NodePort"), {"metadata": {"namespace": unique}}))
    file.write_text(twin if content == "twin" else content)
    process.says("last good input stays in force")
    kube.delete(SETTINGS)
    eventually(lambda: value(kube) == "1")
    await_passes(proxy, 1)
    kx.write(o.config_map(data={"a": "2"}), name="in/app.yaml")
    eventually(lambda: value(kube) == "2")
    assert not [line for line in actions(process) if "pruned" in line]
    created, _, broken, *_ = process.events(3)
    assert list(broken) == list(created) and broken["action"] == "failed"
    assert {key for key, value in broken.items() if value} == {"time", "action", "source", "error"}
    assert broken["source"].startswith(str(file.parent))
    process.says(f"error: {broken['source']}: {broken['error']}")


def test_a_failed_object_is_retried_and_holds_up_no_other(kube, kx, unique):
    stuck = o.edited(o.secret(), {"metadata": {"finalizers": ["example.com/hold"]}})
    kube.create(stuck)
    kube.delete(stuck)
    process = start(kx, SETTINGS, o.secret(), o.widget(unique))
    assert value(kube) == "1"
    kube.patch(stuck, {"metadata": {"finalizers": None}})
    kube.define(o.crd(unique))
    eventually(lambda: {"login created", "one created"} <= set(actions(process)))


def test_it_backs_off_from_a_controller_that_fights(kube, kx):
    process = start(kx, SETTINGS)

    def fight():
        kube.patch(SETTINGS, {"data": {"a": "mine"}}, by="rival")
        return "".join(process.err).count("backing off") == 2

    eventually(fight)
    process.says("configmap/settings: rival keeps changing data.a back; backing off")
    assert len(actions(process)) <= 8
    eventually(lambda: value(kube) == "1")


@pytest.mark.parametrize("shape", [o.generated, dict], ids=["generated", "named"])
def test_a_job_that_the_cluster_removed_is_not_run_again(kube, proxy, kx, shape):
    process = start(kx, shape(o.job(ttlSecondsAfterFinished=0)), "--interval", "1s", *PRUNE)
    job = o.job(process.events(1)[0]["name"])
    kubelet.pods(kube, "migrate")
    kube.delete(job)
    uid = process.events(2)[1]["uid"]  # deleted before it finished, so it does come back
    eventually(lambda: [pod["metadata"]["ownerReferences"][0]["uid"] for pod in kube.list(o.pod())] == [uid])
    kubelet.finish(kube, job)
    eventually(lambda: not kube.get(job))
    await_passes(proxy, 2)
    assert (len(process.out), kube.list(job)) == (2, [])


def test_it_survives_a_restart_of_the_api_server(binaries, kx, use_config):
    with tempfile.TemporaryDirectory() as folder:
        plane = ControlPlane(Path(folder), binaries)
        try:
            plane.start(Deadline())
            kube = Kube(plane.kubeconfig)
            use_config(kube.config())
            process = kx.start("sync", SETTINGS)
            process.says("Watching")
            plane.stop("kube-apiserver")
            process.says("is broken")
            plane.start_server(Deadline())
            Kube(plane.kubeconfig).delete(SETTINGS)
            eventually(lambda: len(process.out) == 2)
            assert process.out[1].endswith("Z configmap/settings created (namespace default)\n")
        finally:
            plane.stop()


@pytest.mark.own_plane
def test_the_shipped_manifest_is_valid_and_its_role_is_enough(kube, kx, use_config):
    shipped = ROOT / "deploy/sync.yaml"
    assert kx.apply("--sandbox", "-f", shipped).json["summary"] == {"created": 4}
    shop = Kube(kube.kubeconfig, "shop")
    shop.create(o.namespace("shop", labels={"pod-security.kubernetes.io/warn": "restricted"}))
    assert "warning" not in kx("apply", "-f", shipped).err
    use_config(shop.config(user={"token": shop.kubectl("create", "token", "kapplyx-sync").strip()}))
    file = kx.write(SETTINGS, o.service(), o.deployment(), name="in/app.yaml")
    (container,) = load_manifests(shipped)[-1].body["spec"]["template"]["spec"]["containers"]
    here = {"/manifests": file.parent, f":{container['ports'][0]['containerPort']}": "127.0.0.1:0"}
    assert here.keys() <= set(container["args"])
    process = kx.start(*(here.get(arg, arg) for arg in container["args"]), "--history", "2")
    process.says("Watching")
    shop.delete(o.service())
    process.events(4)
    kx.write(o.config_map(data={"a": "2"}), o.service(), name="in/app.yaml")
    process.events(6)
    assert actions(process)[3:] == ["web created", "settings replaced", "web pruned"]
    kx.write(o.config_map(data={"a": "3"}), o.service(), name="in/app.yaml")
    process.events(7)
    address = re.search(r"health and metrics on (\S+)", "".join(process.err))[1]
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert urllib3.request("GET", f"http://{address}{container[probe]['httpGet']['path']}").status == 200
    assert not re.search("warning|error", process.finish(signal.SIGTERM).err)
    assert [(each["revision"], each["restorable"]) for each in kx.history("--set", "shop")] == [(2, True), (3, True)]
    assert len(shop.list(o.secret())) == 2
    assert "warning" not in kx("rollback", "--set", "shop").err
    assert value(shop) == "2"


SET = ("--set", "shop", "--prune")
PAUSE = {"metadata": {"annotations": {"kapplyx/paused": "true"}}}
RESUME = {"metadata": {"annotations": {"kapplyx/paused": None}}}


def test_a_paused_object_is_neither_repaired_nor_pruned_and_repairs_add_no_revision(kube, kx):
    path = kx.write(SETTINGS, o.secret())
    process = kx.start("sync", "-f", path, *SET)
    process.says("Watching")
    kube.patch(o.secret(), PAUSE, by="kubectl-annotate")
    kube.patch(SETTINGS, {**PAUSE, "data": {"a": "hotfix"}}, by="kubectl-edit")
    process.says(f"configmap/settings skipped (namespace {kube.namespace}): it is annotated kapplyx/paused")
    kx.write(SETTINGS, name=path.name)
    process.says("not deleted, because it is annotated kapplyx/paused")
    assert kube.get(SETTINGS)["data"] == {"a": "hotfix"} and kube.get(o.secret())
    kube.patch(SETTINGS, RESUME)
    process.says("configmap/settings replaced")
    assert kube.get(SETTINGS)["data"] == {"a": "1"}
    assert [(each["revision"], each["command"]) for each in kx.history(*SET[:2])] == [
        (1, "sync"),
        (2, "sync"),
    ]  # two inputs


def test_a_paused_set_is_left_alone_until_it_is_resumed(kube, kx):
    record = o.config_map("kapplyx.set.shop")
    process = kx.start("sync", SETTINGS, *SET)
    process.says("Watching")
    kube.patch(record, PAUSE)
    kube.delete(SETTINGS)
    process.says("The set shop is left alone")
    assert not kube.get(SETTINGS)
    kube.patch(record, RESUME)
    eventually(lambda: kube.get(SETTINGS))


def test_a_replica_whose_files_lag_does_not_undo_the_new_ones(kube, kx):
    paths = [kx.write(SETTINGS, o.secret(), name=f"{name}/app.yaml") for name in ("first", "second")]
    first, second = (kx.start("sync", "-f", path, *SET) for path in paths)
    first.says("Watching"), second.says("Watching")
    new = o.config_map(data={"a": "2"}), o.service()
    kx.write(*new, name="first/app.yaml")
    second.says("Another sync has applied newer files")
    first.says("secret/login pruned")
    kx.write(*new, name="second/app.yaml")
    first.finish(signal.SIGTERM)
    kube.delete(o.service())
    eventually(lambda: kube.get(o.service()))
    assert (kube.get(SETTINGS)["data"], kube.get(o.secret())) == ({"a": "2"}, None)
    assert "configmap/settings replaced" not in "".join(second.out)
