"""Work out what writing each object of a plan would do, by asking the server or, for `--read-only`, locally."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kapplyx.cluster.preview import Preview
from kapplyx.core.errors import Failure, Forbidden
from kapplyx.core.events import Advanced, Started, Warn
from kapplyx.core.model import Action, Body, Ref
from kapplyx.core.options import Mode
from kapplyx.core.outcome import Outcome, Outcomes, Stop
from kapplyx.core.paths import dig, format_path
from kapplyx.core.plan import Step
from kapplyx.core.text import abridged
from kapplyx.release.preview.predict import predict, read_under_any_version, starts_afresh
from kapplyx.release.run import Run
from kapplyx.release.steps.commit import Write, concurrently, fresh_needs
from kapplyx.release.steps.complete import completed
from kapplyx.release.steps.decide import without_requests
from kapplyx.release.steps.explain import EARLIER_WAVE_FAILED
from kapplyx.replace import create_or_replace, decide
from kapplyx.rules import server_errors
from kapplyx.rules.fields import unread
from kapplyx.rules.formats import rewrites
from kapplyx.rules.kinds import CRD, NAMESPACE
from kapplyx.rules.ordering import admission


def dry_run(run: Run) -> Iterator[Outcome]:
    """Yield what would become of each object. Raises Stop after a wave that fails, as a real run would."""
    plan, local = run.plan, None
    if run.options.mode == Mode.LOCAL_PREVIEW:
        from kapplyx.release.preview.local import LocalPreview

        local = LocalPreview(run.cluster)
    run.emit(Started("Checking", len(plan.steps)))
    run.check_record()
    earlier = Outcomes(run.session.siblings.earlier)
    # Pre hooks would have been created before anything else.
    earlier.add(Outcome.done(each, Action.CREATED) for each in plan.runnable_hooks if each.hook and each.hook.is_pre)
    for wave in plan.waves:
        for phase in wave.phases:
            run.live.read(phase, wave, Mode.SERVER_DRY_RUN)
            for outcome in earlier.adding(_phase(run, phase, earlier, local)):
                run.emit(Advanced(outcome.ref))
                yield outcome
            run.live.note_phase(earlier.of(phase), Mode.SERVER_DRY_RUN)
        while local and local.without_schema:
            version = local.without_schema.pop()
            run.emit(Warn(f"the schema of {version} cannot be read, so its defaults may show as changes"))
        if plan.unplanned or not earlier.ok:
            raise Stop(EARLIER_WAVE_FAILED)


def _phase(run: Run, phase: Sequence[Step], earlier: Outcomes, local: Preview | None) -> Iterator[Outcome]:
    todo = []
    for step in completed(run, phase, earlier):
        if isinstance(step, Outcome):
            yield step
        elif emptied := [need for need in step.needs if (did := earlier.written(need)) and starts_afresh(did)]:
            yield _unchecked(run, step, None, emptied[0])
        elif outcome := without_requests(run, step, earlier):
            yield outcome
        else:
            todo.append(Write(step))
    yield from concurrently(run, todo, lambda each: _one(run, each.step, earlier, local))


def _one(run: Run, step: Step, earlier: Outcomes, local: Preview | None) -> Outcome:
    if local:
        outcome = _locally(run, step, earlier, local)
    else:
        outcome = create_or_replace(run.cluster, step, run.live.get(step), dry_run=True)
    # A refusal may mean only that the server has not seen what this run would have written before.
    need = outcome.error and server_errors.blamed(outcome.error, fresh_needs(step, earlier))
    if outcome.error and not need:
        need = _webhook_yet_to_start(run, outcome.error)
    return _predicted(run, step, outcome.before, need, earlier) if need else outcome


def _webhook_yet_to_start(run: Run, error: Failure) -> Ref | None:
    """The configuration of a webhook that did not answer, if a set that has to be ready before this one installs it."""
    return next((each.ref for each in run.session.siblings.needed if admission.is_starting(error, [each])), None)


def _locally(run: Run, step: Step, earlier: Outcomes, preview: Preview) -> Outcome:
    """With no POST to tell whether it exists, it is read, unless its Namespace or CRD is yet to be created."""
    containers = [need for need in fresh_needs(step, earlier) if need.group_kind in (NAMESPACE, CRD)]
    for need in containers:
        if (did := earlier.written(need)) and did.action == Action.CREATED and did.change:  # a hook has no change
            return _unchecked(run, step, None, need)
    live = run.live.cached(step)
    try:
        live = live or run.cluster.get(step.target)
        if not live and (crd := next((need for need in containers if need.group_kind == CRD), None)):
            return _predicted(run, step, None, crd, earlier)  # its version may be new
        step = _with_unread_fields_as_live(run, step, live) if live else step
        return Outcome.from_change(decide(rewrites.relying_on(run.rewrites, step), live, preview))
    except Forbidden as refusal:
        return Outcome.unseen(step, f"it cannot be read: {server_errors.without_subject(refusal)}")
    except Failure as error:
        return replace(Outcome.failure(step, error), uid=dig(live, "metadata", "uid"), before=live)


def _with_unread_fields_as_live(run: Run, step: Step, live: Body) -> Step:
    if not (step.source and (unknown := run.plan.unread_fields.get(step.source))):
        return step
    body, paths = unread.as_live(step.body, live, unknown)
    if paths:
        fields = abridged([format_path(each) for each in paths], 3)
        run.results.warn(step.target, f"not compared, because the chart may make it from a lookup: {fields}")
    return replace(step, body=body)


def _predicted(run: Run, step: Step, live: Body | None, need: Ref, earlier: Outcomes) -> Outcome:
    if not live and need.group_kind == CRD and (did := earlier.written(need)) and did.action == Action.REPLACED:
        live = read_under_any_version(run.cluster, step)
    return _unchecked(run, step, live, need)


def _unchecked(run: Run, step: Step, live: Body | None, need: Ref) -> Outcome:
    """A local preview says once, of all its objects, that the server has not checked them."""
    try:
        outcome = Outcome.from_change(predict(step, live))
    except Failure as error:
        return replace(Outcome.failure(step, error), uid=dig(live, "metadata", "uid"), before=live)
    if run.options.mode == Mode.LOCAL_PREVIEW:
        return outcome
    return outcome.warned(f"not checked by the server, because {need} is not applied yet")
