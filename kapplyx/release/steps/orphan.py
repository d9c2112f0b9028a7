"""Take objects out of a set and leave them as they are: all of them for `delete --orphan`, or a chart's CRDs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.conflicts import retry_on_conflict
from kapplyx.core.errors import Denied, DeniedUnquoted, Failure, NotFound
from kapplyx.core.model import PART_OF, Action, Target
from kapplyx.core.options import Mode
from kapplyx.core.outcome import Outcome, Outcomes
from kapplyx.core.paths import label, without
from kapplyx.release.run import Run
from kapplyx.release.sets.chart_crds import LEAVES
from kapplyx.release.sets.members import list_members
from kapplyx.release.sets.session import SetSession
from kapplyx.rules import kinds


def orphan_members(run: Run, session: SetSession, done: Outcomes) -> Iterator[Outcome]:
    """The record and the history go last, so that a repeat finds what is left."""
    cluster, dry_run = run.cluster, run.options.mode != Mode.WRITE
    found = list_members(cluster, session.set, run.scope)
    targets = [Target.of(*member) for member in found.members] + found.restored
    try:
        session.acquire()
        yield from cluster.gather(lambda each: _unlabel(cluster, each, session.set.id, dry_run), targets)
        yield from found.failures
        if done.ok:
            cluster.deadline.check()
            session.delete_record(cluster.deadline)
    except Failure as error:
        yield Outcome.failure(session.set.record, error)


def leave_set(run: Run, session: SetSession, crds: Sequence[Target], mode: Mode) -> list[Outcome]:
    """Take CRDs of a chart out of the set, in place of deleting them."""
    if mode == Mode.LOCAL_PREVIEW:
        return [Outcome.done(each, Action.REPLACED).warned(LEAVES) for each in crds]
    if crds and mode == Mode.WRITE:
        session.acquire()
    left = run.cluster.gather(lambda each: _unlabel(run.cluster, each, session.set.id, mode != Mode.WRITE), crds)
    return [each.warned(LEAVES) for each in left]


def _unlabel(cluster: Cluster, target: Target, set_id: str, dry_run: bool) -> Outcome:
    def attempt() -> Outcome:
        if not (live := cluster.get(target)):
            return Outcome.done(target, Action.ABSENT)
        is_member = label(live, PART_OF) == set_id
        if is_member:
            cluster.update(target, without(live, ("metadata", "labels", PART_OF)), dry_run=dry_run, validation="ignore")
        return replace(
            Outcome.done(target, Action.REPLACED if is_member else Action.UNCHANGED), uid=live["metadata"]["uid"]
        )

    try:
        return retry_on_conflict(cluster.deadline, attempt)
    except NotFound:
        return Outcome.done(target, Action.ABSENT)
    except Failure as error:
        may_quote_a_value = isinstance(error, Denied) and kinds.of(target.resource).secret
        return Outcome.failure(target, DeniedUnquoted() if may_quote_a_value else error)
