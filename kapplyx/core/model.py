"""The values that pass between layers. Object bodies are plain dicts, and are never changed in place."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from kapplyx.core.errors import ApiError, Source

Body = dict[str, Any]
Path = tuple[str | int, ...]
GroupKind = tuple[str, str]

# Names that are stored in clusters (docs/reference/stored-data.md). They never change.
MANAGER = "kapplyx"
DIGEST = "kapplyx/fields"
INCARNATION = "kapplyx/incarnation"
CONTENT = "kapplyx/content"
PART_OF = "applyset.kubernetes.io/part-of"
PAUSED = "kapplyx/paused"

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

WHOLE_KIND = "*"
"""The name in a result that is about all objects of a kind, as when they cannot be listed."""


def group_kind(body: Body) -> GroupKind:
    return body["apiVersion"].rpartition("/")[0], body["kind"]


class Ref(NamedTuple):
    """Which object is meant, under whatever version. The namespace is empty if it has none."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, body: Body) -> Self:
        metadata = body["metadata"]
        name = metadata.get("name") or metadata["generateName"]
        return cls(*group_kind(body), metadata.get("namespace") or "", name)

    @property
    def group_kind(self) -> GroupKind:
        return self.group, self.kind

    @property
    def in_full(self) -> str:
        return f"{self} (namespace {self.namespace})" if self.namespace else str(self)

    def __str__(self) -> str:
        return f"{self.kind.lower()}{'.' if self.group else ''}{self.group}/{self.name}"


class Resource(NamedTuple):
    """A kind as one server serves it."""

    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool
    verbs: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    has_status: bool = False
    """Whether it has a status subresource."""

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def group_kind(self) -> GroupKind:
        return self.group, self.kind

    def is_called(self, word: str) -> bool:
        """Whether a word that a user typed names this kind, as `deploy`, `Deployment` and `deployments.apps` do."""
        words = (self.kind.lower(), self.plural, *self.aliases)
        return word.lower() in (*words, *(f"{each}.{self.group}" for each in words))

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural


class Collection(NamedTuple):
    """The objects of one kind in one namespace, or in all if that is empty."""

    resource: Resource
    namespace: str


class Target(NamedTuple):
    """The address of one object."""

    resource: Resource
    namespace: str
    name: str
    nth: int = 0
    """For a hook: how many other manifests of the input have its address. Each has an outcome of its own."""

    @classmethod
    def of(cls, resource: Resource, body: Body) -> Self:
        return cls(resource, body["metadata"].get("namespace") or "", body["metadata"]["name"])

    @property
    def ref(self) -> Ref:
        return Ref(self.resource.group, self.resource.kind, self.namespace, self.name)

    @property
    def collection(self) -> Collection:
        return Collection(self.resource, self.namespace)

    def stub(self) -> Body:
        """A manifest that names this object and says nothing else."""
        metadata = {"name": self.name, "namespace": self.namespace} if self.namespace else {"name": self.name}
        return {"apiVersion": self.resource.api_version, "kind": self.resource.kind, "metadata": metadata}


@dataclass(frozen=True)
class Manifest:
    """One object of the input, and where it was written."""

    body: Body = field(repr=False)
    source: Source
    template: str | None = field(default=None, kw_only=True)
    """The chart's file that it was rendered from."""
    known_at_apply: tuple[tuple[Any, ...], ...] = field(default=(), kw_only=True, repr=False)
    """The fields that its chart renders anew each time, as patterns."""

    @cached_property
    def ref(self) -> Ref:
        return Ref.of(self.body)

    @property
    def generated(self) -> bool:
        """Whether it has a `generateName` in place of a name."""
        return not self.body["metadata"].get("name")


class Action(StrEnum):
    CREATED = "created"
    REPLACED = "replaced"
    RECREATED = "recreated"
    UNCHANGED = "unchanged"
    PRUNED = "pruned"
    DELETED = "deleted"
    ABSENT = "absent"
    ROLLED_BACK = "rolled-back"
    SKIPPED = "skipped"
    FAILED = "failed"


WRITES = frozenset({Action.CREATED, Action.REPLACED, Action.RECREATED, Action.PRUNED, Action.DELETED})


def summary_of(actions: Iterable[Action]) -> dict[str, int]:
    found = Counter(actions)
    return {str(action): found[action] for action in Action if found[action]}


@dataclass(frozen=True, slots=True)
class FieldChange:
    """One difference between a live object and what it will be. In a `Result`, Secret values are masked."""

    path: Path
    op: Literal["add", "change", "remove"]
    old: Any = None
    new: Any = None
    manager: str | None = None
    """The field manager that last wrote the live value."""
    time: str | None = None
    """When that manager last wrote to the object."""
    known_at_apply: bool = False
    """Whether a chart renders the new value anew each time."""

    @property
    def undoes_an_edit(self) -> bool:
        return self.manager not in (None, MANAGER)


class KeptField(NamedTuple):
    """A live field that the manifest is silent on and that stays. No manager means that nobody owns it."""

    path: Path
    manager: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """What happened, or would happen, to one object."""

    action: Action
    ref: Ref
    api_version: str
    uid: str | None = None
    source: Source | None = None
    changes: tuple[FieldChange, ...] = ()
    kept: tuple[KeptField, ...] = ()
    warnings: tuple[str, ...] = ()
    error: str | None = None
    wave: int | None = None
    """None if the input has no waves."""
    hook: tuple[str, ...] = ()
    """The events that it is a hook for."""
    ran_again: bool = False
    """Whether it is a hook that took the place of an earlier run's."""
    template: str | None = None
    """The chart's file that it was rendered from."""
    set: str | None = None
    """Its set, among the results of a whole project."""


class UndoSummary(NamedTuple):
    """Which objects made an --atomic run fail, and which its undo could not put right."""

    failed: tuple[Ref, ...] = ()
    not_rolled_back: tuple[Ref, ...] = ()
    not_ready_again: tuple[Ref, ...] = ()


@dataclass(frozen=True, slots=True)
class Report:
    """The results of a run, one for each object."""

    results: tuple[Result, ...]
    context: str | None = None
    revision: int | None = None
    """The number under which it is in its set's history."""
    rollback: Literal["complete", "partial"] | None = None
    """What became of an --atomic run that failed after writing."""
    rollback_ready: bool | None = None
    """After such an undo, whether all that was ready before the run has become so again."""
    undo: UndoSummary = field(default=UndoSummary(), repr=False)
    unread: tuple[str, ...] = ()
    """What a read-only diff could not read or look up, unless that was allowed."""
    notes: str | None = None
    """A chart's NOTES, after a run that succeeded."""

    @property
    def differs(self) -> bool:
        """For a diff: whether anything would change, or might for all that could be read."""
        return bool(self.unread) or any(result.action in WRITES for result in self.results)

    @property
    def summary(self) -> dict[str, int]:
        return summary_of(result.action for result in self.results)

    @property
    def ok(self) -> bool:
        return not any(result.error for result in self.results)


class SetReport(NamedTuple):
    """What became of one set of a project."""

    name: str
    namespace: str
    status: Literal["succeeded", "failed", "skipped"]
    report: Report
    reason: str | None = None
    """Why it was skipped, is not yet known, or failed with no object to blame."""
    known_at_apply: bool = False
    """Whether what it will do can be known only once the sets that it needs are applied."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ProjectReport(Report):
    """The results of all sets of a run, and each set's own report."""

    project: str
    environment: str
    sets: tuple[SetReport, ...]
    unlisted: tuple[tuple[str, str], ...] = ()
    """The name and the namespace of each set that the environment has in the cluster, and no longer in the file."""

    @property
    def differs(self) -> bool:
        return any(each.report.differs or each.known_at_apply for each in self.sets)

    @property
    def ok(self) -> bool:
        return all(each.status == "succeeded" or each.known_at_apply for each in self.sets)


@dataclass(frozen=True, slots=True)
class WatchEvent:
    """A change to one object. With `delete_state_unknown`, the delete itself was missed."""

    type: Literal["added", "modified", "deleted"]
    object: Body = field(repr=False)
    delete_state_unknown: bool = False

    @property
    def ref(self) -> Ref:
        return Ref.of(self.object)

    @property
    def uid(self) -> str:
        return str(self.object["metadata"]["uid"])


class Listing(NamedTuple):
    """The objects of one kind. As a table, `rows` are the server's and `columns` describes their cells."""

    resource: Resource
    rows: list[Body]
    columns: list[Body]
    error: ApiError | None = None
