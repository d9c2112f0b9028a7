"""`sets` and `status`: what is deployed, and whether it is ready."""

from contextlib import suppress

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.request import JSON
from kapplyx.core.errors import Failure
from kapplyx.core.events import Emit, Warn, ignore
from kapplyx.core.model import INCARNATION, PART_OF, Body, Collection, Manifest, Ref, Resource, Target
from kapplyx.core.options import Options
from kapplyx.core.paths import annotation, is_terminating, label
from kapplyx.manifests.chart import is_from_crds
from kapplyx.release.sets.applyset import ID, RECORD_PREFIX, ApplySet
from kapplyx.release.sets.history import History
from kapplyx.release.sets.members import list_members
from kapplyx.release.waiting import diagnose
from kapplyx.release.waiting.printer_columns import PrinterColumns
from kapplyx.rules import kinds
from kapplyx.rules.formats.lease import Holder
from kapplyx.rules.formats.record import is_installed
from kapplyx.rules.formats.revisions import Revision, SetStatus
from kapplyx.rules.ordering.hooks import hook_of
from kapplyx.rules.readiness.dispatch import readiness_of
from kapplyx.rules.readiness.status import Readiness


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
    columns = PrinterColumns()
    states = cluster.gather(
        lambda live: _readiness(cluster, columns, resources[Ref.of(live).group_kind], live), current
    )
    members = dict(zip(map(Ref.of, current), states, strict=True))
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


def _readiness(cluster: Cluster, columns: PrinterColumns, resource: Resource, live: Body) -> Readiness:
    if is_terminating(live):
        return Readiness(detail="it is being deleted")
    if (state := columns.refine(cluster, resource, live, readiness_of(live))).ready:
        return state
    cause = diagnose.cause(cluster, Target.of(resource, live), live, diagnose.pods_of(cluster, live), {})
    return state._replace(detail=diagnose.with_cause(state.detail, cause.detail)) if cause else state
