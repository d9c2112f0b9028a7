"""A Secret's value is masked wherever the cluster quotes it."""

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
