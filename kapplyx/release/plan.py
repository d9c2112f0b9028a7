"""Make manifests ready to send: each with an address, a name, and its set's label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from kapplyx.cluster import discovery
from kapplyx.cluster.client import METADATA, Cluster
from kapplyx.cluster.discovery import defined_by
from kapplyx.core.errors import ApiError, Failure, InputError, Problem
from kapplyx.core.model import INCARNATION, Action, Body, Collection, Manifest, Observer, Resource, Target
from kapplyx.core.paths import Pattern, dig, with_value, without
from kapplyx.core.plan import Options, Outcome, Wanted
from kapplyx.core.pool import gather
from kapplyx.manifests.checks import distinct
from kapplyx.release.applyset import ApplySet
from kapplyx.rules import generated_names, kinds
from kapplyx.rules.kinds import CRD
from kapplyx.rules.normalize import prepare


@dataclass(frozen=True)
class Plan:
    wanted: list[Wanted]
    unknown: list[Outcome]
    """A failure for each manifest that could not be given an address."""
    applyset: ApplySet | None


def plan(cluster: Cluster, manifests: Sequence[Manifest], options: Options, observer: Observer) -> Plan:
    """The wanted objects in stage order. Raises InputError if two turn out to be one. Writes nothing."""
    wanted, unknown = _addressed(cluster, manifests, options.keep, observer)
    applyset = ApplySet(options.set_name, options.set_namespace or cluster.namespace) if options.set_name else None
    wanted, nameless = name_all(cluster, wanted, applyset.id if applyset else None, options)
    if applyset:
        wanted = [applyset.enrol(each) for each in wanted]
    return Plan(sorted(wanted, key=lambda each: kinds.of(each.target.ref).stage), unknown + nameless, applyset)


def _addressed(
    cluster: Cluster, manifests: Sequence[Manifest], keep: tuple[Pattern, ...], observer: Observer
) -> tuple[list[Wanted], list[Outcome]]:
    resources, errors = _resolve(cluster, manifests)
    catalog = cache(lambda: discovery.catalog(cluster))
    placed: list[Manifest] = []
    unknown: list[Outcome] = []
    for manifest in manifests:
        api_version, kind = manifest.body["apiVersion"], manifest.body["kind"]
        if resource := resources.get((api_version, kind)):
            placed.append(_place(manifest, resource, cluster.namespace))
            continue
        unknown.append(_unknown(manifest, errors.get(api_version), catalog))
    problems: list[Problem] = []
    placed = distinct(((each.ref, each) for each in placed), problems.append, lambda w: observer.warn(str(w)))
    if problems:
        raise InputError(problems)
    return [_wanted(each, resources[each.body["apiVersion"], each.body["kind"]], keep) for each in placed], unknown


def _resolve(
    cluster: Cluster, manifests: Sequence[Manifest]
) -> tuple[dict[tuple[str, str], Resource], dict[str, ApiError]]:
    """Kinds that the input itself defines need not be served yet."""
    crds = [manifest.body for manifest in manifests if manifest.ref.group_kind == CRD]
    resources = {(resource.api_version, resource.kind): resource for crd in crds for resource in defined_by(crd)}
    needed = {(each.body["apiVersion"], each.body["kind"]) for each in manifests} - resources.keys()
    errors: dict[str, ApiError] = {}

    def look_up(api_version: str) -> dict[str, Resource]:
        try:
            return discovery.served(cluster, api_version)
        except ApiError as error:
            errors[api_version] = error
            return {}

    for found in gather(look_up, sorted({version for version, _ in needed}), cluster.concurrency, cluster.deadline):
        resources = {(resource.api_version, kind): resource for kind, resource in found.items()} | resources
    return resources, errors


def _unknown(manifest: Manifest, error: Failure | None, catalog: Callable[[], discovery.Catalog]) -> Outcome:
    """It has a `cause` unless the server surely has no such kind under any version."""
    ref, api_version = manifest.ref, manifest.body["apiVersion"]
    try:
        if error:
            raise error
        message = catalog().why_unknown(api_version, ref.kind)
        # Unrelated CRDs share kind names. A built-in group is no CRD's, so there a namesake is what was meant.
        groups = {each.group for each in catalog().resources if each.kind == ref.kind}
        cause = Failure(message) if ref.group in groups or (groups and not kinds.is_custom(ref.group)) else None
    except Failure as failure:
        message, cause = f"cannot look up {api_version}: {failure}", failure
    target = Target(Resource(ref.group, api_version.rpartition("/")[2], ref.kind, "", True), ref.namespace, ref.name)
    return replace(Outcome.of(target, Action.FAILED, source=manifest.source, error=message), cause=cause)


def _place(manifest: Manifest, resource: Resource, default_namespace: str) -> Manifest:
    body, path = manifest.body, ("metadata", "namespace")
    if not resource.namespaced:
        body = without(body, path)
    elif not dig(body, *path):
        body = with_value(body, path, default_namespace)
    return Manifest(body, manifest.source)


def _wanted(manifest: Manifest, resource: Resource, keep: tuple[Pattern, ...]) -> Wanted:
    ref = manifest.ref
    body, keep = prepare(manifest.body, keep)
    target = Target(resource, ref.namespace, ref.name)
    return Wanted(target, body, manifest.source, keep, ref.name if manifest.generated else None)


def name_all(
    cluster: Cluster, wanted: Sequence[Wanted], set_id: str | None, options: Options
) -> tuple[list[Wanted], list[Outcome]]:
    """`wanted`, each with a name, and a failure for any whose history cannot be read."""

    def read(collection: Collection) -> list[Body] | ApiError:
        try:
            return cluster.items(collection, accept=METADATA)
        except ApiError as error:
            return [] if error.status == 404 else error  # its CRD may be in this very input

    collections = list(dict.fromkeys(each.target.collection for each in wanted if each.prefix))
    listed = dict(zip(collections, gather(read, collections, cluster.concurrency, cluster.deadline), strict=True))
    named, failed = [], []
    for each in wanted:
        items = listed[each.target.collection] if each.prefix else None
        if isinstance(items, ApiError):
            outcome = Outcome.of(each.target, Action.FAILED, source=each.source)
            failed.append(replace(outcome.failed(f"cannot list its earlier incarnations: {items}"), cause=items))
        else:
            named.append(each if items is None else _name(each, items, set_id, options))
    return named, failed


def _name(wanted: Wanted, items: list[Body], set_id: str | None, options: Options) -> Wanted:
    history = {found: item for item in items if (found := generated_names.incarnation_of(item, wanted.prefix or ""))}
    current = generated_names.choose(wanted.body, list(history), set_id, rerun=options.rerun)
    body = with_value(wanted.body, ("metadata", "name"), current.name)
    keep = options.keep_incarnations
    return replace(
        wanted,
        target=wanted.target._replace(name=current.name),
        body=with_value(body, ("metadata", "annotations", INCARNATION), str(current.number)),
        history=tuple(history.values()),
        expired=tuple(history[each] for each in generated_names.expired(list(history), current, set_id, keep))
        if keep
        else (),
    )
