"""Set membership in the ApplySet format (KEP-3659): a label on each member, and a record of where to look."""

import base64
import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Self

from kapplyx.cluster.client import METADATA, Cluster
from kapplyx.core.errors import Failure, InputError, Problem
from kapplyx.core.model import PART_OF, Body, Collection, Ref, Target
from kapplyx.core.options import Environment, Options
from kapplyx.core.paths import annotation, label, with_value
from kapplyx.core.plan import Step
from kapplyx.rules.formats.record import ENVIRONMENT, PROJECT, environment_of, with_environment
from kapplyx.rules.kinds import CONFIG_MAPS, NAMESPACE, SECRETS

RECORD_PREFIX = "kapplyx.set."
ID = "applyset.kubernetes.io/id"
TOOLING = "applyset.kubernetes.io/tooling"
KINDS = "applyset.kubernetes.io/contains-group-kinds"
NAMESPACES = "applyset.kubernetes.io/additional-namespaces"
OUR_TOOLING = "kapplyx/v1"


class Scope(NamedTuple):
    """The kinds and namespaces in which members may be found."""

    kinds: frozenset[tuple[str, str]] = frozenset()
    namespaces: frozenset[str] = frozenset()

    @classmethod
    def of(cls, refs: Iterable[Ref]) -> Self:
        listed = list(refs)
        return cls(frozenset(ref.group_kind for ref in listed), frozenset(ref.namespace for ref in listed) - {""})

    def plus(self, other: "Scope") -> "Scope":
        return Scope(self.kinds | other.kinds, self.namespaces | other.namespaces)


class ApplySet:
    def __init__(self, name: str, namespace: str, environment: Environment | None = None) -> None:
        self.name = name
        self._environment = environment
        self.record = Target(CONFIG_MAPS, namespace, RECORD_PREFIX + name)
        self.home = Ref(*NAMESPACE, "", namespace)
        digest = hashlib.sha256(f"{self.record.name}.{namespace}.ConfigMap.".encode()).digest()
        self.id = f"applyset-{base64.urlsafe_b64encode(digest).decode().rstrip('=')}-v1"

    @classmethod
    def of(cls, cluster: Cluster, options: Options) -> Self | None:
        namespace = options.set_namespace or cluster.namespace
        return cls(options.set_name, namespace, options.environment) if options.set_name else None

    def as_member(self, step: Step) -> Step:
        if step.ref == self.record.ref:
            raise InputError([Problem(f"{self.record.ref} is the name of the set's record", step.source)])
        return replace(step, body=with_value(step.body, ("metadata", "labels", PART_OF), self.id))

    def owns(self, record: Body) -> bool:
        return label(record, ID) == self.id and annotation(record, TOOLING) == OUR_TOOLING

    def read(self, cluster: Cluster) -> Body | None:
        record = cluster.get(self.record)
        if record and not self.owns(record):
            tool = annotation(record, TOOLING) or "another tool"
            raise Failure(f"{self.record.ref} is not this set's record: it was written by {tool}")
        if record and self._environment and (theirs := environment_of(record)) not in (None, self._environment):
            command = f"kubectl label -n {self.record.namespace} {self.record.ref} {PROJECT}- {ENVIRONMENT}-"
            raise InputError(
                f"the set {self.name} (namespace {self.record.namespace}) is in {theirs}, and this run is for "
                f"{self._environment}. If you have renamed one of them, run: {command}"
            )
        return record

    def existing(self, record: Body | None) -> Body:
        if not record:
            raise Failure(f"there is no set {self.name} in the namespace {self.record.namespace}")
        return record

    def scope(self, record: Body | None) -> Scope:
        def entries(key: str) -> list[str]:
            return [entry for entry in ((record and annotation(record, key)) or "").split(",") if entry]

        kinds = frozenset((entry.partition(".")[2], entry.partition(".")[0]) for entry in entries(KINDS))
        return Scope(kinds, frozenset([self.record.namespace, *entries(NAMESPACES)]))

    def with_scope(self, record: Body | None, scope: Scope) -> Body:
        body = record or self.record.stub()
        annotations = {
            TOOLING: OUR_TOOLING,
            KINDS: ",".join(sorted(f"{kind}.{group}".removesuffix(".") for group, kind in scope.kinds)),
            NAMESPACES: ",".join(sorted(scope.namespaces - {self.record.namespace})),
        }
        for key, value in annotations.items():
            body = with_value(body, ("metadata", "annotations", key), value)
        body = with_value(body, ("metadata", "labels", ID), self.id)
        return with_environment(body, self._environment) if self._environment else body


def name_of(cluster: Cluster, set_id: str, likely_namespaces: Iterable[str]) -> str:
    """A set's name for a message, or its id if its record cannot be found."""
    for resource in (CONFIG_MAPS, SECRETS):  # kubectl's record is a Secret
        for namespace in dict.fromkeys([*likely_namespaces, ""]):
            with suppress(Failure):
                query = {"labelSelector": f"{ID}={set_id}"}
                for record in cluster.items(Collection(resource, namespace), query, accept=METADATA):
                    metadata = record["metadata"]
                    return f"{metadata['name'].removeprefix(RECORD_PREFIX)} (namespace {metadata['namespace']})"
    return set_id
