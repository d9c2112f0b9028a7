"""The input of a run with `--chart`: which values, install or upgrade, and which revision it is rendered for."""

from collections.abc import Sequence

from kapplyx.core.events import Emit, ignore
from kapplyx.core.model import Manifest
from kapplyx.core.options import Mode, Options, ReadAhead
from kapplyx.core.outcome import Outcomes
from kapplyx.core.plan import Plan
from kapplyx.manifests.chart import Chart
from kapplyx.manifests.helm import Fetched, Helm
from kapplyx.manifests.sources import Input
from kapplyx.release.change_set import change_set
from kapplyx.release.charts import takeover
from kapplyx.release.charts.render import Renderer
from kapplyx.release.charts.stored_values import refuse_unknown_values, with_stored_values
from kapplyx.release.losses.passwords import keeping_passwords
from kapplyx.release.reads.read_ahead import read_ahead
from kapplyx.release.run import Run
from kapplyx.release.sets import installed
from kapplyx.release.sets.session import Session, SetSession
from kapplyx.rules.ordering import hooks


class ChartInput:
    def __init__(self, chart: Chart, given: Input, *, has_own_note: bool, is_review: bool) -> None:
        """A review renders twice, to see what is known only at apply."""
        self._helm = Helm(chart)
        self._given = given
        self._has_own_note = has_own_note
        self._is_review = is_review
        self._fetched: Fetched | None = None
        self.renderer: Renderer | None = None
        """That of the latest try."""

    def plan(self, session: Session, files: Sequence[Manifest], options: Options, emit: Emit) -> Plan:
        """Render the chart, and plan it together with the objects of `-f` and `-k`."""
        assert isinstance(session, SetSession)
        helms_objects = takeover.begin(session, options, emit)
        self._fetched = self._fetched or self._helm.fetch(session.cluster.deadline)
        helm = Helm(with_stored_values(self._helm.chart, session.history))
        renderer = self.renderer = Renderer(
            session, helm, self._fetched, self._given, options, is_review=self._is_review, earlier=self.renderer
        )

        def plan_for(event: str, revision: int) -> Plan:
            return takeover.with_inherited(renderer.plan(files, event, revision, self._has_own_note), helms_objects)

        history, latest = session.history, session.history.latest
        if (event := installed.recorded(session)) != hooks.UPGRADE:
            plan = plan_for(hooks.INSTALL, 1)
            live = read_ahead(session.cluster, [*plan.steps, *plan.runnable_hooks], ReadAhead.ALWAYS, Mode.WRITE).found
            event = installed.event_of(session, plan, lambda step: live.get(step.ref))
            plan = keeping_passwords(plan, live) if event == hooks.INSTALL else plan_for(event, history.next_number)
        elif latest and latest.was_live and renderer.uses_revision:
            plan = plan_for(event, latest.rendered_as or 1)
            plan = plan if _changes_nothing(session, plan) else plan_for(event, history.next_number)
        else:
            plan = plan_for(event, history.next_number)
        refuse_unknown_values(self._helm.chart, session, plan)
        for said in renderer.said:
            emit(said)
        return plan


def _changes_nothing(session: Session, plan: Plan) -> bool:
    changes = change_set(Run(session, plan, ignore), Outcomes())
    tests = {step.target for step in changes.hooks}
    writes = any(each.writes for each in changes.outcomes if each.target not in tests)
    return changes.outcomes.ok and not (writes or changes.hook_event)
