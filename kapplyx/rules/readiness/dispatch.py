"""Is this object ready? A pure function of its state."""

from collections.abc import Iterator
from typing import Any

from kapplyx.core.model import Body
from kapplyx.core.paths import Pattern, children, dig, matches
from kapplyx.rules import annotations, kinds
from kapplyx.rules.annotations import ConditionIs, FieldIs
from kapplyx.rules.readiness.conditions import by_type, describe, is_stale
from kapplyx.rules.readiness.status import READY, UNSEEN, Readiness, failed, unseen, waiting
from kapplyx.rules.unchecked import text


def readiness_of(body: Body) -> Readiness:
    """Whether an object, as the server returns it, is ready, has failed for good, or is neither yet."""
    if not annotations.is_awaited(body):
        return READY
    if dig(body, "metadata", "deletionTimestamp"):
        return failed("it is being deleted")
    if wanted := annotations.ready_when(body):
        return unseen(body) or (_by_field(body, wanted) if isinstance(wanted, FieldIs) else _by_condition(body, wanted))
    return kinds.of({key: text(body, key) for key in ("apiVersion", "kind")}).readiness(body)


def _by_condition(body: Body, wanted: ConditionIs) -> Readiness:
    found = {name.lower(): each for name, each in by_type(body.get("status")).items()}.get(wanted.type.lower())
    if not found:
        return waiting(f"no {wanted.type} condition yet")
    if is_stale(found, body):
        return UNSEEN
    return READY if str(found.get("status")).capitalize() == wanted.status else waiting(describe(found))


def _by_field(body: Body, wanted: FieldIs) -> Readiness:
    others = [value for value in _values(body, wanted.path) if value != wanted.value]
    if not others:
        return READY
    # Outside `status`, the value could be a secret.
    actual = f"{others[0]}, " if others[0] and wanted.path[0] == "status" else ""
    return waiting(f"{wanted.written} is {actual}not {wanted.value}")


def _values(value: Any, path: Pattern, field: object = None) -> Iterator[str]:
    """The values at a path, as YAML writes them. A branch that does not end at a scalar gives an empty string."""
    if not path:
        scalar = "" if value is None or isinstance(value, dict | list) else str(value)
        yield scalar.lower() if isinstance(value, bool) else scalar
        return
    found = [(step, item) for step, item in children(value, field) if matches(path[0], step)]
    for step, item in found or [("", None)]:
        yield from _values(item, path[1:], step)
