"""The table of built-in kinds. A kind that has no row gets the defaults of `Kind`."""

from collections.abc import Callable, Iterator
from typing import Any

from kapplyx.core.model import Body, GroupKind
from kapplyx.core.paths import annotation, dig, find
from kapplyx.rules.kinds import defaults, names
from kapplyx.rules.kinds.row import Enforcer, Kind, Stage, fields
from kapplyx.rules.readiness import status


def _bound_role(binding: Body) -> Iterator[tuple[GroupKind, Any, Any]]:
    name = dig(binding, "roleRef", "name")
    if dig(binding, "roleRef", "kind") == "Role":
        yield (names.RBAC, "Role"), binding["metadata"].get("namespace"), name
    else:
        yield (names.RBAC, "ClusterRole"), "", name


def _called_services(body: Body) -> Iterator[tuple[GroupKind, Any, Any]]:
    for _, service in find(body, {"service"}):
        yield names.SERVICE, service.get("namespace"), service.get("name")


def _is_headless(service: Body) -> bool:
    return bool(dig(service, "spec", "clusterIP") == "None")


def _has_address(service: Body) -> bool:
    return not _is_headless(service)


def _stays_headless(manifest: Body, live: Body) -> str | None:
    if _is_headless(live) and not _is_headless(manifest) and dig(manifest, "spec", "type") != "ExternalName":
        return "spec.clusterIP"
    return None


def _scaling_deletes_claims(stateful_set: Body) -> bool:
    policy = dig(stateful_set, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled")
    return policy == "Delete" and bool(dig(stateful_set, "spec", "volumeClaimTemplates"))


def _deletes_claims(stateful_set: Body) -> str | None:
    policy = dig(stateful_set, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
    return "whenDeleted: Delete" if policy == "Delete" and dig(stateful_set, "spec", "volumeClaimTemplates") else None


def _generates_selector(job: Body) -> bool:
    return not dig(job, "spec", "manualSelector")


def _is_token(secret: Body) -> bool:
    return secret.get("type") == "kubernetes.io/service-account-token"


def _excludes_aks_namespaces(expression: Any) -> bool:
    return expression in (
        {"key": "control-plane", "operator": "NotIn", "values": ["true"]},
        {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]},
    )


def _named(*known: str) -> Callable[[Body], bool]:
    return lambda body: body["metadata"]["name"] in known


def _is_for_openshift_registry(secret: Body) -> bool:
    """OpenShift gives each ServiceAccount a pull Secret. Before 4.16, it made a token Secret for that one too."""
    return bool(
        annotation(secret, "openshift.io/internal-registry-auth-token.service-account")
        or annotation(secret, "openshift.io/token-secret.name")
        or annotation(secret, "kubernetes.io/created-by") == "openshift.io/create-dockercfg-secrets"
    )


TEMPLATE = ("spec", "template")
_ACCOUNT_UID = "metadata.annotations.kubernetes.io/service-account.uid"
_TOKEN = fields("data.token", 'data["ca.crt"]', "data.namespace", _ACCOUNT_UID, when=_is_token)
_AGGREGATED_RULES = fields("rules", when=lambda role: role.get("aggregationRule"))
_CONVERSION_BUNDLE = fields("spec.conversion.webhook.clientConfig.caBundle")
_VOLUME_BINDING = fields(
    "metadata.annotations.pv.kubernetes.io/b*",
    "metadata.annotations.volume.kubernetes.io/*",
    "metadata.annotations.volume.beta.kubernetes.io/storage-provisioner",
)
_JOB_SELECTOR = fields(
    "spec.selector",
    *(
        f"{metadata}.labels.{prefix}{key}"
        for metadata in ("metadata", "spec.template.metadata")
        for prefix in ("", "batch.kubernetes.io/")
        for key in ("controller-uid", "job-name")
    ),
    when=_generates_selector,
)

_SELECTOR = fields("spec.selector")
_ROLE = fields("roleRef")
_SEALED = fields("data", "binaryData", "immutable", when=lambda live: live.get("immutable"))

_CLUSTER_WIDE = Kind(cluster_scoped=True)
_CLUSTER_POLICY = Kind(cluster_scoped=True, stage=Stage.POLICIES)
_POLICY = Kind(stage=Stage.POLICIES)
_POLICY_BINDING = Kind(cluster_scoped=True, stage=Stage.WEBHOOKS)
_KUSTOMIZATION = Kind(not_an_object="this is a kustomization; pass its folder with -k")
_WEBHOOKS = Kind(
    cluster_scoped=True,
    stage=Stage.WEBHOOKS,
    references=_called_services,
    placeholders=fields("webhooks[*].clientConfig.caBundle"),
    vital=fields("webhooks[*].clientConfig.caBundle"),
    enforcer=Enforcer("admissionsenforcer", "namespaceSelector", _excludes_aks_namespaces),
)

TABLE: dict[GroupKind, Kind] = {
    names.NAMESPACE: Kind(
        cluster_scoped=True,
        stage=Stage.DEFINITIONS,
        vital=fields("spec.finalizers"),
        completion=defaults.namespace,
        holds_data=True,
    ),
    names.CRD: Kind(
        cluster_scoped=True,
        stage=Stage.DEFINITIONS,
        placeholders=_CONVERSION_BUNDLE,
        vital=_CONVERSION_BUNDLE,
        immutable=fields("spec.scope", "spec.names.kind"),
        holds_data=True,
        readiness=status.definition,
    ),
    ("", "LimitRange"): _POLICY,
    ("", "ResourceQuota"): _POLICY,
    (names.NETWORKING, "NetworkPolicy"): _POLICY,
    (names.RBAC, "Role"): _POLICY._replace(completion=defaults.role),
    (names.NETWORKING, "IngressClass"): _CLUSTER_POLICY._replace(immutable=fields("spec.controller")),
    (names.STORAGE, "StorageClass"): _CLUSTER_POLICY._replace(
        completion=defaults.storage_class,
        immutable=fields("provisioner", "parameters", "reclaimPolicy", "volumeBindingMode"),
    ),
    names.PRIORITY_CLASS: _CLUSTER_POLICY._replace(
        completion=defaults.priority_class, immutable=fields("value", "preemptionPolicy")
    ),
    names.RUNTIME_CLASS: _CLUSTER_POLICY._replace(immutable=fields("handler")),
    names.SERVICE_ACCOUNT: Kind(
        stage=Stage.POLICIES,
        shared_lists={("imagePullSecrets",): ("name",)},
        in_every_namespace="default",
        from_openshift=_named("builder", "deployer"),
    ),
    (names.RBAC, "ClusterRole"): Kind(
        cluster_scoped=True,
        stage=Stage.POLICIES,
        computed=_AGGREGATED_RULES,
        vital=_AGGREGATED_RULES,
        completion=defaults.role,
    ),
    ("", "PersistentVolume"): Kind(
        cluster_scoped=True,
        stage=Stage.POLICIES,
        export_residue=_VOLUME_BINDING + fields("spec.claimRef.uid", "spec.claimRef.resourceVersion"),
        vital=_VOLUME_BINDING + fields("spec.claimRef", "metadata.annotations.pv.*"),
        holds_data=True,
    ),
    names.CLAIM: Kind(
        stage=Stage.CONFIGURATION,
        placeholders=fields("spec.volumeName"),
        export_residue=_VOLUME_BINDING
        + fields("spec.volumeName", when=lambda claim: annotation(claim, "pv.kubernetes.io/bound-by-controller")),
        vital=_VOLUME_BINDING + fields("spec"),
        immutable=fields("spec.accessModes", "spec.selector", "spec.volumeMode")
        + fields("spec.storageClassName", when=lambda claim: dig(claim, "spec", "storageClassName") is not None),
        holds_data=True,
        readiness=status.claim,
    ),
    names.CONFIG_MAP: Kind(
        stage=Stage.CONFIGURATION,
        immutable=_SEALED,
        in_every_namespace="kube-root-ca.crt",
        from_openshift=_named("openshift-service-ca.crt"),
    ),
    names.SECRET: Kind(
        stage=Stage.CONFIGURATION,
        export_residue=_TOKEN,
        vital=_TOKEN + fields(_ACCOUNT_UID),
        completion=defaults.secret,
        immutable=_SEALED + fields("type"),
        from_openshift=_is_for_openshift_registry,
        secret=True,
    ),
    names.SERVICE: Kind(
        stage=Stage.CONFIGURATION,
        placeholders=fields("spec.clusterIP"),
        export_residue=fields("spec.clusterIP", "spec.clusterIPs", when=_has_address),
        vital=fields("spec.clusterIP*", "spec.ipFamil*", "spec.ports[*].nodePort", "spec.healthCheckNodePort"),
        sticky=_stays_headless,
        completion=defaults.service,
        allocated=fields("spec.clusterIP", "spec.clusterIPs", when=_has_address)
        + fields("spec.ports[*].nodePort", "spec.healthCheckNodePort"),
        readiness=status.service,
    ),
    (names.RBAC, "RoleBinding"): Kind(
        stage=Stage.CONFIGURATION,
        references=_bound_role,
        immutable=_ROLE,
        from_openshift=_named("system:deployers", "system:image-builders", "system:image-pullers"),
    ),
    (names.RBAC, "ClusterRoleBinding"): Kind(
        cluster_scoped=True, stage=Stage.CONFIGURATION, references=_bound_role, immutable=_ROLE
    ),
    ("", "Pod"): Kind(
        pod_template=(),
        export_residue=fields("spec.nodeName", "spec.ephemeralContainers"),
        vital=fields("spec"),  # immutable, and completed by admission and the scheduler
        filled_by_admission=frozenset({"resources", "securityContext"}),
        completion=defaults.pod,
        immutable=fields(*(f"spec.containers[*].{key}" for key in ("command", "args", "env", "envFrom", "ports"))),
        scratch_claims=True,
        readiness=status.pod,
        runs_to_completion=True,
    ),
    names.DEPLOYMENT: Kind(
        pod_template=TEMPLATE,
        pods_through=("apps", "ReplicaSet"),
        vital=fields("metadata.annotations.deployment.kubernetes.io/revision"),
        immutable=_SELECTOR,
        readiness=status.deployment,
    ),
    ("apps", "DaemonSet"): Kind(
        pod_template=TEMPLATE,
        vital=fields("metadata.annotations.deprecated.daemonset.template.generation"),
        completion=defaults.daemon_set,
        immutable=_SELECTOR,
        readiness=status.daemon_set,
    ),
    ("apps", "ReplicaSet"): Kind(
        pod_template=TEMPLATE, immutable=_SELECTOR, updates_pods=False, readiness=status.replica_set
    ),
    ("apps", "StatefulSet"): Kind(
        pod_template=TEMPLATE,
        completion=defaults.stateful_set,
        immutable=_SELECTOR + fields("spec.serviceName", "spec.podManagementPolicy", "spec.volumeClaimTemplates"),
        deletes_claims=_deletes_claims,
        scaling_deletes_claims=_scaling_deletes_claims,
        readiness=status.stateful_set,
    ),
    ("", "ReplicationController"): Kind(pod_template=TEMPLATE, updates_pods=False, readiness=status.replica_set),
    ("batch", "Job"): Kind(
        pod_template=TEMPLATE,
        export_residue=_JOB_SELECTOR,
        always_kept=_JOB_SELECTOR,
        inherits_labels=_generates_selector,
        completion=defaults.job,
        immutable=_SELECTOR
        + fields("spec.completionMode", "spec.podFailurePolicy", "spec.backoffLimitPerIndex")
        + fields("spec.completions", when=lambda job: dig(job, "spec", "completionMode") != "Indexed")
        + fields("spec.template", when=lambda job: not dig(job, "spec", "suspend"))
        + fields("spec.template.spec.containers[*].image"),
        spared_while_running=True,
        readiness=status.job,
        runs_to_completion=True,
    ),
    # The names of its Jobs add 11 characters.
    ("batch", "CronJob"): Kind(pod_template=("spec", "jobTemplate", *TEMPLATE), longest_name=52),
    ("", "Node"): Kind(cluster_scoped=True, vital=fields("spec")),
    ("", "Endpoints"): Kind(deleted_with=names.SERVICE),
    (names.ADMISSION, "MutatingWebhookConfiguration"): _WEBHOOKS,
    (names.ADMISSION, "ValidatingWebhookConfiguration"): _WEBHOOKS,
    (names.ADMISSION, "MutatingAdmissionPolicyBinding"): _POLICY_BINDING,
    (names.ADMISSION, "ValidatingAdmissionPolicyBinding"): _POLICY_BINDING,
    ("apiregistration.k8s.io", "APIService"): Kind(
        cluster_scoped=True,
        stage=Stage.WEBHOOKS,
        references=_called_services,
        placeholders=fields("spec.caBundle"),
        vital=fields("spec.caBundle"),
        readiness=status.api_service,
    ),
    (names.ADMISSION, "MutatingAdmissionPolicy"): _CLUSTER_WIDE,
    (names.ADMISSION, "ValidatingAdmissionPolicy"): _CLUSTER_WIDE,
    (names.FLOW, "FlowSchema"): _CLUSTER_WIDE,
    (names.FLOW, "PriorityLevelConfiguration"): _CLUSTER_WIDE,
    (names.NETWORKING, "IPAddress"): _CLUSTER_WIDE,
    (names.NETWORKING, "ServiceCIDR"): _CLUSTER_WIDE,
    (names.STORAGE, "CSIDriver"): _CLUSTER_WIDE._replace(completion=defaults.csi_driver),
    (names.STORAGE, "CSINode"): _CLUSTER_WIDE,
    (names.STORAGE, "VolumeAttachment"): _CLUSTER_WIDE,
    (names.STORAGE, "VolumeAttributesClass"): _CLUSTER_WIDE,
    ("certificates.k8s.io", "CertificateSigningRequest"): _CLUSTER_WIDE,
    ("resource.k8s.io", "DeviceClass"): _CLUSTER_WIDE,
    ("resource.k8s.io", "ResourceSlice"): _CLUSTER_WIDE,
    ("", "Event"): Kind(incidental=True),
    ("events.k8s.io", "Event"): Kind(incidental=True),
    # No stored object: listing it makes the server probe, and warn that it is deprecated.
    ("", "ComponentStatus"): Kind(cluster_scoped=True, incidental=True),
    ("kustomize.config.k8s.io", "Component"): _KUSTOMIZATION,
    ("kustomize.config.k8s.io", "Kustomization"): _KUSTOMIZATION,
}
