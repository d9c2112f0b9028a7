"""Watch objects and their Pods, and know of each whether it is ready, has stayed so, or has failed, and why."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, Queue

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.watch import in_background
from kapplyx.core.deadline import TICK, Deadline
from kapplyx.core.errors import ApiError, Forbidden, KapplyxError
from kapplyx.core.events import Emit
from kapplyx.core.model import Collection, Ref, WatchEvent
from kapplyx.core.outcome import Outcome
from kapplyx.core.pool import Background
from kapplyx.release.reads.printer_columns import PrinterColumns
from kapplyx.release.reads.read_ahead import read_afresh
from kapplyx.release.waiting import diagnose, watches
from kapplyx.release.waiting.watches import POLL, Found, PodNews
from kapplyx.rules.readiness import pods, status
from kapplyx.rules.readiness.stability import Trial
from kapplyx.rules.readiness.tracked import Tracked
from kapplyx.rules.readiness.verdict import judge

_LOOKS_A_POLL = 5  # so that a large release does not flood the server
_PAUSE_AN_OBJECT = 0.0002  # seconds for news to gather, since each round goes over the whole group

_Group = dict[Ref, Tracked]


class Tracker:
    """It has one watch for each kind and namespace. Threads read, and only the caller's thread takes in their news."""

    def __init__(self, cluster: Cluster, emit: Emit, secret_versions: diagnose.Versions) -> None:
        """The watches end with `cluster.deadline`, at the latest."""
        self.cluster = cluster
        self._emit = emit
        self._versions = secret_versions
        self._columns = PrinterColumns()
        self._known: _Group = {}
        self._watches: dict[Collection | str, tuple[Deadline, _Group]] = {}
        """By the collection of the objects, or by the namespace of their Pods."""
        self._news: Queue[tuple[Deadline, Callable[[], None]] | Exception] = Queue()

    def add(self, outcome: Outcome, trial: Trial | None = None) -> Tracked:
        """Start from the object as the run has left it, unless that same write is tracked already."""
        assert outcome.after
        if not (each := self._known.get(outcome.ref)) or each.outcome.after is not outcome.after:
            each = self._known[outcome.ref] = Tracked(outcome, outcome.after, trial, time.monotonic())
            self._judged(each, outcome.after)()
        each.outcome = outcome
        return each

    @property
    def on_trial(self) -> list[Tracked]:
        return [each for each in self._known.values() if each.trial]

    def follow(self, group: Sequence[Tracked]) -> Iterator[list[Tracked]]:
        """Keep `group` up to date until the deadline, and yield between the news. Nothing is sent before the first.

        Each yield has the objects whose cause has just been looked for.
        """
        yield []
        members = {each.ref: each for each in (*(one for one in self.on_trial if one.is_proving()), *group)}
        self.stop(key for key, (_, served) in self._watches.items() if served.keys().isdisjoint(members))
        self._watch(members)
        looking: Background[list[Tracked]] | None = None
        due = time.monotonic() + POLL
        while not self.cluster.deadline.reason:
            time.sleep(min(len(group) * _PAUSE_AN_OBJECT, POLL / 2))
            self._take_news()
            for each in group:
                each.tick(time.monotonic())
            looked: list[Tracked] = []
            if looking and looking.is_done:
                self._take_news()
                looked, looking, due = looking.result(), None, time.monotonic() + POLL
            elif not looking and time.monotonic() > due:
                self._watch(members)
                turn = sorted((each for each in group if not each.state.ready), key=Tracked.place_in_line)
                looking = Background(partial(self._post_causes, turn[:_LOOKS_A_POLL]))
            yield looked

    def read_again(self, group: Sequence[Tracked]) -> None:
        """Read the objects, and their Pods if those are on trial. A watch may be behind, or dead, so all are ended."""
        self.stop()
        open_ended = [each for each in group if not each.has_ended]
        found = read_afresh(self.cluster, [each.outcome for each in open_ended])

        def read(each: Tracked) -> Callable[[], None]:
            return self._judged(each, found.get(each.ref) or watches.read(self.cluster, each.outcome))

        for take_in in self.cluster.gather(read, open_ended):
            take_in()
        self.read_pods([each for each in group if each.trial])

    def read_pods(self, group: Sequence[Tracked]) -> None:
        def read(namespace: str) -> None:
            workloads = [each.live for each in grouped[namespace].values()]
            _hear_of_pods(grouped[namespace], watches.read_pods(self.cluster, namespace, workloads), time.monotonic())

        grouped = _by_namespace(group)
        self.cluster.gather(read, grouped)

    def look_for_cause(self, each: Tracked) -> Callable[[], None]:
        """Read what stands behind an object's own status. Call the answer to take that in."""
        live = each.live
        current = diagnose.current_pods(self.cluster, live, each.own_pods)
        cause = diagnose.cause(self.cluster, each.outcome.target, live, current, self._versions)
        return partial(each.hear_of_cause, cause, current, time.monotonic())

    def stop(self, keys: Iterable[Collection | str] | None = None) -> None:
        """End these watches, or all."""
        for key in list(self._watches if keys is None else keys):
            self._watches.pop(key)[0].cancel("it is no longer awaited")

    def _watch(self, members: _Group) -> None:
        """A watch that lacks an object starts again, since its last list may be older than that object's write."""
        wanted: dict[Collection | str, _Group] = dict(_by_namespace(members.values()).items())
        for each in (each for each in members.values() if each.needs_watch):
            wanted.setdefault(each.outcome.target.collection, {})[each.ref] = each
        for key, group in wanted.items():
            if key not in self._watches or not group.items() <= self._watches[key][1].items():
                self.stop({key} & self._watches.keys())
                until = Deadline(parent=self.cluster.deadline)
                self._watches[key] = until, group
                in_background(partial(self._post_changes, self.cluster.within(until), key, group), self._news.put)

    def _post_changes(self, cluster: Cluster, key: Collection | str, group: _Group) -> None:
        if isinstance(key, str):
            for news in watches.follow_pods(cluster, key, [each.live for each in group.values()], self._emit):
                self._news.put((cluster.deadline, partial(_hear_of_pods, group, news, time.monotonic())))
        else:
            outcomes = {ref: each.outcome for ref, each in group.items()}
            for ref, found in watches.follow_objects(
                cluster, key, outcomes, lambda one: group[one].needs_watch, self._emit
            ):
                self._news.put((cluster.deadline, self._judged(group[ref], found)))

    def _post_causes(self, turn: list[Tracked]) -> list[Tracked]:
        for each in turn:
            with suppress(KapplyxError):
                self._news.put((self.cluster.deadline, self.look_for_cause(each)))
        return turn

    def _take_news(self) -> None:
        """Wait a moment for the first, and take all that has come by then."""
        with suppress(Empty):
            for news in [self._news.get(timeout=TICK), *(self._news.get() for _ in range(self._news.qsize()))]:
                if isinstance(news, Exception):
                    raise news
                if not news[0].reason:
                    news[1]()

    def _judged(self, each: Tracked, found: Found) -> Callable[[], None]:
        if isinstance(found, dict):
            state = self._columns.refine(self.cluster, each.outcome.target.resource, found, judge(each.outcome, found))
        elif isinstance(found, Forbidden) and each.ready_at is not None:  # it was ready as written, with no read
            state = status.READY
        elif isinstance(found, ApiError):
            state = status.Readiness(failed=isinstance(found, Forbidden), detail=f"it cannot be read: {found}")
        else:
            state = found
        return partial(each.hear_of_state, found if isinstance(found, dict) else None, state, time.monotonic())


def _by_namespace(group: Iterable[Tracked]) -> dict[str, _Group]:
    """The workloads that have a selector for their Pods."""
    found: dict[str, _Group] = {}
    for each in (each for each in group if each.selects_pods):
        found.setdefault(each.ref.namespace, {})[each.ref] = each
    return found


def _hear_of_pods(group: _Group, news: PodNews, now: float) -> None:
    if isinstance(news, ApiError):
        for each in group.values():
            each.pods_error = news
    elif isinstance(news, WatchEvent):
        for each in filter(None, map(group.get, pods.workloads_of(news.object))):
            each.hear_of_pod(news.object, now, is_gone=news.type == "deleted")
    else:
        for each in group.values():
            each.pods, each.pods_error = {}, None
        for pod in news:
            _hear_of_pods(group, WatchEvent("added", pod), now)
