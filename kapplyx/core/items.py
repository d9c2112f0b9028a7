"""Which list item is which. The diff, the merge, plans, the verdict, the undo and `--ignore` all ask here.

An item is known by its list's merge key, such as `mountPath`, or else by its name. Items that have the same are
namesakes, and are told apart by their place. An item that has neither is known only by its content.
"""

import json
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress, groupby, zip_longest
from typing import Any, Self

from kapplyx.core.alignment import Alignment
from kapplyx.core.values import is_subset

Keys = tuple[str, ...]

MERGE_KEYS: dict[object, tuple[Keys, ...]] = {
    "volumeMounts": (("mountPath",),),
    "volumeDevices": (("devicePath",),),
    "ports": (("containerPort", "protocol"), ("port", "protocol")),
}
"""By the field that holds the list: the keys of its items, where Kubernetes does not go by their names."""


class Item(int):
    """A step into a list, in a field path. It is the item's index, and also knows which item that is."""

    name: str | None
    key: str | None
    """What the item is known by, such as `mountPath=/data` or `name=web`."""
    nth = 0
    """How many namesakes come before it."""
    has_namesakes = False
    shares_name = False
    """Whether another item has its name. Two mounts of one volume do, though they are no namesakes."""
    was: int
    """In a change, the item's index before it. The step itself is the index afterwards."""

    def __new__(cls, index: int, item: object = None, field: object = None) -> Self:
        """`field` is the key under which the list is. Only `identify` can tell namesakes."""
        self = super().__new__(cls, index)
        name = item.get("name") if isinstance(item, dict) else None
        self.name, self.was = name if name and isinstance(name, str) else None, index
        keys = _merge_key(item, field)
        if keys:
            self.key = ",".join(f"{key}={value}" for key, value in zip(keys, identity(item, keys), strict=True))
        else:
            self.key = self.name and f"name={self.name}"
        return self

    @property
    def unique_key(self) -> str | None:
        return None if self.has_namesakes else self.key

    @property
    def unique_name(self) -> str | None:
        return None if self.shares_name else self.name


def identify(items: Sequence[Any], field: object = None) -> list[Item]:
    """The step to each item of the list that is under the key `field`."""
    steps = [Item(index, item, field) for index, item in enumerate(items)]
    keys: Counter[str | None] = Counter()
    names = Counter(step.name for step in steps)
    for step in steps:
        step.nth = keys[step.key]
        keys[step.key] += 1
    for step in steps:
        step.has_namesakes, step.shares_name = keys[step.key] > 1, names[step.name] > 1
    return steps


def identity(item: Any, keys: Keys) -> tuple[Any, ...]:
    """An item's values for these keys. With no keys, its whole value is its identity."""
    if not keys or not isinstance(item, dict):
        return (json.dumps(item, sort_keys=True),)
    values = (item.get(key) or ("TCP" if key == "protocol" else None) for key in keys)
    # Only an invalid manifest has a list or mapping there, but it has to get as far as the server's refusal.
    return tuple((json.dumps(each, sort_keys=True),) if isinstance(each, dict | list) else each for each in values)


def identifying_part(item: Any, field: object) -> dict[str, Any] | None:
    """An item less all that does not say which it is."""
    keys = ("name", *_merge_key(item, field)) if isinstance(item, dict) else ()
    return {key: item[key] for key in keys if key in item} or None


def _merge_key(item: object, field: object) -> Keys:
    choices = MERGE_KEYS.get(field, ()) if isinstance(item, dict) else ()
    return next((keys for keys in choices if isinstance(item, dict) and item.get(keys[0])), ())


def partners(stated: Sequence[Any], live: Sequence[Any], field: object = None) -> dict[int, int]:
    """For each stated item that is in `live`, its index there.

    Items go by their merge key, then by their name, and then by their content, to which the server may have added.
    What is left counts as edited in place if the lists are equally long. Otherwise it is new, so that it never gets a
    neighbour's values.
    """
    ours, theirs = identify(stated, field), identify(live, field)
    found: dict[int, int] = {}
    free = dict.fromkeys(range(len(live)))

    def pair(index: int, place: int | None) -> None:
        if index not in found and place is not None and place in free:
            found[index] = place
            del free[place]

    def pair_all(indexes: Sequence[int], fits: Callable[[Any, Any], bool]) -> None:
        alike = Counter(str(stated[index]) for index in indexes)  # equal items go by their order, not their places
        for index in (index for index in indexes if index not in found and index in free):
            pair(index, index if alike[str(stated[index])] == 1 and fits(stated[index], live[index]) else None)
        for index in (index for index in indexes if index not in found):
            pair(index, next((place for place in free if fits(stated[index], live[place])), None))

    def size(index: int) -> int:
        return len(str(stated[index]))

    for mark in map(operator.attrgetter, ("unique_key", "unique_name")):
        places = {mark(step): int(step) for step in theirs if mark(step)}
        for step in ours:
            pair(int(step), places.get(mark(step)))
    known = {None, *(step.key for step in theirs)}
    rest = [int(step) for step in ours if step not in found and step.key in known]
    pair_all(rest, operator.eq)
    # An item with few fields fits many, so those with more choose first.
    for _, alike in groupby(sorted(rest, key=size, reverse=True), size):
        pair_all(list(alike), is_subset)
    for index in range(len(stated)) if len(stated) == len(live) else ():
        mine, other = ours[index], theirs[index]
        pair(index, index if mine.name == other.name and (mine.name is None or mine.key == other.key) else None)
    return found


def partners_by(keys: Keys, stated: Sequence[Any], live: Sequence[Any]) -> dict[int, int]:
    """`partners` for a list whose keys the server has named, and by those alone. A key may be left to its default."""
    unpaired = {index: identity(item, keys) for index, item in enumerate(stated)}
    actual = [identity(item, keys) for item in live]
    stated_at: dict[int, int] = {}
    for lenient in (False, True):
        # By the keys that count, then by the values of those: the places of live items, last first.
        free: dict[tuple[bool, ...], dict[tuple[Any, ...], list[int]]] = {}
        for index, values in list(unpaired.items()):
            counts = tuple(not lenient or value is not None for value in values)
            if counts not in free:
                free[counts] = {}
                for place in reversed(range(len(actual))):
                    free[counts].setdefault(tuple(compress(actual[place], counts)), []).append(place)
            candidates = free[counts].get(tuple(compress(values, counts)), [])
            while candidates and candidates[-1] in stated_at:
                candidates.pop()
            if candidates:
                stated_at[candidates.pop()] = index
                del unpaired[index]
    return {index: place for place, index in stated_at.items()}


def aligned(old: Sequence[Any], new: Sequence[Any], field: object = None) -> list[tuple[Item | None, Item | None]]:
    """The items of two lists side by side, for a diff. Order counts, so an item that has moved goes and comes."""
    before, after = identify(old, field), identify(new, field)
    is_keyed = all(step.key for step in (*before, *after))
    if is_keyed and field in MERGE_KEYS:
        paired = partners(new, old, field)
        marks = [[f"{step:d}" for step in before], [str(paired.get(step, "new")) for step in after]]
    elif is_keyed:
        marks = [[str(step.key) for step in side] for side in (before, after)]
    else:
        marks = [[json.dumps(item, sort_keys=True) for item in side] for side in (old, new)]
    pairs: list[tuple[Item | None, Item | None]] = []
    for tag, old_start, old_end, new_start, new_end in Alignment(marks[0], marks[1]).get_opcodes():
        olds, news = before[old_start:old_end], after[new_start:new_end]
        if is_keyed and tag == "replace":
            pairs += [*zip_longest(olds, ()), *zip_longest((), news)]
        else:
            pairs += zip_longest(olds, news)
    for was, now in pairs:
        if was is not None and now is not None:  # a change names the item as it is live
            now.was, now.key, now.nth = int(was), was.key or now.key, was.nth
            now.has_namesakes |= was.has_namesakes
    return pairs
