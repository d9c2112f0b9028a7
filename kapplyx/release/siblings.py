"""What a run knows of the other sets that are deployed along with it. A run on its own has no siblings."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

from kapplyx.core.model import Ref, Resource
from kapplyx.core.outcome import Outcome
from kapplyx.core.plan import DeleteTarget, Plan, Step
from kapplyx.rules import kinds
from kapplyx.rules.ordering import order


class Inputs:
    """Which objects each of the sets wants, and which it cannot do without. Sets go by their names."""

    def __init__(self, plans: Mapping[str, Plan], ids: Mapping[str, str]) -> None:
        """`ids` has each set's label. A set without a plan is one whose chart cannot be rendered yet."""
        self.ids = ids
        self.all_ids = frozenset(ids.values())
        self.unknown = [name for name in ids if name not in plans]
        self._plans = plans
        self.holders: dict[Ref, dict[str, Step]] = {}
        for name, plan in plans.items():
            for step in plan.wanted:
                self.holders.setdefault(step.ref, {})[name] = step

    @cached_property
    def users(self) -> dict[Ref, list[str]]:
        found: dict[Ref, list[str]] = {}
        for name, plan in self._plans.items():
            for need in set(_needs(plan)):
                found.setdefault(need, []).append(name)
        return found


def _needs(plan: Plan) -> Iterator[Ref]:
    yield Ref(*kinds.NAMESPACE, "", plan.options.set_namespace or "")
    for step in (*plan.wanted, *plan.runnable_hooks):
        yield from order.containers(step.target)
        yield from order.required_by_pods(step.target, step.body)


class Beyond(Protocol):
    """What is known of the siblings apart from the inputs of this run. An answer may take requests and renders."""

    def unpicked(self, asker: str) -> Inputs: ...

    def deployed_users(self, ref: Ref) -> Sequence[str]: ...


@dataclass(repr=False, eq=False)
class Siblings:
    name: str = ""
    """That of the run's own set."""
    kinds: Sequence[Resource] = ()
    """All that the server has, or will have once the sets that this one needs are applied. Empty if nobody knows."""
    needed: Sequence[Step] = ()
    """The objects of the sets that this one needs."""
    earlier: Sequence[Outcome] = ()
    """For a dry run: what those sets would have written by then."""
    later: Set[str] = frozenset()
    """The sets that start only if this one succeeds."""
    gone: Set[str] = frozenset()
    """The uids of what the sets before this one have deleted. A dry run still sees those objects."""
    inputs: Inputs = field(default_factory=lambda: Inputs({}, {}))
    beyond: Beyond | None = None

    def fitted(self, plan: Plan) -> Plan:
        """The plan, with the right to take an object that a sibling has dropped, and to share what they both have."""
        ids = self.inputs.ids

        def with_rights(step: Step) -> Step:
            holders = frozenset(ids[name] for name in self._holders(step.ref))
            if holders and kinds.of(step.ref).stage != kinds.Stage.DEFINITIONS:
                return step
            return replace(step, policy=step.policy._replace(takes_from=self.inputs.all_ids, shares_with=holders))

        return plan.with_steps(with_rights) if len(ids) > 1 else plan

    def why_wanted(self, member: DeleteTarget) -> str | None:
        """Why a member that has left this set's input is not to be pruned."""
        if holders := self._holders(member.ref):
            return f"it moves to the set {holders[0]}"
        if self.beyond and (holder := next(iter(self.beyond.unpicked(self.name).holders.get(member.ref, ())), None)):
            return f"it moves to the set {holder}, once one run has both sets"
        unknown = (name for name in self.inputs.unknown if name != self.name)
        return next((f"it may move to the set {name}, which is not yet known" for name in unknown), None)

    def why_needed(self, member: DeleteTarget) -> str | None:
        """A deployed workload counts too, since its own update may come later, fail, or be undone."""
        unpicked = self.beyond.unpicked(self.name).users if self.beyond else {}
        for name in (*self.inputs.users.get(member.ref, ()), *unpicked.get(member.ref, ())):
            if name != self.name:
                return f"the set {name} needs it"
        users = (name for name in (self.beyond.deployed_users(member.ref) if self.beyond else ()) if name != self.name)
        return next((f"the set {name} still runs with it, and a later run may prune it" for name in users), None)

    def why_in_use(self, created: DeleteTarget) -> str | None:
        """Why an undo has to leave an object: a set that runs beside this one may rely on it by now."""
        names = (*self._holders(created.ref), *self.inputs.users.get(created.ref, ()))
        return next((f"the set {name} needs it" for name in names if name not in {self.name, *self.later}), None)

    def _holders(self, ref: Ref) -> list[str]:
        return [name for name in self.inputs.holders.get(ref, ()) if name != self.name]
