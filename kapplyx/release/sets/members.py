"""Find the objects that belong to a set."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from kapplyx.cluster import discovery
from kapplyx.cluster.client import METADATA, Cluster
from kapplyx.core.errors import Failure, Forbidden, NotFound
from kapplyx.core.model import DIGEST, PART_OF, WHOLE_KIND, Body, Collection, Ref, Resource, Target
from kapplyx.core.options import Mode
from kapplyx.core.outcome import Outcome
from kapplyx.core.paths import annotation, is_terminating
from kapplyx.release.sets.applyset import ApplySet, Scope
from kapplyx.rules.fields import managed_fields


@dataclass
class Members:
    """What a search for members found."""

    members: list[tuple[Resource, Body]] = field(default_factory=list)
    restored: list[Target] = field(default_factory=list)
    """Objects that look deployed by us, though the server does not say that we wrote their label."""
    failures: list[Outcome] = field(default_factory=list)
    """One for each place that could not be searched."""
    unseen: list[Outcome] = field(default_factory=list)
    """In a read-only run, one for each kind that it has no right to search somewhere. That is no failure."""

    @property
    def doubtful(self) -> list[Ref]:
        return [each.ref for each in self.restored]


def list_members(
    cluster: Cluster,
    applyset: ApplySet,
    scope: Scope,
    known: Sequence[Resource] = (),
    *,
    accept: str = METADATA,
    mode: Mode = Mode.WRITE,
) -> Members:
    """The set's members, by their metadata. A label that we did not write makes no member."""
    found = Members()
    resources = {resource.group_kind: resource for resource in known}
    catalog = cache(lambda: discovery.catalog(cluster))
    collections = []
    for group, kind in sorted(scope.kinds):
        try:
            if resource := resources.get((group, kind)) or catalog().of_kind(group, kind):
                namespaces = sorted(scope.namespaces) if resource.namespaced else [""]
                collections += [Collection(resource, namespace) for namespace in namespaces]
        except Failure as error:
            found.failures.append(_unsearched(Collection(Resource(group, "", kind, "", True), ""), error))

    def read(collection: Collection) -> tuple[Resource, list[Body] | Failure]:
        query = {"labelSelector": f"{PART_OF}={applyset.id}"}
        try:
            with suppress(NotFound):
                return collection.resource, cluster.items(collection, query, accept=accept)
            # The input's version of the kind is not served yet, or the kind has just gone.
            served = catalog().of_kind(*collection.resource.group_kind)
            if not served or served.version == collection.resource.version:
                return collection.resource, []
            return served, cluster.items(collection._replace(resource=served), query, accept=accept)
        except Failure as error:
            return collection.resource, error

    for collection, (resource, items) in zip(collections, cluster.gather(read, collections), strict=True):
        if mode == Mode.LOCAL_PREVIEW and isinstance(items, Forbidden):
            reason = f"the set's members of this kind cannot be listed, and some may be due for pruning: {items}"
            if all(each.ref.group_kind != resource.group_kind for each in found.unseen):
                found.unseen.append(Outcome.unseen(Target(*collection, WHOLE_KIND), reason))
        elif isinstance(items, Failure):
            found.failures.append(_unsearched(collection, items))
        else:
            found.members += [(resource, item) for item in items if managed_fields.owns_membership(item)]
            found.restored += [Target.of(resource, item) for item in items if _is_doubtful(item)]
    return found


def _is_doubtful(live: Body) -> bool:
    deployed = annotation(live, DIGEST) is not None and not live["metadata"].get("ownerReferences")
    return deployed and not is_terminating(live) and not managed_fields.owns_membership(live)


def _unsearched(collection: Collection, error: Failure) -> Outcome:
    message = f"cannot look for the set's members of this kind: {error}"
    return Outcome.failure(Target(*collection, WHOLE_KIND), Failure(message))
