import pytest

from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.proxy import LOSE_REPLY


def test_an_immutable_change_names_the_field_and_the_flag(kube, kx):
    uid = kx.apply(o.job()).result["uid"]
    error = kx.apply(o.job(image="app:2"), code=3).result["error"]
    assert error.startswith("spec.template cannot be changed; use --recreate") and error.endswith("field is immutable")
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


def test_an_address_that_another_service_holds_deletes_nothing(kube, kx):
    address = kube.create(o.service("holder"))["spec"]["clusterIP"]
    uid = kx.apply(o.service()).result["uid"]
    error = kx.apply(o.service(clusterIP=address), "--recreate", code=3).result["error"]
    assert f"{address} is held by service/holder" in error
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


CONSENT = {"metadata": {"annotations": {"kapplyx/recreate": "true"}}}
RESELECTED = {"spec": {"selector": {"matchLabels": {"b": "1"}}, "template": {"metadata": {"labels": {"b": "1"}}}}}


def test_a_kept_field_that_clashes_is_named_and_nothing_is_deleted(kube, kx):
    def asking(memory):
        return o.deployment(spec={"replicas": 0}, container={"resources": {"requests": {"memory": memory}}})

    uid = kx.apply(asking("1Gi")).result["uid"]
    limit = {"containers": [{"name": "app", "resources": {"limits": {"memory": "2Gi"}}}], "hostname": "harmless"}
    kube.patch(o.deployment(), {"spec": {"template": {"spec": limit}}}, by="resizer", strategic=True)
    error = kx.apply(asking("4Gi"), "--recreate", code=3).result["error"]
    assert "[name=app].resources.limits (written by resizer); set that in the manifest, or remove it" in error
    assert "less than or equal to memory limit" in error and "hostname" not in error and "--recreate" not in error
    assert "leave it out of --keep" in kx.diff(asking("4Gi"), "--keep", "spec.template", code=3).result["error"]
    assert kx.apply(asking("4Gi"), "--exact").result["uid"] == uid


def test_the_rules_of_a_custom_kind(kube, kx, unique):
    def ruled(rule, message):
        return {"type": "integer", "x-kubernetes-validations": [{"rule": rule, "message": message}]}

    def widget(**spec):
        return o.widget(unique, spec={"disk": 9, "zone": 1, "most": 9, **spec})

    fields = {"disk": ruled("self >= oldSelf", "can only grow"), "zone": ruled("self == oldSelf", "is immutable")}
    fields |= {"replicas": {"type": "integer"}, "most": {"type": "integer"}}
    schema = ruled("!has(self.replicas) || self.replicas <= self.most", "too many") | {"type": "object"}
    uid = kx.apply(o.crd(unique, spec={**schema, "properties": fields}), widget(replicas=5)).results[1]["uid"]

    error = kx.apply(widget(disk=1), code=3).result["error"]
    assert error.endswith("can only grow") and "--recreate" not in error
    error = kx.apply(widget(disk=1), "--recreate", code=3).result["error"]
    assert "can only grow" in error and "kapplyx/recreate" in error
    assert kx.diff(o.edited(widget(disk=1), CONSENT), "--recreate").result["action"] == "recreated"

    error = kx.apply(widget(most=2), "--recreate", code=3).result["error"]
    assert "spec.replicas (written by kapplyx); set that in the manifest. " in error and error.endswith("too many")

    assert kx.diff(widget(zone=2), "--recreate").result["action"] == "recreated"
    owner = {"apiVersion": widget()["apiVersion"], "kind": "Widget", "name": "one", "uid": uid}
    kube.create(o.edited(o.claim("none"), {"metadata": {"ownerReferences": [owner]}}))
    assert "deletes its claims data;" in kx.apply(widget(zone=2), "--recreate", code=3).result["error"]
    assert kube.get(widget())["metadata"]["uid"] == uid


def test_a_stateful_set_that_deletes_its_claims_is_recreated_only_with_consent(kube, kx):
    def database(name, policy="Delete"):
        storage = [{"metadata": {"name": "data"}, "spec": o.claim("none")["spec"]}]
        spec = {"serviceName": name, "replicas": 0, "volumeClaimTemplates": storage}
        return o.deployment(
            "db", "StatefulSet", {**spec, "persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}}
        )

    kx.apply(database("a"))
    kube.grant("blind", ["get", "create", "update", "delete"])
    error = kx.apply(database("b", "Retain"), "--recreate", "--as", "blind", code=3).result["error"]
    assert "whenDeleted: Delete" in error and "kapplyx/recreate" in error
    assert kx.diff(o.edited(database("b"), CONSENT), "--recreate").result["action"] == "recreated"
    kx.apply(database("a", "Retain"))
    assert kx.apply(database("b"), "--recreate", "--as", "blind").result["action"] == "recreated"


def test_replicas_and_kept_fields_carry_over_and_diff_lists_what_is_lost(kube, kx):
    container = {"resources": {"limits": {"cpu": 0.5}}}
    kx.apply(o.deployment(spec={"replicas": 0, "revisionHistoryLimit": 3}, container=container, hostname="dropped"))
    kube.patch(o.deployment(), {"metadata": {"annotations": {"ticket": "1", "note": "1"}}})
    eventually(lambda: "deployment.kubernetes.io/revision" in kube.get(o.deployment())["metadata"]["annotations"])
    second = (
        o.edited(o.deployment(container=container), RESELECTED),
        "--recreate",
        "--keep",
        "metadata.annotations.ticket",
    )
    foretold, done = kx.diff(*second).result, kx.apply(*second).result
    assert (foretold["changes"], foretold["kept"]) == (done["changes"], done["kept"])
    assert {each["path"][-1] for each in done["changes"] if each["op"] != "add"} == {
        "deployment.kubernetes.io/revision",
        "note",
        "revisionHistoryLimit",
        "hostname",
    }
    live = kube.get(o.deployment())
    assert (live["spec"]["replicas"], live["metadata"]["annotations"]["ticket"]) == (0, "1")
    assert kx.apply(*second).result["action"] == "unchanged"


def test_keep_carries_over_nothing_that_was_true_only_of_the_old_object(kube, kx):
    kx.apply(o.job(suspend=True))
    kube.patch(o.job(), {"metadata": {"labels": {"applyset.kubernetes.io/part-of": "copied", "team": "a"}}})
    uid = kx.apply(o.job(image="app:2"), "--recreate", "--keep", "spec", "--keep", "metadata.labels").result["uid"]
    live = kube.get(o.job())
    assert list(live["spec"]["selector"]["matchLabels"].values()) == [uid]
    assert "team" in live["metadata"]["labels"] and "copied" not in live["metadata"]["labels"].values()


def test_a_service_stops_being_headless(kube, kx):
    kx.apply(o.service(clusterIP="None"))
    assert kx.diff(o.service(), "--recreate").result["action"] == "recreated"
    plain = o.labelled(o.service(), a="b")
    for command in (("apply",), ("diff",), ("diff", "--read-only")):
        assert "spec.clusterIP cannot be changed; use --recreate" in kx(*command, plain, code=3).err
    kx.apply(plain, "--keep", "spec.clusterIP")  # now the digest no longer shows that clusterIP was dropped
    kx.apply(plain, code=3)
    kx.diff(plain, "--recreate", "--keep", "spec.clusterIP", code=0)
    assert "use --recreate" in kx.diff(o.service(type="NodePort"), code=3).result["error"]
    assert kx.diff(plain, "--recreate").result["changes"][0]["old"] == "None"
    assert [kx.apply(plain, "--recreate").result["action"] for _ in range(2)] == ["recreated", "unchanged"]
    assert kube.get(plain)["spec"]["clusterIP"] != "None"


def test_a_pod_that_was_resized_in_place_can_still_be_applied(kube, kx):
    def pod(memory="64Mi", cpu=0.1):
        return o.pod(container={"resources": {"requests": {"cpu": cpu, "memory": memory}}})

    def cpu():
        return kube.get(pod())["spec"]["containers"][0]["resources"]["requests"]["cpu"]

    uid = kx.apply(pod()).result["uid"]
    resize = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "300m"}}}]}}
    if kube.request("GET", f"{kube.path(pod())}/resize")[0] == 404:
        pytest.skip("this release of Kubernetes resizes no Pod in place")
    kube.patch(pod(), resize, by="kubectl-patch", sub="resize", strategic=True)
    for flags in ((), ["--read-only"]):
        kx.diff(pod(), *flags, code=0)
    for given, action in ((pod(), "unchanged"), (o.labelled(pod(), a="b"), "replaced"), (pod(), "replaced")):
        result = kx.apply(given, "--recreate").result
        assert (result["action"], result["uid"], cpu()) == (action, uid, "300m")
        assert "keeps its spec.containers[name=app].resources.requests.cpu" in result["warnings"][0]
    for changed in (pod("128Mi"), pod(cpu="200m")):
        assert "--recreate" in kx.apply(changed, code=3).result["error"]
    kx.diff(pod(cpu="200m"), "--read-only", code=1)
    for same in ("100m", "300m"):
        assert kx.apply(pod(cpu=same)).result["action"] == "unchanged"
    assert (kx.apply(pod(cpu="200m"), "--recreate").result["action"], cpu()) == ("recreated", "200m")
    kube.patch(pod(), resize, by="kubectl-patch", sub="resize", strategic=True)
    assert (kx.apply(pod(cpu="200m"), "--exact", "--recreate").result["action"], cpu()) == ("recreated", "200m")
