"""`sets` and `status`: what is deployed, and whether it is ready."""

from contextlib import suppress

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.request import JSON
from kapplyx.core.errors import Failure
from kapplyx.core.events import Emit, Warn, ignore
from kapplyx.core.model import INCARNATION, PART_OF, Body, Collection, Manifest, Ref, Target
from kapplyx.core.options import Options
from kapplyx.core.outcome import Outcome, State
from kapplyx.core.paths import annotation, dig, is_terminating, label
from kapplyx.manifests.sources import is_from_crds
from kapplyx.release.sets.applyset import ID, RECORD_PREFIX, ApplySet
from kapplyx.release.sets.history import History
from kapplyx.release.sets.members import list_members
from kapplyx.release.waiting.tracker import Tracker
from kapplyx.rules import kinds
from kapplyx.rules.formats.generated_names import lineage_of
from kapplyx.rules.formats.lease import Holder
from kapplyx.rules.formats.record import is_installed
from kapplyx.rules.formats.revisions import Revision, SetStatus
from kapplyx.rules.ordering.hooks import hook_of
from kapplyx.rules.readiness import status
from kapplyx.rules.readiness.status import Readiness
from kapplyx.rules.readiness.verdict import unless_queued


def list_sets(cluster: Cluster, namespace: str, emit: Emit) -> list[SetStatus]:
    """List the sets of a namespace, without their members. An empty namespace stands for all."""
    found = []
    for record in cluster.items(Collection(kinds.CONFIG_MAPS, namespace), {"labelSelector": ID}):
        applyset = ApplySet(record["metadata"]["name"].removeprefix(RECORD_PREFIX), record["metadata"]["namespace"])
        if not applyset.owns(record):
            continue
        try:
            latest = History(cluster, applyset, record).newest
        except Failure as error:
            latest = None
            emit(Warn(f"the set {applyset.name} (namespace {applyset.home.name}): {error}"))
        found.append(SetStatus(applyset.name, applyset.home.name, latest, Holder.of(record), {}, is_installed(record)))
    return found


def set_status(cluster: Cluster, options: Options) -> SetStatus:
    """Look up a set's latest revision, its lock, and the readiness of each member."""
    history = History.read(cluster, options)
    applyset, record = history.set, history.record
    found = list_members(cluster, applyset, applyset.scope(record), accept=JSON)
    current = _current([live for _, live in found.members], history.newest)
    resources = {resource.group_kind: resource for resource, _ in found.members}
    members = _readiness(cluster, [(Target.of(resources[Ref.of(live).group_kind], live), live) for live in current])
    for live in (live for live in current if dig(live, "spec", "suspend")):
        members[Ref.of(live)] = unless_queued(members[Ref.of(live)], live, history.last_applied(lineage_of(live)))
    members |= {each.ref: Readiness(failed=True, detail=str(each.error)) for each in found.failures}
    if any(each.was_live for each in history.listed) and not found.failures:
        with suppress(Failure):  # whoever may not read Secrets still learns about the members that exist
            for each in history.input_of(history.last_successful(ignore)).placed:
                there = each.ref in members or each.ref._replace(namespace="") in members
                may_be_absent = each.generated or hook_of(each.body) or kinds.of(each.ref).runs_to_completion
                if not (there or may_be_absent or _is_shared(cluster, each)):
                    members[each.ref] = Readiness(failed=True, detail="it is missing, or has left the set")
    holder = Holder.of(record)
    return SetStatus(applyset.name, applyset.record.namespace, history.newest, holder, members, is_installed(record))


def _is_shared(cluster: Cluster, manifest: Manifest) -> bool:
    """Whether it exists, and is rightly outside the set: a CRD or Namespace of another, or a CRD of `crds/`."""
    ref = manifest.ref
    resource = {kinds.NAMESPACE: kinds.NAMESPACES, kinds.CRD: kinds.CRDS}.get(ref.group_kind)
    live = resource and cluster.get(Target(resource, "", ref.name))
    return bool(live and (label(live, PART_OF) or is_from_crds(manifest)))


def _current(members: list[Body], latest: Revision | None) -> list[Body]:
    """Of a generated Job or Pod only the newest incarnation counts, and none after a rollback, which ran none."""
    newest: dict[Ref, Body] = {}
    ordinary = []
    members = [live for live in members if not hook_of(live)]
    for live in sorted(members, key=lambda live: (annotation(live, INCARNATION) or "").zfill(20)):
        prefix = live["metadata"].get("generateName")
        if not (prefix and annotation(live, INCARNATION) and kinds.of(live).runs_to_completion):
            ordinary.append(live)
        elif not (latest and latest.target):
            newest[Ref.of(live)._replace(name=prefix)] = live
    return [*ordinary, *newest.values()]


def _readiness(cluster: Cluster, members: list[tuple[Target, Body]]) -> dict[Ref, Readiness]:
    """Judge them as a wait does, but only once."""
    tracker = Tracker(cluster, ignore, {})
    found = (Outcome(target, None, State.DONE, live["metadata"]["uid"], after=live) for target, live in members)
    group = cluster.gather(tracker.add, found)
    unready = [each for each in group if not each.state.ready]
    tracker.read_pods(unready)
    cluster.gather(lambda each: tracker.look_for_cause(each)(), unready)
    return {
        each.ref: Readiness(detail="it is being deleted")
        if is_terminating(each.live)
        else each.state._replace(detail=(each.state.ready and status.old_pods(each.live)) or each.reason)
        for each in group
    }
