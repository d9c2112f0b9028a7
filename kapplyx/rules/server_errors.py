"""Interpret the server's refusals: which field is meant, and whether a missing dependency is the cause."""

import re
from collections.abc import Iterable

from kapplyx.core.errors import ApiError, Conflict, Denied, Failure, Forbidden, Invalid, NotFound
from kapplyx.core.model import Body, Ref, group_kind
from kapplyx.core.paths import dig
from kapplyx.core.values import is_subset
from kapplyx.rules.kinds import CRD, is_custom

LONGEST = 1000

# Go's dump of a whole struct, which some messages give as the "invalid value".
_DUMP = re.compile(r"(Invalid value: )(?:&?[\w.\[\]*]*\{.{80,}?\}|\[.{80,}?\])(?=: [a-zA-Z`])", re.DOTALL)
# Admission that waits for a controller to catch up with a namespace or quota made a moment ago.
_CATCHING_UP = re.compile(r'serviceaccount "default" not found|status unknown for quota')
# How the server, and the authors of CRDs, say that a field can never change. "Can only grow" does not say that.
_IMMUTABLE = re.compile(
    r"immutable|updates to .* are forbidden|updates may not|self ?== ?oldSelf|oldSelf ?== ?self"
    r"|(?:can ?not|can't|may not|must not) (?:be )?(?:change|modif|update)",
    re.IGNORECASE,
)
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_SUBJECT = re.compile(rf"^\S+ {_QUOTED.pattern} is (?:forbidden|invalid): ")
_NO_PATH = "<nil>"  # the field of a CRD's rule about the whole object


def shorten(message: str) -> str:
    message = _DUMP.sub(r"\1{...}", message)
    return message if len(message) <= LONGEST else f"{message[: LONGEST - 200]} ... {message[-200:]}"


def without_subject(refusal: ApiError) -> str:
    """Return the message without the object's name, so that it is the same for all that lack one right."""
    return _SUBJECT.sub("", str(refusal))


def may_exist(refusal: ApiError) -> bool:
    """Whether a refused POST may have been of an object that exists, which does not always get 409.

    A full quota or no `create` verb gives 403, a fixed nodePort or clusterIP 422, and a fixed healthCheckNodePort 500.
    Admission, too, comes before the check of the name.
    """
    return isinstance(refusal, Conflict | Denied | Forbidden | Invalid) or refusal.status == 500


def is_early(error: Failure | None) -> bool:
    """Whether admission is only waiting for a controller, so that the same request will succeed in a moment."""
    return isinstance(error, Forbidden) and bool(_CATCHING_UP.search(str(error)))


def blamed(error: Failure | None, needs: Iterable[Ref]) -> Ref | None:
    """Return the one of `needs`, the new or changed dependencies, that the server may not have seen when it refused."""
    if not isinstance(error, ApiError):
        return None
    for ref in needs:
        if ref.group_kind == CRD:
            if (
                error.status in (400, 404, 422)
                and not isinstance(error, Denied)
                and not str(error).startswith("namespaces ")
            ):
                return ref
        elif isinstance(error, Denied | Forbidden | NotFound) and re.search(
            rf'"{re.escape(ref.name)}" not found|with name {re.escape(ref.name)} was found', str(error)
        ):
            return ref
    return None


def refused_fields(refusal: ApiError) -> list[str]:
    """The fields that failed validation. An admission policy names none."""
    return [cause["field"] for cause in refusal.causes if cause.get("field")]


def frozen_fields(refusal: ApiError, manifest: Body, live: Body) -> list[str]:
    """The fields of a refused update that the server calls immutable."""
    fields: list[str] = []
    for cause in refusal.causes:
        field, reason = cause.get("field", ""), cause.get("message", "").partition("\n")[0]
        if not field or not _IMMUTABLE.search(_QUOTED.sub("", reason)):
            continue
        if field == "spec" and not is_custom(group_kind(live)[0]):
            # All of a Pod's, PVC's or StatefulSet's spec is refused at once, with the exceptions named.
            stated = manifest.get("spec") or {}
            differing = [key for key in stated if not is_subset(stated[key], dig(live, "spec", key))]
            fields += [f"spec.{key}" for key in differing if f"'{key}'" not in reason] or [field]
        else:
            fields.append({_NO_PATH: "a field", "spec": "a field of spec"}.get(field, field))
    return list(dict.fromkeys(fields))
