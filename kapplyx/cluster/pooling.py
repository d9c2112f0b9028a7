"""Changes to urllib3's connections: they can be opened ahead, a deadline ends them, and warnings are not limited."""

import http.client
import socket
import ssl
import time
import weakref
from collections import deque
from contextlib import suppress
from typing import Any, cast

from urllib3 import HTTPConnectionPool, PoolManager
from urllib3.connection import HTTPConnection
from urllib3.exceptions import NewConnectionError

from kapplyx.cluster import inflight
from kapplyx.cluster.dialling import Dialled
from kapplyx.core.pool import Background

SPARE_LIFE = 10
"""Seconds for which a connection that was never used is trusted. A firewall may forget one without a word."""


def adapt(manager: PoolManager) -> None:
    """Add this module's behaviour to the pool and connection classes of `manager`. A SOCKS proxy has its own."""
    adapted = {}
    pool: Any
    for scheme, pool in manager.pool_classes_by_scheme.items():
        connection = type(pool.ConnectionCls.__name__, (_Connection, pool.ConnectionCls), {})
        adapted[scheme] = type(pool.__name__, (_Pool, pool), {"ConnectionCls": connection})
    manager.pool_classes_by_scheme = adapted


def open_ahead(manager: PoolManager, url: str, count: int, timeout: float, dialled: Dialled) -> None:
    """Start opening connections until the pool has had `count`, since each takes two round trips."""
    cast(_Pool, manager.connection_from_url(url)).open_ahead(count, timeout, dialled)


class _Pool(HTTPConnectionPool):
    """A pool with spare connections, kept out of urllib3's queue, which takes a TLS session ticket for a hang-up."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._spares: deque[tuple[_Connection, Background[None], float]] = deque()

    def open_ahead(self, count: int, timeout: float, dialled: Dialled) -> None:
        for _ in range(count - self.num_connections):
            spare = cast(_Connection, super()._new_conn())
            spare.timeout, spare.dialled = timeout, dialled.pop() if dialled else None
            weakref.finalize(self, spare.close)
            self._spares.append((spare, Background(spare.dial), time.monotonic() + SPARE_LIFE))

    def _new_conn(self) -> Any:
        with suppress(IndexError):
            while True:
                spare, dialling, expires = self._spares.popleft()
                if time.monotonic() < expires and not dialling.has_failed:
                    dialling.result(inflight.current.get().check)
                    if spare.is_unused():
                        return spare
                spare.close()
        return super()._new_conn()


class _WithoutWarnings:
    """A reader of a reply's header lines that sets the Warning headers aside."""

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
    """A response with any number of UTF-8 warnings. `http.client` reads Latin-1, and at most 100 headers anywhere."""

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
    dialled: Background[socket.socket] | None = None
    """Its first TCP connection, if that was started earlier."""

    def connect(self) -> None:
        Background(self.dial).result(inflight.current.get().check)  # looking up a name cannot be interrupted

    def dial(self) -> None:
        super().connect()

    def _new_conn(self) -> socket.socket:
        dialled, self.dialled = self.dialled, None
        if not dialled:
            return super()._new_conn()
        try:
            connected = dialled.result()
            for option in self.socket_options or ():
                connected.setsockopt(*option)
        except (OSError, UnicodeError) as error:
            raise NewConnectionError(self, "cannot connect") from error
        return connected

    def is_unused(self) -> bool:
        """Whether the other side has neither hung up nor spoken. A read gets past TLS's own messages."""
        self.sock.setblocking(False)  # each request sets its own timeout
        try:
            self.sock.recv(1)
        except OSError as error:
            return isinstance(error, ssl.SSLWantReadError | BlockingIOError)
        return False

    def request(self, *args: Any, **kwargs: Any) -> None:
        if self.sock is None:
            self.connect()
        # Through an https:// proxy, `sock` is a second layer of TLS around the real one.
        inflight.current.get().uses(getattr(self.sock, "socket", self.sock))
        super().request(*args, **kwargs)
