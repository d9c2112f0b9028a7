"""Send JSON requests. Timeouts and retries are here and nowhere else."""

import json
import random
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import count

from urllib3 import BaseHTTPResponse, Timeout
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ProxyError, SSLError

from kapplyx.cluster.answers import error_for
from kapplyx.cluster.connection import Connection
from kapplyx.cluster.request import Request
from kapplyx.cluster.throttle import Throttle
from kapplyx.core.deadline import Deadline, backoff
from kapplyx.core.errors import ApiError, ClusterError, Unreachable, Unsettled
from kapplyx.core.model import Body

ATTEMPTS = 9
"""For a 5xx or a broken connection. Their pauses add up to about six seconds."""
THROTTLED_FOR = 60
"""Seconds for which a request that keeps getting 429 is retried."""
CONNECT_TIMEOUT = 5
FIRST_REPLY_TIMEOUT = 10
SILENT_FOR = 7
"""Seconds after which a server that has not answered or cannot be dialled gets no new attempt."""

_RETRIED = frozenset({0, 429, 500, 502, 503, 504})
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


class Transport:
    def __init__(
        self,
        connection: Connection,
        timeout: float,
        concurrency: int,
        log: Callable[[str], None] | None,
    ) -> None:
        self._connection = connection
        self.timeout = timeout
        self._throttle = Throttle(concurrency)
        self._log = log
        self._has_answered = False
        self._clock_ahead = 0.0

    def send(self, request: Request, deadline: Deadline) -> Body:
        body = _parsed(self._persist(request, deadline, None))
        if not isinstance(body, dict):
            raise ClusterError(f"{self._connection.access.address} does not answer like a Kubernetes API server")
        return body

    def stream(self, request: Request, deadline: Deadline, silence: float) -> Iterator[Body]:
        """The lines of a watch. It ends when the connection closes, breaks, or is silent for too long."""
        response = self._persist(request, deadline, silence)
        try:
            rest = b""
            while data := response.read1(1 << 16, decode_content=True):
                *lines, rest = (rest + data).split(b"\n")
                yield from map(json.loads, filter(None, lines))
        except (HTTPError, OSError, ValueError):
            return
        finally:
            response.close()

    def close(self) -> None:
        self._connection.pool.clear()

    def _persist(self, request: Request, deadline: Deadline, silence: float | None) -> BaseHTTPResponse:
        started = time.monotonic()
        failures, renewed = 0, False
        for attempt in count():
            renewals = self._connection.credentials.renewals
            pause, dialled = backoff(attempt), True
            try:
                response = self._attempt(request, silence)
                if 200 <= response.status < 300:
                    self._throttle.succeeded()
                    return response
                error = error_for(response.status, response.reason, _parsed(response))
                pause = max(pause, _retry_after(response))
            except (HTTPError, OSError) as broken:
                error = self._breakage(request, broken)
                dialled = not isinstance(broken, ConnectTimeoutError | ProxyError)
            waited = time.monotonic() - started
            if error.status == 401:
                if renewed or not self._connection.credentials.rejected(max(renewals, 1)):
                    raise ClusterError(f"{self._name} rejects the credentials") from None
                self.close()  # a client certificate is presented only by a new connection
                renewed = True
                continue
            if error.status not in _RETRIED:
                raise error
            if error.status == 429:
                self._throttle.pushed_back()
                if waited + pause > THROTTLED_FOR:
                    raise error
            else:
                failures += 1
                if not (dialled and self._has_answered) and (failures >= ATTEMPTS or waited > SILENT_FOR):
                    raise Unreachable(f"cannot reach {self._name}: {error}")
                if dialled and request.moved and request.moved():
                    raise Unsettled(str(error), time.time() + self._clock_ahead - (time.monotonic() - started))
                if failures >= ATTEMPTS or waited > 2 * self.timeout:
                    raise self._given_up(error, deadline)
            deadline.sleep(pause)
        raise AssertionError

    def _attempt(self, request: Request, silence: float | None) -> BaseHTTPResponse:
        headers = self._connection.headers()
        headers["Accept"] = request.accept
        payload = None
        if request.body is not None:
            headers["Content-Type"] = "application/json"
            payload = json.dumps(request.body, separators=(",", ":")).encode()
        patience = silence or self.timeout
        if not self._has_answered:
            patience = min(patience, FIRST_REPLY_TIMEOUT)
        with self._throttle:
            response = self._connection.pool.urlopen(
                request.method,
                self._connection.access.server + request.url,
                body=payload,
                headers=headers,
                timeout=Timeout(connect=min(patience, CONNECT_TIMEOUT), read=patience),
                preload_content=silence is None,
                redirect=False,
                retries=False,
            )
        self._hear(request, response)
        return response

    def _hear(self, request: Request, response: BaseHTTPResponse) -> None:
        if self._log:
            self._log(f"{request.method} {request.url} {response.status}")
        if not self._has_answered and response.status < 500:
            self._has_answered = True
            with suppress(ValueError):
                self._clock_ahead = parsedate_to_datetime(response.headers.get("Date", "")).timestamp() - time.time()
        if request.warnings is not None:
            for text in _WARNING.findall(response.headers.get("Warning", "")):
                request.warnings.append(re.sub(r"\\(.)", r"\1", text))

    def _breakage(self, request: Request, broken: Exception) -> ApiError:
        cause: BaseException = broken
        while inner := cause.__cause__ or next((a for a in cause.args if isinstance(a, Exception)), None):
            cause = inner
        if isinstance(broken, SSLError) and isinstance(cause, ssl.SSLCertVerificationError):
            raise ClusterError(f"cannot trust {self._name}: {cause.verify_message}") from None
        reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
        if self._log:
            self._log(f"{request.method} {request.url} no reply: {reason}")
        return ApiError(0, f"no reply ({reason})")

    def _given_up(self, error: ApiError, deadline: Deadline) -> Exception:
        """One request may be at fault, a webhook's for instance. If the whole server is, the run ends."""
        for _ in range(3):
            with suppress(HTTPError, OSError):
                if self._attempt(Request("GET", "/version"), CONNECT_TIMEOUT).status < 500:
                    return error
            deadline.sleep(0.1)
        return Unreachable(f"lost {self._name}: {error}")

    @property
    def _name(self) -> str:
        return f"{self._connection.access.address} (context {self._connection.access.context})"


def _parsed(response: BaseHTTPResponse) -> object:
    try:
        return json.loads(response.data)
    except ValueError:
        return None


def _retry_after(response: BaseHTTPResponse) -> float:
    seconds = response.headers.get("Retry-After", "")
    return min(int(seconds), THROTTLED_FOR / 2) * random.uniform(1, 1.25) if seconds.isdecimal() else 0
