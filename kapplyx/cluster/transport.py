"""Send JSON requests. Timeouts, retries and throttling are here and nowhere else."""

import json
import random
import re
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any, NamedTuple

from urllib3 import BaseHTTPResponse, Timeout
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ProxyError

from kapplyx.cluster import answers
from kapplyx.cluster.connection import Connection
from kapplyx.cluster.credentials import Grant
from kapplyx.cluster.dialling import CONNECT_TIMEOUT, Dialled
from kapplyx.cluster.inflight import InFlight, Watchdog
from kapplyx.cluster.request import Guard, Request
from kapplyx.core import pool
from kapplyx.core.deadline import TICK, Deadline, backoff
from kapplyx.core.errors import (
    ApiError,
    Cancelled,
    ClusterError,
    Denied,
    ForeignReply,
    Unanswered,
    Unreachable,
    Unsettled,
)
from kapplyx.core.model import Body

ATTEMPTS = 9
"""Tries after a 5xx, a broken connection or a gateway's reply. Their pauses add up to about six seconds."""
LOG_ATTEMPTS = 6
"""The same for a log, about one second. A node that cannot serve it must not hold up an undo."""
THROTTLED_FOR = 60
"""Seconds for which a request that keeps getting 429 is retried."""
LONGEST_LOG_LINE = 4000
FIRST_REPLY_TIMEOUT = 10
SILENT_FOR = 7
"""Seconds after which a server that has not answered or cannot be dialled gets no new attempt."""

_RETRIED = frozenset({0, 429, 500, 502, 503, 504})
_DOUBTED_REFUSALS = 2  # a proxy's own 401 or 403 may be a glitch, so it gets these retries, within 0.15 s
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
_ONE_BURST = 0.5  # seconds within which further 429s answer requests that were already out


class Throttle:
    """A limit on the requests in flight. It halves on a 429, and grows back by one for each round of successes."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.allowed = float(most)
        self._flying = 0
        self._last_cut = float("-inf")
        self._changed = threading.Condition()

    @contextmanager
    def slot(self, check: Callable[[], None]) -> Iterator[None]:
        """Wait until another request may be sent, unless `check` raises meanwhile."""
        with self._changed:
            while self._flying >= int(self.allowed):
                check()
                self._changed.wait(TICK)
            self._flying += 1
        try:
            yield
        finally:
            with self._changed:
                self._flying -= 1
                self._changed.notify(2)

    def succeeded(self) -> None:
        with self._changed:
            self.allowed = min(self._most, self.allowed + 1 / self.allowed)

    def pushed_back(self) -> None:
        with self._changed:
            if time.monotonic() - self._last_cut > _ONE_BURST:
                self._last_cut = time.monotonic()
                self.allowed = max(1.0, self.allowed / 2)


class _Reply(NamedTuple):
    response: BaseHTTPResponse
    body: Any
    """The parsed JSON of the response, or None."""
    error: ApiError | None


class Transport:
    def __init__(
        self,
        connection: Connection,
        timeout: float,
        concurrency: int,
        log: Callable[[str], None] | None,
        *,
        retries: bool = True,
    ) -> None:
        self.connection = connection
        self._name = f"{connection.access.address} (context {connection.access.context})"
        self.timeout = timeout
        self.concurrency = concurrency
        self._throttle = Throttle(concurrency)
        self._watchdog = Watchdog()
        self._log = log
        self._retries = retries
        self._has_answered = False
        self._clock_ahead = 0.0

    def send(self, request: Request, deadline: Deadline) -> Body:
        with self._watchdog.guard(deadline, pool.GRACE) as flight:
            try:
                body: Body = self._send_with_retries(request, flight, None).body
            except Cancelled as halted:
                if request.writes and flight.unclear:
                    done = "deleted" if request.method == "DELETE" else "written"
                    raise Unanswered(
                        f"{halted} with no answer from the server; it may or may not have been {done}"
                    ) from None
                raise
        return body

    def stream(self, request: Request, deadline: Deadline, silence: float) -> Iterator[Any]:
        """The events of a watch, or the lines of a log. It ends when the connection does, or is silent for too long."""
        with self._watchdog.guard(deadline, 0) as flight:
            response = self._send_with_retries(request, flight, silence).response
            try:
                if request.plain:
                    yield from (line.decode(errors="replace") for line in _lines(response, LONGEST_LOG_LINE))
                    return
                for event in map(_parsed, _lines(response)):
                    if not answers.is_event(event):
                        raise answers.error_for(response.status, response.reason, None)
                    yield event
            except (HTTPError, OSError):
                return
            finally:
                flight.socket = None
                response.close()

    def open_ahead(self, count: int, dialled: Dialled) -> None:
        self.connection.open_ahead(count, min(self.timeout, CONNECT_TIMEOUT), dialled)

    def _send_with_retries(self, request: Request, flight: InFlight, silence: float | None) -> _Reply:
        started = time.monotonic()
        failures, renewed, held_up = 0, False, 0.0
        attempts = LOG_ATTEMPTS if request.plain else ATTEMPTS
        for attempt in count():
            flight.check()
            asked = time.monotonic()
            if request.guard:
                request.guard.ensure_fresh(flight.deadline)
            grant = self.connection.log_in(flight.deadline)
            held_up += time.monotonic() - asked  # a login by a person at a browser may take minutes
            pause, dialled, code = backoff(attempt), True, 0
            try:
                reply = self._attempt(request, flight, grant, silence)
                if not reply.error:
                    self._throttle.succeeded()
                    return reply
                error, code = reply.error, reply.response.status
                pause = max(pause, _retry_after(reply.response))
            except (HTTPError, OSError) as broken:
                error = self._connection_error(request, broken)
                dialled = not isinstance(broken, ConnectTimeoutError | ProxyError)
            waited = time.monotonic() - started - held_up
            if isinstance(error, Denied) or not self._retries:
                raise error
            if code == 401 and not renewed and self.connection.credentials.rejected(grant):
                self.connection.pool.clear()  # a client certificate is presented only by a new connection
                renewed = True
                continue
            if error.status == 401:
                raise ClusterError(f"{self._name} rejects the credentials") from None
            if isinstance(error, ForeignReply) and code in answers.REFUSALS and failures >= _DOUBTED_REFUSALS:
                if code == 403 and self._has_answered:
                    raise error  # the proxy lets other requests through
                verdict = "rejects the credentials" if code == 401 else "refuses access"
                raise ClusterError(f"{self._name} {verdict}: {error}") from None
            if error.status not in _RETRIED and not isinstance(error, ForeignReply):
                raise error
            if error.status == 429:
                self._throttle.pushed_back()
                if waited + pause > THROTTLED_FOR:
                    raise error
            else:
                failures += 1
                flight.unclear |= flight.sent
                flight.check()
                if not (dialled and self._has_answered) and (failures >= attempts or waited > SILENT_FOR):
                    raise Unreachable(f"cannot reach {self._name}: {error}")
                if dialled and request.moved and request.moved():
                    raise Unsettled(str(error), time.time() + self._clock_ahead - (time.monotonic() - started))
                if failures >= attempts or waited > 2 * self.timeout:
                    raise self._final_error(error, flight.deadline)
            flight.deadline.sleep(pause)
        raise AssertionError

    def _attempt(self, request: Request, flight: InFlight, grant: Grant, silence: float | None) -> _Reply:
        """Send the request once. The events of a watch are left for the caller to read."""
        headers = self.connection.headers(grant)
        headers["Accept"] = request.accept
        payload: bytes | Iterator[bytes] | None = None
        if request.body is not None:
            headers["Content-Type"] = "application/json"
            payload = json.dumps(request.body, separators=(",", ":")).encode()
            if request.guard:
                headers["Content-Length"], payload = str(len(payload)), _while_fresh(request.guard, payload)
        patience = silence or self.timeout
        if not self._has_answered:
            patience = min(patience, FIRST_REPLY_TIMEOUT)
        with self._throttle.slot(flight.check), flight.attempt(keep_socket=request.is_stream):
            response = self.connection.pool.urlopen(
                request.method,
                self.connection.access.server + request.url,
                body=payload,
                headers=headers,
                timeout=Timeout(connect=min(patience, CONNECT_TIMEOUT), read=patience),
                preload_content=not request.is_stream,
                redirect=False,
                retries=False,
            )
        if self._log:
            self._log(f"{request.method} {request.url} {response.status}")
        if request.is_stream and response.status == 200:
            return _Reply(response, None, None)
        flight.socket = None
        body = _parsed(response.data)
        reply = _Reply(response, body, self._refusal(request, grant, response, body, flight.deadline))
        if not isinstance(reply.error, ForeignReply):
            self._note_reply(request, response)
        return reply

    def _refusal(
        self, request: Request, grant: Grant, response: BaseHTTPResponse, body: Any, deadline: Deadline
    ) -> ApiError | None:
        if 200 <= response.status < 300 and isinstance(body, dict) and request.expects(body):
            return None

        def discover(path: str) -> Body | None:
            reply = self._probe(Request("GET", path, expects=answers.is_discovery), deadline)
            return reply.body if reply and not reply.error else None

        # The server puts an Audit-Id on all that it sends, but not every gateway passes it on.
        from_server = "Audit-Id" in response.headers or (
            (response.status, response.data) == (404, answers.UNSERVED) and answers.is_unserved(request.path, discover)
        )
        error = answers.error_for(response.status, response.reason, body, from_server=from_server)
        if isinstance(error, ForeignReply) and response.status in answers.REFUSALS:
            logins = [grant.header or "", *getattr(self.connection.pool, "proxy_headers", {}).values()]
            return answers.proxy_refusal(response.status, response.data, body, logins, request.body)
        return error

    def _probe(self, request: Request, deadline: Deadline) -> _Reply | None:
        """Send a GET once, with no retries, to help classify the failure of another request."""
        with self._watchdog.guard(deadline, pool.GRACE) as flight, suppress(HTTPError, OSError):
            return self._attempt(request, flight, self.connection.log_in(deadline), CONNECT_TIMEOUT)
        return None

    def _note_reply(self, request: Request, response: BaseHTTPResponse) -> None:
        if not self._has_answered and response.status < 500:
            self._has_answered = True
            with suppress(ValueError):
                self._clock_ahead = parsedate_to_datetime(response.headers.get("Date", "")).timestamp() - time.time()
        if request.warnings is not None:
            for text in _WARNING.findall(response.headers.get("Warning", "")):
                request.warnings.append(re.sub(r"\\(.)", r"\1", text))

    def _connection_error(self, request: Request, broken: Exception) -> ApiError:
        cause: BaseException = broken
        while inner := cause.__cause__ or next((a for a in cause.args if isinstance(a, Exception)), None):
            cause = inner
        if isinstance(cause, ssl.SSLCertVerificationError):
            whom = f"the proxy for {self._name}" if isinstance(broken, ProxyError) else self._name
            raise ClusterError(f"cannot trust {whom}: {cause.verify_message}") from None
        reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
        if self._log:
            self._log(f"{request.method} {request.url} no reply: {reason}")
        return ApiError(0, f"no reply ({reason})")

    def _final_error(self, error: ApiError, deadline: Deadline) -> Exception:
        """Return `error` if only this request fails, as with a bad webhook, or `Unreachable` if the server is down."""
        for _ in range(3):
            reply = self._probe(Request("GET", "/version", expects=answers.is_version), deadline)
            if reply and reply.response.status < 500 and not isinstance(reply.error, ForeignReply):
                return error
            deadline.sleep(0.1)
        return Unreachable(f"lost {self._name}: {error}")


def _while_fresh(guard: Guard, payload: bytes) -> Iterator[bytes]:
    """Yield the body only if the lock still holds. A request cut off before its body does nothing, and is retried."""
    if not guard.is_fresh():
        raise OSError("it was held back")
    yield payload


def _parsed(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def _lines(response: BaseHTTPResponse, longest: int | None = None) -> Iterator[bytes]:
    """Those that are not blank, each cut to `longest` bytes."""
    rest = b""
    while data := response.read1(1 << 16, decode_content=True):
        *lines, rest = (line[:longest] for line in (rest + data).split(b"\n"))
        yield from filter(bytes.strip, lines)
    if rest.strip():
        yield rest


def _retry_after(response: BaseHTTPResponse) -> float:
    seconds = response.headers.get("Retry-After", "")
    return min(int(seconds), THROTTLED_FOR / 2) * random.uniform(1, 1.25) if seconds.isdecimal() else 0
