"""Who wrote the live value that a change replaces, and when."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kapplyx.core.model import MANAGER, Body, FieldChange, Item, Path
from kapplyx.rules.fields.managed_fields import Owners


def attributed(changes: Sequence[FieldChange], live: Body) -> Iterator[FieldChange]:
    """Removing a field leaves no trace, so a change that puts one back names nobody."""
    if not changes:
        return
    owners = Owners(live)
    entries = [each for each in live["metadata"].get("managedFields") or () if each.get("subresource") != "status"]
    times = {each.get("manager"): each.get("time") for each in sorted(entries, key=lambda each: each.get("time", ""))}
    for change in changes:
        writers: set[str] = set()
        with suppress(LookupError, TypeError):  # a list item without a name may have moved
            writers = set() if change.op == "add" else owners.writers(_in_live(change.path, live))
        manager = max(writers, key=lambda each: (each != MANAGER, times.get(each) or "", each), default=None)
        yield replace(change, manager=manager, time=times.get(manager)) if manager else change


def _in_live(path: Path, live: Body) -> Path:
    """A change counts list items as they will be."""
    steps: list[str | int] = []
    value: Any = live
    for step in path:
        if (
            isinstance(step, Item)
            and step.name
            and Item(step, value[step] if step < len(value) else None).name != step.name
        ):
            step = {Item(index, item).name: index for index, item in enumerate(value)}[step.name]
        steps.append(step)
        value = value[step]
    return tuple(steps)
