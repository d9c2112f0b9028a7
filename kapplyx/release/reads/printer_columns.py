"""Ask the server what a custom object's printer columns say about its readiness, as `kubectl get` shows them."""

from kapplyx.cluster.client import TABLE, Cluster
from kapplyx.cluster.request import Request, object_path
from kapplyx.core.errors import Failure, Forbidden, NotFound
from kapplyx.core.model import Body, Resource, Target, group_kind
from kapplyx.core.paths import dig
from kapplyx.rules import annotations, kinds
from kapplyx.rules.kinds import addons
from kapplyx.rules.readiness import status
from kapplyx.rules.readiness.conditions import condition
from kapplyx.rules.readiness.conventions import by_conventions, cells_of
from kapplyx.rules.readiness.status import Readiness
from kapplyx.rules.unchecked import mapping, mappings


class PrinterColumns:
    """Reads objects as Tables, which takes no right to read CRDs. A kind with no telling column is read only once."""

    def __init__(self) -> None:
        self._names: dict[Resource, list[str]] = {}

    def refine(self, cluster: Cluster, resource: Resource, live: Body, state: Readiness) -> Readiness:
        """Return `state`, or what the columns make of the object if `state` is only a guess from its status."""
        names = self._names.get(resource)
        if names == [] or not _is_guess(live, state):
            return state
        if names and not live.get("status"):
            cells = dict.fromkeys(names, "")
        else:
            request = Request("GET", object_path(Target.of(resource, live)), {"includeObject": "Object"}, accept=TABLE)
            try:
                table = cluster.send(request)
            except (Forbidden, NotFound):
                return state
            except Failure as error:
                return status.waiting(f"it cannot be read: {error}")
            cells = cells_of(table)
            self._names[resource] = list(cells)
            if not cells:
                return state
            now = mapping(mappings(table, "rows")[0], "object")
            if any(dig(now, "metadata", key) != dig(live, "metadata", key) for key in ("uid", "generation")):
                return status.waiting("it has just changed")
            live = now
        refined = by_conventions(live, cells)
        return state if refined.ready and state == status.NO_STATUS else refined


def _is_guess(live: Body, state: Readiness) -> bool:
    """Whether no rule, annotation or `Ready` condition has decided. A column would only repeat that condition."""
    if addons.has_row(live) or not kinds.is_custom(group_kind(live)[0]) or condition(live, "Ready"):
        return False
    if annotations.ready_when(live) or not annotations.is_awaited(live):
        return False
    return not state.failed and state != status.UNSEEN and state in (status.NO_STATUS, by_conventions(live))
