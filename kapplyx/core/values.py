"""Compare JSON values as the API server does, where `1` is not `true`."""

from typing import Any


def is_subset(wanted: Any, live: Any) -> bool:
    """Whether `live` holds all of `wanted`, with the same types, and lists of the same length."""
    if type(wanted) is not type(live):
        return False
    if type(wanted) is dict:
        return all(map(is_subset, wanted.values(), map(live.get, wanted)))
    if type(wanted) is list:
        return len(wanted) == len(live) and all(map(is_subset, wanted, live))
    return bool(wanted == live)


def same(old: Any, new: Any) -> bool:
    """Whether two values are equal and of the same types."""
    return bool(old == new) and is_subset(old, new)


def may_hold_null(value: Any) -> bool:
    """False only if no null stands at any depth. Few manifests have one, and this is far quicker than a walk."""
    return "None" in repr(value)
