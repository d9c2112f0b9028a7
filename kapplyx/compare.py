"""Is the live object what we want, and if not, where does it differ?

Everything counts, labels and annotations included, except the fields in IGNORED.
"""

import json
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import takewhile, zip_longest
from operator import eq
from typing import Any

from kapplyx.core.model import DIGEST, LAST_APPLIED, Body, FieldChange, Item, Path
from kapplyx.core.paths import Pattern, without

IGNORED: tuple[Pattern, ...] = (
    ("status",),
    ("metadata", "managedFields"),
    ("metadata", "resourceVersion"),
    ("metadata", "generation"),
    ("metadata", "annotations", DIGEST),
    ("metadata", "annotations", LAST_APPLIED),
)

# The first or last entry of one of these is reported under its own key.
_STRING_MAPS = frozenset({"labels", "annotations", "data", "binaryData"})

_MISSING: Any = object()


def is_subset(wanted: Any, live: Any) -> bool:
    """Whether `live` holds all of `wanted`, with the same types, and lists of the same length."""
    if type(wanted) is not type(live):
        return False
    if type(wanted) is dict:
        return all(map(is_subset, wanted.values(), map(live.get, wanted)))
    if type(wanted) is list:
        return len(wanted) == len(live) and all(map(is_subset, wanted, live))
    return bool(wanted == live)


def comparable(body: Body) -> Body:
    for pattern in IGNORED:
        body = without(body, pattern)
    return body


def same(old: Any, new: Any) -> bool:
    """Equality in which `1` is not `true`."""
    return bool(old == new) and is_subset(old, new)


def differences(old: Body, new: Body) -> list[FieldChange]:
    """How `new` differs from `old`, in the order of the fields. Values are not masked."""
    old, new = comparable(old), comparable(new)
    if same(old, new):
        return []
    from deepdiff import DeepDiff  # slow to import, and most runs change nothing

    steps: list[str | int] = []
    tree = DeepDiff(*_narrow(old, new, steps), view="tree", ignore_private_variables=False, threshold_to_diff_deeper=0)
    found = []
    for report, levels in tree.items():
        for level in levels:
            serials = [int(serial) for serial in level.path(output_format="list")]
            path = tuple(steps[serial] for serial in serials)
            if report == "dictionary_item_added":
                found.append((serials, FieldChange(path, "add", new=level.t2)))
            elif report == "dictionary_item_removed":
                found.append((serials, FieldChange(path, "remove", old=level.t1)))
            else:
                found.append((serials, FieldChange(path, "change", level.t1, level.t2)))
    custom = "." in str(new.get("apiVersion")).partition("/")[0]
    return [change for _, change in sorted(found, key=lambda pair: pair[0]) if not _is_void(change, custom)]


def stated_differences(live: Body, manifest: Body) -> list[FieldChange]:
    """Differences in what the manifest states, for when no server has filled in its defaults."""
    return [
        change for change in differences(live, manifest) if change.op != "remove" or isinstance(change.path[-1], int)
    ]


def touches(path: Path, changes: Iterable[FieldChange], *, loosely: bool = False) -> bool:
    """Whether one of `changes` is at, above or below `path`.

    Two comparisons may pair the items of a list differently. `loosely` allows for that: an item that has no name,
    or that comes or goes, stands for its whole list.
    """
    ours = _steps(path, loosely)
    return any(all(map(eq, ours, _steps(change.path, loosely))) for change in changes)


def asks_for_any(live: Body, body: Body, changes: Iterable[FieldChange]) -> bool:
    """Whether sending `body` in place of `live` plainly accounts for one of the `changes` in the server's answer.

    A field that it leaves out and that comes back with another value is not plain: admission may have set it.
    """
    sent = differences(live, body)
    stated = [each for each in sent if each.op != "remove" or isinstance(each.path[-1], int)]
    return any(touches(change.path, stated if change.op == "change" else sent, loosely=True) for change in changes)


def _steps(path: Path, loosely: bool) -> list[str | int]:
    steps = [(isinstance(step, Item) and step.name) or step for step in path]
    if not loosely:
        return steps
    return list(takewhile(lambda step: isinstance(step, str), steps[:-1] if isinstance(path[-1], int) else steps))


def additions(body: Body) -> Iterator[FieldChange]:
    """A new object's fields, as changes. Those that only name it are left out."""
    for key, value in comparable(body).items():
        if key == "metadata":
            for name, entries in value.items():
                if name in _STRING_MAPS:
                    yield from (FieldChange((key, name, k), "add", new=v) for k, v in (entries or {}).items())
                elif name not in ("name", "namespace"):
                    yield FieldChange((key, name), "add", new=entries)
        elif isinstance(value, dict) and value:
            yield from (FieldChange((key, name), "add", new=item) for name, item in value.items())
        elif key not in ("apiVersion", "kind"):
            yield FieldChange((key,), "add", new=value)


def _is_void(change: FieldChange, custom: bool) -> bool:
    """Whether it adds or removes an empty map that the server would not store. In a custom object it stores them."""
    empty = change.op != "change" and {} in (change.old, change.new)
    return empty and change.path[-1] in _STRING_MAPS and (not custom or change.path[0] == "metadata")


def _narrow(old: Any, new: Any, steps: list[str | int]) -> tuple[Any, Any]:
    """Both values less all that they share, because deepdiff takes seconds over a large CRD.

    Lists become mappings of paired items. Each key becomes its serial number in `steps`, as a string:
    deepdiff hands any other key to `ast`, which is not safe in threads on Python 3.11.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = _pair_keys(old, new)
    elif isinstance(old, list) and isinstance(new, list):
        pairs = _pair_items(old, new)
    else:
        return old, new
    left, right = {}, {}
    for step, was, now in pairs:
        if same(was, now):
            continue
        serial = str(len(steps))
        steps.append(step)
        was, now = _narrow(was, now, steps)
        if was is not _MISSING:
            left[serial] = was
        if now is not _MISSING:
            right[serial] = now
    return left, right


def _pair_keys(old: Body, new: Body) -> Iterator[tuple[str | int, Any, Any]]:
    for key in sorted(old.keys() | new.keys()):
        present = old.get(key) or new.get(key)
        blank: Any = {} if key in _STRING_MAPS and present and isinstance(present, dict) else _MISSING
        yield key, old.get(key, blank), new.get(key, blank)


def _pair_items(old: list[Any], new: list[Any]) -> Iterator[tuple[str | int, Any, Any]]:
    """Pair by name, or else by content, so that one insertion is one change."""
    named = all(Item(0, item).name for item in (*old, *new))
    marks = [[item["name"] if named else json.dumps(item, sort_keys=True) for item in side] for side in (old, new)]
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, marks[0], marks[1]).get_opcodes():
        olds, news = range(old_start, old_end), range(new_start, new_end)
        if named and tag == "replace":
            indexes = [*zip_longest(olds, ()), *zip_longest((), news)]
        else:
            indexes = [*zip_longest(olds, news)]
        for before, after in indexes:
            if after is None:
                yield Item(before, old[before]), old[before], _MISSING
            else:
                yield Item(after, new[after]), _MISSING if before is None else old[before], new[after]
