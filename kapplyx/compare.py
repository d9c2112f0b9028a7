"""Compare a live object with the desired one, and list the fields that differ.

Everything counts, labels and annotations included, except the fields in IGNORED.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from importlib import import_module
from itertools import islice, takewhile
from typing import Any

from kapplyx.core.items import Item, aligned
from kapplyx.core.model import DIGEST, LAST_APPLIED, Body, FieldChange, Path
from kapplyx.core.paths import Pattern, without
from kapplyx.core.pool import Background
from kapplyx.core.values import same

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
_MANY = 500  # entries or changes; deepdiff takes a tenth of a millisecond over each


def comparable(body: Body) -> Body:
    for pattern in IGNORED:
        body = without(body, pattern)
    return body


@cache
def prepare() -> None:
    """Start importing what `differences` needs, for a caller that has to wait for the server first."""
    Background(partial(import_module, "deepdiff"))


def differences(old: Body, new: Body, *, most: int | None = None) -> list[FieldChange]:
    """Return how `new` differs from `old`, in field order and unmasked. With `most`, return only a sample."""
    old, new = comparable(old), comparable(new)
    if same(old, new):
        return []
    from deepdiff import DeepDiff  # slow to import, and most runs change nothing

    guide = _LinearWalk(most)
    tree = DeepDiff(
        old, new, view="tree", custom_operators=[guide], ignore_private_variables=False, threshold_to_diff_deeper=0
    )
    found = []
    for report, levels in tree.items():
        for level in levels:
            keys = level.path(output_format="list")
            path = tuple(key.item if isinstance(key, _ItemKey) else key for key in keys)
            if report == "dictionary_item_added":
                found.append((keys, FieldChange(path, "add", new=level.t2)))
            elif report == "dictionary_item_removed":
                found.append((keys, FieldChange(path, "remove", old=level.t1)))
            else:
                found.append((keys, FieldChange(path, "change", level.t1, level.t2)))
    custom = "." in str(new.get("apiVersion")).partition("/")[0]
    return [change for _, change in sorted(found, key=lambda pair: pair[0]) if not _is_void(change, custom)]


def is_stated(change: FieldChange) -> bool:
    """Whether the new body says so itself. A field that it only leaves out may come back as a default."""
    return change.op != "remove" or isinstance(change.path[-1], int)


def touching(changes: Iterable[FieldChange], *, loosely: bool = False) -> Callable[[Path], bool]:
    """A test of whether one of `changes` is at, above or below a path.

    Two comparisons may pair the items of a list differently. `loosely` allows for that: an item that has no key,
    or that comes or goes, stands for its whole list.
    """
    changed = {_steps(change.path, loosely) for change in changes}
    above = {start for steps in changed for start in _prefixes(steps)}

    def test(path: Path) -> bool:
        steps = _steps(path, loosely)
        return steps in above or not changed.isdisjoint(_prefixes(steps))

    return test


def asks_for_any(live: Body, body: Body, changes: Sequence[FieldChange]) -> bool:
    """Whether any of `changes`, seen in a dry run, clearly comes from the differences between `body` and `live`.

    A field that it leaves out and that comes back with another value is not plain: admission may have set it.
    """
    if len(changes) > _MANY and _accounts_for_any(differences(live, body, most=3), changes):
        return True
    return _accounts_for_any(differences(live, body), changes)


def _accounts_for_any(sent: Sequence[FieldChange], changes: Iterable[FieldChange]) -> bool:
    is_sent = touching(sent, loosely=True)
    is_asked = touching(filter(is_stated, sent), loosely=True)
    return any((is_asked if change.op == "change" else is_sent)(change.path) for change in changes)


def _steps(path: Path, loosely: bool) -> Path:
    steps = tuple((isinstance(step, Item) and step.unique_key) or step for step in path)
    if not loosely:
        return steps
    return tuple(takewhile(lambda step: isinstance(step, str), steps[:-1] if isinstance(path[-1], int) else steps))


def _prefixes(path: Path) -> Iterator[Path]:
    return (path[:length] for length in range(len(path) + 1))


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


class _LinearWalk:
    """A deepdiff operator, which is asked at each step of deepdiff's walk. It keeps that walk linear.

    Left alone, deepdiff takes seconds over the equal parts of a large CRD, pairs list items by position or each with
    each, and makes a text diff of every two strings that have several lines.
    """

    def __init__(self, most: int | None = None) -> None:
        """With `most`, follow only that many differing entries of each list or mapping."""
        self._most = most
        self._entries = 0

    def match(self, level: Any) -> bool:
        return type(level.t1) is type(level.t2) and isinstance(level.t1, dict | list | str)

    def give_up_diffing(self, level: Any, diff_instance: Any) -> bool:
        old, new = level.t1, level.t2
        if isinstance(old, str):
            is_text = old != new and ("\n" in old or "\n" in new)
            if is_text:
                diff_instance.custom_report_result("values_changed", level)
            return is_text
        self._entries += len(old)
        # Equal subtrees are left out. So are equal scalars, once the object turns out to be large.
        skipped = object if self._most or self._entries > _MANY else dict | list
        pairs = _pair_keys(old, new) if isinstance(old, dict) else _pair_items(old, new, level)
        unsettled = ((key, was, now) for key, was, now in pairs if not (isinstance(was, skipped) and same(was, now)))
        level.t1, level.t2 = {}, {}
        for key, was, now in islice(unsettled, self._most):
            if was is not _MISSING:
                level.t1[key] = was
            if now is not _MISSING:
                level.t2[key] = now
        return False


class _ItemKey(str):
    """A key that stands for a list item when the list is compared as a mapping. It sorts in the list's order.

    It is a string because deepdiff hands any other key to `ast`, which is not safe in threads on Python 3.11.
    """

    item: Item

    @classmethod
    def of(cls, serial: int, item: Item) -> "_ItemKey":
        key = cls(f"{serial:09}")
        key.item = item
        return key


def _pair_keys(old: Body, new: Body) -> Iterator[tuple[str, Any, Any]]:
    for key in old | new:
        present = old.get(key) or new.get(key)
        blank: Any = {} if key in _STRING_MAPS and present and isinstance(present, dict) else _MISSING
        yield key, old.get(key, blank), new.get(key, blank)


def _pair_items(old: list[Any], new: list[Any], level: Any) -> Iterator[tuple[str, Any, Any]]:
    for serial, (was, now) in enumerate(aligned(old, new, level.up.t2_child_rel.param)):
        step = was if now is None else now
        assert step is not None
        yield _ItemKey.of(serial, step), _MISSING if was is None else old[was], _MISSING if now is None else new[now]
