"""The client for one cluster: get, create, update, delete, list, watch and logs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from kapplyx.cluster import dialling
from kapplyx.cluster import kubeconfig as kubeconfigs
from kapplyx.cluster.answers import is_list, is_object
from kapplyx.cluster.request import JSON, Guard, Request, object_path, resource_path
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import ApiError, Forbidden, NotFound
from kapplyx.core.model import MANAGER, Body, Collection, Target
from kapplyx.core.pool import R, T, gather

if TYPE_CHECKING:
    from kapplyx.cluster.transport import Transport

CONCURRENCY = 16
REQUEST_TIMEOUT = 30.0
PAGE = 500
_LOG_SILENCE = 24 * 3600

TABLE = f"{JSON};as=Table;v=v1;g=meta.k8s.io,{JSON}"
METADATA = f"{JSON};as=PartialObjectMetadataList;v=v1;g=meta.k8s.io,{JSON}"


class Cluster:
    """A thread-safe API client. Its requests, and the waits between them, end when its `deadline` does."""

    def __init__(self, transport: "Transport", deadline: Deadline, guard: Guard | None = None) -> None:
        self._guard = guard
        self._transport = transport
        self.access = transport.connection.access
        self.context = self.access.context
        self.server = self.access.address
        self.namespace = self.access.namespace
        self.concurrency = transport.concurrency
        self.request_timeout = transport.timeout
        self.deadline = deadline

    def within(self, deadline: Deadline) -> Self:
        """Return a client that shares these connections but has another deadline."""
        return type(self)(self._transport, deadline, self._guard)

    def guarded(self, guard: Guard) -> Self:
        """Return a client that shares these connections and checks the lock `guard` before each write."""
        return type(self)(self._transport, self.deadline, guard)

    def close(self) -> None:
        self._transport.connection.pool.clear()

    def open_ahead(self, requests: int) -> None:
        """Start opening connections for so many requests at once, if there are not that many. Nothing is sent."""
        self._transport.open_ahead(min(self.concurrency, requests), [])

    def log_in(self) -> None:
        """Obtain credentials now. Call it in the main thread, so that a signal there ends a credential plugin too."""
        self._transport.connection.log_in(self.deadline)

    def gather(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Call `function` on all items concurrently, within this client's limit and deadline. Answers are in order."""
        return gather(function, items, self.concurrency, self.deadline)

    def send(self, request: Request) -> Body:
        if self._guard and request.writes:
            request = replace(request, guard=self._guard)
        return self._transport.send(request, self.deadline)

    def get(self, target: Target) -> Body | None:
        try:
            return self.send(Request("GET", object_path(target), expects=is_object))
        except NotFound:
            return None

    def create(
        self,
        target: Target,
        body: Body,
        *,
        dry_run: bool = False,
        validation: str = "strict",
        warnings: list[str] | None = None,
        exists: bool = False,
    ) -> Body:
        """POST the object. Pass `exists` when it is known to be there, and only the validation is wanted."""
        path = resource_path(target.resource, target.namespace)
        moved = None if exists else lambda: self._version(target) is not None
        return self.send(Request("POST", path, _writing(dry_run, validation), body, JSON, warnings, moved))

    def update(
        self,
        target: Target,
        body: Body,
        *,
        dry_run: bool = False,
        validation: str = "strict",
        warnings: list[str] | None = None,
    ) -> Body:
        """PUT the object. The server refuses if the body's uid or resourceVersion is not that of the live object."""
        moved = None if dry_run else lambda: self._version(target) != body["metadata"]["resourceVersion"]
        return self.send(
            Request("PUT", object_path(target), _writing(dry_run, validation), body, JSON, warnings, moved, is_object)
        )

    def delete(
        self, target: Target, uid: str, *, version: str | None = None, dry_run: bool = False, orphan: bool = False
    ) -> None:
        """DELETE, with preconditions. It is no error if it has gone. Users' objects go through `deletion.py`."""
        options: Body = {
            "preconditions": {"uid": uid} | ({"resourceVersion": version} if version else {}),
            "propagationPolicy": "Orphan" if orphan else "Background",  # a Job's default is to orphan its Pods
            "dryRun": ["All"] if dry_run else [],
        }
        with suppress(NotFound):
            self.send(Request("DELETE", object_path(target), body=options))

    def pages(
        self,
        collection: Collection,
        query: Mapping[str, object] | None = None,
        *,
        accept: str = JSON,
        first: int | None = None,
    ) -> Iterator[Body]:
        """Yield the pages of a LIST, for a caller that may stop early. A `first` of 0 asks for all in one page.

        Items get the apiVersion and kind that the server leaves out.
        """
        resource = collection.resource
        paging: dict[str, object] = {"limit": PAGE if first is None else first}
        while True:
            asked = {**(query or {}), **paging}
            page = self.send(Request("GET", resource_path(*collection), asked, accept=accept, expects=is_list))
            page["items"] = page.get("items") or []
            for item in page["items"]:
                item["apiVersion"], item["kind"] = resource.api_version, resource.kind
            yield page
            if not (token := page.get("metadata", {}).get("continue")):
                return
            paging = {"limit": PAGE, "continue": token}

    def all_pages(
        self, collection: Collection, query: Mapping[str, object] | None = None, *, accept: str = JSON
    ) -> list[Body]:
        """Return the pages of one consistent LIST. If they expire meanwhile, it starts again as one, which cannot."""
        try:
            return list(self.pages(collection, query, accept=accept))
        except ApiError as error:
            if error.status != 410:
                raise
        return list(self.pages(collection, query, accept=accept, first=0))

    def items(
        self, collection: Collection, query: Mapping[str, object] | None = None, *, accept: str = JSON
    ) -> list[Body]:
        return [item for page in self.all_pages(collection, query, accept=accept) for item in page["items"]]

    def watch(self, collection: Collection, query: Mapping[str, object], seconds: int) -> Iterator[Body]:
        """Yield the raw events of one watch connection, which the server is asked to close after `seconds`."""
        query = {**query, "watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        request = Request("GET", resource_path(*collection), query)
        return self._transport.stream(request, self.deadline, silence=seconds + 3)

    def log(
        self, pod: Target, container: str, *, previous: bool = False, tail: int | None = None, follow: bool = False
    ) -> Iterator[str]:
        """The lines of a container's log. With `follow` they come until the container or the deadline ends."""
        query = {
            "container": container,
            "previous": previous and "true",
            "follow": follow and "true",
            "tailLines": tail,
        }
        request = Request("GET", f"{object_path(Target(*pod))}/log", query, accept="*/*", plain=True)
        return self._transport.stream(request, self.deadline, silence=_LOG_SILENCE)

    def _version(self, target: Target) -> str | None:
        try:
            live = self.get(target)
        except Forbidden:
            return None
        return live["metadata"]["resourceVersion"] if live else None


def connect(
    kubeconfig: str | None = None,
    context: str | None = None,
    *,
    as_user: str | None = None,
    as_groups: Sequence[str] = (),
    request_timeout: float = REQUEST_TIMEOUT,
    concurrency: int = CONCURRENCY,
    log: Callable[[str], None] | None = None,
    retries: bool = True,
    open_ahead: int = 0,
) -> Cluster:
    """Choose a cluster as kubectl would, and start opening `open_ahead` connections. No request is sent yet."""
    access = kubeconfigs.load(kubeconfig, context)
    dialled = dialling.start(access, count := min(open_ahead, concurrency), request_timeout)
    # These two import kubernetes and urllib3, which commands that need no cluster should not wait for.
    from kapplyx.cluster.connection import Connection
    from kapplyx.cluster.transport import Transport

    connection = Connection(access, concurrency, as_user, as_groups)
    transport = Transport(connection, request_timeout, concurrency, log, retries=retries)
    if count:
        transport.open_ahead(count, dialled)
    return Cluster(transport, Deadline())


def _writing(dry_run: bool, validation: str) -> dict[str, object]:
    return {"dryRun": dry_run and "All", "fieldManager": MANAGER, "fieldValidation": validation.title()}
