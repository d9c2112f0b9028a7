"""What a run would do: each write, delete and hook, found out by reads and dry runs.

`diff` prints the change set, and a saved plan holds it. `--atomic`, `rollback`, `apply --plan` and a release with
hooks judge it before their first write.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

from kapplyx.core.errors import Denied, DeniedUnquoted, Failure
from kapplyx.core.model import Action
from kapplyx.core.options import Mode
from kapplyx.core.outcome import ChangeSet, Outcome, Outcomes, State, Stop
from kapplyx.release.preview import preflight
from kapplyx.release.preview.dry_run import dry_run
from kapplyx.release.preview.hooks import due_event, preview_hooks, unread_hooks
from kapplyx.release.run import Run
from kapplyx.release.steps.explain import skip_the_rest
from kapplyx.release.steps.prune import Prune
from kapplyx.rules.kinds import ADMISSION
from kapplyx.rules.ordering import hooks


class Review(Protocol):
    """Something that a change set has to agree with, as a saved plan is."""

    def check(self, run: Run, changes: ChangeSet) -> None:
        """Raise Stop unless it does."""


def change_set(run: Run, found: Outcomes) -> ChangeSet:
    """Work out what `run` would do. Outcomes go into `found` as they come, so that a fatal error loses none."""
    prune = Prune(run, Mode.SERVER_DRY_RUN if run.options.mode == Mode.WRITE else run.options.mode)
    try:
        found.add(dry_run(run))
    except Failure as reason:
        found.add(skip_the_rest(run, found, reason))
    if found.ok:
        found.add(prune.after(found))
        found.add(_deletes_that_admission_may_yet_allow(found))
    pruned = {each.ref for each in found if each.action == Action.PRUNED}
    found.add(preflight.check(run, found, pruned))
    if not found.ok:
        return ChangeSet(found, warnings=prune.warnings)
    event = due_event(run, found)
    due = hooks.for_run(run.plan.runnable_hooks, event)
    found.add(preview_hooks(run, due))
    found.add(unread_hooks(run, event))
    return ChangeSet(found, event, due, prune.warnings)


def _deletes_that_admission_may_yet_allow(found: Outcomes) -> Iterator[Outcome]:
    """Take a denied delete for accepted, if the run changes or prunes a policy or webhook before it."""
    changed = next((each.ref for each in found if each.writes and each.ref.group == ADMISSION), None)
    for each in (each for each in found if changed and isinstance(each.error, Denied | DeniedUnquoted)):
        warning = f"its delete is denied as things stand, but this run changes {changed} first"
        yield replace(each, state=State.DONE, action=Action.PRUNED, error=None).warned(warning)


def refuse_if_failed(run: Run, changes: ChangeSet, review: Review | None = None) -> None:
    """Raise Stop if the run must write nothing. All that it would have written or deleted is then skipped."""
    if review:
        review.check(run, changes)
    rule = run.plan.all_or_nothing_by or (review and "--plan")
    if rule and not changes.outcomes.ok:
        is_preflight = all(each.ok or isinstance(each.error, preflight.CannotStart) for each in changes.outcomes)
        reason = f"{rule} writes nothing, because {'preflight' if is_preflight else 'the dry run'} failed"
        skipped = (
            Outcome(each.target, each.source, State.SKIPPED, reason=reason) if each.ok and each.writes else each
            for each in changes.outcomes
        )
        raise Stop(reason, skipped)
