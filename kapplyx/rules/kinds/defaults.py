"""The defaults that the server fills in, and the empty values that it drops, where its OpenAPI schemas do not say.

Structs go by the last part of their schema's name, since one serves many kinds. The functions below `STRUCTS` are for
whole objects, and the rows of `table.py` name them. Each edits a copy that `fields/stored.py` has made for it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from kapplyx.core.model import Body
from kapplyx.core.paths import annotation, dig
from kapplyx.rules.kinds.names import CLAIMS, RBAC

Completion = Callable[[Body, Body], None]
"""A function that fills defaults into an object. It is also given the live one, which is empty for a create."""


class Struct(NamedTuple):
    omits: str = ""
    """The fields, separated by spaces, in which `false`, `0` or `""` is the same as no value."""
    defaults: Body = {}  # noqa: RUF012 (it is never changed)
    then: Callable[[Body], None] = lambda _: None
    """A function that fills in the defaults that depend on other fields."""


def _fill(struct: Body, **defaults: Any) -> None:
    for key, value in defaults.items():
        struct.setdefault(key, value)


def _drop(struct: Body, *keys: str) -> None:
    for key in keys:
        struct.pop(key, None)


def _gated(struct: Body, live: Body, key: str, default: Any) -> None:
    """Default a field if its feature gate is on, and drop it if not. The live object shows how the gate is set."""
    if key in live:
        struct.setdefault(key, default)
    else:
        _drop(struct, key)


def _pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or (image and not tag and not digest) else "IfNotPresent"


def _container(container: Body) -> None:
    _fill(container, imagePullPolicy=_pull_policy(container.get("image", "")))


def _image_volume(source: Body) -> None:
    _fill(source, pullPolicy=_pull_policy(source.get("reference", "")))


def _pod_spec(spec: Body) -> None:
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account


def _volume(volume: Body) -> None:
    if volume.keys() == {"name"}:
        volume["emptyDir"] = {}


def _rolling(**defaults: Any) -> Callable[[Body], None]:
    def complete(strategy: Body) -> None:
        if strategy["type"] == "RollingUpdate":
            _fill(strategy.setdefault("rollingUpdate", {}), **defaults)

    return complete


def _ordered_update(strategy: Body) -> None:
    if "type" not in strategy:
        _fill(strategy, type="RollingUpdate", rollingUpdate={})
    if strategy["type"] == "RollingUpdate" and "rollingUpdate" in strategy:
        _fill(strategy["rollingUpdate"], partition=0)


def _service_port(port: Body) -> None:
    _fill(port, targetPort=port.get("port"))


def _subject(subject: Body) -> None:
    if subject.get("kind") in ("User", "Group"):
        _fill(subject, apiGroup=RBAC)


def _network_policy(spec: Body) -> None:
    _fill(spec, policyTypes=[way.title() for way in ("ingress", "egress") if way == "ingress" or way in spec])


def _limit_range(item: Body) -> None:
    if item.get("type") == "Container":
        limits = {**item.get("max", {}), **item.get("default", {})}
        requests = {**item.get("min", {}), **limits, **item.get("defaultRequest", {})}
        item.update({key: value for key, value in (("default", limits), ("defaultRequest", requests)) if value})


def _crd_names(names: Body) -> None:
    _fill(names, singular=names["kind"].lower(), listKind=f"{names['kind']}List")


def _scaling(behavior: Body) -> None:
    def policy(kind: str, value: int) -> Body:
        return {"type": kind, "value": value, "periodSeconds": 15}

    up, down = behavior.setdefault("scaleUp", {}), behavior.setdefault("scaleDown", {})
    _fill(up, stabilizationWindowSeconds=0, selectPolicy="Max", policies=[policy("Pods", 4), policy("Percent", 100)])
    _fill(down, selectPolicy="Max", policies=[policy("Percent", 100)])


_CONTAINER = Struct(
    "image workingDir stdin stdinOnce tty imagePullPolicy terminationMessagePath terminationMessagePolicy",
    {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"},
    _container,
)
_FILES = Struct(defaults={"defaultMode": 0o644})
_DISK = Struct("readOnly fsType partition")
_TCP = {"protocol": "TCP"}
_SELECTORS: Body = {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}}
_WEBHOOK = {**_SELECTORS, "failurePolicy": "Fail", "timeoutSeconds": 10}
_SCOPED = Struct(defaults={"scope": "*"})
_CPU_TARGET = {
    "type": "Resource",
    "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}},
}

STRUCTS: dict[str, Struct] = {
    "ObjectMeta": Struct("name generateName namespace"),
    "LocalObjectReference": Struct("name"),
    "ObjectReference": Struct("apiVersion kind name namespace uid resourceVersion fieldPath"),
    # Pods.
    "PodSpec": Struct(
        "hostNetwork hostPID hostIPC hostname subdomain nodeName priorityClassName serviceAccount serviceAccountName "
        "dnsPolicy restartPolicy schedulerName",
        {
            "dnsPolicy": "ClusterFirst",
            "restartPolicy": "Always",
            "schedulerName": "default-scheduler",
            "securityContext": {},
            "terminationGracePeriodSeconds": 30,
        },
        _pod_spec,
    ),
    "Container": _CONTAINER,
    "EphemeralContainer": _CONTAINER,
    "ContainerPort": Struct("name hostIP hostPort protocol", _TCP),
    "EnvVar": Struct("value"),
    "EnvFromSource": Struct("prefix"),
    "ObjectFieldSelector": Struct("apiVersion", {"apiVersion": "v1"}),
    "ResourceFieldSelector": Struct("containerName", {"divisor": "0"}),
    "Probe": Struct(
        "initialDelaySeconds timeoutSeconds periodSeconds successThreshold failureThreshold",
        {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3},
    ),
    "HTTPGetAction": Struct("host path scheme", {"path": "/", "scheme": "HTTP"}),
    "TCPSocketAction": Struct("host"),
    "GRPCAction": Struct(defaults={"service": ""}),
    "SELinuxOptions": Struct("user role type level"),
    "Toleration": Struct("key operator value effect"),
    "VolumeMount": Struct("readOnly subPath subPathExpr"),
    "Volume": Struct(then=_volume),
    "ConfigMapVolumeSource": _FILES,
    "SecretVolumeSource": _FILES,
    "DownwardAPIVolumeSource": _FILES,
    "ProjectedVolumeSource": _FILES,
    "ServiceAccountTokenProjection": Struct("audience", {"expirationSeconds": 3600}),
    "EmptyDirVolumeSource": Struct("medium"),
    "HostPathVolumeSource": Struct(defaults={"type": ""}),
    "ImageVolumeSource": Struct("pullPolicy", then=_image_volume),
    "PersistentVolumeClaimVolumeSource": Struct("readOnly"),
    "NFSVolumeSource": Struct("readOnly"),
    "AWSElasticBlockStoreVolumeSource": _DISK,
    "GCEPersistentDiskVolumeSource": _DISK,
    "CSIPersistentVolumeSource": Struct("readOnly fsType"),
    # Workloads.
    "DeploymentSpec": Struct(
        "minReadySeconds paused", {"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600}
    ),
    "DeploymentStrategy": Struct("type", {"type": "RollingUpdate"}, _rolling(maxSurge="25%", maxUnavailable="25%")),
    "DaemonSetSpec": Struct("minReadySeconds", {"revisionHistoryLimit": 10}),
    "DaemonSetUpdateStrategy": Struct("type", {"type": "RollingUpdate"}, _rolling(maxSurge=0, maxUnavailable=1)),
    "ReplicaSetSpec": Struct("minReadySeconds", {"replicas": 1}),
    "ReplicationControllerSpec": Struct("minReadySeconds", {"replicas": 1}),
    "StatefulSetSpec": Struct(
        "minReadySeconds podManagementPolicy",
        {
            "replicas": 1,
            "revisionHistoryLimit": 10,
            "podManagementPolicy": "OrderedReady",
            "persistentVolumeClaimRetentionPolicy": {},
        },
    ),
    "StatefulSetUpdateStrategy": Struct("type", then=_ordered_update),
    "StatefulSetPersistentVolumeClaimRetentionPolicy": Struct(
        "whenDeleted whenScaled", {"whenDeleted": "Retain", "whenScaled": "Retain"}
    ),
    "PodFailurePolicyOnPodConditionsPattern": Struct("status", {"status": "True"}),
    "CronJobSpec": Struct(
        "concurrencyPolicy",
        {"concurrencyPolicy": "Allow", "suspend": False, "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1},
    ),
    "HorizontalPodAutoscalerSpec": Struct(defaults={"minReplicas": 1, "metrics": [_CPU_TARGET]}),
    "HorizontalPodAutoscalerBehavior": Struct(then=_scaling),
    # Networking.
    "ServiceSpec": Struct(
        "type clusterIP externalName externalTrafficPolicy healthCheckNodePort loadBalancerIP "
        "publishNotReadyAddresses sessionAffinity",
        {"type": "ClusterIP", "sessionAffinity": "None"},
    ),
    "ServicePort": Struct("name nodePort protocol targetPort", _TCP, _service_port),
    "EndpointPort": Struct(defaults=_TCP),
    "NetworkPolicySpec": Struct(then=_network_policy),
    "NetworkPolicyPort": Struct(defaults=_TCP),
    "IngressRule": Struct("host"),
    "IngressTLS": Struct("secretName"),
    "HTTPIngressPath": Struct("path"),
    "ServiceBackendPort": Struct("name number"),
    "IngressClassParametersReference": Struct(defaults={"scope": "Cluster"}),
    # Storage.
    "PersistentVolumeClaimSpec": Struct("volumeName", {"volumeMode": "Filesystem"}),
    "PersistentVolumeClaimStatus": Struct(defaults={"phase": "Pending"}),
    "PersistentVolumeSpec": Struct(
        "storageClassName persistentVolumeReclaimPolicy",
        {"persistentVolumeReclaimPolicy": "Retain", "volumeMode": "Filesystem"},
    ),
    "CSIDriverSpec": Struct(
        defaults={
            "attachRequired": True,
            "fsGroupPolicy": "ReadWriteOnceWithFSType",
            "podInfoOnMount": False,
            "requiresRepublish": False,
            "seLinuxMount": False,
            "storageCapacity": False,
            "volumeLifecycleModes": ["Persistent"],
        }
    ),
    # Policies and extensions.
    "LimitRangeItem": Struct(then=_limit_range),
    "RoleRef": Struct("apiGroup", {"apiGroup": RBAC}),
    "Subject": Struct("apiGroup namespace", then=_subject),
    "ValidatingWebhook": Struct(defaults=_WEBHOOK),
    "MutatingWebhook": Struct(defaults={**_WEBHOOK, "reinvocationPolicy": "Never"}),
    "RuleWithOperations": _SCOPED,
    "NamedRuleWithOperations": _SCOPED,
    "MatchResources": Struct(defaults=_SELECTORS),
    "ValidatingAdmissionPolicySpec": Struct(defaults={"failurePolicy": "Fail"}),
    "Validation": Struct("message messageExpression"),
    "ServiceReference": Struct(defaults={"port": 443}),
    "APIServiceSpec": Struct("group insecureSkipTLSVerify"),
    "CustomResourceDefinitionSpec": Struct("preserveUnknownFields", {"conversion": {"strategy": "None"}}),
    "CustomResourceDefinitionNames": Struct("singular listKind", then=_crd_names),
    "CustomResourceDefinitionVersion": Struct("deprecated"),
    "CustomResourceColumnDefinition": Struct("description format priority"),
    "JSONSchemaProps": Struct(
        "description format pattern title type nullable uniqueItems exclusiveMaximum exclusiveMinimum "
        "x-kubernetes-embedded-resource x-kubernetes-int-or-string"
    ),
    "ValidationRule": Struct("message messageExpression fieldPath"),
}


def secret(body: Body, live: Body) -> None:
    body["type"] = body.get("type") or "Opaque"


def namespace(body: Body, live: Body) -> None:
    body["metadata"].setdefault("labels", {})["kubernetes.io/metadata.name"] = body["metadata"]["name"]
    body["spec"] = live.get("spec", {"finalizers": ["kubernetes"]})


def role(body: Body, live: Body) -> None:
    _fill(body, rules=None)


def storage_class(body: Body, live: Body) -> None:
    _fill(body, reclaimPolicy="Delete", volumeBindingMode="Immediate")


def priority_class(body: Body, live: Body) -> None:
    _fill(body, preemptionPolicy="PreemptLowerPriority")
    _drop(body, *(key for key in ("globalDefault", "description") if not body.get(key)))


def pod(body: Body, live: Body) -> None:
    spec = body["spec"]
    _fill(spec, enableServiceLinks=True)
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        if limits := dig(container, "resources", "limits"):
            _fill(container["resources"].setdefault("requests", {}), **limits)
        for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
            _fill(port, hostPort=port["containerPort"])


def daemon_set(body: Body, live: Body) -> None:
    key = "deprecated.daemonset.template.generation"
    count = int(annotation(live, key) or 0) + (body["spec"]["template"] != dig(live, "spec", "template"))
    body["metadata"].setdefault("annotations", {})[key] = str(count)


def stateful_set(body: Body, live: Body) -> None:
    for template in body["spec"].get("volumeClaimTemplates", ()):
        template.update(apiVersion=CLAIMS.api_version, kind=CLAIMS.kind)
    rolling, before = (dig(each, "spec", "updateStrategy", "rollingUpdate") for each in (body, live))
    if rolling is not None and before is not None:
        # The gate `MaxUnavailableStatefulSet` is on in 1.35.0 to 1.35.3, and again from 1.37.
        _gated(rolling, before, "maxUnavailable", 1)


def csi_driver(body: Body, live: Body) -> None:
    if live:
        # The gate `VolumeLimitScaling` is on from 1.37.
        _gated(body["spec"], live["spec"], "preventPodSchedulingIfMissing", False)


def job(body: Body, live: Body) -> None:
    """Fill in a Job's defaults. A CronJob's template gets none of these."""
    spec = body["spec"]
    if "parallelism" not in spec:
        _fill(spec, completions=1, parallelism=1)
    retries = 2**31 - 1 if "backoffLimitPerIndex" in spec else 6
    _fill(spec, backoffLimit=retries, completionMode="NonIndexed", suspend=False)
    replacement = "Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed"
    newer = {"manualSelector": False, "podReplacementPolicy": replacement}  # not every release has these
    _fill(spec, **{key: value for key, value in newer.items() if key in live.get("spec", newer)})
    if labels := dig(spec, "template", "metadata", "labels"):
        _fill(body["metadata"], labels=dict(labels))


def service(body: Body, live: Body) -> None:
    """Fill in a Service's defaults. Allocated addresses and ports stay only as long as its type has a use for them."""
    spec, old = body["spec"], live.get("spec", {})
    kind = spec["type"]

    def carry(wanted: bool, *keys: str) -> None:
        if wanted:
            _fill(spec, **{key: old[key] for key in keys if key in old})
        else:
            _drop(spec, *(key for key in keys if spec.get(key) == old.get(key)))

    if spec["sessionAffinity"] == "None":
        _drop(spec, "sessionAffinityConfig")
    elif not dig(spec, "sessionAffinityConfig", "clientIP", "timeoutSeconds"):
        spec["sessionAffinityConfig"] = {"clientIP": {"timeoutSeconds": 10800}}
    has_address, has_node_ports = kind != "ExternalName", kind in ("NodePort", "LoadBalancer")
    for applies, key, default in (
        (has_address, "internalTrafficPolicy", "Cluster"),
        (has_node_ports or (has_address and "externalIPs" in spec), "externalTrafficPolicy", "Cluster"),
        (kind == "LoadBalancer", "allocateLoadBalancerNodePorts", True),
    ):
        if applies:
            spec.setdefault(key, default)
        else:
            carry(False, key)
    carry(has_address, "clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy")
    if has_address:
        _fill(spec, ipFamilyPolicy="SingleStack")
    carry(kind == "LoadBalancer" and spec["externalTrafficPolicy"] == "Local", "healthCheckNodePort")
    held = {port.get("name"): port["nodePort"] for port in old.get("ports", ()) if "nodePort" in port}
    stated = {port.get("nodePort") for port in spec.get("ports", ())}
    for port in spec.get("ports", ()):
        if not has_node_ports and port.get("nodePort") in held.values():
            _drop(port, "nodePort")
        elif has_node_ports and (number := held.get(port.get("name"))) and number not in stated:
            _fill(port, nodePort=number)
