"""Check a manifest before it is sent to the API server."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kapplyx.core.errors import InputError, Problem
from kapplyx.core.model import Body, Manifest, Path, Ref, group_kind
from kapplyx.core.paths import dig, format_path, with_value, without
from kapplyx.core.values import may_hold_null, same
from kapplyx.rules import kinds
from kapplyx.rules.annotations import Finding
from kapplyx.rules.ordering.hooks import hook_of
from kapplyx.rules.unchecked import mapping
from kapplyx.yamlio.documents import UNRENDERED

NOT_AN_OBJECT = "this document is not a Kubernetes object: expected a mapping with apiVersion and kind"

_API_VERSION = re.compile(r"(?:[a-z0-9][-a-z0-9.]*/)?[a-z0-9][-a-z0-9]*", re.IGNORECASE)
_NAMESPACE = re.compile(r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?")
_DATA = (("data",), ("stringData",), ("binaryData",))
_SELECTORS = (("spec", "selector"), ("spec", "selector", "matchLabels"), ("spec", "podSelector", "matchLabels"))


ENCRYPTED = "this is encrypted with SOPS; decrypt it and pipe it in: sops --decrypt FILE | kapplyx apply -f -"

_CIPHERTEXT = re.compile(r"ENC\[AES256_GCM,data:[^,]*,iv:[^,]*,tag:[^,]*,type:\w+\]")


def is_namespace(name: str) -> bool:
    return bool(_NAMESPACE.fullmatch(name))


def check_namespace(name: str | None) -> None:
    if name is not None and not is_namespace(name):
        raise InputError(f"{name!r} is not a namespace name")


def findings(body: Any) -> list[Finding]:
    """Return the field path and message of each error in one object."""
    if encrypted := encrypted_at(body):
        return [(encrypted, ENCRYPTED)]
    if not isinstance(body, dict) or not ("kind" in body or "metadata" in body):
        return [((), NOT_AN_OBJECT)]
    kind = kinds.of({"apiVersion": str(body.get("apiVersion")), "kind": str(body.get("kind"))})
    if kind.not_an_object:
        return [((), kind.not_an_object)]
    found = [*_identity(body)]
    for path in (*_labels_and_annotations(kind), *(_DATA if kind.secret else ())):
        found += _strings(body, path)
    return found


def encrypted_at(document: Any) -> Path | None:
    """Return the field that shows SOPS to have encrypted a document, which would put ciphertext into the cluster."""
    kind = dig(document, "kind")
    if isinstance(kind, str) and "sops" in kind.lower() and not _CIPHERTEXT.fullmatch(kind):
        return None  # such as a SopsSecret, which an operator decrypts in the cluster
    if dig(document, "sops", "mac"):
        return ("sops",)
    # A template or a patch may have carried the values here without the `sops` block.
    for section in ("data", "stringData"):
        for key, value in mapping(document, section).items():
            if isinstance(value, str) and _CIPHERTEXT.fullmatch(value):
                return section, key
    return None


def with_blanks_filled(body: Body) -> tuple[Body, list[Finding]]:
    """Return a checked object with "" for each null label or annotation, and warnings about suspect nulls."""
    warnings: list[Finding] = []
    if not may_hold_null(body):
        return body, warnings
    for path in _blank_entries(body, _labels_and_annotations(kinds.of(body))):
        body = with_value(body, path, "")
        warnings.append((path, f'{format_path(path)} has no value, and is read as ""'))
    if not kinds.is_custom(group_kind(body)[0]):
        # Most nulls are harmless. These are likely an unset variable, which loses a key or selects more.
        for path in _blank_entries(body, (*_DATA, *_SELECTORS)):
            warnings.append((path, f'{format_path(path)} has no value, and is left out; write "" for an empty one'))
    return body, warnings


def _blank_entries(body: Body, paths: Iterable[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
    for path in paths:
        for key, value in mapping(body, *path).items():
            if value is None and key not in ("matchLabels", "matchExpressions"):
                yield *path, key


def _labels_and_annotations(kind: kinds.Kind) -> Iterator[tuple[str, ...]]:
    template = kind.pod_template or ()
    for depth in range(len(template) + 1):  # a CronJob has three places for metadata
        for section in ("labels", "annotations"):
            yield (*template[:depth], "metadata", section)


def _identity(body: Body) -> Iterator[Finding]:
    name_key = "generateName" if dig(body, "metadata", "generateName") and not dig(body, "metadata", "name") else "name"
    for path in (("apiVersion",), ("kind",), ("metadata", name_key), ("metadata", "namespace")):
        value, field = dig(body, *path), ".".join(path)
        if value in (None, ""):
            if path[-1] != "namespace":
                yield path, f"{field} is missing"
        elif not isinstance(value, str):
            yield path, f"{field} must be a string; quote it"
        elif "{{" in value:
            yield path, UNRENDERED
        elif path[-1] == "apiVersion" and not _API_VERSION.fullmatch(value):
            yield path, f"apiVersion {value!r} is not VERSION or GROUP/VERSION"
        elif path[-1] == "namespace" and not is_namespace(value):
            yield path, f"{value!r} is not a namespace name"
        elif value in (".", "..") or not value.isprintable() or (path[-1] == name_key and re.search("[/%]", value)):
            yield path, f"{field} {value!r} is not one path segment"


def _strings(body: Body, path: tuple[str, ...]) -> Iterator[Finding]:
    values = dig(body, *path)
    if values is not None and not isinstance(values, dict):
        yield path, f"{format_path(path)} must be a mapping"
        return
    for key, value in (values or {}).items():
        place = (*path, key)
        if not isinstance(value, str | None):
            yield place, f"{format_path(place)} must be a string; quote it"
        elif value and not value.isascii() and re.search(r"[\ud800-\udfff]", value):
            yield place, f"{format_path(place)} holds half of a surrogate pair"


def distinct(
    placed: Iterable[tuple[Ref, Manifest]], fail: Callable[[Problem], None], warn: Callable[[Problem], None]
) -> list[Manifest]:
    """Drop duplicate objects. Identical ones, which Helm charts do render, are a warning; others are an error.

    A hook may share its name with any other manifest, since each is created in its own turn.
    """
    first: dict[tuple[Ref, bool, str | None], Manifest] = {}
    for ref, manifest in placed:
        content = repr(without(manifest.body, ("metadata", "namespace"))) if hook_of(manifest.body) else None
        earlier = first.setdefault((ref, manifest.generated, content), manifest)
        if earlier is manifest:
            continue
        if same(*(without(each.body, ("metadata", "namespace")) for each in (earlier, manifest))):
            warn(Problem(f"{ref} is a copy of the one at {earlier.source}, and is ignored", manifest.source))
        else:
            fail(Problem(f"{ref} is also at {earlier.source}, with different content", manifest.source))
    return list(first.values())
