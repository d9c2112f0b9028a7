"""Run a tool on a namespace of its own, and record what it wrote, in which order, and what is there afterwards."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.support import objects as o
from tests.support.kube import Kube, eventually
from tests.support.proxy import Proxy

CRD = "CustomResourceDefinition"
KINDS = {"configmaps": "ConfigMap", "secrets": "Secret", "serviceaccounts": "ServiceAccount", "widgets": "Widget"}
KINDS |= {"jobs": "Job", "pods": "Pod"}
NAMES = ("app", "login", "member-", "hook-")
CREATE, UPDATE, DELETE, REFUSED = "create", "update", "delete", "refused"


class Write(NamedTuple):
    verb: str
    key: str

    @property
    def kind(self):
        return self.key.partition("/")[0]

    @property
    def is_hook(self):
        return "/hook-" in self.key


class Seen(NamedTuple):
    ok: bool
    said: str
    writes: list
    objects: dict


class Side:
    def __init__(self, plane, namespace, folder):
        self.namespace, self.folder = namespace, folder / namespace
        self.kube = Kube(plane, namespace)
        self.kube.create(o.namespace(namespace))
        self.proxy = Proxy(self.kube)
        self.proxy.added_headers["Authorization"] = f"Bearer {self.kube.token}"  # Helm sends none without TLS
        self.kubeconfig = folder / f"{namespace}.json"
        self.kubeconfig.write_text(json.dumps(self.kube.config({"server": self.proxy.url})))
        self._passwords = {}
        eventually(lambda: self.kube.get(o.make("v1", "ServiceAccount", "default")))

    def close(self):
        self.proxy.close()
        self.kube.request("DELETE", self.kube.path(o.crd(self.namespace)))  # each would slow all later discovery

    def watch(self, command, failing):
        """`command()` returns its exit code and stderr. The Job or Pod `failing` fails, and any other succeeds."""
        self.proxy.log.clear()
        has_ended = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            kubelet = pool.submit(self._end_runs, has_ended, failing)
            try:
                code, said = command()
            finally:
                has_ended.set()
            kubelet.result()
        return Seen(code == 0, said, self._writes(), self.objects())

    def like(self, key):
        kind, _, name = key.partition("/")
        return o.make({"Job": "batch/v1", "Widget": f"{self.namespace}.example.com/v1"}.get(kind, "v1"), kind, name)

    def objects(self):
        """By kind and name, less what the server makes up. A password is numbered, which shows if it has changed."""
        found = {}
        for kind in KINDS.values():
            status, body = self.kube.request("GET", self.kube.collection(self.like(kind)))
            assert status == 200 or (status, kind) == (404, "Widget"), body
            for each in body["items"] if status == 200 else ():
                if (name := each["metadata"]["name"]).startswith(NAMES):
                    found[f"{kind}/{name}"] = each
        if definition := self.kube.get(o.crd(self.namespace)):
            found[CRD] = definition
        if data := found.get("Secret/login", {}).get("data"):
            data["password"] = self._passwords.setdefault(data["password"], len(self._passwords))
        return {key: self._comparable(each) for key, each in found.items()}

    def _comparable(self, live):
        made_up = dict.fromkeys(("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"))
        text = json.dumps(o.edited(live, {"status": None, "metadata": made_up}))
        body = json.loads(text.replace(self.namespace, "NAMESPACE").replace(live["metadata"]["uid"], "UID"))
        return {**body, "metadata": {"labels": {}, "annotations": {}, **body["metadata"]}}

    def _writes(self):
        writes = []
        for each in list(self.proxy.log):
            plural, _, name = each.path.partition(f"/namespaces/{self.namespace}/")[2].partition("/")
            name = name or (each.body or {}).get("metadata", {}).get("name", "")
            is_void = each.status in (None, 404) or (each.status == 409 and each.method != "POST")  # and tried again
            if each.is_write and plural in KINDS and name.startswith(NAMES) and not is_void:
                verb = DELETE if each.method == "DELETE" else {201: CREATE, 200: UPDATE}.get(each.status, REFUSED)
                writes.append(Write(verb, f"{KINDS[plural]}/{name}"))
        return writes

    def _end_runs(self, has_ended, failing):
        count = 0
        while not has_ended.wait(0.02):
            started = [each for each in self._writes() if each.verb == CREATE and each.kind in ("Job", "Pod")]
            for each in started[count:]:
                status = _ended(each.kind, each.key != failing)
                self.kube.patch(self.like(each.key), {"status": status}, by="kubelet", sub="status")
            count = len(started)


def _ended(kind, ok):
    if kind == "Pod":
        return {"phase": "Succeeded" if ok else "Failed"}
    now = "2020-01-01T00:00:00Z"
    types = ("SuccessCriteriaMet", "Complete") if ok else ("FailureTarget", "Failed")
    counts = {"succeeded": 1, "completionTime": now} if ok else {"failed": 1}
    return {"startTime": now, "conditions": [{"type": each, "status": "True"} for each in types], **counts}
