"""Keep the requests and limits of a Pod that was resized in place. The server refuses any update that changes them."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from kapplyx.core.items import identify
from kapplyx.core.model import DIGEST, Body, KeptField, Path
from kapplyx.core.paths import annotation, format_path
from kapplyx.rules import kinds
from kapplyx.rules.fields.quantities import canonical
from kapplyx.rules.unchecked import mapping, mappings, text

MARK = "/"
"""What comes before each fingerprint, in the annotation that starts with the digest of the field paths."""


def with_live_sizes(body: Body, live: Body) -> tuple[Body, list[KeptField]]:
    """`body` with the values that were written through the `resize` subresource, and those of them that differ.

    A value that the manifest has changed since our last write is left in, so that the server refuses it.
    """
    written = (annotation(live, DIGEST) or "").split(MARK)[1:]
    changed = {keys for keys, mark in _fingerprints(body) if mark not in written} if written else set()
    kept = []
    for entry in mappings(live, "metadata", "managedFields"):
        for keys, path, value in _values(mapping(entry, "fieldsV1"), live) if _is_resize(entry) else ():
            if keys not in changed and (taken := _with(body, keys, value)) != body:
                body = taken
                kept.append(KeptField(path, entry.get("manager")))
    return body, kept


def warning(manifest: Body, live: Body, kept: list[KeptField]) -> list[str]:
    """Say which of the manifest's values are not applied for that reason."""
    if not (fields := [format_path(each.path) for each in with_live_sizes(manifest, live)[1] if each in kept]):
        return []
    remedy = "To have the manifest's values, resize it again, or use --exact --recreate"
    return [f"it was resized in place, so it keeps its {', '.join(fields)}. {remedy}"]


def fingerprints(manifest: Body) -> str:
    """A short hash of each of a Pod's requests and limits. After a resize, nothing else shows what we had asked for."""
    return "".join(sorted(MARK + mark for _, mark in _fingerprints(manifest)))


def _fingerprints(body: Body) -> Iterator[tuple[tuple[str, ...], str]]:
    if kinds.of(body).pod_template != ():
        return
    holders: dict[tuple[str, ...], Body] = {("spec",): mapping(body, "spec")}
    for field in ("containers", "initContainers"):
        holders |= {("spec", field, text(each, "name")): each for each in mappings(body, "spec", field)}
    for where, holder in holders.items():
        for section in ("requests", "limits"):
            for name, value in mapping(holder, "resources", section).items():
                keys = (*where, "resources", section, str(name))
                yield keys, hashlib.sha256(f"{'.'.join(keys)}={canonical(value)}".encode()).hexdigest()[:8]


def _is_resize(entry: Body) -> bool:
    return entry.get("subresource") == "resize"


def _values(
    fields: Body, live: Any, keys: tuple[str, ...] = (), path: Path = ()
) -> Iterator[tuple[tuple[str, ...], Path, Any]]:
    """Each value that a field set owns, with the keys and containers' names that lead to it."""
    for step, inside in fields.items():
        if step.startswith("k:") and isinstance(live, list):
            name = json.loads(step[2:]).get("name")
            for item in (item for item in identify(live, path[-1]) if live[item].get("name") == name):
                yield from _values(inside, live[item], (*keys, name), (*path, item))
        elif step.startswith("f:") and isinstance(live, dict) and (key := step[2:]) in live:
            if inside:
                yield from _values(inside, live[key], (*keys, key), (*path, key))
            else:
                yield (*keys, key), (*path, key), live[key]


def _with(wanted: Any, keys: tuple[str, ...], value: Any) -> Any:
    if not keys:
        return wanted if canonical(wanted) == value else value
    if isinstance(wanted, list):
        return [_with(item, keys[1:], value) if item.get("name") == keys[0] else item for item in wanted]
    return {**(wanted or {}), keys[0]: _with((wanted or {}).get(keys[0]), keys[1:], value)}
