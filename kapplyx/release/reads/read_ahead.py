"""Read objects before trying to create them, where that spares quota or requests."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from kapplyx.cluster.client import METADATA, PAGE, Cluster
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import ApiError, Failure, Forbidden
from kapplyx.core.model import Body, Collection, Ref, Target
from kapplyx.core.options import Mode, ReadAhead
from kapplyx.core.outcome import Outcome
from kapplyx.core.plan import Step
from kapplyx.rules import kinds

BULKY_COUNT = 10
BULKY_BYTES = 100_000
WORTH_LISTING = 4
"""A collection is listed only if it is at most this many times as large as the group that is wanted of it."""
PATIENCE = 2.0
"""Seconds for an early read. The kind that does not answer may be the very one that this run's writes repair."""


class Reads(NamedTuple):
    """What was read. An object that is in neither is absent, or was not worth a read: its POST will tell."""

    found: dict[Ref, Body]
    unanswered: set[Ref]
    """Those whose GET failed or took too long, and has to be sent again before any POST."""


def read_ahead(cluster: Cluster, steps: Sequence[Step], when: ReadAhead, mode: Mode) -> Reads:
    if when == ReadAhead.NEVER:
        return Reads({}, set())
    groups: dict[Collection, list[Step]] = {}
    for each in steps:
        groups.setdefault(each.target.collection, []).append(each)
    listed = [collection for collection, group in groups.items() if len(group) >= BULKY_COUNT]
    small = {collection: group for collection, group in groups.items() if len(group) < BULKY_COUNT}
    always = when == ReadAhead.ALWAYS
    # Each POST that ends in 409 uses up quota for minutes. A dry run does not.
    namespaces = set() if always or mode != Mode.WRITE else {collection.namespace for collection in small} - {""}
    guarded = {each.target.namespace for each in steps if each.target.resource.group_kind == kinds.QUOTAS.group_kind}
    found: dict[Ref, Body] = {}
    unanswered: set[Ref] = set()
    unlisted: list[Target] = []

    def read(task: Target | Collection | str) -> None:
        if isinstance(task, Target):
            try:
                if live := cluster.within(Deadline(PATIENCE, cluster.deadline)).get(task):
                    found[task.ref] = live
            except Forbidden:
                pass
            except Failure:
                unanswered.add(task.ref)
        elif isinstance(task, Collection):
            unlisted.extend(read_group(cluster, [each.target for each in groups[task]], found))
        elif _may_have_quota(cluster, task):
            guarded.add(task)

    def take_by_name() -> list[Target]:
        due = [key for key, group in small.items() if always or key.namespace in guarded or _size(group) >= BULKY_BYTES]
        return [each.target for key in due for each in small.pop(key)]

    with suppress(Failure):  # a deadline: the objects themselves will report it
        first: list[Target | Collection | str] = [*listed, *sorted(namespaces - guarded), *take_by_name()]
        cluster.gather(read, first)
        cluster.gather(read, [*unlisted, *take_by_name()])
    return Reads(dict(found), set(unanswered))


def read_afresh(cluster: Cluster, applied: Sequence[Outcome]) -> dict[Ref, Body]:
    """Those of a run's objects that can be read soon, by a list where there are many."""
    steps = [each.change.step for each in applied if each.change]
    return read_ahead(cluster, steps, ReadAhead.ALWAYS, Mode.WRITE).found


def read_group(cluster: Cluster, targets: Sequence[Target], found: dict[Ref, Body]) -> list[Target]:
    """Add to `found` by listing the targets' collection. Returns those whose existence is still open."""
    unseen = {target.name: target for target in targets}
    seen = 0
    with suppress(ApiError):
        for page in cluster.pages(targets[0].collection, first=min(PAGE, len(targets) + BULKY_COUNT)):
            for item in page["items"]:
                if target := unseen.pop(item["metadata"]["name"], None):
                    found[target.ref] = item
            seen += len(page["items"])
            more = page["metadata"].get("remainingItemCount") or PAGE
            if page["metadata"].get("continue") and (not unseen or seen + more > WORTH_LISTING * len(targets)):
                break
        else:
            return []
    return list(unseen.values())


def _may_have_quota(cluster: Cluster, namespace: str) -> bool:
    try:
        return bool(next(cluster.pages(Collection(kinds.QUOTAS, namespace), accept=METADATA, first=1))["items"])
    except ApiError:
        return True


def _size(group: list[Step]) -> int:
    return sum(len(json.dumps(each.body)) for each in group)
