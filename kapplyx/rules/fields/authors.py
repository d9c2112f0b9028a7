"""Who wrote the live value that a change replaces, and when."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kapplyx.core.model import MANAGER, Body, FieldChange
from kapplyx.core.paths import as_before
from kapplyx.rules.fields.managed_fields import Owners


def attributed(changes: Sequence[FieldChange], live: Body) -> Iterator[FieldChange]:
    """Name the last writer in each change. Removing a field leaves no trace, so putting one back names nobody."""
    if not changes:
        return
    owners = Owners(live)
    entries = [each for each in live["metadata"].get("managedFields") or () if each.get("subresource") != "status"]
    times = {each.get("manager"): each.get("time") for each in sorted(entries, key=lambda each: each.get("time", ""))}
    for change in changes:
        writers = set() if change.op == "add" else owners.writers(as_before(change.path))
        manager = max(writers, key=lambda each: (each != MANAGER, times.get(each) or "", each), default=None)
        yield replace(change, manager=manager, time=times.get(manager)) if manager else change
