"""Work on sets side by side, each as soon as those that it needs are done."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from graphlib import TopologicalSorter
from queue import Empty, Queue

from kapplyx.core.deadline import TICK, Deadline

MOST_STARTING = 16
"""So many sets start at once. One that has run for STARTING seconds is mostly waiting, and makes room for another."""
STARTING = 2.0


def side_by_side(
    after: Mapping[str, Sequence[str]],
    work: Callable[[str], bool],
    skip: Callable[[str, str], None],
    deadline: Deadline,
) -> None:
    """Call `work` for each set, in a thread, once it has returned True for all that the set comes `after`.

    `after` has to name the indirect ones too. For a set that never starts, `skip` is called with the reason.
    An exception starts no further set, and is raised once the running ones have ended.
    """
    graph = TopologicalSorter(after)
    graph.prepare()
    finished: Queue[tuple[str, bool | Exception]] = Queue()
    started: dict[str, float] = {}
    ready: list[str] = []
    failed: set[str] = set()
    errors: list[Exception] = []

    def run(name: str) -> None:
        try:
            finished.put((name, work(name)))
        except Exception as error:
            finished.put((name, error))

    def why_not(name: str) -> str | None:
        cause = next((f"the set {each} has failed" for each in after[name] if each in failed), None)
        return deadline.reason or cause or ("the run was cut short" if errors else None)

    while graph.is_active():
        ready += graph.get_ready()
        for name in list(ready):
            if reason := why_not(name):
                skip(name, reason)
                graph.done(name)
            elif sum(time.monotonic() - since < STARTING for since in started.values()) < MOST_STARTING:
                started[name] = time.monotonic()
                threading.Thread(target=run, args=(name,), daemon=True).start()
            else:
                continue
            ready.remove(name)
        with suppress(Empty):
            name, result = finished.get(block=bool(started), timeout=TICK)
            errors += [result] if isinstance(result, Exception) else []
            failed |= set() if result is True else {name}
            del started[name]
            graph.done(name)
    if errors:
        raise errors[0]
