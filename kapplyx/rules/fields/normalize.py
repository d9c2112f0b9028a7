"""Turn a manifest into what is sent: less what the server wrote, plus the digest of its field paths."""

import base64
import hashlib
import json
import operator
from typing import Any

from kapplyx.core.model import DIGEST, LAST_APPLIED, PART_OF, Body, group_kind
from kapplyx.core.paths import Pattern, annotation, dig, patterns, with_value, without
from kapplyx.core.values import may_hold_null
from kapplyx.rules import kinds
from kapplyx.rules.fields import resized

SERVER_METADATA = frozenset(
    {
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "generation",
        "managedFields",
        "resourceVersion",
        "selfLink",
        "uid",
    }
)

# Records that a manifest has only because it was copied from a cluster.
_RECORDS = (
    ("annotations", DIGEST),
    ("annotations", LAST_APPLIED),
    ("annotations", "deployment.kubernetes.io/revision"),  # an old one never converges
    ("annotations", "deprecated.daemonset.template.generation"),
    ("labels", PART_OF),  # membership comes from --set alone, or a copy could be pruned
)

_BLANKS = (None, "", "Cg==")  # the last is kubebuilder's
_STALE_OWNERS = patterns("metadata.ownerReferences")  # the garbage collector would delete a copy that kept them


def prepare(manifest: Body, keep: tuple[Pattern, ...] = ()) -> tuple[Body, tuple[Pattern, ...]]:
    """The body to send, and the paths at which the live object's values are to be kept."""
    kind, metadata = kinds.of(manifest), manifest["metadata"]
    exported = metadata.get("uid") or metadata.get("resourceVersion")
    residue = _STALE_OWNERS + kind.export_residue.of(manifest) if exported else ()
    body = without_server_fields(manifest)
    for section, key in _RECORDS:
        if dig(body["metadata"], section, key) is not None:
            body = without(body, ("metadata", section, key))
    for pattern in residue + kind.computed.of(manifest):
        body = without(body, pattern)
    for pattern in kind.placeholders.of(manifest):
        body = without(body, pattern, only=_BLANKS.__contains__)
    if kind.secret:
        body = fold_string_data(body)
    keep = (*keep, *residue)
    return with_value(body, ("metadata", "annotations", DIGEST), digest(body, keep) + resized.fingerprints(body)), keep


def with_new_digest(body: Body, keep: tuple[Pattern, ...]) -> Body:
    """For a body that has gained or lost fields since `prepare`."""
    path = ("metadata", "annotations", DIGEST)
    stated = without(without(body, path), ("metadata", "labels", PART_OF))
    return with_value(body, path, digest(stated, keep) + resized.fingerprints(body))


def digest_of(body: Body) -> str | None:
    """The digest of field paths with which an object is annotated, less the fingerprints that follow it in a Pod."""
    found = annotation(body, DIGEST)
    return found and found.partition(resized.MARK)[0]


def without_nulls(manifest: Body) -> Body:
    """Drop null fields, as `kubectl apply` does. The server would store a null map entry as "" or "0".

    A custom resource keeps its nulls. The server drops them by its schema, except where they mean something: in a
    nullable field, or in free-form values such as a Helm release's.
    """
    if kinds.is_custom(group_kind(manifest)[0]) or not may_hold_null(manifest):
        return manifest
    body: Body = _drop_nulls(manifest)
    return body


def _drop_nulls(value: Any, under: tuple[str, str] = ("", "")) -> Any:
    """Drop nulls at any depth, sharing what holds none. `under` is the last two keys of the path to `value`."""
    if isinstance(value, list):
        items = [_drop_nulls(item) for item in value]
        return value if all(map(operator.is_, items, value)) else items
    if not isinstance(value, dict):
        return value
    remains = {}
    for key, item in value.items():
        if item is not None:
            remains[key] = item if type(item) is str else _drop_nulls(item, (under[1], key))
        elif under in (("metadata", "labels"), ("metadata", "annotations")):
            remains[key] = ""
    return value if len(remains) == len(value) and all(map(operator.is_, remains.values(), value.values())) else remains


def without_server_fields(body: Body) -> Body:
    remains = {key: value for key, value in body.items() if key != "status"}
    remains["metadata"] = {key: value for key, value in body["metadata"].items() if key not in SERVER_METADATA}
    return remains


def digest(body: Body, keep: tuple[Pattern, ...] = ()) -> str:
    """Hash the body's field paths, to tell when one is added or dropped. No values go in, so no Secret leaks.

    The kept paths count too: what `--keep` spared must go once the flag does.
    """
    lines = sorted(_leaf_paths(body, "", [])) + sorted(json.dumps(pattern) for pattern in keep)
    return "v1:" + hashlib.sha256("\n".join(lines).encode()).hexdigest()[:32]


def _leaf_paths(value: Any, path: str, found: list[str]) -> list[str]:
    for step, item in value.items() if type(value) is dict else enumerate(value):
        if item and type(item) in (dict, list):
            _leaf_paths(item, f"{path}\0{step}", found)
        else:
            found.append(f"{path}\0{step}")
    return found


def fold_string_data(secret: Body) -> Body:
    """Move a Secret's `stringData` into `data`. The server never returns it, so it could not be compared."""
    plain = secret.get("stringData") or {}
    folded = {key: value for key, value in secret.items() if key != "stringData"}
    if plain:
        encoded = {key: base64.b64encode((value or "").encode()).decode() for key, value in plain.items()}
        folded["data"] = {**(secret.get("data") or {}), **encoded}
    return folded
