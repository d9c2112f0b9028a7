"""`--sort-by` and `-o custom-columns`: kubectl's order, and the part of its JSONPath with keys, `[0]` and `[*]`."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cmp_to_key
from typing import Any, NamedTuple, Self

from kapplyx.core.errors import InputError
from kapplyx.core.model import Body
from kapplyx.rules.fields.quantities import amount

_STEP = re.compile(r"""\.(?P<key>(?:\\.|[^\s.,\[\]{}$@*?()'"\\])++)|\[(?P<index>-?[0-9]{1,9}|\*)\]""")


class FieldPath(NamedTuple):
    text: str
    steps: tuple[str | int | None, ...]
    """A key, an index, or None for every item."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a path. As in kubectl, the braces and the first dot may be left out."""
        path = "." + (text[1:-1] if text[:1] + text[-1:] == "{}" else text).removeprefix(".")
        steps: list[str | int | None] = []
        position = 0
        while position < len(path):
            if not (found := _STEP.match(path, position)):
                raise InputError(
                    f"cannot read the path {text!r}: it takes keys, [0] and [*], as in .spec.containers[*].image, "
                    "and \\. for a dot in a key"
                )
            key, index = found["key"], found["index"]
            steps.append(re.sub(r"\\(.)", r"\1", key) if key else None if index == "*" else int(index))
            position = found.end()
        return cls(text, tuple(steps))

    def values(self, body: Any) -> list[Any]:
        """Return every value at this path, or none where a key or an item is missing."""
        found = [body]
        for step in self.steps:
            found = [child for value in found for child in _children(value, step)]
        return found


class Column(NamedTuple):
    header: str
    path: FieldPath


def parse_columns(text: str) -> list[Column]:
    columns = []
    for part in text.split(","):
        header, colon, path = part.partition(":")
        if not colon:
            raise InputError(f"-o custom-columns takes HEADER:PATH pairs, as in =NAME:.metadata.name, not {part!r}")
        columns.append(Column(header, FieldPath.parse(path)))
    return columns


def _children(value: Any, step: str | int | None) -> list[Any]:
    if isinstance(step, str):
        return [value[step]] if isinstance(value, dict) and step in value else []
    if not isinstance(value, list):
        return []
    if step is None:
        return value
    return [value[step]] if -len(value) <= step < len(value) else []


class _Key(NamedTuple):
    position: int
    value: Any
    amount: Decimal | None


def order(bodies: Sequence[Body], path: FieldPath) -> list[int]:
    """The positions of `bodies`, by the first value at `path`. Those without one come first, last to first."""
    missing, keys = [], []
    for position, body in enumerate(bodies):
        value = next(iter(path.values(body)), None)
        if isinstance(value, dict | list):
            raise InputError(f"cannot sort by {path.text}: it is a {'list' if isinstance(value, list) else 'map'}")
        if value is None:
            missing.append(position)
        else:
            keys.append(_Key(position, value, amount(value) if isinstance(value, str) else Decimal(value)))
    return [*reversed(missing), *(key.position for key in sorted(keys, key=cmp_to_key(_compare)))]


def _compare(one: _Key, other: _Key) -> int:
    """Two numbers or quantities compare by amount, and any other pair as text."""
    if one.amount is not None and other.amount is not None:
        return int(one.amount.compare(other.amount))
    left, right = str(one.value), str(other.value)
    return (left > right) - (left < right)
