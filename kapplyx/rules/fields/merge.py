"""Which live fields a replace keeps where the manifest is silent.

What a deployer wrote goes: the manifest dropped it, or a person added it. What a controller wrote, or
nobody owns, stays. docs/reference/replace.md has the full table.
"""

from functools import reduce
from typing import Any, NamedTuple, Self

from kapplyx.core.items import Item, identify, partners, partners_by
from kapplyx.core.model import MANAGER, PART_OF, Body, KeptField, Path
from kapplyx.core.paths import Pattern, dig, label, matches, patterns, without
from kapplyx.rules import kinds
from kapplyx.rules.fields import managed_fields
from kapplyx.rules.fields.managed_fields import Claim
from kapplyx.rules.fields.normalize import digest_of, without_server_fields
from kapplyx.rules.kinds import Enforcer, Kind

# These fields are kept whoever owns them.
REPLICAS = patterns("spec.replicas")  # dropping it hands the count to an autoscaler; it does not mean "scale to 1"
MEMBERSHIP = patterns(f"metadata.labels.{PART_OF}")  # a run without --set leaves membership as it is

# What --exact still treats by the usual rules, because the object cannot live without it.
_VITAL_TO_ALL = patterns("metadata.finalizers", "metadata.ownerReferences")

# Lists that deployers and controllers share, judged item by item even where the server tracks no items.
_SHARED_LISTS: dict[Path, tuple[str, ...]] = {
    ("metadata", "finalizers"): (),
    ("metadata", "ownerReferences"): ("uid",),
}

_GONE: Any = object()


def merge(
    manifest: Body,
    live: Body,
    claims: list[Claim],
    *,
    keep: tuple[Pattern, ...] = (),
    exact: bool = False,
    unowned: bool = True,
) -> tuple[Body, list[KeptField]]:
    """The manifest plus the live fields to keep, and a list of those.

    Without `unowned`, fields outside `metadata` that nobody owns are not kept.
    """
    kind = kinds.of(live)
    pins = (*REPLICAS, *MEMBERSHIP, *kind.always_kept.of(live), *_inherited_labels(kind, manifest, live), *keep)
    vital = _VITAL_TO_ALL + kind.vital.of(manifest) if exact else ((),)
    root = _Place((), claims, pins, vital, unowned)
    body, kept = _merged(manifest, live, root, kind.enforcer)
    # What a controller computed goes when the field that asked for it does.
    stale = [path for path in kind.computed.of(live) if path not in kind.computed.of(body)]
    if stale := [path for path in stale if not any(all(map(matches, pin, map(str, path))) for pin in keep)]:
        return _merged(manifest, reduce(without, stale, live), root, kind.enforcer)
    return body, kept


def with_fields(
    manifest: Body, live: Body, claims: list[Claim], paths: tuple[Pattern, ...]
) -> tuple[Body, list[KeptField]]:
    """The manifest plus the live fields at `paths` and no others, and a list of those."""
    return _merged(manifest, live, _Place((), claims, paths, vital=(), keeps_unowned=False))


def _merged(
    manifest: Body, live: Body, root: "_Place", enforcer: Enforcer | None = None
) -> tuple[Body, list[KeptField]]:
    merger = _Merger(kinds.of(live), enforcer, same_fields=digest_of(manifest) == digest_of(live))
    return merger.mapping(manifest, without_server_fields(live), root), merger.kept


def _inherited_labels(kind: Kind, manifest: Body, live: Body) -> list[Pattern]:
    if not kind.inherits_labels(live):
        return []
    labels = dig(manifest, *(kind.pod_template or ()), "metadata", "labels") or {}
    return [("metadata", "labels", key) for key, value in labels.items() if label(live, key) == value]


class _Place(NamedTuple):
    """A position in the live object, with its owners and the unmatched rest of each pattern: () once it has matched."""

    path: Path
    claims: list[Claim]
    pins: tuple[Pattern, ...]
    vital: tuple[Pattern, ...]
    keeps_unowned: bool

    def enter(self, step: str | int, claims: list[Claim]) -> Self:
        path = (*self.path, step)
        pins, vital = (
            tuple(rest[1:] for rest in remaining if not rest or matches(rest[0], step))
            for remaining in (self.pins, self.vital)
        )
        return type(self)(path, claims, pins, vital, self.keeps_unowned or path == ("metadata",))

    @property
    def pinned(self) -> bool:
        return () in self.pins

    @property
    def deployed(self) -> bool:
        return any(claim.deployer for claim in self.claims)

    @property
    def controller(self) -> str | None:
        return next((claim.manager for claim in self.claims if not claim.deployer), None)

    @property
    def spared(self) -> bool:
        """Whether this field is kept, provided that no deployer owns it."""
        return () in self.vital and (self.controller is not None or (self.keeps_unowned and not self.claims))


class _Merger:
    def __init__(self, kind: Kind, enforcer: Enforcer | None, *, same_fields: bool) -> None:
        """`same_fields` says that the manifest has the same field paths as the one that we last wrote."""
        self._kind = kind
        self._enforcer = enforcer
        self._same_fields = same_fields
        self._shared_lists = {**_SHARED_LISTS, **kind.shared_lists}
        self._pod_spec = None if kind.pod_template is None else (*kind.pod_template, "spec")
        self.kept: list[KeptField] = []

    def mapping(self, wanted: Body, live: Body, at: _Place) -> Body:
        merged = dict(wanted)
        claims, enforcer = at.claims, self._enforcer
        if at.path and at.path[-1] in self._kind.filled_by_admission:
            claims = [claim for claim in claims if claim.fields]
        claims_on = managed_fields.by_key(claims, at.path)
        for key, value in live.items():
            stated = wanted.get(key)
            if stated is not None and not isinstance(stated, dict | list):
                continue
            inside = at.enter(key, claims_on(key))
            if enforcer and key == enforcer.selector and isinstance(value, dict) and not isinstance(stated, list):
                if selector := self._enforced(stated or {}, value, inside, enforcer):
                    merged[key] = selector
            elif stated is not None:
                merged[key] = self._both(stated, value, inside)
            elif key == "serviceAccount" and at.path == self._pod_spec and "serviceAccountName" in live:
                continue  # a deprecated copy, from which the server would restore a dropped name
            elif (rest := self._silent(value, inside)) is not _GONE:
                merged[key] = rest
        return merged

    def _enforced(self, wanted: Body, live: Body, at: _Place, enforcer: Enforcer) -> Body:
        """The manifest's label selector, plus the expressions that `enforcer` has appended to the live one.

        A selector is atomic, so its last writer owns all of it. Ownership cannot tell whose each expression is.
        """
        writers = {claim.manager for claim in at.claims}
        if enforcer.manager in writers:  # whatever else is in there was deployed
            at = at._replace(claims=[claim._replace(deployer=True) for claim in at.claims])
        selector = self.mapping(wanted, live, at)
        ours, actual = selector.get("matchExpressions") or [], live.get("matchExpressions") or []
        if not isinstance(ours, list):
            return selector
        if enforcer.manager in writers:
            first = 0
        elif writers == {MANAGER} and self._same_fields:
            first = len(ours)  # our last write changed the selector, and kept the expressions that follow ours
        else:
            return selector
        theirs = [each for each in actual[first:] if enforcer.appends(each) and each not in ours]
        paths = [(*at.path, "matchExpressions", Item(actual.index(each), each)) for each in theirs]
        self.kept += [KeptField(path, enforcer.manager) for path in paths]
        return {**selector, "matchExpressions": ours + theirs} if theirs else selector

    def _both(self, wanted: Any, live: Any, at: _Place) -> Any:
        if isinstance(wanted, dict) and isinstance(live, dict):
            return self.mapping(wanted, live, at)
        if isinstance(wanted, list) and isinstance(live, list):
            return self._items(wanted, live, at)
        return wanted

    def _silent(self, live: Any, at: _Place) -> Any:
        """What stays of a live value that the manifest does not state."""
        by_entry = len(at.path) == 1 or "metadata" in at.path[-2:]
        if isinstance(live, dict) and live and by_entry and "metadata" in at.path:
            return self.mapping({}, live, at) or _GONE
        if at.pinned or (at.spared and not at.deployed):
            return self._keep(live, at)
        if isinstance(live, list) and self._keys(at) is not None:
            return self._items([], live, at) or _GONE
        if not isinstance(live, dict):
            return self._keep(live, at) if at.spared else _GONE
        if not by_entry and any(claim.deployer and claim.fields for claim in at.claims):
            # The manifest dropped this struct. Its defaults go with it, and so do controllers' edits
            # if a deployer created it.
            created = any(claim.deployer and "." in claim.fields for claim in at.claims)
            at = at._replace(claims=[] if created else at.claims, keeps_unowned=False)
        return self.mapping({}, live, at) or _GONE

    def _items(self, wanted: list[Any], live: list[Any], at: _Place) -> list[Any]:
        keys, field = self._keys(at), at.path[-1]
        if keys is None and at.claims:
            return wanted
        steps = identify(live, field)
        if (untracked := keys is None) and not all(step.key for step in steps):
            return wanted
        merged = [[item] for item in wanted]
        front: list[Any] = []
        behind = front  # a kept item stays behind the one that it followed: order can matter
        paired = partners(wanted, live, field) if keys is None else partners_by(keys, wanted, live)
        stated_at = {place: index for index, place in paired.items()}
        claims_on = managed_fields.by_item(at.claims, keys or ())
        for step, item in zip(steps, live, strict=True):
            inside = at.enter(step, claims_on(item))
            if step in stated_at:
                behind = merged[stated_at[step]]
                behind[0] = self._both(behind[0], item, inside)
            elif inside.pinned or (not untracked and self._spares_item(item, inside)):
                behind.append(self._keep(item, inside))
        return front + [item for run in merged for item in run]

    def _spares_item(self, item: Any, at: _Place) -> bool:
        """Whether to keep an item that the manifest lacks. It stays or goes whole; it goes if a deployer added it."""
        added = any(claim.deployer and (not claim.fields or "." in claim.fields) for claim in at.claims)
        return at.spared and not (added and isinstance(item, dict))

    def _keys(self, at: _Place) -> tuple[str, ...] | None:
        return self._shared_lists.get(at.path, managed_fields.item_keys(at.claims))

    def _keep(self, value: Any, at: _Place) -> Any:
        owner = at.controller or next((claim.manager for claim in at.claims), None)
        self.kept.append(KeptField(at.path, owner))
        return value
