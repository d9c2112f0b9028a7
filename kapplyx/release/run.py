"""What the steps of one run share."""

from functools import cached_property
from typing import TYPE_CHECKING

from kapplyx.cluster.deletion import why_spared
from kapplyx.core.errors import Source
from kapplyx.core.events import Emit
from kapplyx.core.model import PART_OF, WHOLE_KIND, Action, Body, Ref, Resource, Target
from kapplyx.core.options import Hooks
from kapplyx.core.outcome import Outcome, Outcomes, Stop
from kapplyx.core.paths import label
from kapplyx.core.plan import DeleteTarget, Plan, Step
from kapplyx.core.pool import CUT_SHORT
from kapplyx.release.losses.autoscalers import Autoscalers
from kapplyx.release.reads.live_objects import LiveObjects
from kapplyx.release.results import RunResults
from kapplyx.release.sets import installed
from kapplyx.release.sets.applyset import Scope
from kapplyx.release.sets.session import Session, SetSession
from kapplyx.rules.fields.managed_fields import owns_membership
from kapplyx.rules.formats import claim_secrets, rewrites
from kapplyx.rules.ordering import hooks
from kapplyx.rules.protection import why_protected
from kapplyx.rules.readiness import status

if TYPE_CHECKING:
    from kapplyx.release.waiting.tracker import Tracker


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
        self.is_retry = bool(latest and not latest.was_live)
        """Whether the set's last run did not succeed."""
        self.not_ready: set[Ref] = set()
        """The objects that have failed this run's own wait."""
        self.secret_versions: dict[Ref, list[Body]] = {}
        """Each Secret that the run has written, before and after. A Pod may print either, whatever is live."""
        self.scope = Scope.of(step.ref for step in (*plan.wanted, *plan.inherited))
        """Where the set's members may be: where they were, and where this run puts them."""
        if self.set_session:
            self.scope = self.scope.plus(self.set_session.set.scope(session.record))
        self.live.start_listing_members(self.scope)
        self.autoscalers = Autoscalers(session, plan, self.may_prune, self.results.warn)

    @property
    def subject(self) -> Target:
        """What a failure is reported under if it is about no one object."""
        if self.set_session:
            return self.set_session.set.record
        return [*self.plan.wanted, *self.plan.hooks][0].target._replace(name=WHOLE_KIND)

    @cached_property
    def tracker(self) -> "Tracker":
        from kapplyx.release.waiting.tracker import Tracker  # only a run that waits needs it

        return Tracker(self.cluster.within(self.session.background.deadline), self.emit, self.secret_versions)

    @cached_property
    def rewrites(self) -> rewrites.Rewrites:
        return rewrites.listed_in(self.session.record)

    @cached_property
    def event(self) -> str:
        """`install` or `upgrade`. Ask first once the objects have been read, and before any is written."""
        return self.plan.event or installed.event_of(self.session, self.plan, self.live.cached)

    @cached_property
    def links(self) -> list[claim_secrets.Link]:
        """Which Secrets the input's workloads read beside which claims."""
        return [link for step in self.plan.wanted if (link := claim_secrets.link_of(step.target, step.body))]

    @cached_property
    def templated(self) -> set[Source]:
        """Where the manifests are that Helm has rendered."""
        return {each.source for each in self.plan.manifests if each.template}

    def may_prune(self, live: Body) -> bool:
        """Whether this run is to prune an object, as far as the object itself tells. It may yet be spared."""
        plan, ref = self.plan, Ref.of(live)
        if not (plan.options.prune and self.set_session and label(live, PART_OF) == self.set_session.set.id):
            return False
        if ref in self._wanted or why_protected(live) or not owns_membership(live):
            return False
        member = DeleteTarget.of(Resource(ref.group, "", ref.kind, "", bool(ref.namespace)), live)
        return not why_spared(member, [self.session.siblings.why_wanted, *plan.spares])

    @cached_property
    def _wanted(self) -> set[Ref]:
        return {step.ref for step in self.plan.wanted} | self.plan.kept

    def holding_old_pods(self, done: Outcomes) -> list[Outcome]:
        """The workloads of the input that existed before, and whose users keep them from updating all their Pods."""
        applied = done.of(self.plan.steps)
        return [each for each in applied if each.before and each.after and status.hold_on_pods(each.after)]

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
        listed.sort(key=lambda each: hooks.place_in_order(each[1]))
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
