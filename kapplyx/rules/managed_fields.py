"""Who wrote each field, as `metadata.managedFields` tells it.

A deployer is a tool or person that says what an object should be. Everyone else is a controller.
A field set is the server's trie: `f:NAME` for a field, `k:{KEYS}` or `v:VALUE` for a list item, and
`.` for the node itself. An empty node owns its whole value.
"""

import json
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple

from kapplyx.core.model import DIGEST, MANAGER, PART_OF, Body, Path
from kapplyx.core.paths import annotation, dig, label, with_value, without
from kapplyx.rules import kinds

FieldSet = dict[str, Any]

CONTROL_PLANE = "kube-controller-manager"
# Past ten managers the server merges the oldest into `ancient-changes`, which may hold a controller's.
_NEVER_DEPLOYERS = frozenset({CONTROL_PLANE, "ancient-changes"})
# Controllers write these although manifests set them too, so owning one does not make a deployer.
_SHARED = (("spec", "replicas"), ("metadata", "finalizers"))
# Their entries always have owners of their own, even when a manager is left holding the bare mapping.
_NEVER_WHOLE = frozenset({"metadata", "labels", "annotations"})

_MEMBERSHIP = ("f:metadata", "f:labels", f"f:{PART_OF}")
_DIGEST = ("f:metadata", "f:annotations", f"f:{DIGEST}")


class Claim(NamedTuple):
    """What one manager owns at and below some field."""

    manager: str
    deployer: bool
    fields: FieldSet


def claims(live: Body, manifest: Body) -> list[Claim]:
    """One claim for each entry of the live object's `managedFields`, in their order."""
    entries = _entries(live)
    found = [Claim(entry.get("manager", ""), _deploys(entry), _fields(entry, live)) for entry in entries]
    if annotation(live, DIGEST) is not None:
        return found
    # We have not written it yet, so whatever deployed it before us has to be recognised by its fields.
    unknown = [
        index
        for index, entry in enumerate(entries)
        if not (found[index].deployer or entry.get("subresource") or found[index].manager in _NEVER_DEPLOYERS)
    ]
    telling = reduce(without, (*_SHARED, *kinds.of(live).shared_lists), manifest)
    earlier = [index for index in unknown if _overlaps(found[index].fields, telling, ())]
    if not earlier and not any(claim.deployer and _created(claim, manifest) for claim in found):
        earlier = [index for index in unknown if _created(found[index], manifest)]
    if not earlier and not any(claim.deployer for claim in found):
        born = [index for index in unknown if entries[index].get("time") == live["metadata"]["creationTimestamp"]]
        earlier = born if len(born) == 1 else []
    for index in earlier:
        fields = found[index].fields
        for key in ("finalizers", "ownerReferences"):  # too dangerous to remove on a guess
            if not manifest["metadata"].get(key):
                fields = without(fields, ("f:metadata", f"f:{key}"))
        found[index] = Claim(found[index].manager, True, fields)
    return found


def only_deployer(live: Body) -> bool:
    """Whether nobody but us has said what this object, which we have written before, should be."""
    return {entry.get("manager") for entry in _entries(live) if _deploys(entry)} == {MANAGER}


def owns_membership(live: Body) -> bool:
    """Whether we wrote its set label. Controllers and people copy labels from one object to another."""
    return any(
        entry.get("manager") == MANAGER and dig(entry, "fieldsV1", *_MEMBERSHIP) is not None for entry in _entries(live)
    )


def joins_set(manifest: Body, live: Body) -> bool:
    """Whether the manifest has a set's label that is not yet ours on the live object."""
    return label(manifest, PART_OF) is not None and not owns_membership(live)


def under_own_version(live: Body) -> Body | None:
    """`live` with all our entries under its apiVersion, or None if they already are.

    The server forgets the entries of a version that it no longer serves, and with them what we deployed.
    """
    version, entries = live["apiVersion"], _entries(live)
    moved = [{**each, "apiVersion": version} if each.get("manager") == MANAGER else each for each in entries]
    return None if moved == entries else with_value(live, ("metadata", "managedFields"), moved)


def folded(live: Body, manifest: Body, found: list[Claim]) -> list[Body]:
    """`managedFields` with all deployers' entries made ours, so what they set can be removed later.

    Paths mean something only under their own apiVersion, so we get one entry for each.
    """
    entries = _entries(live)
    # The server tracks an object that has no entries only once it is handed one.
    ours = {live["apiVersion"]: {} if entries else _fields_of(manifest)}
    if label(manifest, PART_OF):
        ours[live["apiVersion"]] = with_value(ours[live["apiVersion"]], _MEMBERSHIP, {})
    others = []
    for entry, claim in zip(entries, found, strict=True):
        if claim.deployer:
            fields = claim.fields if claim.manager == MANAGER else without(claim.fields, _MEMBERSHIP)
            ours[entry["apiVersion"]] = _union(ours.get(entry["apiVersion"]) or None, fields)
        else:
            others.append(entry)
    entry = {"manager": MANAGER, "operation": "Update", "fieldsType": "FieldsV1"}
    return others + [{**entry, "apiVersion": version, "fieldsV1": own} for version, own in ours.items() if own]


def under_key(found: list[Claim], path: Path, key: str) -> list[Claim]:
    """The claims on one key of the mapping at `path`."""
    step = f"f:{key}"
    named = [Claim(c.manager, c.deployer, c.fields[step]) for c in found if step in c.fields]
    if named or not path or path[-1] in _NEVER_WHOLE:
        return named
    return [claim for claim in found if not claim.fields]


def item_keys(found: Iterable[Claim]) -> tuple[str, ...] | None:
    """The fields that identify a list's items: () if their whole value does, None if the list is atomic."""
    steps = [step for claim in found for step in claim.fields if step[0] in "kv"]
    if not steps:
        return None
    return tuple(sorted({key for step in steps if step[0] == "k" for key in json.loads(step[2:])}))


def identity(item: Any, keys: tuple[str, ...]) -> tuple[Any, ...]:
    if not keys or not isinstance(item, dict):
        return (json.dumps(item, sort_keys=True),)
    return tuple(item.get(key) or ("TCP" if key == "protocol" else None) for key in keys)


def under_item(found: list[Claim], item: Any, keys: tuple[str, ...]) -> list[Claim]:
    """The claims on one item of a list."""
    wanted = identity(item, keys)
    named = [
        Claim(claim.manager, claim.deployer, fields)
        for claim in found
        for step, fields in claim.fields.items()
        if step[0] in "kv" and identity(json.loads(step[2:]), keys) == wanted
    ]
    return named or [claim for claim in found if not claim.fields]


def writers(live: Body, path: Path) -> set[str]:
    """The managers that own the value at `path`, or something inside it."""
    *_, (found, _) = _along(live, path)
    return {claim.manager for claim in found}


def hides_writers(live: Body, path: Path) -> bool:
    """Whether `path` is, or is in, a list or map of several entries that all count as its last writer's."""
    return any(
        found and isinstance(value, dict | list) and len(value) > 1 and not any(claim.fields for claim in found)
        for found, value in _along(live, path)
    )


def _along(live: Body, path: Path) -> Iterator[tuple[list[Claim], Any]]:
    """The claims and the value at the root, and after each step of `path`."""
    found, value = claims(live, live), live
    yield found, value
    for depth, step in enumerate(path):
        if isinstance(step, str):
            found = under_key(found, path[:depth], step)
        else:
            found = under_item(found, value[step], item_keys(found) or ())  # type: ignore[index]
        value = value[step]  # type: ignore[index]
        yield found, value


def restorer(live: Body) -> str | None:
    """The manager that holds our fields in our place, as a tool does that has restored the object from a backup."""
    owners = [entry for entry in _entries(live) if dig(entry, "fieldsV1", *_DIGEST) is not None]
    return owners[0].get("manager", "") if owners and not any(map(_deploys, owners)) else None


def reclaimed(live: Body, manifest: Body) -> Body:
    """`live`, with the fields that `manifest` states moved from its restorer's entries to ours."""
    entries, manager = [], restorer(live)
    for entry in _entries(live):
        if entry.get("manager") != manager or entry.get("subresource"):
            entries.append(entry)
            continue
        ours, theirs = _split(_fields(entry, live), manifest, live)
        entries += [{**entry, "fieldsV1": theirs}] if theirs else []
        entries += [{**entry, "manager": MANAGER, "fieldsV1": ours}] if ours else []
    return with_value(live, ("metadata", "managedFields"), entries)


def _split(fields: FieldSet, stated: Any, live: Any) -> tuple[FieldSet, FieldSet]:
    """The part of `fields` that the manifest states, and the rest."""
    ours: FieldSet = {}
    theirs: FieldSet = {}
    for step, inside in fields.items():
        wanted, actual = _child(stated, step), _child(live, step)
        if wanted is None or (not inside and step != "." and _has_more(actual, wanted)):
            theirs[step] = inside
        elif not inside:
            ours[step] = inside
        else:
            for side, part in zip((ours, theirs), _split(inside, wanted, actual), strict=True):
                side.update({step: part} if part else {})
    return ours, theirs


def _child(value: Any, step: str) -> Any:
    """The part of `value` that one step of a field set stands for, or None."""
    if step[0] not in "kv":
        return value if step == "." else dig(value, step[2:])
    key = json.loads(step[2:])
    keys = tuple(key) if step[0] == "k" else ()
    items = value if isinstance(value, list) else []
    return next((item for item in items if identity(item, keys) == identity(key, keys)), None)


def _has_more(live: Any, stated: Any) -> bool:
    if isinstance(live, dict) and isinstance(stated, dict):
        return not live.keys() <= stated.keys()
    return isinstance(live, list) and isinstance(stated, list) and len(live) > len(stated)


def last_writer(live: Body) -> str | None:
    """The latest manager other than us, status aside."""
    entries = [
        each for each in _entries(live) if each.get("manager") != MANAGER and each.get("subresource") != "status"
    ]
    return max(entries, key=lambda each: each.get("time", "")).get("manager") if entries else None


def _entries(live: Body) -> list[Body]:
    return live["metadata"].get("managedFields") or []


def _deploys(entry: Body) -> bool:
    manager = entry.get("manager", "")
    by_name = manager in (MANAGER, "helm", "before-first-apply") or manager.startswith("kubectl")
    return bool(by_name and manager != "kubectl-rollout" and not entry.get("subresource"))


def _fields(entry: Body, live: Body) -> FieldSet:
    fields: FieldSet = entry.get("fieldsV1") or {}
    if "f:stringData" in fields and kinds.of(live).secret:
        # Server-side apply records `stringData` under that name, though it is stored as `data`.
        data = _union(fields.get("f:data"), fields["f:stringData"])
        return {**without(fields, ("f:stringData",)), "f:data": data}
    return fields


def _overlaps(fields: FieldSet, wanted: Any, path: Path) -> bool:
    """Whether `fields` has a non-empty leaf that the manifest sets too."""
    if wanted in (None, "", {}, []):
        return False
    if not fields:
        return bool(path) and path[-1] not in _NEVER_WHOLE
    if isinstance(wanted, dict):
        return any(
            _overlaps(fields[f"f:{key}"], value, (*path, key)) for key, value in wanted.items() if f"f:{key}" in fields
        )
    owner = [Claim("", False, fields)]
    if not isinstance(wanted, list) or not (keys := item_keys(owner)):
        return False
    # Whoever applies one field of an item owns the item's keys as well, so those prove nothing.
    return any(
        _overlaps(claim.fields, {key: value for key, value in item.items() if key not in keys}, (*path, 0))
        for item in wanted
        if isinstance(item, dict)
        for claim in under_item(owner, item, keys)
    )


def _created(claim: Claim, manifest: Body) -> bool:
    """Whether it made a top-level mapping, such as `data`, that the manifest fills with other keys."""
    return any(
        value and "." in claim.fields.get(f"f:{key}", {}) for key, value in manifest.items() if key != "metadata"
    )


def _union(left: FieldSet | None, right: FieldSet) -> FieldSet:
    if left is None or left == right:
        return right
    left, right = left or {".": {}}, right or {".": {}}
    return {**left, **{step: _union(left.get(step), fields) for step, fields in right.items()}}


def _fields_of(manifest: Body) -> FieldSet:
    def trie(value: Any) -> FieldSet:
        return {f"f:{key}": trie(item) for key, item in value.items()} if isinstance(value, dict) else {}

    identifying = [("f:apiVersion",), ("f:kind",), ("f:metadata", "f:name"), ("f:metadata", "f:namespace")]
    return reduce(without, identifying, trie(manifest))
