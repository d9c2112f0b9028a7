"""Work out what the server would store for a body, from its kind's OpenAPI schema and the table of defaults.

Whatever is not understood stays as the manifest has it, and so shows as a change.
"""

import base64
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

from kapplyx import compare
from kapplyx.core.items import aligned
from kapplyx.core.model import Body, Path, group_kind
from kapplyx.core.paths import format_path, matches
from kapplyx.rules import kinds
from kapplyx.rules.fields import quantities
from kapplyx.rules.fields.normalize import digest_of
from kapplyx.rules.kinds.defaults import STRUCTS, Struct

_MALFORMED = (AttributeError, KeyError, TypeError, ValueError)
"""What a default that depends on other fields raises if those are not valid. Nothing has checked them."""
_SET_BY_SERVER = ("creationTimestamp", "generation")
_UNCHANGING = ("self==oldSelf", "oldSelf==self")
_PLAIN = Struct()


class Schema(NamedTuple):
    root: Body
    named: Mapping[str, Body]
    """What a `$ref` may refer to."""


def as_stored(body: Body, live: Body | None, schema: Schema | None, *, drop_unknown: bool = False) -> Body:
    """`body` after a PUT onto `live`, or after a POST if that is None."""
    if schema:
        typed = not kinds.is_custom(group_kind(body)[0])
        body = _Decoder(schema.named, drop_unknown).value(body, schema.root, typed=typed)
        with suppress(*_MALFORMED):
            kinds.of(body).completion(body, live or {})
    if not live:
        return body
    if schema and typed:
        _restore_nulls(body, live)
    own = {key: live["metadata"][key] for key in _SET_BY_SERVER if key in live["metadata"]}
    return {**body, "metadata": {**body["metadata"], **own}}


def frozen_fields(live: Body, stored: Body, schema: Schema) -> list[str]:
    """The immutable fields in which the two differ."""
    immutable = kinds.of(live).immutable.of(live)
    # With the same field paths as last time, what seems to go is something that admission adds.
    dropped_nothing = digest_of(live) == digest_of(stored)
    found = []
    for change in compare.differences(live, stored):
        path, op = change.path, change.op
        if op != "remove" or not dropped_nothing:
            found += [
                path[: len(each)] for each in immutable if len(each) <= len(path) and all(map(matches, each, path))
            ]
        if fixed := _fixed_by_rule(path if op == "change" else path[:-1], schema.root):
            found.append(fixed)
    return list(dict.fromkeys(map(format_path, found)))


def _fixed_by_rule(path: Path, node: Body) -> Path | None:
    """Return the start of `path` that a CRD's rule `self == oldSelf` makes immutable, or None."""
    for depth, step in enumerate(path, 1):
        node = node.get("properties", {}).get(step, {})
        if any("".join(each["rule"].split()) in _UNCHANGING for each in node.get("x-kubernetes-validations", ())):
            return path[:depth]
    return None


def _restore_nulls(value: Any, live: Any, field: str = "") -> None:
    """Copy the nulls of `live` into `value`, since the server returns some empty lists and times as null."""
    if isinstance(value, dict) and isinstance(live, dict):
        for key, item in live.items():
            if item is None:
                value.setdefault(key, None)
            else:
                _restore_nulls(value.get(key), item, key)
    elif isinstance(value, list) and isinstance(live, list) and value != live:
        for was, now in aligned(live, value, field):
            if was is not None and now is not None:
                _restore_nulls(value[now], live[was])


class _Decoder:
    """Deep-copies a value as the server decodes it. A `typed` value is a Go struct there, and the rest plain JSON."""

    def __init__(self, named: Mapping[str, Body], drop_unknown: bool) -> None:
        self._named = named
        self._drop_unknown = drop_unknown

    def value(self, value: Any, node: Body, *, typed: bool, in_map: bool = False) -> Any:
        name, node = self._resolve(node)
        typed = typed or bool(name)
        if name == "Quantity":
            return quantities.canonical(value, 3 if in_map else 9)
        if name.startswith("JSONSchemaPropsOr") and isinstance(value, dict):  # published with no fields
            whole = next(key for key in self._named if key.endswith(".JSONSchemaProps"))
            return self.value(value, {"$ref": whole}, typed=True)
        if isinstance(value, list):
            return [self.value(item, node.get("items", {}), typed=typed) for item in value]
        if isinstance(value, dict):
            return self._mapping(value, node, STRUCTS.get(name, _PLAIN), typed=typed)
        if typed and node.get("format") == "byte" and isinstance(value, str):
            with suppress(ValueError):
                return base64.b64encode(base64.b64decode("".join(value.splitlines()), validate=True)).decode()
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def _mapping(self, value: Body, node: Body, struct: Struct, *, typed: bool) -> Body:
        fields, entries = node.get("properties", {}), node.get("additionalProperties")
        closed = fields and not entries and not node.get("x-kubernetes-preserve-unknown-fields")
        omitted = struct.omits.split()
        result = {}
        for key, item in value.items():
            field = fields.get(key, entries if isinstance(entries, dict) else None)
            if field is None:
                if not (closed and self._drop_unknown):
                    result[key] = self.value(item, {}, typed=False)
            elif item is None:
                if field.get("nullable"):
                    result[key] = None
            elif item or not (key in omitted or (typed and key in fields and _is_collection(field, item))):
                result[key] = self.value(item, field, typed=typed, in_map=key not in fields)
        for key, field in fields.items():
            if key not in result and (default := self._default(key, field, struct, typed=typed)) is not None:
                result[key] = self.value(deepcopy(default), field, typed=typed)
        with suppress(*_MALFORMED):
            struct.then(result)
        return result

    def _default(self, key: str, field: Body, struct: Struct, *, typed: bool) -> Any:
        if key in struct.defaults:
            return struct.defaults[key]
        default = field.get("default")
        if typed and default == {} and "properties" not in self._resolve(field)[1]:
            return None  # older releases say this of times and quantities
        return None if typed and (key, default) == ("name", "") else default

    def _resolve(self, node: Body) -> tuple[str, Body]:
        """The struct's short name, if it is one of Kubernetes' own, and its schema."""
        reference = node.get("$ref") or (node.get("allOf") or [{}])[0].get("$ref")
        if not reference:
            return "", node
        name = reference.rpartition("/")[2]
        return name.rpartition(".")[2] if name.startswith("io.k8s.") else "", self._named.get(name, {})


def _is_collection(field: Body, empty: Any) -> bool:
    """Whether an empty value is a list, map or byte string, which the server drops. It stores an empty struct."""
    if empty == "":
        return field.get("format") == "byte"
    return (empty == [] and field.get("type") == "array") or (empty == {} and "additionalProperties" in field)
