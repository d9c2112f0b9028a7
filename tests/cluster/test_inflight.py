"""A deadline ends every request, whatever it is waiting for."""

import signal
import socket
import threading
import time
from contextlib import closing

import pytest

from kapplyx.cluster.client import connect
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import Cancelled, Unanswered
from kapplyx.core.model import Collection, Target
from kapplyx.rules.kinds import CONFIG_MAPS, SECRETS
from tests.support import objects as o
from tests.support.proxy import HANG, TRICKLE

pytestmark = pytest.mark.timeout(20, func_only=True)


@pytest.fixture(autouse=True)
def _short_grace(monkeypatch):
    monkeypatch.setattr("kapplyx.core.pool.GRACE", 0.1)


@pytest.mark.parametrize(("method", "fault"), [("GET", TRICKLE), ("POST", HANG)])
def test_the_timeout_ends_a_request_for_the_record(kube, proxy, kx, method, fault):
    proxy.once(lambda each: each.method == method and "/configmaps" in each.path, fault)
    began = time.monotonic()
    ran = kx.apply(o.secret(), "--set", "s", "--timeout", "1s", code=3)
    assert time.monotonic() - began < 4
    assert "cannot be recorded: timed out" in ran.err + ran.out
    assert ("may or may not have been written" in ran.err + ran.out) == (method == "POST")


@pytest.mark.parametrize("fault", [HANG, (502, {"Retry-After": "5"}, None)], ids=["in flight", "between attempts"])
@pytest.mark.parametrize(("dry_run", "error"), [(False, Unanswered), (True, Cancelled)])
def test_only_a_real_write_is_unanswered(kube, proxy, dry_run, error, fault):
    uid, deadline = kube.create(o.config_map())["metadata"]["uid"], Deadline()
    proxy.once(lambda each: True, lambda: deadline.cancel("interrupted") or fault)
    with closing(connect()) as cluster, pytest.raises(error, match="interrupted"):
        cluster.within(deadline).delete(Target(CONFIG_MAPS, kube.namespace, "settings"), uid, dry_run=dry_run)


@pytest.mark.parametrize("stalled", ["the name lookup", "the handshake"])
def test_the_timeout_ends_a_connection_that_is_still_being_made(kube, kx, use_config, monkeypatch, stalled):
    over = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        use_config(kube.config({"server": f"https://127.0.0.1:{silent.getsockname()[1]}"}))
        if stalled == "the name lookup":
            monkeypatch.setattr(socket, "getaddrinfo", lambda *_: over.wait() and [])
        target = Target(CONFIG_MAPS, kube.namespace, "settings")
        began = time.monotonic()
        with closing(connect()) as cluster, pytest.raises(Cancelled):
            cluster.within(Deadline(0.1)).create(target, o.config_map())
        over.set()
    assert time.monotonic() - began < 3


def test_a_deadline_closes_a_quiet_watch(kube):
    version = kube.must("GET", kube.collection(o.secret()))["metadata"]["resourceVersion"]
    kube.create(o.secret())
    with closing(connect()) as cluster:
        events = cluster.watch(Collection(SECRETS, kube.namespace), {"resourceVersion": version}, 10)
        assert next(events)["type"] == "ADDED"
        cluster.deadline.cancel("the wait is over")
        began = time.monotonic()
        list(events)
    assert time.monotonic() - began < 4


@pytest.mark.parametrize(("command", "code"), [("apply", 3), ("apply --set=s", 3), ("list", 143)])
def test_a_plugin_that_hangs_is_ended_with_all_that_it_started(kube, kx, use_config, command, code):
    """Its child holds our stderr, and whoever reads that would wait for it."""
    arguments = ["-c", "sleep 30 & echo waiting >&2; wait"]
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": arguments}
    use_config(kube.config(user={"exec": plugin}))
    process = kx.start(
        *command.split(), *((o.config_map(), "--timeout", "0.5s") if command != "list" else ()), start_new_session=True
    )
    process.says("waiting")
    began = time.monotonic()
    ran = process.finish(signal.SIGTERM if command == "list" else None, seconds=3)
    assert ran.code == code and time.monotonic() - began < 4
    assert command == "list" or "while the credential plugin sh was running" in ran.err
