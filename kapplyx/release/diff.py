"""`diff` and `--dry-run`: what `roll_out` would do with a plan. Nothing is written, and the set is not locked."""

import re

from kapplyx.core.errors import Failure, Forbidden
from kapplyx.core.events import Emit, Note
from kapplyx.core.model import Action, Report
from kapplyx.core.options import Mode
from kapplyx.core.plan import Plan
from kapplyx.release.preview import preflight
from kapplyx.release.preview.check import refusal
from kapplyx.release.preview.dry_run import dry_run
from kapplyx.release.preview.hooks import due_event, preview_hooks
from kapplyx.release.run import Run
from kapplyx.release.sets.session import Session
from kapplyx.release.steps import prune
from kapplyx.release.steps.explain import explain, skip_the_rest

_NO_RIGHT_TO_WRITE = re.compile(r"cannot (?:create|update|delete) resource")


def preview(session: Session, plan: Plan, emit: Emit) -> Report:
    run = Run(session, plan, emit)
    prune.check_limits(run)
    done = run.first_outcomes()
    with run.results.close_set_and_report(done):
        try:
            done.add(dry_run(run))
        except Failure as reason:
            done.add(skip_the_rest(run, done, reason))
        done.add(explain(run, done))
        if done.ok:
            done.add(prune.acquire_and_prune(run, done))
        elif plan.options.prune:
            run.emit(Note(prune.NOTHING_PRUNED))
        if plan.is_all_or_nothing and not done.ok:
            done.add(refusal(run, done, "a rollback writes nothing, because the dry run failed").outcomes)
        pruned = {each.ref for each in done if each.action == Action.PRUNED}
        done.add(preflight.check(run, done, lambda: pruned))
        if done.ok:
            done.add(preview_hooks(run, due_event(run, done, lambda: pruned)))
        if plan.options.mode == Mode.LOCAL_PREVIEW:
            run.emit(
                Note("The server has not checked this result: its validation and admission may refuse or alter it.")
            )
        elif any(isinstance(each.error, Forbidden) and _NO_RIGHT_TO_WRITE.search(str(each.error)) for each in done):
            run.emit(Note("A dry run needs the right to write. diff --read-only needs only the right to read."))
    return run.results.report
