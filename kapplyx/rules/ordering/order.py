"""What goes before what, and which objects cannot work without which."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from kapplyx.core.model import Body, GroupKind, Ref, Target
from kapplyx.core.paths import find
from kapplyx.rules import kinds
from kapplyx.rules.unchecked import mappings

T = TypeVar("T")

# A key anywhere in a pod spec: the kind that it refers to, and the fields that may hold the name.
_POD_REFERENCES = {
    "configMap": (kinds.CONFIG_MAP, ("name",)),
    "configMapKeyRef": (kinds.CONFIG_MAP, ("name",)),
    "configMapRef": (kinds.CONFIG_MAP, ("name",)),
    "persistentVolumeClaim": (kinds.CLAIM, ("claimName",)),
    "secret": (kinds.SECRET, ("secretName", "name")),
    "secretKeyRef": (kinds.SECRET, ("name",)),
    "secretRef": (kinds.SECRET, ("name",)),
}


def stages(items: Iterable[T], ref: Callable[[T], Ref]) -> list[list[T]]:
    """The non-empty stages, first to last. Within one, items keep their order."""
    grouped: dict[int, list[T]] = {}
    for item in items:
        grouped.setdefault(kinds.of(ref(item)).stage, []).append(item)
    return [grouped[number] for number in sorted(grouped)]


def teardown(items: Iterable[T], ref: Callable[[T], Ref]) -> list[list[T]]:
    """The stages last to first, with custom resources ahead of the operators that run their finalizers."""
    found = [
        [item for item in reversed(stage) if kinds.is_custom(ref(item).group) == custom]
        for stage in reversed(stages(items, ref))
        for custom in (True, False)
    ]
    return [group for group in found if group]


def has_operator(live: Body) -> bool:
    """Whether it is a custom object with a finalizer, which some operator has to run before the object can go."""
    return kinds.is_custom(Ref.of(live).group) and bool(live["metadata"].get("finalizers"))


def may_be_operator(ref: Ref) -> bool:
    return kinds.of(ref).pod_template is not None


def definition_of(target: Target) -> Ref:
    """The CRD of its kind. A built-in kind's never exists."""
    return Ref(*kinds.CRD, "", str(target.resource))


def containers(target: Target) -> list[Ref]:
    """Its Namespace and its CRD, with either of which it is deleted."""
    definition = definition_of(target)
    return [Ref(*kinds.NAMESPACE, "", target.namespace), definition] if target.namespace else [definition]


def dependencies(target: Target, body: Body, *, optional: bool = False) -> list[Ref]:
    """The objects that this one needs, whether or not they are in the input. With `optional`, all that it uses."""
    namespace = target.namespace
    named: list[tuple[GroupKind, Any, Any]] = list(kinds.of(target.resource).references(body))
    if pod := kinds.pod_spec(body):
        named.append((kinds.SERVICE_ACCOUNT, namespace, pod.get("serviceAccountName")))
        named.append((kinds.PRIORITY_CLASS, "", pod.get("priorityClassName")))
        named.append((kinds.RUNTIME_CLASS, "", pod.get("runtimeClassName")))
        for key, reference in find(pod, _POD_REFERENCES):
            kind, fields = _POD_REFERENCES[key]
            if optional or not reference.get("optional"):
                named += [(kind, namespace, reference.get(field)) for field in fields]
        if optional:
            named += [(kinds.SECRET, namespace, each.get("name")) for each in mappings(pod, "imagePullSecrets")]
    refs = [Ref(*kind, place, name) for kind, place, name in named if name and type(place) is type(name) is str]
    return containers(target) + refs


def required_by_pods(target: Target, body: Body) -> set[Ref]:
    """What a workload's Pods cannot start without, its Namespace and CRD aside. Any other object requires nothing."""
    if not (pod := kinds.pod_spec(body)):
        return set()
    pull_secrets = (str(each.get("name")) for each in mappings(pod, "imagePullSecrets"))
    needs = {*dependencies(target, body), *(Ref(*kinds.SECRET, target.namespace, name) for name in pull_secrets)}
    return needs - {*containers(target)}
