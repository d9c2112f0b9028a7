"""Which workloads an autoscaler manages, so that a deploy leaves their replicas."""

from collections.abc import Callable
from threading import Lock

from kapplyx.core.errors import ApiError
from kapplyx.core.model import Body, Collection, Ref, Target, group_kind
from kapplyx.core.paths import dig, is_terminating
from kapplyx.core.plan import Plan, Step
from kapplyx.core.pool import Background
from kapplyx.release.sets.session import Session
from kapplyx.rules import kinds
from kapplyx.rules.unchecked import text


class Autoscalers:
    """In a set that exists they are listed along with its members, so that asking costs no round trip."""

    def __init__(
        self, session: Session, plan: Plan, may_prune: Callable[[Body], bool], warn: Callable[[Target, str], None]
    ) -> None:
        self._session = session
        self._may_prune = may_prune
        self._warn = warn
        self._wanted = {
            step.ref: step.body for step in plan.steps if step.ref.group_kind == kinds.AUTOSCALERS.group_kind
        }
        self._listing = Lock()
        self._listed: dict[str, Background[list[Body]]] = {}
        for step in plan.steps if session.record else ():
            if step.ref.namespace and dig(step.body, "spec", "replicas"):
                self._in(step.ref.namespace)

    def manage(self, step: Step, live: Body) -> bool:
        """Whether one will manage the workload after this run."""
        if any(_scaled_by(each) == step.ref for each in self._wanted.values()):
            return True
        now, wanted = (dig(each, "spec", "replicas") for each in (live, step.body))
        try:
            found = self._in(step.ref.namespace).result() if step.ref.namespace else []
        except ApiError as error:
            writes = live["metadata"].get("managedFields") or ()
            if was_scaled := any(each.get("subresource") == "scale" for each in writes):
                reason = f"it has been scaled and autoscalers cannot be listed: {error}"
                self._warn(step.target, f"its {now} replicas stay, because {reason}")
            return was_scaled
        scalers = [each for each in found if _scaled_by(each) == step.ref and not is_terminating(each)]
        scalers = [each for each in scalers if Ref.of(each) not in self._wanted]  # the input points those elsewhere
        if scalers and all(map(self._may_prune, scalers)):
            self._warn(step.target, f"its autoscaler is pruned, so its replicas go from {now} to {wanted}")
            return False
        return bool(scalers)

    def _in(self, namespace: str) -> Background[list[Body]]:
        cluster, collection = self._session.cluster, Collection(kinds.AUTOSCALERS, namespace)
        with self._listing:
            if namespace not in self._listed:
                self._listed[namespace] = self._session.background.start(
                    lambda until: cluster.within(until).items(collection)
                )
            return self._listed[namespace]


def _scaled_by(autoscaler: Body) -> Ref:
    scaled = {key: text(autoscaler, "spec", "scaleTargetRef", key) for key in ("apiVersion", "kind", "name")}
    return Ref(*group_kind(scaled), autoscaler["metadata"]["namespace"], scaled["name"])
