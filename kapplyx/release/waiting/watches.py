"""Follow objects and Pods for the tracker: by a watch, or else by reading them every second."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.request import by_name
from kapplyx.cluster.watch import follow
from kapplyx.core.errors import ApiError, Forbidden
from kapplyx.core.events import Emit
from kapplyx.core.model import Body, Collection, Ref, WatchEvent
from kapplyx.core.outcome import Outcome
from kapplyx.core.paths import dig
from kapplyx.release.waiting import diagnose
from kapplyx.rules import kinds
from kapplyx.rules.readiness import pods, status

POLL = 1.0
"""Seconds between two reads where there is no watch, and between two looks for causes."""

Found = Body | status.Readiness | ApiError
"""An object, what it means that the object has gone, or why it cannot be read."""
PodNews = list[Body] | WatchEvent | ApiError
"""All Pods, a change to one of them, or why they cannot be listed."""


def follow_objects(
    cluster: Cluster,
    collection: Collection,
    outcomes: Mapping[Ref, Outcome],
    is_wanted: Callable[[Ref], bool],
    emit: Emit,
) -> Iterator[tuple[Ref, Found]]:
    unseen = set(outcomes)
    query = by_name(next(iter(outcomes)).name) if len(outcomes) == 1 else {}
    with suppress(ApiError):  # no right to list or watch, or an API that cannot
        for item in follow(cluster, collection, query, emit, patient=True):
            if not isinstance(item, WatchEvent):
                yield from ((ref, _gone(cluster, outcomes[ref])) for ref in unseen)
                unseen.clear()
            elif outcome := outcomes.get(item.ref):
                unseen.discard(item.ref)
                yield item.ref, _gone(cluster, outcome, item.object) if item.type == "deleted" else item.object
    while True:
        yield from ((ref, read(cluster, outcome)) for ref, outcome in outcomes.items() if is_wanted(ref))
        cluster.deadline.sleep(POLL)


def follow_pods(cluster: Cluster, namespace: str, workloads: list[Body], emit: Emit) -> Iterator[PodNews]:
    first: list[Body] | None = []
    query = {"labelSelector": pods.shared_selector(workloads)}
    with suppress(ApiError):
        for item in follow(cluster, Collection(kinds.PODS, namespace), query, emit, patient=True):
            if isinstance(item, WatchEvent) and first is not None:
                first.append(item.object)
            elif isinstance(item, WatchEvent):
                yield item
            elif first is not None:
                yield first
                first = None
    while not isinstance(found := read_pods(cluster, namespace, workloads), Forbidden):
        yield found
        cluster.deadline.sleep(POLL)
    yield found


def read(cluster: Cluster, outcome: Outcome) -> Found:
    try:
        return cluster.get(outcome.target) or _gone(cluster, outcome)
    except ApiError as error:
        return error


def read_pods(cluster: Cluster, namespace: str, workloads: list[Body]) -> PodNews:
    try:
        return cluster.items(Collection(kinds.PODS, namespace), {"labelSelector": pods.shared_selector(workloads)})
    except ApiError as error:
        return error


def _gone(cluster: Cluster, outcome: Outcome, last: Body | None = None) -> Found:
    """A Job with a time to live is deleted once it ends, which may be before we look."""
    detail = "it was deleted during the wait"
    if kinds.of(outcome.ref).runs_to_completion:
        if ended := next(filter(status.has_finished, _last_states(cluster, outcome, last)), None):
            return ended
        if dig(outcome.after, "spec", "ttlSecondsAfterFinished") is not None:
            if state := diagnose.how_it_ended(cluster, outcome.target, outcome.uid or ""):
                return state
            detail += ", before its end could be seen; raise its ttlSecondsAfterFinished"
    return status.failed(detail)


def _last_states(cluster: Cluster, outcome: Outcome, last: Body | None) -> Iterator[Body]:
    """The server can replay the last few minutes."""
    if last:
        yield last
    query = {**by_name(outcome.ref.name), "resourceVersion": dig(outcome.after, "metadata", "resourceVersion")}
    with suppress(ApiError):
        for event in cluster.watch(outcome.target.collection, query, 1):
            if dig(event, "object", "metadata", "uid") == outcome.uid:
                yield event["object"]
