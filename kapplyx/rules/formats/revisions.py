"""A set's history as it is stored: a list of revisions on its record. `stored_input.py` has each one's input."""

import hashlib
import json
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from kapplyx.core.errors import Failure, InputError
from kapplyx.core.model import Body, Ref
from kapplyx.core.paths import dig, with_value
from kapplyx.rules.formats import typed
from kapplyx.rules.formats.lease import Holder
from kapplyx.rules.readiness.status import Readiness

SECRET_PREFIX = "kapplyx.history."
FAILURES_KEPT = 3

_LONGEST_HISTORY = 700_000  # bytes; the record holds 1 MiB
_HISTORY = ("data", "history")


class Status(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True, kw_only=True)
class Revision:
    revision: int
    status: str
    time: str
    user: str | None
    command: str
    note: str | None
    target: int | None = None
    """For a rollback, the revision that it went to."""
    members: str | None = None
    """The `digest` of the names in its input."""
    summary: Mapping[str, int] = field(default_factory=dict)
    rollback: str | None = None
    """What became of an --atomic run that failed."""
    secrets: Mapping[str, str | None] = field(default_factory=dict)
    """The names of the Secrets that hold its input, in order, with their uids where known."""
    # Format 3 adds the rest. Each object is given as its `key`.
    content: str | None = None
    """A digest of its input, if that holds no Secret."""
    hooks: str | None = None
    """A digest of its upgrade hooks, if it has any."""
    created: Sequence[str] | None = None
    """What it, or a trimmed revision just before it, set out to create. None in format 2."""
    adopted: Sequence[str] = field(default_factory=list)
    """What it brought into the set without creating it. That outweighs an earlier `created` of the same name."""
    pruned: Sequence[str] = field(default_factory=list)
    unused: Sequence[str] = field(default_factory=list)
    """The objects that it left as they were, whatever its input says of them."""
    applied: bool | None = None
    """Whether it got as far as writing all of its input. None in format 2."""
    partial: bool = False
    """Whether it is a rollback of single objects."""
    # Format 4 adds these, for the input of a chart.
    has_values: bool | None = None
    rendered_as: int | None = None
    """The chart's `.Release.Revision`."""

    @property
    def was_live(self) -> bool:
        """A rollback of single objects may succeed with the rest of its input left as a failed run had it."""
        return self.status == Status.SUCCEEDED and self.applied is not False


class SetStatus(NamedTuple):
    name: str
    namespace: str
    latest: Revision | None
    holder: Holder | None
    members: Mapping[Ref, Readiness]
    is_deployed: bool
    """Whether a run has succeeded since the set was created or deleted."""

    @property
    def ready(self) -> bool:
        return self.is_deployed and all(state.ready for state in self.members.values())


def listed_in(record: Body | None, *, only_latest: bool = False) -> list[Revision]:
    """Oldest first."""
    return list(_parsed(dig(record, *_HISTORY) or "[]", only_latest))


@lru_cache(maxsize=8)  # a run asks again before each write of the record
def _parsed(text: str, only_latest: bool) -> list[Revision]:
    try:
        entries = json.loads(text)
        listed = typed.read(list[Revision], entries[-1:] if only_latest and isinstance(entries, list) else entries)
        if any(not name.startswith(SECRET_PREFIX) for each in listed for name in each.secrets):
            raise typed.Damaged('"secrets" names one that is not of the history')
    except (ValueError, RecursionError) as error:
        what = error if isinstance(error, typed.Damaged) else "it is not JSON"
        raise Failure(f'the key "history" of the set\'s record is damaged ({what}); remove it to start anew') from None
    return listed


def readable_in(record: Body | None) -> list[Revision]:
    """The same, but none if the list is damaged."""
    with suppress(Failure):
        return listed_in(record)
    return []


def as_ended(revision: Revision) -> Revision:
    """A revision whose run has lost the lock, and so will never mark it."""
    return replace(revision, status=Status.INTERRUPTED) if revision.status == Status.RUNNING else revision


def with_revisions(record: Body, revisions: Sequence[Revision]) -> Body:
    """If they do not fit, the oldest forget what they created and pruned. A rollback then deletes less."""
    entries = [dict(vars(each)) for each in revisions]
    for entry in entries if len(json.dumps(entries)) > _LONGEST_HISTORY else ():
        entry |= {"created": entry["created"] and [], "adopted": [], "pruned": []}
        if len(json.dumps(entries)) <= _LONGEST_HISTORY:
            break
    return with_value(record, _HISTORY, json.dumps(entries, separators=(",", ":")))


def key(ref: Ref) -> str:
    """A short stand-in for an object's name. That of a generated object goes by its prefix."""
    return hashlib.sha256(json.dumps(ref).encode()).hexdigest()[:12]


def digest(refs: Iterable[Ref]) -> str:
    return hashlib.sha256(json.dumps(sorted(refs)).encode()).hexdigest()[:16]


def lasting(revisions: Sequence[Revision]) -> list[Revision]:
    """Those that have left a trace in the cluster: all but the ones that --atomic undid completely."""
    return [each for each in revisions if each.rollback != "complete"]


def unfinished_target(revisions: Sequence[Revision]) -> int | None:
    """The revision that a rollback was going to, if that rollback is the latest and has not succeeded."""
    return revisions[-1].target if revisions and revisions[-1].status != Status.SUCCEEDED else None


def surplus(revisions: Sequence[Revision], keep: int) -> list[Revision]:
    """All but the newest `keep` successful ones, a few failures of the same time, and an unfinished target."""
    good = [each.revision for each in revisions if each.status == Status.SUCCEEDED]
    too_old = max(good[:-keep], default=0)
    bad = [each.revision for each in revisions if each.status != Status.SUCCEEDED and each.revision > too_old]
    kept = {*good[-keep:], *bad[-min(keep, FAILURES_KEPT) :], unfinished_target(revisions)}
    return [each for each in revisions if each.revision not in kept]


def trimmed(revisions: Sequence[Revision], gone: Container[int]) -> list[Revision]:
    """Without those numbers. What they created passes to the next, since a rollback to an older one has to prune it."""
    kept: list[Revision] = []
    dropped: list[Revision] = []
    for each in revisions:
        if each.revision in gone:
            dropped += [each] if kept else []
            continue
        created = created_by([*dropped, each]) if kept else each.created and set()
        adopted = sorted({name for merged in (*dropped, each) for name in merged.adopted if kept})
        kept.append(replace(each, created=None if created is None else sorted(created), adopted=adopted))
        dropped = []
    return kept


def created_by(revisions: Iterable[Revision]) -> set[str] | None:
    """None if one of them is in format 2, which has no record of that."""
    found: set[str] = set()
    for each in revisions:
        if each.created is None:
            return None
        found = found.difference(each.adopted).union(each.created)
    return found


def choose(revisions: Sequence[Revision], number: int | None) -> Revision:
    """The one to roll back to. By default, the newest successful one before the latest.

    Rollbacks of single objects do not count, or the next would go back to the release that they were leaving.
    """
    number = number or unfinished_target(
        revisions
    )  # another try at a rollback must not go back to what that one was leaving
    if number is None:
        found = [each for each in [each for each in revisions if not each.partial][:-1] if each.was_live]
        problem = "there is no successful revision before the latest"
    else:
        found = [each for each in revisions if each.revision == number]
        problem = f"there is no revision {number}"
    if not found:
        numbers = ", ".join(str(each.revision) for each in revisions)
        raise InputError(f"{problem}; the set has {numbers or 'no history'}")
    return found[-1]
