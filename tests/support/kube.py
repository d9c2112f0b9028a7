"""A second client of the sandbox, which shares no code with kapplyx. It plays people and controllers."""

import json
import subprocess
import time
from pathlib import Path
from urllib.parse import urlencode

import urllib3

IRREGULAR = {"Ingress": "ingresses", "Endpoints": "endpoints", "NetworkPolicy": "networkpolicies"}
CLUSTER_WIDE = ("Namespace", "Node", "PersistentVolume", "CustomResourceDefinition", "APIService")


def eventually(check, seconds=20):
    """The first true value of `check()`."""
    end = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < end, f"still false after {seconds}s"
        time.sleep(0.03)
    return value


class Kube:
    def __init__(self, kubeconfig, namespace="default"):
        self.kubeconfig = Path(kubeconfig)
        config = json.loads(self.kubeconfig.read_text())
        self.server = config["clusters"][0]["cluster"]["server"]
        self.authority = config["clusters"][0]["cluster"]["certificate-authority"]
        self.token = config["users"][0]["user"]["token"]
        self.namespace = namespace
        self.pool = urllib3.PoolManager(ca_certs=self.authority, retries=False, maxsize=8)

    def request(self, method, path, body=None, content="application/json", **query):
        url = f"{self.server}{path}?{urlencode(query)}"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content}
        reply = self.pool.request(method, url, body=body and json.dumps(body), headers=headers)
        return reply.status, json.loads(reply.data) if reply.data.startswith(b"{") else reply.data

    def must(self, *args, **query):
        status, body = self.request(*args, **query)
        assert status < 300, body
        return body

    def collection(self, obj):
        kind, version = obj["kind"], obj["apiVersion"]
        plural = IRREGULAR.get(kind) or kind.lower().replace("policy", "policie") + ("es" if kind[-1] == "s" else "s")
        wide = kind in CLUSTER_WIDE or kind.startswith(("Cluster", "Validating")) or kind.endswith("Class")
        scope = "" if wide else f"/namespaces/{obj['metadata'].get('namespace', self.namespace)}"
        return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}"

    def path(self, obj):
        return f"{self.collection(obj)}/{obj['metadata']['name']}"

    def get(self, obj):
        status, body = self.request("GET", self.path(obj))
        assert status in (200, 404), body
        return body if status == 200 else None

    def alive(self, obj):
        return bool(live := self.get(obj)) and "deletionTimestamp" not in live["metadata"]

    def list(self, like, **query):
        return self.must("GET", self.collection(like), **query)["items"]

    def create(self, obj, by="other-client"):
        return self.must("POST", self.collection(obj), obj, fieldManager=by)

    def patch(self, obj, patch, by="some-controller", sub="", strategic=False):
        content = f"application/{'strategic-' * strategic}merge-patch+json"
        return self.must("PATCH", self.path(obj) + (sub and f"/{sub}"), patch, content, fieldManager=by)

    def server_side_apply(self, obj, by):
        return self.must("PATCH", self.path(obj), obj, "application/apply-patch+yaml", fieldManager=by, force="true")

    def delete(self, obj):
        return self.must("DELETE", self.path(obj), propagationPolicy="Background", gracePeriodSeconds=0)

    def release(self, obj):
        self.patch(obj, {"metadata": {"finalizers": None}})

    def define(self, crd):
        self.create(crd)
        eventually(lambda: any(c["type"] == "Established" and c["status"] == "True" for c in self._conditions(crd)))
        path = f"/apis/{crd['spec']['group']}/v1"
        eventually(lambda: self.request("GET", path)[0] == 200)

    def _conditions(self, obj):
        return self.get(obj)["status"].get("conditions") or []

    def kubectl(self, *args, stdin=None):
        flags = ["--kubeconfig", self.kubeconfig, "--cache-dir", self.kubeconfig.parent / "cache", "-n", self.namespace]
        text = json.dumps(stdin) if isinstance(stdin, dict) else stdin
        ran = subprocess.run(["kubectl", *flags, *args], input=text, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    def grant(self, user, verbs, resources=("*",), groups=("*",)):
        """Let `user` use these verbs in this namespace alone."""
        rbac = "rbac.authorization.k8s.io"
        head = {"apiVersion": f"{rbac}/v1", "metadata": {"name": user}}
        self.create({**head, "kind": "Role", "rules": [{"apiGroups": groups, "resources": resources, "verbs": verbs}]})
        subjects = [{"kind": "User", "name": user}]
        self.create({**head, "kind": "RoleBinding", "roleRef": {"kind": "Role", "name": user}, "subjects": subjects})
        asked = {"namespace": self.namespace, "verb": verbs[0], "resource": resources[0], "group": groups[0]}
        review = {"spec": {"user": user, "resourceAttributes": asked}}
        eventually(
            lambda: self.must("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]
        )

    def config(self, cluster=None, user=None, name="test"):
        """A kubeconfig for this namespace."""
        cluster = cluster or {"server": self.server, "certificate-authority": self.authority}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": self.namespace}}],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": self.token} if user is None else user}],
        }
