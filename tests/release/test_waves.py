"""Waves, create-only, restart-on-change and --create-namespace."""

import json
import signal

from tests.support import kubelet
from tests.support import objects as o
from tests.support.kube import eventually

SET = ("--set", "shop", "--prune")
IDLE = {"replicas": 0}
READS = {"envFrom": [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "login"}}]}


def annotated(obj, key, value="true"):
    return o.edited(obj, {"metadata": {"annotations": {f"kapplyx/{key}": value}}})


def wave(number, obj):
    return annotated(obj, "wave", str(number))


def migration(image="app:1"):
    job = o.job(image=image)
    job["spec"]["template"]["spec"]["containers"][0]["envFrom"] = READS["envFrom"][:1]
    return wave(-1, job)


def stamp(kube, name="web"):
    return kube.get(o.deployment(name))["spec"]["template"]["metadata"].get("annotations")


def test_a_wave_is_ready_before_the_next_is_written_and_they_are_deleted_in_reverse(kube, proxy, kx):
    given = (wave(1, o.service()), o.deployment(), o.secret(), o.config_map(), migration(), *SET)
    assert kx("diff", *given, code=1).out.startswith("configmap/settings created (wave -1, dry run)")
    process = kx.start("apply", *given, "-o", "json")
    process.says("Waiting for job")
    assert kube.get(o.config_map()) and not kube.get(o.secret()) and not kube.get(o.deployment())
    kubelet.finish(kube, o.job())
    process.says("Waiting for deployment")
    assert not kube.get(o.service())
    kubelet.report(kube, kubelet.pods(kube, "web")[0], "Running")
    assert [each["wave"] for each in process.finish().results] == [-1, -1, 0, 0, 1]
    deleted = [each["kind"] for each in kx.delete(*SET[:2]).results]
    assert (deleted[:2], deleted[-1]) == (["Service", "Deployment"], "Job")


def test_a_failed_wave_leaves_the_later_ones_untouched_and_atomic_undoes_the_earlier(kube, kx):
    kx.apply(o.config_map(), o.deployment(spec=IDLE))
    before = kube.get(o.deployment())["metadata"]["generation"]
    new = o.config_map(data={"a": "2"}), migration(), o.deployment(image="app:2", spec=IDLE)
    process = kx.start("apply", *new, "--atomic", "-o", "json")
    kubelet.finish(kube, o.job(), "Failed")
    ran = process.finish()
    assert (ran.code, list(ran.actions.values())) == (3, ["rolled-back", "rolled-back", "skipped"])
    assert (kube.get(o.deployment())["metadata"]["generation"], kube.get(o.config_map())["data"]) == (
        before,
        {"a": "1"},
    )


def test_a_need_in_a_later_wave_is_refused(kube, proxy, kx):
    ran = kx.apply(wave(0, o.config_map()), migration(), code=2)
    assert "configmap/settings is in wave 0, but job.batch/migrate needs it in wave -1" in ran.err
    assert "is not understood" in kx.apply(wave("first", o.secret()), code=2).err and not proxy.writes()


def test_sync_follows_waves(kube, kx):
    process = kx.start("sync", o.service(), o.config_map(), migration())
    process.says("Waiting for job")
    assert not kube.get(o.service())
    kubelet.finish(kube, o.job())
    eventually(lambda: kube.get(o.service()))


def test_a_webhook_of_the_same_input_is_given_time_and_being_early_is_a_warning(kube, proxy, kx, unique, monkeypatch):
    monkeypatch.setattr("kapplyx.cluster.transport.ATTEMPTS", 1)
    webhook = o.webhook(unique)
    rule = {
        "apiGroups": [f"{unique}.example.com"],
        "apiVersions": ["*"],
        "operations": ["CREATE"],
        "resources": ["widgets"],
    }
    webhook["webhooks"][0] |= {"rules": [rule], "failurePolicy": "Ignore"}
    assert "before the webhook check.example.com" in kx.diff(o.crd(unique), o.widget(unique), webhook).err
    refusals = [
        (500, {}, {"message": 'Internal error occurred: failed calling webhook "check.example.com": refused'})
    ] * 3
    proxy.inject(lambda each: refusals.pop() if refusals and each.is_write and "/widgets" in each.path else None)
    ran = kx.apply(o.crd(unique), wave(1, o.widget(unique)), webhook)
    assert ran.json["summary"] == {"created": 3} and "warning" not in ran.err and not refusals


def test_create_only_by_the_manifest_or_on_the_live_object(kube, proxy, kx):
    kx.apply(annotated(o.secret("stated"), "create-only"), o.secret("by-hand"))
    kube.kubectl("annotate", "secret/by-hand", "kapplyx/create-only=true")
    again = annotated(o.secret("stated", "other"), "create-only"), o.secret("by-hand", "other")
    assert kx.apply(*again, *SET).json["summary"] == {"replaced": 2}  # they only join the set
    proxy.log.clear()
    assert kx.apply(*again, *SET, "--exact").json["summary"] == {"unchanged": 2} and not proxy.writes()
    assert {kube.get(each)["data"]["password"] for each in again} == {"Zmlyc3QtcGFzc3dvcmQ="}
    assert kx.delete(*SET[:2]).json["summary"] == {"deleted": 2}


def test_a_change_restarts_exactly_the_annotated_workloads_that_read_it(kube, kx):
    web = annotated(o.deployment(spec=IDLE, container=READS), "restart-on-change")
    others = (
        o.deployment("plain", spec=IDLE, container=READS),
        annotated(o.deployment("other", spec=IDLE), "restart-on-change"),
    )
    created = kx.apply(o.config_map(), o.secret(), web, *others, *SET)
    first = stamp(kube)
    assert first["kapplyx/config-version"] not in created.out  # which has the Secret's uid
    for configuration in (
        (o.config_map(data={"a": "2"}), o.secret()),
        (o.config_map(data={"a": "2"}), o.secret(value="2")),
    ):
        given = (*configuration, web, *others, *SET)
        foretold, ran = kx.diff(*given), kx.apply(*given, "--atomic")
        assert foretold.results[2]["changes"] == ran.results[2]["changes"] != []
        assert [each["action"] for each in ran.results[2:]] == ["replaced", "unchanged", "unchanged"]
        assert kx.apply(*given).json["summary"] == {"unchanged": 5}
    kx("rollback", *SET[:2], "--to", "1")
    assert stamp(kube) == first and stamp(kube, "plain") is None
    # The same value under another uid gives another stamp, so the stamp alone confirms no guess.
    kube.delete(o.secret())
    kx.apply(o.config_map(), o.secret(), web, *others, *SET)
    assert stamp(kube) != first


def test_a_create_only_secret_restarts_nothing_and_sync_restarts_on_an_edit(kube, kx):
    web = annotated(o.deployment(spec=IDLE, container=READS), "restart-on-change")
    kx.apply(o.config_map(), annotated(o.secret(), "create-only"), web)
    random = annotated(o.secret(value="random"), "create-only")
    kx.diff(o.config_map(), random, web, code=0)
    path = kx.write(o.config_map(), random, web)
    process = kx.start("sync", "-f", path, "-o", "json")
    process.says("Watching")
    kx.write(o.config_map(data={"a": "2"}), random, web, name=path.name)
    assert [each["kind"] for each in process.events(2)] == ["ConfigMap", "Deployment"]
    assert "config-version" in json.dumps(process.events(2)[1]["changes"]) and process.finish(signal.SIGTERM)


def test_create_namespace(kube, kx, unique):
    home = f"{unique}-new"
    given = (o.config_map(), "-n", home, *SET, "--create-namespace")
    assert (
        kx.diff(*given).actions
        == kx.apply(*given).actions
        == {f"Namespace/{home}": "created", "ConfigMap/settings": "created"}
    )
    assert kx.apply(*given).actions == {"ConfigMap/settings": "unchanged"}
    assert kx.delete(*SET[:2], "-n", home).json["summary"] == {"deleted": 1}
    assert "deletionTimestamp" not in kube.get(o.namespace(home))["metadata"]


def test_helms_set_is_explained(kx):
    assert "not Helm's --set" in kx.apply(o.secret(), "--set", "image.tag=2", "--set", "a=b", code=2).err


def test_sync_does_not_get_past_a_failed_wave_by_repairing(kube, kx):
    kx.apply(o.service())
    path = kx.write(o.config_map(), o.service())
    process = kx.start("sync", "-f", path)
    process.says("Watching")
    kx.write(o.config_map(), migration(), o.service(ports=[{"port": 81}]), name=path.name)
    kubelet.finish(kube, o.job(), "Failed")
    process.says("service/web skipped")
    kube.patch(o.service(), {"metadata": {"labels": {"drift": "yes"}}}, by="kubectl-label")
    eventually(lambda: "".join(process.out).count("service/web skipped") >= 3)
    assert kube.get(o.service())["spec"]["ports"][0]["port"] == 80
