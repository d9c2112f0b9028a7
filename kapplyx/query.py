"""Answer a query: list the objects of one kind, several or all, or watch those of one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kapplyx.cluster import discovery
from kapplyx.cluster.client import METADATA, TABLE, Cluster
from kapplyx.cluster.request import JSON
from kapplyx.cluster.watch import follow
from kapplyx.core.errors import ApiError, Failure, InputError
from kapplyx.core.events import Emit, Note
from kapplyx.core.model import Body, Collection, Listing, Resource, WatchEvent
from kapplyx.core.pool import gather
from kapplyx.rules import kinds
from kapplyx.rules.redact import masked
from kapplyx.selectors import Selector

PREDICATES = ("generation", "labels", "annotations", "finalizers")


@dataclass(frozen=True, kw_only=True)
class Query:
    kinds: tuple[str, ...] = ()
    """Empty for every kind that can be listed, except events."""
    namespace: str = ""
    """Empty for all."""
    selector: Selector = Selector()  # noqa: RUF009 (it is immutable)
    fields: tuple[str, ...] = ()

    @property
    def parameters(self) -> dict[str, object]:
        return {"labelSelector": str(self.selector), "fieldSelector": ",".join(self.fields)}


class Predicates:
    """Passes an event if any of the named properties changed. With no names, it passes all."""

    def __init__(self, *names: str) -> None:
        for name in names:
            if name not in PREDICATES:
                raise InputError(f"{name!r} is not a predicate; choose from {', '.join(PREDICATES)}")
        self._names = names
        self._seen: dict[str, list[Any]] = {}

    def passes(self, event: WatchEvent) -> bool:
        """Show it every event once, in order."""
        before = self._seen.pop(event.uid, None)
        if event.type == "deleted" or not self._names:
            return True
        metadata = event.object["metadata"]
        now = self._seen[event.uid] = [metadata.get(name) or None for name in self._names]
        # Having no labels is a value like any other. Having no generation says nothing about a change.
        return now != before or ("generation" in self._names and "generation" not in metadata)


def tables(cluster: Cluster, query: Query, emit: Emit, *, metadata: bool) -> list[Listing]:
    """Without `metadata` a row has only its cells, which is a fraction of the data."""
    return _list(cluster, query, emit, TABLE, {"includeObject": "Metadata" if metadata else "None"})


def names(cluster: Cluster, query: Query, emit: Emit) -> list[Listing]:
    return _list(cluster, query, emit, METADATA, {})


def objects(cluster: Cluster, query: Query, emit: Emit, *, show_secrets: bool) -> list[Listing]:
    found = _list(cluster, query, emit, JSON, {})
    for listing in found:
        for index, item in enumerate(listing.rows):
            item["metadata"].pop("managedFields", None)  # as kubectl does
            listing.rows[index] = item if show_secrets else masked(item)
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


def _list(cluster: Cluster, query: Query, emit: Emit, accept: str, extra: Body) -> list[Listing]:
    def read(resource: Resource) -> Listing:
        listing = Listing(resource, [], [])
        try:
            for page in cluster.pages(Collection(resource, query.namespace), query.parameters | extra, accept=accept):
                listing.columns[:] = listing.columns or page.get("columnDefinitions") or []
                listing.rows.extend(_rows(page) if accept == TABLE else page["items"])
        except ApiError as error:
            return Listing(resource, [], [], error)
        return listing

    resources = list(dict.fromkeys(_resources(cluster, query, emit)))
    found = gather(read, resources, cluster.concurrency, cluster.deadline)
    errors = [each.error for each in found if each.error]
    if errors and all(error.status == 400 for error in errors) and (query.kinds or len(errors) == len(found)):
        raise InputError(str(errors[0]))
    if query.kinds or len(errors) == len(found):
        return found
    for status, why in ((403, "forbidden"), (400, "the field selector does not apply")):
        if left_out := [str(each.resource) for each in found if each.error and each.error.status == status]:
            emit(Note(f"Not listed ({why}): {', '.join(left_out)}"))
    return [each for each in found if not each.error or each.error.status not in (400, 403, 404, 405)]


def _rows(page: Body) -> list[Body]:
    """An aggregated API may not make tables, and then sends its objects."""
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
