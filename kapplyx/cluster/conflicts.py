"""Read, decide and write again when somebody else wrote first. Resending one request is `transport.py`'s job."""

from collections.abc import Callable
from typing import TypeVar

from kapplyx.core.deadline import Deadline, backoff
from kapplyx.core.errors import Conflict, Failure

T = TypeVar("T")

ROUNDS = 12


def retry_on_conflict(deadline: Deadline, attempt: Callable[[], T]) -> T:
    """Call `attempt`, which must read the object afresh, until it does not raise Conflict."""
    for number in range(ROUNDS):
        try:
            return attempt()
        except Conflict:
            deadline.sleep(backoff(number, first=0.01, cap=1))
    raise Failure(f"somebody else changed it each of the {ROUNDS} times that we tried; run again")
