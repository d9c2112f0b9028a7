"""Who wrote each field, as `metadata.managedFields` tells it.

A deployer is a tool or person that says what an object should be. Everyone else is a controller.
A field set is the server's trie: `f:NAME` for a field, `k:{KEYS}` or `v:VALUE` for a list item, and
`.` for the node itself. An empty node owns its whole value.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial, reduce
from typing import Any, NamedTuple

from kapplyx.core.items import identity
from kapplyx.core.model import DIGEST, MANAGER, PART_OF, Body, Path
from kapplyx.core.paths import Pattern, annotation, dig, label, with_value, without
from kapplyx.rules import kinds
from kapplyx.rules.fields.ignored import stripped

FieldSet = dict[str, Any]

CONTROL_PLANE = "kube-controller-manager"
# Past ten managers the server merges the oldest into `ancient-changes`, which may hold a controller's.
_ANCIENT = "ancient-changes"
_NEVER_DEPLOYERS = frozenset({CONTROL_PLANE, _ANCIENT})
# Web consoles and desktop clients, in lower case. The server names a request from any browser `Mozilla`.
# A library's name, such as `node-fetch`, is not here, since controllers go by it too.
_CONSOLES = frozenset(
    {"mozilla", "dashboard", "dashboard-api", "googlecloudconsole", "headlamp", "octant"}
    | {"lens", "openlens", "freelens", "k9s", "kubenav", "aptakube"}
)
_POD_ANNOTATIONS = ("f:spec", "f:template", "f:metadata", "f:annotations")
# Controllers write these although manifests set them too, so owning one does not make a deployer.
_SHARED = (("spec", "replicas"), ("metadata", "finalizers"))
# Their entries always have owners of their own, even when a manager is left holding the bare mapping.
_NEVER_WHOLE = frozenset({"metadata", "labels", "annotations"})

_FEW_MANAGERS = 10  # asking each of them about a key is faster than making an index

_MEMBERSHIP = ("f:metadata", "f:labels", f"f:{PART_OF}")
_DIGEST = ("f:metadata", "f:annotations", f"f:{DIGEST}")


class Claim(NamedTuple):
    """What one manager owns at and below some field."""

    manager: str
    deployer: bool
    fields: FieldSet


def claims(live: Body, manifest: Body, ignore: Sequence[Pattern] = ()) -> list[Claim]:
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
    telling = reduce(without, (*_SHARED, *kinds.of(live).shared_lists), stripped(manifest, ignore))
    # Each goes by its entry's number, since one manager may have several entries.
    overlapping = _overlapping([found[index]._replace(manager=str(index)) for index in unknown], telling, ())
    earlier = sorted(set(map(int, overlapping)))
    if not earlier and not any(claim.deployer and _created(claim, manifest) for claim in found):
        earlier = [index for index in unknown if _created(found[index], manifest)]
    if not earlier and not any(claim.deployer or claim.manager == _ANCIENT for claim in found):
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
    """Whether kapplyx is the object's only deployer, so that neither kubectl nor Helm owns any of its fields."""
    return {entry.get("manager") for entry in _entries(live) if _deploys(entry)} == {MANAGER}


def owns_membership(live: Body) -> bool:
    """Whether kapplyx wrote the object's ApplySet label. Controllers and people copy labels between objects."""
    return any(
        entry.get("manager") == MANAGER and dig(entry, "fieldsV1", *_MEMBERSHIP) is not None for entry in _entries(live)
    )


def joins_set(manifest: Body, live: Body) -> bool:
    """Whether the manifest has an ApplySet label, and kapplyx does not yet own that label on the live object."""
    return label(manifest, PART_OF) is not None and not owns_membership(live)


def under_own_version(live: Body) -> Body | None:
    """`live` with all our entries under its apiVersion, or None if they already are.

    The server forgets the entries of a version that it no longer serves, and with them what we deployed.
    """
    version, entries = live["apiVersion"], _entries(live)
    moved = [{**each, "apiVersion": version} if each.get("manager") == MANAGER else each for each in entries]
    return None if moved == entries else with_value(live, ("metadata", "managedFields"), moved)


def with_earlier_deployers(live: Body, before: Body) -> Body:
    """`live` with its fields owned by the deployers that had them in `before`, and everyone else's as they are."""
    entries = [*filter(_deploys, _entries(before)), *(each for each in _entries(live) if not _deploys(each))]
    return with_value(live, ("metadata", "managedFields"), entries)


def is_applied_server_side(live: Body) -> bool:
    """Whether one of its deployers applies server-side, and so conflicts with whoever else owns one of its fields."""
    return any(each.get("operation") == "Apply" for each in filter(_deploys, _entries(live)))


def folded(live: Body, manifest: Body, found: list[Claim], theirs: Sequence[Path] = ()) -> list[Body]:
    """Return `managedFields` with all deployers' entries merged into kapplyx's, so their fields can be removed later.

    Paths mean something only under their own apiVersion, so we get one entry for each. The fields in `theirs` are
    left with no owner.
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
    for path in theirs:
        ours = {version: without(own, tuple(f"f:{key}" for key in path)) for version, own in ours.items()}
    entry = {"manager": MANAGER, "operation": "Update", "fieldsType": "FieldsV1"}
    return others + [{**entry, "apiVersion": version, "fieldsV1": own} for version, own in ours.items() if own]


def under_key(found: list[Claim], path: Path, key: str) -> list[Claim]:
    """The claims on one key of the mapping at `path`."""
    step = f"f:{key}"
    named = [Claim(c.manager, c.deployer, c.fields[step]) for c in found if step in c.fields]
    if named or not path or path[-1] in _NEVER_WHOLE:
        return named
    return [claim for claim in found if not claim.fields]


def by_key(found: list[Claim], path: Path) -> Callable[[str], list[Claim]]:
    """Return a function that does `under_key`, and is fast for many keys of one mapping."""
    if len(found) <= _FEW_MANAGERS:
        return partial(under_key, found, path)
    owners: dict[str, list[Claim]] = {}
    for claim in found:
        for step in claim.fields:
            owners.setdefault(step, []).append(claim)
    whole = [claim for claim in found if not claim.fields]
    return lambda key: under_key(owners.get(f"f:{key}", whole), path, key)


def item_keys(found: Iterable[Claim]) -> tuple[str, ...] | None:
    """The fields that identify a list's items: () if their whole value does, None if the list is atomic."""
    steps = [step for claim in found for step in claim.fields if step[0] in "kv"]
    if not steps:
        return None
    return tuple(sorted({key for step in steps if step[0] == "k" for key in json.loads(step[2:])}))


def by_item(found: list[Claim], keys: tuple[str, ...]) -> Callable[[Any], list[Claim]]:
    """A look-up of the claims on each item of a list."""
    named: dict[tuple[Any, ...], list[Claim]] = {}
    for claim in found:
        for step, fields in claim.fields.items():
            if step[0] in "kv":
                owners = named.setdefault(identity(json.loads(step[2:]), keys), [])
                owners.append(Claim(claim.manager, claim.deployer, fields))
    whole = [claim for claim in found if not claim.fields]
    return lambda item: named.get(identity(item, keys), whole)


def writers(live: Body, path: Path) -> set[str]:
    return Owners(live).writers(path)


class Owners:
    """Who wrote what in one object. It reads each part of `managedFields` once, however many paths are asked about."""

    def __init__(self, live: Body) -> None:
        self._live = live
        self._claims = claims(live, live)
        self._lookups: dict[Path, Callable[[Any], list[Claim]]] = {}
        self.deployers = {claim.manager for claim in self._claims if claim.deployer}

    def writers(self, path: Path) -> set[str]:
        """The managers that own the value at `path`, or something inside it."""
        *_, (found, _) = self._along(path)
        return {claim.manager for claim in found}

    def hides_writers(self, path: Path) -> bool:
        """Whether `path` is, or is in, an atomic list or map of several entries, which its last writer owns whole."""
        return any(
            found and isinstance(value, dict | list) and len(value) > 1 and not any(claim.fields for claim in found)
            for found, value in self._along(path)
        )

    def _along(self, path: Path) -> Iterator[tuple[list[Claim], Any]]:
        """The claims and the value at the root, and after each step of `path`."""
        found = self._claims
        value: Any = self._live
        yield found, value
        for depth, step in enumerate(path):
            at, value, is_key = path[:depth], value[step], isinstance(step, str)
            if at not in self._lookups:
                self._lookups[at] = cache(by_key(found, at)) if is_key else by_item(found, item_keys(found) or ())
            found = self._lookups[at](step if is_key else value)
            yield found, value


def restorer(live: Body) -> str | None:
    """Return the manager that owns kapplyx's fields in its place, as a tool does that restored a backup."""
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


def owning_only(live: Body, manifest: Body) -> Body:
    """`live`, with no owner for those of our fields that `manifest` does not state."""
    entries = [
        {**each, "fieldsV1": _split(_fields(each, live), manifest, live)[0]} if each.get("manager") == MANAGER else each
        for each in _entries(live)
    ]
    return with_value(live, ("metadata", "managedFields"), entries)


def _split(fields: FieldSet, stated: Any, live: Any) -> tuple[FieldSet, FieldSet]:
    """The part of `fields` that the manifest states, and the rest."""
    ours: FieldSet = {}
    theirs: FieldSet = {}
    in_stated, in_live = _children(stated), _children(live)
    for step, inside in fields.items():
        wanted, actual = in_stated(step), in_live(step)
        if wanted is None or (not inside and step != "." and _has_more(actual, wanted)):
            theirs[step] = inside
        elif not inside:
            ours[step] = inside
        else:
            for side, part in zip((ours, theirs), _split(inside, wanted, actual), strict=True):
                side.update({step: part} if part else {})
    return ours, theirs


def _children(value: Any) -> Callable[[str], Any]:
    """A look-up of the part of `value` that one step of a field set stands for. It gives None if there is none."""
    indexes: dict[tuple[str, ...], dict[tuple[Any, ...], Any]] = {}

    def child(step: str) -> Any:
        if step[0] not in "kv":
            return value if step == "." else dig(value, step[2:])
        key = json.loads(step[2:])
        keys = tuple(key) if step[0] == "k" else ()
        if keys not in indexes:
            indexes[keys] = {identity(item, keys): item for item in reversed(value if isinstance(value, list) else [])}
        return indexes[keys].get(identity(key, keys))

    return child


def _has_more(live: Any, stated: Any) -> bool:
    if isinstance(live, dict) and isinstance(stated, dict):
        return not live.keys() <= stated.keys()
    return isinstance(live, list) and isinstance(stated, list) and len(live) > len(stated)


def last_writer(live: Body) -> str | None:
    """Return the manager other than kapplyx that wrote last, not counting writes to status."""
    entries = [
        each for each in _entries(live) if each.get("manager") != MANAGER and each.get("subresource") != "status"
    ]
    return max(entries, key=lambda each: each.get("time", "")).get("manager") if entries else None


def latest_manager(live: Body) -> str | None:
    """Whoever wrote last, apart from the control plane. Removing a field leaves no better trace."""
    entries = [each for each in _entries(live) if each.get("manager") != CONTROL_PLANE and not each.get("subresource")]
    return (
        max(entries, key=lambda each: (each.get("time", ""), each.get("manager") != MANAGER)).get("manager")
        if entries
        else None
    )


def last_write(live: Body) -> str:
    """When we last changed it, by the server's clock."""
    return max((each.get("time", "") for each in _entries(live) if each.get("manager") == MANAGER), default="")


def _entries(live: Body) -> list[Body]:
    return live["metadata"].get("managedFields") or []


def is_person(manager: str) -> bool:
    """Whether a field manager is a tool with which people edit objects: kubectl, or a console."""
    return manager.startswith("kubectl") or manager.lower() in _CONSOLES


def _deploys(entry: Body) -> bool:
    manager = entry.get("manager", "")
    by_name = manager in (MANAGER, "helm", "before-first-apply") or is_person(manager)
    return bool(by_name and not entry.get("subresource") and not _only_restarts(entry))


def _only_restarts(entry: Body) -> bool:
    """Whether it is `kubectl rollout`, or a console's button for a restart. To undo that would restart Pods again."""
    manager, fields = entry.get("manager", ""), entry.get("fieldsV1") or {}
    if manager.lower() not in _CONSOLES:
        return bool(manager == "kubectl-rollout")
    keys = set(dig(fields, *_POD_ANNOTATIONS) or ()) - {"."}
    return bool(keys) and all(key.endswith("/restartedAt") for key in keys) and not without(fields, _POD_ANNOTATIONS)


def _fields(entry: Body, live: Body) -> FieldSet:
    fields: FieldSet = entry.get("fieldsV1") or {}
    if "f:stringData" in fields and kinds.of(live).secret:
        # Server-side apply records `stringData` under that name, though it is stored as `data`.
        data = _union(fields.get("f:data"), fields["f:stringData"])
        return {**without(fields, ("f:stringData",)), "f:data": data}
    return fields


def _overlapping(found: list[Claim], wanted: Any, path: Path) -> Iterator[str]:
    """The managers that have a non-empty leaf that the manifest sets too."""
    if not found or wanted in (None, "", {}, []):
        return
    if path and path[-1] not in _NEVER_WHOLE:
        yield from (claim.manager for claim in found if not claim.fields)
    found = [claim for claim in found if claim.fields]
    if isinstance(wanted, dict):
        claims_on = by_key(found, path)
        for key, value in wanted.items():
            yield from _overlapping(claims_on(key), value, (*path, key))
    elif isinstance(wanted, list):
        by_keys: dict[tuple[str, ...], list[Claim]] = {}
        for claim in found:
            if keys := item_keys([claim]):
                by_keys.setdefault(keys, []).append(claim)
        for keys, owners in by_keys.items():
            claims_on = by_item(owners, keys)
            for item in (item for item in wanted if isinstance(item, dict)):
                # Whoever applies one field of an item owns the item's keys as well, so those prove nothing.
                rest = {key: value for key, value in item.items() if key not in keys}
                yield from _overlapping(claims_on(item), rest, (*path, 0))


def _created(claim: Claim, manifest: Body) -> bool:
    """Whether the manager created a top-level mapping, such as `data`, that the manifest fills with other keys."""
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
