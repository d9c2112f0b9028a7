"""`apply`, from start to end. `rollback` and each pass of `sync` make their own plans, and share `roll_out`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from kapplyx.cluster.client import Cluster
from kapplyx.core.deadline import INTERRUPTED
from kapplyx.core.errors import ClusterError, Failure
from kapplyx.core.events import Emit, Note, Started
from kapplyx.core.model import Manifest, Report
from kapplyx.core.options import Mode, Options, Preflight
from kapplyx.core.outcome import ChangeSet, Outcomes, Stop
from kapplyx.core.plan import Plan
from kapplyx.release import on_demand
from kapplyx.release.losses.judge import judge
from kapplyx.release.plan import build_plan, start_discovery, warn_of_idle_rules
from kapplyx.release.results import not_opened
from kapplyx.release.run import Run
from kapplyx.release.sets.session import Session, Sessions
from kapplyx.release.siblings import Siblings
from kapplyx.release.steps import prune
from kapplyx.release.steps.commit import commit
from kapplyx.release.steps.decide import decide
from kapplyx.release.steps.explain import EARLIER_WAVE_FAILED, explain, skip_the_rest
from kapplyx.release.steps.record import prepare_record
from kapplyx.rules.masking.masked_input import refuse_masked
from kapplyx.rules.preflight import pod_template

if TYPE_CHECKING:
    from kapplyx.release.change_set import Review
    from kapplyx.release.charts.input import ChartInput
    from kapplyx.release.diff import Save
    from kapplyx.release.review import PlanFile


def apply(
    cluster: Cluster,
    manifests: Sequence[Manifest],
    options: Options,
    emit: Emit,
    *,
    chart: "ChartInput | None" = None,
    review: "PlanFile | None" = None,
    save: "Save | None" = None,
    siblings: Siblings | None = None,
) -> Report:
    """Apply manifests, or in a dry run say what that would do. The report has one result an object, in their order.

    A fatal error is raised after `Finished` has told what was done.
    """
    sessions = Sessions(cluster, options, emit, siblings)
    while True:
        with sessions.next() as session:  # ends early if `acquire` finds that another run has had the set meanwhile
            if not (plan := open_and_plan(session, manifests, options, emit, chart)):
                return not_opened(session, emit)
            plan = review.as_reviewed(session, plan) if review else plan
            if options.mode == Mode.WRITE:
                return roll_out(session, plan, emit, review)
            return on_demand.diff.preview(session, plan, emit, review, save)


def open_and_plan(
    session: Session, manifests: Sequence[Manifest], options: Options, emit: Emit, chart: "ChartInput | None"
) -> Plan | None:
    """Open the set, render the chart if there is one, and make the plan. None if the time ran out first."""
    refuse_masked(manifests)
    discovery = start_discovery(session, manifests)
    if not session.open():
        return None
    if chart:
        plan = chart.plan(session, manifests, options, emit)
    else:
        plan = build_plan(session.cluster, manifests, options, emit, discovery())
    warn_of_idle_rules(plan, emit)
    if plan.options.test:
        on_demand.hooks.warn_of_no_tests(plan, emit)
    return session.siblings.fitted(plan)


def roll_out(session: Session, plan: Plan, emit: Emit, review: "Review | None" = None) -> Report:
    """Make the cluster say what the plan says. Nothing is written to an existing set before `session.acquire()`.

    A step yields outcomes as it works, so `done.add(step(...))` runs the step and keeps what came of each object.
    """
    run = Run(session, plan, emit)
    unsafe = judge(run)
    done, changes = run.first_outcomes(), ChangeSet(Outcomes())
    has_hooks = bool(plan.runnable_hooks) or plan.options.test
    with run.results.close_set_and_report(done):
        try:
            if unsafe:
                raise Stop(f"nothing is written, because {unsafe[0].ref} cannot be", unsafe)
            if review or _is_checked_first(plan):
                predicted = on_demand.change_set.change_set(run, Outcomes(done))
                on_demand.change_set.refuse_if_failed(run, predicted, review)
                changes = predicted
                on_demand.hooks.expect(run, changes)
            run.emit(Started("Applying", len(plan.steps)))
            done.add(prepare_record(run, done, changes))
            if session.is_new or changes.hooks:
                session.acquire()
            if has_hooks:
                done.add(on_demand.hooks.run_pre_hooks(run, done, changes))
            for wave in plan.waves:
                for phase in filter(None, map(done.untried, wave.phases)):
                    run.live.read(phase, wave, Mode.WRITE)
                    settled, writes = decide(run, phase, done, changes.outcomes)  # reads and dry runs only
                    done.add(settled)
                    if writes:
                        session.acquire()
                        done.add(commit(run, writes, done))
                if done.ok and wave.is_awaited:
                    done.add(on_demand.wait.wait_until_ready(run, done.of(wave.steps)))
                    run.live.expire()
                if not done.ok:
                    raise Stop(EARLIER_WAVE_FAILED)
            job_follows = has_hooks and on_demand.hooks.job_follows(changes)
            if session.has_waited or any(wave.is_awaited for wave in plan.waves) or run.holding_old_pods(done):
                done.add(on_demand.confirm.confirm_verdict(run, done, hooks_follow=job_follows))
            if done.ok and has_hooks:
                done.add(on_demand.hooks.run_post_hooks_and_tests(run, done, changes))
                done.add(on_demand.confirm.confirm_workloads(run, done) if job_follows else ())
            if _is_interrupted_atomic(run, done):  # nothing that followed the last write may have had to wait
                raise Stop(INTERRUPTED)
        except Failure as reason:  # Stop, a timeout, a signal, or a lock that is refused or lost
            done.add(skip_the_rest(run, done, reason))
        except ClusterError:  # the server or the login has gone
            if plan.options.atomic:
                done.add_undone(on_demand.undo.undo(run, done, changes.outcomes))
            raise
        done.add(explain(run, done))
        if is_released := done.ok:
            done.add(prune.acquire_and_prune(run, done))
        elif plan.options.atomic:
            done.add_undone(on_demand.undo.undo(run, done, changes.outcomes))
        elif plan.options.prune:
            run.emit(Note(prune.NOTHING_PRUNED))
    if is_released and _is_interrupted_atomic(run, done):
        rest = "The run has finished" if done.ok else "Run it again to finish pruning"
        run.emit(Note(f"The signal came after the release had succeeded, so nothing is rolled back. {rest}."))
    return run.results.report


def _is_checked_first(plan: Plan) -> bool:
    """Whether a run that writes has to know its change set beforehand. Any other creates first, and then compares."""
    warns = plan.options.preflight == Preflight.WARN and any(pod_template.template(each.body) for each in plan.steps)
    return warns or bool(plan.all_or_nothing_by)


def _is_interrupted_atomic(run: Run, done: Outcomes) -> bool:
    """Whether an --atomic run has had a signal, and has written something."""
    return run.options.atomic and run.cluster.deadline.reason == INTERRUPTED and any(each.writes for each in done)
