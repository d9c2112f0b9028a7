"""Wait until applied objects are ready, one fails, or the deadline passes."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, Queue

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.watch import follow, in_background
from kapplyx.core.deadline import INTERRUPTED, TICK, Deadline
from kapplyx.core.errors import ApiError, Failure, Forbidden
from kapplyx.core.events import Advanced, Emit, Note, Started
from kapplyx.core.model import Body, Collection, Ref, Target, WatchEvent
from kapplyx.core.outcome import Outcome
from kapplyx.release import diagnose
from kapplyx.release.journal import Journal
from kapplyx.rules import status
from kapplyx.rules.readiness import readiness_of
from kapplyx.rules.status import Readiness

POLL = 1.0
DIAGNOSIS_TIME = 10
_QUIET = 2.0  # seconds between two notes on one object

Sighting = tuple[Ref, Body | ApiError | None]


def wait_until_ready(cluster: Cluster, journal: Journal) -> bool:
    """Wait for all that the journal holds, and record why anything is not ready. Says whether it had to wait."""
    applied = {outcome.ref: outcome for outcome in journal.outcomes.values()}
    unready = _watch_states(cluster, list(applied.values()), journal.emit)
    halted = None if any(state.failed for state in unready.values()) else cluster.deadline.reason
    looking = cluster.within(Deadline(DIAGNOSIS_TIME))
    for ref, state in unready.items():
        outcome = applied[ref]
        if not (state.failed or halted):
            journal.record(outcome.warned(f"not ready yet when the wait ended: {state.detail}"))
            continue
        error = Failure(f"not ready: {state.detail}" if state.failed else f"not ready ({halted}): {state.detail}")
        diagnosis = []
        if outcome.after and not looking.deadline.reason and halted != INTERRUPTED:
            diagnosis = diagnose.explain(looking, outcome.target, outcome.after)
        journal.record(outcome.failed(error, tuple(diagnosis)))
    return any(each.after and not readiness_of(each.after).ready for each in applied.values())


def _watch_states(cluster: Cluster, applied: Sequence[Outcome], emit: Emit) -> dict[Ref, Readiness]:
    """The state of each object that is not ready when the wait ends."""
    uids = {each.ref: each.uid for each in applied}
    states = {each.ref: readiness_of(each.after) for each in applied if each.after}
    states = {ref: state for ref, state in states.items() if not state.ready}
    groups: dict[Collection, list[Target]] = {}
    for each in applied:
        if each.ref in states:
            groups.setdefault(each.target.collection, []).append(each.target)
    following = cluster.within(Deadline(parent=cluster.deadline))
    news: Queue[Sighting | Exception] = Queue()
    told: dict[Ref, tuple[str, float]] = {}
    emit(Started("Waiting", len(states)))
    try:
        for targets in groups.values():
            in_background(partial(_track, following, targets, news, emit), news.put)
        while states and not cluster.deadline.reason and not any(state.failed for state in states.values()):
            _tell(states, told, emit)
            with suppress(Empty):
                item = news.get(timeout=TICK)
                if isinstance(item, Exception):
                    raise item
                ref, body = item
                if ref in states:
                    states[ref] = _judge(body, uids[ref])
                    if states[ref].ready:
                        del states[ref]
                        emit(Advanced(ref))
    finally:
        following.deadline.cancel("the wait is over")
    return states


def _judge(body: Body | ApiError | None, uid: str | None) -> Readiness:
    if isinstance(body, ApiError):
        return Readiness(failed=isinstance(body, Forbidden), detail=f"it cannot be read: {body}")
    if body is None:
        return Readiness(failed=True, detail="it was deleted during the wait")
    if body["metadata"]["uid"] != uid:
        return Readiness(failed=True, detail="it was deleted and created again during the wait")
    return readiness_of(body)


def _tell(states: dict[Ref, Readiness], told: dict[Ref, tuple[str, float]], emit: Emit) -> None:
    now = time.monotonic()
    for ref, state in states.items():
        detail, when = told.get(ref, ("", -_QUIET))
        if state.detail != detail and (now - when >= _QUIET or detail == status.UNSEEN.detail):
            told[ref] = state.detail, now
            emit(Note(f"Waiting for {ref}: {state.detail}"))


def _track(cluster: Cluster, targets: list[Target], news: Queue[Sighting | Exception], emit: Emit) -> None:
    refs = {target.ref for target in targets}
    name = targets[0].name
    query = {"fieldSelector": f"metadata.name={name}"} if len(targets) == 1 and not {*",=\\"} & {*name} else {}
    unseen = set(refs)
    try:
        for item in follow(cluster, targets[0].collection, query, emit, patient=True):
            if not isinstance(item, WatchEvent):
                while unseen:
                    news.put((unseen.pop(), None))
            elif item.ref in refs:
                unseen.discard(item.ref)
                news.put((item.ref, None if item.type == "deleted" else item.object))
    except ApiError:  # no right to list or watch, or an API that cannot
        while True:
            for target in targets:
                try:
                    news.put((target.ref, cluster.get(target)))
                except ApiError as error:
                    news.put((target.ref, error))
            cluster.deadline.sleep(POLL)
