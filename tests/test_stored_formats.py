"""What kapplyx writes into clusters and plan files. Released values are never edited: a new format gets a new test."""

import base64
import gzip
import hashlib
import json
import re
import socket
from types import SimpleNamespace

import pytest

from kapplyx import load_manifests
from kapplyx.core.model import Ref
from kapplyx.rules.fields import restart
from kapplyx.rules.formats import saved_plan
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


def test_format_3_is_read_and_format_4_only_adds_to_it(kube, proxy, kx):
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
    for state in found.values():
        assert state["input"]["format"] == 4
        state["input"]["format"] = 3
        assert all(
            (each.pop("has_values"), each.pop("rendered_as")) == (None, None) for each in state["record"]["history"]
        )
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


def test_the_restart_stamp_is_stored_data():
    """Another value would roll every annotated workload on an upgrade of kapplyx."""

    def version(body):
        ref = Ref("", body["kind"], "shop", body["metadata"]["name"])
        return restart.version_of(SimpleNamespace(ref=ref, body=body, policy=SimpleNamespace(ignore=())), body, "a-uid")

    settings, login = o.config_map(), o.make("v1", "Secret", "login", data={"password": "eA=="})
    assert restart.stamp_of([version(settings), version(login)]) == "621815aab9dff03b"


PLANS = ROOT / "fixtures/plans"
PLAN_SET = ("--set", "shop", "-n", "golden-plan")
PLANNED = ("-f", PLANS / "after.yaml", *PLAN_SET, "--prune")


@pytest.fixture
def golden_plan(kube, kx):
    """Applies `before.yaml`. Returns a function that copies a version's plan, with the uids of this cluster in it."""
    home = kube.get(o.namespace("golden-plan")) or kube.create(o.namespace("golden-plan"))
    results = kx.apply("-f", PLANS / "before.yaml", *PLAN_SET).results
    uids = {(each["kind"].lower(), each["name"]): each["uid"] for each in results}

    def copy(version):
        plan = json.loads((PLANS / f"version-{version}.json").read_text())
        for name, intent in plan["intents"].items():
            if uid := uids.get(re.match(r"(\w+).*/(\S+)", name).groups()):
                intent["uid"] = hashlib.sha256(f"{plan['salt']}{uid}".encode()).hexdigest()[:32]
        (file := kx.folder / "golden.json").write_text(json.dumps(plan | {"namespace_uid": home["metadata"]["uid"]}))
        return file

    yield copy
    kx.delete(*PLAN_SET)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_plan_is_applied(kube, kx, golden_plan, version):
    ran = kx.apply(*PLANNED, "--plan", golden_plan(version))
    assert ran.json["summary"] == {"replaced": 3, "created": 1, "pruned": 1}
    live = kube.get(o.make("apps/v1", "Deployment", "dns", namespace="golden-plan"))
    (app,) = live["spec"]["template"]["spec"]["containers"]
    assert [each.get("subPath") for each in app["volumeMounts"]] == ["zones-2", "keys-2", None]
    assert [each["containerPort"] for each in app["ports"]] == [53, 5353]


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        # Version 1 has one path for both of these mounts, and holds the change of the second alone.
        ("deployment/dns", "/spec/template/spec/containers/0/volumeMounts/0/subPath", "by-hand"),
        ("deployment/dns", "/spec/template/spec/containers/0/volumeMounts/1/subPath", "by-hand"),
        ("deployment/dns", "/spec/template/spec/containers/0/ports/0/containerPort", 54),
        ("service/dns", "/spec/ports/1/targetPort", 54),
        ("secret/login", "/data/password", "YnktaGFuZA=="),
    ],
)
def test_a_plan_of_version_1_is_refused_after_an_edit(kube, kx, golden_plan, name, path, value):
    patch = json.dumps([{"op": "replace", "path": path, "value": value}])
    kube.kubectl("patch", name, "-n", "golden-plan", "--type=json", "-p", patch)
    ran = kx.apply(*PLANNED, "--plan", golden_plan(1), code=3)
    assert "make a new plan" in ran.err and set(ran.actions.values()) <= {"failed", "skipped"}


def test_a_plan_is_written_in_version_2(kube, kx, golden_plan, monkeypatch):
    expected = json.loads(golden_plan(2).read_text())
    monkeypatch.setattr(saved_plan, "new_salt", lambda: expected["salt"])
    kx.diff(*PLANNED, "--save-plan", file := kx.folder / "plan.json")
    assert json.loads(file.read_text()) == expected | {"server": kube.server}


def test_format_4_is_written_and_read(kube, kx):
    golden, where = ROOT / "fixtures/stored-v4", ("--set", "shop", "-n", "golden-4", "--prune")
    expected, record = (
        json.loads((golden / "record.json").read_text()),
        o.config_map("kapplyx.set.shop", namespace="golden-4"),
    )
    kube.create(o.namespace("golden-4"))
    kx.apply("-f", golden / "input.yaml", *where)
    data = kube.get(record)["data"]
    assert {key: json.loads(data[key]) for key in ("claim-secrets", "ran-jobs")} == expected

    eventually(lambda: kube.list(o.edited(o.claim(""), {"metadata": {"namespace": "golden-4"}})))
    kube.kubectl("delete", "job/seed", "-n", "golden-4")
    assert kx.apply("-f", golden / "input.yaml", *where).json["summary"] == {"unchanged": 3}
    kube.kubectl("delete", "statefulset/db", "-n", "golden-4")
    assert kx.apply(o.config_map(), *where).actions["Secret/login"] == "skipped"


def with_pin(pin):
    job = o.job(suspend=True)
    job["spec"]["template"]["spec"]["containers"][0]["args"] = [f"--pin={pin}"]
    return o.generated(o.make("v1", "Secret", "pin", stringData={"pin": pin})), o.generated(job)


def test_a_generated_name_covers_no_secret_value_and_a_new_value_makes_a_new_incarnation(kube, kx):
    def applied(*objects):
        return [(each["name"], each["action"]) for each in kx.apply(*objects).results]

    assert applied(*with_pin("first-pin")) == [("pin-92b4e1932c-1", "created"), ("migrate-f3577c4baf-1", "created")]
    assert kube.get(o.job("migrate-f3577c4baf-1"))["metadata"]["annotations"]["kapplyx/content"] == "5e08d923cb"
    assert applied(*with_pin("first-pin")) == [("pin-92b4e1932c-1", "unchanged"), ("migrate-f3577c4baf-1", "unchanged")]
    assert applied(with_pin("first-pin")[1]) == [("migrate-f3577c4baf-1", "unchanged")]
    assert "5e08d923cb" not in kx.diff(*with_pin("first-pin"), "--rerun").out
    assert applied(*with_pin("other-pin")) == [("pin-92b4e1932c-2", "created"), ("migrate-f3577c4baf-2", "created")]


def test_a_name_that_covers_a_secret_value_is_still_recognised(kube, kx):
    names = ["pin-2f666cead3-1", "migrate-5e08d923cb-1"]
    for body, name in zip(with_pin("first-pin"), names, strict=True):
        kube.create(
            o.edited(body, {"metadata": {"name": name, "annotations": {"kapplyx/incarnation": "1"}}}), by="kapplyx"
        )
    assert [each["name"] for each in kx.apply(*with_pin("first-pin")).results] == names
    assert [each["name"] for each in kx.apply(*with_pin("other-pin")).results] == [
        "pin-92b4e1932c-2",
        "migrate-f3577c4baf-2",
    ]


@pytest.mark.usefixtures("helm")
def test_what_format_4_stores_of_a_chart_is_written_and_read(kube, kx):
    golden, where = ROOT / "fixtures/stored-v4", ("--set", "shop", "-n", "golden-chart")
    kube.create(o.namespace("golden-chart"))
    kx.apply("--chart", golden / "chart", *where, "--set-value", "tag=20270115,auth.token=planted-value")
    found = stored(kube, "golden-chart")
    (revision,) = found["record"]["history"]
    assert json.loads((golden / "chart.json").read_text()) == {
        "record": {"chart-crds": found["record"]["chart-crds"]},
        "revision": {key: revision[key] for key in ("content", "has_values", "rendered_as")},
        "input": {key: found["input"][key] for key in ("format", "passwords", "chart")},
    }
    assert kx.apply("--chart", golden / "chart", *where, "--reuse-values").json["summary"] == {"unchanged": 2}
