"""`diff --read-only`: what it sends, what it may not see, and how close it comes to the server."""

import pytest

import kapplyx
from kapplyx import compare
from kapplyx.cluster import client
from kapplyx.core.errors import Source
from kapplyx.core.events import ignore
from kapplyx.core.model import Manifest
from kapplyx.core.options import Options
from kapplyx.release.plan import build_plan
from kapplyx.release.preview.local import LocalPreview
from kapplyx.rules import kinds
from kapplyx.rules.kinds import defaults
from tests.support import objects as o
from tests.support.action import Step
from tests.support.kube import eventually

RBAC = "rbac.authorization.k8s.io/v1"
ADMISSION = "admissionregistration.k8s.io/v1"
AS_VIEWER = ("--read-only", "--as", "viewer")


@pytest.fixture
def viewer(kube):
    role, subjects = {"kind": "ClusterRole", "name": "view"}, [{"kind": "User", "name": "viewer"}]
    kube.create(o.make(RBAC, "RoleBinding", "viewer", roleRef=role, subjects=subjects))
    asked = {"namespace": kube.namespace, "verb": "get", "resource": "configmaps"}
    review = {"spec": {"user": "viewer", "resourceAttributes": asked}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(lambda: kube.must("POST", path, review)["status"]["allowed"])


def terse_pod():
    """It leaves every default out, and states the zero values."""
    probe = {"initialDelaySeconds": 0, "timeoutSeconds": 0}
    container = {
        "tty": False,
        "args": [],
        "workingDir": "",
        "ports": [{"containerPort": 80, "hostPort": 0, "name": ""}],
        "env": [
            {"name": "A", "value": ""},
            {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "C", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
        ],
        "resources": {"limits": {"cpu": 0.5, "memory": "1.5Gi"}, "requests": {"cpu": "0.0001"}},
        "livenessProbe": {**probe, "httpGet": {"port": 80, "host": ""}},
        "readinessProbe": {"grpc": {"port": 80}},
        "startupProbe": {"tcpSocket": {"port": 80, "host": ""}},
        "securityContext": {"privileged": False, "runAsUser": 0, "seLinuxOptions": {"user": ""}},
        "volumeMounts": [{"name": "v0", "mountPath": "/a", "readOnly": False, "subPath": ""}],
    }
    sources = [
        {},
        {"emptyDir": {"medium": "", "sizeLimit": "1024Mi"}},
        {"configMap": {"name": "a", "optional": False}},
        {"secret": {"secretName": "a"}},
        {"downwardAPI": {}},
        {"hostPath": {"path": "/a"}},
        {"projected": {"sources": [{"serviceAccountToken": {"path": "a", "audience": ""}}]}},
        {"persistentVolumeClaim": {"claimName": "a", "readOnly": False}},
        {"nfs": {"server": "a", "path": "/a", "readOnly": False}},
    ]
    return {
        "container": container,
        "initContainers": [{"name": f"i{n}", "image": image} for n, image in enumerate(("a", "a:latest", "h:5/a"))],
        "volumes": [{"name": f"v{n}", **source} for n, source in enumerate(sources)],
        "hostNetwork": False,
        "nodeSelector": {},
        "serviceAccountName": "a",
        "automountServiceAccountToken": False,
        "tolerations": [{"operator": "Exists", "key": "", "effect": ""}],
    }


def terse_objects(name):
    claim = {"metadata": {"name": "data"}, "spec": o.claim("")["spec"]}
    rule = {"apiGroups": [name], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["none"]}
    hook = {**o.webhook(name)["webhooks"][0], "rules": [rule]}
    scaling = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}, "maxReplicas": 2}
    ports = [{"ports": [{"port": 80}]}]
    limits = [{"type": "Container", "max": {"cpu": 2}, "min": {"memory": "1Mi"}}]
    subjects = [{"kind": "Group", "name": "a"}, {"kind": "ServiceAccount", "name": "a", "apiGroup": ""}]
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "true", "message": ""}]}
    field = {"type": "object", "nullable": False, "additionalProperties": {"type": "string", "description": ""}}
    return [
        o.deployment(spec={"paused": False, "minReadySeconds": 0}, **terse_pod()),
        o.deployment(kind="DaemonSet"),
        o.deployment(kind="ReplicaSet"),
        o.deployment(kind="StatefulSet", spec={"serviceName": "a", "volumeClaimTemplates": [claim]}),
        o.job(manualSelector=True, selector={"matchLabels": {"app": "migrate"}}),
        o.make("batch/v1", "CronJob", "a", spec={"schedule": "0 0 1 1 *", "jobTemplate": {"spec": o.job()["spec"]}}),
        o.make("autoscaling/v2", "HorizontalPodAutoscaler", "a", spec={**scaling, "behavior": {"scaleUp": {}}}),
        o.service("outside", type="ExternalName", externalName="example.com", publishNotReadyAddresses=False),
        o.ingress(),
        o.make("networking.k8s.io/v1", "NetworkPolicy", "a", spec={"ingress": ports, "egress": ports}),
        o.make("v1", "LimitRange", "a", spec={"limits": limits}),
        o.quota(cpu=0.5, pods=1000),
        o.secret(),
        o.namespace(f"{name}-more"),
        o.make(RBAC, "RoleBinding", "a", roleRef={"kind": "ClusterRole", "name": "view"}, subjects=subjects),
        o.make("storage.k8s.io/v1", "StorageClass", name, provisioner="example.com/a"),
        o.make("storage.k8s.io/v1", "CSIDriver", name, spec={}),
        o.make("scheduling.k8s.io/v1", "PriorityClass", name, value=0, globalDefault=False),
        o.make(ADMISSION, "ValidatingWebhookConfiguration", name, webhooks=[hook]),
        o.make(ADMISSION, "MutatingWebhookConfiguration", name, webhooks=[hook]),
        o.make(ADMISSION, "ValidatingAdmissionPolicy", name, spec=policy),
        o.volume(name),
        o.claim(name),
        o.crd(name, spec=field),
    ]


def test_the_table_of_defaults_agrees_with_a_real_server(kube, unique):
    cluster = client.connect()
    manifests = [Manifest(each, Source("test")) for each in terse_objects(unique)]
    local, wrong = LocalPreview(cluster), {}
    for step in build_plan(cluster, manifests, Options(), ignore).steps:
        ours, theirs = local.with_defaults(step, step.body), cluster.create(step.target, step.body, dry_run=True)
        theirs = o.edited(theirs, {"metadata": dict.fromkeys(("uid", "creationTimestamp", "finalizers"))})
        # An update gets its nulls from the live object.
        if changes := [each for each in compare.differences(theirs, ours) if (each.op, each.old) != ("remove", None)]:
            wrong[str(step.ref)] = changes
    assert not wrong


def test_the_table_names_only_structs_and_fields_that_the_server_has(kube):
    groups = {group for group, _ in kinds.TABLE if group and not kinds.is_custom(group)}
    served = kube.must("GET", "/openapi/v3")["paths"]
    fields = {}
    for path in {"api/v1", "apis/autoscaling/v2", *(f"apis/{group}/v1" for group in groups)} & served.keys():
        for name, schema in kube.must("GET", f"/openapi/v3/{path}")["components"]["schemas"].items():
            fields.setdefault(name.rpartition(".")[2], set()).update(schema.get("properties", ()))
    assert defaults.STRUCTS.keys() - fields.keys() <= {"ImageVolumeSource"}  # since 1.31
    for name, struct in defaults.STRUCTS.items():
        assert name not in fields or {*struct.omits.split(), *struct.defaults} <= fields[name], name


def test_it_finds_what_the_server_finds(kube, kx, unique):
    fields = {"size": {"type": "integer"}, "mode": {"type": "string", "default": "calm"}}
    kube.define(o.crd(unique, spec={"type": "object", "properties": fields}))
    web, edited = o.deployment(spec={"replicas": 0}, **terse_pod()), o.config_map()
    pod = o.pod(container={"resources": {"limits": {"cpu": 0.5}}})
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}
    pairs = [
        (web, o.edited(web, {"spec": {"template": {"spec": {"tolerations": None, "hostPID": False}}}})),
        (o.deployment("all", kind="DaemonSet"), o.deployment("all", kind="DaemonSet", image="app:latest")),
        (o.service("inside", type="NodePort"), o.service("inside")),
        (o.service("out", type="LoadBalancer"), o.service("out", type="NodePort", sessionAffinity="ClientIP")),
        (o.service("same", type="NodePort"), o.service("same", type="NodePort", externalIPs=[])),
        (o.widget(unique, spec={"size": 1, "mode": "wild"}), o.widget(unique, spec={"size": 1.0})),
        (o.widget(unique, "two", spec={"size": 1, "mode": "calm"}), o.widget(unique, "two")),
        (o.make(RBAC, "Role", "none", rules=[]), o.make(RBAC, "Role", "none")),
        (o.make(RBAC, "Role", "some", rules=[rule]), o.make(RBAC, "Role", "some")),
        (o.job(), o.job(image="app:2")),
        (pod, o.labelled(pod, a="b")),
        (edited, edited),
    ]
    kx.apply(*(old for old, _ in pairs))
    kube.patch(edited, {"data": {"kill-switch": "on"}}, by="kubectl-edit")
    given = (*(new for _, new in pairs), "--preflight", "off", "--recreate")
    ours, theirs = (
        [(r["name"], r["action"], r["changes"]) for r in kx.diff(*given, *flag).results]
        for flag in (["--read-only"], [])
    )
    assert ours == theirs
    assert {action for _, action, _ in ours} == {"unchanged", "replaced", "recreated"}


def test_an_immutable_field_fails_without_quoting_the_server(kube, kx):
    kx.apply(o.job())
    error = kx.diff(o.job(image="app:2"), "--read-only", code=None).result["error"]
    assert "use --recreate" in error
    assert "server said" not in error


def test_a_viewer_sends_only_gets_and_is_told_what_it_cannot_see(viewer, proxy, kx):
    restarting = o.deployment(spec={"replicas": 0}, container={"envFrom": [{"secretRef": {"name": "login"}}]})
    restarting = o.edited(restarting, {"metadata": {"annotations": {"kapplyx/restart-on-change": "true"}}})
    hook = o.config_map("hook", annotations={"helm.sh/hook": "pre-upgrade"})
    late = o.config_map("late", annotations={"kapplyx/wave": "1"})
    flags = ("--set", "shop", "--prune", "--recreate", "--create-namespace", "--keep-incarnations", 1)
    kx.apply(o.secret(), restarting, o.config_map("old"), o.job(), o.generated(o.config_map("run")), *flags)
    proxy.log.clear()
    given = (o.secret(), restarting, o.job(image="app:2"), o.generated(o.config_map("run", {"b": "2"})), hook, late)
    ran = kx.diff(*given, *flags, *AS_VIEWER)
    assert {each.method for each in proxy.log} == {"GET"}
    assert sorted(action for name, action in ran.actions.items() if "/run-" in name) == ["created", "pruned"]
    assert {name: action for name, action in ran.actions.items() if "/run-" not in name} == {
        "ConfigMap/hook": "created",
        "ConfigMap/late": "created",
        "ConfigMap/old": "pruned",
        "Deployment/web": "unchanged",
        "Job/migrate": "recreated",
        "Secret/login": "skipped",
        "Secret/*": "skipped",
    }
    warnings = {each["name"]: " ".join(each["warnings"]) for each in ran.results}
    assert "not compared, because it cannot be read" in warnings["login"]
    assert "cannot be listed" in warnings["*"]
    assert "secret/login, which cannot be read, would restart it" in warnings["web"]
    assert ran.err.count("The server has not checked") == 1
    assert kx.diff(o.secret(), *AS_VIEWER, "--allow-unread", code=0).json["summary"] == {"skipped": 1}


def test_objects_that_are_unreadable_for_one_reason_share_a_warning(viewer, kx):
    ran = kx.diff(*(o.secret(name) for name in "abc"), *AS_VIEWER)
    (warning,) = [line for line in ran.err.splitlines() if line.startswith("warning")]
    assert 'secret/a: not compared, because it cannot be read: User "viewer" cannot get resource "secrets"' in warning
    assert warning.endswith("(and 2 more)")


def test_what_goes_into_a_new_namespace_is_created_and_a_missing_one_fails(kube, kx, unique):
    homeless = o.secret(namespace=f"{unique}-new")
    assert "not found" in kx.diff(homeless, "--read-only", code=None).result["error"]
    ran = kx.diff(homeless, "--read-only", "--create-namespace")
    assert [(each["action"], each["warnings"]) for each in ran.results] == [("created", [])] * 2


def test_a_forbidden_diff_names_the_flag(viewer, kx):
    assert "diff --read-only" in kx.diff(o.config_map(), "--as", "viewer", code=None).err


@pytest.mark.parametrize("annotations", [{}, {"helm.sh/hook": "pre-install,pre-upgrade"}])
def test_what_cannot_be_read_is_a_difference_unless_it_is_allowed(viewer, kx, annotations):
    given = o.config_map(), o.annotated(o.secret(), annotations)
    kx.apply(*given, "--set", "shop")
    ran = kx.diff(*given, "--set", "shop", *AS_VIEWER, "--report", report := kx.folder / "diff.md")
    assert "Could not read secret/login" in ran.err and "may differ" in report.read_text()
    kx.diff(*given, "--set", "shop", *AS_VIEWER, "--allow-unread", code=0)
    kx.diff(*given, "--set", "shop", "--read-only", code=0)
    assert "needs --read-only" in kx.diff(*given, "--allow-unread", code=2).err


@pytest.mark.parametrize("allowed", [False, True])
def test_python_and_the_action_count_what_is_unread_alike(viewer, kx, allowed):
    with kapplyx.connect(as_user="viewer") as cluster:
        report = kapplyx.diff(cluster, [o.secret()], read_only=True, allow_unread=allowed)
    assert (report.differs, report.unread) == ((False, ()) if allowed else (True, ("secret/login",)))
    args = f"-f {kx.write(o.secret())} {' '.join(AS_VIEWER)} --allow-unread={allowed}"
    kx.started.append(step := Step(kx.folder, {"command": "diff", "args": args}))
    assert (step.finish().code, step.outputs["changed"]) == ((0, "false") if allowed else (1, "true"))
