"""What a run says while it works. The layers that do the work emit these, and only `output/` prints them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from kapplyx.core.errors import InputError, KapplyxError, Source
from kapplyx.core.model import Action, Ref, Report, SetReport


@dataclass(frozen=True, slots=True)
class Message:
    text: str


class Note(Message):
    pass


class Warn(Message):
    pass


@dataclass(frozen=True, slots=True)
class Error(Message):
    """Something that went wrong in a command that goes on, as `sync` does."""

    source: Source | None = None
    """The place in the input that the text is about."""


class Started(NamedTuple):
    """An activity such as "Applying" begins, on `total` objects."""

    activity: str
    total: int


class Advanced(NamedTuple):
    """The current activity is done with one object, which it left at this resourceVersion."""

    ref: Ref
    version: str | None = None


class Written(NamedTuple):
    """A stage has ended, and really made these writes."""

    actions: tuple[tuple[Ref, Action], ...]


class Finished(NamedTuple):
    """The last event of every run. If it was `aborted`, an exception follows."""

    report: Report
    aborted: bool


class OfSet(NamedTuple):
    """An event of one set, in a run of a whole project. A set's own `Finished` comes as `SetEnded`."""

    name: str
    event: Message | Started | Advanced | Written


class SetEnded(NamedTuple):
    set: SetReport


Event = Message | Started | Advanced | Written | Finished | OfSet | SetEnded
Emit = Callable[[Event], None]


def errors_of(error: KapplyxError) -> list[Error]:
    """Return an event for each problem that an exception tells of."""
    if isinstance(error, InputError):
        return [Error(problem.message, problem.source) for problem in error.problems]
    return [Error(str(error))]


def ignore(event: Event) -> None:
    pass
