"""Deleting an object in order to create it again: when that is allowed, and what the new one is."""

from kapplyx.core.errors import Failure
from kapplyx.core.model import PART_OF, Body
from kapplyx.core.paths import annotation, label, values_at, with_value, without
from kapplyx.core.plan import Step
from kapplyx.rules import kinds, managed_fields

CONSENT = "kapplyx/recreate"


def check_allowed(step: Step, live: Body, problem: str) -> None:
    """Raises, with the `problem` and the way out, unless the user has allowed deleting `live`."""
    consented = "true" in (annotation(step.body, CONSENT), annotation(live, CONSENT))
    if kinds.of(live).holds_data and not consented:
        raise Failure(
            f"{problem}, and deleting a {live['kind']} loses what it holds; "
            f'to allow that, annotate it {CONSENT}: "true" and use --recreate'
        )
    if not step.policy.recreate:
        raise Failure(f"{problem}; use --recreate to delete it and create it again")


def successor(step: Step, live: Body) -> Body:
    """The object to create in place of `live`: the manifest, still in the same set."""
    if not label(step.body, PART_OF) and managed_fields.owns_membership(live):
        return with_value(step.body, ("metadata", "labels", PART_OF), label(live, PART_OF))
    return step.body


def without_held_addresses(body: Body, live: Body) -> Body:
    """While `live` exists, a dry run of its successor would find a Service's ports "already allocated"."""
    for pattern in kinds.of(live).allocated.of(live):
        body = without(body, pattern, only=list(values_at(live, pattern)).__contains__)
    return body


def is_successor(found: Body, body: Body) -> bool:
    """Whether `found` was created from `body`, by a request whose reply was lost or by a racing run."""
    return (
        not found["metadata"].get("deletionTimestamp")
        and managed_fields.only_deployer(found)
        and body["metadata"]["annotations"].items() <= (found["metadata"].get("annotations") or {}).items()
    )
