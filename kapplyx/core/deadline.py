"""Every wait goes through a `Deadline`, which is how one timeout or signal ends them all."""

import random
import time
from collections.abc import Iterator

from kapplyx.core.errors import Cancelled

TICK = 0.05
"""How often a wait looks at its deadline. A plain flag, unlike an Event, is safe to set from a signal handler."""


INTERRUPTED = "interrupted"


def backoff(attempt: int, first: float = 0.05, cap: float = 2.0) -> float:
    """The pause after failed attempt number `attempt` (from 0): doubling, jittered, capped."""
    return min(cap, first * 2.0 ** min(attempt, 20)) * random.uniform(0.5, 1.0)


class Deadline:
    """Says when work must end: on `cancel()`, after `timeout` seconds, or when its parent does."""

    def __init__(self, timeout: float | None = None, parent: "Deadline | None" = None) -> None:
        self._timeout = timeout
        self._started = time.monotonic()
        self._parent = parent
        self._stopped: str | None = None
        self._ends = self._started + timeout if timeout else float("inf")

    def cancel(self, reason: str) -> None:
        self._stopped = self._stopped or reason
        self._ends = min(self._ends, time.monotonic())

    @property
    def reason(self) -> str | None:
        """Why work must end, or None while it may go on."""
        if self._timeout and time.monotonic() - self._started > self._timeout:
            self.cancel(f"timed out after {self._timeout:g}s")
        return self._stopped or (self._parent.reason if self._parent else None)

    @property
    def remaining(self) -> float:
        """Seconds until work must end. They go below zero once it is overdue."""
        return min(self._ends - time.monotonic(), self._parent.remaining if self._parent else float("inf"))

    def check(self) -> None:
        if reason := self.reason:
            raise Cancelled(reason)

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.check()
            time.sleep(min(left, TICK))
        self.check()

    def attempts(self, seconds: float = float("inf"), cap: float = 1.0) -> Iterator[int]:
        """Count attempts, the first at once and the rest after a backoff, for about `seconds`."""
        end = time.monotonic() + seconds
        attempt = 0
        yield attempt
        while time.monotonic() < end:
            self.sleep(backoff(attempt, cap=cap))
            attempt += 1
            yield attempt
