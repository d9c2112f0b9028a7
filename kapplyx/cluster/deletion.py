"""The one gate through which a user's object is deleted."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from kapplyx import compare
from kapplyx.cluster.client import Cluster
from kapplyx.cluster.conflicts import retry_on_conflict
from kapplyx.cluster.request import by_name
from kapplyx.core.errors import ApiError, Cancelled, Conflict, Failure, Forbidden, NotFound
from kapplyx.core.model import Body
from kapplyx.core.outcome import Change
from kapplyx.core.paths import dig, is_terminating
from kapplyx.core.plan import Check, DeleteTarget

_RELEASE_TIME = 10  # seconds for a deleted object's ports and quota to come free


class Judged(NamedTuple):
    live: Body | None
    """The state that was judged last. None if the object had gone."""
    spared: str | None = None
    """Why it was not deleted."""


def why_spared(chosen: DeleteTarget, checks: Sequence[Check]) -> str | None:
    return next(filter(None, (check(chosen) for check in checks)), None)


def delete_object(
    cluster: Cluster, chosen: DeleteTarget, checks: Sequence[Check] = (), *, dry_run: bool = False, orphan: bool = False
) -> Judged:
    """Delete it unless a check objects. The DELETE names the uid and the resourceVersion that were judged.

    So it fails if the object has changed since, and the object is then read and judged again.
    """
    known = [chosen.live]

    def attempt() -> Judged:
        live = known.pop() if known else _read_again(cluster, chosen)
        if not live or is_terminating(live):
            return Judged(live)
        if reason := why_spared(chosen._replace(live=live), checks):
            return Judged(live, reason)
        version = live["metadata"]["resourceVersion"]
        cluster.delete(chosen.target, chosen.uid, version=version, dry_run=dry_run, orphan=orphan)
        return Judged(live)

    return retry_on_conflict(cluster.deadline, attempt)


def wait_until_deleted(cluster: Cluster, deleted: DeleteTarget) -> None:
    holders = None
    try:
        for _ in cluster.deadline.attempts():
            if not (live := _read_again(cluster, deleted)):
                return
            holders = live["metadata"].get("finalizers") or dig(live, "spec", "finalizers")
    except Cancelled as halted:
        held = f", held by the finalizers {', '.join(holders)}" if holders else ""
        raise Cancelled(f"{halted}: it is still being deleted{held}") from None


def _read_again(cluster: Cluster, chosen: DeleteTarget) -> Body | None:
    """None if it has gone, or another has its name. Pruning needs the right to list, but none to get."""
    try:
        found = [cluster.get(chosen.target)]
    except Forbidden as refusal:
        try:
            found = [*cluster.items(chosen.target.collection, by_name(chosen.target.name))]
        except NotFound:
            return None
        except Forbidden:
            raise refusal from None
    return next((live for live in found if dig(live, "metadata", "uid") == chosen.uid), None)


def delete_and_create(
    cluster: Cluster, change: Change, warnings: list[str], is_successor: Callable[[Body, Body], bool]
) -> Body:
    """Recreate an object. If its name is taken meanwhile, `is_successor` says whether that was from the same body."""
    assert change.live and change.body
    step, old = change.step, DeleteTarget.of(change.step.target.resource, change.live)
    checks: list[Check] = [lambda now: "edited" if compare.differences(old.live, now.live) else None]
    if delete_object(cluster, old, checks, orphan=change.keeps_pods).spared:
        raise Conflict(409, "it has been edited since it was compared")
    try:
        wait_until_deleted(cluster, old)
        for _ in cluster.deadline.attempts(_RELEASE_TIME):
            try:
                return cluster.create(step.target, change.body, validation=step.policy.validate, warnings=warnings)
            except ApiError as error:
                if isinstance(error, Conflict) and (found := cluster.get(step.target)):
                    if is_successor(found, change.body):
                        return found
                    raise
                refusal = error
        raise refusal
    except Failure as error:
        left = ". Its Pods still run, and the next run takes them over" * change.keeps_pods
        raise Failure(f"the old one was deleted, but the new one was not created: {error}{left}") from None
