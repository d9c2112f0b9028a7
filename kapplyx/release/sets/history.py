"""What a set's history says. Every command and run that wants a revision or its input asks here."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import Failure, Forbidden, InputError
from kapplyx.core.events import Emit, Warn
from kapplyx.core.model import Body, Ref
from kapplyx.core.options import Options
from kapplyx.core.pool import Background, BackgroundGroup
from kapplyx.release.sets import revision_store
from kapplyx.release.sets.applyset import ApplySet
from kapplyx.rules import kinds
from kapplyx.rules.annotations import CREATE_ONLY, is_on
from kapplyx.rules.formats import revisions
from kapplyx.rules.formats.generated_names import lineage_of
from kapplyx.rules.formats.lease import Holder
from kapplyx.rules.formats.revisions import Revision
from kapplyx.rules.formats.stored_input import StoredInput


class History:
    """The revisions on one state of a set's record. Each one's input is read on first use.

    What a user asks for by name raises if it cannot be had. What only helps a run along answers None instead.
    """

    def __init__(self, cluster: Cluster, applyset: ApplySet, record: Body | None) -> None:
        self._cluster = cluster
        self.set = applyset
        self.record = record
        self._inputs: dict[int, StoredInput | Failure] = {}
        self._early: Background[list[str]] | None = None
        self.imported: Revision | None = None
        """A Helm release that stands as the first revision, and that this run has yet to store."""
        self._least_number = 1

    @classmethod
    def read(cls, cluster: Cluster, options: Options) -> Self:
        """Read the history of the set that `options` name, which has to exist."""
        applyset = ApplySet.of(cluster, options)
        assert applyset
        return cls(cluster, applyset, applyset.existing(applyset.read(cluster)))

    def starting_with(self, revision: Revision, stored: StoredInput, next_number: int) -> Self:
        """This history, which is empty, with a Helm release as its first revision."""
        history = type(self)(self._cluster, self.set, self.record)
        history.imported, history._least_number, history._inputs = revision, next_number, {revision.revision: stored}
        return history

    def remember(self, revision: Revision, stored: StoredInput) -> None:
        """Take this for a revision's input, in place of one that cannot be read."""
        self._inputs[revision.revision] = stored

    @property
    def next_number(self) -> int:
        return max([self._least_number, *(each.revision + 1 for each in self.readable)])

    @cached_property
    def listed(self) -> list[Revision]:
        """All revisions, oldest first. Raises Failure if there is no set, or the list is damaged."""
        if self.imported:
            return [self.imported]
        return self._as_they_stand(revisions.listed_in(self.set.existing(self.record)))

    @property
    def newest(self) -> Revision | None:
        """The last of `listed`, without the cost of reading the others."""
        return next(iter(self._as_they_stand(revisions.listed_in(self.record, only_latest=True))), None)

    @cached_property
    def readable(self) -> list[Revision]:
        """`listed`, or none if that raises."""
        with suppress(Failure):
            return self.listed
        return []

    @cached_property
    def lasting(self) -> list[Revision]:
        """The revisions that have left a trace in the cluster."""
        return revisions.lasting(self.readable)

    @property
    def latest(self) -> Revision | None:
        """The last revision that has left a trace in the cluster."""
        return self.lasting[-1] if self.lasting else None

    def choose(self, number: int | None) -> Revision:
        """The revision of that number, or else the one that a rollback goes to by default."""
        return revisions.choose(self.listed, number)

    def last_successful(self, emit: Emit) -> Revision:
        """The newest revision whose whole input was live. It warns if a later run may have changed things."""
        if not (good := [each for each in self.listed if each.was_live]):
            numbers = ", ".join(str(each.revision) for each in self.listed)
            raise InputError(f"there is no successful revision; the set has {numbers or 'no history'}")
        if (latest := self.lasting[-1]) is not good[-1]:
            emit(
                Warn(f"the later revision {latest.revision} was not applied in full, but may have changed the cluster")
            )
        return good[-1]

    def created_since(self, target: Revision) -> set[str] | None:
        """The keys of what the runs after `target` created. None if format 2, which has no record of it, hides that."""
        if all(each.created is None for each in self.listed):
            return None
        return revisions.created_by(each for each in self.listed if each.revision > target.revision)

    def start_reading_latest(self, background: BackgroundGroup) -> None:
        if (latest := self.latest) and not self.imported:
            self._early = background.start(
                lambda until: revision_store.download(self._cluster.within(until), self.set, latest)
            )

    def input_of(self, revision: Revision) -> StoredInput:
        """What a revision applied. Raises Failure, with the revisions that would do instead."""
        if isinstance(found := self._load(revision), StoredInput):
            return found
        if isinstance(found, Forbidden):  # no other revision can be read either
            raise found
        others = ", ".join(str(each.revision) for each in self.listed if each.secrets and each is not revision)
        raise Failure(f"{found}. Revisions with a stored input: {others or 'no others'}")

    def input_if_readable(self, revision: Revision | None) -> StoredInput | None:
        """What a revision applied, or None if that was not stored, is damaged, or may not be read."""
        return found if revision and isinstance(found := self._load(revision), StoredInput) else None

    def has_other_hooks(self, given: StoredInput) -> bool:
        """Whether the upgrade hooks differ from those of the last revision that had any. False if nothing tells."""
        last = next((each for each in reversed(self.lasting) if each.hooks or each.created is None), None)
        if not (last and given.upgrade_hooks):
            return bool(self.latest and given.upgrade_hooks)
        if last.hooks and last.hooks != given.hooks_digest:
            return True
        needs_input = not last.hooks or any(kinds.of(each).secret for each in given.upgrade_hooks)
        return bool(
            needs_input and (stored := self.input_if_readable(last)) and stored.upgrade_hooks != given.upgrade_hooks
        )

    def calls_create_only(self, live: Body) -> bool:
        """Whether the object is create-only in the cluster, or in the newest readable input that has it."""
        found = (
            stored.find(lineage_of(live)) for each in reversed(self.lasting) if (stored := self.input_if_readable(each))
        )
        return is_on(live, CREATE_ONLY) or is_on(next(filter(None, found), {}), CREATE_ONLY)

    def last_applied(self, ref: Ref) -> Body | None:
        """The manifest that the object's marks may have come from. None if that cannot be told for sure."""
        for revision in reversed(self.lasting):
            stored = self.input_if_readable(revision)
            if not stored and revision.applied is not False:
                break
            # A rollback never puts a mark on an object that exists, and a failed run may not have got to it.
            is_sure = revision.applied is not False and revision.target is None
            if stored and (body := stored.find(ref)) and (is_sure or not is_on(body, CREATE_ONLY)):
                return body
        return None

    def _load(self, revision: Revision) -> StoredInput | Failure:
        if revision.revision not in self._inputs:
            early = self._early if revision is self.latest else None
            try:
                self._inputs[revision.revision] = revision_store.load(self._cluster, self.set, revision, early)
            except Failure as error:
                self._inputs[revision.revision] = error
        return self._inputs[revision.revision]

    def _as_they_stand(self, listed: list[Revision]) -> list[Revision]:
        """A killed run is marked by the next one. Until then its silence shows, to a clock that is about right."""
        holder = Holder.of(self.record)
        with suppress(ValueError, TypeError):
            renewed = datetime.fromisoformat((holder and holder.renewed) or "")
            if holder and (datetime.now(UTC) - renewed).total_seconds() < holder.lease:
                return listed
        return [revisions.as_ended(each) for each in listed]
