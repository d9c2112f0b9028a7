"""Put one run into its set's history. History is a help and never a condition, so what goes wrong is one warning."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import Cancelled, Failure
from kapplyx.core.events import Emit, Warn
from kapplyx.core.model import Action, Body, Ref
from kapplyx.core.outcome import Outcomes
from kapplyx.core.plan import Plan, Step
from kapplyx.core.pool import Background, BackgroundGroup
from kapplyx.core.text import timestamp
from kapplyx.core.values import same
from kapplyx.release.sets import revision_store
from kapplyx.release.sets.applyset import ApplySet
from kapplyx.release.sets.history import History
from kapplyx.rules import kinds
from kapplyx.rules.formats import revisions, stored_input
from kapplyx.rules.formats.generated_names import lineage_of
from kapplyx.rules.formats.record import unstored_values, with_unstored_values
from kapplyx.rules.formats.revisions import Revision, Status, key
from kapplyx.rules.formats.stored_input import StoredInput
from kapplyx.rules.ordering import hooks


class Ending(NamedTuple):
    """How a run ended, for its revision."""

    succeeded: bool
    summary: Mapping[str, int]
    outcomes: Outcomes


class Before(NamedTuple):
    """The set before a run's first write."""

    others: frozenset[Ref] | None = frozenset()
    """The members that are outside the input. None if they cannot be listed."""
    absent: Sequence[Step] = ()
    """The objects of the input that the run will have to create."""
    joining: Sequence[Step] = ()
    """Those that exist, and are not in the set yet."""


class RevisionWriter:
    """Keeps one run's revision, which `edit` puts on the record when it is locked and again when it is unlocked."""

    def __init__(
        self, applyset: ApplySet, plan: Plan, history: History, look: Callable[[], Before], emit: Emit
    ) -> None:
        self._input = StoredInput.of(plan)
        self._history = history
        self._look = look
        self._set = applyset
        self._plan = plan
        self._target = plan.restores.revision if plan.restores else None
        self.is_partial = bool(plan.restores and plan.restores.is_partial)
        self._emit = emit
        self._parts: dict[str, bytes] = {}
        self._imported: Revision | None = None
        self._imported_parts: dict[str, bytes] = {}
        self._trimmed: list[Revision] = []
        self._evicted: set[int] = set()
        self._has_warned = False
        self._room: Background[float] | None = None
        self._stored: Background[dict[str, str | None]] | None = None
        self.revision: Revision | None = None

    def would_mislead(self, outcomes: Outcomes) -> bool:
        """Whether the history, as it stands, does not say that the set is as this run's input has it."""
        with suppress(Failure):
            latest = self._history.latest
            is_sound = self._history.listed and latest and latest.status == Status.SUCCEEDED
            if self._input.chart and unstored_values(self._history.record) is not None:
                return True
            return not (is_sound and latest and self._has_same_input(latest, outcomes))
        return False

    def as_succeeded(self, record: Body) -> Body:
        """Without a revision, the record still has to tell the next run that a chart had values."""
        if self.revision or not self._input.chart or self._plan.options.history:
            return record
        return with_unstored_values(record, were_given=bool(self._input.values))

    def start_reading_quota(self, cluster: Cluster, background: BackgroundGroup) -> None:
        self._room = self._room or background.start(lambda until: revision_store.room(cluster.within(until), self._set))

    def begin(self, cluster: Cluster, user: Callable[[], str | None], *, is_new: bool) -> None:
        """Make the revision, as `running`, and pack its input."""
        options = self._plan.options
        try:
            earlier = [] if is_new else self._history.listed
        except Failure as error:
            self._warn(f"this run is not in the history: {error}")
            return
        number, imported = self._history.next_number, self._history.imported
        before = Before() if is_new and not imported else self._look()
        parts = stored_input.pack(replace(self._input, others=before.others))
        helms = stored_input.pack(self._history.input_of(imported)) if imported else []
        home = self._set.home.name
        steps = (*self._plan.steps, *self._plan.runnable_hooks)
        own = [step.target for step in steps if kinds.of(step.ref).secret and step.ref.namespace == home]
        assert self._room
        fits, self._evicted = revision_store.make_room(
            cluster,
            self._set,
            earlier,
            self._room.result(),
            own,
            len(parts) + len(helms),
            self._target or revisions.unfinished_target(earlier),
        )
        if not fits:
            self._warn_of_no_input(number, "the namespace's quota of Secrets is nearly used up")
        elif self._cannot_trim(cluster, earlier):
            self._warn_of_no_input(number, "the Secrets of older revisions cannot be deleted")
        else:
            self._parts = revision_store.name_parts(self._set, number, parts)
            self._imported_parts = revision_store.name_parts(self._set, imported.revision, helms) if imported else {}
        self._imported = imported and replace(imported, secrets=dict.fromkeys(self._imported_parts))
        self.revision = Revision(
            revision=number,
            status=Status.RUNNING,
            time=timestamp(),
            user=user(),
            command=options.command,
            note=options.note,
            target=self._target,
            members=revisions.digest(self._plan.lineages),
            secrets=dict.fromkeys(self._parts),
            content=self._input.digest,
            hooks=self._input.hooks_digest,
            created=sorted({key(step.lineage) for step in before.absent}),
            adopted=sorted({key(step.lineage) for step in before.joining}),
            applied=False,
            partial=self.is_partial,
            has_values=bool(self._input.values) if self._input.chart else None,
            rendered_as=self._input.chart.revision if self._input.chart else None,
        )

    def start_storing_input(self, cluster: Cluster, record: Body, background: BackgroundGroup) -> None:
        """No rollback needs it before `finish` has marked the revision as applied."""
        if self.revision and self._parts:
            self._stored = background.start(
                lambda until: revision_store.store(
                    cluster.within(until), self._set, record, self._parts | self._imported_parts
                )
            )
            if cluster.concurrency == 1:
                self._await_input(cluster)

    def _await_input(self, cluster: Cluster) -> None:
        stored, self._stored = self._stored, None
        if not (self.revision and stored):
            return
        try:
            uids = stored.result()
            self.revision = replace(self.revision, secrets={name: uids[name] for name in self._parts})
        except Cancelled:  # it may have arrived all the same
            pass
        except Failure as error:
            self._warn_of_no_input(self.revision.revision, str(error))
            if len(self._parts | self._imported_parts) > 1:
                with suppress(Failure):
                    revision_store.delete(cluster, self._set, list(filter(None, [self.revision, self._imported])))
            self.revision = replace(self.revision, secrets={})
            self._evicted |= {self._imported.revision} if self._imported else set()

    def finish(self, cluster: Cluster, record: Body | None, ending: Ending, *, interrupted: bool) -> None:
        """Mark the revision, and delete the inputs of those that the history has no more room for."""
        self._await_input(cluster)
        if not self.revision:
            return
        status = Status.SUCCEEDED if ending.succeeded else Status.INTERRUPTED if interrupted else Status.FAILED
        self.revision = self._with_outcomes(
            replace(self.revision, status=status, summary=ending.summary), ending.outcomes
        )
        with suppress(Failure):
            surplus = revisions.surplus(self._listed(record), self._plan.options.history)
            self._trimmed = [each for each in surplus if not each.secrets]
            try:
                revision_store.delete(cluster, self._set, surplus)
                self._trimmed = surplus
            except Failure as error:
                self._warn(f"old revisions stay, because their Secrets cannot be deleted: {error}")

    def edit(self, record: Body) -> Body:
        """The record with this revision on it. Only the lock's holder calls this, so no other can be `running`."""
        with suppress(Failure):
            if listed := self._listed(record):
                gone = {each.revision for each in self._trimmed}
                return revisions.with_revisions(record, revisions.trimmed(listed, gone))
        return record

    def _listed(self, record: Body | None) -> list[Revision]:
        ours = [self.revision] if self.revision else []
        others = [each for each in revisions.listed_in(record) if not ours or each.revision != ours[0].revision]
        others = [replace(each, secrets={}) if each.revision in self._evicted else each for each in others]
        return [*map(revisions.as_ended, others or filter(None, [self._imported])), *ours]

    def _has_same_input(self, latest: Revision, outcomes: Outcomes) -> bool:
        unused = self._unused(outcomes)
        is_all_counted = not (unused or any(hooks.is_only_a_test(step.body) for step in self._plan.hooks))
        if latest.content and self._input.digest and (latest.content == self._input.digest or is_all_counted):
            return latest.content == self._input.digest
        if stored := self._history.input_if_readable(latest):
            is_as_given = stored.ignore == self._input.ignore and same(stored.values, self._input.values)
            return is_as_given and same(stored.content(unused), self._input.content(unused))
        return not self._plan.options.prune or latest.members == revisions.digest(self._plan.lineages)

    def _unused(self, outcomes: Outcomes) -> set[str]:
        """A pass of `sync` does not look at settled objects, so for those the latest revision's word stands."""
        tried = [step for step in (*self._plan.steps, *self._plan.hooks) if step.target in outcomes]
        unused = {key(step.lineage) for step in tried if (change := outcomes[step.target].change) and change.is_unused}
        earlier = self._history.latest.unused if self._history.latest else ()
        return unused | {key(step.lineage) for step in self._plan.left if earlier}.intersection(earlier)

    def _with_outcomes(self, revision: Revision, outcomes: Outcomes) -> Revision:
        steps = [step for step in self._plan.wanted if step.target in outcomes]
        made = {key(step.lineage) for step in steps if outcomes[step.target].action == Action.CREATED}
        existed = {key(step.lineage) for step in steps if outcomes[step.target].uid} - made
        latest, own = self._history.latest, [step for step in self._plan.steps if not step.is_assumed]
        pruned = [each.before for each in outcomes if each.action == Action.PRUNED and each.before]
        return replace(
            revision,
            rollback=outcomes.rollback,
            created=sorted(made.union(revision.created or ()) - existed),
            pruned=sorted(key(lineage_of(live)) for live in pruned),
            unused=sorted(self._unused(outcomes)),
            applied=not self._plan.unplanned
            and not (self.is_partial and latest and latest.applied is False)
            and all(step.target in outcomes and outcomes[step.target].action for step in own),
        )

    def _cannot_trim(self, cluster: Cluster, earlier: list[Revision]) -> bool:
        """Delete the inputs of surplus revisions, and say if that fails. New ones would then pile up for ever."""
        surplus = revisions.surplus(earlier, self._plan.options.history)
        try:
            revision_store.delete(cluster, self._set, [each for each in surplus if each.revision != self._target])
        except Failure:
            return True
        return False

    def _warn_of_no_input(self, number: int, reason: str) -> None:
        self._warn(f"revision {number} cannot be rolled back to, because its input is not stored: {reason}")

    def _warn(self, text: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._emit(Warn(f"{text}; --history 0 turns history off"))
