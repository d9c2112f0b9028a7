"""Faults between kapplyx and the real server."""

import random
import signal
import socket
import threading
import time
from datetime import datetime

import pytest

from kapplyx.cluster.transport import Throttle
from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.proxy import HANG, LOSE_REPLY, LOSE_REQUEST


def many(count, value="1"):
    return [o.config_map(f"c{number}", {"a": value}, labels={"ours": "yes"}) for number in range(count)]


def values(kube):
    return [each["data"]["a"] for each in kube.list(o.config_map(), labelSelector="ours")]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("kapplyx.cluster.transport.ATTEMPTS", 3)


@pytest.mark.parametrize("read_ahead", ["auto", "never"])
def test_a_fifth_of_all_requests_may_fail(kube, proxy, kx, read_ahead):
    rng = random.Random(4)
    proxy.inject(lambda each: rng.choice([429, 500, 503, LOSE_REPLY]) if rng.random() < 0.2 else None)
    for value, action in (("1", "created"), ("2", "replaced")):
        proxy.log.clear()
        assert kx.apply(*many(100, value), "--read-ahead", read_ahead).json["summary"] == {action: 100}
        assert values(kube) == [value] * 100
        assert len(proxy.writes()) == 100


@pytest.mark.parametrize(("fault", "expected"), [(LOSE_REPLY, 1), (LOSE_REQUEST, 2)])
@pytest.mark.parametrize(("method", "action"), [("POST", "created"), ("PUT", "replaced")])
def test_a_write_without_a_reply_is_settled_by_reading(kube, proxy, kx, method, action, fault, expected):
    if method == "PUT":
        kube.create(o.config_map())
    proxy.once(lambda each: each.method == method and each.is_write, fault)
    result = kx.apply(o.config_map(data={"a": "2"})).result
    assert (result["action"], result["uid"]) == (action, kube.get(o.config_map())["metadata"]["uid"])
    wire = proxy.wire("settings")
    assert wire[wire.index((method, fault)) + 1][0] == "GET"
    assert len([each for each in wire if each[0] == method]) == expected


def test_a_lost_refusal_does_not_make_an_old_object_created(kube, proxy, kx):
    kx.apply(o.config_map())
    born = datetime.fromisoformat(kube.get(o.config_map())["metadata"]["creationTimestamp"]).timestamp()
    eventually(lambda: time.time() > born + 2)  # creationTimestamp and the Date header have whole seconds
    proxy.once(lambda each: each.method == "POST", LOSE_REPLY)
    assert kx.apply(o.config_map()).result["action"] == "unchanged"


def test_retry_after_is_honoured(kube, proxy, kx):
    arrivals = []

    def rule(each):
        if each.method == "POST":
            arrivals.append(time.monotonic())
        return (429, {"Retry-After": "1"}, None) if len(arrivals) == 1 else None

    proxy.inject(rule)
    kx.apply(o.config_map())
    assert arrivals[1] - arrivals[0] >= 1


def test_the_throttle_halves_on_pushback_and_recovers():
    throttle = Throttle(16)
    throttle.pushed_back()
    throttle.pushed_back()
    assert throttle.allowed == 8
    for _ in range(200):
        throttle.succeeded()
    assert throttle.allowed == 16


def test_pushback_lowers_the_requests_in_flight(kube, proxy, kx, monkeypatch):
    """Retries are held at the proxy, so they pile up to the bound with no success to raise it again."""
    refused, everyone, peaks = set(), threading.Barrier(16), []
    retries, enter = [], Throttle.slot

    def ask(throttle, check):
        retries.extend([1] * (len(refused) == 16))
        return enter(throttle, check)

    def held():
        return sum(seen.status is None for seen in proxy.log)

    monkeypatch.setattr(Throttle, "slot", ask)

    def rule(each):
        if each.method != "POST":
            return None
        if (name := each.body["metadata"]["name"]) not in refused:
            refused.add(name)
            everyone.wait(30)
            return 429, {"Retry-After": "1"}, None
        if not peaks:
            eventually(lambda: len(retries) >= 16)
            peaks.append(held())
        return None

    proxy.inject(rule)
    assert kx.apply(*many(16), "--concurrency", "16").json["summary"] == {"created": 16}
    assert peaks[0] <= 8


@pytest.mark.parametrize("fault", [500, LOSE_REQUEST, HANG])
def test_a_request_that_always_fails_fails_its_object_alone(kube, proxy, kx, impatient, fault):
    proxy.always(lambda each: each.method == "POST" and each.body["metadata"]["name"] == "c0", fault)
    assert kx.apply(*many(3), "--request-timeout", "1s", code=3).json["summary"] == {"created": 2, "failed": 1}


def test_a_server_that_dies_in_a_run_ends_it_with_a_report(kube, proxy, kx, impatient):
    proxy.always(lambda each: len(proxy.writes()) >= 5, LOSE_REQUEST)
    ran = kx.apply(*many(30), o.deployment(), "--concurrency", "1", code=4)
    assert ran.json["summary"] == {"created": 5, "failed": 1, "skipped": 25}


@pytest.mark.parametrize("listening", [False, True], ids=["refusing", "silent"])
def test_a_server_that_is_down_is_exit_4(kube, kx, use_config, listening):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listening:
            dead.listen()
        use_config(kube.config({"server": f"https://127.0.0.1:{dead.getsockname()[1]}"}))
        ran = kx.start("apply", o.config_map(), o.deployment()).finish(seconds=15)
    assert (ran.code, "cannot reach https://127.0.0.1" in ran.err) == (4, True)


def test_four_racing_runs_all_succeed(kube, kx):
    for value in "12":
        file = kx.write(*many(40, value), o.deployment(image=f"app:{value}"), o.service())
        runs = [each.finish() for each in [kx.start("apply", "-f", file, "-o", "json") for _ in range(4)]]
        assert [ran.code for ran in runs] == [0] * 4
        assert values(kube) == [value] * 40
        assert sum(ran.json["summary"].get("created", 0) for ran in runs) == (42 if value == "1" else 0)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupt_reports_what_was_done_and_a_rerun_finishes(kube, proxy, kx, number, code):
    proxy.latency = 0.1
    process = kx.start("apply", *many(40), "--concurrency", "2", "-o", "json")
    eventually(lambda: len(proxy.writes()) >= 4)
    ran = process.finish(number)
    done = len(values(kube))
    assert (ran.code, ran.json["summary"]) == (code, {"created": done, "skipped": 40 - done})
    proxy.heal()
    assert kx.apply(*many(40)).json["summary"] == {"created": 40 - done, "unchanged": done}


def test_an_interrupt_does_not_wait_for_a_request_that_hangs(kube, proxy, kx):
    proxy.always(lambda each: each.method == "POST", HANG)
    process = kx.start("apply", o.config_map(), "-o", "json", "--request-timeout", "5m")
    eventually(lambda: proxy.wire("settings"))
    assert "may or may not have been written" in process.finish(signal.SIGTERM, seconds=20).result["error"]
