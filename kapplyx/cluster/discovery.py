"""Ask a server for its kinds, its version and the user's name. Nothing is cached between runs, so nothing is stale."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import NamedTuple

from kapplyx.cluster.answers import is_discovery
from kapplyx.cluster.client import Cluster
from kapplyx.cluster.request import JSON, Request, group_path
from kapplyx.core.errors import ApiError, Failure, InputError, NotFound
from kapplyx.core.model import Body, Resource
from kapplyx.core.paths import dig

_AGGREGATED = ",".join(
    [*(f"{JSON};g=apidiscovery.k8s.io;v={v};as=APIGroupDiscoveryList" for v in ("v2", "v2beta1")), JSON]
)
_AUTHENTICATION = "authentication.k8s.io/v1"


def served(cluster: Cluster, api_version: str) -> dict[str, Resource]:
    """Return the resources of one apiVersion, by kind. Asking for only one keeps a dead APIService from mattering."""
    return {resource.kind: resource for resource in reversed(_readable_first(_listed(cluster, api_version)))}


def _listed(cluster: Cluster, api_version: str) -> list[Resource]:
    try:
        reply = cluster.send(Request("GET", group_path(api_version), expects=is_discovery))
    except NotFound:
        return []
    group, _, version = api_version.rpartition("/")
    names = {entry["name"] for entry in reply.get("resources") or []}
    return [
        _resource(group, version, entry["kind"], entry["name"], entry["namespaced"], entry)._replace(
            has_status=f"{entry['name']}/status" in names
        )
        for entry in reply.get("resources") or []
        if "/" not in entry["name"]
    ]


def _readable_first(resources: list[Resource]) -> list[Resource]:
    """Sort readable resources first, as two may share a kind: OpenShift's `processedtemplates` only takes a POST."""
    return sorted(resources, key=lambda resource: len({"get", "list"}.difference(resource.verbs)))


class Catalog(NamedTuple):
    """Every kind under every version, in the server's order of preference."""

    resources: list[Resource]
    down: list[str]
    """The apiVersions whose server does not answer."""

    def preferred(self) -> list[Resource]:
        """Return each kind once, in its preferred version."""
        first: dict[tuple[str, str], Resource] = {}
        for resource in self.resources:
            first.setdefault(resource.group_kind, resource)
        return list(first.values())

    def of_kind(self, group: str, kind: str) -> Resource | None:
        """Return the kind's preferred resource, or None if it is not served. Raise if its API group is down."""
        found = next((r for r in self.resources if r.group_kind == (group, kind)), None)
        if not found and any(api_version.rpartition("/")[0] == group for api_version in self.down):
            raise Failure(f"the API group {group} is down")
        return found

    def named(self, text: str) -> list[Resource]:
        """Resolve a kind, plural, short name or category that a user typed, with an optional `.version.group`."""
        name, _, qualifier = text.lower().partition(".")
        candidates = [r for r in self.resources if qualifier in ("", r.group, f"{r.version}.{r.group}", r.version)]
        for fits in (lambda r: name in (r.plural, r.kind.lower()), lambda r: name in r.aliases):
            if found := next(filter(fits, candidates), None):
                return [found]
        if category := [r for r in self.preferred() if name in r.categories and r in candidates]:
            return category
        known = [word for r in self.resources for word in (r.plural, str(r), r.kind.lower(), *r.aliases)]
        close = get_close_matches(text.lower(), known, n=1)
        hint = f"; did you mean {close[0]}?" if close else ""
        if self.down:
            hint += f" (not answering: {', '.join(self.down)})"
        raise InputError(f"the server has no kind {text!r}{hint}")

    def why_unknown(self, api_version: str, kind: str) -> str:
        problem = f"the server has no kind {kind} in {api_version}"
        if elsewhere := [r.api_version for r in self.resources if r.kind == kind]:
            return f"{problem}; it serves {kind} as {', '.join(elsewhere)}"
        kinds = {r.kind.lower(): r for r in reversed(self.resources)}
        if close := get_close_matches(kind.lower(), kinds, n=1, cutoff=0.8):
            return f"{problem}; did you mean {kinds[close[0]].kind} ({kinds[close[0]].api_version})?"
        return f"{problem}; is its CustomResourceDefinition installed?"


def whoami(cluster: Cluster) -> str | None:
    """Return the user's name, or None. From Kubernetes 1.28 on, any signed-in user may ask, and nothing is stored."""
    with suppress(ApiError):
        review = {"apiVersion": _AUTHENTICATION, "kind": "SelfSubjectReview"}
        answer = cluster.send(Request("POST", f"/apis/{_AUTHENTICATION}/selfsubjectreviews", body=review))
        name: str | None = dig(answer, "status", "userInfo", "username")
        return name
    return None


def catalog(cluster: Cluster) -> Catalog:
    requests = [Request("GET", path, accept=_AGGREGATED, expects=is_discovery) for path in ("/api", "/apis")]
    found = Catalog([], [])
    cluster.log_in()
    for reply in cluster.gather(cluster.send, requests):
        if reply.get("kind") == "APIGroupDiscoveryList":
            _add_aggregated(found, reply)
        else:
            _add_legacy(found, reply, cluster)
    return Catalog(_readable_first(found.resources), found.down)


def _add_aggregated(found: Catalog, reply: Body) -> None:
    for item in reply.get("items") or []:
        group = item["metadata"].get("name", "")
        for version in item.get("versions") or []:
            if version.get("freshness") == "Stale":
                found.down.append(f"{group}/{version['version']}")
                continue
            for entry in version.get("resources") or []:
                if kind := (entry.get("responseKind") or {}).get("kind"):
                    namespaced = entry["scope"] == "Namespaced"
                    resource = _resource(group, version["version"], kind, entry["resource"], namespaced, entry)
                    has_status = any(each.get("subresource") == "status" for each in entry.get("subresources") or ())
                    found.resources.append(resource._replace(has_status=has_status))


def _add_legacy(found: Catalog, reply: Body, cluster: Cluster) -> None:
    """Ask for each apiVersion's resources, as an old server or a gateway that drops Accept names only versions."""
    names = list(reply.get("versions") or [])
    for group in reply.get("groups") or []:
        versions = [group.get("preferredVersion"), *(group.get("versions") or [])]
        names += dict.fromkeys(filter(None, (dig(version, "groupVersion") for version in versions)))

    def ask(api_version: str) -> list[Resource] | None:
        try:
            return _listed(cluster, api_version)
        except ApiError:
            return None

    for name, resources in zip(names, cluster.gather(ask, names), strict=True):
        if resources is None:
            found.down.append(name)
        else:
            found.resources.extend(resources)


def _resource(group: str, version: str, kind: str, plural: str, namespaced: bool, entry: Body) -> Resource:
    singular = entry.get("singularResource") or entry.get("singularName") or kind.lower()
    aliases = (singular, *(entry.get("shortNames") or ()))
    verbs, categories = tuple(entry.get("verbs") or ()), tuple(entry.get("categories") or ())
    return Resource(group, version, kind, plural, namespaced, verbs, aliases, categories)


def defined_by(crd: Body) -> Iterator[Resource]:
    """The resources that a CustomResourceDefinition serves, if it is well formed."""
    names = dig(crd, "spec", "group"), dig(crd, "spec", "names", "kind"), dig(crd, "spec", "names", "plural")
    versions = dig(crd, "spec", "versions")
    for version in versions if isinstance(versions, list) else ():
        if dig(version, "served") and all(isinstance(text, str) for text in (*names, version.get("name"))):
            group, kind, plural = names
            namespaced, has_status = crd["spec"].get("scope") == "Namespaced", dig(version, "subresources", "status")
            yield Resource(group, version["name"], kind, plural, namespaced, has_status=has_status is not None)


def with_defined(served: Sequence[Resource], crds: Iterable[Body]) -> Sequence[Resource]:
    """The kinds that the server would have once these CustomResourceDefinitions are applied."""
    if not (defined := [kind for crd in crds for kind in defined_by(crd)]):
        return served
    known = {(each.api_version, each.kind) for each in served}
    return [*served, *dict.fromkeys(kind for kind in defined if (kind.api_version, kind.kind) not in known)]
