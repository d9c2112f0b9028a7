"""Apply, then keep it so: repair what the watches report, follow the files, and do a full pass now and then."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from kapplyx import compare
from kapplyx.cluster.client import Cluster
from kapplyx.core.deadline import TICK, backoff
from kapplyx.core.errors import InputError, KapplyxError
from kapplyx.core.events import Advanced, Emit, Event, Finished, Note, errors_of
from kapplyx.core.model import WRITES, Action, Body, Collection, Manifest, Ref, Report, Result, WatchEvent
from kapplyx.core.options import Hooks, Options
from kapplyx.core.paths import format_path, is_terminating
from kapplyx.core.plan import Plan, Step
from kapplyx.core.values import same
from kapplyx.release.apply import roll_out
from kapplyx.release.plan import build_plan, warn_of_idle_rules
from kapplyx.release.results import not_opened
from kapplyx.release.sets.session import Session, SetSession
from kapplyx.rules.fields import managed_fields
from kapplyx.sync.backoff import Expectations, Fights
from kapplyx.sync.cache import Informer
from kapplyx.sync.files import FollowedInput
from kapplyx.sync.once import RunOnce
from kapplyx.sync.replica import HeldOff, Replica, StartOver, fingerprint
from kapplyx.sync.state import SyncState

FILE_POLL = 0.4
LOOK_AGAIN = 5.0
"""Seconds between looks at a set that is to be left alone."""
NEVER = float("inf")


def sync(
    cluster: Cluster, given: FollowedInput, options: Options, interval: float, emit: Emit, state: SyncState
) -> None:
    """Runs until the cluster's deadline. Only its first pass can raise."""
    options = replace(options, command="sync", await_deletions=False, honour_pause=True)
    _Syncer(cluster, given, options, interval, emit, state).run()


class _Settled(NamedTuple):
    """The live state in which an object was found or made to be as it is now wanted."""

    uid: str | None
    version: str | None


class _Syncer:
    def __init__(
        self, cluster: Cluster, given: FollowedInput, options: Options, interval: float, emit: Emit, state: SyncState
    ) -> None:
        self._cluster = cluster
        self._input = given
        self._options = options
        self._interval = interval
        self._emit = emit
        self._state = state
        self._started = time.monotonic()
        # Each watch is renewed when a pass is due, so that nothing is sent in between.
        self._informer = Informer(cluster, emit, self._until_pass)
        self._expectations = Expectations()
        self._fights = Fights()
        self._good: Sequence[Manifest] = given.manifests
        self._plan = Plan((), options)
        self._wanted: dict[Ref, Step] = {}
        self._settled: dict[Ref, _Settled] = {}
        self._suspect: set[Ref] = set()
        self._held_back: set[Ref] = set()
        """What failed or was skipped. Only a pass may try it again, since a repair heeds no earlier wave or hook."""
        self._once = RunOnce()
        self._replica = Replica(cluster, options, emit, state)
        self._released: list[Body] | None = None
        """The input of the last pass that succeeded. Keeping the cluster to it runs no hooks."""
        self._failures = 0
        self._retry_at = NEVER

    def run(self) -> None:
        self._attempt(partial(self._pass, full=True))
        self._emit(Note(f"Watching {len(self._wanted)} objects, with a full pass every {self._interval:g}s"))
        next_pass, next_poll = time.monotonic() + self._until_pass(), 0.0
        while not self._cluster.deadline.reason:
            for collection, item, before in self._informer.news(TICK):
                if isinstance(item, WatchEvent):
                    self._saw(item, before)
                else:
                    self._relisted(collection, item.version)
            self._state.beat()
            now, edited = time.monotonic(), False
            if now >= next_poll:
                next_poll, edited = now + FILE_POLL, self._input.edited()
            full = now >= next_pass
            if full or edited:
                self._input.reload()
                self._state.broken |= self._input.broken
            due = full or now >= self._retry_at or (edited and not self._input.broken)
            try:
                self._attempt(partial(self._pass, full=full) if due else partial(self._repair, now))
            except KapplyxError as error:
                for event in () if self._cluster.deadline.reason else errors_of(error):
                    self._emit(event)
                self._retry_later()
            self._state.broken = self._input.broken
            if full:
                next_pass = time.monotonic() + self._until_pass()

    def _until_pass(self) -> float:
        return self._interval - (time.monotonic() - self._started) % self._interval

    def _attempt(self, action: Callable[[], None]) -> None:
        try:
            action()
        except HeldOff:
            self._retry_at = time.monotonic() + LOOK_AGAIN
        except StartOver:
            self._settled.clear()
            self._retry_at = 0.0

    def _pass(self, *, full: bool) -> None:
        """Apply from fresh reads: everything if `full`, or else what is new, edited or failed."""
        broken = self._input.broken
        offered = self._good if broken else self._input.manifests

        try:
            report = self._apply(offered, full=full, broken=broken)
        except (HeldOff, KapplyxError) as error:
            self._state.count_pass("held_off" if isinstance(error, HeldOff) else "failed")
            raise
        self._state.count_pass("succeeded" if report.ok else "failed")
        if report.ok:
            self._failures, self._retry_at, self._released = 0, NEVER, [each.body for each in offered]
        else:
            self._retry_later()

    def _apply(self, offered: Sequence[Manifest], *, full: bool, broken: bool) -> Report:
        sessions = self._replica.sessions(content := fingerprint(offered))
        while True:
            with sessions.next() as session:
                if not session.open():
                    return not_opened(session, self._emit)
                self._replica.check(session, content, broken=broken)
                self._replan(session.cluster, offered)
                now = time.monotonic()
                left = {
                    ref: each.uid for ref, each in self._settled.items() if not full or self._fights.holds(ref, now)
                }
                is_released = self._released == [each.body for each in offered]
                plan = _without_hooks(self._plan) if is_released or broken else self._plan
                try:
                    report = self._roll_out(session, plan, left, destructive=not broken)
                finally:
                    self._informer.cover({each.target.collection for each in self._wanted.values()})
                self._replica.note_pass(session, content, report)
                return report

    def _replan(self, cluster: Cluster, manifests: Sequence[Manifest]) -> None:
        try:
            self._plan = build_plan(cluster, manifests, self._options, self._emit)
        except InputError as error:
            if manifests is self._good:
                raise
            self._input.reject(error)
            raise StartOver from None
        warn_of_idle_rules(self._plan, self._emit)
        self._good = manifests
        self._plan = replace(self._plan, options=self._input.with_incomplete_input(self._options))
        before, self._wanted = self._wanted, {each.ref: each for each in self._plan.steps}
        for ref, old in before.items():
            if ref not in self._wanted or not same(_content(old), _content(self._wanted[ref])):
                self._settled.pop(ref, None)
                self._suspect.discard(ref)
                self._expectations.forget(ref)
                self._fights.forget(ref)
        self._held_back &= self._wanted.keys()
        self._once.keep_to(self._plan)
        self._state.wanted = len(self._wanted)

    def _repair(self, now: float) -> None:
        """Apply the objects that the watches made suspect, from the cache."""
        due = {
            ref for ref in self._suspect if not self._expectations.holds(ref, now) and not self._fights.holds(ref, now)
        }
        if not due:
            return
        self._suspect -= due
        if not (due := due - self._held_back):
            return
        plan = self._plan.only(lambda step: step.ref in due and not self._once.is_spent(step))
        known = {step.ref: self._informer.get(step.target.collection, step.ref) for step in plan.steps}
        for ref in known:
            self._settled.pop(ref, None)
        plan = _without_hooks(replace(plan, unplanned=(), known=known))
        sessions, report = self._replica.sessions(None), None
        while not report:
            with sessions.next() as session:
                if session.open():
                    self._replica.check(session, None, broken=self._input.broken)
                    report = self._roll_out(session, plan, {}, destructive=False)
                else:
                    report = not_opened(session, self._emit)
        if not report.ok:
            self._retry_later()
        for result in report.results:
            if result.action in WRITES:
                self._count_repair(result, known[result.ref])

    def _roll_out(self, session: Session, plan: Plan, left: dict[Ref, str | None], *, destructive: bool) -> Report:
        versions: dict[Ref, str | None] = {}

        def hear(event: Event) -> None:
            if isinstance(event, Advanced):
                versions[event.ref] = event.version
            elif isinstance(event, Finished):
                self._state.count_actions(event.report)
                for result in event.report.results:
                    self._remember(result, versions.get(result.ref))
            self._emit(event)

        if isinstance(session, SetSession):
            self._once.inherit(plan, partial(self._replica.peers.have_applied, session))
        plan = plan.leaving(left | {step.ref: None for step in plan.steps if self._once.is_spent(step)})
        if not destructive:
            plan = replace(plan, options=replace(plan.options, prune=False, max_prune=None, keep_incarnations=None))
        return roll_out(session, plan, hear)

    def _remember(self, result: Result, version: str | None) -> None:
        if result.error:
            self._settled.pop(result.ref, None)
            self._held_back.add(result.ref)
        elif step := self._wanted.get(result.ref):
            self._held_back.discard(step.ref)
            self._settled[step.ref] = _Settled(result.uid, version)
            if result.action in WRITES and version:
                self._expectations.wrote(step.ref, version, time.monotonic())
            self._once.ran(step)

    def _saw(self, event: WatchEvent, before: Body | None) -> None:
        ref, version = event.ref, event.object["metadata"]["resourceVersion"]
        if ref not in self._wanted:
            return
        self._expectations.saw(ref, version)
        settled = self._settled.get(ref)
        self._once.saw(self._wanted[ref], event, settled.uid if settled else None)
        if event.type == "deleted":
            self._suspect.add(ref)
            if settled and settled.uid == event.uid:
                self._settled[ref] = settled._replace(uid=None)
        elif is_terminating(event.object):
            self._suspect.discard(ref)  # its delete will come
        elif settled and version == settled.version:
            self._suspect.discard(ref)  # the very state that we wrote or checked
        elif not before or not same(compare.comparable(before), compare.comparable(event.object)):
            self._suspect.add(ref)

    def _relisted(self, collection: Collection, version: str) -> None:
        """An object that came and went between two lists is in no event."""
        for ref, step in self._wanted.items():
            if step.target.collection == collection:
                self._expectations.saw(ref, version)
                if ref in self._settled and not self._informer.get(collection, ref):
                    self._suspect.add(ref)

    def _count_repair(self, result: Result, drifted: Body | None) -> None:
        ref = result.ref
        paths = [change.path for change in result.changes if result.action != Action.CREATED]
        if hold := self._fights.repaired(ref, set(paths) or {()}, time.monotonic()):
            rival = (drifted and managed_fields.last_writer(drifted)) or "something"
            what = f"changing {format_path(paths[0])} back" if paths else "deleting it"
            self._emit(Note(f"{ref}: {rival} keeps {what}; backing off for {hold:g}s"))

    def _retry_later(self) -> None:
        self._retry_at = time.monotonic() + backoff(self._failures, first=1, cap=60)
        self._failures += 1


def _content(step: Step) -> list[Body]:
    """All that decides what is sent for it."""
    return [step.body, *(source.body for source in step.reads)]


def _without_hooks(plan: Plan) -> Plan:
    return replace(plan, options=replace(plan.options, hooks=Hooks.LEAVE))
