"""Which Secrets were read beside which claims, as the set's record lists it.

Such a Secret may hold the password of the data in that claim. Once the workload has gone, nothing else says so.
"""

import json
import re
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

from kapplyx.core.model import Body, Ref, Target
from kapplyx.core.paths import dig, with_value, without
from kapplyx.rules import kinds
from kapplyx.rules.formats import typed
from kapplyx.rules.ordering import order
from kapplyx.rules.unchecked import mappings

_ENTRY = ("data", "claim-secrets")


@dataclass(frozen=True)
class Link:
    """The claims and the Secrets of one workload."""

    workload: str
    namespace: str
    claims: Sequence[str]
    """A name that ends in `-*` stands for those that a StatefulSet makes from one template."""
    secrets: Sequence[str]

    @property
    def secret_refs(self) -> list[Ref]:
        return [Ref(*kinds.SECRET, self.namespace, name) for name in self.secrets]

    def has_claim(self, name: str) -> bool:
        return name in self.claims or re.sub("-[0-9]+$", "-*", name) in self.claims

    def succeeds(self, other: "Link") -> bool:
        """Whether this is the same workload with all the same data, so that its old Secrets no longer matter."""
        is_same = (self.workload, self.namespace) == (other.workload, other.namespace)
        return is_same and set(self.claims) >= set(other.claims)


def link_of(target: Target, body: Body) -> Link | None:
    """None unless it is a workload with a claim and a Secret."""
    if not kinds.pod_spec(body):
        return None
    pull_secrets = {each.get("name") for each in mappings(kinds.pod_spec(body), "imagePullSecrets")}
    used = order.dependencies(target, body, optional=True)
    secrets = {ref.name for ref in used if ref.group_kind == kinds.SECRET} - pull_secrets
    claims = {ref.name for ref in used if ref.group_kind == kinds.CLAIM}
    templates = mappings(body, "spec", "volumeClaimTemplates")
    claims |= {f"{dig(each, 'metadata', 'name')}-{target.name}-*" for each in templates}
    return Link(str(target.ref), target.namespace, sorted(claims), sorted(secrets)) if claims and secrets else None


def listed_in(record: Body | None) -> list[Link]:
    with suppress(ValueError, RecursionError):
        return typed.read(list[Link], json.loads(dig(record, *_ENTRY) or "[]"))
    return []


def merged(earlier: Iterable[Link], later: Sequence[Link]) -> list[Link]:
    return [*(old for old in earlier if not any(new.succeeds(old) for new in later)), *later]


def with_links(record: Body, links: Sequence[Link]) -> Body:
    return _stored(record, merged(listed_in(record), links)) if links else record


def only_for(record: Body, members: Container[Ref]) -> Body:
    """The record, less the links of which no Secret is among the set's members."""
    return _stored(record, [each for each in listed_in(record) if any(ref in members for ref in each.secret_refs)])


def _stored(record: Body, links: Sequence[Link]) -> Body:
    entries = sorted(json.dumps(asdict(each), separators=(",", ":")) for each in links)
    return with_value(record, _ENTRY, f"[{','.join(entries)}]") if entries else without(record, _ENTRY)
