"""Small things about text that every layer shares."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime


def abridged(items: Sequence[object], most: int) -> str:
    """`a, b and 3 more`."""
    return ", ".join(map(str, items[:most])) + (f" and {len(items) - most} more" if items[most:] else "")


def texts(given: Iterable[str]) -> tuple[str, ...]:
    """A caller's list of texts. A single text counts as one item, and not as its letters."""
    return (given,) if isinstance(given, str) else tuple(given)


def timestamp(timespec: str = "seconds") -> str:
    """The present moment as Kubernetes writes a time: `2026-01-31T12:00:00Z`."""
    return datetime.now(UTC).isoformat(timespec=timespec).replace("+00:00", "Z")
