"""Connections that are opened before the first request."""

import socket
from contextlib import closing

import pytest

from kapplyx.cluster.client import connect
from kapplyx.core.model import Target
from kapplyx.rules.kinds import CONFIG_MAPS
from tests.support import objects as o
from tests.support.kube import eventually


@pytest.mark.parametrize(("life", "opened"), [(10, 3), (-1, 4)], ids=["fresh", "too old"])
def test_a_request_takes_a_connection_that_was_opened_ahead(kube, proxy, monkeypatch, life, opened):
    monkeypatch.setattr("kapplyx.cluster.pooling.SPARE_LIFE", life)
    with closing(connect()) as cluster:
        cluster.open_ahead(2)
        cluster.open_ahead(3)
        eventually(lambda: len(proxy.connections) == 3)
        assert proxy.log == []
        assert cluster.get(Target(CONFIG_MAPS, kube.namespace, "absent")) is None
        assert len(proxy.connections) == opened


def test_connections_that_were_dialled_early_are_used_and_kept_alive(kube, proxy, monkeypatch):
    made, dial = [], socket.create_connection
    monkeypatch.setattr(socket, "create_connection", lambda *args: made.append(new := dial(*args)) or new)
    with closing(connect(open_ahead=2)) as cluster:
        assert cluster.get(Target(CONFIG_MAPS, kube.namespace, "absent")) is None
        eventually(lambda: sum(bool(each.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)) for each in made) == 2)
        assert len(proxy.connections) == 2


def test_a_write_survives_spares_that_the_other_side_has_closed(kube, proxy):
    with closing(connect()) as cluster:
        cluster.open_ahead(100)
        eventually(lambda: len(proxy.connections) == 16)
        for each in proxy.connections:
            each.shutdown(socket.SHUT_RDWR)
        cluster.create(Target(CONFIG_MAPS, kube.namespace, "settings"), o.config_map())
    assert proxy.wire("settings") == [("POST", 201)]


def test_apply_opens_few_connections_to_read_and_all_that_it_may_to_write(kube, proxy, kx):
    given = [o.config_map(f"c{number}") for number in range(12)]
    opened = []
    proxy.once(lambda each: each.method == "PUT", lambda: opened.append(eventually(lambda: proxy.connections[7:], 5)))
    kx.apply(*given, "--set=shop", "--concurrency=8")
    assert opened and len(proxy.connections) == 8
    kx.apply(*given, "--set=shop", "--concurrency=8")
    assert len(proxy.connections) == 8 + 4
