"""A whole run of `delete`: the objects of some manifests, or the members of a set."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kapplyx.cluster.client import Cluster
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import Failure, NoSuchKind
from kapplyx.core.events import Emit, Note, Warn
from kapplyx.core.model import Action, Body, Manifest, Ref, Report, Target
from kapplyx.core.options import Hooks, Mode, Options
from kapplyx.core.outcome import Outcome, Outcomes, State, Stop
from kapplyx.core.plan import DeleteTarget, Plan, Step
from kapplyx.release.plan import build_plan
from kapplyx.release.preview.hooks import preview_hooks
from kapplyx.release.results import not_opened
from kapplyx.release.run import Run
from kapplyx.release.sets import chart_crds
from kapplyx.release.sets.members import list_members
from kapplyx.release.sets.session import Session, Sessions, SetSession
from kapplyx.release.siblings import Siblings
from kapplyx.release.steps.delete import MemberChecks, delete_in_order
from kapplyx.release.steps.explain import warn_of_members
from kapplyx.release.steps.hooks import run_hooks
from kapplyx.release.steps.orphan import leave_set, orphan_members
from kapplyx.release.steps.prune import doubtful_warning
from kapplyx.rules.formats.record import as_not_installed, was_deleted
from kapplyx.rules.kinds import NAMESPACE
from kapplyx.rules.ordering import hooks


def delete_manifests(cluster: Cluster, manifests: Sequence[Manifest], options: Options, emit: Emit) -> Report:
    """Without `Hooks.RUN`, delete hooks are deleted like any other object."""
    cluster, options = cluster.within(Deadline(options.timeout, cluster.deadline)), replace(options, command="delete")
    hook_plan = _plan_hooks(cluster, manifests, options, emit)
    manifests = [each for each in manifests if not (hook_plan.hooks and hooks.runs_for(each.body, hooks.DELETE))]
    plan = build_plan(cluster, manifests, replace(options, hooks=Hooks.ORDINARY), emit)
    plan = replace(plan, hooks=hook_plan.hooks, options=hook_plan.options)

    def find(step: Step) -> list[DeleteTarget] | Outcome:
        named = Step(step.target._replace(name=step.lineage.name), step.body, step.source, step.policy, ())
        try:
            found = step.incarnations if step.prefix else [cluster.get(step.target)]
        except Failure as error:
            return Outcome.failure(named, error)
        targets = [
            DeleteTarget.of(step.target.resource, live, step.source)._replace(wave=step.wave or 0)
            for live in found
            if live
        ]
        return targets or Outcome.done(named, Action.ABSENT)

    run, done = Run(Session(cluster), plan, emit), Outcomes()
    with run.results.close_set_and_report(done):
        found = cluster.gather(find, plan.steps)
        targets = [target for each in found if isinstance(each, list) for target in each]
        done.add(_between_hooks(run, done, targets, None))
        done.add(warn_of_members(done))
        done.add(each for each in found if isinstance(each, Outcome))
        for each in plan.unplanned:
            # A kind that is served nowhere has no objects: an earlier run may have deleted its CRD.
            absent = Outcome.done(each, Action.ABSENT).warned(str(each.error))
            done.add([absent if isinstance(each.error, NoSuchKind) else Outcome.failure(each, each.error)])
    return run.results.report


def delete_set(
    cluster: Cluster, options: Options, emit: Emit, *, orphan: bool = False, siblings: Siblings | None = None
) -> Report:
    options = replace(options, command="delete")
    sessions = Sessions(cluster, options, emit, siblings)
    while True:
        with sessions.next() as session:
            assert isinstance(session, SetSession)
            if not session.open() or session.error:
                return not_opened(session, emit)
            plan = _plan_hooks(session.cluster, [] if orphan else _last_input(session, options), options, emit)
            run, done = Run(session, plan, emit), Outcomes()
            with run.results.close_set_and_report(done):
                if session.record and orphan:
                    done.add(orphan_members(run, session, done))
                elif session.record:
                    done.add(_delete_members(run, session, session.record, done))
                else:
                    emit(Note(f"There is no set {session.set.name} in the namespace {session.set.home.name}."))
            return run.results.report


def _last_input(session: SetSession, options: Options) -> Sequence[Manifest]:
    """Of the latest revision. Only --hooks cannot do without it."""
    latest = session.history.latest
    if not session.record or was_deleted(session.record):
        return []
    if options.hooks != Hooks.RUN:
        return stored.placed if (stored := session.history.input_if_readable(latest)) else []
    if not latest:
        raise Failure("the set has no history to take its hooks from; pass its files with -f")
    return session.history.input_of(latest).placed


def _plan_hooks(cluster: Cluster, manifests: Sequence[Manifest], options: Options, emit: Emit) -> Plan:
    if options.hooks != Hooks.RUN:
        if unrun := hooks.left_out(manifests, hooks.DELETE):
            emit(Note(unrun))
        return Plan((), options)
    plan = build_plan(cluster, [each for each in manifests if hooks.runs_for(each.body, hooks.DELETE)], options, emit)
    errors = [(step.ref, step.hook.error) for step in plan.hooks if step.hook and step.hook.error]
    for ref, error in (*errors, *((each.target.ref, each.error) for each in plan.unplanned)):
        raise Failure(f"the hook {ref} cannot be run: {error}")
    return replace(plan, manifests=manifests)


def _between_hooks(
    run: Run, done: Outcomes, targets: Sequence[DeleteTarget], checks: MemberChecks | None
) -> Iterator[Outcome]:
    """A post-delete hook runs once all has gone, but for a Namespace that it needs."""
    post = hooks.for_event(run.plan.runnable_hooks, "post-delete")
    needed = {Ref(*NAMESPACE, "", step.ref.namespace) for step in post}
    first, last = ([each for each in targets if (each.ref in needed) == is_last] for is_last in (False, True))
    wait = run.options.wait or bool(post)
    try:
        if run.options.mode != Mode.WRITE:
            yield from preview_hooks(run, hooks.for_run(run.plan.runnable_hooks, hooks.DELETE))
            yield from delete_in_order(run, targets, Action.DELETED, checks, wait=wait)
            return
        yield from run_hooks(run, done, "pre-delete")
        yield from delete_in_order(run, first, Action.DELETED, checks, wait=wait)
        if post and not done.ok:
            raise Stop("not everything was deleted")
        yield from run_hooks(run, done, "post-delete")
        yield from delete_in_order(run, last, Action.DELETED, checks, wait=wait) if last else ()
    except Stop as stop:
        yield from stop.outcomes
        yield from (Outcome.skipped(each, str(stop)) for each in targets if each.target not in done)
        yield from (Outcome.skipped(step, str(stop)) for step in done.untried(post))


def _delete_members(run: Run, session: SetSession, body: Body, done: Outcomes) -> Iterator[Outcome]:
    """The record goes last, and only with the last member, so that a repeat finds what is left."""
    applyset, wait = session.set, run.options.wait
    record = DeleteTarget(applyset.record, body)
    found = list_members(run.cluster, applyset, run.scope)
    for ref in found.doubtful:
        run.emit(Warn(doubtful_warning(ref)))
    crds = [Target.of(*each) for each in found.members if chart_crds.is_one(session.history, Ref.of(each[1]))]
    members = [each for each in found.members if Target.of(*each) not in crds]
    targets, spared = MemberChecks(run, set(), going=[record]).choose(members)
    home = [each for each in targets if each.ref == applyset.home]
    others = [each for each in targets if each.ref != applyset.home]
    try:
        if others or run.plan.hooks or not (spared or found.failures):
            session.acquire()
        yield from _between_hooks(run, done, others, MemberChecks(run, set(), going=[record]))
        yield from leave_set(run, session, crds, run.options.mode) if done.ok else ()
        if spared or found.failures or any(each.state != State.DONE for each in done):
            spared += [Outcome.spared(each, "it holds the record of the set, which still has members") for each in home]
            if done.ok and not found.failures:
                session.edit_record(as_not_installed)
        elif home:  # the record goes with its namespace
            session.lock.record_may_go = True
            ran = [DeleteTarget(each.target, each.after) for each in done.of(run.plan.hooks) if each.after]
            checks = MemberChecks(run, set(), going=[record, *others, *ran])
            yield from delete_in_order(run, home, Action.DELETED, checks, wait=wait)
        else:
            run.cluster.deadline.check()
            session.delete_record(run.cluster.deadline)
    except Failure as error:
        yield Outcome.failure(record, error)
    yield from (*spared, *found.failures)
