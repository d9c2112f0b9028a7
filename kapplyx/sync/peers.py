"""What other `sync` processes have applied since this one's last pass, as far as the set's history tells."""

import hashlib
import json
from collections.abc import Iterable

from kapplyx.core.model import Manifest
from kapplyx.release.sets.session import SetSession
from kapplyx.rules.formats.revisions import Revision, Status

Fingerprint = frozenset[bytes]
"""An input's content, whatever its files are called."""
_Key = tuple[int, str, tuple[str, ...]]


def fingerprint(manifests: Iterable[Manifest]) -> Fingerprint:
    return frozenset(hashlib.sha256(json.dumps(each.body, sort_keys=True).encode()).digest() for each in manifests)


class Peers:
    def __init__(self) -> None:
        self._seen: set[_Key] = set()
        self._inputs: dict[_Key, Fingerprint] = {}

    def caught_up(self, listed: Iterable[Revision]) -> None:
        self._seen = set(map(_key, listed))
        self._inputs.clear()

    def unseen(self, session: SetSession) -> list[Revision]:
        """Oldest first."""
        return [each for each in session.history.readable if each.command == "sync" and _key(each) not in self._seen]

    def input_of(self, session: SetSession, revision: Revision) -> Fingerprint | None:
        """None if it cannot be read."""
        if _key(revision) not in self._inputs and (stored := session.history.input_if_readable(revision)):
            self._inputs[_key(revision)] = fingerprint(stored.manifests)
        return self._inputs.get(_key(revision))

    def have_applied(self, session: SetSession, manifest: Manifest) -> bool:
        """Whether it is in a revision that succeeded, and in every later one."""
        for revision in reversed(self.unseen(session)):
            if not fingerprint([manifest]) <= (self.input_of(session, revision) or set()):
                return False
            if revision.status == Status.SUCCEEDED:
                return True
        return False


def _key(revision: Revision) -> _Key:
    """Numbers start again when a record is deleted. The Secrets' names are random."""
    return revision.revision, revision.time, tuple(revision.secrets)
