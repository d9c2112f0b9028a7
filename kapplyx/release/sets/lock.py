"""The lock on a set's record. Its holder renews it, so one that is left behind lapses by itself.

Every write to the record carries a resourceVersion, so at most one run holds it. No two clocks are compared: a waiter
times how long it has seen the same value, and the holder how long ago it sent its last renewal.
"""

import json
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.conflicts import retry_on_conflict
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import (
    ApiError,
    Cancelled,
    Conflict,
    Failure,
    KapplyxError,
    LockLost,
    NotFound,
    SetChanged,
    Unsettled,
)
from kapplyx.core.events import Emit, Note
from kapplyx.core.model import Body
from kapplyx.core.paths import dig, with_value, without
from kapplyx.core.text import timestamp
from kapplyx.release.sets.applyset import ApplySet
from kapplyx.rules.formats.lease import LOCK, Holder

LEASE = 30.0
"""Seconds without a renewal after which a waiter takes over. The holder renews six times as often, and starts no
write in the second half of them, which leaves that half for requests in flight."""

Edit = Callable[[Body], Body]


def wait_until_free(cluster: Cluster, applyset: ApplySet, emit: Emit) -> tuple[Body | None, bool]:
    """The record, once it has no lock or one that has lapsed, and whether that took a wait."""
    seen: Holder | None = None
    first_seen = 0.0
    try:
        for _ in cluster.deadline.attempts():
            asked = time.monotonic()
            record = applyset.read(cluster)
            holder = Holder.of(record)
            if holder is None:
                break
            if not seen or seen.id != holder.id:
                emit(Note(f"Waiting for the set {applyset.name}, held by {holder}"))
            if holder != seen:
                seen, first_seen = holder, time.monotonic()
            elif asked - first_seen >= holder.lease:
                emit(Note(f"Taking over: the holder has been silent for {holder.lease:g}s"))
                break
    except Cancelled as halted:
        name = f"the set {applyset.name}"
        raise Cancelled(
            f"{halted}: {name} is held by {seen}" if seen else f"{name} cannot be recorded: {halted}"
        ) from None
    return record, seen is not None


class Lock:
    """One run's hold on a set. While it is held, every write to the record goes through it."""

    def __init__(self, cluster: Cluster, applyset: ApplySet, record: Body | None) -> None:
        """`cluster.deadline` is cancelled if the lock is lost."""
        self._cluster = cluster
        self._set = applyset
        self.record = record
        self.held = False
        self.record_may_go = False
        """Set before deleting the record, or its Namespace, so that its absence is no loss."""
        self._holder: Holder | None = None
        self._uid: str | None = None
        self._lost: LockLost | None = None
        self._renewed = (0.0, 0.0)
        self._renewing = Deadline()
        self._writing = threading.Lock()

    def take(self, user: str | None, command: str, edit: Edit) -> None:
        """Succeeds only on the record as it was first read, which proves that all read since then still holds."""
        self._holder = Holder(secrets.token_hex(8), user, socket.gethostname(), command, timestamp(), lease=LEASE)
        try:
            self._write(self._cluster, edit)
        except Conflict:
            self._holder = None
            raise SetChanged from None
        self.held, self._uid, self._renewing = True, dig(self.record, "metadata", "uid"), Deadline()
        threading.Thread(target=self._keep_renewing, args=(self._renewing,), daemon=True).start()

    def update(self, deadline: Deadline, edit: Edit) -> None:
        """Renew the lock, and make an edit that is safe to repeat. Raises LockLost if it is no longer ours."""
        cluster = self._cluster.within(deadline)

        def attempt() -> None:
            self._check_ours()
            self._write(cluster, edit)

        with self._writing:
            retry_on_conflict(deadline, attempt)

    def ensure_fresh(self, deadline: Deadline) -> None:
        """Returns only while it is safe to start a write."""
        assert self.held or not self.record, "a write was started before acquire()"
        try:
            while not self.is_fresh():
                self.update(deadline, lambda record: record)
        except ApiError as error:  # it would pass for the server's answer about the object that is to be written
            raise Failure(f"cannot write {self._set.record.ref}: {error}") from None

    def is_fresh(self) -> bool:
        # Both clocks, because the monotonic one stands still while a machine is suspended.
        age = max(time.monotonic() - self._renewed[0], time.time() - self._renewed[1])
        return not self.held or (not self._lost and age < LEASE / 2)

    def release(self, deadline: Deadline, edit: Edit) -> None:
        """Unlock, with a last edit. This also clears a lock that `take` got although its reply never came."""
        self._renewing.cancel("the lock is released")
        cluster = self._cluster.within(deadline)
        unsettled = False

        def attempt() -> None:
            nonlocal unsettled
            if self.record and self._is_ours():
                try:
                    self.record = cluster.update(self._set.record, without(edit(self.record), LOCK))
                except (Conflict, NotFound) as error:
                    unsettled |= isinstance(error, Unsettled)
                    self.record = self._set.read(cluster)
                    raise Conflict(409, str(error)) from None
            elif self.held and not unsettled and not self._has_gone_as_expected():
                self._check_ours()

        with self._writing:
            try:
                if self._holder and not self.held:
                    self.record = self._set.read(cluster)
                retry_on_conflict(deadline, attempt)
            finally:
                self.held, self._holder = False, None

    def abandon(self) -> None:
        """Forget a record that has been deleted, or that is going with its Namespace."""
        self._renewing.cancel("the record is deleted")
        with self._writing:
            self.held, self._holder, self.record = False, None, None

    def _write(self, cluster: Cluster, edit: Edit) -> None:
        assert self._holder and self.record
        value = json.dumps(self._holder._replace(renewed=timestamp("milliseconds"))._asdict())
        body = with_value(edit(self.record), LOCK, value)
        sent = time.monotonic(), time.time()
        try:
            self.record = cluster.update(self._set.record, body)
        except (Conflict, NotFound) as error:
            self.record = self._set.read(cluster)
            if dig(self.record, *LOCK) != value:  # else only the reply was lost
                raise Conflict(409, str(error)) from None
        self._renewed = sent

    def _is_ours(self) -> bool:
        holder = Holder.of(self.record)
        return bool(holder and self._holder and holder.id == self._holder.id)

    def _has_gone_as_expected(self) -> bool:
        return self.record_may_go and dig(self.record, "metadata", "uid") != self._uid

    def _check_ours(self) -> None:
        if not self._lost and not self._is_ours():
            cause = "another run has taken over" if self.record else "somebody has deleted the record of"
            self._lost = LockLost(f"{cause} the set {self._set.name}")
            if not self._has_gone_as_expected():
                self._cluster.deadline.cancel(str(self._lost))
        if self._lost:
            raise self._lost

    def _keep_renewing(self, renewing: Deadline) -> None:
        def unless_released(record: Body) -> Body:
            renewing.check()
            return record

        with suppress(Cancelled):
            while not self._lost:
                renewing.sleep(LEASE / 6)
                with suppress(KapplyxError):  # `ensure_fresh` holds writes back if this goes on
                    self.update(Deadline(LEASE / 6, renewing), unless_released)
