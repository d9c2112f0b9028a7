"""What the checks of Pods share: the result of the dry run, and what they could not check."""

from collections.abc import Set
from typing import NamedTuple

from kapplyx.cluster.client import Cluster
from kapplyx.core.model import Action, Ref
from kapplyx.core.outcome import Outcomes
from kapplyx.core.plan import Plan
from kapplyx.release.siblings import Siblings
from kapplyx.rules.fields.ignored import fitted
from kapplyx.rules.kinds import NAMESPACE


class Finding(NamedTuple):
    cause: str
    certain: bool = True

    def __str__(self) -> str:
        return f"its Pods {'cannot' if self.certain else 'may not'} start: {self.cause}"


class PodContext:
    """A run's input, what its dry run says it will write, and what the checks have learned of the cluster."""

    def __init__(self, cluster: Cluster, plan: Plan, trial: Outcomes, pruned: Set[Ref], siblings: Siblings) -> None:
        self.cluster = cluster
        self.pruned = pruned
        hooks = (each for each in plan.hooks if each.hook and each.hook.events)
        inherited = set(plan.inherited)
        steps = [step for step in plan.steps if step not in inherited]
        brought = (each.change.step for each in siblings.earlier if each.change)
        self.input = {step.ref: step for step in (*siblings.needed, *brought, *steps, *plan.left, *hooks)}
        self.accepted = {step.ref: did for step in steps if (did := trial[step.target]).ok}
        for ref, did in self.accepted.items():
            if did.before and did.action != Action.CREATED:
                self.input[ref] = fitted(self.input[ref], did.before)
        self.written = {did.ref: did for did in (*siblings.earlier, *self.accepted.values()) if did.writes}
        self.absent = {ref for ref, did in self.written.items() if did.action == Action.CREATED}
        """The objects that the cluster is known not to have before the run."""
        self.forbidden: set[str] = set()
        self.unchecked: set[str] = set()

    def is_new(self, namespace: str) -> bool:
        return Ref(*NAMESPACE, "", namespace) in self.absent
