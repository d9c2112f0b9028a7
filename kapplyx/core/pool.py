"""Run one function over many items at once."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import Empty, Queue
from typing import Any, Generic, TypeVar

from kapplyx.core.deadline import TICK, Deadline
from kapplyx.core.errors import KapplyxError

T = TypeVar("T")
R = TypeVar("R")

CUT_SHORT = "the run was cut short"
GRACE = 3.0
"""Seconds that requests in flight get to finish after a deadline: CI runners kill soon after they ask."""
_TO_REPORT = 0.5  # seconds more, for work whose request was ended after GRACE to say what became of it


def as_finished(
    function: Callable[[T], R], items: Sequence[T], limit: int, deadline: Deadline
) -> Iterator[tuple[int, R]]:
    """Yield each item's index and answer as it comes.

    An exception cancels `deadline` and is raised once the other answers are in, so finished work is still
    reported. Work that outlasts it by GRACE is abandoned, and its index never comes.
    """

    def guarded(item: T) -> R:
        try:
            return function(item)
        except BaseException:
            deadline.cancel(CUT_SHORT)
            raise

    pool = ThreadPoolExecutor(limit)
    # Not a SimpleQueue: its `get` can wait for ever if a signal arrives after the timeout, as when a frozen run wakes.
    finished: Queue[Future[R]] = Queue()
    pending = {pool.submit(guarded, item): index for index, item in enumerate(items)}
    for future in pending:
        future.add_done_callback(finished.put)
    fatal: BaseException | None = None
    give_up = float("inf")
    try:
        while pending and time.monotonic() < give_up:
            if deadline.reason:
                give_up = min(give_up, time.monotonic() + GRACE + _TO_REPORT)
            try:
                future = finished.get(timeout=TICK)
            except Empty:
                continue
            index = pending.pop(future)
            if error := future.exception():
                fatal = fatal or error
            else:
                yield index, future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if fatal:
        raise fatal


def gather(function: Callable[[T], R], items: Iterable[T], limit: int, deadline: Deadline) -> list[R]:
    """Every answer, in the order of `items`, or an exception."""
    todo = list(items)
    errors: list[Exception] = []

    def unless_failed(item: T) -> R:
        if errors:  # no answer will be used, and each further try could run a failing credential plugin again
            raise errors[0]
        try:
            return function(item)
        except Exception as error:
            errors.append(error)
            raise

    answers = dict(as_finished(unless_failed, todo, limit, Deadline(parent=deadline)))
    if len(answers) < len(todo):
        deadline.check()
    return [answers[index] for index in range(len(todo))]


class Background(Generic[R]):
    """Work that starts at once, in a thread that can be left behind."""

    def __init__(self, work: Callable[[], R]) -> None:
        self._future: Future[R] = Future()

        def run() -> None:
            try:
                self._future.set_result(work())
            except Exception as error:
                self._future.set_exception(error)

        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()

    @property
    def is_done(self) -> bool:
        return self._future.done()

    @property
    def has_failed(self) -> bool:
        return self._future.done() and self._future.exception() is not None

    def result(self, check: Callable[[], None] = lambda: None) -> R:
        """Wait for it, unless `check` raises meanwhile."""
        while not self._future.done():
            check()
            self._thread.join(TICK)
        return self._future.result()


class BackgroundGroup:
    """Background work that must not outlive its run. Each piece has to end soon after the deadline that it is given."""

    def __init__(self, deadline: Deadline) -> None:
        self.deadline = Deadline(parent=deadline)
        self._started: list[Background[Any]] = []

    def start(self, work: Callable[[Deadline], R]) -> Background[R]:
        self._started.append(started := Background(partial(work, self.deadline)))
        return started

    def close(self) -> None:
        self.deadline.cancel(CUT_SHORT)
        for each in self._started:
            with suppress(KapplyxError):  # nobody has asked for its answer
                each.result()
