"""The names of the built-in API groups, and of the kinds and resources that other modules refer to."""

from kapplyx.core.model import Resource

ADMISSION = "admissionregistration.k8s.io"
FLOW = "flowcontrol.apiserver.k8s.io"
NETWORKING = "networking.k8s.io"
RBAC = "rbac.authorization.k8s.io"
STORAGE = "storage.k8s.io"

# A CustomResourceDefinition's group must have a dot. These have one too, and are the server's own.
BUILT_IN_GROUPS = {ADMISSION, FLOW, NETWORKING, RBAC, STORAGE} | {
    f"{name}.k8s.io"
    for name in (
        *("apiextensions", "apiregistration", "authentication", "authorization", "certificates", "coordination"),
        *("discovery", "events", "internal.apiserver", "node", "resource", "scheduling", "storagemigration"),
    )
}

# The kinds that other objects refer to.
CLAIM = ("", "PersistentVolumeClaim")
CONFIG_MAP = ("", "ConfigMap")
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
DEPLOYMENT = ("apps", "Deployment")
NAMESPACE = ("", "Namespace")
PRIORITY_CLASS = ("scheduling.k8s.io", "PriorityClass")
RUNTIME_CLASS = ("node.k8s.io", "RuntimeClass")
SECRET = ("", "Secret")
SERVICE = ("", "Service")
SERVICE_ACCOUNT = ("", "ServiceAccount")

# The resources that kapplyx reads or writes on its own account. Every server has them.
AUTOSCALERS = Resource("autoscaling", "v1", "HorizontalPodAutoscaler", "horizontalpodautoscalers", True)
CLAIMS = Resource("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims", True)
CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps", True)
CRDS = Resource(CRD[0], "v1", CRD[1], "customresourcedefinitions", False)
EVENTS = Resource("", "v1", "Event", "events", True)
NAMESPACES = Resource("", "v1", "Namespace", "namespaces", False)
NODES = Resource("", "v1", "Node", "nodes", False)
PODS = Resource("", "v1", "Pod", "pods", True)
QUOTAS = Resource("", "v1", "ResourceQuota", "resourcequotas", True)
REPLICA_SETS = Resource("apps", "v1", "ReplicaSet", "replicasets", True)
SECRETS = Resource("", "v1", "Secret", "secrets", True)
SERVICES = Resource("", "v1", "Service", "services", True)
STATEFUL_SETS = Resource("apps", "v1", "StatefulSet", "statefulsets", True)
STORAGE_CLASSES = Resource(STORAGE, "v1", "StorageClass", "storageclasses", False)
VOLUMES = Resource("", "v1", "PersistentVolume", "persistentvolumes", False)

# The order in which Helm creates kinds, which it knows by name alone.
_HELMS_ORDER = (
    *("PriorityClass", "Namespace", "NetworkPolicy", "ResourceQuota", "LimitRange", "PodDisruptionBudget"),
    *("ServiceAccount", "Secret", "ConfigMap", "StorageClass", "PersistentVolume", "PersistentVolumeClaim"),
    *("CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Service", "DaemonSet"),
    *("Pod", "ReplicationController", "ReplicaSet", "Deployment", "HorizontalPodAutoscaler", "StatefulSet", "Job"),
    *("CronJob", "IngressClass", "Ingress", "APIService", "MutatingWebhookConfiguration"),
    "ValidatingWebhookConfiguration",
)


def place_in_helms_order(kind: str) -> int:
    """Kinds that Helm does not know come last."""
    return _HELMS_ORDER.index(kind) if kind in _HELMS_ORDER else len(_HELMS_ORDER)


LASTING_WORKLOADS = (
    Resource("apps", "v1", "Deployment", "deployments", True),
    Resource("apps", "v1", "DaemonSet", "daemonsets", True),
    Resource("batch", "v1", "CronJob", "cronjobs", True),
    STATEFUL_SETS,
)
"""The usual kinds that go on starting Pods."""
