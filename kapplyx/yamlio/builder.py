"""Build plain values from ruamel.yaml's parser events, within limits.

This is several times faster than the library's constructors, gives kubectl's meanings, and stops at a
nesting depth where the C loader would crash.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ruamel.yaml.events import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    StreamEndEvent,
)

from kapplyx.core.paths import dig
from kapplyx.yamlio import scalars

MAX_DEPTH = 150
MAX_VALUES = 5_000_000
MAX_BYTES = 256 * 2**20

TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
TOO_MANY = f"the input holds more than {MAX_VALUES:,} values, with aliases expanded"
TOO_LARGE = f"the input is larger than {MAX_BYTES >> 20} MB"


class Malformed(Exception):
    """A document cannot be read. The line counts from 0, within the text being parsed."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


class PastLimit(Malformed):
    """The input as a whole is past a size limit, so nothing more of it is read."""


@dataclass
class Budget:
    """The number of values and bytes that may still be read, over all files of a run."""

    values: int = MAX_VALUES
    bytes: int = MAX_BYTES

    def spend(self, values: int = 0, size: int = 0, line: int = 0) -> None:
        self.values -= values
        self.bytes -= size
        if self.values < 0 or self.bytes < 0:
            raise PastLimit(TOO_MANY if self.values < 0 else TOO_LARGE, line)


def measure(value: Any, depth: int, budget: Budget, line: int) -> None:
    """Count an expanded alias or parsed JSON against the limits on size and depth."""
    level = [value]
    while level:
        if (depth := depth + 1) > MAX_DEPTH + 1:
            raise Malformed(TOO_DEEP, line)
        below: list[Any] = []
        for item in level:
            if type(item) is dict:
                budget.spend(2 * len(item), sum(map(len, item)), line)
                below += item.values()
            elif type(item) is list:
                budget.spend(len(item), 0, line)
                below += item
            elif type(item) is str:
                budget.spend(0, len(item), line)
        level = below


class Repeat(NamedTuple):
    """A key that a mapping has twice. It is harmless, unless two objects have no `---` between them."""

    key: str
    earlier: Any
    later: Any
    line: int = 0

    @property
    def warning(self) -> str:
        return f"the key {self.key!r} is repeated; the last one wins"

    @property
    def error(self) -> str:
        return f"the top-level key {self.key!r} is repeated; is a --- missing between two objects?"


def second_object(top_level: Sequence[Repeat]) -> Repeat | None:
    """Return the duplicate top-level key at which a second object starts, if the document seems to hold two."""
    keys = {each.key for each in top_level}
    twice_over = bool(keys & {"apiVersion", "kind"} and keys & {"metadata", "items"})
    if twice_over or any(map(_names_another, top_level)):
        return next(each for each in top_level if each.key in ("apiVersion", "kind", "metadata", "items"))
    return None


def _names_another(repeat: Repeat) -> bool:
    if repeat.key == "metadata":
        return any(dig(repeat.earlier, key) not in (None, dig(repeat.later, key)) for key in ("name", "generateName"))
    return repeat.key == "kind" and repeat.earlier != repeat.later


class Builder:
    def __init__(self, next_event: Callable[[], Any], budget: Budget) -> None:
        self._next = next_event
        self._budget = budget
        self._anchors: dict[str, Any] = {}
        self.warnings: list[tuple[str, int]] = []

    def documents(self) -> list[tuple[Any, int]]:
        """Return each document's value and first line."""
        found = []
        while type(event := self._next()) is not StreamEndEvent:
            if type(event) is DocumentStartEvent:
                first = self._next()
                found.append((self._value(first, 0), first.start_mark.line))
        return found

    def _value(self, event: Any, depth: int) -> Any:
        self._budget.values -= 1
        if self._budget.values < 0:
            raise PastLimit(TOO_MANY, event.start_mark.line)
        kind = type(event)
        if kind is ScalarEvent:
            value = self._scalar(event)
            if type(value) is float:
                value = self._number(value, event)
        elif kind is AliasEvent:
            return self._alias(event, depth)
        elif depth >= MAX_DEPTH:
            raise Malformed(TOO_DEEP, event.start_mark.line)
        elif kind is MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := self._next()) is not SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: set[str] = set()
        repeats: list[Repeat] = []
        while type(event := self._next()) is not MappingEndEvent:
            is_plain = type(event) is ScalarEvent and not event.style
            if is_plain and event.value == "<<":
                inherited = self._merged(event, depth)
                merged |= inherited.keys() - mapping.keys()
                mapping.update(inherited)
                continue
            if is_plain and not (event.tag or event.anchor) and scalars.resolve(key := event.value) is key:
                self._budget.values -= 1  # nearly every key is such a word, and needs nothing more
            else:
                key = self._key(event, depth)
            value = self._value(self._next(), depth)
            if key in merged:
                merged.remove(key)
            elif key in mapping:
                repeats.append(Repeat(key, mapping[key], value, event.start_mark.line))
            mapping[key] = value
        if repeats:
            if depth == 1 and (start := second_object(repeats)):
                raise Malformed(start.error, start.line)
            self.warnings += [(each.warning, each.line) for each in repeats]
        return mapping

    def _key(self, event: Any, depth: int) -> str:
        if type(event) is ScalarEvent:
            self._budget.values -= 1
            key = self._scalar(event)
            if event.anchor:
                self._anchors[event.anchor] = key
        else:
            key = self._value(event, depth)
        if type(key) is str:
            return key
        if isinstance(key, int | float):
            return scalars.key(key)
        raise Malformed("a key is null, a list or a mapping; it must be a string", event.start_mark.line)

    def _merged(self, event: Any, depth: int) -> dict[str, Any]:
        value = self._value(self._next(), depth)
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise Malformed("<< needs a mapping, or a list of mappings", event.start_mark.line)
        return {key: item for source in reversed(sources) for key, item in source.items()}

    def _alias(self, event: Any, depth: int) -> Any:
        line = event.start_mark.line
        if event.anchor not in self._anchors:
            raise Malformed("an alias has no anchor before it in this document; quote a value that starts with *", line)
        measure(self._anchors[event.anchor], depth, self._budget, line)
        return self._anchors[event.anchor]

    def _scalar(self, event: Any) -> Any:
        if event.tag is None:
            return event.value if event.style else scalars.resolve(event.value)
        tag = str(event.tag)
        if tag.startswith("!") and tag != "!":
            if not (event.value or event.style):  # such as a password, of which nothing would be left
                raise Malformed(
                    "this is read as a tag with no value; quote a value that starts with !", event.start_mark.line
                )
            self.warnings.append(("an unknown tag is ignored; quote a value that starts with !", event.start_mark.line))
        try:
            return scalars.tagged(event.value, tag)
        except ValueError:
            raise Malformed("a value does not fit its tag", event.start_mark.line) from None

    def _number(self, value: float, event: Any) -> int | float:
        try:
            return scalars.number(value)
        except ValueError:
            raise Malformed("JSON has no infinity or NaN; quote the value", event.start_mark.line) from None
