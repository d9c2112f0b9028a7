"""Fields that the manifest may have dropped, although `managedFields` says that they are somebody else's.

A controller that appends to an atomic list owns all of it from then on, and a tool that restores a backup owns the
whole object. The only evidence left is the digest of the field paths that we last wrote.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import chain, combinations, islice

from kapplyx.core.model import DIGEST, Body, KeptField
from kapplyx.core.paths import without
from kapplyx.core.plan import Step
from kapplyx.rules.fields import clashes, managed_fields, merge, normalize

_MOST_GUESSES = 128
_ADDED_AFTER_DIGEST = (("metadata", "annotations", DIGEST), *merge.MEMBERSHIP)


def reclaimed(step: Step, live: Body) -> Body:
    """Return `live`. If it was restored from a backup, kapplyx again owns the fields that its manifest has or had."""
    if managed_fields.restorer(live) is None:
        return live
    return managed_fields.reclaimed(live, _last_manifest(step, live) or step.body)


def in_doubt(step: Step, live: Body, kept: Sequence[KeptField]) -> list[KeptField]:
    """Those of `kept` that an earlier manifest may have stated."""
    if step.policy.exact or not _has_other_paths(step, live):
        return []
    restorer = managed_fields.restorer(live)
    if restorer is not None and _last_manifest(step, live):
        return []
    owners = managed_fields.Owners(live)
    return [
        each
        for each in kept
        if each.manager is not None and (each.manager == restorer or owners.hides_writers(each.path))
    ]


def warning(step: Step, fields: Sequence[KeptField]) -> str:
    advice = (
        "set it in the manifest, or remove it with --exact"
        if step.policy.is_editable
        else "remove it with kubectl edit"
    )
    return (
        f"kept {clashes.describe(fields)}: the manifest may have dropped some of that, but the server no longer "
        f"records which part came from it; {advice}"
    )


def _has_other_paths(step: Step, live: Body) -> bool:
    return normalize.digest_of(live) not in (None, "", normalize.digest_of(step.body))


def _last_manifest(step: Step, live: Body) -> Body | None:
    """Guess the previous manifest, by adding the restore tool's fields to this one until the live digest matches."""
    if not _has_other_paths(step, live):
        return None
    claims, restorer = managed_fields.claims(live, step.body, step.policy.ignore), managed_fields.restorer(live)
    _, kept = merge.merge(step.body, live, claims)
    paths = tuple(each.path for each in kept if each.manager == restorer)
    guesses = chain([paths], *(combinations(paths, size) for size in range(1, len(paths))))
    for guess in islice(guesses, _MOST_GUESSES):
        manifest, _ = merge.with_fields(step.body, live, claims, guess)
        digested = reduce(without, _ADDED_AFTER_DIGEST, manifest)
        if normalize.digest(digested, step.policy.keep) == normalize.digest_of(live):
            return manifest
    return None
