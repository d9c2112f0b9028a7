"""Look for a sign in a custom object. Signs are the short texts of which the rows of readiness rules are made.

| Sign | Means |
|---|---|
| `Ready`, `Ready=False`, `Ready=False:Cordoned` | A condition is true, or has this status, and this reason or message |
| `status.phase=Ready`, `status.phase!=Ready` | A field has this value, or has not. A missing field is empty |
| `status.error` | A field is neither empty, false nor zero |
| `status.ready>=spec.size` | A count has reached another. A missing count is zero |
| `example.com/paused=true` | As for a field, but for an annotation |

`*` stands for any text in a condition's type or in a value, and for each item in a path. `|` separates values, whose
case does not matter. A `?` after the type or path says that it may be missing.
"""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from kapplyx.core.model import Body
from kapplyx.core.paths import dig
from kapplyx.rules.readiness.conditions import by_type, describe, is_stale
from kapplyx.rules.readiness.status import UNSEEN, Readiness, waiting
from kapplyx.rules.unchecked import number, text

_SIGN = re.compile(r"(?P<subject>[\w.*/-]+)(?P<optional>\?)?(?P<test>[!>]?=)?(?P<value>[^:]*):?(?P<reason>.*)")
# The fields that may explain the state that is beside them.
_WHY = ("message", "phaseReason", "reason", "error", "lastMessage", "healthMessage", "appliedMessage", "statusMessage")


class _Seen(NamedTuple):
    matches: bool
    detail: str
    is_stale: bool = False


def missing(sign: str, body: Body) -> Readiness | None:
    """Return "waiting" unless everything that the sign names matches it, for this generation."""
    unmet = (each for each in _look(sign, body) if each.is_stale or not each.matches)
    return next((UNSEEN if each.is_stale else waiting(each.detail) for each in unmet), None)


def shown(sign: str, body: Body) -> str | None:
    """Describe what matches the sign, if anything does. Signs that ` & ` joins must all show, and the last is told."""
    detail = None
    for part in sign.split(" & "):
        if not (
            detail := next((each.detail for each in _look(part, body) if each.matches and not each.is_stale), None)
        ):
            break
    return detail


def _look(sign: str, body: Body) -> Iterator[_Seen]:
    parts = _SIGN.fullmatch(sign)
    assert parts, sign
    subject, optional, test, wanted, reason = parts.groups()
    if "." not in subject:
        found = [each for name, each in by_type(body.get("status")).items() if fnmatchcase(name, subject)]
        for each in found:
            is_why = not reason or any(_is_one_of(each.get(key), reason) for key in ("reason", "message"))
            matches = is_why and _is_one_of(each.get("status"), wanted or "True")
            yield _Seen(matches, describe(each), is_stale(each, body))
        if not found and not optional:
            yield _Seen(False, f"no {subject} condition yet")
        return
    path = ["metadata", "annotations", subject] if "/" in subject else subject.split(".")
    for where, holder in _holders(body, path[:-1]):
        value = dig(holder, path[-1])
        if test == ">=":
            count, goal = number(value) or 0, number(body, *wanted.split(".")) or 0
            matches, detail = count >= goal, f"{path[-1]} is {count} of {goal}"
        else:
            matches = _is_one_of(value, wanted) == (test == "=") if test else bool(value)
            detail = report(holder, path[-1], where.removeprefix("status."))
        yield _Seen(matches or bool(optional and value in (None, "")), detail)


def _holders(value: Any, path: Sequence[str], where: str = "") -> Iterator[tuple[str, Any]]:
    """Yield what is at the path, with the way to it."""
    if not path:
        yield where, value
    elif path[0] != "*":
        yield from _holders(dig(value, path[0]), path[1:], f"{where}{path[0]}.")
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _holders(item, path[1:], f"{where[:-1]}[{key}].")


def _is_one_of(value: object, wanted: str) -> bool:
    written = "" if value in (None, [], {}) else str(value).lower()
    return any(fnmatchcase(written, each) for each in wanted.lower().split("|"))


def report(holder: Any, field: str, where: str = "") -> str:
    """Describe a field with the explanation that is beside it, as in `phase is Failed: no disk`."""
    value = dig(holder, field)
    value = ", ".join(map(str, value)) if isinstance(value, list) else value
    why = next(filter(None, (text(holder, key) for key in _WHY if key != field)), "")
    return ": ".join(
        filter(None, (f"no {where}{field} yet" if value in (None, "") else f"{where}{field} is {value}", why))
    )
