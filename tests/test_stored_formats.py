"""What kapplyx writes into clusters. Released values are never edited: a new format gets a new test."""

import base64
import gzip
import json
import re
import socket

from kapplyx import load_manifests
from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.running import ROOT

GOLDEN = ROOT / "fixtures/stored-v1"
ARGS = ("-f", GOLDEN / "input.yaml", "--set", "shop", "-n", "golden", "--prune")
STORED = ("name", "generateName", "labels", "annotations")


def test_format_1_is_written_and_read(kube, kx):
    expected = json.loads((GOLDEN / "metadata.json").read_text())
    namespace, *manifests = (each.body for each in load_manifests(GOLDEN / "input.yaml"))
    kx.apply(*ARGS)
    kinds = [*manifests, o.make("v1", "ConfigMap", "record")]
    addresses = [
        o.make(kind["apiVersion"], kind["kind"], each["name"], namespace="golden")
        for kind, each in zip(kinds, expected, strict=True)
    ]
    written = [kube.get(address)["metadata"] for address in addresses]
    assert [{key: each[key] for key in STORED if key in each} for each in written] == expected

    # Objects as an earlier release left them are recognised: unchanged, and then pruned.
    for address, kind, metadata in zip(addresses, kinds, expected, strict=True):
        kube.delete(address)
        kube.create({**kind, "metadata": {**metadata, "namespace": "golden"}}, by="kapplyx")
    assert kx.apply(*ARGS).json["summary"] == {"unchanged": 3}
    assert kx.apply(namespace, *ARGS[2:]).json["summary"] == {"unchanged": 1, "pruned": 2}


GOLDEN_2 = ROOT / "fixtures/stored-v2"
GOLDEN_3 = ROOT / "fixtures/stored-v3"
SET_2 = ("--set", "shop", "-n", "golden-2")


def stored(kube, namespace):
    """The record's data and the latest revision's Secret, less what differs from run to run."""
    record = kube.get(o.config_map("kapplyx.set.shop", namespace=namespace))
    secret = kube.list(o.secret(namespace=namespace), labelSelector="kapplyx/history")[-1]
    assert secret["metadata"]["ownerReferences"][0]["uid"] == record["metadata"]["uid"]
    data = {key: value if key == "last-run" else json.loads(value) for key, value in record["data"].items()}
    found = {
        "record": data,
        "secret": {"type": secret["type"], **{key: secret["metadata"][key] for key in ("name", "labels")}},
        "input": json.loads(gzip.decompress(base64.b64decode(secret["data"]["input"]))),
    }
    text = json.dumps(found).replace(str(GOLDEN_3), "golden").replace(f'"{kube.namespace}"', '"context"')
    text = re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "UID", text)
    text = re.sub(
        r"\d{4}-[\d-]{5}T[\d:.]+Z", "2026-01-05T10:00:00Z", text.replace(f'"{socket.gethostname()}"', '"host"')
    )
    return json.loads(re.sub(r"(?<=[.:\"])(?<!members\": \")(?:[0-9a-f]{16}|[0-9a-f]{8})(?=[.\"])", "00000000", text))


def test_format_2_is_read(kube, kx):
    expected = json.loads((GOLDEN_2 / "stored.json").read_text())
    kube.create(o.namespace("golden-2"))
    kx.apply(o.config_map("other"), *SET_2, "--history", "0")
    kx.apply("-f", GOLDEN_2 / "input.yaml", *SET_2, "--history", "0")

    # What an earlier release left is read: the lock, the history, and the input.
    record = o.config_map("kapplyx.set.shop", namespace="golden-2")
    owner = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": "kapplyx.set.shop",
        "uid": kube.get(record)["metadata"]["uid"],
    }
    ended, lock = expected["ended"], expected["running"]["record"]["lock"]
    packed = base64.b64encode(gzip.compress(json.dumps(ended["input"]).encode())).decode()
    secret = o.make("v1", "Secret", ended["secret"]["name"], namespace="golden-2", data={"input": packed})
    kx.apply(o.config_map("later"), *SET_2, "--history", "0")
    kube.create(o.edited(secret, {"metadata": {"ownerReferences": [owner]}}))
    kube.patch(record, {"data": {"history": json.dumps(ended["record"]["history"]), "lock": json.dumps(lock)}})
    kube.delete(o.secret(namespace="golden-2"))
    assert kx("status", *SET_2, "-o", "json", code=3).json["lock"]["user"] == "admin"
    assert kx("rollback", *SET_2, "--to", "1", "--dry-run", "-o", "json").actions == {
        "Secret/login": "created",
        "Service/web": "unchanged",
        "ConfigMap/later": "pruned",
    }


def test_format_3_is_written_and_read(kube, proxy, kx):
    expected, where = json.loads((GOLDEN_3 / "stored.json").read_text()), ("--set", "shop", "-n", "golden-3")
    kube.create(o.namespace("golden-3"))
    kx.apply(o.config_map("left"), o.config_map("seed"), *where)
    seen = {}

    def look():
        # A revision's input is stored alongside the first writes, so it may land after this one has been sent.
        eventually(lambda: len(kube.list(o.secret(namespace="golden-3"), labelSelector="kapplyx/history")) == 2)
        seen.update(running=stored(kube, "golden-3"))

    proxy.once(lambda each: each.is_write and each.path.endswith("/services"), look)
    kx.apply(
        "-f", GOLDEN_3 / "input.yaml", *where, "--prune", "--note", "v2", "--keep", "spec.ports[name=web].nodePort"
    )
    found = {**seen, "ended": stored(kube, "golden-3")}
    assert found == expected

    ended = expected["ended"]
    packed = base64.b64encode(gzip.compress(json.dumps(ended["input"]).encode())).decode()
    kube.create(o.make("v1", "Secret", ended["secret"]["name"], namespace="golden-3", data={"input": packed}))
    kube.patch(
        o.config_map("kapplyx.set.shop", namespace="golden-3"),
        {"data": {"history": json.dumps(ended["record"]["history"])}},
    )
    kx.apply(o.config_map("left"), *where)
    assert kx("rollback", *where, "--to", "2", "--dry-run", "-o", "json").actions == {
        "ConfigMap/seed": "unchanged",
        "Service/web": "unchanged",
        "ConfigMap/left": "pruned",
    }
