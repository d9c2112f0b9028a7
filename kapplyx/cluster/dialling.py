"""Start TCP connections to the server before urllib3 is imported, which takes as long as a distant round trip."""

import socket
from functools import partial
from urllib.parse import urlsplit

from kapplyx.cluster.kubeconfig import Access
from kapplyx.cluster.proxies import proxy_for
from kapplyx.core.pool import Background

CONNECT_TIMEOUT = 5

Dialled = list[Background[socket.socket]]


def start(access: Access, count: int, timeout: float) -> Dialled:
    """Start none if there is a proxy, or a plugin, whose login may take minutes."""
    if not count or proxy_for(access) or "exec" in access.user:
        return []
    server = urlsplit(access.server)
    address = server.hostname, server.port or (443 if server.scheme == "https" else 80)
    return [Background(partial(socket.create_connection, address, min(timeout, CONNECT_TIMEOUT))) for _ in range(count)]
