"""Whether a run is an install or an upgrade. The first attempt decides and records it, for the render and the hooks."""

from collections.abc import Callable

from kapplyx.core.model import PART_OF, Body
from kapplyx.core.paths import dig, label
from kapplyx.core.plan import Plan, Step
from kapplyx.release.sets.session import Session, SetSession
from kapplyx.rules import kinds
from kapplyx.rules.formats.record import NOT_INSTALLED, is_installed, unfinished_hooks
from kapplyx.rules.ordering.hooks import INSTALL, UPGRADE


def recorded(session: Session) -> str | None:
    """What an attempt that has not succeeded was, or else an upgrade if any run has. None if nothing says."""
    is_takeover = isinstance(session, SetSession) and session.history.imported
    return unfinished_hooks(session.record) or (UPGRADE if is_takeover or is_installed(session.record) else None)


def event_of(session: Session, plan: Plan, live: Callable[[Step], Body | None]) -> str:
    """If nothing is recorded, it is an upgrade if any of its objects exists."""

    def shows_an_install(step: Step) -> bool:
        """A Namespace or CRD is often there before the app is, and so is a member that a `delete` has spared."""
        if not (found := live(step)) or kinds.of(step.ref).stage == kinds.Stage.DEFINITIONS:
            return False
        return not (dig(session.record, *NOT_INSTALLED) and label(found, PART_OF) == label(step.body, PART_OF))

    return recorded(session) or (UPGRADE if plan.left or any(map(shows_an_install, plan.steps)) else INSTALL)
