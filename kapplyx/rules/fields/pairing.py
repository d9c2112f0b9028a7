"""Which item of a live list is which of the manifest's, where the server tracks no items or cannot be asked."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from kapplyx import compare
from kapplyx.core.model import Item


def partners(stated: Sequence[Any], live: Sequence[Any]) -> dict[int, int]:
    """For each stated item that is in `live`, its index there. Of an item that is None, only the place is known.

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

    for index, item in enumerate(stated):
        if index not in found and index in free and (item is None or compare.is_subset(item, live[index])):
            pair(index, index)
    for index, item in enumerate(stated):
        if index not in found and item is not None:
            pair(index, next((place for place in free if compare.is_subset(item, live[place])), None))
    for index in range(len(stated)) if len(stated) == len(live) else ():
        if index not in found and names[index] == live_names[index]:
            pair(index, index)
    return found
