"""A namespace with a few cheap objects, and what people and tools other than kapplyx do to them."""

import base64
import itertools
import json
import os
from typing import NamedTuple

from tests.support import objects as o
from tests.support.kube import Kube, eventually

FIRST_SEED = int(os.environ.get("KAPPLYX_TEST_FIRST_SEED", "1"))
REFUSED = 400  # neither retried, nor taken for a missing right
GROUP = "histories"
SET = "shop"
KEEP = {"kapplyx/prune": "false"}
CREATE_ONLY = {"kapplyx/create-only": "true"}
RECORD = o.config_map(f"kapplyx.set.{SET}")

# Each object holds one value, at the path beside it.
UNIVERSE = {
    "a": (o.config_map("a"), ("data", "a")),
    "b": (o.config_map("b"), ("data", "a")),
    "c": (o.config_map("c"), ("data", "a")),
    "login": (o.make("v1", "Secret", "login"), ("data", "password")),
    "claim": (
        o.edited(o.claim("none", "claim"), {"metadata": {"annotations": {"kapplyx/wait": "false"}}}),
        ("metadata", "annotations", "value"),
    ),
    "web": (o.deployment("web", spec={"replicas": 0}), ("spec", "template", "metadata", "annotations", "value")),
    "database": (
        o.edited(o.widget(GROUP, "database"), {"metadata": {"finalizers": ["example.com/operator"]}}),
        ("spec", "value"),
    ),
}
DATA = {"claim", "database"}


class State(NamedTuple):
    """All that the promises say about a manifest or a live object."""

    value: str
    keep: bool = False
    create_only: bool = False
    owner: str | None = None
    uid: str | None = None

    def __repr__(self):
        return self.value + "+keep" * self.keep + "+create-only" * self.create_only


def with_value(name, value):
    patch = base64.b64encode(value.encode()).decode() if name == "login" else value
    for key in reversed(UNIVERSE[name][1]):
        patch = {key: patch}
    return patch


def manifest(name, state):
    body = o.edited(UNIVERSE[name][0], with_value(name, state.value))
    marks = (KEEP if state.keep else {}) | (CREATE_ONLY if state.create_only else {})
    return o.edited(body, {"metadata": {"annotations": marks}}) if marks else body


def state_of(body):
    metadata, value = body["metadata"], body
    for key in UNIVERSE[metadata["name"]][1]:
        value = value[key]
    marks = metadata.get("annotations", {}).items()
    return State(
        base64.b64decode(value).decode() if metadata["name"] == "login" else value,
        KEEP.items() <= marks,
        CREATE_ONLY.items() <= marks,
        metadata.get("labels", {}).get("applyset.kubernetes.io/part-of"),
        metadata.get("uid"),
    )


def seeds(default):
    """KAPPLYX_TEST_HISTORIES is how many histories to play, and KAPPLYX_TEST_FIRST_SEED the first seed."""
    return range(FIRST_SEED, FIRST_SEED + int(os.environ.get("KAPPLYX_TEST_HISTORIES", default)))


def killed_after(last):
    """Picks the requests to refuse. To the cluster, a killed run is one of which no more writes arrive."""
    writes = itertools.count()
    return lambda exchange: exchange.is_write and next(writes) >= last


class World:
    def __init__(self, kube, namespace):
        self.kube = Kube(kube.kubeconfig, namespace)
        self.kube.create(o.namespace(namespace))
        if not self.kube.get(o.crd(GROUP)):
            self.kube.define(o.crd(GROUP))

    def look(self):
        """The live objects, once those that are being deleted have gone."""
        found = {name: self.finalized(body) for name, (body, _) in UNIVERSE.items()}
        return {name: state_of(live) for name, live in found.items() if live}

    def finalized(self, body):
        live = self.kube.get(body)
        if not live or "deletionTimestamp" not in live["metadata"]:
            return live
        self.kube.request(
            "PATCH", self.kube.path(body), {"metadata": {"finalizers": None}}, "application/merge-patch+json"
        )
        eventually(lambda: not self.kube.get(body))
        return None

    def remove(self, body):
        self.kube.request("DELETE", self.kube.path(body))
        eventually(lambda: not self.finalized(body))

    def stored(self, key):
        return json.loads((self.kube.get(RECORD) or {}).get("data", {}).get(key, "null"))

    def revisions(self):
        return {each["revision"]: each for each in self.stored("history") or []}

    def hurry_lock(self):
        """Spare the next run the wait for a dead holder."""
        if lock := self.stored("lock"):
            self.kube.patch(RECORD, {"data": {"lock": json.dumps({**lock, "lease": 0.001})}})

    def restore(self, bodies):
        """Delete these, the record and the history, and create them again, as Velero does."""
        inputs = self.kube.list(o.secret(), labelSelector="kapplyx/history")
        rest = [self.kube.get(body) for body in (RECORD, *bodies)]
        backup = [{"apiVersion": "v1", "kind": "Secret", **each} for each in inputs] + list(filter(None, rest))
        lost = dict.fromkeys(("uid", "resourceVersion", "ownerReferences", "managedFields", "creationTimestamp"))
        for body in backup:
            self.remove(body)
        for body in backup:
            self.kube.create(o.edited(body, {"metadata": lost, "status": None}), by="velero")
