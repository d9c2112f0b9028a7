"""Which lines of one text, or items of one list, stand for which of another."""

from bisect import bisect
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import Match, SequenceMatcher
from itertools import accumulate, takewhile

# How many pairs of items difflib may look at: this many in any case, and this many more for each item.
_FREE_STEPS = 500_000
_STEPS_AN_ITEM = 10
_ANCHOR_LENGTHS = (1, 8, 32)


class Alignment(SequenceMatcher[str]):
    """difflib's matcher, in linear time. Its own search is quadratic or worse if the differences are many.

    The answer is difflib's if that comes quickly, or if no item repeats. Otherwise it may match fewer items.
    """

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._blocks: list[Match] = []
        for block in _matches(old, new, _ANCHOR_LENGTHS, _FREE_STEPS):
            if self._blocks and _end(self._blocks[-1]) == (block.a, block.b):
                last = self._blocks.pop()
                block = last._replace(size=last.size + block.size)
            self._blocks.append(block)
        self._blocks.append(Match(len(old), len(new), 0))

    def get_matching_blocks(self) -> list[Match]:
        return self._blocks


class _TooSlow(Exception):
    pass


class _Rationed(SequenceMatcher[str]):
    """Gives up before a search that would take more steps than it has left."""

    b2j: dict[str, list[int]]

    def __init__(self, old: Sequence[str], new: Sequence[str], steps: int) -> None:
        super().__init__(None, old, new)
        self._left = steps
        self._steps_up_to = [0, *accumulate(1 + len(self.b2j.get(item, ())) for item in old)]

    def find_longest_match(self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None) -> Match:
        self._left -= self._steps_up_to[-1 if ahi is None else ahi] - self._steps_up_to[alo]
        if self._left < 0:
            raise _TooSlow
        return super().find_longest_match(alo, ahi, blo, bhi)


def _matches(old: Sequence[str], new: Sequence[str], lengths: Sequence[int], free_steps: int = 0) -> list[Match]:
    """Ask difflib. If that is too slow, cut both sides at anchors, and ask again about what lies between those."""
    if set(old).isdisjoint(new):
        return []
    with suppress(_TooSlow):
        return _Rationed(old, new, free_steps + _STEPS_AN_ITEM * (len(old) + len(new))).get_matching_blocks()[:-1]
    if not lengths:
        return _by_position(old, new)
    found: list[Match] = []
    i = j = 0
    for anchor in (*_longest_in_order(_anchors(old, new, lengths[0])), Match(len(old), len(new), 0)):
        between = _matches(old[i : anchor.a], new[j : anchor.b], lengths[1:])
        found += [*(Match(i + each.a, j + each.b, each.size) for each in between), anchor]
        i, j = _end(anchor)
    return found[:-1]


def _anchors(old: Sequence[str], new: Sequence[str], length: int) -> Iterator[Match]:
    """The equal stretches around any `length` items in a row that each side has just once."""
    in_new, reached = _unique(new, length), 0
    for items, i in _unique(old, length).items():
        if i < reached or (j := in_new.get(items)) is None:
            continue
        size = length
        while i > reached and j > 0 and old[i - 1] == new[j - 1]:
            i, j, size = i - 1, j - 1, size + 1
        while i + size < len(old) and j + size < len(new) and old[i + size] == new[j + size]:
            size += 1
        reached = i + size
        yield Match(i, j, size)


def _unique(items: Sequence[str], length: int) -> dict[Hashable, int]:
    places: dict[Hashable, int] = {}
    for index, row in enumerate(zip(*(items[start:] for start in range(length)), strict=False)):
        places[row] = -1 if row in places else index
    return {row: index for row, index in places.items() if index >= 0}


def _longest_in_order(anchors: Iterable[Match]) -> list[Match]:
    """As difflib chooses: the longest first, and then what does not cross those already chosen."""
    chosen: list[Match] = []
    for anchor in sorted(anchors, key=lambda each: -each.size):
        place = bisect(chosen, anchor)
        start = max(anchor.b, _end(chosen[place - 1])[1] if place else 0)
        end = min(_end(anchor)[1], chosen[place].b) if place < len(chosen) else _end(anchor)[1]
        if start < end:
            chosen.insert(place, Match(anchor.a + start - anchor.b, start, end - start))
    return chosen


def _by_position(old: Sequence[str], new: Sequence[str]) -> list[Match]:
    """For what only repeats itself: the common end, and the equal items that stand side by side before it."""
    tail = sum(1 for _ in takewhile(bool, map(str.__eq__, reversed(old), reversed(new))))
    found = [Match(index, index, 1) for index in range(min(len(old), len(new)) - tail) if old[index] == new[index]]
    return [*found, Match(len(old) - tail, len(new) - tail, tail)] if tail else found


def _end(match: Match) -> tuple[int, int]:
    return match.a + match.size, match.b + match.size
