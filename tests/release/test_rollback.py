"""--atomic."""

import signal

import pytest

from tests.support import kubelet
from tests.support import objects as o
from tests.support.admission import deny, mutate
from tests.support.kube import eventually
from tests.support.proxy import HANG, HANG_REPLY, LOSE_REPLY

NEW = o.config_map(data={"a": "2", "b": "new"})
SOON = ("--atomic", "--timeout", "3s")


def test_a_release_that_never_becomes_ready_is_undone(kube, kx):
    kx.apply(o.config_map(), o.secret("leaver"), "--set", "shop")
    before = kube.get(NEW)
    ran = kx.apply(NEW, o.deployment(), *SOON, "--set", "shop", "--prune", code=3)
    assert ran.actions == {"ConfigMap/settings": "rolled-back", "Deployment/web": "rolled-back"}
    assert "0 of 1 available" in ran.results[1]["error"]
    assert (o.content(kube.get(NEW)), kube.get(o.deployment())) == (o.content(before), None)
    assert kube.get(o.secret("leaver"))
    assert kx.apply(o.config_map()).result["action"] == "unchanged"


def test_a_release_that_becomes_ready_stays(kube, kx):
    process = kx.start("apply", NEW, o.deployment(), "--atomic", "-o", "json")
    kubelet.report(kube, kubelet.pods(kube, "web")[0], "Running")
    assert process.finish().json["summary"] == {"created": 2}


@pytest.mark.parametrize("spoiler", [o.service(ports=[{"port": 0}]), o.make("v1", "Typo", "a")])
def test_a_failed_dry_run_writes_nothing(kube, proxy, kx, spoiler):
    ran = kx.apply(NEW, spoiler, "--atomic", "--set", "shop", code=3)
    assert ran.json["summary"] == {"skipped": 1, "failed": 1}
    assert not [each for each in proxy.log if each.is_write]


def test_what_no_dry_run_could_check_is_undone_with_its_namespace_and_crd(kube, kx, unique):
    home = f"{unique}-new"
    given = [o.namespace(home), o.crd(unique), o.widget(unique), o.deployment(), o.service(), o.config_map("Bad")]
    ran = kx.apply(*given, "-n", home, "--atomic", "--set", "shop", code=3)
    assert ran.json["summary"] == {"rolled-back": 5, "failed": 1}, ran.err
    assert "deletionTimestamp" in kube.get(given[0])["metadata"]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupt_rolls_back(kube, kx, number, code):
    kx.apply(o.deployment())
    process = kx.start("apply", NEW, o.deployment(image="app:2"), "--atomic", "--set", "shop", "-o", "json")
    process.says("Waiting for")
    ran = process.finish(number)
    assert (ran.code, ran.json["summary"]) == (code, {"rolled-back": 2})
    kx.diff(o.deployment(), code=0)
    assert [each["metadata"]["name"] for each in kube.list(NEW)] == ["kube-root-ca.crt"]


def test_what_somebody_else_has_edited_is_left_alone_and_reported(kube, kx, unique):
    kx.apply(o.config_map())
    fresh = o.namespace(f"{unique}-new")
    process = kx.start("apply", fresh, NEW, o.secret(), o.service(), o.job(), "--atomic", "-o", "json")
    process.says("Waiting for")
    kube.patch(NEW, {"data": {"a": "hotfix"}}, by="kubectl-edit")
    kube.kubectl("annotate", "secret/login", "note=mine")
    kube.patch(o.service(), {"metadata": {"finalizers": ["example.com/routine"]}})
    kube.create(o.config_map("theirs", namespace=fresh["metadata"]["name"]))
    kubelet.finish(kube, o.job(), "Failed")
    ran = process.finish()
    assert [(each["action"], each["error"]) for each in ran.results[:4]] == [
        ("created", "not rolled back: it still holds configmap/theirs"),
        ("replaced", "not rolled back: somebody else has edited data.a"),
        ("created", "not rolled back: somebody else has edited metadata.annotations.note"),
        ("rolled-back", None),
    ]
    assert [each["warnings"] for each in ran.results[3:]] == [
        [],
        ["it is deleted, but whatever it did while it ran is not undone"],
    ]
    assert kube.get(NEW)["data"]["a"] == "hotfix" and kube.get(o.secret())


def test_a_persons_field_comes_back_and_is_still_drift(kube, proxy, kx):
    kx.apply(o.config_map())
    kube.kubectl("label", "configmap/settings", "by=hand")
    proxy.always(lambda each: each.method == "PUT" and each.is_write, LOSE_REPLY)
    assert kx.apply(NEW, o.deployment(), *SOON, code=3).json["summary"] == {"rolled-back": 2}
    assert kube.get(NEW)["metadata"]["labels"] == {"by": "hand"}
    assert kx.diff(o.config_map()).result["changes"][0]["path"] == ["metadata", "labels", "by"]


def test_a_recreate_cannot_be_undone(kube, kx):
    kx.apply(o.job())
    eventually(lambda: kube.list(o.pod()))
    error = kx.apply(o.job(image="app:2"), "--recreate", *SOON, code=3).result["error"]
    assert error.endswith("not rolled back: the old object was deleted, which cannot be undone")


def test_atomic_commits_what_its_dry_run_decided(kube, proxy, kx):
    kx.apply(o.config_map(), o.secret())
    proxy.log.clear()
    kx.apply(o.config_map(data={"a": "2"}), o.secret(), "--atomic")
    assert proxy.wire("settings") == [("GET", 200), ("PUT", 200)]
    assert proxy.wire("login") == [("GET", 200)]
    assert sum(each.method == "PUT" for each in proxy.log) == 2


def reading(name, image="app:1", **spec):
    return o.deployment(image=image, spec=spec, container={"envFrom": [{"configMapRef": {"name": name}}]})


def reads(kube):
    return kube.get(o.deployment())["spec"]["template"]["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"]


def test_a_controllers_annotation_and_an_autoscaler_do_not_block_it(kube, kx):
    kx.apply(o.config_map("old"), reading("old", replicas=1))
    process = kx.start("apply", o.config_map("new"), reading("new", replicas=2), "--atomic", "-o", "json")
    process.says("Waiting for")
    kube.patch(o.deployment(), {"metadata": {"annotations": {"example.com/endpoints": "[]"}}})
    kube.patch(o.config_map("new"), {"metadata": {"labels": {"example.com/seen": "yes"}}})
    kube.patch(o.deployment(), {"spec": {"replicas": 3}}, by="my-autoscaler", sub="scale")
    ran = process.finish(signal.SIGTERM)
    assert (ran.json["summary"], ran.json["rollback"]) == ({"rolled-back": 2}, "complete")
    live = kube.get(o.deployment())
    assert (reads(kube), live["spec"]["replicas"], kube.get(o.config_map("new"))) == ("old", 3, None)
    assert "example.com/endpoints" in live["metadata"]["annotations"]
    assert ran.err.splitlines()[-1] == "error: deployment.apps/web failed. The rollback is complete."


def test_what_an_object_that_stays_refers_to_stays_too(kube, kx):
    kx.apply(o.config_map("old"), reading("old"))
    process = kx.start("apply", o.config_map("new"), o.secret(), reading("new"), "--atomic", "-o", "json")
    process.says("Waiting for")
    kube.kubectl("set", "image", "deployment/web", "app=hotfix:1")
    ran = process.finish(signal.SIGTERM)
    assert (list(ran.actions.values()), ran.json["rollback"]) == (["created", "rolled-back", "failed"], "partial")
    assert ran.results[0]["error"] == "not rolled back: deployment.apps/web stays, and needs it"
    assert reads(kube) == "new" and kube.get(o.config_map("new"))
    assert ran.err.splitlines()[-1].endswith("The rollback is partial, and leaves configmap/new, deployment.apps/web.")


@pytest.mark.parametrize("fault", [HANG_REPLY, HANG])
def test_a_write_with_no_reply_is_read_and_undone_or_else_reported(kube, proxy, kx, monkeypatch, fault):
    monkeypatch.setattr("kapplyx.core.pool.GRACE", 0.2)
    monkeypatch.setattr("kapplyx.release.steps.restore.SETTLE", 0.2)
    kx.apply(o.config_map("old"), reading("old"))
    proxy.once(lambda each: each.is_write and "deployments" in each.path, fault)
    ran = kx.apply(o.config_map("new"), reading("new"), "--atomic", "--timeout", "2s", code=3)
    assert reads(kube) == "old"
    if fault == HANG_REPLY:
        assert (ran.json["rollback"], kube.get(o.config_map("new"))) == ("complete", None)
    else:
        assert ran.json["rollback"] == "partial" and "still may" in ran.results[1]["error"]
        assert kube.get(o.config_map("new"))


@pytest.mark.parametrize("change", ["a field is renamed", "a version is added", "another version is stored"])
def test_objects_read_as_before_whatever_happened_to_their_crd(kube, kx, unique, change):
    def schema(field):
        return {"type": "object", "properties": {field: {"type": "string"}}}

    old = o.crd(unique, spec=schema("old")), o.widget(unique, spec={"old": "precious"})
    kx.apply(*old)
    version = "v1" if change == "a field is renamed" else "v2"
    crd = o.crd(unique, spec=schema("new"), versions=sorted({"v1", version}))
    for each in crd["spec"]["versions"] if change == "another version is stored" else ():
        each["storage"] = not each["storage"]
    widgets = [o.widget(unique, name, version, {"new": "value"}) for name in ("one", "added")]
    process = kx.start("apply", crd, *widgets, o.deployment(), "--atomic", "-o", "json")
    process.says("Waiting for")
    ran = process.finish(signal.SIGTERM)
    assert [each["spec"] for each in kube.list(old[1])] == [{"old": "precious"}], ran.err
    if change == "another version is stored":
        assert ran.json["summary"] == {"replaced": 1, "rolled-back": 3} and "but v2" in ran.results[0]["error"]
    else:
        assert ran.json["summary"] == {"rolled-back": 4}
        kx.diff(*old, code=0)


def test_nothing_is_called_rolled_back_that_the_server_did_not_take_back(kube, webhook, kx):
    kx.apply(o.config_map())
    webhook.decide = lambda request: (
        request["name"] == "settings" and mutate({"op": "add", "path": "/data/a", "value": "2"})
    )
    ran = kx.apply(NEW, o.deployment(), "--atomic", "--timeout", "2s", code=3)
    assert (ran.results[0]["action"], ran.json["rollback"]) == ("replaced", "partial")
    assert "does not take back the old data.a" in ran.results[0]["error"]


def test_it_outlasts_an_outage(kube, proxy, kx, monkeypatch):
    monkeypatch.setattr("kapplyx.cluster.transport.ATTEMPTS", 2)
    kx.apply(o.config_map())
    refused = []

    def outage(each):
        if any(earlier.is_watch for earlier in proxy.log) and each.method != "POST" and len(refused) < 30:
            refused.append(each)
            return 502
        return None

    proxy.inject(outage)
    assert kx.apply(NEW, o.deployment(), "--atomic", "--timeout", "2s", code=3).json["rollback"] == "complete"
    assert len(refused) == 30 and kube.get(NEW)["data"] == {"a": "1"}


def test_the_last_line_goes_by_what_happened_and_not_by_a_servers_words(kube, webhook, kx):
    refusal = deny(403, "rolled back, but never to be applied")
    webhook.decide = lambda request: refusal if request["name"] == "login" and not request["dryRun"] else None
    ran = kx.apply(o.config_map(), o.secret(), "--atomic", code=3)
    assert ran.err.splitlines()[-1] == "error: secret/login failed. The rollback is complete."


@pytest.mark.parametrize("action", ["created", "replaced"])
def test_an_object_that_somebody_created_anew_is_not_undone(kube, proxy, kx, action):
    given, theirs = o.config_map(data={"a": "2"}), []

    def create_anew_and_refuse():
        copy = o.edited(kube.get(given), {"metadata": {"uid": None, "resourceVersion": None}})
        kube.delete(given)
        theirs.append(kube.create(copy))
        return 403

    if action == "replaced":
        kx.apply(o.config_map())
    proxy.once(lambda each: each.is_write and each.path.endswith("/deployments"), create_anew_and_refuse)
    ran = kx.apply(given, o.deployment(), "--atomic", code=3)
    assert [kube.get(given)] == theirs
    assert (ran.json["rollback"], ran.results[0]["action"]) == ("partial", action)
    assert ran.results[0]["error"] == "not rolled back: somebody else has created it anew"
