"""Find a set's members that are no longer wanted, and delete those that may be deleted."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from kapplyx.cluster.client import METADATA
from kapplyx.cluster.deletion import why_spared
from kapplyx.cluster.request import JSON
from kapplyx.core.errors import Failure, Problem
from kapplyx.core.events import Warn
from kapplyx.core.model import PAUSED, Action, Body, Ref, Resource, Target
from kapplyx.core.options import Mode
from kapplyx.core.outcome import Outcome, Outcomes, State
from kapplyx.core.paths import is_paused, is_terminating
from kapplyx.core.plan import Check, DeleteTarget, Plan
from kapplyx.core.text import abridged
from kapplyx.release.losses.spared import Spared
from kapplyx.release.preview.predict import starts_afresh
from kapplyx.release.run import Run
from kapplyx.release.sets import chart_crds
from kapplyx.release.sets.applyset import Scope
from kapplyx.release.sets.members import Members, list_members
from kapplyx.release.sets.session import SetSession
from kapplyx.release.steps.delete import MemberChecks, delete_in_order
from kapplyx.release.steps.orphan import leave_set
from kapplyx.rules import kinds
from kapplyx.rules.formats import claim_secrets
from kapplyx.rules.formats.generated_names import lineage_of
from kapplyx.rules.ordering import order
from kapplyx.rules.ordering.hooks import hook_of
from kapplyx.rules.protection import why_protected
from kapplyx.rules.readiness import status

NOTHING_PRUNED = "Nothing is pruned, because not everything was applied and ready."
_NAMED = 5


class _Unwanted(NamedTuple):
    targets: list[DeleteTarget]
    spared: list[Outcome]
    found: Members
    hooks: list[Ref]
    """Members that an earlier release made of what are now hooks of the input."""
    checks: MemberChecks | None = None
    links: Sequence[claim_secrets.Link] = ()
    leaving: Sequence[Target] = ()
    """The CRDs of a chart that have left the input."""


def objections(run: Run) -> list[Problem]:
    """Why the run must not start: it would prune on broken input, or more than it may."""
    options = run.options
    if not run.plan.unplanned and (any(options.incomplete) or options.max_prune is not None):
        with suppress(Failure):  # the run will meet the same failure, and checks again before it prunes
            return _objections(run.plan, _find(run, Outcomes(), options.mode).targets)
    return []


def acquire_and_prune(run: Run, done: Outcomes) -> Iterator[Outcome]:
    """Really delete what has left the input. The lock is taken only if there is any."""
    prune = Prune(run, Mode.WRITE)
    yield from prune.after(done)
    for warning in prune.warnings:
        run.emit(Warn(warning))


class Prune:
    """The deletes that end a run: old incarnations and unwanted members. A change set has them as a dry run."""

    def __init__(self, run: Run, mode: Mode) -> None:
        self._run = run
        self._mode = mode
        self.warnings: list[str] = []

    def after(self, done: Outcomes) -> Iterator[Outcome]:
        """Yield what becomes of each object to delete, once the writes in `done` are made."""
        run = self._run
        try:
            yield from self._incarnations()
            if run.set_session and run.options.prune:
                yield from self._members(run.set_session, done)
        except Failure as error:
            yield Outcome.failure(run.subject, Failure(f"cannot finish pruning: {error}"))

    def _delete(self, targets: Sequence[DeleteTarget], checks: MemberChecks | None) -> Iterator[Outcome]:
        if targets and self._mode == Mode.WRITE:
            self._run.session.acquire()
        return delete_in_order(self._run, targets, Action.PRUNED, checks, mode=self._mode)

    def _members(self, session: SetSession, done: Outcomes) -> Iterator[Outcome]:
        """Afterwards the record lists only the kinds and namespaces of what is left."""
        run, plan, deleted = self._run, self._run.plan, Outcomes()
        targets, spared, found, hooks, checks, links, leaving = _find(run, done, self._mode)
        if problems := _objections(plan, targets):
            raise Failure(str(problems[0]))
        wanted = {step.ref for step in plan.wanted} | plan.kept
        doubtful = [ref for ref in found.doubtful if ref not in wanted]
        self.warnings += map(doubtful_warning, doubtful)
        held = Outcomes()
        if targets:
            from kapplyx.release.losses import old_pods  # it brings the code for waiting

            held.add(old_pods.still_read(run, done, targets, self._mode))
        if links and self._mode == Mode.WRITE:
            session.edit_record(lambda record: claim_secrets.with_links(record, [*links, *run.links]))
            session.acquire()
            session.save_record()
        yield from deleted.adding(self._delete([each for each in targets if each.target not in held], checks))
        yield from deleted.adding(leave_set(run, session, leaving, self._mode))
        spared += [*held, *(each for each in deleted if each.state == State.SPARED)]
        yield from (*spared, *found.failures, *found.unseen)
        if self._mode == Mode.WRITE and deleted.ok and not found.failures:
            left = {*wanted, *doubtful, *hooks, *(outcome.ref for outcome in spared)}
            session.set_scope(Scope.of(left))
            session.edit_record(lambda record: chart_crds.only_for(claim_secrets.only_for(record, left), left))

    def _incarnations(self) -> Iterator[Outcome]:
        """Delete those that `--keep-incarnations` has no room for, one by one, so that the oldest always go first."""
        run = self._run
        wanted = run.plan.wanted if run.options.keep_incarnations else []
        expired = [(step.target.resource, old) for step in wanted for old in step.expired if not is_terminating(old)]

        def why_unfinished(old: DeleteTarget) -> str | None:
            job = run.cluster.get(old.target) if kinds.of(old.ref).spared_while_running else None
            return "it is still running" if job and not status.has_finished(job) else None

        checks = MemberChecks(run, {step.ref for step in wanted}, [why_unfinished])
        for old in expired:
            targets, spared = checks.choose([old])
            yield from spared or self._delete(targets, checks)


def doubtful_warning(ref: Ref) -> str:
    """What to say of an object that looks like a member, and is not deleted because it may be none."""
    return (
        f"{ref.in_full} is not deleted: it has the set's label, but "
        "kapplyx did not write that, so it is a copy or was restored from a backup; delete it or remove the label"
    )


def _find(run: Run, done: Outcomes, mode: Mode) -> _Unwanted:
    """Choose the members to delete, given what has become of the objects of the input."""
    plan, session = run.plan, run.set_session
    if not (plan.options.prune and session) or (run.live.shows_nothing_to_prune() and not plan.inherited):
        return _Unwanted([], [], Members(), [])
    resources = [step.target.resource for step in plan.wanted]
    # Whole objects are needed only to judge those that may go.
    for accept in (JSON,) if run.live.shows_something_to_prune() else (METADATA, JSON):
        found = list_members(run.cluster, session.set, run.scope, resources, mode=mode, accept=accept)
        members = {Ref.of(live) for _, live in found.members}
        joining = ((step, run.live.cached(step)) for step in plan.inherited if step.ref not in members)
        found.members += [(step.target.resource, live) for step, live in joining if live]
        hooks = {step.ref for step in plan.hooks} & members
        wanted = {step.ref for step in plan.wanted} | plan.kept | hooks
        if not (unwanted := _outside_the_input(plan, found, wanted, done.of(plan.wanted), mode)):
            return _Unwanted([], [], found, sorted(hooks))
    own: list[Check] = [session.siblings.why_wanted, partial(_why_left_alone, plan), *plan.spares]
    own.append(lambda each: why_protected(each.live))
    crds = (DeleteTarget.of(*each) for each in unwanted if chart_crds.is_one(session.history, Ref.of(each[1])))
    leaving = [each.target for each in crds if not why_spared(each, own)]
    candidates = [each for each in unwanted if not (is_terminating(each[1]) or Target.of(*each) in leaving)]
    kept = [DeleteTarget.of(*each) for each in found.members if Ref.of(each[1]) in plan.kept]
    losses = Spared(
        run, done, [DeleteTarget.of(*each) for each in candidates], kept, lambda each: why_spared(each, own)
    )
    checks = MemberChecks(run, wanted | {session.set.record.ref}, [*own, losses.check])
    targets, spared = checks.choose(candidates)
    if any(order.may_be_operator(each.ref) for each in targets):  # an earlier run may have given up waiting for these
        targets += [
            DeleteTarget.of(kind, live) for kind, live in unwanted if is_terminating(live) and order.has_operator(live)
        ]
    return _Unwanted(targets, spared, found, sorted(hooks), checks, losses.links, leaving)


def _outside_the_input(
    plan: Plan, found: Members, wanted: set[Ref], applied: Sequence[Outcome], mode: Mode
) -> list[tuple[Resource, Body]]:
    # By uid as well, since one object may be served under two groups.
    uids = {*plan.left_uids, *(outcome.uid for outcome in applied)}
    uids.update(old["metadata"]["uid"] for step in (*plan.wanted, *plan.hooks) for old in step.incarnations)
    # A dry run still sees what a real one would have deleted along with its Namespace or CRD.
    emptied = {outcome.ref for outcome in applied if mode != Mode.WRITE and starts_afresh(outcome)}
    return [
        (resource, live)
        for resource, live in found.members
        if Ref.of(live) not in wanted
        and live["metadata"]["uid"] not in uids
        and emptied.isdisjoint(order.containers(Target.of(resource, live)))
    ]


def _why_left_alone(plan: Plan, member: DeleteTarget) -> str | None:
    if plan.options.honour_pause and is_paused(member.live):
        return f'it is annotated {PAUSED}: "true"'
    # A chart may render a hook only on install, or not at all with --no-hooks.
    return f"it is annotated {hook.annotation}" if (hook := hook_of(member.live)) else None


def _objections(plan: Plan, targets: Sequence[DeleteTarget]) -> list[Problem]:
    if not targets:
        return []
    names = abridged([each.ref for each in targets], _NAMED)
    problems = [
        Problem(f"it gave no object, so {names} would be pruned; pass --allow-empty if that is intended", source)
        for source in plan.options.incomplete.empty
    ]
    unread = plan.options.incomplete.unread() if plan.options.incomplete.unread else {}
    for ref in (lineage_of(each.live) for each in targets):
        if source := unread.get(ref) or unread.get(ref._replace(namespace="")):
            advice = "pass -R to read subfolders, or --exclude to leave this one out"
            problems.append(Problem(f"{ref} is here but was not read, and so would be pruned; {advice}", source))
    if (most := plan.options.max_prune) is not None and len(targets) > most:
        problems.append(Problem(f"{len(targets)} would be pruned, which is more than --max-prune {most}: {names}"))
    return problems
