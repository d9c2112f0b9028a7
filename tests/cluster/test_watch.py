import signal
import subprocess

import pytest

import kapplyx
from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.running import PROGRAM

OURS = {"ours": "yes"}
EXPIRED = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired"}}


def ours(name):
    return o.config_map(name, labels=OURS)


def brief(events):
    return [(each["type"], each["name"], each["deleteStateUnknown"]) for each in events]


def start(kx, proxy, *args):
    process = kx.start("watch", "-o", "json", *args)
    eventually(proxy.watching)
    return process


def test_a_recreated_object_gets_past_the_generation_predicate(kube, proxy, kx):
    process = start(kx, proxy, "deploy", "--predicate", "generation")
    kube.create(o.deployment())
    kube.kubectl("label", "deployment/web", "a=b")
    kube.delete(o.deployment())
    kube.create(o.deployment())
    kube.patch(o.deployment(), {"spec": {"replicas": 2}})
    events = process.events(4)
    assert [each["type"] for each in events] == ["added", "deleted", "added", "modified"]
    assert not events[1]["deleteStateUnknown"] and events[0]["uid"] != events[2]["uid"]
    assert events[3]["object"]["spec"]["replicas"] == 2
    assert list(events[0]) == ["type", "apiVersion", "kind", "namespace", "name", "uid", "deleteStateUnknown", "object"]
    assert process.finish(signal.SIGINT).code == 130


@pytest.mark.parametrize("answer", [410, (200, {}, EXPIRED)], ids=["as a status", "in the stream"])
def test_deletes_made_in_a_gap_are_tombstones(kube, proxy, kx, answer):
    uids = {name: kube.create(ours(name))["metadata"]["uid"] for name in ("gone", "reborn", "same")}
    process = start(kx, proxy, "cm", "-l", "ours")

    def in_the_gap():
        kube.patch(ours("gone"), {"data": {"a": "never seen"}})
        kube.delete(ours("gone"))
        kube.delete(ours("reborn"))
        kube.create(ours("reborn"))
        return answer

    proxy.once(lambda each: each.is_watch, in_the_gap)
    proxy.cut_watches()
    process.events(6)
    kube.delete(ours("same"))
    events = process.events(7)[3:]
    assert brief(events) == [
        ("deleted", "gone", True),
        ("deleted", "reborn", True),
        ("added", "reborn", False),
        ("deleted", "same", False),
    ]
    assert [each["uid"] == uids[each["name"]] for each in events] == [True, True, False, True]
    assert events[0]["object"]["data"] == {"a": "1"}


def test_half_a_relist_makes_no_tombstones(kube, proxy, monkeypatch):
    monkeypatch.setattr("kapplyx.cluster.client.PAGE", 1)
    for name in "abc":
        kube.create(ours(name))
    stream = kapplyx.watch(kapplyx.connect(), "cm", selector=kapplyx.Selector.parse("ours"))
    assert [next(stream).ref.name for _ in range(3)] == ["a", "b", "c"]
    kube.delete(ours("a"))
    faults = ["watch", "continue"]
    proxy.inject(lambda each: faults.pop(0) and 410 if faults and faults[0] in each.query else None)
    first = next(stream)
    kube.create(ours("d"))
    assert [(each.type, each.ref.name) for each in (first, next(stream))] == [("deleted", "a"), ("added", "d")]
    assert faults == []


@pytest.mark.parametrize("fault", ["cut_watches", "mute_watches"])
def test_a_broken_or_silent_connection_resumes_without_a_relist(kube, proxy, kx, fault):
    kube.create(ours("a"))
    process = start(kx, proxy, "cm", "-l", "ours", "--request-timeout", "2s")
    getattr(proxy, fault)()
    kube.delete(ours("a"))
    assert brief(process.events(2)) == [("added", "a", False), ("deleted", "a", False)]
    requests = [each for each in proxy.log if each.path.endswith("/configmaps")]
    assert [each.is_watch for each in requests[:3]] == [False, True, True]
    assert requests[1].query["allowWatchBookmarks"] == "true"


def test_a_watch_that_is_refused_says_so(kube, kx):
    kube.grant("lister", ["list"])
    assert "cannot watch configmaps" in kx("watch", "cm", "--as", "lister", code=3).err
    assert "one kind" in kx("watch", "cm,svc", code=2).err


def test_secrets_are_masked_and_a_closed_pipe_ends_it(kube):
    kube.kubectl("apply", "-f", "-", stdin=o.secret(value="planted"))
    with subprocess.Popen([PROGRAM, "watch", "secrets", "-o", "json"], stdout=subprocess.PIPE, text=True) as process:
        line = process.stdout.readline()
        process.stdout.close()
        kube.delete(o.secret())
        assert process.wait(20) == 0
    assert '"password": "***"' in line and "planted" not in line
