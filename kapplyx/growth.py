"""The requests by which `replace.py` grows a StatefulSet's claims. `rules/fields/storage.py` says which grow."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from kapplyx.cluster.preview import Preview
from kapplyx.core.errors import (
    Denied,
    Forbidden,
    Invalid,
)
from kapplyx.core.model import Action, Body, Collection, Target
from kapplyx.core.outcome import Change
from kapplyx.core.paths import dig, with_value
from kapplyx.core.plan import Step
from kapplyx.rules import kinds, server_errors
from kapplyx.rules.fields import storage
from kapplyx.rules.fields.kept import REPLICAS, fitted


def grown_claims(step: Step, live: Body, preview: Preview) -> tuple[Body, ...]:
    """The claims that have to grow with a StatefulSet's templates. Raises unless the server would let each."""
    if not storage.resized(step.body, live):
        return ()
    found = listed_for(preview, Collection(kinds.CLAIMS, step.target.namespace), "to resize its claims")
    grown = tuple(storage.grown_claims(step.body, live, found))
    for claim in grown:
        with growing_claim(claim) as target:
            preview.update(replace(step, target=target), claim, claim)
    return grown


def may_grow_claims(step: Step) -> bool:
    return step.policy.recreate and bool(storage.templates(step.body))


def with_lagging_claims(change: Change, preview: Preview) -> Change:
    """Also grow the claims that are smaller than a template which has grown before, without them.

    That may have been on purpose, as where the class cannot expand. So a refusal is only a warning.
    """
    if change.claims or not may_grow_claims(step := change.step):
        return change
    grown, refusals = [], []
    for claim in storage.lagging_claims(step.body, preview.neighbours(Collection(kinds.CLAIMS, step.target.namespace))):
        try:
            with growing_claim(claim) as target:
                preview.update(replace(step, target=target), claim, claim)
            grown.append(claim)
        except storage.CannotResize as refusal:
            refusals.append(f"a claim stays smaller than its template, because {refusal}")
    action = Action.REPLACED if grown and change.action == Action.UNCHANGED else change.action
    warnings = (*change.warnings, *storage.summary(grown, keeps_pods=False), *refusals)
    return replace(change, action=action, claims=tuple(grown), warnings=warnings)


@contextmanager
def growing_claim(claim: Body, after: Sequence[Body] = ()) -> Iterator[Target]:
    """Explain a refusal to grow a claim. `after` has those that have grown already, which nothing takes back."""
    target = Target.of(kinds.CLAIMS, claim)
    try:
        yield target
    except (Denied, Forbidden, Invalid) as refusal:
        done = f". These have grown, and stay so: {storage.sizes(after)}" if after else ""
        raise storage.CannotResize(
            f"{target.ref} cannot grow: {server_errors.without_subject(refusal)}{done}"
        ) from None


def listed_for(preview: Preview, collection: Collection, purpose: str, *, metadata_only: bool = False) -> list[Body]:
    try:
        return preview.listed(collection, metadata_only=metadata_only)
    except Forbidden as refusal:
        raise storage.CannotResize(
            f"it takes the right to list {collection.resource.plural} {purpose}: {refusal}"
        ) from None


def resumed(step: Step, preview: Preview) -> Step:
    """A new StatefulSet, with what its manifest leaves to the cluster, if a run was killed while it grew the old one.

    With fewer replicas than it had, it would delete the Pods that it takes over.
    """
    is_silent = dig(step.body, *REPLICAS) is None
    if not (storage.templates(step.body) and (is_silent or step.policy.recreate)):
        return step
    with suppress(Forbidden):
        found = preview.listed(Collection(kinds.PODS, step.target.namespace), metadata_only=True)
        if old := storage.as_orphans_show(step.body, found):
            replicas = dig(old if is_silent else fitted(step, old).body, *REPLICAS)
            return replace(step, body=with_value(old, REPLICAS, replicas))
    return step
