"""Find out which objects of a phase have to be written. Only reads and dry runs are sent."""

import time
from collections.abc import Sequence

from kapplyx.core.errors import Failure
from kapplyx.core.events import Advanced
from kapplyx.core.model import Action
from kapplyx.core.options import Mode
from kapplyx.core.outcome import Change, CheckedBy, Outcome, Outcomes
from kapplyx.core.paths import dig, is_terminating
from kapplyx.core.plan import Step
from kapplyx.release.run import Run
from kapplyx.release.steps.commit import Write, concurrently, fresh_needs, send
from kapplyx.release.steps.complete import completed
from kapplyx.replace import STILL_BEING_DELETED, plainly_unchanged
from kapplyx.rules.formats import ran_jobs
from kapplyx.rules.kinds import CRD
from kapplyx.rules.readiness import status


def decide(run: Run, phase: Sequence[Step], done: Outcomes, trial: Outcomes) -> tuple[list[Outcome], list[Write]]:
    """The outcomes of the objects that need no write, and the writes. `trial` is the run's dry run, if it made one.

    Once there is no lock left to take, an object in doubt counts as a write, and `commit` compares it as it goes.
    """
    settled, writes, in_doubt = [], [], []
    for step in completed(run, phase, done):
        if isinstance(step, Outcome):
            settled.append(step)
        elif outcome := without_requests(run, step, done):
            settled.append(outcome)
        elif (live := run.live.cached(step)) and is_terminating(live) and not step.policy.await_deletion:
            settled.append(Outcome.failure(step, Failure(STILL_BEING_DELETED)))
        elif (change := _still_holding(run, step, done, trial)) and change.action != Action.UNCHANGED:
            writes.append(Write(step, change))
        elif change and step.ref.group_kind != CRD:
            settled.append(Outcome.from_change(change))
        elif run.session.is_acquired or not run.live.may_exist(step):
            writes.append(Write(step))
        else:
            in_doubt.append(Write(step))
    began = time.monotonic()
    if in_doubt:
        run.session.prepare_to_acquire()
    for outcome in concurrently(run, in_doubt, lambda each: send(run, each, done, dry_run=True)):
        if outcome.ok and outcome.writes and outcome.change:
            writes.append(Write(outcome.change.step, None if outcome.action == Action.CREATED else outcome.change))
        else:
            settled.append(outcome)
    run.live.note_phase([], Mode.WRITE, time.monotonic() - began)
    for outcome in settled:
        run.emit(Advanced(outcome.ref, dig(outcome.after, "metadata", "resourceVersion")))
    return settled, writes


def without_requests(run: Run, step: Step, done: Outcomes) -> Outcome | None:
    """The outcome of an object whose dependency has failed, that is plainly unchanged, or that has run and gone."""
    if need := next((need for need in step.needs if (did := done.get(need)) and not did.ok), None):
        return Outcome.skipped(step, f"it needs {need}, which was not applied")
    live = run.live.cached(step)
    is_gone = not (run.live.may_exist(step) or step.ref in run.plan.known)  # `sync` knows if it was cut off
    if is_gone and not run.options.rerun and ran_jobs.has_run(run.session.record, step):
        return Outcome.done(step, Action.UNCHANGED)
    if live is None or (step.ref.group_kind == CRD and not status.definition(live).ready):
        return None
    change = plainly_unchanged(step, live)
    return Outcome.from_change(change) if change else None


def _still_holding(run: Run, step: Step, done: Outcomes, trial: Outcomes) -> Change | None:
    """What the dry run decided, unless the object, its stamp or something that it needs has changed since."""
    change = earlier.change if (earlier := trial.get(step.ref)) and earlier.ok else None
    holds = (
        change
        and change.action in (Action.REPLACED, Action.UNCHANGED)
        and change.checked_by != CheckedBy.NOBODY
        and change.live == run.live.cached(step)
        and change.step.body == step.body
        and not fresh_needs(step, done)
    )
    return change if holds else None
