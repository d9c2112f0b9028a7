"""Objects and refusals that a real server gave, for the table tests of the rules that read them.

To record them again: kapplyx sandbox run -- .venv/bin/python -m tests.support.recording
"""

import json
import os
from pathlib import Path

from tests.support import objects as o
from tests.support.kube import Kube, eventually

FOLDER = Path(__file__).parents[2] / "fixtures" / "recorded"
OURS = {"metadata": {"annotations": {"kapplyx/fields": "v1:recorded"}}}


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def web(*names, **more):
    return o.deployment(spec={"replicas": 0}, container={"env": [{"name": n, "value": "1"} for n in names]}, **more)


def env(name):
    return {"spec": {"template": {"spec": {"containers": [{"name": "app", "env": [{"name": name, "value": "1"}]}]}}}}


def live_objects(kube):
    def ours(obj):
        return kube.create(o.edited(obj, OURS), by="kapplyx")

    def settled(obj):
        return eventually(lambda: (live := kube.get(obj))["status"].get("observedGeneration") and live)

    shared = o.config_map("shared", {"a": "1", "b": "1"}, labels={"applyset.kubernetes.io/part-of": "set"})
    yield "config map as written", ours(shared)
    marks = {"finalizers": ["example.com/hold"]}
    yield "config map with a finalizer", kube.patch(shared, {"metadata": marks})
    yield "config map with a controller's key", kube.patch(shared, {"data": {"ca.crt": "x"}})
    yield "config map with a person's key", kube.patch(shared, {"data": {"by-hand": "x"}}, by="kubectl-edit")
    yield "config map of an unknown client", kube.create(o.config_map("unknown", {"a": "1", "old": "1"}))
    yield "config map with a copied set label", kube.create(o.edited(shared, {"metadata": {"name": "copy"}}))
    kube.create(o.config_map("untracked", {"a": "1", "old": "1"}))
    yield "config map with no managers", kube.patch(o.config_map("untracked"), {"metadata": {"managedFields": [{}]}})
    kube.create(web("a", "b", serviceAccountName="robot"), by="helm")
    yield "deployment of helm", settled(web())
    kube.patch(web(), {"spec": {"replicas": 2}}, by="autoscaler", sub="scale")
    yield "deployment with an injected variable", kube.patch(web(), env("injected"), strategic=True)
    yield "deployment applied server-side", kube.server_side_apply(o.deployment("applied"), by="kubectl")
    yield "node port service", ours(o.service(type="NodePort", ports=[{"port": 80, "nodePort": 30080}]))
    yield "job", ours(o.job())
    applied = o.make("v1", "Secret", "login", stringData={"password": "a", "old": "b"})
    yield "secret applied server-side", kube.server_side_apply(applied, by="kubectl")
    ours(hook := o.webhook("default"))
    bundle = {"webhooks": [{"name": "check.example.com", "clientConfig": {"caBundle": "eA=="}}]}
    yield "webhook with a bundle", kube.patch(hook, bundle, by="cainjector", strategic=True)


def refusals(kube):
    def update(first, patch):
        manifest = o.edited(first, patch)
        kube.create(first)
        while True:
            live = kube.get(first)
            status, body = kube.request("PUT", kube.path(first), o.edited(live, patch))
            if status != 409:
                return {"manifest": manifest, "live": live, "status": body}

    def create(obj):
        return {"manifest": obj, "status": kube.request("POST", kube.collection(obj), obj)[1]}

    template = {"spec": {"template": {"spec": o.pod_spec("app:2")}}}
    yield "job template", update(o.job("frozen"), template)
    sts = o.deployment("db", "StatefulSet", {"serviceName": "a", "replicas": 0})
    yield "stateful set spec", update(sts, {"spec": {"serviceName": "b", "replicas": 2}})
    yield "pod spec", update(o.pod(hostname="a"), {"spec": {"hostname": "b"}})
    yield "immutable config map", update(o.config_map("frozen", immutable=True), {"data": {"a": "2"}})
    yield "missing namespace", create(o.config_map(namespace="new"))
    yield "missing account", create(o.pod("orphan", serviceAccountName="robot"))
    yield "missing priority class", create(o.pod("urgent", priorityClassName="high"))
    yield "bad name", create(o.config_map("Bad"))


if __name__ == "__main__":
    client = Kube(os.environ["KUBECONFIG"])
    for each in (live_objects, refusals):
        rows = ",\n".join(f" {json.dumps(name)}: {json.dumps(value)}" for name, value in each(client))
        (FOLDER / f"{each.__name__}.json").write_text(f"{{\n{rows}\n}}\n")
