"""Answer a query: list the objects of one kind, several or all, or watch those of one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from kapplyx.cluster import discovery
from kapplyx.cluster.client import METADATA, TABLE, Cluster
from kapplyx.cluster.request import JSON, Request, object_path
from kapplyx.cluster.watch import follow
from kapplyx.core.errors import ApiError, Failure, InputError
from kapplyx.core.events import Emit, Note, Warn
from kapplyx.core.model import PART_OF, Body, Collection, GroupKind, Listing, Resource, Target, WatchEvent
from kapplyx.rules import kinds
from kapplyx.rules.columns import FieldPath, order
from kapplyx.rules.fields.managed_fields import owns_membership
from kapplyx.rules.masking.redact import masked
from kapplyx.selectors import Selector

PREDICATES = ("generation", "labels", "annotations", "finalizers")


class Membership(NamedTuple):
    """An ApplySet's id, and the kinds and namespaces that its parent object lists for its members."""

    id: str
    kinds: frozenset[GroupKind] = frozenset()
    namespaces: frozenset[str] = frozenset()


@dataclass(frozen=True, kw_only=True)
class Query:
    kinds: tuple[str, ...] = ()
    """If this is empty, every kind that can be listed is read, except events."""
    namespace: str = ""
    """If this is empty, all namespaces are read."""
    selector: Selector = Selector()  # noqa: RUF009 (it is immutable)
    fields: tuple[str, ...] = ()
    named: tuple[tuple[str, str], ...] = ()
    """The kind and name of each single object to get, in place of listing `kinds`."""
    members: Membership | None = None
    """The ApplySet to restrict the query to. Unless objects are named, all its namespaces are read."""
    sort_by: FieldPath | None = None

    @property
    def labels(self) -> Selector:
        return self.selector & Selector.of(match_label=[f"{PART_OF}={self.members.id}"] if self.members else [])

    @property
    def parameters(self) -> dict[str, object]:
        return {"labelSelector": str(self.labels), "fieldSelector": ",".join(self.fields)}

    @property
    def spans_namespaces(self) -> bool:
        return not self.namespace or bool(self.members and not self.named and len(self.members.namespaces) > 1)

    def admits(self, body: Body) -> bool:
        """Check what the server cannot: a named object's labels, and that no controller copied the ApplySet label."""
        if self.named and not self.labels.matches(body["metadata"].get("labels")):
            return False
        return not self.members or owns_membership(body)


class Predicates:
    """A filter that passes a watch event if any of the named metadata fields changed. With no names, it passes all."""

    def __init__(self, *names: str) -> None:
        for name in names:
            if name not in PREDICATES:
                raise InputError(f"{name!r} is not a predicate; choose from {', '.join(PREDICATES)}")
        self._names = names
        self._seen: dict[str, list[Any]] = {}

    def passes(self, event: WatchEvent) -> bool:
        """Return whether the event passes. Call this once for every event, in order, since it remembers the last."""
        before = self._seen.pop(event.uid, None)
        if event.type == "deleted" or not self._names:
            return True
        metadata = event.object["metadata"]
        now = self._seen[event.uid] = [metadata.get(name) or None for name in self._names]
        # Having no labels is a value like any other. Having no generation says nothing about a change.
        return now != before or ("generation" in self._names and "generation" not in metadata)


def tables(cluster: Cluster, query: Query, emit: Emit, *, metadata: bool, show_secrets: bool = False) -> list[Listing]:
    """List objects as server-side Tables, each sorted by itself. Without `metadata`, far less data is fetched."""
    included = "Object" if query.sort_by else "Metadata" if metadata or query.named or query.members else "None"
    found = _list(cluster, query, emit, TABLE, {"includeObject": included})
    if not query.sort_by:
        return found
    bodies = [[_visible(row["object"] | _type(each.resource), show_secrets) for row in each.rows] for each in found]
    _warn_if_nowhere(query.sort_by, [body for each in bodies for body in each], emit)
    return [
        each._replace(rows=[each.rows[index] for index in order(own, query.sort_by)])
        for each, own in zip(found, bodies, strict=True)
    ]


def names(cluster: Cluster, query: Query, emit: Emit, *, show_secrets: bool = False) -> list[Listing]:
    if query.sort_by:
        return objects(cluster, query, emit, show_secrets=show_secrets)
    return _list(cluster, query, emit, METADATA, {})


def objects(
    cluster: Cluster, query: Query, emit: Emit, *, show_secrets: bool, managed_fields: bool = False
) -> list[Listing]:
    """List whole objects. They are sorted across kinds after masking, so the order reveals no Secret value."""
    found = _list(cluster, query, emit, JSON, {})
    for listing in found:
        listing.rows[:] = [_visible(item, show_secrets) for item in listing.rows]
    if query.sort_by:
        single = [each._replace(rows=[row]) for each in found for row in each.rows]
        bodies = [each.rows[0] for each in single]
        _warn_if_nowhere(query.sort_by, bodies, emit)
        empty = [each for each in found if not each.rows]
        found = _joined(single[index] for index in order(bodies, query.sort_by)) + empty
    for listing in () if managed_fields else found:
        for item in listing.rows:
            item["metadata"].pop("managedFields", None)  # as kubectl does
    return found


def watch(cluster: Cluster, query: Query, predicates: Predicates, emit: Emit) -> Iterator[WatchEvent]:
    resources = list(_resources(cluster, query, emit))
    if len(resources) != 1:
        raise InputError("watch takes one kind")
    if "watch" not in resources[0].verbs:
        raise InputError(f"{resources[0]} cannot be watched")
    try:
        for item in follow(cluster, Collection(resources[0], query.namespace), query.parameters, emit):
            if isinstance(item, WatchEvent) and predicates.passes(item):
                yield item
    except ApiError as error:
        raise (
            InputError(str(error)) if error.status == 400 else Failure(f"cannot watch {resources[0]}: {error}")
        ) from None


def _visible(body: Body, show_secrets: bool) -> Body:
    return body if show_secrets else masked(body)


def _type(resource: Resource) -> Body:
    return {"apiVersion": resource.api_version, "kind": resource.kind}


def _warn_if_nowhere(path: FieldPath, bodies: list[Body], emit: Emit) -> None:
    if bodies and not any(map(path.values, bodies)):
        emit(Warn(f"--sort-by: no object has {path.text}"))


def _list(cluster: Cluster, query: Query, emit: Emit, accept: str, extra: Body) -> list[Listing]:
    def read(target: Target) -> Listing:
        listing = Listing(target.resource, [], [])
        try:
            for page in _pages(cluster, target, query, accept, extra):
                listing.columns[:] = listing.columns or page.get("columnDefinitions") or []
                if accept == TABLE:
                    listing.rows.extend(row for row in _rows(page) if query.admits(row.get("object") or {}))
                else:
                    listing.rows.extend(filter(query.admits, page["items"]))
        except ApiError as error:
            return Listing(target.resource, [], [], error)
        return listing

    targets, unknown = _targets(cluster, query, emit)
    found = _joined(cluster.gather(read, targets)) + unknown
    asked_for = query.kinds or query.named or query.members
    errors = [each.error for each in found if each.error]
    if errors and all(error.status == 400 for error in errors) and (asked_for or len(errors) == len(found)):
        raise InputError(str(errors[0]))
    if asked_for or len(errors) == len(found):
        return found
    for status, why in ((403, "forbidden"), (400, "the field selector does not apply")):
        if left_out := [str(each.resource) for each in found if each.error and each.error.status == status]:
            emit(Note(f"Not listed ({why}): {', '.join(left_out)}"))
    return [each for each in found if not each.error or each.error.status not in (400, 403, 404, 405)]


def _pages(cluster: Cluster, target: Target, query: Query, accept: str, extra: Body) -> Iterable[Body]:
    """Return the pages of a list. A named object is one page, read with a GET so that it needs no right to list."""
    if not target.name:
        return cluster.all_pages(target.collection, query.parameters | extra, accept=accept)
    reply = cluster.send(Request("GET", object_path(target), extra, accept=TABLE if accept == TABLE else JSON))
    return [reply | {"items": []} if accept == TABLE and "columnDefinitions" in reply else {"items": [reply]}]


def _joined(listings: Iterable[Listing]) -> list[Listing]:
    """Merge adjacent listings of one kind. Each error stays a listing of its own, after the others."""
    given = list(listings)
    joined = []
    for resource, group in groupby((each for each in given if not each.error), key=lambda each: each.resource):
        parts = list(group)
        joined.append(Listing(resource, [row for each in parts for row in each.rows], parts[0].columns))
    return joined + [each for each in given if each.error]


def _targets(cluster: Cluster, query: Query, emit: Emit) -> tuple[list[Target], list[Listing]]:
    """Return the objects or collections to read, and a failed listing for each ApplySet kind whose API is down."""
    if query.named:
        return _named(cluster, query), []
    resources, down = [], []
    if query.members and not query.kinds:
        catalog = discovery.catalog(cluster)
        for group, kind in sorted(query.members.kinds):
            try:
                resources += [found] if (found := catalog.of_kind(group, kind)) else []
            except Failure as error:
                down.append(Listing(Resource(group, "", kind, kind.lower(), True), [], [], ApiError(503, str(error))))
    else:
        resources = list(dict.fromkeys(_resources(cluster, query, emit)))
    namespaces = sorted(query.members.namespaces) if query.members else [query.namespace]
    return [Target(each, place, "") for each in resources for place in (namespaces if each.namespaced else [""])], down


def _named(cluster: Cluster, query: Query) -> list[Target]:
    catalog = discovery.catalog(cluster)
    targets = [Target(each, query.namespace, name) for kind, name in query.named for each in catalog.named(kind)]
    if not query.namespace and any(each.resource.namespaced for each in targets):
        raise InputError("a name is looked up in one namespace; with -A, use --field-selector metadata.name=NAME")
    return targets


def _rows(page: Body) -> list[Body]:
    """Return a Table's rows, or make rows of the plain objects that an aggregated API may send instead."""
    return page.get("rows") or [{"cells": [item["metadata"]["name"]], "object": item} for item in page["items"]]


def _resources(cluster: Cluster, query: Query, emit: Emit) -> Iterator[Resource]:
    catalog = discovery.catalog(cluster)
    for name in query.kinds:
        yield from catalog.named(name)
    if query.kinds:
        return
    if catalog.down:
        emit(Note(f"Not listed (the API is down): {', '.join(catalog.down)}"))
    for resource in catalog.preferred():
        if "list" in resource.verbs and not kinds.of(resource).incidental:
            yield resource
