"""Proxies, by Go's rules."""

import base64
import os
import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import trustme

from kapplyx.cluster.connection import Connection
from kapplyx.cluster.kubeconfig import Access
from tests.support import objects as o

PROXY = "http://127.0.0.1:2"


@pytest.mark.parametrize(
    ("server", "variables", "proxied"),
    [
        ("api.corp.test", {"HTTPS_PROXY": "", "ALL_PROXY": PROXY}, False),
        ("api.corp.test", {"HTTPS_PROXY": "", "HTTP_PROXY": PROXY}, False),
        ("api.corp.test", {"HTTPS_PROXY": "", "https_proxy": "127.0.0.1:2"}, True),
        ("api.corp.test", {"https_proxy": "http://127.0.0.1:3"}, True),
        ("api.corp.test", {"https_proxy": ""}, True),
        ("api.corp.test", {"NO_PROXY": "corp.test", "no_proxy": "other.test"}, False),
        ("api.corp.test", {"NO_PROXY": "other.test", "no_proxy": "corp.test"}, True),
        ("api.corp.test", {"NO_PROXY": "", "no_proxy": "other.test, CORP.test"}, False),
        ("api.corp.test", {"NO_PROXY": "*.corp.test"}, False),
        ("corp.test", {"NO_PROXY": "*.corp.test,.corp.test,orp.test,,:443"}, True),
        ("api.corp.test", {"NO_PROXY": "api.corp.test:443"}, False),
        ("api.corp.test:6443", {"NO_PROXY": "api.corp.test:443"}, True),
        ("api.corp.test", {"NO_PROXY": "a,*"}, False),
        ("192.0.2.1", {"NO_PROXY": "a/b,192.0.2.9/24"}, False),
        ("192.0.2.1", {"NO_PROXY": "2.1,192.0.3.0/24,::/0"}, True),
        ("[2001:db8::1]", {"NO_PROXY": "[2001:db8:0::1]:443"}, False),
        ("[2001:db8::1]", {"NO_PROXY": "2001:db8::1"}, False),
    ],
)
def test_the_variables_are_read_as_in_go(monkeypatch, server, variables, proxied):
    """Only the set-up is looked at: no request is made."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in {"HTTPS_PROXY": PROXY, **variables}.items():
        monkeypatch.setenv(name, value)
    proxy = Connection(Access("a", "default", {"server": f"https://{server}"}, {}), 1, None, ()).pool.proxy
    assert (proxy and proxy.url) == (PROXY if proxied else None)


@contextmanager
def tunnel(kube, greet):
    """A proxy that leads only to the sandbox. `greet` speaks its protocol, and returns the client's socket."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            sandbox = "127.0.0.1", int(kube.server.rpartition(":")[2])
            with suppress(OSError), greet(self.request) as client, socket.create_connection(sandbox) as server:
                other = {client: server, server: client}
                while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{proxy.server_address[1]}"
        finally:
            proxy.shutdown()


def test_a_socks_proxy_resolves_the_servers_name(kube, kx, use_config):
    asked = []

    def greet(client):
        client.recv(100)
        client.sendall(b"\5\0")
        asked.append(client.recv(300))
        client.sendall(b"\5\0\0\1" + bytes(6))
        return client

    with tunnel(kube, greet) as address:
        cluster = {"certificate-authority": kube.authority, "tls-server-name": "kubernetes.default"}
        server = kube.server.replace("127.0.0.1", "localhost")
        use_config(kube.config({**cluster, "server": server, "proxy-url": f"socks5://{address}"}))
        kx.apply(o.config_map())
    assert b"localhost" in asked[0]


@pytest.mark.parametrize("signer", ["the cluster's CA", "the system's", "a stranger"])
def test_an_https_proxy_is_verified(kube, kx, use_config, monkeypatch, signer):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    trusted = Path(kube.authority).read_bytes()
    if signer == "the cluster's CA":
        trusted += authority.cert_pem.bytes()
    elif signer == "the system's":
        authority.cert_pem.write_to_path(kx.folder / "system.crt")
        monkeypatch.setenv("SSL_CERT_FILE", str(kx.folder / "system.crt"))

    def greet(plain):
        client = context.wrap_socket(plain, server_side=True)
        client.recv(1 << 16)
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return client

    with tunnel(kube, greet) as address:
        cluster = {"server": kube.server, "certificate-authority-data": base64.b64encode(trusted).decode()}
        use_config(kube.config({**cluster, "proxy-url": f"https://{address}"}))
        ran = kx("apply", o.config_map(), code=4 if signer == "a stranger" else 0)
    assert ("cannot trust the proxy" in ran.err) == (signer == "a stranger")
