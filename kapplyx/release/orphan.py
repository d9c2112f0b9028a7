"""`delete --set --orphan`: end a set, and leave its objects as they are but for its label."""

from collections.abc import Iterator
from dataclasses import replace

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.conflicts import retry_on_conflict
from kapplyx.core.errors import Denied, DeniedUnquoted, Failure, NotFound
from kapplyx.core.model import PART_OF, Action, Target
from kapplyx.core.options import Mode
from kapplyx.core.outcome import Outcome, Outcomes
from kapplyx.core.paths import label, without
from kapplyx.release.run import Run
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
