"""The last known state of a watched collection, and the events that explain each change to it."""

from collections.abc import Iterable

from kapplyx.model import Body, Ref, WatchEvent


class Mirror:
    """An object is its uid. A name that comes back under a new uid is a delete and an add."""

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
        """`items` must be a complete list: whatever it lacks is taken for deleted."""
        listed = {Ref.of(item): item for item in items}
        vanished = [self._objects.pop(ref) for ref in list(self._objects) if ref not in listed]
        tombstones = [WatchEvent("deleted", body, delete_state_unknown=True) for body in vanished]
        return tombstones + [event for item in listed.values() for event in self.saw(item)]
