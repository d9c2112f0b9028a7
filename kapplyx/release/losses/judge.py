"""Refuse a run that would lose something, before its first write. It goes by reads, and by few dry runs.

`spared.py` and `old_pods.py` have what a prune leaves, and `rules/fields/kept.py` the live values that a write keeps.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kapplyx.core.errors import Failure, InputError, Problem
from kapplyx.core.model import Body, GroupKind
from kapplyx.core.options import Mode
from kapplyx.core.outcome import Outcome
from kapplyx.core.paths import dig, is_paused, is_terminating
from kapplyx.core.plan import Step
from kapplyx.release.losses import passwords, stored_fields
from kapplyx.release.run import Run
from kapplyx.release.steps import prune
from kapplyx.release.steps.complete import with_what_stays
from kapplyx.replace import create_or_replace
from kapplyx.rules import consent, kinds, owners
from kapplyx.rules.fields import kept, marks, storage


class _Rule(NamedTuple):
    kind: GroupKind
    concerns: Callable[[Run, Step], bool]
    """Whether the step could lose anything, and so has to be read first."""
    losses: Callable[[Run, Sequence[tuple[Step, Body]]], Iterator[tuple[Step, str]]]
    """What writing each of these steps over its live object would lose, and how else to go on."""


def _deletes_claims_when_scaled(run: Run, step: Step) -> bool:
    return bool(kinds.of(step.ref).scaling_deletes_claims(step.body))


def _scaled_down(run: Run, stateful_sets: Sequence[tuple[Step, Body]]) -> Iterator[tuple[Step, str]]:
    for step, live in stateful_sets:
        now, wanted = (dig(each, *kept.REPLICAS) for each in (live, step.body))
        if isinstance(wanted, int) and wanted < now:
            yield step, f"with whenScaled: Delete, going from {now} replicas to {wanted} would delete claims"


_REFUSED = (
    _Rule(kinds.SECRET, passwords.is_piped, passwords.piped_losses),
    _Rule(kinds.SECRET, lambda run, step: passwords.is_rendered(step), passwords.generated_losses),
    _Rule(kinds.CRD, lambda run, step: True, stored_fields.losses),
    _Rule(kinds.STATEFUL_SETS.group_kind, _deletes_claims_when_scaled, _scaled_down),
)


def judge(run: Run) -> list[Outcome]:
    """Raise InputError with each loss that the user has not consented to.

    Return the objects for which a run that writes must not start either: those that belong to another set or release,
    those whose claims cannot be resized, and those that cannot be read to be judged.
    """
    plan, problems, failed = run.plan, [], []
    steps = [step for step in (*plan.steps, *plan.runnable_hooks) if not consent.is_given(plan, step.target)]
    chosen = [[step for step in steps if step.ref.group_kind == r.kind and r.concerns(run, step)] for r in _REFUSED]
    claims_objects = run.set_session and run.options.mode == Mode.WRITE
    run.live.read_now({*(step for each in chosen for step in each), *(plan.steps if claims_objects else ())})
    for rule, concerned in zip(_REFUSED, chosen, strict=True):
        found = run.cluster.gather(lambda step: _as_written(run, step), concerned)
        failed += [each for each in found if isinstance(each, Outcome)]
        problems += [
            Problem(f"{step.ref}: {loss}. To accept that, {consent.how_to_give(plan, step.target)}", step.source)
            for step, loss in rule.losses(run, [each for each in found if isinstance(each, tuple)])
        ]
    if problems := [*problems, *prune.objections(run)]:
        raise InputError(problems)
    failed += _cannot_resize(run) if run.options.mode == Mode.WRITE and run.options.recreate else []
    return [*failed, *_owned_by_others(run)] if claims_objects else failed


def _as_written(run: Run, step: Step) -> tuple[Step, Body] | Outcome | None:
    """The step with all that it keeps of its live object, and that object. None if nothing is to be overwritten."""
    try:
        live = run.live.cached(step) or (run.cluster.get(step.target) if run.live.may_exist(step) else None)
    except Failure as error:
        return Outcome.failure(step, error)
    if not live or is_terminating(live) or (step.policy.honour_pause and is_paused(live)):
        return None
    run.live.remember(step.ref, live)
    step = with_what_stays(run, step)
    is_left = marks.is_create_only(step, live) or owners.objection(step, live) or owners.is_others_crd(step, live)
    return None if is_left else (kept.fitted(step, live), live)


def _owned_by_others(run: Run) -> list[Outcome]:
    """Only a dry run can tell whether a CRD or Namespace of another set may be shared."""
    theirs = [step for step in run.plan.steps if (live := run.live.cached(step)) and owners.objection(step, live)]
    tried = run.cluster.gather(
        lambda step: create_or_replace(run.cluster, step, run.live.cached(step), dry_run=True), theirs
    )
    return [each for each in tried if not each.ok]


def _cannot_resize(run: Run) -> list[Outcome]:
    """Only a dry run can tell whether a StatefulSet's claims can follow its templates."""

    def tried(step: Step) -> Outcome | None:
        found = _as_written(run, step)
        if not (isinstance(found, tuple) and storage.resized(found[0].body, found[1])):
            return None
        outcome = create_or_replace(run.cluster, with_what_stays(run, step), found[1], dry_run=True)
        return outcome if isinstance(outcome.error, storage.CannotResize) else None

    steps = [step for step in run.plan.steps if storage.templates(step.body)]
    run.live.read_now(steps)
    return list(filter(None, run.cluster.gather(tried, steps)))
