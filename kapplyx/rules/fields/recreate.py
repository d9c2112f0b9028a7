"""Deleting an object in order to create it again: when that is allowed, and what the new one is."""

from collections.abc import Iterable, Sequence
from functools import reduce

from kapplyx import compare
from kapplyx.core.errors import ApiError, Failure, Invalid
from kapplyx.core.model import PART_OF, Body, FieldChange, KeptField
from kapplyx.core.paths import annotation, is_terminating, label, owner_uids, values_at, with_value, without
from kapplyx.core.plan import Step
from kapplyx.rules import kinds, server_errors
from kapplyx.rules.fields import managed_fields, merge
from kapplyx.rules.fields.normalize import without_server_fields

CONSENT = "kapplyx/recreate"
_ANNOTATE = f'annotate it {CONSENT}: "true"'


def frozen_fields(step: Step, live: Body, refusal: ApiError | None = None) -> list[str]:
    """Return the changed fields that are immutable, whether the server refuses the update or ignores them."""
    if refusal and (fields := server_errors.frozen_fields(refusal, step.body, live)):
        return fields
    row = kinds.of(live)
    sticky = row.sticky(step.body, live) and row.sticky(successor(step, live)[0], live)
    return [sticky] if sticky else []


def is_an_option(step: Step, live: Body, refusal: ApiError) -> bool:
    """Whether recreating could get past the refusal. It is never used to get round an admission policy."""
    asked = step.policy.recreate and server_errors.refused_fields(refusal)
    return bool(asked or frozen_fields(step, live, refusal))


def check_allowed(
    step: Step, live: Body, refusal: ApiError | None, claims: Sequence[str], *, quote_refusal: bool, keeps_pods: bool
) -> None:
    """Raise unless the user has allowed deleting `live`, which owns the PersistentVolumeClaims named in `claims`."""
    said = f". The server said: {refusal}" if refusal and quote_refusal else ""
    if reason := step.policy.why_not_recreated(live):
        what = ", ".join(frozen_fields(step, live, refusal)) or "it"
        raise Failure(f"{what} cannot be changed in place, and {reason}{said}")
    if keeps_pods:
        if not step.policy.recreate:
            remedy = "use --recreate to grow its claims and replace it, which deletes no Pod or claim"
            raise Failure(f"spec.volumeClaimTemplates cannot be changed in place; {remedy}{said}")
        return
    consented = "true" in (annotation(step.body, CONSENT), annotation(live, CONSENT))
    if consented and step.policy.recreate:
        return
    if not (frozen := frozen_fields(step, live, refusal)):
        raise Failure(
            f"{refusal}. --recreate deletes only for a field that the server calls immutable; "
            f"to delete it all the same, {_ANNOTATE}"
        )
    problem = f"{', '.join(frozen)} cannot be changed"
    if not consented and (loss := _data_loss(live, claims)):
        raise Failure(f"{problem}, and {loss}; to allow that, {_ANNOTATE} and use --recreate{said}")
    if not step.policy.recreate:
        raise Failure(f"{problem}; use --recreate to delete it and create it again{said}")


def _data_loss(live: Body, claims: Sequence[str]) -> str | None:
    row = kinds.of(live)
    if row.holds_data:
        return f"deleting a {live['kind']} loses what it holds"
    named = f" {', '.join(claims[:3])}{' and more' * (len(claims) > 3)}" if claims else ""
    if setting := row.deletes_claims(live):
        return f"with {setting}, deleting it deletes its claims{named}"
    return f"deleting it deletes its claims{named}" if claims and not row.scratch_claims else None


def owned_by(live: Body, objects: Iterable[Body]) -> list[str]:
    """Return the names of the `objects` that `live` owns, which the garbage collector may delete after it."""
    return [each["metadata"]["name"] for each in objects if live["metadata"]["uid"] in owner_uids(each)]


def refused_as_new(refusal: ApiError | None, verdict: Failure) -> Failure:
    """Return the error for an object whose update got `refusal`, and whose dry-run create got `verdict`."""
    if not refusal:
        return Failure(f"--recreate cannot help, since a new one is refused: {verdict}")
    if not isinstance(verdict, Invalid):
        return Failure(f"{refusal} (--recreate cannot help, since a new one is refused: {verdict})")
    if verdict.causes and all(cause in refusal.causes for cause in verdict.causes):
        return refusal
    return Invalid(verdict.status, f"{refusal} (a new one is refused too: {verdict})")


def successor(step: Step, live: Body) -> tuple[Body, list[KeptField]]:
    """The object to create in place of `live`, and what it takes along: its replicas, its set, and what --keep names.

    What was true only of the old object stays behind, apart from addresses, which come free when it goes.
    """
    row = kinds.of(live)
    behind = [path for path in row.export_residue.of(live) if path not in row.allocated.of(live)]
    source = reduce(without, (*behind, *merge.MEMBERSHIP), live)
    claims = managed_fields.claims(live, step.body, step.policy.ignore)
    body, kept = merge.with_fields(step.body, source, claims, (*merge.REPLICAS, *step.policy.keep))
    if not label(step.body, PART_OF) and managed_fields.owns_membership(live):
        body = with_value(body, ("metadata", "labels", PART_OF), label(live, PART_OF))
    return body, kept


def changes(live: Body, body: Body, defaulted: Body | None) -> tuple[FieldChange, ...]:
    """Return what recreating `live` from `body` changes or loses. `defaulted` is `body` with defaults, if known.

    Without `defaulted`, a field that is lost cannot be told from a default that comes back.
    """
    row = kinds.of(live)
    old = reduce(without, row.always_kept.of(live), without_server_fields(live))
    found = compare.differences(old, body)
    if defaulted is None:
        return tuple(found)
    # A dry run makes up addresses, which could be the old ones by chance.
    made_up = (*row.always_kept.of(defaulted), *row.allocated.of(live))
    real = compare.differences(old, reduce(without, made_up, defaulted))
    strictly, loosely = compare.touching(real), compare.touching(real, loosely=True)
    return tuple(change for change in found if (strictly if change.op == "remove" else loosely)(change.path))


def without_held_addresses(body: Body, live: Body) -> Body:
    """Drop the ports and addresses that `live` still holds, which a dry-run create would find "already allocated"."""
    for pattern in kinds.of(live).allocated.of(live):
        body = without(body, pattern, only=list(values_at(live, pattern)).__contains__)
    return body


def is_successor(found: Body, body: Body) -> bool:
    """Whether `found` was created from `body`, by a request whose reply was lost or by a racing run."""
    return (
        not is_terminating(found)
        and managed_fields.only_deployer(found)
        and body["metadata"]["annotations"].items() <= (found["metadata"].get("annotations") or {}).items()
    )
