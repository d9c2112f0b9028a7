"""Which volume claims a delete would take along, and which outlive it."""

from collections.abc import Set
from functools import cache

from kapplyx.cluster.client import METADATA, Cluster
from kapplyx.core.errors import ApiError
from kapplyx.core.model import Body, Collection, Ref, Resource
from kapplyx.core.paths import is_terminating, owner_uids
from kapplyx.rules import kinds
from kapplyx.rules.formats.claim_secrets import Link


class Claims:
    """It lists the claims of a namespace once, when first asked about it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._listed = cache(self._list)

    def why_holds_data(self, live: Body) -> str | None:
        """Why deleting an object could cost a claim or volume. A Namespace or CRD is judged by its contents."""
        ref, kind = Ref.of(live), kinds.of(live)
        if kind.holds_data:
            return None if kind.stage == kinds.Stage.DEFINITIONS else "it holds data"
        if setting := kind.deletes_claims(live):
            return f"with {setting}, its claims would go with it"
        if kind.scratch_claims:
            return None
        try:
            owned = self._owned_by(live) if ref.namespace or kinds.is_custom(ref.group) else []
        except ApiError as error:
            return f"the claims that it may own cannot be listed: {error}" if kinds.is_custom(ref.group) else None
        return f"{owned[0]} would go with it" if owned else None

    def why_holds_a_password(self, link: Link, going: Set[str]) -> str | None:
        """Why the Secrets of a link have to stay. `going` has the uids of all that is being deleted."""
        try:
            claims = self._items(kinds.CLAIMS, link.namespace)
        except ApiError as error:
            return f"it may hold the password of the data of {link.workload}, whose claims cannot be listed: {error}"
        for claim in (each for each in claims if link.has_claim(each["metadata"]["name"])):
            owners = owner_uids(claim)
            if not (is_terminating(claim) or claim["metadata"]["uid"] in going or (owners and owners <= going)):
                return f"{link.workload} read it, so it may hold the password of the data in {Ref.of(claim)}"
        return None

    def _owned_by(self, live: Body) -> list[Ref]:
        """Those that it owns, itself or through a StatefulSet."""
        ref, owners = Ref.of(live), {live["metadata"]["uid"]}
        claims = [each for each in self._items(kinds.CLAIMS, ref.namespace) if owner_uids(each)]
        if claims and kinds.is_custom(ref.group):
            owners |= {
                each["metadata"]["uid"]
                for each in self._items(kinds.STATEFUL_SETS, ref.namespace)
                if owner_uids(each) & owners
            }
        return [Ref.of(each) for each in claims if owner_uids(each) & owners]

    def _items(self, resource: Resource, namespace: str) -> list[Body]:
        if isinstance(found := self._listed(resource, namespace), ApiError):
            raise found
        return found

    def _list(self, resource: Resource, namespace: str) -> list[Body] | ApiError:
        try:
            return self._cluster.items(Collection(resource, namespace), accept=METADATA)
        except ApiError as error:
            return error
