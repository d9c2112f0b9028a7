"""`diff` and `--dry-run`: report a run's change set. Nothing is written, and the set is not locked."""

import re
from collections.abc import Callable

from kapplyx.core.errors import Forbidden
from kapplyx.core.events import Emit, Note, Warn
from kapplyx.core.model import Action, Report
from kapplyx.core.options import Mode
from kapplyx.core.outcome import ChangeSet, Outcomes, State, Stop
from kapplyx.core.plan import Plan
from kapplyx.release.change_set import Review, change_set, refuse_if_failed
from kapplyx.release.losses.judge import judge
from kapplyx.release.run import Run
from kapplyx.release.sets.session import Session
from kapplyx.release.steps import prune
from kapplyx.release.steps.explain import explain, skip_the_rest

_NO_RIGHT_TO_WRITE = re.compile(r"cannot (?:create|update|delete) resource")

Save = Callable[[Run, ChangeSet], None]


def preview(session: Session, plan: Plan, emit: Emit, review: Review | None = None, save: Save | None = None) -> Report:
    """Report what `roll_out` would do with a plan. `save` is handed the change set too."""
    run = Run(session, plan, emit)
    judge(run)  # the dry run meets the same failures
    done = run.first_outcomes()
    with run.results.close_set_and_report(done):
        changes = change_set(run, done)
        try:
            if review or plan.is_all_or_nothing:  # any other run shows the rest of its changes beside a failure
                refuse_if_failed(run, changes, review)
        except Stop as reason:
            done.add(skip_the_rest(run, done, reason))
        done.add(explain(run, done))
        for warning in changes.warnings:
            run.emit(Warn(warning))
        if plan.options.prune and not (done.ok or any(each.action == Action.PRUNED for each in done)):
            run.emit(Note(prune.NOTHING_PRUNED))
        if plan.options.mode == Mode.LOCAL_PREVIEW:
            run.results.unread = () if plan.options.allow_unread else _unread(plan, done)
            run.emit(
                Note("The server has not checked this result: its validation and admission may refuse or alter it.")
            )
        elif any(isinstance(each.error, Forbidden) and _NO_RIGHT_TO_WRITE.search(str(each.error)) for each in done):
            run.emit(Note("A dry run needs the right to write. diff --read-only needs only the right to read."))
    if save:
        save(run, changes)
    return run.results.report


def _unread(plan: Plan, done: Outcomes) -> tuple[str, ...]:
    objects = (str(each.ref) for each in done if each.state == State.UNSEEN)
    return (*objects, *["what the chart looks up"] * plan.lacks_lookups)
