"""Undo one write: has anybody edited the object since, and what is it without our change?"""

from typing import Any

from kapplyx import compare
from kapplyx.core.model import DIGEST, Body, FieldChange
from kapplyx.core.paths import annotation, with_value
from kapplyx.rules import managed_fields
from kapplyx.rules.normalize import without_server_fields

_CONTROL_PLANE = {managed_fields.CONTROL_PLANE, "kube-apiserver", "kube-scheduler"}
_ABSENT: Any = object()


def edit_since(written: Body, current: Body) -> FieldChange | None:
    """The first change that is not the routine work of a controller on a new or changed object."""
    for change in compare.differences(written, current):
        routine = change.path[-1] == "caBundle" or change.path[:2] in (
            ("metadata", "finalizers"),
            ("metadata", "ownerReferences"),
        )
        if not routine and (change.op == "remove" or managed_fields.writers(current, change.path) - _CONTROL_PLANE):
            return change
    return None


def reverted(before: Body, written: Body, current: Body) -> Body:
    """`current`, with the fields that our write changed as they were before it."""
    body: Body = _undo(without_server_fields(before), without_server_fields(written), current)
    if annotation(before, DIGEST) and not managed_fields.only_deployer(before):
        # A person's fields come back as ours, so the old digest would vouch for them.
        body = with_value(body, ("metadata", "annotations", DIGEST), "")
    return body


def _undo(before: Any, written: Any, current: Any, key: str = "") -> Any:
    if compare.same(before, written):
        return current
    if key in ("labels", "annotations"):
        before = {} if before is _ABSENT else before
    if not all(isinstance(each, dict) for each in (before, written, current)):
        return before
    undone = {
        name: _undo(before.get(name, _ABSENT), written.get(name, _ABSENT), current.get(name, _ABSENT), name)
        for name in {**current, **before}
    }
    return {name: value for name, value in undone.items() if value is not _ABSENT}
