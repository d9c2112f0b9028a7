"""Run one function over many items at once."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import TypeVar

from kapplyx.core.deadline import TICK, Halt

T = TypeVar("T")
R = TypeVar("R")

CUT_SHORT = "the run was cut short"
GRACE = 3.0
"""Seconds that requests in flight get to finish after a halt: CI runners kill soon after they ask."""


def as_finished(function: Callable[[T], R], items: Sequence[T], limit: int, halt: Halt) -> Iterator[tuple[int, R]]:
    """Yield each item's index and answer as it comes.

    An exception stops `halt` and is raised once the other answers are in, so finished work is still
    reported. Work that outlasts a halt by GRACE is abandoned, and its index never comes.
    """

    def guarded(item: T) -> R:
        try:
            return function(item)
        except BaseException:
            halt.stop(CUT_SHORT)
            raise

    pool = ThreadPoolExecutor(limit)
    finished: SimpleQueue[Future[R]] = SimpleQueue()
    pending = {pool.submit(guarded, item): index for index, item in enumerate(items)}
    for future in pending:
        future.add_done_callback(finished.put)
    fatal: BaseException | None = None
    give_up = float("inf")
    try:
        while pending and time.monotonic() < give_up:
            if halt.reason:
                give_up = min(give_up, time.monotonic() + GRACE)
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


def gather(function: Callable[[T], R], items: Iterable[T], limit: int, halt: Halt) -> list[R]:
    """Every answer, in the order of `items`, or an exception."""
    todo = list(items)
    answers = dict(as_finished(function, todo, limit, Halt(parent=halt)))
    if len(answers) < len(todo):
        halt.check()
    return [answers[index] for index in range(len(todo))]
