"""What a write would do, and how to ask the server by sending it as a dry run."""

from abc import ABC, abstractmethod
from contextlib import suppress

from kapplyx.cluster.client import METADATA, Cluster
from kapplyx.cluster.deletion import delete_object
from kapplyx.cluster.request import JSON
from kapplyx.core.errors import ApiError, Conflict, Invalid, NotFound
from kapplyx.core.model import Body, Collection
from kapplyx.core.outcome import CheckedBy
from kapplyx.core.paths import with_value
from kapplyx.core.plan import DeleteTarget, Step


class Preview(ABC):
    """A way to predict writes. A method raises what the real write would. By default nothing is refused."""

    checked_by: CheckedBy
    _cluster: Cluster

    def create(self, step: Step) -> None:
        """Raise if the object could not be created."""
        return

    @abstractmethod
    def update(self, step: Step, body: Body, live: Body) -> Body:
        """The object as it would be stored in place of `live`, with defaults filled in and values normalised."""

    def try_update(self, step: Step, body: Body, live: Body) -> Body | None:
        """Like `update`, for a body that will never be written. Return None if it is refused."""
        with suppress(Invalid):
            return self.update(step, body, live)
        return None

    def with_defaults(self, step: Step, body: Body) -> Body | None:
        """Return `body` as the server would store it on a create, or None if that cannot be known."""
        return None

    def validate_as_new(self, step: Step, body: Body) -> None:
        """Raise if `body` would be refused as a new object, although an object of its name exists."""
        return

    def delete(self, step: Step, live: Body) -> None:
        """Raise if the object could not be deleted."""
        return

    def listed(self, collection: Collection, *, metadata_only: bool = False) -> list[Body]:
        return self._cluster.items(collection, accept=METADATA if metadata_only else JSON)

    def neighbours(self, collection: Collection, *, metadata_only: bool = False) -> list[Body]:
        """List other objects that a write may affect. Return none if that fails, as the right to list is optional."""
        try:
            return self.listed(collection, metadata_only=metadata_only)
        except ApiError:
            return []

    def of_same_kind(self, step: Step) -> list[Body]:
        """List the objects of the step's kind in all namespaces, or failing that in its own."""
        everywhere = Collection(step.target.resource, "")
        return self.neighbours(everywhere) or self.neighbours(step.target.collection)


class ServerPreview(Preview):
    checked_by = CheckedBy.SERVER

    def __init__(self, cluster: Cluster, warnings: list[str]) -> None:
        self._cluster = cluster
        self._warnings = warnings

    def create(self, step: Step) -> None:
        self._cluster.create(
            step.target, step.body, dry_run=True, validation=step.policy.validate, warnings=self._warnings
        )

    def update(self, step: Step, body: Body, live: Body) -> Body:
        return self._cluster.update(
            step.target, body, dry_run=True, validation=step.policy.validate, warnings=self._warnings
        )

    def try_update(self, step: Step, body: Body, live: Body) -> Body | None:
        """Send a dry-run PUT without collecting its warnings."""
        try:
            return self._cluster.update(step.target, body, dry_run=True, validation=step.policy.validate)
        except (Conflict, NotFound):
            raise
        except ApiError:
            return None

    def with_defaults(self, step: Step, body: Body) -> Body | None:
        """Send a dry-run POST under another name, since the object's own is taken."""
        target = step.target._replace(name=f"{step.target.name[:40].rstrip('.-')}-dry-run")
        renamed = with_value(body, ("metadata", "name"), target.name)
        try:
            stored = self._cluster.create(target, renamed, dry_run=True, validation="ignore", exists=True)
        except ApiError:
            return None
        return with_value(stored, ("metadata", "name"), step.target.name)

    def validate_as_new(self, step: Step, body: Body) -> None:
        """Send a dry-run POST. The server validates the body before it finds that the name is taken."""
        with suppress(Conflict):
            self._cluster.create(step.target, body, dry_run=True, validation=step.policy.validate, exists=True)

    def delete(self, step: Step, live: Body) -> None:
        delete_object(self._cluster, DeleteTarget(step.target, live), dry_run=True)
