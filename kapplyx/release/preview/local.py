"""Work out what a write would do, with nothing but GETs."""

import threading
from contextlib import suppress
from functools import cache

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.preview import Preview
from kapplyx.cluster.request import Request, group_path
from kapplyx.core.errors import ApiError, Invalid, NotFound
from kapplyx.core.model import Body, Resource, Target
from kapplyx.core.options import Validation
from kapplyx.core.outcome import CheckedBy
from kapplyx.core.paths import dig
from kapplyx.core.plan import Step
from kapplyx.rules import kinds
from kapplyx.rules.fields import stored
from kapplyx.rules.fields.stored import Schema


class LocalPreview(Preview):
    """A `Preview` that only sends GETs. It knows defaults and immutable fields, but not validation or admission.

    One instance serves a whole run, and may be shared between threads.
    """

    checked_by = CheckedBy.LOCAL

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._reading = threading.Lock()
        self._schemas = cache(self._read_schemas)
        self._is_missing = cache(self._lacks_namespace)
        self.without_schema: set[str] = set()
        """The apiVersions for which defaults are not known."""

    def create(self, step: Step) -> None:
        if (namespace := step.target.namespace) and self._is_missing(namespace):
            raise NotFound(404, f'namespaces "{namespace}" not found')

    def update(self, step: Step, body: Body, live: Body) -> Body:
        schema = self._schema(step.target.resource)
        result = stored.as_stored(body, live, schema, drop_unknown=step.policy.validate != Validation.STRICT)
        if schema and (frozen := stored.frozen_fields(live, result, schema)):
            causes = [{"field": field, "message": "field is immutable"} for field in frozen]
            raise Invalid(422, f"{', '.join(frozen)}: field is immutable", {"causes": causes})
        return result

    def with_defaults(self, step: Step, body: Body) -> Body | None:
        schema = self._schema(step.target.resource)
        return stored.as_stored(body, None, schema) if schema else None

    def _lacks_namespace(self, name: str) -> bool:
        with suppress(ApiError):
            return self._cluster.get(Target(kinds.NAMESPACES, "", name)) is None
        return False

    def _schema(self, resource: Resource) -> Schema | None:
        with self._reading:  # a document has up to two megabytes, so each is read once
            named = self._schemas(resource.api_version)
        wanted = {"group": resource.group, "version": resource.version, "kind": resource.kind}
        for root in named.values():
            if wanted in root.get("x-kubernetes-group-version-kind", ()):
                return Schema(root, named)
        self.without_schema.add(resource.api_version)
        return None

    def _read_schemas(self, api_version: str) -> dict[str, Body]:
        request = Request("GET", f"/openapi/v3{group_path(api_version)}", expects=lambda body: "openapi" in body)
        with suppress(ApiError):
            return dig(self._cluster.send(request), "components", "schemas") or {}
        return {}
