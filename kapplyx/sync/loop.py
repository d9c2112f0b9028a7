"""Apply, then keep it so: repair what the watches report, follow the files, and do a full pass now and then."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

from kapplyx import compare
from kapplyx.cluster.client import Cluster
from kapplyx.core.deadline import TICK, Deadline, backoff
from kapplyx.core.errors import InputError, KapplyxError
from kapplyx.core.model import Action, Body, Collection, Observer, Ref, WatchEvent
from kapplyx.core.paths import dig, format_path
from kapplyx.core.plan import Options, Outcome, Wanted
from kapplyx.release.plan import Plan, plan
from kapplyx.release.run import carry_out
from kapplyx.rules import generated_names, kinds, managed_fields, status
from kapplyx.sync.backoff import Expectations, Fights
from kapplyx.sync.cache import Informer
from kapplyx.sync.files import FollowedInput

FILE_POLL = 0.4
NEVER = float("inf")


def sync(
    cluster: Cluster, given: FollowedInput, options: Options, interval: float, observer: Observer
) -> Iterator[Outcome]:
    """Yields each outcome but `unchanged` until the cluster's deadline. Only its first pass can raise."""
    syncer = _Syncer(cluster, given, replace(options, await_deletions=False), interval, observer)
    return (outcome for outcome in syncer.run() if outcome.result.action != Action.UNCHANGED)


class _Syncer:
    def __init__(
        self, cluster: Cluster, given: FollowedInput, options: Options, interval: float, observer: Observer
    ) -> None:
        self._cluster = cluster
        self._input = given
        self._options = options
        self._interval = interval
        self._observer = observer
        self._started = time.monotonic()
        # Each watch is renewed when a pass is due, so that nothing is sent in between.
        self._informer = Informer(cluster, observer, self._until_pass)
        self._expectations = Expectations()
        self._fights = Fights()
        self._good = given.manifests
        self._plan = Plan([], [], None)
        self._wanted: dict[Ref, Wanted] = {}
        self._settled: dict[Ref, Outcome] = {}
        """The last outcome of each object that was applied as it is now wanted."""
        self._suspect: set[Ref] = set()
        self._spent: dict[Ref, str] = {}
        """The content of each run-once object that has been run, by its name or prefix."""
        self._failures = 0
        self._retry_at = NEVER

    def run(self) -> Iterator[Outcome]:
        yield from self._pass(full=True)
        self._observer.note(f"Watching {len(self._wanted)} objects, with a full pass every {self._interval:g}s")
        next_pass, next_poll = time.monotonic() + self._until_pass(), 0.0
        while not self._cluster.deadline.reason:
            for collection, item, before in self._informer.news(TICK):
                if isinstance(item, WatchEvent):
                    self._saw(item, before)
                else:
                    self._relisted(collection, item.version)
            now, edited = time.monotonic(), False
            if now >= next_poll:
                next_poll, edited = now + FILE_POLL, self._input.edited()
            full = now >= next_pass
            if full or edited:
                self._input.reload()
            try:
                if full or now >= self._retry_at or (edited and not self._input.broken):
                    yield from self._pass(full=full)
                else:
                    yield from self._repair(now)
            except KapplyxError as error:
                if not self._cluster.deadline.reason:
                    self._observer.error(str(error))
                self._retry_later()
            if full:
                next_pass = time.monotonic() + self._until_pass()

    def _until_pass(self) -> float:
        return self._interval - (time.monotonic() - self._started) % self._interval

    def _pass(self, *, full: bool) -> Iterator[Outcome]:
        """Apply from fresh reads: everything if `full`, or else what is new, edited or failed."""
        cluster = self._cluster.within(Deadline(self._options.timeout, self._cluster.deadline))
        self._replan(cluster)
        now = time.monotonic()
        leave = {ref: outcome for ref, outcome in self._settled.items() if not full or self._fights.holds(ref, now)}
        for ref, wanted in self._wanted.items():
            if self._is_spent(wanted):
                leave[ref] = Outcome.of(wanted.target, Action.UNCHANGED)
        self._retry_at = NEVER
        try:
            yield from self._carry_out(cluster, self._plan, destructive=not self._input.broken, leave=leave)
        finally:
            self._informer.cover({each.target.collection for each in self._wanted.values()})
        if self._retry_at == NEVER:
            self._failures = 0

    def _replan(self, cluster: Cluster) -> None:
        try:
            self._plan = plan(
                cluster, self._good if self._input.broken else self._input.manifests, self._options, self._observer
            )
        except InputError as error:
            if self._input.manifests is self._good:
                raise
            self._input.reject(error)
            self._plan = plan(cluster, self._good, self._options, self._observer)
        self._good = self._good if self._input.broken else self._input.manifests
        before, self._wanted = self._wanted, {each.target.ref: each for each in self._plan.wanted}
        for ref, old in before.items():
            if ref not in self._wanted or not compare.same(old.body, self._wanted[ref].body):
                self._settled.pop(ref, None)
                self._suspect.discard(ref)
                self._expectations.forget(ref)
                self._fights.forget(ref)
        lineages = {each.lineage for each in self._plan.wanted} | {each.target.ref for each in self._plan.unknown}
        self._spent = {ref: content for ref, content in self._spent.items() if ref in lineages}

    def _repair(self, now: float) -> Iterator[Outcome]:
        """Apply the objects that the watches made suspect, from the cache."""
        due = {
            ref for ref in self._suspect if not self._expectations.holds(ref, now) and not self._fights.holds(ref, now)
        }
        if not due:
            return
        self._suspect -= due
        wanted = [each for ref, each in self._wanted.items() if ref in due and not self._is_spent(each)]
        known = {each.target.ref: self._informer.get(each.target.collection, each.target.ref) for each in wanted}
        for ref in known:
            self._settled.pop(ref, None)
        cluster = self._cluster.within(Deadline(self._options.timeout, self._cluster.deadline))
        for outcome in self._carry_out(cluster, Plan(wanted, [], self._plan.applyset), destructive=False, known=known):
            yield outcome
            if outcome.written:
                self._count_repair(outcome, known[outcome.target.ref])

    def _carry_out(
        self,
        cluster: Cluster,
        planned: Plan,
        *,
        destructive: bool,
        known: Mapping[Ref, Body | None] | None = None,
        leave: Mapping[Ref, Outcome] | None = None,
    ) -> Iterator[Outcome]:
        options = self._options if destructive else replace(self._options, prune=False, keep_incarnations=None)
        failed = False
        for outcome in carry_out(cluster, planned, options, self._observer, known=known, leave=leave):
            ref = outcome.target.ref
            if outcome.result.error:
                failed = True
                self._settled.pop(ref, None)
            elif ref in self._wanted:
                self._settled[ref] = outcome
                if outcome.written:
                    self._expectations.wrote(ref, dig(outcome.after, "metadata", "resourceVersion"), time.monotonic())
                if _runs_once(wanted := self._wanted[ref]):
                    self._spent[wanted.lineage] = generated_names.content_hash(wanted.body)
            yield outcome
        if failed:
            self._retry_later()

    def _saw(self, event: WatchEvent, before: Body | None) -> None:
        ref, version = event.ref, event.object["metadata"]["resourceVersion"]
        if ref not in self._wanted:
            return
        self._expectations.saw(ref, version)
        settled = self._settled.get(ref)
        if event.type == "deleted":
            self._suspect.add(ref)
            cut_off = not (event.delete_state_unknown or status.has_finished(event.object))
            if cut_off and settled and settled.result.uid == event.uid:
                self._spent.pop(self._wanted[ref].lineage, None)
        elif event.object["metadata"].get("deletionTimestamp"):
            self._suspect.discard(ref)  # its delete will come
        elif settled and version == dig(settled.after, "metadata", "resourceVersion"):
            self._suspect.discard(ref)  # the very state that we wrote or checked
        elif not before or not compare.same(compare.comparable(before), compare.comparable(event.object)):
            self._suspect.add(ref)

    def _relisted(self, collection: Collection, version: str) -> None:
        """An object that came and went between two lists is in no event."""
        for ref, wanted in self._wanted.items():
            if wanted.target.collection == collection:
                self._expectations.saw(ref, version)
                if ref in self._settled and not self._informer.get(collection, ref):
                    self._suspect.add(ref)

    def _count_repair(self, outcome: Outcome, drifted: Body | None) -> None:
        ref = outcome.target.ref
        paths = [change.path for change in outcome.result.changes if outcome.written != Action.CREATED]
        if hold := self._fights.repaired(ref, set(paths) or {()}, time.monotonic()):
            rival = (drifted and managed_fields.last_writer(drifted)) or "something"
            what = f"changing {format_path(paths[0])} back" if paths else "deleting it"
            self._observer.note(f"{ref}: {rival} keeps {what}; backing off for {hold:g}s")

    def _is_spent(self, wanted: Wanted) -> bool:
        return wanted.lineage in self._spent and self._spent[wanted.lineage] == generated_names.content_hash(
            wanted.body
        )

    def _retry_later(self) -> None:
        self._retry_at = time.monotonic() + backoff(self._failures, first=1, cap=60)
        self._failures += 1


def _runs_once(wanted: Wanted) -> bool:
    """The cluster or a cleaner removes these when they finish. Creating them again would be a loop."""
    expires = dig(wanted.body, "spec", "ttlSecondsAfterFinished") is not None
    return kinds.of(wanted.body).runs_to_completion and (expires or wanted.prefix is not None)
