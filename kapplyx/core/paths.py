"""Field paths: reading and editing at one, printing one, and the patterns of `--keep` and `--ignore`.

A step into a list is an `Item`, which knows its identity (`items.py`).
"""

import json
import re
from collections.abc import Callable, Container, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from kapplyx.core.errors import InputError
from kapplyx.core.items import Item, identify
from kapplyx.core.model import PAUSED, Body, Path


class Named(NamedTuple):
    """The step `[name=web]` of a pattern."""

    name: str


class Keyed(NamedTuple):
    """The step `[mountPath=/data]` or `[port=53,protocol=UDP]` of a pattern. A part of the key may be left out."""

    key: str


PatternStep = str | int | Named | Keyed
Pattern = tuple[PatternStep, ...]

_PLAIN_KEY = re.compile(r"[A-Za-z0-9_-]+")
_STEP = re.compile(
    r"""(?:^|\.)(?P<key>(?:\\\.|[^.\[\]\s])+)
      | \.?\[ (?: (?P<index>[0-9]{1,9}) | (?P<any>\*) | name=(?P<name>[^\]]+)
             | (?P<keyed>(?:mountPath|devicePath|containerPort|port)=[^\]]+)
             | "(?P<double>[^"]*)" | '(?P<single>[^']*)' ) \]""",
    re.VERBOSE,
)
_STRING_MAPS = (("metadata", "labels"), ("metadata", "annotations"))


def dig(value: Any, *keys: str) -> Any:
    """The value under these keys, or None if the way there is missing or is not a mapping."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def label(body: Body, key: str) -> str | None:
    value: str | None = dig(body, "metadata", "labels", key)
    return value


def annotation(body: Body, key: str) -> str | None:
    value: str | None = dig(body, "metadata", "annotations", key)
    return value


def is_terminating(live: Body) -> bool:
    return bool(live["metadata"].get("deletionTimestamp"))


def owner_uids(live: Body) -> set[str]:
    return {owner["uid"] for owner in live["metadata"].get("ownerReferences") or ()}


def is_paused(live: Body) -> bool:
    return (annotation(live, PAUSED) or "").lower() == "true"


def with_value(body: Body | None, keys: tuple[str, ...], value: Any) -> Body:
    """A copy with `value` under `keys`. What is off that path is shared."""
    body = body or {}
    first, rest = keys[0], keys[1:]
    return {**body, first: with_value(body.get(first), rest, value) if rest else value}


def without(value: Any, pattern: Pattern, only: Callable[[Any], bool] | None = None) -> Any:
    """A copy less the values that `pattern` matches and `only` accepts, and less any mapping that leaves empty."""
    step, rest = pattern[0], pattern[1:]
    if isinstance(value, list) and step == "*" and rest:
        return [without(item, rest, only) for item in value]
    if not isinstance(value, dict):
        return value
    remains = dict(value)
    for key in [key for key in value if matches(step, key)]:
        if rest:
            remains[key] = without(value[key], rest, only)
        if (value[key] and remains[key] == {}) if rest else (only is None or only(value[key])):
            del remains[key]
    return remains


def children(value: Any, field: object) -> Iterable[tuple[str | Item, Any]]:
    """Each step into a mapping, or into the list that is under the key `field`, with what it leads to."""
    if isinstance(value, list):
        return zip(identify(value, field), value, strict=True)
    return value.items() if isinstance(value, dict) else ()


def values_at(value: Any, pattern: Pattern, field: object = None) -> Iterator[Any]:
    """Every value that `pattern` matches."""
    if not pattern:
        yield value
        return
    for step, item in children(value, field):
        if matches(pattern[0], step):
            yield from values_at(item, pattern[1:], step)


def has_path(value: Any, path: Path) -> bool:
    """Whether `value` has the field that a change at `path` alters, wherever its list items stand."""
    for field, step in zip((None, *path), path, strict=False):
        if isinstance(step, Item) and step.key and isinstance(value, list):
            same_item = (each for each in identify(value, field) if (each.key, each.nth) == (step.key, step.nth))
            value = next((value[each] for each in same_item), None)
        elif isinstance(step, int):
            index = step.was if isinstance(step, Item) else step
            value = value[index] if isinstance(value, list) and index < len(value) else None
        else:
            value = dig(value, step)
    return value is not None


def as_before(path: Path) -> Path:
    """The path of a change, with each list item at the index that it had before."""
    return tuple(step.was if isinstance(step, Item) else step for step in path)


def find(value: Any, keys: Container[object]) -> Iterator[tuple[str, Body]]:
    """Every mapping that stands under one of `keys`, at any depth."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict) and key in keys:
            yield str(key), item
        elif isinstance(item, dict | list):
            yield from find(item, keys)


def matches(step: PatternStep, actual: str | int) -> bool:
    """Whether one step of a pattern stands for this step of a path."""
    if isinstance(step, Keyed):
        return isinstance(actual, Item) and set(step.key.split(",")) <= set((actual.key or "").split(","))
    if isinstance(step, Named):
        return isinstance(actual, Item) and actual.name == step.name
    if isinstance(step, str) and "*" in step:
        return step == "*" or (isinstance(actual, str) and fnmatchcase(actual, step))
    return step == actual


def covers(pattern: Pattern, path: Path) -> bool:
    """Whether `path` is at or below a field that `pattern` matches."""
    return len(path) >= len(pattern) and all(map(matches, pattern, path))


def edited_at(value: Any, pattern: Pattern, edit: Callable[[Any], Any], field: object = None) -> Any:
    """A copy in which `edit` has been applied to each value that `pattern` matches."""
    if not pattern:
        return edit(value)
    edited = {
        step: edited_at(item, pattern[1:], edit, step) if matches(pattern[0], step) else item
        for step, item in children(value, field)
    }
    return list(edited.values()) if isinstance(value, list) else edited if isinstance(value, dict) else value


def pattern_of(path: Path) -> Pattern:
    """A pattern for just this field, as plans and a set's record store one: by unique names, or else by index."""
    return tuple(Named(step.unique_name) if isinstance(step, Item) and step.unique_name else step for step in path)


def format_path(path: Path) -> str:
    """Print a path as `--keep` reads it back: `containers[name=web].image`, `metadata.annotations["a/b"]`."""
    text = ""
    for step in path:
        if isinstance(step, Item) and step.unique_key:
            text += f"[{step.unique_key}]"
        elif isinstance(step, int):
            text += f"[{step:d}]"
        elif _PLAIN_KEY.fullmatch(step):
            text += f".{step}"
        else:
            text += f"[{json.dumps(step, ensure_ascii=False)}]"
    return text.removeprefix(".")


def parse_pattern(text: str) -> Pattern:
    steps: list[PatternStep] = []
    position = 0
    while position < len(text) or not steps:
        found = _STEP.match(text, position)
        if not found:
            raise InputError(
                f"{text!r} is not a field path; write it as diff prints it, such as "
                "spec.template.spec.containers[name=web].resources"
            )
        position = found.end()
        if found["key"] and tuple(steps[-3:-1]) in _STRING_MAPS:
            # A label or annotation has nothing inside it, so further dots belong to its key.
            steps[-1] = f"{steps[-1]}.{found['key']}"
        elif found["key"]:
            steps.append(found["key"].replace("\\.", "."))
        elif found["index"]:
            steps.append(int(found["index"]))
        elif found["name"]:
            steps.append(Named(found["name"]))
        elif found["keyed"]:
            steps.append(Keyed(found["keyed"]))
        else:
            steps.append(found["any"] or found["double"] or found["single"] or "")
    return tuple(steps)


def patterns(*texts: str) -> tuple[Pattern, ...]:
    return tuple(map(parse_pattern, texts))
