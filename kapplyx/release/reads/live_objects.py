"""The one cache of a run's live objects.

Objects are read ahead, many at once. A run that prunes gets them from one list of the set's members for each kind.
`expire` drops all that was read, and each object is then read again just before its phase. It is called after a wait
for readiness, after a hook, after a write to a Namespace or CRD, and after READ_LIFE seconds of writing.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from kapplyx.cluster.client import PAGE
from kapplyx.cluster.request import JSON
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import Cancelled, Failure
from kapplyx.core.model import Action, Body, Ref, Target
from kapplyx.core.options import Mode, ReadAhead
from kapplyx.core.outcome import Outcome
from kapplyx.core.plan import Plan, Step, Wave
from kapplyx.core.pool import Background
from kapplyx.release.reads import read_ahead
from kapplyx.release.sets.applyset import Scope
from kapplyx.release.sets.members import Members, list_members
from kapplyx.release.sets.session import Session, SetSession
from kapplyx.rules import kinds
from kapplyx.rules.kinds import CRD, NAMESPACE, Stage

READ_LIFE = 2.0


class LiveObjects:
    def __init__(self, session: Session, plan: Plan) -> None:
        self._session = session
        self._cluster = session.cluster
        self._plan = plan
        # In a set that exists, a POST that finds its object there would have taken the lock for nothing.
        self._when = ReadAhead.ALWAYS if session.record else plan.options.read_ahead
        self._found: dict[Ref, Body] = {ref: body for ref, body in plan.known.items() if body}
        self._asked: set[Ref] = set(plan.known)
        self._expired: set[Ref] = set()
        """Those that may exist, and have to be read again before any POST."""
        self._new_namespaces: set[str] = set()
        self._age = 0.0
        self._members: Background[Members] | None = None
        self._members_deadline = self._cluster.deadline
        self._members_are_fresh = session.record is not None

    def start_listing_members(self, scope: Scope) -> None:
        """In the background, if the run prunes and does not know its objects already, as a repair by `sync` does."""
        session, plan = self._session, self._plan
        if not (isinstance(session, SetSession) and session.record and plan.options.prune) or plan.known:
            return
        # A new set has no objects to read, and the kinds of its CRDs are not served yet.
        if session.is_new and (plan.pauses or any(step.ref.group_kind == CRD for step in plan.steps)):
            return
        wanted = plan.wanted
        resources, seconds = [step.target.resource for step in wanted], read_ahead.PATIENCE + len(wanted) / PAGE
        self._members_deadline = Deadline(seconds, self._cluster.deadline)
        self._members = session.background.start(
            lambda until: list_members(
                self._cluster.within(Deadline(seconds, until)), session.set, scope, resources, accept=JSON
            )
        )

    def shows_nothing_to_prune(self) -> bool:
        """False if that is in doubt, as it is once the run may have stood still, for readiness or for a hook."""
        is_old = self._session.has_waited or (self._plan.pauses and self._session.is_acquired)
        found = None if is_old else self._listed_members()
        if not found or found.failures:
            return False
        wanted = {step.ref for step in self._plan.wanted}
        return wanted.issuperset(found.doubtful) and all(Ref.of(body) in wanted for _, body in found.members)

    def shows_something_to_prune(self) -> bool:
        """Whether the set had members outside the input when the run began."""
        found, wanted = self._listed_members(), {step.ref for step in self._plan.wanted}
        return bool(found and any(Ref.of(body) not in wanted for _, body in found.members))

    def members(self, scope: Scope) -> set[Ref] | None:
        """Which objects the set has. None if that cannot be told, or not soon."""
        session, wanted, found = self._session, self._plan.wanted, self._listed_members()
        assert isinstance(session, SetSession)
        with suppress(Cancelled):
            if not found:
                hurried = self._cluster.within(
                    Deadline(5 * read_ahead.PATIENCE + len(wanted) / PAGE, self._cluster.deadline)
                )
                resources = [step.target.resource for step in wanted]
                found = list_members(hurried, session.set, scope, resources)
        return {Ref.of(live) for _, live in found.members} if found and not found.failures else None

    def absent(self, steps: Sequence[Step]) -> list[Step]:
        """Those that do not exist. Any that the run has not read yet are read for this alone."""
        read = read_ahead.read_ahead(self._cluster, self._unasked(steps), ReadAhead.ALWAYS, Mode.WRITE)
        return [
            step
            for step in steps
            if not (self.may_exist(step) or step.ref in read.found or step.ref in read.unanswered)
        ]

    def read_now(self, steps: Iterable[Step]) -> None:
        """Read what the cache lacks of these, all at once, whatever their phases."""
        self._take_members()
        if unasked := self._unasked(steps):
            self._asked.update(step.ref for step in unasked)
            self._take(read_ahead.read_ahead(self._cluster, unasked, ReadAhead.ALWAYS, Mode.WRITE))

    def read(self, phase: Sequence[Step], wave: Wave, mode: Mode) -> None:
        """Read what the cache lacks of a phase, and with it the later phases of its wave."""
        self._take_members()
        expired = [step for step in phase if step.ref in self._expired]
        unasked = self._unasked(_read_together(phase, wave))
        self._expired.difference_update(step.ref for step in expired)
        self._asked.update(step.ref for step in unasked)
        for steps, when in ((unasked, self._when), (expired, ReadAhead.ALWAYS)):
            if steps and not self._cluster.deadline.reason:
                self._take(read_ahead.read_ahead(self._cluster, steps, when, mode))
        if unasked:
            self._cluster.open_ahead(max(sum(step.ref not in self._found for step in each) for each in wave.phases))

    def cached(self, step: Step) -> Body | None:
        return self._found.get(step.ref)

    def may_exist(self, step: Step) -> bool:
        return step.ref in self._found or step.ref in self._expired

    def get(self, step: Step, *, insist: bool = False) -> Body | None:
        """From the cache, or from the server if it may exist or `insist` is set. None also if it cannot be read."""
        if insist:
            self._take_members()
        if step.ref not in self._found and (insist or step.ref in self._expired):
            with suppress(Failure):  # its POST will tell
                self.remember(step.ref, self._cluster.get(step.target))
        return self.cached(step)

    def remember(self, ref: Ref, live: Body | None) -> None:
        self._expired.discard(ref)
        if live:
            self._asked.add(ref)
            self._found[ref] = live

    def note_phase(self, outcomes: Iterable[Outcome], mode: Mode, seconds: float = 0) -> None:
        """Learn from a phase that took so many seconds. After a dry run its objects are still as they were read."""
        for outcome in outcomes:
            if (outcome.ref.group_kind, outcome.action) == (NAMESPACE, Action.CREATED):
                self._new_namespaces.add(outcome.ref.name)
            if mode != Mode.WRITE:
                self.remember(outcome.ref, outcome.before)
                continue
            self._found.pop(outcome.ref, None)
            if outcome.writes and kinds.of(outcome.ref).stage == Stage.DEFINITIONS:
                seconds = float("inf")  # its objects may have gone with it, or read otherwise now
        self._age += seconds
        if self._age > READ_LIFE:
            self.expire()

    def expire(self) -> None:
        self._expired.update(self._found)
        self._found, self._members_are_fresh, self._age = {}, False, 0.0

    def _listed_members(self) -> Members | None:
        with suppress(Failure):
            return self._members.result(self._members_deadline.check) if self._members else None
        return None

    def _take_members(self) -> None:
        """Only those that were listed under the version that their manifest has."""
        if self._members_are_fresh and (found := self._listed_members()):
            listed = {Target.of(resource, body): body for resource, body in found.members}
            for step in self._plan.steps:
                self.remember(step.ref, listed.get(step.target))
        self._members_are_fresh = False

    def _unasked(self, steps: Iterable[Step]) -> list[Step]:
        return [
            step for step in steps if step.ref not in self._asked and step.ref.namespace not in self._new_namespaces
        ]

    def _take(self, reads: read_ahead.Reads) -> None:
        self._found |= reads.found
        self._expired |= reads.unanswered


def _read_together(phase: Sequence[Step], wave: Wave) -> list[Step]:
    """Namespaces and CRDs are read apart. The rest is read only once those exist, and are the ones that will stay."""
    first = [kinds.of(step.ref).stage == Stage.DEFINITIONS for step in phase[:1]]
    return [step for step in wave.steps if [kinds.of(step.ref).stage == Stage.DEFINITIONS] == first]
