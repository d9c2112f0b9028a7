"""How one `sync` process shares a set with other runs, and with other replicas."""

import hashlib
import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kapplyx.cluster.client import Cluster
from kapplyx.core.events import Emit, Note
from kapplyx.core.model import PAUSED, Body, Manifest, Report
from kapplyx.core.options import Options, Recording
from kapplyx.core.paths import is_paused
from kapplyx.release.sets.session import Session, Sessions, SetSession
from kapplyx.rules.formats import revisions
from kapplyx.rules.formats.record import last_run
from kapplyx.rules.formats.revisions import Revision, Status
from kapplyx.sync.state import SyncState

CATCH_UP = 180.0
"""Seconds for this replica's files to catch up with another's. A ConfigMap volume can lag by over a minute."""

Fingerprint = frozenset[bytes]
"""An input's content, whatever its files are called."""
_Key = tuple[int, str, tuple[str, ...]]


class HeldOff(Exception):
    """The set is to be left alone for now. Nothing was written."""


class StartOver(Exception):
    """What this process knew no longer holds, so a pass must look at every object. Nothing was written."""


def fingerprint(manifests: Iterable[Manifest]) -> Fingerprint:
    return frozenset(hashlib.sha256(json.dumps(each.body, sort_keys=True).encode()).digest() for each in manifests)


class Peers:
    """What other `sync` processes have applied since this one's last pass, as far as the set's history tells."""

    def __init__(self) -> None:
        self._seen: set[_Key] = set()
        self._inputs: dict[_Key, Fingerprint] = {}

    def caught_up(self, listed: Iterable[Revision]) -> None:
        self._seen = set(map(_key, listed))
        self._inputs.clear()

    def unseen(self, session: SetSession) -> list[Revision]:
        """The revisions that another `sync` has written since our last pass, oldest first."""
        return [each for each in session.history.readable if each.command == "sync" and _key(each) not in self._seen]

    def input_of(self, session: SetSession, revision: Revision) -> Fingerprint | None:
        """What a revision applied, or None if that cannot be read."""
        if _key(revision) not in self._inputs and (stored := session.history.input_if_readable(revision)):
            self._inputs[_key(revision)] = fingerprint(stored.manifests)
        return self._inputs.get(_key(revision))

    def have_applied(self, session: SetSession, manifest: Manifest) -> bool:
        """Whether a manifest is in another replica's revision that succeeded, and in every later one."""
        for revision in reversed(self.unseen(session)):
            if not fingerprint([manifest]) <= (self.input_of(session, revision) or set()):
                return False
            if revision.status == Status.SUCCEEDED:
                return True
        return False


def _key(revision: Revision) -> _Key:
    """What identifies a revision. Numbers start again when a record is deleted, but the Secrets' names are random."""
    return revision.revision, revision.time, tuple(revision.secrets)


class Replica:
    def __init__(self, cluster: Cluster, options: Options, emit: Emit, state: SyncState) -> None:
        self._cluster = cluster
        self._options = options
        self._emit = emit
        self._state = state
        self.peers = Peers()
        self._input: Fingerprint | None = None
        """That of the last pass."""
        self._recording = Recording.ALWAYS
        """An input gets a revision when it is first written, and another when it succeeds after a failure."""
        self._recording_now = Recording.ALWAYS
        self._record_at_start: Body | None = None
        self._last_run: str | None = None
        self._behind: tuple[str, float] | None = None
        """Another replica's run, and when we first saw it."""
        self._said: str | None = None

    def sessions(self, offered: Fingerprint | None) -> Sessions:
        """For a pass with this input, or with None for a repair, which adds no revision."""
        self._state.beat()
        self._recording_now = (
            Recording.NEVER if offered is None else self._recording if offered == self._input else Recording.ALWAYS
        )
        return Sessions(self._cluster, replace(self._options, recording=self._recording_now), self._emit)

    def check(self, session: Session, offered: Fingerprint | None, *, broken: bool) -> None:
        """Raises HeldOff or StartOver unless this replica may go on with the set that it has just opened."""
        if not isinstance(session, SetSession) or session.error:
            return
        try:
            self._check_pause(session)
            self._check_other_runs(session, self._input if offered is None else offered, broken=broken)
        except HeldOff as reason:
            if str(reason) != self._said:
                self._emit(Note(str(reason)))
            self._said = str(reason)
            raise
        self._said, self._record_at_start = None, session.record

    def note_pass(self, session: Session, offered: Fingerprint, report: Report) -> None:
        if session.error:
            return
        opened = self._record_at_start
        record = session.record if _ends_with(session, report) else opened
        self._input, self._recording, self._last_run = offered, self._recording_now, last_run(record)
        self.peers.caught_up(revisions.readable_in(record))
        if report.ok:
            self._recording = Recording.NEVER
        elif self._last_run != last_run(opened):
            self._recording = Recording.ON_SUCCESS

    def _check_pause(self, session: SetSession) -> None:
        self._state.paused = bool(session.record and is_paused(session.record))
        if self._state.paused:
            raise HeldOff(f'The set {session.set.name} is left alone, because its record is annotated {PAUSED}: "true"')

    def _check_other_runs(self, session: SetSession, offered: Fingerprint | None, *, broken: bool) -> None:
        """Without this, a replica with the old files would take the new ones for drift, and undo them."""
        other = last_run(session.record)
        is_news = self._input is not None and other is not None and other != self._last_run
        by_peer = is_news and str(other).startswith("sync:")
        unseen = self.peers.unseen(session) if by_peer else []
        agrees = bool(unseen) and self.peers.input_of(session, unseen[-1]) == offered
        reason = self._why_behind(session, offered, unseen) if by_peer and not agrees else None
        self._state.behind = bool(reason) and (self._may_catch_up(str(other)) or broken)
        if self._state.behind:
            raise HeldOff(reason)
        if not is_news or offered != self._input:
            return
        self._last_run = other
        if not agrees:
            self._recording = Recording.ALWAYS
            raise StartOver
        if unseen[-1].status != Status.SUCCEEDED:
            self._recording = Recording.ON_SUCCESS
            raise StartOver

    def _why_behind(self, session: SetSession, offered: Fingerprint | None, unseen: Sequence[Revision]) -> str | None:
        if offered == self._input:
            return "Another sync has applied newer files. This one waits for its own to change"
        if any(self.peers.input_of(session, each) == offered for each in unseen[:-1]):
            return "These files have been superseded by another sync's. This one waits for them to change again"
        return None

    def _may_catch_up(self, other: str) -> bool:
        if not self._behind or self._behind[0] != other:
            self._behind = other, time.monotonic()
        return time.monotonic() - self._behind[1] < CATCH_UP


def _ends_with(session: Session, report: Report) -> bool:
    """Whether the session's record is as this run left it. A run that was cut short may have lost the lock."""
    latest = [each.revision for each in revisions.readable_in(session.record)[-1:]]
    return not session.cluster.deadline.reason or latest == [report.revision]
