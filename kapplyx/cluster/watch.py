"""List, then watch from that version, for as long as it takes. A watch never ends silently."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from kapplyx.cluster.client import Cluster
from kapplyx.core.deadline import backoff
from kapplyx.core.errors import ApiError, Cancelled, ClusterError, ForeignReply, Unreachable
from kapplyx.core.events import Emit, Note
from kapplyx.core.model import Body, Collection, Ref, WatchEvent

_GRACE_AFTER_OUTAGE = 10
"""Seconds in which a server that has just restarted may refuse what it will soon allow."""


class Listed(NamedTuple):
    """A marker that the events so far amount to the whole collection as of this resourceVersion."""

    version: str


def follow(
    cluster: Cluster,
    collection: Collection,
    query: Mapping[str, object],
    emit: Emit,
    lifetime: Callable[[], float] | None = None,
    *,
    patient: bool = False,
) -> Iterator[WatchEvent | Listed]:
    """Yield events until an error is raised. Reconnecting after `lifetime()` seconds detects a dead connection.

    With `patient`, an outage is waited out even before the first list has succeeded.
    """
    store = Store()
    version: str | None = None
    has_listed, outage = False, False
    failures, last_failure = 0, float("-inf")
    while True:
        began = time.monotonic()
        try:
            if version is None:
                pages = cluster.all_pages(collection, query)
                version, has_listed = pages[-1]["metadata"]["resourceVersion"], True
                yield from store.relisted(item for page in pages for item in page["items"])
                yield Listed(version or "")
                del pages
            seconds = math.ceil(lifetime() if lifetime else cluster.request_timeout)
            for raw in cluster.watch(collection, {**query, "resourceVersion": version}, seconds):
                cluster.deadline.check()
                if raw["type"] == "ERROR":
                    version = None
                    break
                version, failures = raw["object"]["metadata"]["resourceVersion"], 0
                if raw["type"] != "BOOKMARK":
                    yield from store.saw(raw["object"], deleted=raw["type"] == "DELETED")
            outage = False
            last_failure = time.monotonic() if time.monotonic() - began < seconds - 1 else last_failure
        except (ApiError, ClusterError) as error:
            status = error.status if isinstance(error, ApiError) else 401
            passing = isinstance(error, Unreachable) or status in (0, 429) or status >= 500
            if status == 410:
                version = None
            elif not (has_listed or (patient and passing)) or not (
                passing or began - last_failure < _GRACE_AFTER_OUTAGE
            ):
                raise
            elif not outage:
                emit(Note(f"The watch of {collection.resource} is broken ({error}); trying again"))
                outage = True
            elif isinstance(error, ForeignReply):  # a gateway that lets no watch through may still let us list
                version = None
            last_failure = time.monotonic() if passing else last_failure
        failures = 0 if time.monotonic() - began > 1 else failures + 1
        cluster.deadline.sleep(backoff(failures))


def in_background(work: Callable[[], None], fail: Callable[[Exception], None]) -> None:
    """Run a watch loop until its deadline, in a daemon thread, since it may be blocked on a quiet connection."""

    def run() -> None:
        try:
            with suppress(Cancelled):
                work()
        except Exception as error:
            fail(error)

    threading.Thread(target=run, daemon=True).start()


class Store:
    """The last seen state of each watched object. A name that comes back under a new uid is a delete and an add."""

    def __init__(self) -> None:
        self._objects: dict[Ref, Body] = {}

    def saw(self, body: Body, *, deleted: bool = False) -> list[WatchEvent]:
        ref = Ref.of(body)
        known = self._objects.pop(ref, None)
        events = []
        if known and known["metadata"]["uid"] != body["metadata"]["uid"]:
            events.append(WatchEvent("deleted", known, delete_state_unknown=True))
            known = None
        if deleted:
            return [*events, WatchEvent("deleted", body)] if known else events
        self._objects[ref] = body
        if not known:
            events.append(WatchEvent("added", body))
        elif known["metadata"]["resourceVersion"] != body["metadata"]["resourceVersion"]:
            events.append(WatchEvent("modified", body))
        return events

    def relisted(self, items: Iterable[Body]) -> list[WatchEvent]:
        """Return the events that lead to `items`, which must be a complete list: what it lacks counts as deleted."""
        listed = {Ref.of(item): item for item in items}
        vanished = [self._objects.pop(ref) for ref in list(self._objects) if ref not in listed]
        tombstones = [WatchEvent("deleted", body, delete_state_unknown=True) for body in vanished]
        return tombstones + [event for item in listed.values() for event in self.saw(item)]
