"""One object on its way through a run: what is wanted of it, how, and what came of it."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple, Self

from kapplyx.core.errors import Failure, Source
from kapplyx.core.model import Action, Body, Ref, Resource, Result, Target
from kapplyx.core.paths import Pattern


class Validation(StrEnum):
    STRICT = "strict"
    WARN = "warn"
    IGNORE = "ignore"


class ReadAhead(StrEnum):
    AUTO = "auto"
    ALWAYS = "always"
    NEVER = "never"


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a run behaves. The flags of `apply` have the same names."""

    dry_run: bool = False
    exact: bool = False
    keep: tuple[Pattern, ...] = ()
    validate: Validation = Validation.STRICT
    read_ahead: ReadAhead = ReadAhead.AUTO
    recreate: bool = False
    set_name: str | None = None
    set_namespace: str | None = None
    prune: bool = False
    adopt: bool = False
    wait: bool = False
    atomic: bool = False
    timeout: float | None = 300
    rerun: bool = False
    keep_incarnations: int | None = None
    await_deletions: bool = True
    """Whether to wait for a terminating object. `sync` cannot, with others to look after."""
    show_secrets: bool = False
    details: bool = False
    """Also list the fields of created objects and the kept fields of unchanged ones, for a report."""


@dataclass(frozen=True, slots=True, repr=False)
class Wanted:
    """A prepared manifest with its address."""

    target: Target
    body: Body
    source: Source | None
    keep: tuple[Pattern, ...] = ()
    prefix: str | None = None
    """Its `generateName`, if we choose the name."""
    history: tuple[Body, ...] = ()
    """The metadata of all live incarnations of that prefix."""
    expired: tuple[Body, ...] = ()
    """Those of them that `keep_incarnations` has no room for."""

    @property
    def lineage(self) -> Ref:
        """The same for every incarnation."""
        return self.target.ref._replace(name=self.prefix or self.target.name)


@dataclass(frozen=True, slots=True, repr=False)
class Outcome:
    """A result, with the unmasked states that later phases need and printers must not see."""

    target: Target
    result: Result
    written: Action | None = None
    """The write that was made, even if the object failed afterwards."""
    before: Body | None = None
    after: Body | None = None
    cause: Failure | None = None

    @classmethod
    def of(cls, target: Target, action: Action, **fields: Any) -> Self:
        return cls(target, Result(action=action, ref=target.ref, api_version=target.resource.api_version, **fields))

    def amended(self, **fields: Any) -> Self:
        return replace(self, result=replace(self.result, **fields))

    def warned(self, warning: str) -> Self:
        return self.amended(warnings=(*self.result.warnings, warning))

    def failed(self, error: str) -> Self:
        return self.amended(action=Action.FAILED, error=error)


class DeleteTarget(NamedTuple):
    """One particular object, chosen for deletion."""

    target: Target
    uid: str
    source: Source | None = None

    @classmethod
    def of(cls, resource: Resource, live: Body, source: Source | None = None) -> Self:
        return cls(Target.of(resource, live), live["metadata"]["uid"], source)

    def outcome(self, action: Action, **fields: Any) -> Outcome:
        return Outcome.of(self.target, action, uid=self.uid, source=self.source, **fields)
