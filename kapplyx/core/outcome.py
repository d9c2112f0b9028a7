"""What is decided for one object, and what comes of it.

Both hold Secret values unmasked. Printers see only the `Result` that `release/results.py` makes of an outcome.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Literal, NamedTuple, Self

from kapplyx.core.errors import Failure, Source
from kapplyx.core.model import WRITES, Action, Body, FieldChange, KeptField, Ref, Target
from kapplyx.core.paths import dig
from kapplyx.core.plan import DeleteTarget, Step, Unplanned


class CheckedBy(Enum):
    DIGEST = auto()
    """The live object plainly says what the manifest says, so no request was needed."""
    SERVER = auto()
    LOCAL = auto()
    """What the server would store was worked out without asking it."""
    NOBODY = auto()


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Change:
    """A decision that has not been carried out yet."""

    step: Step
    action: Action
    checked_by: CheckedBy
    live: Body | None = None
    """The state that it was decided on."""
    body: Body | None = None
    """What to send."""
    changes: tuple[FieldChange, ...] = ()
    kept: tuple[KeptField, ...] = ()
    warnings: tuple[str, ...] = ()
    is_unused: bool = False
    """Whether the manifest's content is left out of the live object, as that of a create-only object is."""
    claims: tuple[Body, ...] = ()
    """The claims that grow before a StatefulSet is written, as they are to be sent."""
    keeps_pods: bool = False
    """Whether the new object takes over the Pods of an old one, which are left running when that is deleted."""


class State(Enum):
    DONE = auto()
    SPARED = auto()
    """Not deleted, on purpose. That is no error."""
    UNSEEN = auto()
    """A read-only run may not read it. That is no error."""
    SKIPPED = auto()
    """Not tried, because something else went wrong."""
    FAILED = auto()


Subject = Step | DeleteTarget | Unplanned | Target


@dataclass(frozen=True, repr=False, eq=False)
class Outcome:
    target: Target
    source: Source | None
    state: State
    uid: str | None = None
    action: Action | None = None
    """What was done, or in a dry run would be, even if the object failed afterwards."""
    reason: str = ""
    """Why it was spared, unseen or skipped."""
    error: Failure | None = None
    diagnosis: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    change: Change | None = None
    before: Body | None = None
    after: Body | None = None
    """The object as the run left it. None after a write that was only a dry run."""
    rolled_back: bool = False
    rollback_error: Failure | None = None
    not_ready_again: str | None = None
    """Why it has not become ready after it was rolled back."""
    is_unawaited: bool = False
    """Whether the undo has not waited for it, since it was not ready before the run or is never awaited."""

    @classmethod
    def of(
        cls,
        subject: Subject,
        state: State,
        *,
        action: Action | None = None,
        reason: str = "",
        error: Failure | None = None,
    ) -> Self:
        if isinstance(subject, Target):
            return cls(subject, None, state, None, action, reason, error)
        uid = subject.uid if isinstance(subject, DeleteTarget) else None
        return cls(subject.target, subject.source, state, uid, action, reason, error)

    @classmethod
    def done(cls, subject: Subject, action: Action) -> Self:
        return cls.of(subject, State.DONE, action=action)

    @classmethod
    def spared(cls, subject: Subject, reason: str) -> Self:
        return cls.of(subject, State.SPARED, reason=reason)

    @classmethod
    def unseen(cls, subject: Subject, reason: str) -> Self:
        return cls.of(subject, State.UNSEEN, reason=reason)

    @classmethod
    def skipped(cls, subject: Subject, reason: str) -> Self:
        return cls.of(subject, State.SKIPPED, reason=reason)

    @classmethod
    def failure(cls, subject: Subject, error: Failure) -> Self:
        return cls.of(subject, State.FAILED, error=error)

    @classmethod
    def from_change(cls, change: Change, stored: Body | None = None) -> Self:
        """`stored` is the server's answer to the write, if one was made."""
        after = change.live if change.action == Action.UNCHANGED else stored
        return cls(
            change.step.target,
            change.step.source,
            State.DONE,
            dig(after or change.live, "metadata", "uid"),
            change.action,
            warnings=change.warnings,
            change=change,
            before=change.live,
            after=after,
        )

    @cached_property
    def ref(self) -> Ref:
        return self.target.ref

    @property
    def ok(self) -> bool:
        return self.state in (State.DONE, State.SPARED, State.UNSEEN) and not self.rollback_error

    @property
    def writes(self) -> bool:
        return self.action in WRITES

    def warned(self, *warnings: str) -> Self:
        return replace(self, warnings=(*self.warnings, *warnings))

    def failed(self, error: Failure, diagnosis: tuple[str, ...] = ()) -> Self:
        return replace(self, state=State.FAILED, error=error, diagnosis=diagnosis)

    def without_states(self) -> Self:
        """For when no later phase needs the whole object: ten thousand of them take a lot of memory."""
        change = self.change and replace(self.change, live=None, body=None)
        return replace(self, change=change, before=None, after=None)


class Outcomes:
    """The latest outcome of each object that a run has tried. Steps are handed this, and return what to add to it."""

    def __init__(self, first: Iterable[Outcome] = ()) -> None:
        self._by_target: dict[Target, Outcome] = {}
        self._by_ref: dict[Ref, Outcome] = {}
        self.rollback: Literal["complete", "partial"] | None = None
        """What came of the undo of --atomic, if there was anything to undo."""
        self.add(first)

    def add(self, outcomes: Iterable[Outcome]) -> None:
        """They are taken one by one, so those that a step yielded before it raised are not lost."""
        for outcome in outcomes:
            self._by_target[outcome.target] = outcome
            if outcome.target.nth <= self._by_ref.get(outcome.ref, outcome).target.nth:
                self._by_ref[outcome.ref] = outcome

    def adding(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        """Add each outcome as it passes by."""
        for outcome in outcomes:
            self.add([outcome])
            yield outcome

    def add_undone(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in self.adding(outcomes):
            self.rollback = "partial" if outcome.rollback_error or self.rollback == "partial" else "complete"

    @property
    def rollback_ready(self) -> bool | None:
        """Whether all is ready again after the undo. None if there was none, or if nothing shows that."""
        if any(each.not_ready_again for each in self):
            return False
        return True if self.rollback == "complete" and not any(each.is_unawaited for each in self) else None

    def __iter__(self) -> Iterator[Outcome]:
        return iter(list(self._by_target.values()))

    def __getitem__(self, target: Target) -> Outcome:
        return self._by_target[target]

    def __contains__(self, target: Target) -> bool:
        return target in self._by_target

    def get(self, ref: Ref) -> Outcome | None:
        return self._by_ref.get(ref)

    def written(self, ref: Ref) -> Outcome | None:
        """Its outcome, if the run has written it or, as a dry run, would have."""
        return outcome if (outcome := self.get(ref)) and outcome.ok and outcome.writes else None

    def of(self, steps: Iterable[Step]) -> list[Outcome]:
        return [self[step.target] for step in steps if step.target in self]

    def untried(self, steps: Iterable[Step]) -> list[Step]:
        return [step for step in steps if step.target not in self]

    @property
    def ok(self) -> bool:
        return all(outcome.ok for outcome in self._by_target.values())


class ChangeSet(NamedTuple):
    """All that a run would do. `release/change_set.py` makes it, and nothing is written for that."""

    outcomes: Outcomes
    """Each write, delete and hook: its live state, its body, and whether the server has accepted it in a dry run."""
    hook_event: str | None = None
    """`install`, `upgrade` or `rollback`, if its hooks are due."""
    hooks: Sequence[Step] = ()
    """The hooks and tests that would run, in order."""
    warnings: Sequence[str] = ()
    """What there is to say of the prune, and of no one object."""


class Stop(Failure):
    """The run cannot go on. It reports `outcomes`, and skips every object that it has not tried."""

    def __init__(self, reason: str, outcomes: Iterable[Outcome] = ()) -> None:
        super().__init__(reason)
        self.outcomes = list(outcomes)
