"""A request to the API server, and the URLs of its resources."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import quote, urlencode

from kapplyx.cluster.answers import is_typed
from kapplyx.core.deadline import Deadline
from kapplyx.core.model import Body, Resource, Target

JSON = "application/json"


class Guard(Protocol):
    """A lock that must still be held for a write to be sent. The caller acquires it; requests only check it."""

    def ensure_fresh(self, deadline: Deadline) -> None:
        """Renew the lock if it has grown old, and raise if it is lost. This is called before each attempt."""

    def is_fresh(self) -> bool:
        """Whether the lock still holds. It is asked just before the body is sent, as a process may have frozen."""


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Request:
    method: str
    path: str
    query: Mapping[str, object] | None = None
    body: Body | None = None
    accept: str = JSON
    warnings: list[str] | None = None
    """Where to add the server's Warning headers."""
    moved: Callable[[], bool] | None = None
    """For a write: reads the object and says whether it has changed, before the write is sent again."""
    expects: Callable[[Body], bool] = is_typed
    """Whether the body of a success is an answer to this request."""
    plain: bool = False
    """Whether the answer is text, whose lines come one by one."""
    guard: Guard | None = None

    @property
    def writes(self) -> bool:
        """Whether the request changes anything. A DELETE asks for a dry run in its body, the others in the query."""
        options = self.body if self.method == "DELETE" else self.query
        return self.method != "GET" and not (options or {}).get("dryRun")

    @property
    def is_stream(self) -> bool:
        return self.plain or "watch" in (self.query or {})

    @property
    def url(self) -> str:
        query = {key: value for key, value in (self.query or {}).items() if value}
        return f"{self.path}?{urlencode(query, quote_via=quote)}" if query else self.path


def group_path(api_version: str) -> str:
    return f"/apis/{quote(api_version)}" if "/" in api_version else f"/api/{quote(api_version)}"


def resource_path(resource: Resource, namespace: str) -> str:
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and resource.namespaced else ""
    return f"{group_path(resource.api_version)}{scope}/{quote(resource.plural, safe='')}"


def object_path(target: Target) -> str:
    return f"{resource_path(*target.collection)}/{quote(target.name, safe=':')}"


def by_name(name: str) -> dict[str, object]:
    """The query that narrows a list or watch to one name. A name that a selector cannot spell is not narrowed to."""
    return {} if {*",=\\"} & {*name} else {"fieldSelector": f"metadata.name={name}"}
