"""Turn manifests into a plan. Each gets an address, a name, its set's label, and its place in the order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from itertools import compress
from typing import NamedTuple

from kapplyx.cluster import discovery
from kapplyx.cluster.client import METADATA, Cluster
from kapplyx.cluster.request import JSON
from kapplyx.core.errors import (
    ApiError,
    Cancelled,
    Failure,
    Forbidden,
    InputError,
    NoSuchKind,
    NotFound,
    Problem,
    Source,
)
from kapplyx.core.events import Emit, Warn
from kapplyx.core.model import CONTENT, INCARNATION, Body, Collection, Manifest, Ref, Resource, Target
from kapplyx.core.options import Hooks, Mode, Options
from kapplyx.core.paths import annotation, dig, with_value, without
from kapplyx.core.plan import Plan, Policy, Step, Unplanned
from kapplyx.manifests.checks import distinct
from kapplyx.manifests.sources import is_from_crds
from kapplyx.release.sets.applyset import ApplySet
from kapplyx.release.sets.session import Session, SetSession
from kapplyx.rules import annotations, kinds
from kapplyx.rules.fields import ignored, restart
from kapplyx.rules.fields.normalize import prepare, without_nulls
from kapplyx.rules.formats import generated_names
from kapplyx.rules.formats.stored_input import StoredInput
from kapplyx.rules.kinds import CONFIG_MAP, CRD, NAMESPACE, NAMESPACES, SECRET
from kapplyx.rules.masking.redact import Masker
from kapplyx.rules.ordering import hooks, order, waves


class Served(NamedTuple):
    """What the server and the input's own CRDs say of the input's kinds."""

    resources: dict[tuple[str, str], Resource]
    """By apiVersion and kind."""
    errors: dict[str, ApiError]
    """For each apiVersion that could not be looked up."""

    def covers(self, manifests: Sequence[Manifest]) -> bool:
        return all((each.body["apiVersion"], each.body["kind"]) in self.resources for each in manifests)


def start_discovery(session: Session, manifests: Sequence[Manifest]) -> Callable[[], Served]:
    """Look the kinds up while a set's record is read. Returns what gives the answer."""
    early = None
    with suppress(Cancelled):  # opening the set will say so
        if isinstance(session, SetSession):
            session.cluster.log_in()
            early = session.background.start(
                lambda until: look_up_kinds(session.cluster.within(until), manifests, session.known_kinds)
            )

    def answer() -> Served:
        served = early.result() if early and not session.follows_another else None
        if served and served.covers(manifests):
            return served
        return look_up_kinds(session.cluster, manifests, session.known_kinds)  # a run may have just defined the rest

    return answer


def build_plan(
    cluster: Cluster, manifests: Sequence[Manifest], options: Options, emit: Emit, served: Served | None = None
) -> Plan:
    """Turn manifests into ordered steps. It only reads, and raises InputError if two manifests are one object."""
    options = replace(options, set_namespace=options.set_namespace or cluster.namespace)
    steps, unknown = _addressed(cluster, manifests, served or look_up_kinds(cluster, manifests), options, emit)
    applyset = ApplySet.of(cluster, options)
    masker = Masker.of(manifests, options.passwords)
    steps, nameless = _named(cluster, steps, masker, applyset.id if applyset else None, options, emit)
    unserved, unknown = _hooks_among(unknown, manifests, options)
    due = (*(step for step in steps if step.hook), *unserved)
    steps = [step for step in steps if not step.hook]
    if applyset:
        steps = [applyset.as_member(step) for step in steps]
    configuration = {step.ref: step for step in steps if step.ref.group_kind in (CONFIG_MAP, SECRET)}
    steps = [restart.with_sources(step, configuration) for step in steps]
    if options.create_namespace:
        steps[:0] = _missing_namespaces(cluster, [*steps, *due], applyset, options)
    return Plan(
        waves.in_phases(steps, wait=options.wait), options, (*unknown, *nameless), manifests, cluster.namespace, due
    )


def _hooks_among(
    unknown: Sequence[Unplanned], manifests: Sequence[Manifest], options: Options
) -> tuple[list[Step], list[Unplanned]]:
    """Set the hooks apart from other manifests whose kinds are not served. One fails only once it is due."""
    by_source: dict[tuple[Source | None, Ref], Manifest] = (
        {(each.source, each.ref): each for each in manifests} if unknown else {}
    )
    found, others = [], []
    for each in unknown:
        step = _step(by_source[each.source, each.target.ref], each.target.resource, options)
        if step.hook:
            found.append(replace(step, hook=step.hook._replace(error=each.error)))
        else:
            others.append(each)
    return found, others


def warn_of_idle_rules(plan: Plan, emit: Emit) -> None:
    """Warn of each `--ignore` that matches no field of the input, since it is probably misspelt."""
    steps = [*plan.steps, *plan.hooks]
    for rule in map(ignored.Rule.parse, plan.options.ignore):
        chosen = (step for step in steps if rule.applies_to(step.target.resource, step.lineage))
        if all(ignored.matches_nothing(ignored.as_sent(rule.pattern, step.ref), step.body) for step in chosen):
            emit(Warn(f"--ignore {rule.text} matches nothing in the input"))


def flagged_rules(cluster: Cluster, stored: StoredInput) -> Iterator[tuple[Ref, ignored.Rule]]:
    """Each `--ignore` of a revision, with each of its objects that the flag applies to."""
    rules = list(map(ignored.Rule.parse, stored.ignore))
    resources = look_up_kinds(cluster, stored.placed).resources if rules else {}
    for each in stored.placed:
        kind = each.ref.kind
        resource = resources.get((each.body["apiVersion"], kind)) or Resource(each.ref.group, "", kind, "", True)
        yield from ((each.ref, rule) for rule in rules if rule.applies_to(resource, each.ref))


def _missing_namespaces(
    cluster: Cluster, steps: Sequence[Step], applyset: ApplySet | None, options: Options
) -> list[Step]:
    def is_missing(target: Target) -> bool:
        with suppress(ApiError):  # whoever may not look has been given a namespace
            return cluster.get(target) is None
        return False

    used = {step.ref.namespace for step in steps if not step.hook or step.hook.events}
    used |= {applyset.home.name} if applyset else set()
    defined = {step.ref.name for step in steps if step.ref.group_kind == NAMESPACE}
    assumed = [Target(NAMESPACES, "", name) for name in sorted(used - defined - {""})]
    missing = compress(assumed, cluster.gather(is_missing, assumed))
    made = (_step(Manifest(each.stub(), Source("<--create-namespace>")), NAMESPACES, options) for each in missing)
    reason = "somebody else has just created it, and it stays as it is"
    return [replace(step, is_assumed=True, policy=step.policy._replace(left_alone=reason)) for step in made]


def _addressed(
    cluster: Cluster, manifests: Sequence[Manifest], served: Served, options: Options, emit: Emit
) -> tuple[list[Step], list[Unplanned]]:
    resources, errors = served
    catalog = cache(lambda: discovery.catalog(cluster))
    placed: list[Manifest] = []
    unknown: list[Unplanned] = []
    for manifest in manifests:
        api_version, kind = manifest.body["apiVersion"], manifest.body["kind"]
        if resource := resources.get((api_version, kind)):
            placed.append(_place(manifest, resource, cluster.namespace))
            continue
        unknown.append(_unknown(manifest, errors.get(api_version), catalog))
    problems: list[Problem] = []
    placed = distinct(((each.ref, each) for each in placed), problems.append, lambda w: emit(Warn(str(w))))
    if problems:
        raise InputError(problems)
    steps = [
        _step(each, resources[each.body["apiVersion"], each.body["kind"]], options, nth)
        for (_, nth), each in hooks.numbered(placed).items()
    ]
    return steps, unknown


def look_up_kinds(cluster: Cluster, manifests: Sequence[Manifest], known: Sequence[Resource] = ()) -> Served:
    """Kinds that the input itself defines need not be served yet. Those that are `known` are not asked for."""
    crds = [manifest.body for manifest in manifests if manifest.ref.group_kind == CRD]
    defined = [resource for crd in crds for resource in discovery.defined_by(crd)]
    resources = {(resource.api_version, resource.kind): resource for resource in (*reversed(known), *defined)}
    needed = {(each.body["apiVersion"], each.body["kind"]) for each in manifests} - resources.keys()
    errors: dict[str, ApiError] = {}

    def look_up(api_version: str) -> dict[str, Resource]:
        try:
            return discovery.served(cluster, api_version)
        except ApiError as error:
            errors[api_version] = error
            return {}

    for found in cluster.gather(look_up, sorted({version for version, _ in needed})):
        resources = {(resource.api_version, kind): resource for kind, resource in found.items()} | resources
    return Served(resources, errors)


def _unknown(manifest: Manifest, error: Failure | None, catalog: Callable[[], discovery.Catalog]) -> Unplanned:
    ref, api_version = manifest.ref, manifest.body["apiVersion"]
    try:
        if error:
            raise error
        message = catalog().why_unknown(api_version, ref.kind)
        cause = Failure(message) if _is_misnamed(api_version, ref, catalog()) else NoSuchKind(message)
    except Failure as failure:
        cause = Failure(f"cannot look up {api_version}: {failure}")
    target = Target(Resource(ref.group, api_version.rpartition("/")[2], ref.kind, "", True), ref.namespace, ref.name)
    return Unplanned(target, manifest.source, cause)


def _is_misnamed(api_version: str, ref: Ref, catalog: discovery.Catalog) -> bool:
    """Whether the user most likely meant a kind that is served, rather than one that has gone."""
    custom = kinds.is_custom(ref.group)
    # Unrelated CRDs share kind names. A built-in group is no CRD's, so there a namesake is what was meant.
    served = {each.kind.lower() for each in catalog.resources if each.group == ref.group or not custom}
    if get_close_matches(ref.kind.lower(), served, cutoff=0.9 if custom else 0.8):
        return True
    return not custom and any(each.api_version == api_version for each in catalog.resources)


def _place(manifest: Manifest, resource: Resource, default_namespace: str) -> Manifest:
    body, path = manifest.body, ("metadata", "namespace")
    if not resource.namespaced:
        body = without(body, path)
    elif not dig(body, *path):
        body = with_value(body, path, default_namespace)
    return replace(manifest, body=body)


def _step(manifest: Manifest, resource: Resource, options: Options, nth: int = 0) -> Step:
    ref = manifest.ref
    # A generated name is stored data, and covers the nulls too, so there they stay until `_name` has chosen it.
    body = manifest.body if manifest.generated else without_nulls(manifest.body)
    paths = annotations.ignored_paths(body)
    flagged = [rule.pattern for rule in map(ignored.Rule.parse, options.ignore) if rule.applies_to(resource, ref)]
    ignore = tuple(ignored.as_sent(each, ref) for each in (*paths.values(), *flagged))
    body, keep = prepare(restart.stamped(body, "") if restart.is_wanted(body) else body, (*options.keep, *ignore))
    unmatched = [text for text, each in paths.items() if ignored.matches_nothing(ignored.as_sent(each, ref), body)]
    target = Target(resource, ref.namespace, ref.name, nth)
    policy = Policy(
        keep=keep,
        ignore=ignore,
        exact=options.exact,
        validate=options.validate,
        adopt=options.adopt,
        recreate=options.recreate,
        await_deletion=options.await_deletions,
        honour_pause=options.honour_pause,
        details=options.details,
        is_from_crds=is_from_crds(manifest),
        set=(options.set_name, options.set_namespace or "") if options.set_name else None,
    )
    hook = None if options.hooks == Hooks.ORDINARY else hooks.hook_of(body, hooks.events_of(options))
    if hook and hooks.BEFORE_CREATION in hook.policies:  # Helm would delete it, and so can change any field
        policy = policy._replace(recreate=True)
    if hook and hook.events and hook.events <= hooks.around(hooks.INSTALL) and kinds.of(ref).secret:
        policy = policy._replace(
            left_alone="it stays as it is, since a Secret that is only an install hook is made once"
        )
    needs = tuple(order.dependencies(target, body))
    return Step(
        target,
        body,
        manifest.source,
        policy,
        needs,
        ref.name if manifest.generated else None,
        hook=hook,
        warnings=tuple(f"{annotations.IGNORE}: {text} matches nothing in the manifest" for text in unmatched),
    )


def _named(
    cluster: Cluster, steps: Sequence[Step], masker: Masker, set_id: str | None, options: Options, emit: Emit
) -> tuple[list[Step], list[Unplanned]]:
    """The steps, each with a name, less those whose earlier incarnations cannot be listed."""

    def read(collection: Collection) -> list[Body] | ApiError:
        try:
            return cluster.items(collection, accept=JSON if kinds.of(collection.resource).secret else METADATA)
        except ApiError as error:
            return [] if isinstance(error, NotFound) else error  # its CRD may be in this very input

    collections = list(dict.fromkeys(each.target.collection for each in steps if each.prefix))
    listed = dict(zip(collections, cluster.gather(read, collections), strict=True))
    named, failed = [], []
    for each in steps:
        items = listed[each.target.collection] if each.prefix else None
        if options.mode == Mode.LOCAL_PREVIEW and isinstance(items, Forbidden):
            emit(Warn(f"{each.ref} is named as if it had no earlier incarnations, which cannot be listed: {items}"))
            items = []
        if isinstance(items, ApiError):
            error = Failure(f"cannot list its earlier incarnations: {items}")
            failed.append(Unplanned(each.target, each.source, error))
        else:
            named.append(each if items is None else _name(each, items, masker, set_id, options))
    return named, failed


def _name(step: Step, items: list[Body], masker: Masker, set_id: str | None, options: Options) -> Step:
    history = {found: item for item in items if (found := generated_names.incarnation_of(item, step.prefix or ""))}
    public = generated_names.without_secrets(step.body, masker)
    is_same = generated_names.same_content(step.body, step.policy.ignore)
    current = generated_names.choose(
        public, list(history), set_id, rerun=options.rerun, is_same=lambda each: is_same(each, history[each])
    )
    body = with_value(without_nulls(step.body), ("metadata", "name"), current.name)
    live = next((item for each, item in history.items() if each.name == current.name), None)
    # Whoever can read this annotation can read the values too, which is not so of a Secret in `kubectl describe`.
    if annotation(live, CONTENT) if live else public is not step.body and not kinds.of(step.ref).secret:
        body = with_value(body, ("metadata", "annotations", CONTENT), generated_names.content_hash(step.body))
    keep = options.keep_incarnations
    return replace(
        step,
        target=step.target._replace(name=current.name),
        body=with_value(body, ("metadata", "annotations", INCARNATION), str(current.number)),
        incarnations=tuple(history.values()),
        expired=tuple(history[each] for each in generated_names.expired(list(history), current, set_id, keep))
        if keep
        else (),
    )
