"""Free a StatefulSet that has been moved off a broken template, and so waits for ever for that template's Pod."""

import shlex

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.deletion import delete_object
from kapplyx.core.errors import Failure
from kapplyx.core.events import Note, Warn
from kapplyx.core.model import Ref
from kapplyx.core.plan import DeleteTarget
from kapplyx.release.run import Run
from kapplyx.rules import kinds
from kapplyx.rules.readiness import pods, status
from kapplyx.rules.readiness.tracked import Tracked


class StuckPods:
    def __init__(self, run: Run, cluster: Cluster) -> None:
        self._run = run
        self._cluster = cluster
        self._met: dict[Ref, str] = {}
        """The uid of each Pod that has held a StatefulSet up."""

    def delete_blocker(self, workload: Tracked) -> None:
        """Delete the Pod that blocks its update, but each Pod only once. Otherwise say how to go on."""
        pod = pods.blocking_update(workload.live, workload.own_pods, has_failed=workload.ref in self._run.not_ready)
        if not pod or workload.state.failed:
            return
        emit, stuck, refusal = self._run.emit, DeleteTarget.of(kinds.PODS, pod), "this run has not changed it"
        about = f"{stuck.ref}, which keeps {workload.ref} on its old template"
        earlier, self._met[stuck.ref] = self._met.get(stuck.ref), stuck.uid
        if earlier:
            if earlier != stuck.uid:
                remedy = "To go on, set spec.updateStrategy.rollingUpdate.partition to 0"
                emit(Warn(f"{about}, is not deleted (it has come back on that template once already). {remedy}"))
            return
        if workload.outcome.writes:
            try:
                if not delete_object(self._cluster, stuck, [_has_recovered]).spared:
                    emit(Note(f"Deleted {about}"))
                return
            except Failure as error:
                refusal = str(error)
        command = shlex.join(["kubectl", "delete", "pod", "-n", stuck.ref.namespace, stuck.ref.name])
        emit(Warn(f"{about}, is not deleted ({refusal}). To go on, run: {command}"))


def _has_recovered(pod: DeleteTarget) -> str | None:
    return "ready" if status.pod(pod.live).ready else None
