"""The API server as Helm sees it during a render: a relay on loopback that passes on GETs and nothing else.

So a chart's lookups go to our cluster as our user, with our retries, and no variable can send them elsewhere. Discovery
is answered from what the run has read anyway, and includes the chart's own CRDs before they are installed.
"""

import json
import re
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.request import JSON, Request, group_path, object_path, resource_path
from kapplyx.core.errors import ApiError, ClusterError, Forbidden, KapplyxError, NotFound
from kapplyx.core.model import Body, Resource, Target
from kapplyx.core.pool import Background

_AGGREGATED = f"{JSON};g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class Lookups:
    """Each path is read once, so that all renders of one run see the same cluster."""

    def __init__(self, cluster: Cluster, kinds: Callable[[], Sequence[Resource]], *, forbidden_is_absent: bool) -> None:
        self._cluster = cluster
        self._kinds = kinds
        self._forbidden_is_absent = forbidden_is_absent
        self._asking = threading.Lock()
        self._answers: dict[str, Background[Body]] = {}
        self.was_forbidden = False
        self.fault: KapplyxError | None = None
        """Why a lookup got no answer. A render that then fails is not the chart's fault."""
        self._ask("/version")

    @property
    def has_missed(self) -> bool:
        """Whether a lookup has found nothing: no such object, or an empty list."""
        return any(each is None or each == [] for each in self._found(list(self._answers)))

    def has_asked_for(self, target: Target) -> bool:
        paths = (object_path(target), resource_path(*target.collection), resource_path(target.resource, ""))
        return any(path in self._answers for path in paths)

    def found_of(self, resource: Resource) -> list[Body]:
        """The objects of one kind that the lookups have found."""
        pattern = rf"{re.escape(group_path(resource.api_version))}(/namespaces/[^/]+)?/{resource.plural}(/[^/]+)?"
        paths = [path for path in list(self._answers) if re.fullmatch(pattern, path)]
        found = (each for answer in self._found(paths) for each in (answer if isinstance(answer, list) else [answer]))
        head = {"apiVersion": resource.api_version, "kind": resource.kind}
        return [each | head for each in found if isinstance(each, dict)]

    def agrees_with(self, earlier: "Lookups") -> bool:
        """Make the lookups of an earlier render again, and say whether each finds the same."""
        paths = list(earlier._answers)
        return not earlier.fault and self._found(paths) == earlier._found(paths)

    def _found(self, paths: Sequence[str]) -> list[object]:
        def found(answer: Background[Body]) -> object:
            try:
                body = answer.result()
            except KapplyxError as error:
                return None if isinstance(error, NotFound) else error
            return body.get("items", body) or []  # a list's own resourceVersion is new each time

        return list(map(found, [self._ask(path) for path in paths]))

    @contextmanager
    def served(self) -> Iterator[Body]:
        """Listen for the length of the block, and yield a kubeconfig. Its address is secret, and stands for a token."""
        prefix, answer = f"/{secrets.token_hex(16)}", self._answer

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_GET(self) -> None:
                is_helm = secrets.compare_digest(self.path[: len(prefix)].encode(), prefix.encode())
                code, body = answer(self.path.removeprefix(prefix)) if is_helm else _status(404, "not found")
                data = json.dumps(body).encode()
                self.send_response(code)
                self.send_header("Content-Type", _AGGREGATED if body.get("kind") == "APIGroupDiscoveryList" else JSON)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_: object) -> None:
                pass

        with _Server(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
            try:
                yield {
                    "clusters": [
                        {"name": "relay", "cluster": {"server": f"http://127.0.0.1:{server.server_address[1]}{prefix}"}}
                    ],
                    "contexts": [{"name": "relay", "context": {"cluster": "relay"}}],
                    "current-context": "relay",
                }
            finally:
                server.shutdown()

    def _answer(self, url: str) -> tuple[int, Body]:
        path = url.partition("?")[0].rstrip("/")
        try:
            if path in ("/api", "/apis"):
                return 200, _groups([each for each in self._kinds() if bool(each.group) == (path == "/apis")])
            if path.count("/") <= 3 and (
                kinds := [each for each in self._kinds() if group_path(each.api_version) == path]
            ):
                return 200, _resources(kinds)
            return 200, self._ask(path).result()
        except Forbidden as refusal:
            self.was_forbidden = True
            return _status(404 if self._forbidden_is_absent else 403, str(refusal))
        except KapplyxError as error:
            if isinstance(error, ApiError) and not error.is_transient:
                return _status(error.status, str(error))
            self.fault = (
                ClusterError(f"a lookup of the chart failed: {error}") if isinstance(error, ApiError) else error
            )
            return _status(500, str(error))

    def _ask(self, path: str) -> Background[Body]:
        with self._asking:
            if path not in self._answers:
                request = Request("GET", path, expects=lambda body: "kind" in body or "gitVersion" in body)
                self._answers[path] = Background(lambda: self._cluster.send(request))
            return self._answers[path]


class _Server(ThreadingHTTPServer):
    def server_bind(self) -> None:
        """Bind without looking the host's name up, which can take seconds."""
        TCPServer.server_bind(self)

    def handle_error(self, *_: object) -> None:
        """Say nothing of a connection that Helm has dropped."""


def _status(code: int, message: str) -> tuple[int, Body]:
    reason = {403: "Forbidden", 404: "NotFound"}.get(code, "")
    return code, {
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": message,
    }


def _groups(kinds: Sequence[Resource]) -> Body:
    groups: dict[str, dict[str, list[Body]]] = {}
    for each in kinds:
        entry: Body = {
            "resource": each.plural,
            "scope": "Namespaced" if each.namespaced else "Cluster",
            "verbs": each.verbs,
        }
        entry["responseKind"] = {"group": each.group, "version": each.version, "kind": each.kind}
        groups.setdefault(each.group, {}).setdefault(each.version, []).append(entry)
    items = [
        {
            "metadata": {"name": group},
            "versions": [{"version": name, "resources": each} for name, each in versions.items()],
        }
        for group, versions in groups.items()
    ]
    return {"apiVersion": "apidiscovery.k8s.io/v2", "kind": "APIGroupDiscoveryList", "items": items}


def _resources(kinds: Sequence[Resource]) -> Body:
    entries = [
        {"name": each.plural, "kind": each.kind, "namespaced": each.namespaced, "verbs": each.verbs} for each in kinds
    ]
    return {"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": kinds[0].api_version, "resources": entries}
