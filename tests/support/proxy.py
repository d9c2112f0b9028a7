"""A loopback proxy in front of the sandbox. It records every request, and injects faults."""

import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import urllib3

LOSE_REPLY = "lose the reply"
LOSE_REQUEST = "lose the request"
HANG = "never answer"
HANG_REPLY = "forward, and never answer"
TRICKLE = "forward, and answer a byte at a time"


@dataclass
class Exchange:
    method: str
    path: str
    query: dict
    headers: dict
    body: dict | None
    status: int | str | None = None

    @property
    def is_watch(self):
        return "watch" in self.query

    @property
    def is_write(self):
        """Whether it asks for a write, dry runs aside."""
        stored = self.method != "GET" and not self.path.endswith("/selfsubjectreviews")
        return stored and "dryRun" not in self.query and not (self.body or {}).get("dryRun")

    @property
    def wrote(self):
        return self.is_write and self.status in (200, 201, 202, LOSE_REPLY, HANG_REPLY, TRICKLE)


class Proxy:
    """A fault is a status, a status with headers and a body, or one of the constants above.

    A body that is a dict becomes part of a Status if the status is an error. Bytes are sent as they are.
    One fault is armed at a time. `armed` lists those that never fired, and the fixture fails a test that leaves any.
    """

    def __init__(self, kube, tls=None):
        self.log = []
        self.armed = []
        self.latency = 0
        self.added_headers = {}
        self.passed_headers = {"Content-Type", "Content-Encoding", "Warning", "Retry-After", "Audit-Id"}
        self._rule = lambda exchange: None
        self.most_in_flight = 0
        self.connections = []
        self._in_flight = 0
        self._lock = threading.Lock()
        self._watches = set()
        self._muted = set()
        self._closing = threading.Event()
        self._upstream = kube.server
        self._pool = urllib3.PoolManager(ca_certs=kube.authority, retries=False, maxsize=32)
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def setup(self):
                super().setup()
                proxy.connections.append(self.connection)

            def do_GET(self):
                with suppress(OSError, urllib3.exceptions.HTTPError):
                    self.close_connection = True
                    proxy._serve(self)

            do_POST = do_PUT = do_DELETE = do_PATCH = do_GET

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, *_):
                pass  # a client that was killed

        self._server = Server(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def inject(self, choose):
        """`choose(exchange)` returns a fault, or None to forward the request."""
        fired = self._arm(choose)

        def rule(exchange):
            if (fault := choose(exchange)) is not None:
                fired()
            return fault

        self._rule = rule

    def always(self, matches, fault):
        self.inject(lambda exchange: fault if matches(exchange) else None)

    def once(self, matches, fault):
        """Answer the first matching request with `fault`, which may be a function to call instead."""
        fired = self._arm(matches)

        def rule(exchange):
            if not (matches(exchange) and fired()):
                return None
            return fault() if callable(fault) else fault

        self._rule = rule

    def heal(self):
        self._rule = lambda exchange: None

    def _arm(self, function):
        """Returns what to call when the fault fires. It is true the first time."""
        self.armed.append(function)

        def fired():
            with self._lock:
                return function in self.armed and not self.armed.remove(function)

        return fired

    def writes(self):
        return [each for each in self.log if each.wrote]

    def wire(self, name):
        """Method and status of each request about one object, dry runs aside."""
        return [
            (each.method, each.status)
            for each in self.log
            if (each.method == "GET" or each.is_write)
            and (each.path.endswith(f"/{name}") or (each.body or {}).get("metadata", {}).get("name") == name)
        ]

    def watching(self):
        return len(self._watches)

    def cut_watches(self):
        for connection in list(self._watches):
            self._watches.discard(connection)
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def mute_watches(self):
        """Open watches stay open, and carry nothing more."""
        self._muted |= self._watches

    def close(self):
        self._closing.set()
        self.cut_watches()
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, handler):
        data = handler.rfile.read(int(handler.headers.get("Content-Length") or 0))
        if len(data) < int(handler.headers.get("Content-Length") or 0):
            return None  # the client broke off
        url = urlsplit(handler.path)
        query = dict(parse_qsl(url.query))
        body = json.loads(data) if data and "protobuf" not in handler.headers.get("Content-Type", "") else None
        exchange = Exchange(handler.command, url.path, query, dict(handler.headers), body)
        with self._lock:
            self.log.append(exchange)
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            time.sleep(self.latency)
            fault = self._rule(exchange)
            if fault in (None, LOSE_REPLY, HANG_REPLY, TRICKLE):
                reply = self._forward(handler, url, data, exchange.is_watch)
        finally:
            with self._lock:
                self._in_flight -= 1
        if fault is None:
            exchange.status = reply.status
            if exchange.is_watch and reply.status == 200:
                return self._stream(handler, reply)
            return self._answer(handler, reply.status, reply.headers, reply.read(decode_content=False))
        if fault == TRICKLE:
            exchange.status = fault
            return self._trickle(handler, reply.status, reply.read())
        if fault in (LOSE_REPLY, LOSE_REQUEST, HANG, HANG_REPLY):
            exchange.status = reply.status if fault in (LOSE_REPLY, HANG_REPLY) and reply.status >= 300 else fault
            return self._closing.wait() if fault in (HANG, HANG_REPLY) else None
        status, headers, body = fault if isinstance(fault, tuple) else (fault, {}, None)
        exchange.status = status
        if not isinstance(body, bytes):
            if status >= 400 or not body:
                body = {"kind": "Status", "code": status, "message": "injected", **(body or {})}
            body = json.dumps(body).encode() + b"\n"
        return self._answer(handler, status, headers, body)

    def _forward(self, handler, url, data, is_watch):
        headers = urllib3.HTTPHeaderDict(
            [(key, value) for key, value in handler.headers.items() if key not in ("Host", "Content-Length")]
        )
        headers.update(self.added_headers)
        if is_watch:
            headers.discard("Accept-Encoding")
        target = f"{self._upstream}{url.path}?{url.query}"
        return self._pool.request(handler.command, target, body=data or None, headers=headers, preload_content=False)

    def _answer(self, handler, status, headers, data):
        handler.send_response(status)
        for key, value in headers.items():
            if key in self.passed_headers:
                handler.send_header(key, value)
        handler.send_header("Content-Length", str(len(data)))
        handler.end_headers()
        handler.wfile.write(data)
        handler.close_connection = False

    def _trickle(self, handler, status, data):
        handler.send_response(status)
        handler.send_header("Content-Length", str(len(data)))
        handler.end_headers()
        for byte in data:
            handler.wfile.write(bytes([byte]))
            if self._closing.wait(0.1):
                return

    def _stream(self, handler, reply):
        handler.send_response(200)
        handler.send_header("Transfer-Encoding", "chunked")
        handler.end_headers()
        self._watches.add(handler.connection)
        try:
            for chunk in reply.read_chunked():
                if handler.connection not in self._muted:
                    handler.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            if handler.connection in self._muted:
                self._closing.wait()
            handler.wfile.write(b"0\r\n\r\n")
        finally:
            self._watches.discard(handler.connection)
            reply.close()
