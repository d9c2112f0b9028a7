"""Which live fields a replace keeps, on objects that a real server gave."""

import pytest

from tests.support import objects as o
from tests.support import rules
from tests.support.recording import recorded, web

LIVE = recorded("live_objects")
SET = 'metadata.labels["applyset.kubernetes.io/part-of"]'
REVISION = 'metadata.annotations["deployment.kubernetes.io/revision"]'
ENV = "spec.template.spec.containers[name=app].env"


def merged(name, manifest, keep=(), **options):
    live = LIVE[name]
    manifest = o.edited(manifest, {"metadata": {"name": live["metadata"]["name"], "namespace": "default"}})
    body, kept = rules.merge(manifest, live, rules.claims(live, manifest), keep=rules.patterns(*keep), **options)
    return body, {rules.format_path(each.path): each.manager for each in kept}


@pytest.mark.parametrize(
    ("name", "options", "data", "kept"),
    [
        ("config map as written", {}, ["a"], {SET: "kapplyx"}),
        (
            "config map with a person's key",
            {},
            ["a", "ca.crt"],
            {SET: "kapplyx", 'data["ca.crt"]': "some-controller", "metadata.finalizers": "some-controller"},
        ),
        (
            "config map with a person's key",
            {"exact": True},
            ["a"],
            {SET: "kapplyx", "metadata.finalizers": "some-controller"},
        ),
        (
            "config map with a person's key",
            {"exact": True, "keep": ["data.by-*"]},
            ["a", "by-hand"],
            {SET: "kapplyx", "data.by-hand": "kubectl-edit", "metadata.finalizers": "some-controller"},
        ),
        ("config map of an unknown client", {}, ["a"], {}),
        ("config map with no managers", {}, ["a", "old"], {"data.old": None}),
        ("config map with no managers", {"unowned": False}, ["a"], {}),
    ],
)
def test_keys_of_a_config_map(name, options, data, kept):
    body, found = merged(name, o.config_map(), **options)
    assert (sorted(body["data"]), found) == (data, kept)


def test_a_takeover_drops_helms_fields_and_keeps_controllers():
    body, kept = merged("deployment with an injected variable", o.edited(web("a"), {"spec": {"replicas": None}}))
    pod = body["spec"]["template"]["spec"]
    assert [each["name"] for each in pod["containers"][0]["env"]] == ["injected", "a"]
    assert not {"serviceAccount", "serviceAccountName"} & pod.keys()
    assert body["spec"]["replicas"] == 2
    assert kept == {
        REVISION: "kube-controller-manager",
        "spec.replicas": "autoscaler",
        f"{ENV}[name=injected]": "some-controller",
    }


@pytest.mark.parametrize(("unowned", "expected"), [(True, ["rollingUpdate", "type"]), (False, ["type"])])
def test_defaults_that_nobody_owns(unowned, expected):
    manifest = o.deployment("applied", spec={"strategy": {"type": "Recreate"}})
    assert (
        sorted(merged("deployment applied server-side", manifest, unowned=unowned)[0]["spec"]["strategy"]) == expected
    )


@pytest.mark.parametrize("exact", [False, True])
def test_what_an_object_cannot_live_without(exact):
    service = merged("node port service", o.service(type="NodePort"), exact=exact)[0]
    assert service["spec"]["clusterIP"] == LIVE["node port service"]["spec"]["clusterIP"]
    job = merged("job", o.job(), exact=exact)[0]
    assert job["spec"]["selector"] == LIVE["job"]["spec"]["selector"]
    assert job["spec"]["template"]["metadata"]["labels"] == LIVE["job"]["spec"]["template"]["metadata"]["labels"]
    hook = merged("webhook with a bundle", o.webhook("default"), exact=exact)[0]
    assert hook["webhooks"][0]["clientConfig"]["caBundle"] == "eA=="


def test_string_data_that_was_applied_server_side_counts_as_data():
    manifest = o.make("v1", "Secret", "login", data={"password": "Yw=="})
    assert merged("secret applied server-side", manifest)[0]["data"] == {"password": "Yw=="}
