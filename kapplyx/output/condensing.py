"""Shorten a diff for a person: metadata that changes everywhere is said once, and a CRD's schema is only counted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from kapplyx.core.model import PART_OF, Action, FieldChange, Path, Result
from kapplyx.core.paths import edited_at, format_path
from kapplyx.output.diff import change_lines
from kapplyx.output.terminal import Line
from kapplyx.rules import kinds

MANY = 5
"""So many objects have to share the change of a label or annotation for it to be said once."""

_VERSIONS = ("spec", "versions")
_SCHEMA = (*_VERSIONS, "*", "schema")
_MARKS = (("metadata", "labels"), ("metadata", "annotations"))
_UNSHOWN = "(-v shows it)"


class Diffs:
    """The lines of each result's changes. With `whole`, nothing is shortened."""

    def __init__(self, results: Sequence[Result], *, whole: bool, two_sided: bool = False) -> None:
        self._whole = whole
        self._two_sided = two_sided
        marks = [each for result in results if not whole for each in result.changes if _is_mark(result, each)]
        counts, examples = Counter(map(_identity, marks)), {_identity(each): each for each in marks}
        self._shared = {key: (examples[key], count) for key, count in counts.items() if count >= MANY}

    def shared(self) -> Iterator[Line]:
        for change, count in self._shared.values():
            for line in change_lines(change, two_sided=self._two_sided):
                yield (*line, (f"  (in {count} objects)", "bold"))

    def own_changes(self, result: Result) -> list[FieldChange]:
        """Less the shared ones, and the set's label on a created object, which every one gets."""
        noise = ("metadata", "labels", PART_OF) if result.action == Action.CREATED else None
        return [
            each
            for each in result.changes
            if each.path != noise and not (_is_mark(result, each) and _identity(each) in self._shared)
        ]

    def lines(self, result: Result, changes: Sequence[FieldChange]) -> Iterator[Line]:
        if self._whole or result.ref.group_kind != kinds.CRD:
            yield from (line for each in changes for line in change_lines(each, two_sided=self._two_sided))
            return
        for change in (each for each in changes if not _is_in_schema(each.path)):
            short = replace(
                change, old=_without_schemas(change.old, change.path), new=_without_schemas(change.new, change.path)
            )
            yield from change_lines(short, two_sided=self._two_sided)
        for path, count in Counter(each.path[: len(_SCHEMA)] for each in changes if _is_in_schema(each.path)).items():
            yield ((f"  ~ {format_path(path)}: {count} change{'s' * (count > 1)} (-v shows them)", "yellow"),)
        yield from (((f"  - loses {each}", "red"),) for each in losses(result))


def losses(result: Result) -> list[str]:
    """The versions and fields that a CRD no longer has."""
    found = []
    for change in result.changes if result.ref.group_kind == kinds.CRD else ():
        path = change.path
        if path[:2] != _VERSIONS or len(path) < 3 or change.op == "add":
            continue
        version = getattr(path[2], "name", None)
        if (len(path) == 3 and change.op == "remove") or (path[3:] == ("served",) and not change.new):
            found.append(f"the version {version}")
        elif change.op == "remove" and _is_in_schema(path):
            found += [f"the field {field} of {version}" for field in _fields(path[len(_SCHEMA) + 1 :], change.old)]
    return found


def _fields(steps: Path, removed: Any) -> Iterator[str]:
    """The fields that go with this part of a schema. A field may itself be called `properties` or `items`."""
    name, rest = "", list(steps)
    while rest:
        step = rest.pop(0)
        if step == "properties" and not rest:
            yield from (f"{name}.{key}"[1:] for key in removed)
            return
        if step == "properties":
            name += f".{rest.pop(0)}"
        elif step in ("items", "additionalProperties"):
            name += "[*]"
        elif step == "x-kubernetes-preserve-unknown-fields" and removed:
            name += ".*"
        else:
            return
    yield name[1:]


def _is_in_schema(path: Path) -> bool:
    return path[:2] == _VERSIONS and path[3:4] == ("schema",)


def _without_schemas(value: Any, path: Path) -> Any:
    is_above = path[:2] == _VERSIONS[: len(path)] and len(path) < len(_SCHEMA)
    return edited_at(value, _SCHEMA[len(path) :], lambda _: _UNSHOWN) if is_above else value


def _is_mark(result: Result, change: FieldChange) -> bool:
    return result.action == Action.REPLACED and change.path[:-1] in _MARKS


def _identity(change: FieldChange) -> tuple[object, ...]:
    return (change.path, change.op, change.old, change.new, change.undoes_an_edit and change.manager)
