"""What one `sync` process must remember in order to share a set with other runs, and with other replicas."""

import time
from collections.abc import Sequence

from kapplyx.core.model import PAUSED, Manifest, Report
from kapplyx.core.options import Recording
from kapplyx.core.paths import is_paused
from kapplyx.release.turn import Turn

CATCH_UP = 180.0
"""Seconds for this replica's files to catch up with another's. A ConfigMap volume can lag by over a minute."""


class Replica:
    def __init__(self) -> None:
        self._bodies: list[object] | None = None
        self._succeeded = False
        self._last_run: str | None = None
        self._behind: tuple[str, float] | None = None
        """Another replica's run, and when we first saw it."""

    def recording(self, manifests: Sequence[Manifest]) -> Recording:
        """An input gets a revision when it is first tried, and another when it succeeds after a failure."""
        if self._bodies != [each.body for each in manifests]:
            return Recording.ALWAYS
        return Recording.NEVER if self._succeeded else Recording.ON_SUCCESS

    def applied(self, manifests: Sequence[Manifest], report: Report) -> None:
        self._succeeded = report.ok or self.recording(manifests) == Recording.NEVER
        self._bodies = [each.body for each in manifests]

    def saw(self, turn: Turn) -> None:
        self._last_run = turn.last_run

    def why_hold_off(self, turn: Turn, *, is_new: bool) -> str | None:
        """Without this, a replica with the old files would take the new ones for drift, and undo them."""
        if turn.record and is_paused(turn.record):
            return f'The set {turn.set.name} is left alone, because its record is annotated {PAUSED}: "true"'
        other = turn.last_run
        if is_new or not other or other == self._last_run or not other.startswith("sync:"):
            return None
        if not self._behind or self._behind[0] != other:
            self._behind = other, time.monotonic()
        if time.monotonic() - self._behind[1] > CATCH_UP:
            return None
        return "Another sync has applied newer files. This one waits for its own to change"
