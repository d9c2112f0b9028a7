"""A readiness rule for a custom kind, written as data. `signs.py` says how its signs are written."""

from collections.abc import Callable, Mapping, Sequence

from kapplyx.core.model import Body
from kapplyx.rules.readiness import conventions, signs, status
from kapplyx.rules.readiness.status import READY, Readiness, failed, waiting

Rule = Callable[[Body], Readiness]

# Unlike `status.NO_STATUS`, this lasts until the timeout, because these kinds are known to get a status.
UNREPORTED = waiting("it has no status yet, so its controller may not be running")


class Row:
    """A rule by which an object is ready once its status is current, follows kstatus, and shows all signs of `ready`.

    Any one sign of the others decides before that, in this order:

    - `held`: it is stopped on purpose, and so is ready with this note unless it is failing.
    - `fails`: it has failed, and its controller will not try again.
    - `waits`: it is not ready yet.
    - `passes`: it is ready.

    `then` has the last word on an object that has passed all this.
    """

    def __init__(
        self,
        *ready: str,
        held: Mapping[str, str] | None = None,
        fails: Sequence[str] = (),
        waits: Sequence[str] = (),
        passes: Sequence[str] = (),
        then: Rule | None = None,
        needs_status: bool = True,
    ) -> None:
        self.ready, self.fails, self.waits, self.passes = ready, fails, waits, passes
        self.held = {**conventions.PAUSED, **(held or {})}
        self.then, self.needs_status = then, needs_status

    def __call__(self, body: Body) -> Readiness:
        if on_hold := conventions.held(body, self.held):
            return on_hold
        for verdict, some in ((failed, () if status.unseen(body) else self.fails), (waiting, self.waits)):
            if detail := next(filter(None, (signs.shown(sign, body) for sign in some)), None):
                return verdict(detail)
        if any(signs.shown(sign, body) for sign in self.passes):
            return READY
        if not body.get("status"):
            return UNREPORTED if self.needs_status else READY
        if not (state := status.by_conditions(body)).ready:
            return state
        state = next(filter(None, (signs.missing(sign, body) for sign in self.ready)), READY)
        state = self.then(body) if state.ready and self.then else state
        return (conventions.scaled_to_zero(body) or state) if state == READY else state


def paused_by(*marks: str) -> dict[str, str]:
    """Give each of these signs of a field or an annotation a note that names it, for a row's `held`."""
    return {mark: f"paused by {'the annotation ' if '/' in mark else ''}{mark.partition('=')[0]}" for mark in marks}
