"""Runs on one set take turns."""

import json
import signal

import pytest

from tests.support import kubelet
from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.proxy import HANG, LOSE_REPLY

SET = ("--set", "shop")
PRUNE = (*SET, "--prune")
RECORD = o.config_map("kapplyx.set.shop")


def names(kube):
    return {each["metadata"]["name"] for each in kube.list(RECORD)} - {"kube-root-ca.crt", "kapplyx.set.shop"}


def holding(kx, *given, **options):
    """A run that holds the lock for as long as its Deployment is not ready."""
    process = kx.start("apply", *given, o.deployment(), *PRUNE, "--atomic", "-o", "json", **options)
    process.says("Waiting for deployment")
    return process


def test_a_newer_run_waits_for_an_older_one_that_outlasts_its_lease(kube, kx):
    older = holding(kx, o.config_map("old"), lease=1.5)
    newer = kx.start("apply", o.config_map("new"), *PRUNE)
    newer.says("Waiting for the set shop, held by admin (apply on ")
    renewals = set()
    eventually(lambda: renewals.add(kube.get(RECORD)["data"]["lock"]) or len(renewals) > 8)
    assert names(kube) == {"old"}
    kubelet.report(kube, kubelet.pods(kube, "web")[0], "Running")
    assert (older.finish().code, newer.finish().code, names(kube)) == (0, 0, {"new"})
    assert "lock" not in kube.get(RECORD)["data"]


def test_while_it_is_held_writers_time_out_and_readers_do_not_wait(kube, proxy, kx):
    kx.apply(o.config_map(), *SET)
    holding(kx, o.config_map())
    proxy.log.clear()
    for command in (("apply", o.secret()), ("delete",), ("rollback",)):
        ran = kx(*command, *SET, "--timeout", "0.3s", "-o", "json", code=3)
        assert "timed out after 0.3s: the set shop is held by admin" in ran.result["error"]
    kx.diff(o.secret(), *PRUNE)
    kx("rollback", *SET, "--dry-run")
    status = kx("status", *SET, "-o", "json", code=3).json
    assert (status["lock"]["user"], status["revision"]["status"]) == ("admin", "running")
    assert not [each for each in proxy.writes() if "kapplyx.set" not in each.path]


def test_after_a_kill_the_next_run_goes_ahead_by_itself(kube, kx):
    holding(kx, o.config_map("old"), lease=1).finish(signal.SIGKILL)
    assert "Taking over" in kx.apply(o.config_map("new"), *PRUNE).err
    assert names(kube) == {"new"}
    assert [each["status"] for each in kx.history(*SET)] == ["interrupted", "succeeded"]


@pytest.mark.parametrize("then", ["prune", "roll back"])
def test_a_holder_that_was_frozen_past_its_time_does_no_harm(kube, kx, then):
    kx.apply(o.config_map(data={"v": "0"}), *SET)
    older = holding(kx, o.config_map(data={"v": "1"}), lease=1)
    older.popen.send_signal(signal.SIGSTOP)
    kx.apply(o.config_map(data={"v": "1"}), o.config_map("new"), o.deployment(), *PRUNE)
    if then == "prune":
        kubelet.report(kube, kubelet.pods(kube, "web")[0], "Running")
    else:
        older.popen.send_signal(signal.SIGTERM)
    ran = older.finish(signal.SIGCONT)
    assert ran.code == (3 if then == "prune" else 143) and "another run has taken over the set shop" in ran.err
    assert (names(kube), kube.get(o.config_map())["data"]) == ({"settings", "new"}, {"v": "1"})
    assert kube.get(o.deployment()) and "rolled-back" not in ran.out


def test_a_holder_that_cannot_renew_stops_writing(kube, proxy, kx, monkeypatch):
    monkeypatch.setattr("kapplyx.release.sets.lock.LEASE", 0.6)
    monkeypatch.setattr("kapplyx.release.sets.session.RELEASE_TIME", 0.1)
    monkeypatch.setattr("kapplyx.core.pool.GRACE", 0.1)

    def fault(each):
        locked = any(earlier.method == "PUT" for earlier in proxy.writes())
        return HANG if each.method == "PUT" and locked else 503 if each.path.endswith("/services") else None

    proxy.inject(fault)
    kx.apply(o.service(), *SET, "--timeout", "3s", code=3)
    assert 1 <= sum(each.path.endswith("/services") for each in proxy.log) <= 5  # retries that come within 0.3 s


def test_a_run_whose_reads_went_stale_starts_again(kube, proxy, kx):
    kx.apply(o.config_map("a"), o.config_map("b"), *SET)
    rival = ("apply", o.config_map("a", {"by": "rival"}), o.config_map("b"), *SET)
    proxy.once(lambda each: each.is_write, lambda: kx.start(*rival).finish() and None)
    ran = kx.apply(o.config_map("a"), o.config_map("b", {"by": "us"}), *SET)
    assert ran.json["summary"] == {"replaced": 2} and kube.get(o.config_map("a"))["data"] == {"a": "1"}


def test_a_run_that_waited_without_the_lock_prunes_nothing_of_a_newer_one(kube, kx):
    kx.apply(o.deployment(), o.config_map(), *PRUNE)
    older = holding(kx, o.config_map())
    kx.apply(o.deployment(), o.config_map(), o.config_map("new"), *PRUNE)
    kubelet.report(kube, kubelet.pods(kube, "web")[0], "Running")
    ran = older.finish()
    assert ran.code == 3 and "another run has changed the set" in ran.err and "new" in names(kube)


def test_lost_replies_about_the_record_change_nothing(kube, proxy, kx):
    proxy.always(lambda each: each.is_write and "kapplyx." in json.dumps(each.body), LOSE_REPLY)
    for value in "12":
        assert "warning" not in kx.apply(o.config_map(data={"a": value}), *PRUNE, "--history", "1").err
    assert [(each["revision"], each["status"]) for each in kx.history(*SET)] == [(2, "succeeded")]
    assert "lock" not in kube.get(RECORD)["data"] and len(kube.list(o.secret())) == 1


def test_whoever_cannot_lock_the_set_writes_and_deletes_nothing(kube, kx):
    kx.apply(o.secret(), *SET)
    kube.grant("partial", ["get", "list", "create", "delete"], ["configmaps"], [""])
    kube.create(o.make(o.RBAC, "Role", "more", rules=[{"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]}]))
    kube.kubectl("create", "rolebinding", "more", "--role=more", "--user=partial")
    before = kube.get(o.secret())
    eventually(lambda: kx.apply(o.secret(), *SET, "--as", "partial", code=None).code == 0)
    ran = kx.apply(o.secret(value="second"), *SET, "--as", "partial", code=3)
    assert "the set shop cannot be locked" in ran.result["error"] and ran.json["revision"] is None
    assert "cannot be locked" in kx.delete(*SET, "--as", "partial", code=3).err
    assert kube.get(o.secret()) == before


def test_whoever_may_only_create_the_record_leaves_no_lock_on_it(kube, kx):
    kube.grant("maker", ["get", "create"])
    for _ in range(2):
        assert "cannot be locked" in kx.apply(o.config_map(), *SET, "--as", "maker", "--timeout", "10s", code=3).err
    assert "lock" not in kube.get(RECORD)["data"] and not kube.get(o.config_map())


def test_a_run_without_the_set_says_that_it_has_no_lock(kube, kx):
    kx.apply(o.config_map(), *SET)
    assert not kx.apply(o.config_map()).result["warnings"]
    assert "no lock" in kx.apply(o.config_map(data={"a": "2"})).result["warnings"][0]
    assert "no lock" in kx.delete(o.config_map()).result["warnings"][0]


def test_whoever_may_not_update_the_record_adds_no_kind_to_the_set(kube, kx):
    kx.apply(o.config_map(), *SET)
    kube.grant("maker", ["get", "list", "create"])
    ran = kx.apply(o.config_map(), o.secret(), *SET, "--as", "maker", code=3)
    assert "kapplyx.set.shop" in ran.err and kube.get(o.secret()) is None
