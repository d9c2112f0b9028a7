import pytest

from tests.support import objects as o
from tests.support.proxy import LOSE_REPLY


def test_an_immutable_change_names_the_field_and_the_flag(kube, kx):
    uid = kx.apply(o.job()).result["uid"]
    error = kx.apply(o.job(image="app:2"), code=3).result["error"]
    assert error.startswith("spec.template cannot be changed; use --recreate")
    foretold = kx.diff(o.job(image="app:2"), "--recreate").result
    assert kube.get(o.job())["metadata"]["uid"] == uid
    result = kx.apply(o.job(image="app:2"), "--recreate").result
    assert (result["action"], result["changes"]) == (foretold["action"], foretold["changes"])
    assert (result["action"], [change["new"] for change in result["changes"]]) == ("recreated", ["app:2"])
    assert result["uid"] == kube.get(o.job())["metadata"]["uid"] != uid
    assert kx.apply(o.job(image="app:2"), "--recreate").result["action"] == "unchanged"


@pytest.mark.parametrize("flaw", [{"backoffLimit": -1}, {"unknownField": 1}])
def test_an_invalid_manifest_deletes_nothing(kube, kx, flaw):
    uid = kx.apply(o.job()).result["uid"]
    error = kx.apply(o.job(image="app:2", **flaw), "--recreate", code=3).result["error"]
    assert next(iter(flaw)) in error and "--recreate" not in error
    assert kube.get(o.job())["metadata"]["uid"] == uid


@pytest.mark.parametrize(
    ("first", "patch", "field"),
    [
        (
            o.deployment(),
            {"spec": {"selector": {"matchLabels": {"b": "1"}}, "template": {"metadata": {"labels": {"b": "1"}}}}},
            "spec.selector",
        ),
        (
            o.deployment("db", "StatefulSet", {"serviceName": "a"}),
            {"spec": {"serviceName": "b", "replicas": 2}},
            "spec.serviceName",
        ),
        (o.config_map(immutable=True), {"data": {"a": "2"}}, "data"),
        (o.secret(), {"type": "example.com/other"}, "type"),
        (
            o.make(o.RBAC, "RoleBinding", "b", roleRef={"kind": "Role", "name": "a"}),
            {"roleRef": {"name": "b"}},
            "roleRef",
        ),
        (
            o.service(type="NodePort", ports=[{"port": 80, "nodePort": 30050}]),
            {"spec": {"clusterIP": "10.96.0.50"}},
            "spec.clusterIPs[0]",
        ),
    ],
)
def test_each_wording_of_immutable(kube, kx, first, patch, field):
    kx.apply(first)
    assert kx.apply(o.edited(first, patch), code=3).result["error"].startswith(f"{field} cannot be changed;")
    assert kx.apply(o.edited(first, patch), "--recreate").result["action"] == "recreated"


def test_a_port_that_another_service_holds_deletes_nothing(kube, kx):
    ports = [{"port": 80, "nodePort": 30060}]
    uid = kx.apply(o.service(), o.service("holder", type="NodePort", ports=ports)).results[0]["uid"]
    kx.apply(o.service(type="NodePort", ports=ports, clusterIP="10.96.0.60"), "--recreate", code=3)
    assert kube.get(o.service())["metadata"]["uid"] == uid


def test_without_the_right_to_create_nothing_is_deleted(kube, kx):
    kx.apply(o.job())
    kube.grant("half", ["get", "update", "delete"])
    error = kx.apply(o.job(image="app:2"), "--recreate", "--as", "half", code=3).result["error"]
    assert "--recreate cannot help" in error and len(error) < 600
    assert kube.get(o.job())


def test_a_claim_is_recreated_only_with_consent(kube, kx):
    kx.apply(o.claim("a"))
    assert "kapplyx/recreate" in kx.apply(o.claim("b"), "--recreate", code=3).result["error"]
    allowed = o.edited(o.claim("b"), {"metadata": {"annotations": {"kapplyx/recreate": "true"}}})
    kx.apply(allowed, code=3)
    assert kx.apply(allowed, "--recreate").result["action"] == "recreated"


def test_it_waits_for_finalizers_and_survives_a_lost_reply(kube, proxy, kx):
    kx.apply(o.job())
    kube.patch(o.job(), {"metadata": {"finalizers": ["example.com/hold"]}})

    def rule(each):
        wire = proxy.wire("migrate")
        if wire[-3:] == [("DELETE", 200), ("GET", 200), ("GET", None)]:
            kube.release(o.job())
        return LOSE_REPLY if each.method == "POST" and ("DELETE", 200) in wire else None

    proxy.inject(rule)
    assert kx.apply(o.job(image="app:2"), "--recreate").result["action"] == "recreated"
