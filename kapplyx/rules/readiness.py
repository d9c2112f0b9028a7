"""Is this object ready? A pure function of its state."""

from kapplyx.core.model import Body
from kapplyx.rules import kinds
from kapplyx.rules.status import Readiness, failed


def readiness_of(body: Body) -> Readiness:
    if body["metadata"].get("deletionTimestamp"):
        return failed("it is being deleted")
    return kinds.of(body).readiness(body)
