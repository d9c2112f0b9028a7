"""--atomic."""

import signal

import pytest

from tests.support import kubelet
from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.proxy import LOSE_REPLY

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
