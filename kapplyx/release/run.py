"""What the steps of one run share."""

from functools import cached_property

from kapplyx.core.events import Emit
from kapplyx.core.model import WHOLE_KIND, Action, Body, Ref, Target
from kapplyx.core.options import Hooks
from kapplyx.core.outcome import Outcome, Outcomes, Stop
from kapplyx.core.plan import Plan, Step
from kapplyx.core.pool import CUT_SHORT
from kapplyx.release.reads.live_objects import LiveObjects
from kapplyx.release.results import RunResults
from kapplyx.release.sets.applyset import Scope
from kapplyx.release.sets.session import Session, SetSession
from kapplyx.rules.formats import rewrites
from kapplyx.rules.ordering import hooks
from kapplyx.rules.readiness.stability import Stability


class Run:
    def __init__(self, session: Session, plan: Plan, emit: Emit) -> None:
        self.session = session
        self.set_session = session if isinstance(session, SetSession) else None
        self.cluster = session.cluster
        self.plan = plan
        self.options = plan.options
        self.live = LiveObjects(session, plan)
        self.results = RunResults(session, plan, emit)
        """Steps speak through it, so that Secrets are masked. None of them reads it."""
        self.emit = self.results.emit
        latest = self.set_session.history.latest if self.set_session else None
        self.stability = Stability(plan.options.stable_for, is_retry=bool(latest and not latest.was_live))
        self.not_ready: set[Ref] = set()
        """The objects that have failed this run's own wait."""
        self.secret_versions: dict[Ref, list[Body]] = {}
        """Each Secret that the run has written, before and after. A Pod may print either, whatever is live."""
        self.scope = Scope.of(step.ref for step in plan.wanted)
        """Where the set's members may be: where they were, and where this run puts them."""
        if self.set_session:
            self.scope = self.scope.plus(self.set_session.set.scope(session.record))
        self.live.start_listing_members(self.scope)

    @property
    def subject(self) -> Target:
        """What a failure is reported under if it is about no one object."""
        if self.set_session:
            return self.set_session.set.record
        return [*self.plan.wanted, *self.plan.hooks][0].target._replace(name=WHOLE_KIND)

    @cached_property
    def rewrites(self) -> rewrites.Rewrites:
        return rewrites.listed_in(self.session.record)

    def check_record(self) -> None:
        """Raises Stop if the set's record could not be read."""
        if self.session.error:
            raise Stop(f"the set {self.options.set_name} cannot be recorded: {self.session.error}")

    def first_outcomes(self) -> Outcomes:
        """The manifests that could not be planned. The report gets its order: pre hooks, objects, and other hooks."""
        plan = self.plan
        failed = [Outcome.failure(each, each.error) for each in plan.unplanned]
        listed = [(step.hook, step) for step in plan.hooks if step.hook and self.options.hooks == Hooks.RUN]
        if hooks.own_event(self.options):
            listed = [(hook, step) for hook, step in listed if hook.events]
        listed.sort(key=lambda each: (each[0].weight, each[1].target.name))
        self.results.expect(_not_due(step) for hook, step in listed if hook.is_pre)
        self.results.expect([*(Outcome.skipped(step, CUT_SHORT) for step in plan.steps), *failed])
        self.results.expect(_not_due(step) for hook, step in listed if not hook.is_pre)
        for step in plan.steps:
            for warning in step.warnings:
                self.results.warn(step.target, warning)
        return Outcomes(failed)


def _not_due(step: Step) -> Outcome:
    if step.hook and not step.hook.events:
        return Outcome.spared(step, f"it is annotated {step.hook.annotation}")
    return Outcome.done(step, Action.UNCHANGED)
