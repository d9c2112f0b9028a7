"""A whole run of `delete`: the objects of some manifests, or of a set. Either can be repeated."""

from collections.abc import Iterator, Sequence

from kapplyx import pruning
from kapplyx.cluster.client import Cluster
from kapplyx.errors import Failure
from kapplyx.halting import Halt
from kapplyx.model import NAMESPACE, Action, Manifest, Observer, Ref
from kapplyx.planning import plan
from kapplyx.removing import remove
from kapplyx.sets import ApplySet
from kapplyx.work import Outcome, Settings, Victim, Wanted
from kapplyx.workers import gather


def delete_manifests(
    cluster: Cluster, manifests: Sequence[Manifest], settings: Settings, observer: Observer
) -> Iterator[Outcome]:
    cluster = cluster.within(Halt(settings.timeout, cluster.halt))
    planned = plan(cluster, manifests, settings, observer)

    def find(wanted: Wanted) -> list[Victim] | Outcome:
        target = wanted.target._replace(name=wanted.lineage.name)
        try:
            found = wanted.history if wanted.prefix else [cluster.get(target)]
        except Failure as error:
            return Outcome.of(target, Action.FAILED, source=wanted.source, error=str(error))
        victims = [Victim.of(target.resource, live, wanted.source) for live in found if live]
        return victims or Outcome.of(target, Action.ABSENT, source=wanted.source)

    found = gather(find, planned.wanted, cluster.concurrency, cluster.halt)
    victims = [victim for each in found if isinstance(each, list) for victim in each]
    yield from remove(cluster, victims, Action.DELETED, dry_run=settings.dry_run, wait=settings.wait)
    yield from (each for each in found if isinstance(each, Outcome))
    for outcome in planned.unknown:
        # A kind that is served nowhere has no objects: an earlier run may have deleted its CRD.
        gone = outcome.amended(action=Action.ABSENT, error=None).warned(outcome.result.error or "")
        yield outcome if outcome.cause else gone


def delete_set(cluster: Cluster, applyset: ApplySet, settings: Settings, observer: Observer) -> Iterator[Outcome]:
    """The record goes last, and only with the last member, so that a repeat finds what is left."""
    cluster = cluster.within(Halt(settings.timeout, cluster.halt))
    home = Ref(*NAMESPACE, "", applyset.record.namespace)
    try:
        body = applyset.read(cluster)
    except Failure as error:
        yield Outcome.of(applyset.record, Action.FAILED, error=str(error))
        return
    if not body:
        observer.note(f"There is no set {applyset.name} in the namespace {home.name}.")
        return
    record = Victim(applyset.record, body["metadata"]["uid"])
    found = pruning.survey(cluster, applyset, applyset.scope(body))
    victims, spared = pruning.sentence(cluster, found.members, set(), [record])
    first = [victim for victim in victims if victim.target.ref != home]
    last = [victim for victim in victims if victim.target.ref == home]
    complete = not (spared or found.failures)
    for outcome in remove(cluster, first, Action.DELETED, dry_run=settings.dry_run, wait=settings.wait):
        complete = complete and not outcome.result.error
        yield outcome
    if not complete:
        spared += [pruning.spare(victim, "it holds the record of the set, which still has members") for victim in last]
    elif last:  # the record goes with its namespace
        yield from remove(cluster, last, Action.DELETED, dry_run=settings.dry_run, wait=settings.wait)
    else:
        removed = remove(cluster, [record], Action.DELETED, dry_run=settings.dry_run)
        yield from (outcome for outcome in removed if outcome.result.error)
    yield from (*spared, *found.failures)
