"""Whether one object of the input may lead to another that is not in it, as a Job or a Certificate leads to a Secret.

No manifest says what a program will create. But the program has to be told the name, so the name is the evidence.
"""

import re
from collections.abc import Iterator
from typing import Any

from kapplyx.core.model import Body, Ref
from kapplyx.rules import kinds
from kapplyx.rules.preflight.pod_template import claim_prefixes, containers, requirements, template
from kapplyx.rules.unchecked import mapping, mappings

# These hold the names of applications, which many an object shares.
_LABELS = re.compile("labels|selector", re.IGNORECASE)


def may_create(provider: Body, wanted: Ref) -> bool:
    ref = Ref.of(provider)
    if kinds.of(ref).pod_template is not None:
        return _creates_claim(provider, wanted) or _is_told_of(provider, wanted)
    if kinds.is_custom(ref.group):
        if wanted.name in _values({key: value for key, value in provider.items() if key != "metadata"}):
            return ref.namespace in ("", wanted.namespace) or wanted.namespace in _values(provider)
        # Operators name a Secret after its resource: `db`, `db-app`, `owner.db.credentials`.
        is_named_after = re.search(rf"(?:^|[-.]){re.escape(ref.name)}(?:$|[-.])", wanted.name)
        return bool(kinds.of(wanted).secret and ref.namespace == wanted.namespace and is_named_after)
    annotations = mapping(provider, "metadata", "annotations")
    return (
        kinds.of(wanted).secret
        and ref.namespace == wanted.namespace
        and any("secret" in key.lower() and value == wanted.name for key, value in annotations.items())
    )


def _creates_claim(workload: Body, wanted: Ref) -> bool:
    return (
        wanted.group_kind == kinds.CLAIM
        and Ref.of(workload).namespace == wanted.namespace
        and any(re.fullmatch(rf"{re.escape(each)}\d+", wanted.name) for each in claim_prefixes(workload).values())
    )


def _is_told_of(workload: Body, wanted: Ref) -> bool:
    """Whether the workload has the name in its command or environment, may use the API, and can start without it."""
    namespace, spec = Ref.of(workload).namespace, mapping(template(workload), "spec")
    if not (kinds.of(workload).runs_to_completion or spec.get("serviceAccountName") or spec.get("serviceAccount")):
        return False
    told = [
        [each.get("command"), each.get("args"), [variable.get("value") for variable in mappings(each, "env")]]
        for each in containers(spec)
    ]
    words = {word for text in _values(told) for word in re.findall(r"[\w.-]+", text)}
    return (
        wanted.name in words
        and (namespace == wanted.namespace or wanted.namespace in words)
        and all(each.ref != wanted for each in requirements(workload, namespace))
    )


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not _LABELS.search(str(key)):
                yield from _values(item)
