"""End requests whose deadline has passed. A socket's own timeout cannot: a reply that trickles never trips it."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from kapplyx.core.deadline import TICK, Deadline

current: ContextVar["InFlight"] = ContextVar("request")
"""The request that this thread is sending, for the connection that urllib3 picks for it."""


class InFlight:
    """One request, over all its attempts. It may go on for `grace` seconds after its deadline."""

    def __init__(self, deadline: Deadline, grace: float) -> None:
        self.deadline = deadline
        self._grace = grace
        self.socket: socket.socket | None = None
        self.sent = False
        """Whether any of the latest attempt may have left this machine."""
        self.unclear = False
        """Whether an attempt was sent and not clearly refused, so that the server may have acted on it."""

    def check(self) -> None:
        if self.deadline.remaining < -self._grace:
            self.deadline.check()

    @contextmanager
    def attempt(self, *, keep_socket: bool) -> Iterator[None]:
        """Track one attempt. Its socket is forgotten afterwards, for other requests to use, unless `keep_socket`."""
        self.sent = False
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)
            if not keep_socket:
                self.socket = None

    def uses(self, connected: socket.socket) -> None:
        self.socket, self.sent = connected, True

    def cut_if_overdue(self) -> None:
        if (connected := self.socket) and self.deadline.remaining < -self._grace:
            with suppress(OSError):
                # Not SSLSocket's own method, which drops the encryption under the thread that is using it.
                socket.socket.shutdown(connected, socket.SHUT_RDWR)


class Watchdog:
    """A thread that shuts down the sockets of overdue requests. It runs only while requests are in flight."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: set[InFlight] = set()
        self._running = False

    @contextmanager
    def guard(self, deadline: Deadline, grace: float) -> Iterator[InFlight]:
        request = InFlight(deadline, grace)
        with self._lock:
            self._requests.add(request)
            if not self._running:
                threading.Thread(target=self._run, daemon=True).start()
                self._running = True
        try:
            yield request
        finally:
            with self._lock:
                self._requests.discard(request)

    def _run(self) -> None:
        while True:
            time.sleep(TICK)
            with self._lock:
                if not self._requests:
                    self._running = False
                    return
                for request in self._requests:
                    request.cut_if_overdue()
