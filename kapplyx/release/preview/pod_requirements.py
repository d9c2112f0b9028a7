"""Check that the ConfigMaps, Secrets, claims and ServiceAccount that a Pod requires will exist after the run."""

from functools import cache

from kapplyx.core.errors import ApiError, Forbidden
from kapplyx.core.model import Body, Ref, Resource, Target
from kapplyx.core.paths import is_terminating
from kapplyx.release.preview.pod_context import PodContext
from kapplyx.rules import kinds
from kapplyx.rules.kinds import SERVICE_ACCOUNT
from kapplyx.rules.preflight import pod_template
from kapplyx.rules.preflight.pod_template import Requirement
from kapplyx.rules.preflight.providers import may_create

_ACCOUNTS = Resource(SERVICE_ACCOUNT[0], "v1", SERVICE_ACCOUNT[1], "serviceaccounts", True)
_RESOURCES = {each.group_kind: each for each in (_ACCOUNTS, kinds.CLAIMS, kinds.CONFIG_MAPS, kinds.SECRETS)}


class RequiredObjects:
    def __init__(self, context: PodContext) -> None:
        self._context = context
        self._live: dict[Ref, Body] = {}
        self._providers = cache(self._find_providers)
        self.assumed: dict[Ref, Ref] = {}
        """For each missing object, the object of the input that is expected to create it."""

    def must_read(self, need: Requirement) -> bool:
        if need.ref not in self._context.input or self._is_left_as_it_is(need.ref):
            return True
        # A replace keeps the keys that a controller wrote.
        return need.ref not in self._context.absent and not pod_template.keys_of(
            self._context.input[need.ref].body
        ) >= set(need.keys)

    def read(self, ref: Ref) -> None:
        resource = _RESOURCES[ref.group_kind]
        try:
            live = (
                None
                if self._context.is_new(ref.namespace)
                else self._context.cluster.get(Target(resource, ref.namespace, ref.name))
            )
        except Forbidden:
            self._context.forbidden.add(f"get {resource}")
        except ApiError as error:
            self._context.unchecked.add(f"read {ref}: {error}")
        else:
            if live:
                self._live[ref] = live
            else:
                self._context.absent.add(ref)

    def why_unmet(self, need: Requirement) -> str | None:
        ref, live = need.ref, self._live.get(need.ref)
        if cause := self.why_pruned(ref):
            return cause
        if ref in self._context.absent and ref not in self._context.input:
            return None if self._is_provided(ref) else f"{ref} is in neither the input nor the cluster"
        if live and ref.group_kind == kinds.CLAIM and is_terminating(live):
            return None if self._is_provided(ref) else f"{ref} is being deleted"
        if not (live or ref in self._context.absent):  # the input has all that is needed, or we cannot know
            return None
        lacking = [key for key in need.keys if key not in self._keys(ref)]
        if lacking and not self._is_provided(ref, by_a_write=True):
            return f"{ref} has no key {', '.join(lacking)}"
        return None

    def why_pruned(self, ref: Ref) -> str | None:
        if (
            ref in self._context.input
            or ref in self._context.absent
            or ref not in self._context.pruned
            or self._is_provided(ref)
        ):
            return None
        return f"{ref} has left the input, and --prune deletes it"

    def _keys(self, ref: Ref) -> set[str]:
        """Return the keys that a ConfigMap or Secret will have after the run."""
        keys = pod_template.keys_of(self._live[ref]) if ref in self._live else set()
        change = self._context.written[ref].change if ref in self._context.written else None
        for each in change.changes if change else ():
            if each.op == "remove" and each.path[0] in ("data", "binaryData"):
                keys -= set(each.path[1:2] or each.old)
        is_applied = ref in self._context.input and not self._is_left_as_it_is(ref)
        return keys | pod_template.keys_of(self._context.input[ref].body) if is_applied else keys

    def _is_left_as_it_is(self, ref: Ref) -> bool:
        return bool((did := self._context.accepted.get(ref)) and did.change and did.change.is_unused)

    def _find_providers(self, ref: Ref) -> list[Ref]:
        return [step.ref for step in self._context.input.values() if step.ref != ref and may_create(step.body, ref)]

    def _is_provided(self, ref: Ref, *, by_a_write: bool = False) -> bool:
        """Whether an object of the input may create `ref`. With `by_a_write`, only a new or changed one counts."""
        if providers := [each for each in self._providers(ref) if each in self._context.written or not by_a_write]:
            self.assumed[ref] = providers[0]
        return bool(providers)
