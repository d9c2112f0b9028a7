"""Two changes to urllib3's connections: a deadline can end them, and a reply may carry any number of warnings."""

import http.client
from typing import Any

from urllib3 import PoolManager
from urllib3.connection import HTTPConnection

from kapplyx.cluster import inflight
from kapplyx.core.pool import Background


def adapt(manager: PoolManager) -> None:
    """Mix the changes into whichever classes this manager uses: a SOCKS proxy has its own."""
    adapted = {}
    pool: Any
    for scheme, pool in manager.pool_classes_by_scheme.items():
        connection = type(pool.ConnectionCls.__name__, (_Connection, pool.ConnectionCls), {})
        adapted[scheme] = type(pool.__name__, (pool,), {"ConnectionCls": connection})
    manager.pool_classes_by_scheme = adapted


class _WithoutWarnings:
    """The head of a reply, with its Warning headers set aside."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.warnings: list[str] = []

    def readline(self, limit: int) -> bytes:
        line: bytes = self._stream.readline(limit)
        while line[:8].lower() == b"warning:":
            self.warnings.append(line[8:].strip().decode(errors="replace"))
            line = self._stream.readline(limit)
        return line

    def close(self) -> None:
        self._stream.close()


class _Response(http.client.HTTPResponse):
    """`http.client` refuses a hundred headers and reads them as Latin-1. Its limit is global, so not ours to raise."""

    def begin(self) -> None:
        stream, head = self.fp, _WithoutWarnings(self.fp)
        self.fp = head  # type: ignore[assignment]
        try:
            super().begin()
        finally:
            self.fp = self.fp and stream  # None once it is closed
        for warning in head.warnings:
            self.headers["Warning"] = warning  # adds one


class _Connection(HTTPConnection):
    response_class = _Response

    def connect(self) -> None:
        Background(self.dial).result(inflight.current.get().check)  # looking up a name cannot be interrupted

    def dial(self) -> None:
        super().connect()

    def request(self, *args: Any, **kwargs: Any) -> None:
        if self.sock is None:
            self.connect()
        # Through an https:// proxy, `sock` is a second layer of TLS around the real one.
        inflight.current.get().uses(getattr(self.sock, "socket", self.sock))
        super().request(*args, **kwargs)
