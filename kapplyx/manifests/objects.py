"""Convert the models of `kubernetes.client` that a program passes to the Python API into dicts."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from kapplyx.core.model import Body, Resource
from kapplyx.rules import kinds

_MODEL = re.compile(r"(?:[A-Z][a-z]+)?(V\d+(?:(?:alpha|beta)\d+)?)(\w+)")


def as_body(given: Any, served: Callable[[], Sequence[Resource]]) -> Any:
    """Convert a model to a dict, inferring apiVersion and kind from its class. Other values pass unchanged."""
    named = _MODEL.fullmatch(type(given).__name__)
    if not named or not type(given).__module__.startswith("kubernetes."):
        return given
    from kubernetes.client import ApiClient  # whoever has a model has imported it already

    body: Body = ApiClient().sanitize_for_serialization(given)  # type: ignore[no-untyped-call]
    body.setdefault("kind", named[2])
    if "apiVersion" not in body:
        wanted = named[1].lower(), body["kind"]
        found = [each for each in served() if (each.version, each.kind) == wanted and not kinds.is_custom(each.group)]
        body |= {"apiVersion": found[0].api_version} if len(found) == 1 else {}
    return body
