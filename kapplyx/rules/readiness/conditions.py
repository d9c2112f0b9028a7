"""Reading conditions, counts and generations from a `status`, which in a custom resource may have any shape."""

from typing import Any

from kapplyx.core.model import Body
from kapplyx.rules.unchecked import mapping, mappings, number, text


def by_type(status: Any) -> dict[str, Body]:
    """The conditions in a status, or in a part of one. Where a controller keeps a log, the newest of each type."""
    found = sorted(mappings(status, "conditions"), key=lambda each: text(each, "lastTransitionTime"))
    return {text(each, "type"): each for each in found}


def has_status(body: Body) -> bool:
    """Whether a controller has written one. A CRD may fill in an empty mapping by default, as Gloo's do."""
    return any(value != {} for value in mapping(body, "status").values())


def condition(body: Body, name: str) -> Body:
    return by_type(body.get("status")).get(name, {})


def is_true(found: Body) -> bool:
    return str(found.get("status")).lower() == "true"


def is_false(found: Body) -> bool:
    return str(found.get("status")).lower() == "false"


def holds(body: Body, name: str) -> bool:
    return is_true(condition(body, name))


def generation(body: Body) -> int:
    return number(body, "metadata", "generation") or 0


def is_stale(found: Body, body: Body) -> bool:
    """Whether a condition says that it is about an earlier generation. Zero is how Go writes that it does not say."""
    return 0 < (number(found, "observedGeneration") or 0) < generation(body)


def is_current(found: Body, body: Body) -> bool:
    """Whether a condition says that it is about this generation."""
    return 0 < generation(body) <= (number(found, "observedGeneration") or 0)


def explain(found: Body, otherwise: str) -> str:
    return ": ".join(str(found[key]) for key in ("reason", "message") if found.get(key)) or otherwise


def describe(found: Body) -> str:
    """Describe a condition, as in `Accepted is False: NoMatchingParent`."""
    state, why = f"{found.get('type')} is {found.get('status') or 'Unknown'}", explain(found, "")
    return f"{state}: {why}" if why else state
