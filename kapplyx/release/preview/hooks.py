"""Which hooks a run would run, judged from a dry run of its other objects."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from kapplyx.cluster.preview import ServerPreview
from kapplyx.core.errors import ApiError, Denied, Failure, Forbidden
from kapplyx.core.model import Body
from kapplyx.core.options import Mode
from kapplyx.core.outcome import Change, Outcome, Outcomes
from kapplyx.core.plan import Step
from kapplyx.release.preview.predict import predict
from kapplyx.release.run import Run
from kapplyx.release.steps.hooks import as_successor, why_replaced_in_place
from kapplyx.replace import decide
from kapplyx.rules import kinds
from kapplyx.rules.formats.record import unfinished_hooks
from kapplyx.rules.formats.stored_input import StoredInput
from kapplyx.rules.ordering import hooks
from kapplyx.rules.readiness import status


def due_event(run: Run, trial: Outcomes) -> str | None:
    """The event whose hooks are due, given the writes and deletes in `trial`. None if there are none but the tests."""
    if event := hooks.own_event(run.options):
        return event if run.plan.runnable_hooks else None
    event = run.event
    steps = [step for step in run.plan.runnable_hooks if hooks.runs_for(step.body, event)]
    is_due = steps and (
        event == hooks.INSTALL
        or unfinished_hooks(run.session.record)
        or any(each.writes for each in trial)
        or _have_changed(run, steps)
        or any(run.cluster.gather(partial(_has_not_succeeded, run), steps))
    )
    return event if is_due else None


def _have_changed(run: Run, steps: Sequence[Step]) -> bool:
    """The history has one digest of all hooks, which tells nothing if one of them has a field that is unread."""
    if not run.set_session or any(step.source in run.plan.unread_fields for step in steps):
        return False
    return run.set_session.history.has_other_hooks(StoredInput.of(run.plan))


def unread_hooks(run: Run, event: str | None) -> list[Outcome]:
    """The upgrade hooks of which a read-only diff cannot tell whether they have changed, and so would run."""
    if event or not run.set_session or run.options.mode != Mode.LOCAL_PREVIEW:
        return []
    history = run.set_session.history

    def why_unread(step: Step) -> str | None:
        if kinds.of(step.ref).secret and history.latest and not history.input_if_readable(history.latest):
            return "the set's history cannot be read"
        return "the chart may make it from a lookup" if step.source in run.plan.unread_fields else None

    steps = (step for step in run.plan.runnable_hooks if hooks.runs_for(step.body, hooks.UPGRADE))
    return [Outcome.unseen(step, reason) for step in steps if (reason := why_unread(step))]


def preview_hooks(run: Run, due: Sequence[Step]) -> list[Outcome]:
    """What running each of these hooks would do to its object."""
    return run.cluster.gather(partial(_preview, run), due)


def _preview(run: Run, step: Step) -> Outcome:
    if step.hook and step.hook.error:
        return Outcome.failure(step, step.hook.error)
    live = None
    with suppress(ApiError):
        live = run.cluster.get(step.target)
    server = None if run.options.mode == Mode.LOCAL_PREVIEW else ServerPreview(run.cluster, [])
    try:
        stays = live and why_replaced_in_place(run, step, live)
        if live and not stays:
            step = as_successor(step, live)
            if server:
                server.delete(step, live)
        change = _checked(step, live if stays else None, server)
    except Failure as error:
        return replace(Outcome.failure(step, error), before=live)
    return Outcome.from_change(change)


def _checked(step: Step, live: Body | None, server: ServerPreview | None) -> Change:
    """Of the server's refusals only an invalid body counts. Any other may end with what comes before the hook."""
    try:
        if server and not kinds.is_custom(step.ref.group):
            if live:
                return decide(step, live, server)
            server.validate_as_new(step, step.body)
    except ApiError as error:
        if error.status in (400, 422) and not isinstance(error, Denied) and "allocated" not in str(error):
            raise
    return predict(step, live)


def _has_not_succeeded(run: Run, step: Step) -> bool:
    """A Job or Pod that is still there says how it went, also where no record of a set does."""
    live = None
    with suppress(Forbidden):
        live = run.cluster.get(step.target) if kinds.of(step.ref).runs_to_completion else None
    return bool(live and (not status.has_finished(live) or kinds.of(live).readiness(live).failed))
