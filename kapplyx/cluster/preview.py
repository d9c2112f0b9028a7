"""Ask the server what a write would do, by sending it as a dry run."""

from contextlib import suppress

from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import Conflict
from kapplyx.core.model import Body
from kapplyx.core.plan import Step


class ServerPreview:
    """Each method raises what the real write would, and changes nothing."""

    def __init__(self, cluster: Cluster, warnings: list[str]) -> None:
        self._cluster = cluster
        self._warnings = warnings

    def create(self, step: Step) -> None:
        self._cluster.create(
            step.target, step.body, dry_run=True, validation=step.policy.validate, warnings=self._warnings
        )

    def update(self, step: Step, body: Body) -> Body:
        """The object as it would be stored, with defaults filled in and values normalised."""
        return self._cluster.update(
            step.target, body, dry_run=True, validation=step.policy.validate, warnings=self._warnings
        )

    def validate_as_new(self, step: Step, body: Body) -> None:
        """For an object that exists. The server validates before it finds that the name is taken."""
        with suppress(Conflict):
            self._cluster.create(step.target, body, dry_run=True, validation=step.policy.validate, exists=True)

    def delete(self, step: Step, uid: str) -> None:
        self._cluster.delete(step.target, uid, dry_run=True)
