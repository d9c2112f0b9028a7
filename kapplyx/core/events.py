"""What a run says while it works. The layers that do the work emit these, and only `output/` prints them."""

from collections.abc import Callable
from dataclasses import dataclass

from kapplyx.core.model import Action, Ref, Report


@dataclass(frozen=True, slots=True)
class Message:
    text: str


class Note(Message):
    pass


class Warn(Message):
    pass


class Error(Message):
    """Something that went wrong in a command that goes on, as `sync` does."""


@dataclass(frozen=True, slots=True)
class Started:
    """An activity such as "Applying" begins, on `total` objects."""

    activity: str
    total: int


@dataclass(frozen=True, slots=True)
class Advanced:
    """The current activity is done with one object, which it left at this resourceVersion."""

    ref: Ref
    version: str | None = None


@dataclass(frozen=True, slots=True)
class Written:
    """A stage has ended, and really made these writes."""

    actions: tuple[tuple[Ref, Action], ...]


@dataclass(frozen=True, slots=True)
class Finished:
    """The last event of every run. If it was `aborted`, an exception follows."""

    report: Report
    aborted: bool


Event = Message | Started | Advanced | Written | Finished
Emit = Callable[[Event], None]


def ignore(event: Event) -> None:
    pass
