"""A whole run of `apply`: plan, rehearse, write, wait, and then prune or roll back.

`diff` is the same run with `dry_run` set.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain

from kapplyx.cluster.client import Cluster
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import Failure, KapplyxError
from kapplyx.core.model import Action, Body, Manifest, Observer, Ref
from kapplyx.core.plan import DeleteTarget, Options, Outcome, Wanted
from kapplyx.core.pool import CUT_SHORT, gather
from kapplyx.release import applyset, diagnose, prune
from kapplyx.release.applyset import ApplySet, list_members
from kapplyx.release.delete import filter_deletable, remove, spare
from kapplyx.release.plan import Plan, plan
from kapplyx.release.rollback import roll_back
from kapplyx.release.wait import wait_until_ready
from kapplyx.release.write import Writer, skipped
from kapplyx.replace import OtherSet
from kapplyx.rules.kinds import NAMESPACE
from kapplyx.rules.redact import Masker

DIAGNOSIS_TIME = 10


def apply(cluster: Cluster, manifests: Sequence[Manifest], options: Options, observer: Observer) -> Iterator[Outcome]:
    """One outcome an object, in stage order. A fatal error is raised after what was done is yielded."""
    cluster = cluster.within(Deadline(options.timeout, cluster.deadline))
    yield from carry_out(cluster, plan(cluster, manifests, options, observer), options, observer)


def carry_out(
    cluster: Cluster,
    planned: Plan,
    options: Options,
    observer: Observer,
    *,
    known: Mapping[Ref, Body | None] | None = None,
    leave: Mapping[Ref, Outcome] | None = None,
) -> Iterator[Outcome]:
    """For `sync`: `known` objects need not be read, and those in `leave` are wanted but not to be touched."""
    run = _Run(cluster, planned, options, observer, known or {}, leave or {})
    try:
        run.execute()
    finally:
        yield from run.outcomes()


class _Run:
    def __init__(
        self,
        cluster: Cluster,
        planned: Plan,
        options: Options,
        observer: Observer,
        known: Mapping[Ref, Body | None],
        leave: Mapping[Ref, Outcome],
    ) -> None:
        self._cluster = cluster
        self._plan = planned
        self._options = options
        self._observer = observer
        self._known = known
        self._left = leave
        self._set = planned.applyset
        self._scope = applyset.Scope()
        self._new_record: list[DeleteTarget] = []
        self._wanted = [each for each in planned.wanted if each.target.ref not in leave]
        self._applied: dict[Ref, Outcome] = {}
        self._others = list(planned.unknown)
        """Of objects that could not be planned, and of those that were pruned."""
        self._why_skipped = CUT_SHORT

    def execute(self) -> None:
        options = self._options
        undoable = options.atomic and not options.dry_run
        if undoable and not self._rehearse():
            return
        try:
            self._write(options)
            if options.wait and not options.dry_run and self._went_well():
                self._wait()
        except KapplyxError:
            if undoable:
                self._roll_back()
            raise
        if self._went_well():
            self._prune()
        elif undoable:
            self._roll_back()
        elif options.prune:
            self._observer.note("Nothing is pruned, because not everything was applied and ready.")

    def outcomes(self) -> list[Outcome]:
        applied = [self._applied.get(each.target.ref) or skipped(each, self._why_skipped) for each in self._wanted]
        return [*applied, *self._others]

    def _went_well(self) -> bool:
        return not any(outcome.result.error for outcome in self.outcomes())

    def _rehearse(self) -> bool:
        """Dry-run everything. If anything fails, only the failures and the unchanged are left to report."""
        self._write(replace(self._options, dry_run=True))
        passed = self._went_well()
        kept = {ref: o for ref, o in self._applied.items() if o.result.error or o.result.action == Action.UNCHANGED}
        self._applied = {} if passed else kept
        if not passed and self._why_skipped == CUT_SHORT:
            self._why_skipped = "--atomic writes nothing, because the dry run failed"
        return passed

    def _write(self, options: Options) -> None:
        writer = Writer(self._cluster, options, self._observer, self._known)
        self._applied = writer.outcomes
        self._observer.begin("Checking" if options.dry_run else "Applying", len(self._wanted))
        if not self._set:
            writer.write(self._wanted)
            return
        # The record must list a kind before any object of it is written, and needs a namespace to live in.
        home = Ref(*NAMESPACE, "", self._set.record.namespace)
        first: list[Wanted] = []
        try:
            if not (record := self._set.read(self._cluster)):
                writer.write(first := [each for each in self._wanted if each.target.ref == home])
            needed = applyset.Scope.of(each.target.ref for each in self._plan.wanted)
            self._scope = self._set.scope(record).plus(needed)
            if not options.dry_run and (not record or self._scope != self._set.scope(record)):
                record, is_new = self._set.revise(self._cluster, needed.plus)
                self._new_record = [DeleteTarget(self._set.record, record["metadata"]["uid"])] * is_new
        except Failure as error:
            self._why_skipped = f"the set {self._set.name} cannot be recorded: {error}"
            if not self._wanted:
                self._others.append(Outcome.of(self._set.record, Action.FAILED, error=self._why_skipped))
            return
        writer.write([each for each in self._wanted if not first or each is not first[0]])
        self._name_other_sets(home.name)

    def _name_other_sets(self, home: str) -> None:
        name_of = cache(lambda set_id, namespace: applyset.name_of(self._cluster, set_id, [namespace or home, home]))
        for ref, outcome in self._applied.items():
            if isinstance(outcome.cause, OtherSet):
                self._applied[ref] = outcome.failed(str(OtherSet(name_of(outcome.cause.set_id, ref.namespace))))

    def _wait(self) -> None:
        unready = wait_until_ready(self._cluster, list(self._applied.values()), self._observer)
        halted = None if any(state.failed for state in unready.values()) else self._cluster.deadline.reason
        masker = Masker() if self._options.show_secrets else Masker(*(each.body for each in self._wanted))
        looking = self._cluster.within(Deadline(DIAGNOSIS_TIME))
        for ref, state in unready.items():
            outcome = self._applied[ref]
            if not (state.failed or halted):
                self._applied[ref] = outcome.warned(masker.text(f"not ready yet when the wait ended: {state.detail}"))
                continue
            lines = [f"not ready: {state.detail}" if state.failed else f"not ready ({halted}): {state.detail}"]
            if outcome.after and not looking.deadline.reason and halted != "interrupted":
                lines += diagnose.explain(looking, outcome.target, outcome.after)
            self._applied[ref] = outcome.failed(masker.text("\n".join(lines)))

    def _prune(self) -> None:
        cluster, wanted, dry_run = self._cluster, self._plan.wanted, self._options.dry_run
        applied = [*self._applied.values(), *self._left.values()]
        history = {old["metadata"]["uid"] for each in wanted for old in each.history}
        steps = [prune.trim(cluster, wanted, dry_run=dry_run)] if self._options.keep_incarnations else []
        if self._set and self._options.prune:
            steps.append(prune.prune(cluster, self._set, self._scope, applied, history, dry_run=dry_run))
        try:
            for outcome in chain(*steps):
                self._others.append(outcome)
        except Failure as error:
            about = self._set.record if self._set else wanted[0].target._replace(name="*")
            self._others.append(Outcome.of(about, Action.FAILED, error=f"cannot finish pruning: {error}"))

    def _roll_back(self) -> None:
        """Under a deadline of its own, since the run's may be the reason."""
        cluster = self._cluster.within(Deadline(self._options.timeout and max(self._options.timeout, 60)))
        written = [outcome for outcome in self._applied.values() if outcome.written]
        if written:
            self._observer.note(f"Rolling back {len(written)} of {len(self._wanted)} objects")
        complete = not any(o.result.action == Action.FAILED and not (o.written or o.cause) for o in self.outcomes())
        for outcome in roll_back(cluster, written, self._new_record, self._observer):
            self._applied[outcome.target.ref] = outcome
            complete = complete and outcome.result.action == Action.ROLLED_BACK
        for record in self._new_record if complete else ():
            with suppress(KapplyxError):  # a record with no members does no harm
                cluster.delete(record.target, record.uid)


def delete_manifests(
    cluster: Cluster, manifests: Sequence[Manifest], options: Options, observer: Observer
) -> Iterator[Outcome]:
    cluster = cluster.within(Deadline(options.timeout, cluster.deadline))
    planned = plan(cluster, manifests, options, observer)

    def find(wanted: Wanted) -> list[DeleteTarget] | Outcome:
        target = wanted.target._replace(name=wanted.lineage.name)
        try:
            found = wanted.history if wanted.prefix else [cluster.get(target)]
        except Failure as error:
            return Outcome.of(target, Action.FAILED, source=wanted.source, error=str(error))
        victims = [DeleteTarget.of(target.resource, live, wanted.source) for live in found if live]
        return victims or Outcome.of(target, Action.ABSENT, source=wanted.source)

    found = gather(find, planned.wanted, cluster.concurrency, cluster.deadline)
    victims = [victim for each in found if isinstance(each, list) for victim in each]
    yield from remove(cluster, victims, Action.DELETED, dry_run=options.dry_run, wait=options.wait)
    yield from (each for each in found if isinstance(each, Outcome))
    for outcome in planned.unknown:
        # A kind that is served nowhere has no objects: an earlier run may have deleted its CRD.
        gone = outcome.amended(action=Action.ABSENT, error=None).warned(outcome.result.error or "")
        yield outcome if outcome.cause else gone


def delete_set(cluster: Cluster, applyset: ApplySet, options: Options, observer: Observer) -> Iterator[Outcome]:
    """The record goes last, and only with the last member, so that a repeat finds what is left."""
    cluster = cluster.within(Deadline(options.timeout, cluster.deadline))
    home = Ref(*NAMESPACE, "", applyset.record.namespace)
    try:
        body = applyset.read(cluster)
    except Failure as error:
        yield Outcome.of(applyset.record, Action.FAILED, error=str(error))
        return
    if not body:
        observer.note(f"There is no set {applyset.name} in the namespace {home.name}.")
        return
    record = DeleteTarget(applyset.record, body["metadata"]["uid"])
    found = list_members(cluster, applyset, applyset.scope(body))
    victims, spared = filter_deletable(cluster, found.members, set(), [record])
    first = [victim for victim in victims if victim.target.ref != home]
    last = [victim for victim in victims if victim.target.ref == home]
    complete = not (spared or found.failures)
    for outcome in remove(cluster, first, Action.DELETED, dry_run=options.dry_run, wait=options.wait):
        complete = complete and not outcome.result.error
        yield outcome
    if not complete:
        spared += [spare(victim, "it holds the record of the set, which still has members") for victim in last]
    elif last:  # the record goes with its namespace
        yield from remove(cluster, last, Action.DELETED, dry_run=options.dry_run, wait=options.wait)
    else:
        removed = remove(cluster, [record], Action.DELETED, dry_run=options.dry_run)
        yield from (outcome for outcome in removed if outcome.result.error)
    yield from (*spared, *found.failures)
