"""Delete chosen objects, in the reverse of the order in which they are created."""

from collections.abc import Iterator, Sequence

from kapplyx import ordering
from kapplyx.cluster.client import Cluster
from kapplyx.errors import Failure, Halted
from kapplyx.model import Action
from kapplyx.paths import dig
from kapplyx.work import Outcome, Victim
from kapplyx.workers import as_finished


def remove(
    cluster: Cluster, victims: Sequence[Victim], action: Action, *, dry_run: bool = False, wait: bool = False
) -> Iterator[Outcome]:
    """With `wait`, each stage is gone before the next begins, so that controllers can run their finalizers."""

    def delete(victim: Victim) -> Outcome:
        if reason := cluster.halt.reason:
            return victim.outcome(Action.SKIPPED, error=reason)
        try:
            cluster.delete(victim.target, victim.uid, dry_run=dry_run)
        except Failure as error:
            return victim.outcome(Action.FAILED, error=str(error))
        return victim.outcome(action)

    def outlive(outcome: Outcome) -> Outcome:
        try:
            if not outcome.result.error:
                await_gone(cluster, Victim(outcome.target, outcome.result.uid or ""))
        except Failure as error:
            return outcome.failed(str(error))
        return outcome

    for stage in ordering.teardown(victims, lambda victim: victim.target.ref):
        unanswered = "no answer from the server; it may or may not have been deleted"
        outcomes = [victim.outcome(Action.FAILED, error=unanswered) for victim in stage]
        try:
            for index, outcome in as_finished(delete, stage, cluster.concurrency, cluster.halt):
                outcomes[index] = outcome
            if wait and not dry_run:
                for index, outcome in as_finished(outlive, outcomes.copy(), cluster.concurrency, cluster.halt):
                    outcomes[index] = outcome
        finally:
            yield from outcomes


def await_gone(cluster: Cluster, victim: Victim) -> None:
    holders = None
    try:
        for _ in cluster.halt.attempts():
            live = cluster.get(victim.target)
            if not live or live["metadata"]["uid"] != victim.uid:
                return
            holders = live["metadata"].get("finalizers") or dig(live, "spec", "finalizers")
    except Halted as halted:
        held = f", held by the finalizers {', '.join(holders)}" if holders else ""
        raise Halted(f"{halted}: it is still being deleted{held}") from None
