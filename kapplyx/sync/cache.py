"""A cache of several collections, kept current by their watches."""

from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from queue import Empty, Queue

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.watch import Listed, follow, in_background
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import KapplyxError
from kapplyx.core.events import Emit, Warn
from kapplyx.core.model import Body, Collection, Ref, WatchEvent

News = tuple[Collection, WatchEvent | Listed, Body | None]
"""What a collection's watch said and, for an event, the object's state before it."""


class Informer:
    """The watches run in threads, but the cache changes only inside `news`."""

    def __init__(self, cluster: Cluster, emit: Emit, lifetime: Callable[[], float]) -> None:
        self._cluster = cluster
        self._emit = emit
        self._lifetime = lifetime
        self._queue: Queue[tuple[Collection, Deadline, WatchEvent | Listed | Exception]] = Queue()
        self._watches: dict[Collection, Deadline] = {}
        self._objects: dict[Collection, dict[Ref, Body]] = {}

    def get(self, collection: Collection, ref: Ref) -> Body | None:
        return self._objects.get(collection, {}).get(ref)

    def cover(self, collections: Set[Collection]) -> None:
        """Watch exactly these. One whose watch was refused is tried again."""
        for collection in self._watches.keys() - collections:
            self._drop(collection)
        for collection in collections - self._watches.keys():
            self._start(collection)

    def news(self, timeout: float) -> Iterator[News]:
        """What has arrived, after waiting up to `timeout` for the first of it."""
        with suppress(Empty):
            for _ in range(self._queue.qsize() or 1):
                collection, deadline, item = self._queue.get(timeout=timeout)
                if self._watches.get(collection) is not deadline:
                    continue
                if isinstance(item, KapplyxError):
                    self._drop(collection)
                    self._emit(Warn(f"cannot watch {collection.resource}, so only full passes repair them: {item}"))
                elif isinstance(item, Exception):
                    raise item
                else:
                    yield collection, item, self._absorb(collection, item) if isinstance(item, WatchEvent) else None

    def _absorb(self, collection: Collection, event: WatchEvent) -> Body | None:
        before = self._objects[collection].pop(event.ref, None)
        if event.type != "deleted":
            self._objects[collection][event.ref] = event.object
        return before

    def _start(self, collection: Collection) -> None:
        deadline = self._watches[collection] = Deadline(parent=self._cluster.deadline)
        self._objects[collection] = {}

        def relay() -> None:
            for item in follow(
                self._cluster.within(deadline), collection, {}, self._emit, self._lifetime, patient=True
            ):
                self._queue.put((collection, deadline, item))

        in_background(relay, lambda error: self._queue.put((collection, deadline, error)))

    def _drop(self, collection: Collection) -> None:
        self._watches.pop(collection).cancel("no longer watched")
        del self._objects[collection]
