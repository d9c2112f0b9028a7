"""Filter watch events by what changed. State is kept by uid, so a recreated object is always new."""

from typing import Any

from kapplyx.errors import InputError
from kapplyx.model import WatchEvent

NAMES = ("generation", "labels", "annotations", "finalizers")


class Predicates:
    """Passes an event if any of the named properties changed. With no names, it passes all."""

    def __init__(self, *names: str) -> None:
        for name in names:
            if name not in NAMES:
                raise InputError(f"{name!r} is not a predicate; choose from {', '.join(NAMES)}")
        self._names = names
        self._seen: dict[str, list[Any]] = {}

    def passes(self, event: WatchEvent) -> bool:
        """Show it every event once, in order."""
        before = self._seen.pop(event.uid, None)
        if event.type == "deleted" or not self._names:
            return True
        metadata = event.object["metadata"]
        now = self._seen[event.uid] = [metadata.get(name) or None for name in self._names]
        # Having no labels is a value like any other. Having no generation says nothing about a change.
        return now != before or ("generation" in self._names and "generation" not in metadata)
