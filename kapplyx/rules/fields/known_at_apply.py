"""Fields that a chart renders anew each time, such as a random annotation. A review cannot know their values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from kapplyx import compare
from kapplyx.core.model import Body, FieldChange, Manifest
from kapplyx.core.paths import Pattern, covers, edited_at, matches, pattern_of
from kapplyx.rules import kinds

UNKNOWN = "(known at apply)"
NAME = ("metadata", "name")


def marked(first: Sequence[Manifest], second: Sequence[Manifest]) -> list[Manifest]:
    """The first render, with the fields in which the second differs. Helm's order is fixed, but a name may not be."""
    by_ref = {each.ref: each for each in second}
    is_aligned = [each.ref.kind for each in first] == [each.ref.kind for each in second]
    others = (by_ref.get(each.ref, second[index] if is_aligned else each) for index, each in enumerate(first))
    return [
        replace(each, known_at_apply=tuple(dict.fromkeys(_patterns(each.body, other.body))))
        for each, other in zip(first, others, strict=True)
    ]


def _patterns(one: Body, other: Body) -> Iterator[Pattern]:
    for change in compare.differences(one, other):
        path = change.path if change.op == "change" else change.path[:-1] or change.path
        yield pattern_of(path)
        if path[0] == "stringData" and kinds.of(one).secret:
            yield ("data", *path[1:])


def blanked(value: Any, patterns: Sequence[Pattern]) -> Any:
    for pattern in patterns:
        value = edited_at(value, pattern, lambda _: UNKNOWN)
    return value


def noted(change: FieldChange, patterns: Sequence[Pattern], *, is_written: bool) -> FieldChange:
    """Unless the value `is_written`, it is not shown, since `apply` will render another."""
    if any(covers(each, change.path) for each in patterns):
        return replace(change, known_at_apply=True, new=change.new if is_written or change.op == "remove" else UNKNOWN)
    inside = [each[len(change.path) :] for each in patterns if all(map(matches, each, change.path))]
    return replace(change, new=blanked(change.new, inside)) if inside and not is_written else change
