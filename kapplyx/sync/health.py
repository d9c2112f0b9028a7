"""The HTTP server of `--health-addr`."""

import importlib.util
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from kapplyx.core.deadline import TICK
from kapplyx.core.errors import InputError
from kapplyx.core.events import Emit, Note
from kapplyx.sync.state import SyncState

_ADDRESS = re.compile(r"(?:\[([^\[\]\s]*:[^\[\]\s]*)\]|([\w.-]*)):([0-9]{1,5})")
_TEXT = "text/plain; charset=utf-8"


def parse_address(text: str) -> tuple[str, int]:
    """An empty host is every interface."""
    found = _ADDRESS.fullmatch(text)
    if not found or int(found[3]) > 65535:
        raise InputError(f"--health-addr takes HOST:PORT, such as :8080, 127.0.0.1:8080 or [::1]:8080, not {text!r}")
    return found[1] or found[2], int(found[3])


@contextmanager
def serving(address: str, state: SyncState, emit: Emit) -> Iterator[None]:
    host, port = parse_address(address)
    if not importlib.util.find_spec("prometheus_client"):
        raise InputError("--health-addr needs prometheus-client: install the extra kapplyx[metrics], or pip install it")
    try:
        server = _Server(host, port, state)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot listen on --health-addr {address}: {reason}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(TICK,), daemon=True).start()
        try:
            emit(Note(f"Serving health and metrics on {address.rpartition(':')[0]}:{server.server_address[1]}"))
            yield
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, state: SyncState) -> None:
        from kapplyx.sync.metrics import Metrics

        self.state = state
        self.metrics = Metrics(state)
        if ":" in host or (not host and socket.has_dualstack_ipv6()):
            self.address_family = socket.AF_INET6
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(OSError):  # a prober that has given up
            super().handle()

    def do_GET(self) -> None:
        status, content_type, body = self._answer(self.path.partition("?")[0])
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self, path: str) -> tuple[HTTPStatus, str, bytes]:
        state, metrics = self.server.state, self.server.metrics
        if path == "/metrics":
            return HTTPStatus.OK, metrics.content_type, metrics.render()
        if not (check := {"/healthz": state.why_dead, "/readyz": state.why_unready}.get(path)):
            return HTTPStatus.NOT_FOUND, _TEXT, b"try /healthz, /readyz or /metrics\n"
        problem = check()
        return HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK, _TEXT, f"{problem or 'ok'}\n".encode()

    def log_message(self, format: str, *args: object) -> None:
        pass
