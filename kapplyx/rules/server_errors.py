"""Read the server's refusals: which field it means, and whether a missing neighbour is the cause."""

import re
from collections.abc import Iterable

from kapplyx.compare import is_subset
from kapplyx.core.errors import ApiError, Conflict, Failure, Forbidden, Invalid, NotFound
from kapplyx.core.model import Body, Ref
from kapplyx.rules.kinds import CRD

LONGEST = 1000

# Go's dump of a whole struct, which some messages give as the "invalid value".
_DUMP = re.compile(r"(Invalid value: )(?:&?[\w.\[\]*]*\{.{80,}?\}|\[.{80,}?\])(?=: [a-zA-Z`])", re.DOTALL)
# Admission that waits for a controller to catch up with a namespace or quota made a moment ago.
_CATCHING_UP = re.compile(r'serviceaccount "default" not found|status unknown for quota')


def shorten(message: str) -> str:
    message = _DUMP.sub(r"\1{...}", message)
    return message if len(message) <= LONGEST else f"{message[: LONGEST - 200]} ... {message[-200:]}"


def may_exist(refusal: ApiError) -> bool:
    """A POST of an existing object does not always get 409.

    A full quota or no `create` verb gives 403, a fixed nodePort or clusterIP 422, and a fixed healthCheckNodePort 500.
    """
    return isinstance(refusal, Conflict | Forbidden | Invalid) or refusal.status == 500


def is_early(error: Failure | None) -> bool:
    """Whether the same request will do in a moment."""
    return isinstance(error, Forbidden) and bool(_CATCHING_UP.search(str(error)))


def blamed(error: Failure | None, needs: Iterable[Ref]) -> Ref | None:
    """The one of `needs`, all new or changed, that the server may not have seen when it refused."""
    if not isinstance(error, ApiError):
        return None
    for ref in needs:
        if ref.group_kind == CRD:
            if error.status in (400, 404, 422) and not str(error).startswith("namespaces "):
                return ref
        elif isinstance(error, Forbidden | NotFound) and re.search(
            rf'"{re.escape(ref.name)}" not found|with name {re.escape(ref.name)} was found', str(error)
        ):
            return ref
    return None


def frozen_fields(refusal: ApiError, manifest: Body, live: Body) -> list[str]:
    """The fields that a refused update may not change."""
    fields: list[str] = []
    for cause in refusal.causes:
        field = cause.get("field", "")
        if field == "spec":
            # All of a Pod's, PVC's or StatefulSet's spec is refused at once, with the exceptions named.
            excepted = cause.get("message", "").partition("\n")[0]
            stated = manifest.get("spec") or {}
            differing = [key for key in stated if not is_subset(stated[key], live["spec"].get(key))]
            fields += [f"spec.{key}" for key in differing if f"'{key}'" not in excepted] or [field]
        elif field:
            fields.append(field)
    return list(dict.fromkeys(fields)) or ["a field"]
