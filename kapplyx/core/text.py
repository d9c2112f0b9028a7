"""Wording that messages in every layer share."""

from collections.abc import Sequence


def abridged(items: Sequence[object], most: int) -> str:
    """`a, b and 3 more`."""
    return ", ".join(map(str, items[:most])) + (f" and {len(items) - most} more" if items[most:] else "")
