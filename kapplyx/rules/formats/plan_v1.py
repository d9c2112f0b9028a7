"""Read version 1 of the plan file, and put today's changes as it would have, so that the two can be compared.

That version knew list items only by their names, and held one change for each path.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, TypeVar

from kapplyx import compare
from kapplyx.core.items import MERGE_KEYS, Item
from kapplyx.core.model import Body, FieldChange, Path
from kapplyx.core.paths import as_before, format_path, values_at
from kapplyx.rules.fields.authors import attributed
from kapplyx.rules.formats import typed

T = TypeVar("T")

_CONTENT_IN_A_NAME = re.compile(r"[0-9a-f]{10}(?=-\d+(?: \(|$))")


def upgraded(document: Body) -> Body:
    """The document with each intent's changes as a list."""

    def listed(intent: Body) -> Body:
        changes = typed.read(dict[str, dict[str, Any]], intent.get("changes"), '"changes"')
        return {**intent, "changes": [{**change, "path": path} for path, change in changes.items()]}

    intents = typed.read(dict[str, dict[str, Any]], document.get("intents"), '"intents"')
    return {**document, "intents": {name: listed(intent) for name, intent in intents.items()}}


def under_todays_names(reviewed: Mapping[str, T], actual: Mapping[str, object]) -> dict[str, T]:
    """The reviewed intents. A generated name then covered the Secret values in its object, and today it does not."""
    today = {_CONTENT_IN_A_NAME.sub("", name): name for name in actual if name not in reviewed}
    return {
        name if name in actual else today.get(_CONTENT_IN_A_NAME.sub("", name), name): intent
        for name, intent in reviewed.items()
    }


def paired_by_name(changes: Sequence[FieldChange], live: Body) -> tuple[FieldChange, ...]:
    """The same changes to `live`, with each list that has a merge key compared as if it had none."""
    found: list[FieldChange] = []
    for where, group in groupby(changes, lambda each: _keyed_list(each.path)):
        inside = list(group)
        if where and all(len(each.path) <= len(where) + 2 for each in inside):
            old = next(values_at(live, as_before(where)))
            again = compare.differences({"items": old}, {"items": _changed(old, inside, len(where))})
            inside = list(attributed([replace(each, path=(*where, *each.path[1:])) for each in again], live))
        found += inside
    return tuple(found)


def spelled(changes: Sequence[FieldChange]) -> Iterator[tuple[str, FieldChange]]:
    """Each change with its path. Of those that share one, the file has only the last.

    The others are taken to be reviewed, unless they undo somebody's edit.
    """
    paths = [format_path(tuple(map(_by_name, each.path))) for each in changes]
    last = dict(zip(paths, changes, strict=True))
    return (
        (path, each) for path, each in zip(paths, changes, strict=True) if last[path] is each or each.undoes_an_edit
    )


def _by_name(step: str | int) -> str | int:
    return Item(step, {"name": step.name}) if isinstance(step, Item) else step


def _keyed_list(path: Path) -> Path | None:
    ends = (depth for depth in range(1, len(path)) if path[depth - 1] in MERGE_KEYS and isinstance(path[depth], Item))
    return next((path[:depth] for depth in ends), None)


def _changed(old: list[Any], changes: Sequence[FieldChange], depth: int) -> list[Any]:
    """The list after changes that add or remove its items, or alter their own fields."""
    gone = {each.path[depth] for each in changes if each.op == "remove" and len(each.path) == depth + 1}
    new = [item for index, item in enumerate(old) if index not in gone]
    for change in changes:
        index, *field = change.path[depth:]
        assert isinstance(index, int)
        if field:
            rest = {key: value for key, value in new[index].items() if key != field[0]}
            new[index] = rest if change.op == "remove" else {**rest, field[0]: change.new}
        elif change.op != "remove":
            new[index : index + (change.op == "change")] = [change.new]
    return new
