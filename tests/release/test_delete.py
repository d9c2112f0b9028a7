import pytest

from tests.support import objects as o
from tests.support.admission import deny
from tests.support.kube import eventually

SET = ("--set", "shop")
RECORD = o.config_map("kapplyx.set.shop")
KEEPER = o.config_map("keeper")


def test_delete_files_goes_in_reverse_and_can_be_repeated(kube, proxy, kx, unique):
    given = [o.crd(unique), o.config_map(), o.widget(unique), o.job()]
    kx.apply(*given)
    eventually(lambda: kube.list(o.pod()))
    assert kx.delete(*given, "--dry-run").json["summary"] == {"deleted": 4}
    proxy.log.clear()
    kx.delete(*given, "--wait")
    assert [each.path.split("/")[-2] for each in proxy.writes()] == [
        "widgets",
        "jobs",
        "configmaps",
        "customresourcedefinitions",
    ]
    assert kx.delete(*given).json["summary"] == {"absent": 4}
    assert kx.delete(*given[1:]).json["summary"] == {"absent": 3}
    eventually(lambda: not kube.list(o.pod()))


@pytest.mark.parametrize(("api_version", "kind"), [("extensions/v1beta1", "Ingress"), ("v1", "Deployment")])
def test_delete_under_a_wrong_api_version_does_not_claim_absence(kube, kx, api_version, kind):
    kx.delete(o.make(api_version, kind, "web"), code=3)


def test_delete_of_a_gone_kind_is_not_confused_by_a_namesake(kube, kx, unique):
    kx.apply(o.crd(f"{unique}b"))
    assert kx.delete(o.widget(unique)).json["summary"] == {"absent": 1}
    kx.delete(o.widget(f"{unique}b", version="v9"), code=3)


def test_delete_wait_names_the_finalizer(kube, kx):
    kube.create(o.edited(KEEPER, {"metadata": {"finalizers": ["example.com/hold"]}}))
    assert "example.com/hold" in kx.delete(KEEPER, "--wait", "--timeout", "1s", code=3).result["error"]


def test_delete_set_removes_its_record_and_can_be_repeated(kube, kx):
    kx.apply(KEEPER, o.deployment(), *SET)
    kx.delete(*SET, "--dry-run")
    assert list(kx.delete(*SET).actions.items()) == [("Deployment/web", "deleted"), ("ConfigMap/keeper", "deleted")]
    assert kube.get(RECORD) is None
    assert kx.delete(*SET).results == []
    kx.delete(*SET, KEEPER, code=2)


def test_delete_of_a_misspelt_kind_fails(kube, kx, unique):
    kube.define(o.crd(unique))
    for api_version, kind in [("v1", "ConfigMapp"), ("apps/v1", "Rollout"), (f"{unique}.example.com/v1", "Widgett")]:
        assert kx.delete(o.make(api_version, kind, "a"), code=3).result["action"] == "failed"
    assert kx.delete(o.make("policy/v1beta1", "PodSecurityPolicy", "a")).result["action"] == "absent"


def test_a_webhook_that_refuses_a_delete_cannot_give_the_secret_away(kube, webhook, kx):
    kx.apply(KEEPER, o.secret(value="only-the-cluster-knows"), *SET)
    kube.grant("blind", ["list", "delete"], ["secrets"], [""])
    kube.create(
        o.make(o.RBAC, "Role", "record", rules=[{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}])
    )
    kube.kubectl("create", "rolebinding", "record", "--role=record", "--user=blind")
    webhook.decide = lambda request: request["name"] == "login" and deny(403, "keep only-the-cluster-knows")
    assert "keep ***" in kx.apply(KEEPER, *SET, "--prune", code=3).err
    assert "may quote its values" in kx.apply(KEEPER, *SET, "--prune", "--as", "blind", code=3).err


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_the_record_stays_while_a_member_cannot_be_listed_or_deleted(kube, proxy, kx, method):
    kx.apply(KEEPER, o.service(), *SET)
    proxy.always(lambda each: each.method == method and "/services" in each.path, 403)
    kx.delete(*SET, code=3)
    assert kube.alive(RECORD)
    proxy.heal()
    assert kx.delete(*SET).actions["Service/web"] == "deleted" and not kube.get(RECORD)


def test_a_namespace_is_deleted_last_whatever_its_wave(kube, proxy, kx, unique):
    late = o.namespace(f"{unique}-late", annotations={"kapplyx/wave": "1"})
    kx.apply(KEEPER, late)
    proxy.log.clear()
    kx.delete(KEEPER, late)
    assert [each.path.split("/")[-2] for each in proxy.writes()] == ["configmaps", "namespaces"]


def test_an_object_that_outlives_a_conflict_is_not_called_deleted(kube, proxy, kx):
    kube.create(KEEPER)
    proxy.always(lambda each: each.method == "DELETE", (409, {}, {"reason": "Conflict"}))
    assert kx.delete(KEEPER, code=3).result["action"] == "failed"
