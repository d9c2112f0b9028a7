"""Which fields of its objects a change to a CRD's schema drops. The server removes those without a word."""

from collections.abc import Iterator
from typing import Any

from kapplyx.core.items import Item
from kapplyx.core.model import Body, Path
from kapplyx.core.paths import dig
from kapplyx.rules.unchecked import mapping, mappings

_KEEPS_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
_ANYTHING: Body = {_KEEPS_UNKNOWN: True}
_NOT_THE_USERS = ("apiVersion", "kind", "metadata", "status")  # a controller writes the status anew


def narrowed(old: Body, new: Body) -> dict[str, list[tuple[Body, Body]]]:
    """For each version that the old CRD serves: its schema, beside each new one that holds less of its objects."""
    before, after = _schemas(old), _schemas(new)
    storage = [each.get("name") for each in mappings(new, "spec", "versions") if each.get("storage")]
    is_converted = dig(new, "spec", "conversion", "strategy") == "Webhook"
    found: dict[str, list[tuple[Body, Body]]] = {}
    for version in (each for each in old["spec"]["versions"] if each["served"]):
        # With no webhook to convert them, objects are cut down to the version in which they will be stored too.
        names = {version["name"], *(storage if version["storage"] and not is_converted else ())}
        pairs = [(before[version["name"]], after[name]) for name in sorted(names & after.keys())]
        if pairs := [each for each in pairs if _holds_less(*each)]:
            found[version["name"]] = pairs
    return found


def dropped(body: Body, old: Body, new: Body) -> Iterator[Path]:
    """The fields of a stored object that the new schema has no room for. One that has its old default is no loss."""
    return _dropped({key: value for key, value in body.items() if key not in _NOT_THE_USERS}, old, new, ())


def _dropped(value: Any, old: Body, new: Body, path: Path) -> Iterator[Path]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _dropped(item, _of_items(old), _of_items(new), (*path, Item(index, item)))
    elif isinstance(value, dict):
        for key, item in value.items():
            was, now = _of_key(old, key) or {}, _of_key(new, key)
            if now is not None:
                yield from _dropped(item, was, now, (*path, key))
            elif item not in (None, {}, []) and item != was.get("default"):
                yield (*path, key)


def _holds_less(old: Body, new: Body | None) -> bool:
    if new is None or new in (old, _ANYTHING):
        return new is None
    if old.get(_KEEPS_UNKNOWN) or "additionalProperties" in old:
        rest = _of_key(old, None)
        others = (None, *mapping(new, "properties"))
        if rest is not None and any(_holds_less(_of_key(old, key) or rest, _of_key(new, key)) for key in others):
            return True
    if "items" in old and _holds_less(_of_items(old), _of_items(new)):
        return True
    return any(_holds_less(each, _of_key(new, key)) for key, each in mapping(old, "properties").items())


def _of_key(schema: Body, key: str | None) -> Body | None:
    """The schema of one key of a mapping, or of any other key. None if the server drops it."""
    if key is not None and isinstance(stated := mapping(schema, "properties").get(key), dict):
        return stated
    if schema.get("x-kubernetes-embedded-resource") and key in ("apiVersion", "kind", "metadata"):
        return _ANYTHING
    if isinstance(rest := schema.get("additionalProperties"), dict):
        return rest
    return _ANYTHING if rest or schema.get(_KEEPS_UNKNOWN) else None


def _of_items(schema: Body) -> Body:
    items = mapping(schema, "items")
    return {**items, _KEEPS_UNKNOWN: True} if schema.get(_KEEPS_UNKNOWN) else items


def _schemas(crd: Body) -> dict[Any, Body]:
    return {
        str(each.get("name")): mapping(each, "schema", "openAPIV3Schema") for each in mappings(crd, "spec", "versions")
    }
