"""Every exception that kapplyx raises on purpose."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Source(NamedTuple):
    """A place in the input. Line 0 stands for the whole file."""

    file: str
    line: int = 0
    place: int = 0
    """Tells the objects of one line apart, as in a List in JSON, so that a source stands for one object."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Problem(NamedTuple):
    """Something wrong with the input, and where."""

    message: str
    source: Source | None = None

    def __str__(self) -> str:
        return f"{self.source}: {self.message}" if self.source else self.message


class KapplyxError(Exception):
    """The base of all our errors. Its text is meant for the user."""


class InputError(KapplyxError):
    """Bad usage or bad input. Nothing was written."""

    def __init__(self, problems: str | Sequence[Problem]) -> None:
        self.problems = (Problem(problems),) if isinstance(problems, str) else tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))


class ClusterError(KapplyxError):
    """There is no usable cluster: no kubeconfig, no answer, or credentials refused."""


class Unreachable(ClusterError):
    """The server does not answer. Unlike other cluster errors, this one may pass."""


class Failure(KapplyxError):
    """One object or request failed. A run goes on with the others."""


class Cancelled(Failure):
    """The run was interrupted, or its deadline passed, while this work was waiting."""


class LockLost(Cancelled):
    """Another run has taken the set over, so this one may write nothing more."""


class SetChanged(Exception):
    """Another run has had the set since this one read its record. Nothing is written yet, so this one starts again."""


class Unanswered(Failure):
    """A write was sent, and the run ended before it was known whether the server had made it."""


class NoSuchKind(Failure):
    """The server surely has no such kind, under any version."""


class OtherSet(Failure):
    """The live object belongs to another set."""

    def __init__(self, set_id: str) -> None:
        super().__init__(f"it belongs to the set {set_id}; pass --adopt to take it over")
        self.set_id = set_id


class ApiError(Failure):
    """The server refused a request. Status 0 means that no reply came."""

    def __init__(self, status: int, message: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.causes: list[dict[str, str]] = (details or {}).get("causes") or []

    @property
    def is_transient(self) -> bool:
        """Whether the same request may well succeed later."""
        return self.status in (0, 429) or self.status >= 500


class ForeignReply(ApiError):
    """What came back is not the API server's answer. Its code says nothing about the object, so the status is 0.

    Only "slow down" and "out of order" mean the same whoever says them.
    """

    def __init__(self, code: int, message: str) -> None:
        super().__init__(code if code == 429 or code >= 500 else 0, message)


class Denied(ApiError):
    """An admission webhook or policy refused it. The status is whichever code that one chose, and means nothing."""

    @property
    def is_transient(self) -> bool:
        return False


class DeniedUnquoted(Failure):
    """A `Denied` without its reason, which may quote a Secret whose values are not known, and so cannot be masked."""

    def __init__(self) -> None:
        super().__init__("an admission webhook or policy denies it, for a reason that may quote its values")


class Forbidden(ApiError):
    pass


class NotFound(ApiError):
    pass


class Invalid(ApiError):
    """The object is not valid, or may not be changed in this way."""


class Conflict(ApiError):
    """The name is taken, or the object is no longer the one that we read."""


class Unsettled(Conflict):
    """A write got no clear answer and the object has changed since, perhaps by that very write."""

    def __init__(self, message: str, sent: float) -> None:
        super().__init__(409, message)
        self.sent = sent
        """The earliest time, by the server's clock, at which the write can have arrived."""
