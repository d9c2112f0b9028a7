"""Undo one write: has anybody edited the object since, and what is it without our change?"""

from collections.abc import Iterator, Sequence
from typing import Any

from kapplyx import compare
from kapplyx.core.items import identify, partners
from kapplyx.core.model import DIGEST, Action, Body, FieldChange, Path
from kapplyx.core.outcome import Change
from kapplyx.core.paths import Pattern, annotation, dig, is_terminating, with_value
from kapplyx.core.values import same
from kapplyx.rules.fields import managed_fields
from kapplyx.rules.fields.ignored import is_ignored, with_live_values
from kapplyx.rules.fields.normalize import without_server_fields

_CONTROL_PLANE = {managed_fields.CONTROL_PLANE, "kube-apiserver", "kube-scheduler"}
_ABSENT: Any = object()


def edit_since(written: Body, current: Body, ignore: Sequence[Pattern] = ()) -> FieldChange | None:
    """The first change that is not the routine work of a controller on a new or changed object."""
    return next(edits_since(written, current, ignore), None)


def edits_since(written: Body, current: Body, ignore: Sequence[Pattern]) -> Iterator[FieldChange]:
    changes = compare.differences(written, current)
    if changes := [each for each in changes if not is_ignored(each, ignore)]:
        then, now = managed_fields.Owners(written), managed_fields.Owners(current)
        yield from (each for each in changes if not _is_routine(each, then if each.op == "remove" else now))


def _is_routine(change: FieldChange, owners: managed_fields.Owners) -> bool:
    path = change.path
    if path[-1] == "caBundle" or path[:2] in (("metadata", "finalizers"), ("metadata", "ownerReferences")):
        return True
    if change.op == "remove" and any(isinstance(step, int) for step in path):
        return False  # the item may have moved, so the path is no guide to who owned the field
    if path == ("spec", "replicas") or path[-3:-1] in (("metadata", "annotations"), ("metadata", "labels")):
        return owners.writers(path).isdisjoint(owners.deployers)
    return change.op != "remove" and owners.writers(path) <= _CONTROL_PLANE


def has_landed(change: Change, current: Body) -> bool:
    """Whether `change` was written, and only controllers have changed the object since."""
    ours = (
        not is_terminating(current)
        and managed_fields.only_deployer(current)
        and annotation(current, DIGEST) == annotation(change.step.body, DIGEST)
    )
    if not ours or change.action == Action.CREATED or not change.live:
        return ours
    made = {each.path for each in compare.differences(change.live, current)}
    return current["metadata"]["uid"] == change.live["metadata"]["uid"] and bool(
        made & {c.path for c in change.changes}
    )


def not_undone(before: Body, written: Body, stored: Body) -> Path | None:
    """Return the path of a field that a rollback left as it was `written`, and not as it was `before`, or None."""
    before, written, stored = map(without_server_fields, (before, written, stored))
    ours: dict[Path, list[FieldChange]] = {}
    for change in compare.differences(before, written):
        ours.setdefault(change.path, []).append(change)
    return next((each.path for each in compare.differences(before, stored) if each in ours.get(each.path, ())), None)


def with_stored_versions(crd: Body, current: Body) -> tuple[Body, list[str]]:
    """Add back, unserved, the CRD versions that have stored objects and so cannot go. Also return their names."""
    stored = set(dig(current, "status", "storedVersions") or ()) - {each["name"] for each in crd["spec"]["versions"]}
    staying = [
        {**each, "served": False, "storage": False} for each in current["spec"]["versions"] if each["name"] in stored
    ]
    return with_value(crd, ("spec", "versions"), [*crd["spec"]["versions"], *staying]), sorted(stored)


def reverted(before: Body, written: Body, current: Body, ignore: Sequence[Pattern] = ()) -> Body:
    """`current`, with the fields that our write changed as they were before it."""
    body: Body = _undo(without_server_fields(before), without_server_fields(written), current)
    body = with_live_values(body, current, ignore)
    if annotation(before, DIGEST) and not managed_fields.only_deployer(before):
        # A person's fields come back as ours, so the old digest would vouch for them.
        body = with_value(body, ("metadata", "annotations", DIGEST), "")
    return body


def _undo(before: Any, written: Any, current: Any, key: str = "") -> Any:
    if same(before, written) or (key == "replicas" and _ABSENT not in (written, current) and written != current):
        return current  # not ours to undo, or an autoscaler has had its say since
    if key in ("labels", "annotations"):
        before = {} if before is _ABSENT else before
    lists: list[Any] = [[] if each is _ABSENT else each for each in (before, written)]
    if all(isinstance(each, list) for each in (*lists, current)) and written != current:
        return _undo_items(lists[0], lists[1], current, key) or (_ABSENT if before is _ABSENT else [])
    if not all(isinstance(each, dict) for each in (before, written, current)):
        return before
    undone = {
        name: _undo(before.get(name, _ABSENT), written.get(name, _ABSENT), current.get(name, _ABSENT), name)
        for name in {**current, **before}
    }
    return {name: value for name, value in undone.items() if value is not _ABSENT}


def _undo_items(before: list[Any], written: list[Any], current: list[Any], field: str) -> list[Any]:
    """The items that were there before, and then those that others have added since."""
    in_written, in_current = partners(before, written, field), partners(written, current, field)
    now = {index: current[place] for index, place in in_current.items()}
    undone = (
        _undo(item, written[in_written[index]], now.get(in_written[index], _ABSENT)) if index in in_written else item
        for index, item in enumerate(before)
    )
    known, taken = set(in_current.values()), {step.key for step in identify(before, field)} - {None}
    added = [current[step] for step in identify(current, field) if step not in known and step.key not in taken]
    added = [item for item in added if item not in before]
    return [item for item in undone if item is not _ABSENT] + added
