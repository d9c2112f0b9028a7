"""The input of a run with `--chart`: which values, install or upgrade, and which revision it is rendered for."""

from collections.abc import Sequence
from dataclasses import replace

from kapplyx.core.errors import InputError
from kapplyx.core.events import Emit, ignore
from kapplyx.core.model import Body, Manifest, Ref
from kapplyx.core.options import Mode, Options, ReadAhead
from kapplyx.core.outcome import Outcomes
from kapplyx.core.plan import Plan, Step
from kapplyx.manifests.chart import SOURCE_PREFIX, Chart
from kapplyx.manifests.helm import Fetched, Helm
from kapplyx.manifests.reused_values import beneath
from kapplyx.manifests.sources import Input
from kapplyx.release.change_set import change_set
from kapplyx.release.charts import takeover
from kapplyx.release.charts.render import Renderer
from kapplyx.release.losses.passwords import generated_keys
from kapplyx.release.reads.read_ahead import read_ahead
from kapplyx.release.run import Run
from kapplyx.release.sets import installed
from kapplyx.release.sets.history import History
from kapplyx.release.sets.session import Session, SetSession
from kapplyx.rules import consent, kinds
from kapplyx.rules.formats.record import is_installed, unstored_values
from kapplyx.rules.formats.revisions import Revision, Status
from kapplyx.rules.ordering import hooks


class ChartInput:
    def __init__(self, chart: Chart, given: Input, *, has_own_note: bool, is_review: bool) -> None:
        """A review renders twice, to see what is known only at apply."""
        self._helm = Helm(chart)
        self._given = given
        self._has_own_note = has_own_note
        self._is_review = is_review
        self._fetched: Fetched | None = None

    def plan(self, session: Session, files: Sequence[Manifest], options: Options, emit: Emit) -> Plan:
        """Render the chart, and plan it together with the objects of `-f` and `-k`."""
        assert isinstance(session, SetSession)
        helms_objects = takeover.begin(session, options, emit)
        self._fetched = self._fetched or self._helm.fetch(session.cluster.deadline)
        helm = Helm(_with_stored_values(self._helm.chart, session.history))
        renderer = Renderer(session, helm, self._fetched, self._given, options, is_review=self._is_review)

        def plan_for(event: str, revision: int) -> Plan:
            return takeover.with_inherited(renderer.plan(files, event, revision, self._has_own_note), helms_objects)

        history, latest = session.history, session.history.latest
        if (event := installed.recorded(session)) != hooks.UPGRADE:
            plan = plan_for(hooks.INSTALL, 1)
            live = read_ahead(session.cluster, [*plan.steps, *plan.runnable_hooks], ReadAhead.ALWAYS, Mode.WRITE).found
            event = installed.event_of(session, plan, lambda step: live.get(step.ref))
            plan = _keeping_passwords(plan, live) if event == hooks.INSTALL else plan_for(event, history.next_number)
        elif latest and latest.was_live and renderer.uses_revision:
            plan = plan_for(event, latest.rendered_as or 1)
            plan = plan if _changes_nothing(session, plan) else plan_for(event, history.next_number)
        else:
            plan = plan_for(event, history.next_number)
        for said in renderer.said:
            emit(said)
        return plan


def _with_stored_values(chart: Chart, history: History) -> Chart:
    """The chart with the values of its last successful run beneath the given ones, if that is asked for."""
    if chart.reuse_values is False or (chart.values and not chart.reuse_values):
        return chart
    had_values, last = unstored_values(history.record), None  # None: nothing tells
    if had_values is None and (last := _last_of_a_chart(history)):
        had_values = last.has_values
    elif had_values is None and not is_installed(history.record):
        had_values = False
    if had_values and not chart.reuse_values:
        run = f"revision {last.revision}" if last else "the last run, which kept no history,"
        reuse = "--reuse-values to take that revision's, or " if last else ""
        raise InputError(
            f"{run} was given values, and this run has none; pass them, or {reuse}"
            "--reset-values for the chart's defaults"
        )
    if not chart.reuse_values or had_values is False:
        return chart
    if not (last and had_values and (stored := history.input_of(last).chart)):
        raise InputError("the set's history has no values to reuse; pass all of them once, without --reuse-values")
    return chart._replace(values=beneath(stored, chart.values))


def _last_of_a_chart(history: History) -> Revision | None:
    """A run that had only files says nothing of the values. Before format 4, only the input tells which it was."""

    def may_be_of_a_chart(revision: Revision) -> bool:
        if revision.has_values is not None or not (stored := history.input_if_readable(revision)):
            return True
        return any(each.source and each.source.file.startswith(SOURCE_PREFIX) for each in stored.manifests)

    candidates = [each for each in history.readable if each.status == Status.SUCCEEDED] or history.lasting
    if all(each.has_values is None for each in candidates):
        return candidates[-1] if candidates else None
    return next(filter(may_be_of_a_chart, reversed(candidates)))


def _changes_nothing(session: Session, plan: Plan) -> bool:
    changes = change_set(Run(session, plan, ignore), Outcomes())
    tests = {step.target for step in changes.hooks}
    writes = any(each.writes for each in changes.outcomes if each.target not in tests)
    return changes.outcomes.ok and not (writes or changes.hook_event)


def _keeping_passwords(plan: Plan, live: dict[Ref, Body]) -> Plan:
    """An install leaves the generated values that exist. An earlier attempt may have started a database with them."""
    steps = (step for step in (*plan.steps, *plan.runnable_hooks) if not consent.is_given(plan, step.target))
    kept = dict(
        generated_keys(
            plan, [(step, live[step.ref]) for step in steps if kinds.of(step.ref).secret and step.ref in live]
        )
    )

    def keeping(step: Step) -> Step:
        ignore = (*step.policy.ignore, *(("data", key) for key in kept.get(step, ())))
        return replace(step, policy=step.policy._replace(ignore=ignore)) if step in kept else step

    return replace(plan.with_steps(keeping), hooks=tuple(map(keeping, plan.hooks)))
