"""The members of a set that came from a chart's `crds/`. Other releases may use them, so none is ever deleted."""

import json
from collections.abc import Set
from contextlib import suppress

from kapplyx.core.model import Body, Ref
from kapplyx.core.paths import dig, with_value, without
from kapplyx.core.plan import Plan
from kapplyx.manifests.sources import is_from_crds
from kapplyx.release.sets.history import History
from kapplyx.rules import kinds
from kapplyx.rules.formats import typed
from kapplyx.rules.formats.revisions import key

_ENTRY = ("data", "chart-crds")
LEAVES = "it is from a chart's crds/, so it leaves the set and is not deleted"


def is_one(history: History, ref: Ref) -> bool:
    """Whether a member came from `crds/`. Before format 4, only the newest input that has it tells."""
    if key(ref) in _listed_in(history.record):
        return True
    if ref.group_kind != kinds.CRD:
        return False
    inputs = (stored for each in reversed(history.lasting) if (stored := history.input_if_readable(each)))
    # A stored manifest has the namespace of `-n`, even if its kind has none.
    found = (each for stored in inputs for each in stored.manifests if each.ref._replace(namespace="") == ref)
    return next(map(is_from_crds, found), False)


def with_those_of(record: Body, plan: Plan) -> Body:
    """The record, listing those of the input. One that has moved to the chart's templates is an ordinary member."""
    listed = _listed_in(record)
    listed -= {key(step.ref) for step in plan.wanted} if listed else set()
    return _stored(record, listed | {key(step.ref) for step in plan.wanted if step.policy.is_from_crds})


def only_for(record: Body, members: Set[Ref]) -> Body:
    return _stored(record, listed & set(map(key, members))) if (listed := _listed_in(record)) else record


def _listed_in(record: Body | None) -> set[str]:
    with suppress(ValueError, RecursionError):
        return set(typed.read(list[str], json.loads(dig(record, *_ENTRY) or "[]")))
    return set()


def _stored(record: Body, keys: Set[str]) -> Body:
    return with_value(record, _ENTRY, json.dumps(sorted(keys))) if keys else without(record, _ENTRY)
