"""Render and dry-run every set of a project, before any of them writes.

All sets are planned first, since a set can tell what it prunes or takes over only once it knows what the others want.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from kapplyx.cluster import discovery
from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import Failure, InputError, NoSuchKind, NotFound, Problem
from kapplyx.core.events import Advanced, Emit, Event, Finished, Note, Started
from kapplyx.core.model import PART_OF, Action, Ref, Resource
from kapplyx.core.options import Mode, Options, Preflight
from kapplyx.core.outcome import ChangeSet, CheckedBy, Outcome, State
from kapplyx.core.paths import without
from kapplyx.core.plan import Plan, Step
from kapplyx.project.beyond import Beyond, Load
from kapplyx.project.model import Project
from kapplyx.project.order import side_by_side
from kapplyx.project.results import ProjectResults
from kapplyx.release.apply import open_and_plan
from kapplyx.release.diff import preview
from kapplyx.release.preview.preflight import CannotStart
from kapplyx.release.run import Run
from kapplyx.release.set_input import SetInput
from kapplyx.release.sets.applyset import ApplySet
from kapplyx.release.sets.session import Session, Sessions
from kapplyx.release.siblings import Inputs, Siblings
from kapplyx.replace import creation
from kapplyx.rules import kinds
from kapplyx.rules.masking.redact import Masker
from kapplyx.rules.ordering import order

if TYPE_CHECKING:
    from kapplyx.release.review import PlanFile

LEAST_TIME = 300
"""Seconds that a set has for its rehearsal, however short its own timeout, since it may wait for all the others."""


@dataclass(repr=False, eq=False)
class Rehearsed:
    """What the rehearsal has found out about one set."""

    siblings: Siblings
    session: Session | None = None
    plan: Plan | None = None
    run: Run | None = None
    changes: ChangeSet | None = None
    said: list[Event] = field(default_factory=list)
    """Its messages and its report. They are held back until it is clear whether the set will really run."""
    error: InputError | Failure | None = None
    skipped: str | None = None
    unknown: str | None = None
    """Why what it will do is known only once the sets that it needs are applied."""

    @property
    def outcomes(self) -> list[Outcome]:
        return list(self.changes.outcomes) if self.changes else []

    @property
    def ok(self) -> bool:
        return not (self.error or self.skipped) and all(each.ok for each in self.outcomes)


class Rehearsal:
    def __init__(
        self,
        cluster: Cluster,
        project: Project,
        given: Mapping[str, SetInput],
        load_unpicked: Load,
        results: ProjectResults,
    ) -> None:
        self._cluster = cluster
        self._project = project
        self._given = given
        self._results = results
        self._beyond = Beyond(cluster, project, load_unpicked, results.emitter)
        self._reviews: Mapping[str, PlanFile] = {}
        self._served: Sequence[Resource] = ()
        self.sets = {name: Rehearsed(Siblings(name, later=set(project.needed_by[name]))) for name in given}

    @contextmanager
    def held(self, reviews: "Mapping[str, PlanFile]") -> Iterator[None]:
        """Rehearse, and keep the sets open for the length of the block. Raises InputError with each set's problems."""
        self._reviews = reviews
        self._served = discovery.catalog(self._cluster).resources
        with ExitStack() as stack:
            side_by_side(self._project.needs, lambda name: self._plan(name, stack), self._skip, self._cluster.deadline)
            self._introduce()
            side_by_side(self._project.needs, self._dry_run, self._skip, self._cluster.deadline)
            problems = [
                Problem(self._results.masker.long_values(f"set {name}: {problem.message}"), problem.source)
                for name, each in self.sets.items()
                for problem in (each.error.problems if isinstance(each.error, InputError) else ())
            ]
            if problems:
                raise InputError(problems)
            yield

    def _skip(self, name: str, reason: str) -> None:
        self.sets[name].skipped = reason

    def _plan(self, name: str, stack: ExitStack) -> bool:
        """A set that fails here holds up no other yet: it may only be one that is not yet known."""
        rehearsed, (manifests, options, chart) = self.sets[name], self._given[name]
        siblings, emit = rehearsed.siblings, self._emitter(name)
        emit(Started("Rendering" if chart else "Reading", 0))
        siblings.needed = [step for need in self._needs(name) if need.plan for step in need.plan.wanted]
        siblings.kinds = _with_kinds_of(self._served, siblings.needed)
        options = _as_dry_run(options)
        session = rehearsed.session = stack.enter_context(Sessions(self._cluster, options, emit, siblings).next())
        try:
            rehearsed.plan = open_and_plan(session, manifests, options, emit, chart)
            rehearsed.error = None if rehearsed.plan else session.error
        except (InputError, Failure) as error:
            rehearsed.error = error
        return True

    def _introduce(self) -> None:
        """Tell each set what the others want."""
        plans = {name: each.plan for name, each in self.sets.items() if each.plan}
        inputs = Inputs(plans, {name: ApplySet(name, self._project.sets[name].namespace).id for name in self.sets})
        if shown := [plan for plan in plans.values() if not plan.options.show_secrets]:
            passwords = [password for plan in shown for password in plan.options.passwords]
            self._results.masker = Masker.of([each for plan in shown for each in plan.manifests], passwords)
        if problems := [*_in_two_sets(inputs), *_clashing_hooks(plans, inputs, self._project.needs)]:
            raise InputError(problems)
        creators: dict[Ref, Step] = {}
        for name in sorted(self.sets, key=lambda name: len(self._project.needs[name])):
            each = self.sets[name]
            each.siblings.inputs, each.siblings.beyond = inputs, self._beyond
            if each.plan:
                each.plan = _without_namespaces_of_others(each.siblings.fitted(each.plan), each.siblings, creators)

    def _dry_run(self, name: str) -> bool:
        rehearsed, needs, emit = self.sets[name], self._needs(name), self._emitter(name)
        brought = [each for need in needs for each in need.outcomes if each.writes and each.action != Action.PRUNED]
        rehearsed.siblings.earlier = [*rehearsed.siblings.earlier, *brought]

        def keep(run: Run, changes: ChangeSet) -> None:
            rehearsed.run, rehearsed.changes = run, changes

        if (session := rehearsed.session) and (plan := rehearsed.plan):
            review = self._reviews.get(name)
            try:
                preview(session, review.as_reviewed(session, plan) if review else plan, emit, review, keep)
            except (InputError, Failure) as error:
                rehearsed.error = error
        if name not in self._reviews and (unknown := self._why_unknown(name, brought)):
            rehearsed.unknown = f"not yet known: {unknown}"
            if not rehearsed.ok:
                rehearsed.error, rehearsed.changes, rehearsed.said = None, None, []
        if not rehearsed.ok:
            rehearsed.said[:0] = self._hints(name)
        return rehearsed.ok

    def _why_unknown(self, name: str, brought: Sequence[Outcome]) -> str | None:
        rehearsed, chart = self.sets[name], self._given[name].chart
        lookups = chart.renderer.lookups if chart and chart.renderer else None
        needs = self._project.needs[name]
        if asked := next((each.ref for each in brought if lookups and lookups.has_asked_for(each.target)), None):
            return f"its chart looks up {asked}, which a set that it needs is yet to write"
        hidden = next((need for need in needs if self.sets[need].unknown and not self.sets[need].changes), None)
        if lookups and lookups.has_missed and not rehearsed.plan and isinstance(rehearsed.error, InputError):
            cause = str(rehearsed.error).partition("\n")[0]
            may_come = hidden or any(_may_create_more(each.ref) for each in brought)
            return f"its chart may look up what its needs bring about ({cause})" if may_come else None
        failures = [each.error for each in rehearsed.outcomes if each.state == State.FAILED]
        if hidden and failures and all(isinstance(each, NoSuchKind | NotFound | CannotStart) for each in failures):
            return f"it lacks something that the set {hidden} may bring"
        return None

    def _hints(self, name: str) -> Iterator[Note]:
        """Say of a kind that the server lacks which set would bring it."""
        plan = self.sets[name].plan
        lacking = {each.target.ref.group_kind for each in plan.unplanned} if plan else set()
        for other, each in self.sets.items():
            defined = _with_kinds_of((), each.plan.wanted if each.plan and lacking else ())
            if kind := next((kind.kind for kind in defined if kind.group_kind in lacking), None):
                yield Note(f"The set {other} defines {kind}. Is it missing from the needs of {name}?")

    def _needs(self, name: str) -> list[Rehearsed]:
        return [self.sets[need] for need in self._project.needs[name]]

    def _emitter(self, name: str) -> Emit:
        rehearsed, progress = self.sets[name], self._results.emitter(name)
        return lambda event: progress(event) if isinstance(event, Started | Advanced) else rehearsed.said.append(event)

    def show(self, name: str, *, refused: str | None = None) -> None:
        """Report one set as rehearsed. If the run is `refused`, none of what it would have written is."""
        rehearsed, emit = self.sets[name], self._results.emitter(name)
        if refused and rehearsed.ok:
            self._results.skip(name, refused)
            return
        for event in rehearsed.said:
            emit(_unwritten(event) if refused and isinstance(event, Finished) else event)
        if rehearsed.skipped or (rehearsed.ok and not rehearsed.changes):
            reason = rehearsed.skipped or rehearsed.unknown
            self._results.end(name, "skipped", reason, known_at_apply=not rehearsed.skipped)
        elif rehearsed.ok:
            self._results.end(name, "succeeded", rehearsed.unknown, known_at_apply=bool(rehearsed.unknown))
        else:
            self._results.end(name, "failed", str(rehearsed.error) if rehearsed.error else None)

    def unsettled(self, name: str) -> set[str]:
        """The objects of a set whose changes will depend on how far the other sets have got."""
        rehearsed = self.sets[name]
        guessed = (
            each.ref
            for each in rehearsed.outcomes
            if each.change and each.change.checked_by == CheckedBy.NOBODY and each.action != Action.CREATED
        )
        steps = rehearsed.plan.steps if rehearsed.plan else ()
        plans = (each.plan for each in self.sets.values() if each.plan)
        assumed = (step.ref for plan in plans if plan.options.create_namespace for step in _assumed_namespaces(plan))
        return {ref.in_full for ref in (*guessed, *assumed, *(step.ref for step in steps if step.policy.shares_with))}


def _may_create_more(ref: Ref) -> bool:
    return order.may_be_operator(ref) or kinds.is_custom(ref.group)


def _as_dry_run(options: Options) -> Options:
    """Warnings of preflight are left to a run that follows, which would repeat them."""
    options = replace(options, timeout=options.timeout and max(options.timeout, LEAST_TIME))
    if options.mode != Mode.WRITE:
        return options
    preflight = Preflight.FAIL if options.preflight == Preflight.FAIL else Preflight.OFF
    return replace(options, mode=Mode.SERVER_DRY_RUN, preflight=preflight)


def _with_kinds_of(served: Sequence[Resource], steps: Sequence[Step]) -> Sequence[Resource]:
    return discovery.with_defined(served, (step.body for step in steps if step.ref.group_kind == kinds.CRD))


def _in_two_sets(inputs: Inputs) -> Iterator[Problem]:
    """Only a Namespace or CRD may be in several, if all have it alike. A chart's `crds/` yield to whoever has one."""
    for ref, holders in inputs.holders.items():
        owners = [(name, step) for name, step in holders.items() if not step.policy.is_from_crds]
        may_be_shared = kinds.of(ref).stage == kinds.Stage.DEFINITIONS
        for name, step in owners[1:]:
            first, theirs = owners[0]
            ours, others = (without(each.body, ("metadata", "labels", PART_OF)) for each in (step, theirs))
            if not may_be_shared or ours != others:
                rule = "they have to have it alike" if may_be_shared else "it can be in only one"
                yield Problem(f"{ref} is in the sets {name} and {first} ({theirs.source}), and {rule}", step.source)


def _clashing_hooks(plans: Mapping[str, Plan], inputs: Inputs, needs: Mapping[str, Sequence[str]]) -> Iterator[Problem]:
    """A hook replaces whatever has its name. Two sets may have the same one only if they never run side by side."""
    runners: dict[Ref, dict[str, Step]] = {}
    for name, plan in plans.items():
        for step in plan.runnable_hooks:
            if step.prefix or kinds.of(step.ref).stage == kinds.Stage.DEFINITIONS:
                continue
            earlier = runners.setdefault(step.ref, {})
            beside = {other: each for other, each in earlier.items() if name not in needs[other]}
            beside = {other: each for other, each in beside.items() if other not in needs[name]}
            for other, theirs in (beside | inputs.holders.get(step.ref, {})).items():
                if other != name:
                    clash = f"the hook {step.ref} of the set {name} would replace that of {other} ({theirs.source})"
                    yield Problem(f"{clash}; give it another name", step.source)
            earlier[name] = step


def _assumed_namespaces(plan: Plan) -> list[Step]:
    return [step for step in plan.steps if step.is_assumed and step.ref.group_kind == kinds.NAMESPACE]


def _without_namespaces_of_others(plan: Plan, siblings: Siblings, creators: dict[Ref, Step]) -> Plan:
    """Of the sets that would create one namespace for `create-namespace`, only the first shows that it does."""
    defined = {step.ref for step in siblings.needed}
    others = [
        step for step in _assumed_namespaces(plan) if step.ref in defined or creators.setdefault(step.ref, step) != step
    ]
    siblings.earlier = [Outcome.from_change(creation(step, CheckedBy.NOBODY)) for step in others]
    return plan.only(lambda step: step not in others) if others else plan


def _unwritten(finished: Finished) -> Finished:
    results = (
        replace(each, action=Action.SKIPPED, changes=(), error="nothing is written, because the dry run failed")
        if each.action not in (Action.UNCHANGED, Action.SKIPPED, Action.FAILED)
        else each
        for each in finished.report.results
    )
    return finished._replace(report=replace(finished.report, results=tuple(results)))
