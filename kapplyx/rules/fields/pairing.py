"""Which item of a live list is which of the manifest's, where the server tracks no items or cannot be asked."""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from kapplyx.core.model import Item
from kapplyx.core.values import is_subset


def partners(stated: Sequence[Any], live: Sequence[Any]) -> dict[int, int]:
    """For each stated item that is in `live`, its index there.

    Items go by a name that is unique, or else by their content, to which the server may have added. What is left counts
    as edited in place if the lists are equally long. Otherwise it is new, so that it never gets a neighbour's values.
    """
    names, live_names = ([Item(0, item).name for item in side] for side in (stated, live))
    counts, live_counts = Counter(names), Counter(live_names)
    places = {name: index for index, name in enumerate(live_names) if name and counts[name] == live_counts[name] == 1}
    found = {index: places[name] for index, name in enumerate(names) if name in places}
    free = dict.fromkeys(index for index, name in enumerate(live_names) if name not in places)

    def pair(index: int, place: int | None) -> None:
        if place is not None and place in free:
            found[index] = place
            del free[place]

    def pair_all(indexes: Sequence[int], fits: Callable[[Any, Any], bool]) -> None:
        for index in (index for index in indexes if index not in found and index in free):
            pair(index, index if fits(stated[index], live[index]) else None)
        for index in (index for index in indexes if index not in found):
            pair(index, next((place for place in free if fits(stated[index], live[place])), None))

    def size(index: int) -> int:
        return len(str(stated[index]))

    pair_all(range(len(stated)), operator.eq)
    # An item with few fields fits many, so those with more choose first.
    for _, alike in groupby(sorted(range(len(stated)), key=size, reverse=True), size):
        pair_all(list(alike), is_subset)
    for index in range(len(stated)) if len(stated) == len(live) else ():
        if index not in found and names[index] == live_names[index]:
            pair(index, index)
    return found
