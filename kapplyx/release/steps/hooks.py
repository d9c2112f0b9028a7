"""Run Helm's hooks as Helm does: one at a time, each to its end, and deleted as its policy says."""

from collections.abc import Iterator, Sequence

from kapplyx.cluster.deletion import delete_object, wait_until_deleted
from kapplyx.core.errors import Cancelled, Failure, Forbidden, OtherSet
from kapplyx.core.events import Emit, Note, Warn, Written
from kapplyx.core.model import PART_OF, Action, Body, Collection
from kapplyx.core.outcome import ChangeSet, Outcome, Outcomes, Stop
from kapplyx.core.paths import dig, label, without
from kapplyx.core.plan import Check, DeleteTarget, Plan, Step
from kapplyx.release.losses.claims import Claims
from kapplyx.release.run import Run
from kapplyx.release.steps.commit import Write, commit
from kapplyx.release.waiting.wait import wait_until_ready
from kapplyx.rules import annotations, kinds
from kapplyx.rules.fields import kept
from kapplyx.rules.fields.managed_fields import owns_membership
from kapplyx.rules.formats.record import NOT_INSTALLED, UNFINISHED_HOOKS
from kapplyx.rules.kinds import CRD, Stage
from kapplyx.rules.ordering import hooks
from kapplyx.rules.protection import why_protected
from kapplyx.rules.readiness import pods
from kapplyx.rules.readiness.status import has_finished

_RUNNING = "it is still running"
_CREATE_ONLY = "it is create-only"


def expect(run: Run, changes: ChangeSet) -> None:
    """Have each hook that is due reported as skipped, unless the run gets as far as running it."""
    run.results.expect(
        Outcome.skipped(step, "an earlier part of the release did not succeed") for step in changes.hooks
    )


def warn_of_no_tests(plan: Plan, emit: Emit) -> None:
    """Say so if `--test` has nothing to run, since its exit 0 would pass for tests that succeeded."""
    if not plan.unplanned and not hooks.for_event(plan.runnable_hooks, hooks.TEST):
        emit(Warn(f"--test runs no test, because no object of the input is annotated {hooks.HELM}: {hooks.TEST}"))


def job_follows(changes: ChangeSet) -> bool:
    """Whether a hook that is a Job or Pod runs after the last wave."""
    late = (
        step for name in (f"post-{changes.hook_event}", hooks.TEST) for step in hooks.for_event(changes.hooks, name)
    )
    return any(kinds.of(step.ref).runs_to_completion for step in late)


def run_pre_hooks(run: Run, done: Outcomes, changes: ChangeSet) -> Iterator[Outcome]:
    """Run the pre hooks, after only the new Namespaces and CRDs, which they may need. Raises Stop on a failure."""
    if not hooks.for_event(run.plan.runnable_hooks, event := f"pre-{changes.hook_event}"):
        return
    definitions = [step for step in done.untried(run.plan.steps) if kinds.of(step.ref).stage == Stage.DEFINITIONS]
    new = [step for step in definitions if changes.outcomes[step.target].action == Action.CREATED]
    yield from commit(run, [Write(step) for step in new], done)
    if failed := [each for each in done if not each.ok]:
        raise Stop(f"{failed[0].ref} failed")
    yield from run_hooks(run, done, event)
    run.live.expire()


def run_post_hooks_and_tests(run: Run, done: Outcomes, changes: ChangeSet) -> Iterator[Outcome]:
    yield from run_hooks(run, done, f"post-{changes.hook_event}")
    if run.set_session and run.options.test and not run.options.atomic:  # a failed test must not run them again
        run.set_session.edit_record(lambda record: without(without(record, UNFINISHED_HOOKS), NOT_INSTALLED))
    yield from run_hooks(run, done, hooks.TEST)


def run_hooks(run: Run, done: Outcomes, event: str) -> Iterator[Outcome]:
    """Run the hooks of one event, such as `pre-upgrade`. Raises Stop on a failure."""
    steps = hooks.for_event(run.plan.runnable_hooks, event)
    for count, step in enumerate(steps):
        run.emit(Note(f"Running the {event} hook {step.ref}"))
        yield from _run_one(run, step, done)
        if not done[step.target].ok:
            if not run.cluster.deadline.reason:
                yield from _clean_up(run, [step], hooks.FAILED, done)
                yield from _clean_up(run, steps[:count], hooks.SUCCEEDED, done)
            reason = f"the hook {step.ref} failed"
            raise Stop(reason, (Outcome.skipped(later, reason) for later in steps[count + 1 :]))
    yield from _clean_up(run, steps[::-1], hooks.SUCCEEDED, done)


def _run_one(run: Run, step: Step, done: Outcomes) -> Iterator[Outcome]:
    try:
        run.cluster.deadline.check()
        earlier, stays = _make_way(run, step)
        run.live.remember(step.ref, earlier if stays else None)
    except Failure as error:
        yield Outcome.failure(step, error)
        return
    yield from commit(run, [Write(as_successor(step, earlier) if earlier and not stays else step)], done)
    if done[step.target].ok and kinds.of(step.ref).runs_to_completion:
        yield from wait_until_ready(run, [done[step.target]])


def as_successor(step: Step, earlier: Body) -> Step:
    """The hook with the ignored fields of the one whose place it takes. A Job or Pod is a new run of its manifest."""
    return step if kinds.of(step.ref).runs_to_completion else kept.fitted(step, earlier)


def _make_way(run: Run, step: Step) -> tuple[Body | None, bool]:
    """Delete an earlier run's hook, once it has stopped running. Returns it, and whether it stays after all."""

    def why_not_now(old: DeleteTarget) -> str | None:
        return why_replaced_in_place(run, step, old.live) or (_RUNNING if _is_running(run, old) else None)

    has_said = False
    try:
        for _ in run.cluster.deadline.attempts():
            if not (live := run.cluster.get(step.target)):
                return None, False
            stays = _delete(run, DeleteTarget(step.target, live), why_not_now)
            if stays != _RUNNING:
                break
            if not has_said:
                has_said = True
                run.emit(Note(f"Waiting for the hook {step.ref} of an earlier run, which is still running"))
    except Cancelled as halted:
        raise Cancelled(f"{halted}: the hook of an earlier run is still running") if has_said else halted from None
    if not stays:
        run.results.rerun_hooks.add(step.target)
    return live, bool(stays)


def why_replaced_in_place(run: Run, step: Step, live: Body) -> str | None:
    """Why the object that has a hook's name is not deleted first. Raises Failure if the hook then cannot be run."""
    assert step.hook
    theirs = label(live, PART_OF)
    if run.set_session and theirs not in (None, run.set_session.set.id) and not step.policy.adopt:
        raise OtherSet(theirs or "")
    if step.policy.left_alone or _is_create_only(step.body, live):
        return _CREATE_ONLY
    if _has_become_a_hook(run, live):
        reason = why_protected(live)
    elif hooks.BEFORE_CREATION not in step.hook.policies:
        reason = _why_kept(live) or f"its policy is not {hooks.BEFORE_CREATION}"
    elif kinds.of(live).runs_to_completion:
        reason = _why_kept(live)
    elif kinds.is_custom(step.ref.group):  # it may stand for a run, as a Workflow does
        reason = _why_kept(live) or Claims(run.cluster).why_holds_data(live)
    else:  # so that no kill comes between deleting a password and creating it
        reason = "only a Job, a Pod or a custom object has to be new"
    if reason and kinds.of(step.ref).runs_to_completion:  # replacing it would not run it
        raise Failure(f"an earlier one is in the way, and stays because {reason}; delete it")
    return reason


def _has_become_a_hook(run: Run, live: Body) -> bool:
    """Whether it is a Job or Pod that an earlier release of this set applied as an ordinary object, and has ended."""
    is_ours = run.set_session and label(live, PART_OF) == run.set_session.set.id and owns_membership(live)
    return bool(is_ours and kinds.of(live).runs_to_completion and not hooks.hook_of(live) and has_finished(live))


def _is_running(run: Run, hook: DeleteTarget) -> bool:
    kind = kinds.of(hook.ref)
    if not (kind.runs_to_completion and kind.pod_template):
        return kind.runs_to_completion and pods.is_running(hook.live)
    try:
        found = run.cluster.items(
            Collection(kinds.PODS, hook.ref.namespace), {"labelSelector": pods.selector(hook.live)}
        )
    except Forbidden:
        if is_active := bool(dig(hook.live, "status", "active")):
            run.emit(Warn(f"{hook.ref} is taken to be running, since it is active and its Pods cannot be listed"))
        return is_active
    return any(map(pods.is_running, found))


def _clean_up(run: Run, steps: Sequence[Step], policy: str, done: Outcomes) -> Iterator[Outcome]:
    def why_marked(now: DeleteTarget) -> str | None:
        return why_protected(now.live) or (_CREATE_ONLY if _is_create_only(now.live) else None)

    for step, outcome in zip(steps, done.of(steps), strict=True):
        if not (step.hook and policy in step.hook.policies and outcome.after):
            continue
        # One that was there before is judged as it was then.
        stays = _why_kept(outcome.before) if outcome.before else step.ref.group_kind == CRD
        if not (stays or _is_create_only(step.body)):
            try:
                _delete(run, DeleteTarget(step.target, outcome.after), why_marked)
            except Failure as error:
                yield outcome.warned(f"it could not be deleted afterwards: {error}")


def _delete(run: Run, hook: DeleteTarget, check: Check) -> str | None:
    """Returns why it stays, or None once it has gone."""
    if not (spared := delete_object(run.cluster, hook, [check]).spared):
        run.emit(Written(((hook.ref, Action.DELETED),)))
        wait_until_deleted(run.cluster, hook)
    return spared


def _why_kept(live: Body) -> str | None:
    """Helm would delete a claim or Namespace too, and an ordinary object that happens to have the name."""
    if not hooks.hook_of(live):
        return "it is no hook"
    return "it holds data" if kinds.of(live).holds_data else why_protected(live)


def _is_create_only(*bodies: Body) -> bool:
    return any(annotations.is_on(body, annotations.CREATE_ONLY) for body in bodies)
