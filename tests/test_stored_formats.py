"""What kapplyx writes into clusters. Released values are never edited: a new format gets a new test."""

import json

from kapplyx import load_manifests
from tests.support import objects as o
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
