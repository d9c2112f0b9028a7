"""What goes before what, and which objects cannot work without which."""

from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, TypeVar

from kapplyx.core.model import CRD, NAMESPACE, POD, Body, Ref, Target
from kapplyx.core.paths import dig

T = TypeVar("T")

_RBAC = "rbac.authorization.k8s.io"
_ADMISSION = "admissionregistration.k8s.io"

FOUNDATIONS, POLICIES, INPUTS, WORKLOADS, INTERCEPTORS = range(5)

_STAGES = {
    NAMESPACE: FOUNDATIONS,
    CRD: FOUNDATIONS,
    # Admission consults these when the objects of later stages are created.
    ("", "LimitRange"): POLICIES,
    ("", "PersistentVolume"): POLICIES,
    ("", "ResourceQuota"): POLICIES,
    ("", "ServiceAccount"): POLICIES,
    ("networking.k8s.io", "IngressClass"): POLICIES,
    ("networking.k8s.io", "NetworkPolicy"): POLICIES,
    ("node.k8s.io", "RuntimeClass"): POLICIES,
    ("scheduling.k8s.io", "PriorityClass"): POLICIES,
    ("storage.k8s.io", "StorageClass"): POLICIES,
    (_RBAC, "ClusterRole"): POLICIES,
    (_RBAC, "Role"): POLICIES,
    # Pods read these as they start.
    ("", "ConfigMap"): INPUTS,
    ("", "PersistentVolumeClaim"): INPUTS,
    ("", "Secret"): INPUTS,
    ("", "Service"): INPUTS,
    (_RBAC, "ClusterRoleBinding"): INPUTS,
    (_RBAC, "RoleBinding"): INPUTS,
    # These route requests to workloads that may not be running yet, and would block the rest of the run.
    (_ADMISSION, "MutatingAdmissionPolicyBinding"): INTERCEPTORS,
    (_ADMISSION, "MutatingWebhookConfiguration"): INTERCEPTORS,
    (_ADMISSION, "ValidatingAdmissionPolicyBinding"): INTERCEPTORS,
    (_ADMISSION, "ValidatingWebhookConfiguration"): INTERCEPTORS,
    ("apiregistration.k8s.io", "APIService"): INTERCEPTORS,
}

# A key anywhere in a pod spec: the kind that it refers to, and the fields that may hold the name.
_POD_REFERENCES = {
    "configMap": ("ConfigMap", ("name",)),
    "configMapKeyRef": ("ConfigMap", ("name",)),
    "configMapRef": ("ConfigMap", ("name",)),
    "persistentVolumeClaim": ("PersistentVolumeClaim", ("claimName",)),
    "secret": ("Secret", ("secretName", "name")),
    "secretKeyRef": ("Secret", ("name",)),
    "secretRef": ("Secret", ("name",)),
}


def stage(ref: Ref) -> int:
    return _STAGES.get(ref.group_kind, WORKLOADS)


def stages(items: Iterable[T], ref: Callable[[T], Ref]) -> list[list[T]]:
    """The non-empty stages, first to last. Within one, items keep their order."""
    grouped: dict[int, list[T]] = {}
    for item in items:
        grouped.setdefault(stage(ref(item)), []).append(item)
    return [grouped[number] for number in sorted(grouped)]


def teardown(items: Iterable[T], ref: Callable[[T], Ref]) -> list[list[T]]:
    """The stages last to first, with custom resources ahead of the operators that run their finalizers."""
    found = []
    for group in reversed(stages(items, ref)):
        custom = [item for item in reversed(group) if _is_custom(ref(item))]
        found += [custom, [item for item in reversed(group) if not _is_custom(ref(item))]]
    return [group for group in found if group]


def _is_custom(ref: Ref) -> bool:
    return "." in ref.group and not ref.group.endswith(".k8s.io")


def dependencies(target: Target, body: Body) -> list[Ref]:
    """The objects that this one needs, whether or not they are in the input."""
    resource, namespace = target.resource, target.namespace
    named: list[tuple[str, str, Any, Any]] = [(*NAMESPACE, "", namespace), (*CRD, "", str(resource))]
    if resource.group == _RBAC:
        kind = "Role" if dig(body, "roleRef", "kind") == "Role" else "ClusterRole"
        named.append((_RBAC, kind, namespace if kind == "Role" else "", dig(body, "roleRef", "name")))
    elif stage(target.ref) == INTERCEPTORS:
        for service in [dig(body, "spec", "service"), *(found for _, found in _find(body, {"service"}))]:
            named.append(("", "Service", dig(service, "namespace"), dig(service, "name")))
    elif pod := pod_spec(target.ref, body):
        named.append(("", "ServiceAccount", namespace, pod.get("serviceAccountName")))
        named.append(("scheduling.k8s.io", "PriorityClass", "", pod.get("priorityClassName")))
        named.append(("node.k8s.io", "RuntimeClass", "", pod.get("runtimeClassName")))
        for key, reference in _find(pod, _POD_REFERENCES):
            kind, fields = _POD_REFERENCES[key]
            if not reference.get("optional"):
                named += [("", kind, namespace, reference.get(field)) for field in fields]
    return [Ref(*parts) for parts in named if parts[3] and all(isinstance(part, str) for part in parts)]


def pod_spec(ref: Ref, body: Body) -> Body | None:
    spec = (
        body.get("spec")
        if ref.group_kind == POD
        else dig(body, "spec", "template", "spec") or dig(body, "spec", "jobTemplate", "spec", "template", "spec")
    )
    return spec if isinstance(spec, dict) else None


def _find(value: Any, keys: Container[object]) -> Iterator[tuple[str, Body]]:
    """Every mapping that stands under one of `keys`, at any depth."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict) and key in keys:
            yield str(key), item
        elif isinstance(item, dict | list):
            yield from _find(item, keys)
