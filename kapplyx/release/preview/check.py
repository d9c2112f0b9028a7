"""Dry-run a whole plan before its first write, for --atomic, hooks, preflight and `rollback`."""

from functools import cache, partial
from typing import NamedTuple

from kapplyx.core.errors import Failure
from kapplyx.core.options import Preflight
from kapplyx.core.outcome import Outcome, Outcomes, State, Stop
from kapplyx.core.plan import Plan
from kapplyx.release.preview import preflight
from kapplyx.release.preview.dry_run import dry_run
from kapplyx.release.preview.hooks import due_event, preview_hooks
from kapplyx.release.run import Run
from kapplyx.release.steps.explain import skip_the_rest
from kapplyx.release.steps.prune import refused_deletes, would_prune
from kapplyx.rules import kinds
from kapplyx.rules.ordering import hooks


class Checked(NamedTuple):
    trial: Outcomes = Outcomes()
    """What the dry run decided for each object."""
    hook_event: str | None = None
    """`install`, `upgrade` or `rollback`, if its hooks are due."""
    runs_hooks: bool = False
    """Whether those or any tests will run."""
    hooks_follow: bool = False
    """Whether a Job or Pod among them runs after the last wave."""


def must_check_first(plan: Plan) -> bool:
    return bool(_all_or_nothing(plan)) or preflight.needs_dry_run(plan)


def _all_or_nothing(plan: Plan) -> str | None:
    """What makes the run one that writes nothing if its dry run fails."""
    options = plan.options
    rules = {
        "a rollback": plan.is_all_or_nothing,
        "--preflight fail": options.preflight == Preflight.FAIL,
        "--atomic": options.atomic,
        "a release with hooks": plan.runnable_hooks,
    }
    return next((rule for rule, applies in rules.items() if applies), None)


def refusal(run: Run, trial: Outcomes, reason: str) -> Stop:
    """The end of a run whose dry run has failed. Whatever it would have written is skipped."""
    skipped = (
        Outcome(each.target, each.source, State.SKIPPED, reason=reason) if each.ok and each.writes else each
        for each in trial
    )
    return Stop(reason, skipped)


def check_first(run: Run) -> Checked:
    """Raises Stop if the dry run fails and the run is one that must then write nothing."""
    trial = Outcomes(Outcome.failure(each, each.error) for each in run.plan.unplanned)
    try:
        trial.add(dry_run(run))
    except Failure as reason:
        trial.add(skip_the_rest(run, trial, reason))
    culprit = "preflight" if trial.ok and not run.plan.is_all_or_nothing else "the dry run"
    pruned = cache(partial(would_prune, run, trial))
    trial.add(preflight.check(run, trial, pruned))
    event = due_event(run, trial, pruned) if trial.ok else None
    if trial.ok:
        trial.add(each for each in preview_hooks(run, event) if not each.ok)
    if run.plan.is_all_or_nothing and trial.ok:
        trial.add(refused_deletes(run, trial))
    if rule := None if trial.ok else _all_or_nothing(run.plan):
        raise refusal(run, trial, f"{rule} writes nothing, because {culprit} failed")
    due = hooks.for_run(run.plan.runnable_hooks, event)
    run.results.expect(Outcome.skipped(step, "an earlier part of the release did not succeed") for step in due)
    late = (step for name in (f"post-{event}", hooks.TEST) for step in hooks.for_event(due, name))
    return Checked(trial, event, bool(due), any(kinds.of(step.ref).runs_to_completion for step in late))
