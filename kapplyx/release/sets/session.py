"""One run's use of a set: `open` it, `acquire` it before the first write, and `close` it.

A run reads the record first, and everything else after it. If it finds nothing to do, it never locks. If the record
has changed by the time it wants to write, it starts again in a new session.
"""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.deletion import delete_object
from kapplyx.cluster.discovery import whoami
from kapplyx.core.deadline import INTERRUPTED, Deadline
from kapplyx.core.errors import ApiError, Cancelled, Conflict, Failure, KapplyxError, LockLost, SetChanged
from kapplyx.core.events import Emit, Warn
from kapplyx.core.model import Body, Resource
from kapplyx.core.options import Mode, Options, Recording
from kapplyx.core.paths import dig, with_value, without
from kapplyx.core.plan import DeleteTarget, Plan
from kapplyx.core.pool import Background, BackgroundGroup
from kapplyx.release.sets import revision_store
from kapplyx.release.sets.applyset import ApplySet, Scope
from kapplyx.release.sets.history import History
from kapplyx.release.sets.lock import Edit, Lock, wait_until_free
from kapplyx.release.sets.revision_writer import Before, Ending, RevisionWriter
from kapplyx.release.siblings import Siblings
from kapplyx.rules.formats import revisions, rewrites
from kapplyx.rules.formats.lease import Holder
from kapplyx.rules.formats.record import (
    LAST_RUN,
    NOT_INSTALLED,
    RAN_JOBS,
    UNFINISHED_HOOKS,
    as_not_installed,
    environment_of,
)

RELEASE_TIME = 20
RELEASE_TIME_WHEN_INTERRUPTED = 3


class Sessions:
    """The tries of one run, under one timeout: `while True: with sessions.next() as session: ...`."""

    def __init__(self, cluster: Cluster, options: Options, emit: Emit, siblings: Siblings | None = None) -> None:
        self._siblings = siblings or Siblings()
        self._cluster = cluster.within(Deadline(options.timeout, cluster.deadline))
        self._options = options
        self._emit = emit
        self._is_retry = False

    @contextmanager
    def next(self) -> Iterator["Session"]:
        """SetChanged ends the block quietly, so that the loop around it starts again. No lock outlasts the block."""
        applyset = ApplySet.of(self._cluster, self._options)
        session = (
            SetSession(self._cluster, applyset, self._options, self._emit, is_retry=self._is_retry)
            if applyset
            else Session(self._cluster)
        )
        session.siblings = self._siblings
        try:
            yield session
        except SetChanged:
            self._is_retry = True
        finally:
            with closing(session.background), suppress(KapplyxError):  # `close` has warned, if the run got that far
                session.unlock()


class Session:
    """The session of a run without --set, which has nothing to lock or to record."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.background = BackgroundGroup(cluster.deadline)
        self.error: Failure | None = None
        """Why the record cannot be read or locked."""
        self.is_acquired = True
        self.has_waited = False
        """Whether it has waited for objects to be or stay ready. Whoever has had the set meanwhile is the newer run."""
        self.is_new = False
        """Whether this run has created the set's record."""
        self.follows_another = False
        """Whether another run has had the set since this one started."""
        self.siblings = Siblings()

    @property
    def known_kinds(self) -> Sequence[Resource]:
        """The server's kinds, if they have been looked up for several sets and are not stale."""
        return () if self.follows_another else self.siblings.kinds

    @property
    def record(self) -> Body | None:
        return None

    def open(self) -> bool:
        """Read the set's record, and wait until no other run holds it. False if the time ran out."""
        return True

    def prepare_to_acquire(self) -> None:
        """Start on the questions that `acquire` has to ask, when it is likely to be called."""

    def acquire(self) -> None:
        """Lock the set and start a revision, unless that is done. Raises SetChanged if another run got in first."""

    def unlock(self) -> None:
        pass


class SetSession(Session):
    def __init__(self, cluster: Cluster, applyset: ApplySet, options: Options, emit: Emit, *, is_retry: bool) -> None:
        self._unguarded = cluster.within(Deadline(parent=cluster.deadline))
        self.lock = Lock(self._unguarded, applyset, None)
        super().__init__(self._unguarded.guarded(self.lock))
        self.set = applyset
        self.is_acquired = False
        self.follows_another = is_retry
        self._options = options
        self._emit = emit
        self._writer: RevisionWriter | None = None
        self.history = History(self._unguarded, applyset, None)
        self._user: Background[str | None] | None = None
        self._edits: list[Edit] = []

    @property
    def record(self) -> Body | None:
        return self.lock.record

    @property
    def revision(self) -> int | None:
        """The number under which this run is in the history."""
        revision = self._writer.revision if self._writer and self.is_acquired and self.record else None
        return revision.revision if revision else None

    def open(self) -> bool:
        try:
            if self._options.mode != Mode.WRITE:
                self.lock.record = self.set.read(self._unguarded)
                self.history = History(self._unguarded, self.set, self.record)
                return True
            is_retry = self.follows_another
            self.lock.record, was_locked = wait_until_free(self._unguarded, self.set, self._emit)
            self.follows_another |= was_locked
            self.history = History(self._unguarded, self.set, self.record)
            # A retry locks at once, so that it cannot lose the race again. A lapsed lock is cleared even by a run
            # with nothing to do, or each later one would wait for it too.
            if self.record and (is_retry or Holder.of(self.record)):
                self._take_lock()
        except Failure as error:
            self.error = error
        return not isinstance(self.error, Cancelled)

    def will_record(self, plan: Plan, look: Callable[[], Before]) -> None:
        """Name the plan that becomes a revision if the run writes anything."""
        self._writer = RevisionWriter(self.set, plan, self.history, look, self._emit)

    def edit_record(self, edit: Edit) -> None:
        """The edit goes along with the record's next write, and has to be safe to repeat."""
        self._edits.append(edit)

    def save_record(self) -> None:
        """Write the edits so far now, under the lock, for a step that must not begin without them."""
        if self.record and self._edited(self.record) != self.record:
            self.lock.update(self.cluster.deadline, self._edited)

    def create_record(self, scope: Scope) -> None:
        """It is created unlocked, since whoever may create it may lack the right to update it, and so to unlock."""
        self.prepare_to_acquire()
        try:
            record = as_not_installed(self.set.with_scope(None, scope))
            self.lock.record = self._unguarded.create(self.set.record, self._edited(record))
        except Conflict:
            raise SetChanged from None
        self.is_new = True

    def set_scope(self, scope: Scope) -> None:
        """Say where the members may be found. `acquire` or `close` writes that."""
        self.edit_record(lambda record: self.set.with_scope(record, scope))

    def prepare_to_acquire(self) -> None:
        if self._options.mode == Mode.WRITE:
            self._start_asking(records=self._options.recording == Recording.ALWAYS)

    def acquire(self) -> None:
        try:
            if not self.is_acquired and self._options.mode == Mode.WRITE:
                self._lock_and_begin(records=self._options.recording == Recording.ALWAYS)
        except ApiError as error:
            raise Failure(f"the set {self.set.name} cannot be locked: {error}") from None

    def close(self, ending: Ending) -> None:
        """Mark the revision and unlock. Raises Failure if another run has the set by now, or a new scope is refused."""
        writer = self._writer
        self.edit_record(lambda record: rewrites.with_outcomes(record, ending.outcomes) if self.is_acquired else record)
        if ending.succeeded and self._options.recording != Recording.NEVER and not (writer and writer.is_partial):
            self.edit_record(lambda record: without(record, UNFINISHED_HOOKS))
            self.edit_record(lambda record: writer.as_succeeded(without(record, NOT_INSTALLED)) if writer else record)
        if ending.succeeded and self._changes_scope() and not (self.lock.held or self.is_acquired):
            self._take_lock()
        if not (ending.succeeded or self.lock.held or self.is_acquired) and self._forgets_a_job():
            with suppress(Failure, SetChanged):
                self._take_lock()
        try:
            if ending.succeeded and self._needs_late_revision(ending):
                self._lock_and_begin(records=True)
            if writer and self.lock.held and self.record:
                interrupted = self.cluster.deadline.reason == INTERRUPTED
                writer.finish(self.cluster.within(self._closing_time()), self.record, ending, interrupted=interrupted)
            self.unlock()
        except LockLost:
            raise
        except KapplyxError as error:
            lapse = ", whose lock will lapse" * self.is_acquired
            self._emit(Warn(f"the end of this run is not on the record of the set{lapse}: {error}"))

    def unlock(self) -> None:
        self.lock.release(self._closing_time(), self._edited)

    def delete_record(self, deadline: Deadline) -> None:
        """Delete the record and the history, which the garbage collector would take only a moment later."""
        assert self.record
        record, cluster = self.record, self.cluster.within(deadline)
        self.lock.record_may_go = True
        delete_object(cluster, DeleteTarget(self.set.record, record), dry_run=self._options.mode != Mode.WRITE)
        if self._options.mode == Mode.WRITE:
            self.lock.abandon()
            with suppress(Failure):
                revision_store.delete(cluster, self.set, revisions.readable_in(record))

    def _closing_time(self) -> Deadline:
        """A deadline of its own, since the run's may have passed."""
        return Deadline(RELEASE_TIME_WHEN_INTERRUPTED if self.cluster.deadline.reason == INTERRUPTED else RELEASE_TIME)

    def _needs_late_revision(self, ending: Ending) -> bool:
        """Whether a successful run that has no revision yet needs one, because the history would mislead."""
        recording, writer = self._options.recording, self._writer
        if not writer or writer.revision or not self._options.history or recording == Recording.NEVER:
            return False
        if self.is_acquired:
            return recording == Recording.ON_SUCCESS
        return writer.would_mislead(ending.outcomes)

    def _lock_and_begin(self, *, records: bool) -> None:
        """The revision goes onto the record with the lock. Its input is stored while the first objects are written."""
        writer = self._start_asking(records=records)
        if writer:
            writer.begin(self._unguarded, self._whoami, is_new=self.is_new)
        if self._options.recording == Recording.ALWAYS:
            run = f"{self._options.command}:{secrets.token_hex(8)}"
            self.edit_record(lambda record: with_value(record, LAST_RUN, run))
        if self.lock.held:
            self.lock.update(self.cluster.deadline, self._edited)
        else:
            self._take_lock()
        self.is_acquired = True
        if writer and self.record:
            writer.start_storing_input(self.cluster, self.record, self.background)

    def _start_asking(self, *, records: bool) -> RevisionWriter | None:
        """Ask for the user's name and, if a revision is to be written, for the quota. Returns its writer."""
        self._user = self._user or self.background.start(lambda until: whoami(self._unguarded.within(until)))
        writer = self._writer if records and self._options.history else None
        if writer:
            writer.start_reading_quota(self._unguarded, self.background)
        return writer

    def _whoami(self) -> str | None:
        return self._user.result() if self._user else whoami(self._unguarded)

    def _take_lock(self) -> None:
        try:
            self.lock.take(self._whoami(), self._options.command, self._edited)
        except SetChanged:
            if not self.has_waited:
                raise
            lost = LockLost(f"another run has changed the set {self.set.name} while this one waited")
            self.cluster.deadline.cancel(str(lost))
            raise lost from None

    def _changes_scope(self) -> bool:
        """Whether the record is to name other kinds or namespaces, or a project for the first time."""
        if not self.record:
            return False
        edited = self._edited(self.record)
        return any(read(edited) != read(self.record) for read in (self.set.scope, environment_of))

    def _forgets_a_job(self) -> bool:
        """Whether a Job that the record takes to have run has been seen to fail. It has to run again."""
        return bool(
            self.record and dig(self.record, *RAN_JOBS) not in (None, dig(self._edited(self.record), *RAN_JOBS))
        )

    def _edited(self, record: Body) -> Body:
        for edit in self._edits:
            record = edit(record)
        return self._writer.edit(record) if self._writer else record
