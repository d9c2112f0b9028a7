"""A rollback takes back the app and not the data, and does all of that or nothing."""

import base64
import json
import signal

import pytest

from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.proxy import HANG

SET = ("--set", "shop")
PRUNE = (*SET, "--prune")
KEEP = {"helm.sh/resource-policy": "keep"}
CREATE_ONLY = {"kapplyx/create-only": "true"}


def app(number):
    return o.config_map("app", {"v": str(number)})


def password(kube):
    return base64.b64decode(kube.get(o.secret())["data"]["password"]).decode()


def database(image="app:1", replicas=0, **policy):
    claims = [
        {
            "metadata": {"name": "data"},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        }
    ]
    spec = {"replicas": replicas, "volumeClaimTemplates": claims, "persistentVolumeClaimRetentionPolicy": policy}
    return o.deployment(
        "db", "StatefulSet", spec, image=image, container={"envFrom": [{"secretRef": {"name": "login"}}]}
    )


def autoscaler():
    scaled = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    return o.make("autoscaling/v1", "HorizontalPodAutoscaler", "web", spec={"scaleTargetRef": scaled, "maxReplicas": 9})


@pytest.fixture
def roll_back(kx):
    """Rolls back, and checks that the dry run has said the same. Returns each object's action and warnings."""

    def run(*flags, code=0):
        runs = [kx("rollback", *SET, "-o", "json", *flags, *more, code=code) for more in (["--dry-run"], [])]
        foretold, real = (
            {
                each["name"]: (
                    each["action"],
                    " ".join([*(text for text in each["warnings"] if "not checked" not in text), each["error"] or ""]),
                )
                for each in ran.results
            }
            for ran in runs
        )
        assert foretold == real
        return real

    return run


def test_what_holds_data_stays_with_what_it_needs(kube, kx, roll_back, unique):
    kx.apply(app(1), *PRUNE)
    widgets = [o.widget(unique, name) for name in ("finalized", "owner", "indirect", "plain")]
    kx.apply(
        app(2),
        o.claim("none"),
        o.volume(unique),
        database(whenDeleted="Delete"),
        o.secret(),
        o.crd(unique),
        *widgets,
        o.service(),
        *PRUNE,
    )
    kube.patch(widgets[0], {"metadata": {"finalizers": ["example.com/bucket"]}})

    def owned(obj, owner):
        reference = {
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            **{key: owner["metadata"][key] for key in ("name", "uid")},
        }
        return kube.create(o.edited(obj, {"metadata": {"ownerReferences": [reference]}}))

    owned(o.claim("none", "direct"), kube.get(widgets[1]))
    owned(o.claim("none", "deep"), owned(o.deployment("made", "StatefulSet", {"replicas": 0}), kube.get(widgets[2])))
    results = roll_back()
    assert {name for name, (action, _) in results.items() if action == "pruned"} == {"plain", "web"}
    assert "holds data" in results["data"][1] and "statefulset.apps/db stays, and needs it" in results["login"][1]
    assert "persistentvolumeclaim/deep would go" in results["indirect"][1]
    named = kx.diff(app(1), *PRUNE, "--allow-loss", "pvc/data")
    assert named.actions["PersistentVolumeClaim/data"] == "pruned", "it is still in the set"


def test_without_the_right_to_list_claims_custom_objects_stay(kube, kx, roll_back, unique):
    kube.define(o.crd(unique))
    kx.apply(app(1), *PRUNE)
    kx.apply(app(2), o.widget(unique), o.service(), *PRUNE)
    kube.grant("narrow", ["*"], ["configmaps", "secrets", "services", "widgets"])
    results = roll_back("--as", "narrow")
    assert results["web"][0] == "pruned" and "cannot be listed" in results["one"][1]


def test_consent_to_recreate_never_costs_a_claim(kube, kx, roll_back):
    consent = {"kapplyx/recreate": "true"}
    for number, storage in enumerate("ab", 1):
        kx.apply(app(number), o.annotated(o.claim(storage), consent), *PRUNE, "--recreate")
    uid = kube.get(o.claim(""))["metadata"]["uid"]
    assert "its spec is not rolled back" in roll_back("--recreate")["data"][1]
    assert (kube.get(o.claim(""))["metadata"]["uid"], kube.get(app(1))["data"]) == (uid, {"v": "1"})
    for name in "ab":
        renamed = o.edited(database(whenDeleted="Delete"), {"spec": {"serviceName": name}})
        kx.apply(o.annotated(renamed, consent), *SET, "--recreate")
    assert "a rollback does not recreate it" in roll_back("--recreate", code=3)["db"][1]


def test_it_does_not_scale_claims_away(kube, kx, roll_back):
    for number in (1, 3):
        kx.apply(database(f"app:{number}", number, whenScaled="Delete"), *PRUNE)
    assert "would delete claims" in roll_back()["db"][1] and kube.get(database())["spec"]["replicas"] == 3


@pytest.mark.parametrize(("field", "action"), [("a", "unchanged"), ("old", "replaced")])
def test_a_crd_is_left_unless_the_revisions_objects_need_the_old_one(kube, kx, roll_back, unique, field, action):
    def crd(*fields):
        return o.crd(unique, spec={"type": "object", "properties": {each: {"type": "string"} for each in fields}})

    kx.apply(crd(field), o.widget(unique, spec={field: "1"}), *PRUNE)
    kx.apply(crd("a", "b"), o.widget(unique, spec={"a": "2"}), *PRUNE)
    assert roll_back()[crd()["metadata"]["name"]][0] == action and kube.get(o.widget(unique))["spec"] == {field: "1"}


@pytest.mark.parametrize(
    ("scaler", "replicas"), [("by hand", 3), ("in both", 3), ("forbidden", 3), ("pruned", 1), ("none", 1)]
)
def test_replicas_stay_with_their_autoscaler(kube, kx, roll_back, scaler, replicas):
    kx.apply(o.deployment(spec={"replicas": 1}), *[autoscaler()] * (scaler == "in both"), *PRUNE)
    kx.apply(o.deployment(image="app:2"), *[autoscaler()] * (scaler in ("in both", "pruned")), *PRUNE)
    if scaler == "by hand":
        kube.create(autoscaler())
    kube.patch(o.deployment(), {"spec": {"replicas": 3}}, sub="scale")
    kube.grant("narrow", ["*"], ["configmaps", "secrets", "deployments"])
    ran = kx("rollback", *SET, *["--as=narrow"] * (scaler == "forbidden"))
    assert kube.get(o.deployment())["spec"]["replicas"] == replicas
    assert ("go from 3 to 1" in ran.err, "cannot be listed" in ran.err) == (scaler == "pruned", scaler == "forbidden")


@pytest.mark.parametrize("obstacle", ["version", "immutable", "delete"])
def test_a_refused_rollback_writes_nothing(kube, proxy, kx, roll_back, unique, obstacle):
    kube.define(o.crd(unique, versions=("v1", "v2")))
    kx.apply(app(1), o.widget(unique, version="v2"), o.job(suspend=True), *PRUNE)
    job = o.job(image="app:2" if obstacle == "immutable" else "app:1", suspend=True)
    kx.apply(app(2), o.widget(unique), job, o.service(), *PRUNE, "--recreate")
    if obstacle == "version":
        kx.apply(o.crd(unique))
        eventually(lambda: kube.request("GET", f"/apis/{unique}.example.com/v2")[0] == 404)
    if obstacle == "delete":
        proxy.always(lambda each: each.method == "DELETE", 403)
    proxy.log.clear()
    assert roll_back(code=3)["app"][0] == "skipped" and not [each for each in proxy.log if each.is_write]


def test_another_sets_object_is_left(kube, kx, roll_back):
    kx.apply(app(1), o.secret(value="ours"), *PRUNE)
    kx.apply(o.secret(value="theirs"), "--set", "other", "--adopt")
    kx.apply(app(2), *PRUNE)
    assert "now in another set" in roll_back()["login"][1] and password(kube) == "theirs"


@pytest.mark.parametrize("how", ["adopted", "record lost", "spared", "off the record"])
def test_only_what_a_later_run_created_is_pruned(kube, kx, roll_back, how):
    if how == "adopted":
        kube.create(o.secret())
    elif how != "off the record":
        kx.apply(app(0), o.annotated(o.secret(), KEEP if how == "spared" else {}), *PRUNE)
    if how == "record lost":
        kube.delete(o.config_map("kapplyx.set.shop"))
    kx.apply(app(1), *PRUNE)
    if how == "off the record":
        kx.apply(o.secret(), *SET, "--history", "0")
    kx.apply(app(2), o.secret(), o.service(), *PRUNE)
    assert roll_back()["web"][0] == "pruned" and kube.get(o.secret())


def test_what_its_target_pruned_is_pruned_again(kube, kx, roll_back):
    for given in ([app(1), o.service()], [app(2)], [app(3), o.service()]):
        kx.apply(*given, *PRUNE)
    assert roll_back()["web"][0] == "pruned"


def test_what_a_killed_run_created_is_pruned_though_its_revision_is_trimmed(kube, proxy, kx, roll_back):
    kx.apply(app(1), *PRUNE)
    proxy.once(lambda each: each.is_write and "/deployments" in each.path, HANG)
    process = kx.start("apply", app(2), o.service(), o.deployment(), *PRUNE, lease=1)
    eventually(lambda: any(each.status == HANG for each in proxy.log))
    process.finish(signal.SIGKILL)
    assert "may never have been live" in kx("rollback", *SET, "--to", "2", code=3).err
    kx.apply(app(3), o.service(), o.config_map("Bad"), *PRUNE, "--history", "1", code=3)
    assert [each["revision"] for each in kx.history(*SET)] == [1, 3] and roll_back()["web"][0] == "pruned"


@pytest.mark.parametrize("where", ["the target", "the latest", "the cluster", "the cluster, then"])
def test_create_only_content_is_left(kube, kx, roll_back, where):
    def marked(value, place):
        return o.annotated(o.secret(value=value), CREATE_ONLY if where == place else {})

    kx.apply(o.secret(value="first"), *PRUNE)
    if where == "the cluster, then":
        kube.kubectl("annotate", "secret/login", "kapplyx/create-only=true")
    kx.apply(app(1), marked("second", "the target"), *PRUNE)
    kube.kubectl("annotate", "secret/login", "kapplyx/create-only-")
    kx.apply(app(2), marked("third", "the latest"), *PRUNE)
    if where == "the cluster":
        kube.kubectl("annotate", "secret/login", "kapplyx/create-only=true")
    kube.patch(o.secret(), {"stringData": {"password": "rotated"}})
    assert roll_back()["app"][0] == "replaced" and password(kube) == "rotated"
    if where == "the cluster, then":
        kube.delete(o.secret())
        assert "content that was never live" in roll_back("--to", "2")["login"][1]


def test_a_keep_mark_stays_on(kube, kx, roll_back):
    kx.apply(app(1), *PRUNE)
    kx.apply(o.annotated(app(2), KEEP), *PRUNE)
    roll_back()
    assert (
        kube.get(app(1))["data"] == {"v": "1"} and KEEP.items() <= kube.get(app(1))["metadata"]["annotations"].items()
    )
    assert kx.apply(app(1), *PRUNE).result["action"] == "replaced"


def test_a_rule_on_updates_is_no_reason_for_the_old_crd(kube, kx, roll_back, unique):
    def crd(**more):
        size = {"type": "integer", "x-kubernetes-validations": [{"rule": "self >= oldSelf"}]}
        return o.crd(unique, spec={"type": "object", "properties": {"size": size, **more}})

    kx.apply(app(1), crd(), o.widget(unique), *PRUNE)
    kx.apply(app(2), crd(extra={"type": "string"}), o.widget(unique, spec={"size": 2}), *PRUNE)
    assert [action for action, _ in roll_back(code=3).values()] == ["unchanged", "skipped", "failed"]


def test_create_only_objects_stay_with_what_they_read(kube, kx, roll_back):
    def web(name):
        return o.deployment(spec={"replicas": 0}, container={"envFrom": [{"configMapRef": {"name": name}}]})

    kx.apply(o.config_map("old"), web("old"), *PRUNE)
    kx.apply(o.config_map("new"), web("new"), o.annotated(o.secret(), CREATE_ONLY), *PRUNE)
    kube.kubectl("annotate", "deployment/web", "kapplyx/create-only=true")
    results = roll_back()
    assert "create-only" in results["login"][1] and "web stays, and needs it" in results["new"][1]


@pytest.mark.parametrize("first", ["in format 2", "had a namesake"])
def test_an_object_that_was_adopted_from_another_set_stays(kube, kx, roll_back, first):
    kx.apply(app(1), *PRUNE)
    if first == "in format 2":
        (revision,) = json.loads(kube.get(record := o.config_map("kapplyx.set.shop"))["data"]["history"])
        kube.patch(record, {"data": {"history": json.dumps([revision | {"created": None, "applied": None}])}})
    else:
        kx.apply(app(1), o.secret(), *PRUNE)
        kx.apply(app(1), *PRUNE)
    kx.apply(o.secret(), "--set", "other")
    kx.apply(app(2), o.secret(), *PRUNE, "--adopt")
    assert roll_back("--to", "1")["login"][0] == "skipped"
