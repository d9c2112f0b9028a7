"""A Secret's value is masked wherever it is quoted, and a mask is never written."""

import json
import re

import pytest

from kapplyx import load_manifests
from kapplyx.rules.formats.saved_plan import hash_input
from kapplyx.rules.masking.redact import MASK
from tests.support import kubelet
from tests.support import objects as o
from tests.support.admission import deny
from tests.support.kube import eventually

VALUE = "planted-value"
SECRET = o.secret(value=VALUE)


def assert_masked(ran, text):
    assert f"{text} {MASK}" in ran.err and "planted" not in ran.out + ran.err


def test_a_note_on_what_is_awaited_is_masked(kube, kx, unique):
    def ready(status, message):
        return {"status": {"conditions": [{"type": "Ready", "status": status, "message": message}]}}

    kube.define(o.crd(unique, status=True))
    kube.create(o.widget(unique))
    kube.patch(o.widget(unique), ready("False", f"cannot log in with {VALUE}"), sub="status")
    process = kx.start("apply", SECRET, o.widget(unique), "--wait")
    process.says("cannot log in with")
    kube.patch(o.widget(unique), ready("True", ""), sub="status")
    ran = process.finish()
    assert ran.code == 0
    assert_masked(ran, "cannot log in with")


def test_the_events_and_the_log_of_a_pod_that_does_not_name_the_secret_are_masked(kube, proxy, kx):
    eventually(lambda: kube.get(o.make("v1", "ServiceAccount", "default")))
    kx.apply(o.pod())
    about = {"apiVersion": "v1", "kind": "Pod", "namespace": kube.namespace, "name": "one"}
    about["uid"] = kube.get(o.pod())["metadata"]["uid"]
    kube.create(o.make("v1", "Event", "one.1", involvedObject=about, type="Warning", message=f"probe sent {VALUE}"))
    container = {"name": "app", "image": "app:1", "imageID": "", "ready": False, "restartCount": 0}
    kubelet.report(kube, o.pod(), "Failed", containerStatuses=[{**container, "state": {"terminated": {"exitCode": 7}}}])
    proxy.always(lambda each: each.path.endswith("/log"), (200, {}, f"bad password {VALUE}\n".encode()))
    ran = kx.apply(SECRET, o.pod(), "--wait", code=3)
    assert_masked(ran, "probe sent")
    assert_masked(ran, "bad password")


def test_an_error_and_a_warning_about_another_object_are_masked(kube, webhook, kx):
    refusal = {**deny(403, f"it clashes with {VALUE}"), "warnings": [f"it resembles {VALUE}"]}
    webhook.decide = lambda request: refusal if request["name"] == "settings" else None
    ran = kx.apply(SECRET, o.config_map(), code=3)
    assert_masked(ran, "it clashes with")
    assert_masked(ran, "it resembles")


def test_the_reason_why_a_secret_is_not_rolled_back_is_masked(kube, webhook, kx):
    def decide(request):
        if request["operation"] == "DELETE":
            return deny(403, f"we keep {VALUE}")
        return deny(403, "no") if request["name"] == "web" and not request["dryRun"] else None

    webhook.decide = decide
    ran = kx.apply(SECRET, o.deployment(), "--atomic", code=3)
    assert ran.json["rollback"] == "partial"
    assert_masked(ran, "we keep")


def test_the_live_value_is_masked_when_a_change_to_it_is_refused(kube, webhook, kx):
    kx.apply(SECRET)
    webhook.decide = lambda request: deny(403, f"it must stay {VALUE}")
    assert_masked(kx.apply(o.secret(value="something-else"), code=3), "it must stay")


SET = ("--set", "shop")


def release(password):
    url = o.config_map(data={"url": f"postgres://shopkeeper:{password}@db", "stars": "***"})
    return o.make("v1", "Secret", "login", stringData={"username": "shopkeeper", "password": password}), url


def test_both_passwords_of_a_rotation_are_masked_in_diffs_and_in_the_history(kube, kx):
    kx.apply(*release("planted-one"), *SET)
    moved = release("planted-two")[0], o.config_map(data={"from": "the Secret"})
    said = [kx.diff(*each, *SET).out for each in (release("planted-two"), moved)]
    assert "planted-one" in kx.diff(*moved, *SET, "--show-secrets").out
    kx.apply(*release("planted-two"), *SET)
    said += [
        kx("show", *SET).out,
        kx("diff", *SET, "--from", 1, code=1).out,
        kx("rollback", *SET, "--dry-run", "-o", "json").out,
        kx("rollback", "configmap/settings", *SET, "-o", "json").out,
        kx("show", *SET).out,
    ]
    assert not [each for each in said if "planted" in each]
    assert all("shopkeeper:***" in each for each in (*said[:4], said[-1]))


def test_a_plan_holds_no_quoted_value_and_notices_an_edit_behind_the_mask(kube, kx):
    kx.apply(*release("planted-one"))
    new = release("planted-two")
    kx.diff(*new, "--save-plan", plan := kx.folder / "plan.json")
    assert "planted" not in plan.read_text() and not any(json.loads(plan.read_text())["input"].values())
    assert "differs" in kx.apply(new[0], release("planted-six")[1], "--plan", plan, code=3).out
    kube.patch(o.config_map(), release("edited-by-hand")[1])
    assert "masked value" in kx.apply(*new, "--plan", plan, code=3).out
    kube.patch(o.config_map(), release("planted-one")[1])
    assert kx.apply(*new, "--plan", plan).json["summary"] == {"replaced": 2}


def test_a_plan_of_version_1_applies_with_its_plain_values_and_its_generated_names(kube, kx):
    kx.apply(*release("planted-one"))
    items = [*release("planted-two"), o.generated(o.config_map("made", data={"a": "planted-two"}))]
    (file := kx.folder / "input.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    kx.diff("-f", file, "--save-plan", plan := kx.folder / "plan.json")
    saved = json.loads(re.sub("made-[0-9a-f]{10}", "made-0123456789", plan.read_text()))
    saved["input"], saved["secrets"] = hash_input(load_manifests(file), saved["salt"], ())
    for intent in saved["intents"].values():
        intent["changes"] = {each.pop("path"): each for each in intent["changes"]}
        for each in (each for each in intent["changes"].values() if each.pop("masked")):
            each.update(old=each["old"].replace(MASK, "planted-one"), new=each["new"].replace(MASK, "planted-two"))
    plan.write_text(json.dumps(saved | {"version": 1, "masked_edits": None}))
    assert kx.apply("-f", file, "--plan", plan).json["summary"] == {"created": 1, "replaced": 2}


@pytest.mark.parametrize("kind", ["Secret", "ConfigMap"])
def test_what_show_has_masked_is_refused_before_any_write(proxy, kx, kind):
    kx.apply(*release(VALUE), *SET)
    shown = json.loads(kx("show", *SET, "-o", "json").out)["items"]
    proxy.log.clear()
    ran = kx.apply(o.config_map("other"), *(each for each in shown if each["kind"] == kind), *SET, code=2)
    assert "--show-secrets" in ran.err and not proxy.writes()


@pytest.mark.parametrize(("version", "kind"), [("v1", "secret"), ("core/v1", "Secret")])
def test_a_document_that_was_meant_as_a_secret_is_masked_as_one(kube, kx, version, kind):
    kx.apply(o.config_map(), *SET)
    meant = o.make(version, kind, "login", stringData={"password": VALUE})
    said = kx.apply(meant, release(VALUE)[1], *SET, code=3).out
    said += kx("show", *SET, "--revision", 2).out + kx("diff", *SET, "--from", 1, code=1).out
    assert "planted" not in said
