"""A whole run of `apply`: plan, write, wait, and then prune or roll back.

`diff` is the same run with `dry_run` set, and `sync` executes parts of one plan again and again.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from kapplyx.cluster.client import Cluster
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import Failure, KapplyxError, OtherSet
from kapplyx.core.events import Emit, Note, Started
from kapplyx.core.model import Action, Manifest, Ref, Report
from kapplyx.core.options import Options, Preflight, ReadAhead
from kapplyx.core.outcome import Change, Outcome, State
from kapplyx.core.paths import is_terminating
from kapplyx.core.plan import DeleteTarget, Phase, Plan, Step
from kapplyx.core.pool import CUT_SHORT
from kapplyx.release import applyset, preflight, prune
from kapplyx.release.applyset import ApplySet, Scope
from kapplyx.release.hooks import HookRunner
from kapplyx.release.journal import Journal
from kapplyx.release.lock import Overtaken
from kapplyx.release.plan import build_plan
from kapplyx.release.rollback import roll_back
from kapplyx.release.turn import Turn, in_turn
from kapplyx.release.wait import wait_until_ready
from kapplyx.release.write import Writer
from kapplyx.rules import admission, kinds
from kapplyx.rules.kinds import Stage


def apply(cluster: Cluster, manifests: Sequence[Manifest], options: Options, emit: Emit) -> Report:
    def work(cluster: Cluster, turn: Turn | None) -> Report:
        return execute(cluster, build_plan(cluster, manifests, options, emit), emit, turn)

    return in_turn(cluster, options, emit, work)


def execute(cluster: Cluster, plan: Plan, emit: Emit, turn: Turn | None = None) -> Report:
    """One result an object, in the plan's order. A fatal error is raised after `Finished` has told what was done.

    A plan for a set must be built and executed within its `turn`.
    """
    if turn:
        turn.will_execute(plan)
        prune.check_limits(cluster, plan, turn)
        if turn.record:  # a POST that finds its object there would have taken the lock for nothing
            plan = replace(plan, options=replace(plan.options, read_ahead=ReadAhead.ALWAYS))
    with Journal(
        emit, [*plan.steps, *plan.hooks], show_secrets=plan.options.show_secrets, context=cluster.context
    ) as journal:
        try:
            _Run(cluster, plan, journal, turn).execute()
        except KapplyxError:
            if turn:
                turn.finish(journal, aborted=True)
            raise
        if turn:
            turn.finish(journal, aborted=False)
    return journal.report


class _Run:
    def __init__(self, cluster: Cluster, plan: Plan, journal: Journal, turn: Turn | None) -> None:
        self._cluster = cluster
        self._plan = plan
        self._options = plan.options
        self._journal = journal
        self._turn = turn
        self._scope = Scope()
        self._new_record: list[DeleteTarget] = []
        self._findings: preflight.Findings = {}
        self._hooks = HookRunner(cluster, plan, journal, turn)

    def execute(self) -> None:
        try:
            self._apply()
            if self._options.dry_run:
                pruned = {each.ref for each in self._journal.outcomes.values() if each.action == Action.PRUNED}
                self._findings = preflight.check(self._cluster, self._plan, self._journal, lambda: pruned)
                if self._hooks.runnable and self._journal.ok:
                    self._hooks.decide(self._journal, prunes=bool(pruned))
                    self._hooks.foretell()
        finally:
            preflight.attach(self._findings, self._journal)

    def _apply(self) -> None:
        undoable = self._options.atomic and not self._options.dry_run
        self._hooks.open(early=True)
        self._open(self._journal)
        self._hooks.open(early=False)
        checked = undoable or (
            not self._options.dry_run and (self._hooks.runnable or preflight.needs_dry_run(self._plan))
        )
        decided = self._check() if checked else {}
        if decided is None:
            return
        try:
            self._write(self._journal, decided, dry_run=self._options.dry_run)
        except KapplyxError:
            if undoable:
                self._roll_back(decided)
            raise
        if self._journal.ok:
            self._prune()
        elif undoable:
            self._roll_back(decided)
        elif self._options.prune:
            self._journal.emit(Note("Nothing is pruned, because not everything was applied and ready."))

    def _open(self, journal: Journal) -> None:
        """Give each object the outcome that is true of it until it has been tried."""
        journal.record(*(Outcome.skipped(step, CUT_SHORT) for step in self._plan.steps))
        journal.record(*(Outcome.failure(each, each.error) for each in self._plan.unplanned))

    def _check(self) -> dict[Ref, Change] | None:
        """Dry-run everything, and return what was decided. If a failure stops the run, report that and return None."""
        trial = Journal(self._journal.emit)
        self._open(trial)
        self._write(trial, {}, dry_run=True)
        failed = "preflight" if trial.ok else "the dry run"
        pruned = cache(partial(prune.would_prune, self._cluster, self._plan, self._turn, trial))
        self._findings = preflight.check(self._cluster, self._plan, trial, pruned)
        atomic, strict = self._options.atomic, self._options.preflight == Preflight.FAIL
        if self._hooks.runnable and trial.ok:
            changing = any(each.writes for each in trial.outcomes.values())
            self._hooks.decide(trial, prunes=not changing and bool(pruned()))
        if trial.ok or not (atomic or strict or self._hooks.runnable):
            if self._options.wait:
                preflight.announce(self._findings, self._journal)
            # Only --atomic keeps the states of every change, and one without them cannot be carried out.
            changes = (outcome.change for outcome in trial.outcomes.values() if outcome.ok)
            return {
                change.step.ref: change for change in changes if change and (atomic or change.live or self._hooks.event)
            }
        strictness = "--preflight fail" if strict else "--atomic" if atomic else "a release with hooks"
        for outcome in trial.outcomes.values():
            if outcome.ok and outcome.action != Action.UNCHANGED:
                reason = f"{strictness} writes nothing, because {failed} failed"
                self._journal.record(Outcome(outcome.target, outcome.source, State.SKIPPED, reason=reason))
            else:
                self._journal.record(outcome)
        return None

    def _write(self, journal: Journal, decided: Mapping[Ref, Change], *, dry_run: bool) -> None:
        writer = Writer(self._cluster, self._plan, journal, decided, dry_run=dry_run)
        journal.emit(Started("Checking" if dry_run else "Applying", len(self._plan.steps)))
        if dry_run:
            writer.assume_written([step for step in self._hooks.runnable if _is_pre_hook(step)])
        elif self._turn and self._hooks.event:
            self._turn.will_run_hooks(self._hooks.event)
        if not dry_run:
            for when in ("post", "pre"):
                self._hooks.skip(when, "an earlier part of the release did not succeed")
        if self._turn and not self._record_scope(self._turn, writer, journal, dry_run=dry_run):
            return
        if not dry_run and self._hooks.due("pre") and not self._run_pre_hooks(writer, decided):
            return
        finished = self._write_waves(writer, journal, dry_run=dry_run)
        _warn_of_unjudged(self._plan, journal)
        if self._turn:
            self._name_other_sets(self._turn.set, journal)
        if finished and not dry_run:
            self._hooks.run("post")

    def _run_pre_hooks(self, writer: Writer, decided: Mapping[Ref, Change]) -> bool:
        """Before them come only the Namespaces and CRDs that are new, which they may need."""
        definitions = [step for step in self._plan.steps if kinds.of(step.ref).stage == Stage.DEFINITIONS]
        new = [step for step in definitions if step.ref in decided and decided[step.ref].action == Action.CREATED]
        writer.write([Phase(tuple(new))])
        failed = next((step for step in new if not self._journal.outcomes[step.target].ok), None)
        failed = failed or self._hooks.run("pre")
        if failed:
            self._skip_the_rest(writer, self._journal, f"{'the hook ' if failed.hook else ''}{failed.ref} failed")
        writer.forget_reads()
        return not failed

    def _write_waves(self, writer: Writer, journal: Journal, *, dry_run: bool) -> bool:
        """Says whether all went well."""
        waves = [phases for phases in self._plan.between_waits() if any(phase.steps for phase in phases)]
        for phases in waves:
            steps = [step for phase in phases for step in phase.steps]
            writer.write(phases)
            awaited = self._options.wait or phases is not waves[-1]
            if awaited and not dry_run and self._went_well(steps, journal):
                if wait_until_ready(self._cluster, steps, self._options, journal) and self._turn:
                    self._turn.may_restart = False  # whoever has had the set meanwhile is the newer run
                writer.forget_reads()
            if not self._went_well(steps, journal):
                self._skip_the_rest(writer, journal, "not all that comes before its wave has succeeded")
                return False
        return not self._plan.unplanned

    def _went_well(self, steps: Sequence[Step], journal: Journal) -> bool:
        return not self._plan.unplanned and all(journal.outcomes[step.target].ok for step in steps)

    def _skip_the_rest(self, writer: Writer, journal: Journal, reason: str) -> None:
        journal.record(*(Outcome.skipped(step, reason) for step in self._plan.steps if not writer.has_tried(step)))

    def _record_scope(self, turn: Turn, writer: Writer, journal: Journal, *, dry_run: bool) -> bool:
        """The record must list a kind before any object of it is written, and needs a namespace to live in."""
        self._scope = turn.set.scope(turn.record).plus(Scope.of(step.ref for step in self._plan.wanted))
        home = [step for step in self._plan.steps if step.ref == turn.set.home]
        try:
            if turn.error:
                raise turn.error
            if turn.record and home and (live := writer.read(home[0])) and is_terminating(live):
                turn.forget_record()
            if not (existed := turn.record is not None):
                writer.write_unguarded(turn.unguarded, home)
            if not dry_run:
                turn.widen(self._scope)
                if turn.record and not existed:
                    self._new_record = [DeleteTarget.of(turn.set.record.resource, turn.record)]
        except Failure as error:
            reason = f"the set {turn.set.name} cannot be recorded: {error}"
            self._skip_the_rest(writer, journal, reason)
            if not self._plan.steps:
                journal.record(Outcome.failure(turn.set.record, Failure(reason)))
            return False
        return True

    def _name_other_sets(self, members: ApplySet, journal: Journal) -> None:
        home = members.record.namespace
        name_of = cache(lambda set_id, namespace: applyset.name_of(self._cluster, set_id, [namespace or home, home]))
        for outcome in list(journal.outcomes.values()):
            if isinstance(outcome.error, OtherSet):
                journal.record(outcome.failed(OtherSet(name_of(outcome.error.set_id, outcome.ref.namespace))))

    def _prune(self) -> None:
        try:
            if self._options.keep_incarnations:
                prune.trim(self._cluster, self._plan, self._journal)
            if self._turn and self._options.prune:
                prune.prune(self._cluster, self._plan, self._turn, self._scope, self._journal)
        except Failure as error:
            about = self._turn.set.record if self._turn else self._plan.wanted[0].target._replace(name="*")
            self._journal.record(Outcome.failure(about, Failure(f"cannot finish pruning: {error}")))

    def _roll_back(self, decided: Mapping[Ref, Change]) -> None:
        """Under a deadline of its own, since the run's may be the reason."""
        cluster = self._cluster.within(Deadline(self._options.timeout and max(self._options.timeout, 60)))
        if self._turn:
            try:
                self._turn.check_held(cluster.deadline)
            except Overtaken as error:
                self._journal.record(Outcome.failure(self._turn.set.record, Failure(f"{error}; nothing is undone")))
                return
            except KapplyxError:
                pass  # each write of the rollback asks again
            if self._new_record:
                self._turn.record_may_go()
        roll_back(cluster, self._plan, decided, self._new_record, self._journal)
        if self._turn and self._new_record and self._journal.rollback != "partial":
            with suppress(KapplyxError):  # a record with no members does no harm
                self._turn.delete_record(cluster.deadline)


def _is_pre_hook(step: Step) -> bool:
    return step.hook is not None and any(event.startswith("pre-") for event in step.hook.events)


def _warn_of_unjudged(plan: Plan, journal: Journal) -> None:
    """An object that is created before a webhook of the same input gets neither its checks nor its defaults."""
    steps = plan.steps
    for position, configuration in enumerate(steps):
        if admission.webhooks_of(configuration) and journal.outcomes[configuration.target].action == Action.CREATED:
            for step in steps[:position]:
                outcome = journal.outcomes[step.target]
                name = next(admission.would_judge(configuration, step.target), None)
                if name and outcome.action == Action.CREATED and step.wave == configuration.wave:
                    advice = "to have it judged, give it a later kapplyx/wave"
                    journal.record(outcome.warned(f"it is created before the webhook {name} of this input; {advice}"))
