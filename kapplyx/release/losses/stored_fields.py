"""Find the fields that stored objects would lose under a changed CRD."""

from collections.abc import Iterator, Sequence

from kapplyx.cluster import discovery
from kapplyx.core.errors import Failure, Forbidden
from kapplyx.core.model import Body, Collection, Ref
from kapplyx.core.options import Mode
from kapplyx.core.paths import format_path
from kapplyx.core.plan import Step
from kapplyx.core.text import abridged
from kapplyx.release.run import Run
from kapplyx.rules.fields import marks


def losses(run: Run, crds: Sequence[tuple[Step, Body]]) -> Iterator[tuple[Step, str]]:
    changed = [(step, live) for step, live in crds if step.body.get("spec") != live["spec"]]
    for (step, _), loss in zip(changed, run.cluster.gather(lambda each: _loss(run, *each), changed), strict=True):
        if loss:
            yield step, loss


def _loss(run: Run, crd: Step, live: Body) -> str | None:
    from kapplyx.rules.fields import schemas  # few runs need it

    narrowed = schemas.narrowed(live, crd.body)
    for resource in (each for each in discovery.defined_by(live) if each.version in narrowed):
        try:
            stored = run.cluster.items(Collection(resource, ""))
        except Failure as error:
            doubt = f"it drops fields, and whether any object uses them cannot be checked: {error}"
            if not (isinstance(error, Forbidden) and run.options.mode == Mode.LOCAL_PREVIEW):
                return doubt
            run.results.warn(crd.target, doubt)  # whoever applies it may have the right
            return None
        steps = {step.ref: step for step in run.plan.steps}
        lost = [
            (Ref.of(each), path)
            for each in stored
            if not _goes_or_is_rewritten(run, steps.get(Ref.of(each)), each)
            for old, new in narrowed[resource.version]
            for path in schemas.dropped(each, old, new)
        ]
        if lost:
            fields = abridged(list({format_path(path): None for _, path in lost}), 3)
            users = abridged(list({ref.in_full: None for ref, _ in lost}), 3)
            return f"it drops {fields}, which the server would remove from {users}"
    return None


def _goes_or_is_rewritten(run: Run, step: Step | None, live: Body) -> bool:
    return not marks.is_create_only(step, live) if step else run.may_prune(live)
