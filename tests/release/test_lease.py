"""A run writes only while it can be sure that the set is its own."""

import json
import threading
import time

import pytest

from tests.support import objects as o
from tests.support.plugins import EXEC

SET = ("--set", "shop", "--history", "0")
RECORD = o.config_map("kapplyx.set.shop")
CHANGED = o.config_map(data={"a": "2"})
LEASE = 3
OVER_HALF = LEASE * 0.55


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr("kapplyx.release.sets.lock.LEASE", LEASE)


def writes(exchange, name):
    return exchange.is_write and exchange.body.get("metadata", {}).get("name") == name


def refuse_renewals_after(proxy, name, then):
    """The first write of the object `name` gets the fault that `then` returns, and the record takes no later write."""
    reached = threading.Event()

    def fault(each):
        if reached.is_set():
            return 403 if writes(each, "kapplyx.set.shop") else None
        if writes(each, name):
            reached.set()
            return then()
        return None

    proxy.inject(fault)
    return reached


def lock_as_another(kube, lease=30):
    value = json.dumps({"id": "another", "user": "rival", "lease": lease})
    kube.patch(RECORD, {"data": {"lock": value}})
    return value


def test_no_write_starts_once_half_the_lease_has_passed(kube, proxy, kx, short_lease):
    refuse_renewals_after(proxy, "settings", lambda: time.sleep(OVER_HALF))
    ran = kx.apply(o.config_map(), o.deployment(), *SET, code=3)
    assert ran.actions["ConfigMap/settings"] == "created"
    assert not any(writes(each, "web") for each in proxy.log)


def test_time_for_which_the_machine_was_suspended_counts_against_the_lease(kube, proxy, kx, monkeypatch):
    wall_clock = time.time
    refuse_renewals_after(proxy, "settings", lambda: monkeypatch.setattr(time, "time", lambda: wall_clock() + 60))
    ran = kx.apply(o.config_map(), o.deployment(), *SET, code=3)
    assert ran.actions["ConfigMap/settings"] == "created"
    assert not any(writes(each, "web") for each in proxy.log)


def test_the_lease_runs_from_when_the_lock_was_asked_for_not_from_the_reply(kube, proxy, kx, short_lease):
    kx.apply(o.config_map(), *SET)
    refuse_renewals_after(proxy, "kapplyx.set.shop", lambda: time.sleep(OVER_HALF))
    kx.apply(CHANGED, *SET, code=3)
    assert "lock" in kube.get(RECORD)["data"]
    assert kube.get(CHANGED)["data"] == {"a": "1"}


def test_a_write_that_a_slow_login_held_up_for_half_the_lease_is_not_sent(kube, proxy, kx, use_config, short_lease):
    slow, waited = kx.folder / "slow", kx.folder / "waited"
    credential = json.dumps({"apiVersion": EXEC, "status": {"token": kube.token}})
    script = 'if [ -e "$1" ]; then sleep "$3"; touch "$2"; rm "$1"; fi; echo "$4"'
    args = ["-c", script, "plugin", str(slow), str(waited), str(OVER_HALF), credential]
    use_config(kube.config({"server": proxy.url}, {"exec": {"apiVersion": EXEC, "command": "sh", "args": args}}))
    refuse_renewals_after(proxy, "settings", lambda: slow.touch() or 401)
    kx.apply(o.config_map(), *SET, code=3)
    assert waited.exists()
    assert [each.status for each in proxy.log if writes(each, "settings")] == [401]
    assert kube.get(o.config_map()) is None


@pytest.mark.parametrize(
    ("loss", "cause"),
    [(lock_as_another, "another run has taken over"), (lambda kube: kube.delete(RECORD), "has deleted the record")],
    ids=["taken over", "deleted"],
)
def test_a_run_stops_waiting_once_it_has_lost_the_lock(kube, proxy, kx, short_lease, loss, cause):
    proxy.once(lambda each: each.is_watch, lambda: loss(kube) and None)
    error = kx.apply(o.deployment(), *SET, "--wait", "--timeout", "20s", code=3).result["error"]
    assert cause in error and "timed out" not in error


def test_a_run_that_ends_leaves_the_lock_of_one_that_took_over(kube, proxy, kx):
    theirs = []
    proxy.once(lambda each: writes(each, "settings"), lambda: theirs.append(lock_as_another(kube)))
    ran = kx.apply(o.config_map(), *SET, code=None)
    assert [kube.get(RECORD)["data"].get("lock")] == theirs
    assert ran.code == 3 and "another run has taken over" in ran.err


def test_a_holder_that_keeps_renewing_is_not_taken_over(kube, proxy, kx):
    kx.apply(o.config_map(), *SET)
    lease, looks = 0.1, []

    def renew_before_each_look(each):
        if each.method != "GET" or each.path != kube.path(RECORD) or len(looks) > 4:
            return None
        looks.append(each)
        time.sleep(lease)
        holder = json.dumps({"id": "another", "renewed": str(len(looks)), "lease": lease})
        return 200, {}, kube.patch(RECORD, {"data": {"lock": holder if len(looks) <= 4 else None}})

    proxy.inject(renew_before_each_look)
    ran = kx.apply(CHANGED, *SET)
    assert "Waiting for the set" in ran.err and "Taking over" not in ran.err
    assert len(looks) == 5


def test_a_lock_that_cannot_be_read_is_waited_for(kube, kx):
    kx.apply(o.config_map(), *SET)
    kube.patch(RECORD, {"data": {"lock": "{damaged"}})
    process = kx.start("apply", CHANGED, *SET)
    process.says("Waiting for the set shop")
    assert kube.get(CHANGED)["data"] == {"a": "1"}
    kube.patch(RECORD, {"data": {"lock": None}})
    assert process.finish().code == 0


def test_a_run_with_nothing_to_do_clears_a_lapsed_lock(kube, kx):
    kx.apply(o.config_map(), *SET)
    lock_as_another(kube, lease=0.1)
    ran = kx.apply(o.config_map(), *SET)
    assert ran.result["action"] == "unchanged" and "Taking over" in ran.err
    assert "lock" not in kube.get(RECORD)["data"]
