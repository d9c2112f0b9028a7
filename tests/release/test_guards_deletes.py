"""Nothing is deleted that is somebody else's, or that may hold what is."""

import pytest

from tests.support import objects as o
from tests.support.kube import eventually

SET = ("--set", "shop")
PRUNE = (*SET, "--prune")
RECORD = o.config_map("kapplyx.set.shop")
KEEPER = o.config_map("keeper")


def why_spared(kube, kx, container):
    ran = kx.apply(KEEPER, *PRUNE)
    (result,) = (each for each in ran.results if each["kind"] == container["kind"])
    assert result["action"] == "skipped" and kube.alive(container)
    return result["warnings"][0]


def owned_by(*owners):
    references = [
        {"apiVersion": each["apiVersion"], "kind": each["kind"], **{k: each["metadata"][k] for k in ("name", "uid")}}
        for each in owners
    ]
    return {"metadata": {"ownerReferences": references}}


@pytest.fixture
def app(kube, kx, unique):
    """The name of a Namespace that is in the set."""
    kx.apply(KEEPER, o.namespace(f"{unique}-app"), *SET)
    return f"{unique}-app"


@pytest.mark.parametrize("action", ["created", "replaced"])
def test_an_object_that_somebody_created_anew_is_not_undone(kube, proxy, kx, action):
    given, theirs = o.config_map(data={"a": "2"}), []

    def create_anew_and_refuse():
        copy = o.edited(kube.get(given), {"metadata": {"uid": None, "resourceVersion": None}})
        kube.delete(given)
        theirs.append(kube.create(copy))
        return 403

    if action == "replaced":
        kx.apply(o.config_map())
    proxy.once(lambda each: each.is_write and each.path.endswith("/deployments"), create_anew_and_refuse)
    ran = kx.apply(given, o.deployment(), "--atomic", code=3)
    assert [kube.get(given)] == theirs
    assert (ran.json["rollback"], ran.results[0]["action"]) == ("partial", action)
    assert ran.results[0]["error"] == "not rolled back: somebody else has created it anew"


def test_a_dependent_that_has_another_owner_holds_its_namespace(kube, kx, app):
    ours, dependent = o.config_map("ours", namespace=app), o.config_map("dependent", namespace=app)
    kx.apply(ours, *SET)
    theirs = kube.create(o.make(o.RBAC, "ClusterRole", app))
    kube.create(o.edited(dependent, owned_by(kube.get(ours), theirs)))
    assert "still holds configmap/dependent" in why_spared(kube, kx, o.namespace(app))
    assert kube.alive(dependent)


def test_a_protected_default_account_holds_its_namespace(kube, kx, app):
    account = o.make("v1", "ServiceAccount", "default", namespace=app)
    eventually(lambda: kube.get(account))
    kube.patch(account, {"metadata": {"annotations": {"kapplyx/prune": "false"}}})
    assert "still holds serviceaccount/default" in why_spared(kube, kx, o.namespace(app))


def test_endpoints_of_no_service_of_the_set_hold_their_namespace(kube, kx, app):
    kube.create(o.make("v1", "Endpoints", "theirs", namespace=app))
    assert "still holds endpoints/theirs" in why_spared(kube, kx, o.namespace(app))


def test_a_namespace_is_not_pruned_while_an_api_is_down(kube, proxy, kx, app):
    stale = {"metadata": {"name": "down.example.com"}, "versions": [{"version": "v1", "freshness": "Stale"}]}
    proxy.always(lambda each: each.path == "/apis", (200, {}, {"kind": "APIGroupDiscoveryList", "items": [stale]}))
    assert "down.example.com/v1 is down" in why_spared(kube, kx, o.namespace(app))


def test_a_crd_whose_objects_cannot_be_listed_is_not_pruned(kube, kx, unique):
    crd = o.crd(unique)
    kx.apply(KEEPER, crd, *SET)
    eventually(lambda: kube.request("POST", kube.collection(o.widget(unique)), o.widget(unique))[0] == 201)
    kube.patch(crd, {"spec": {"versions": [{**crd["spec"]["versions"][0], "served": False}]}})
    eventually(lambda: kube.request("GET", f"/apis/{unique}.example.com/v1")[0] == 404)
    assert "cannot be checked" in why_spared(kube, kx, crd)
    kube.patch(crd, {"spec": crd["spec"]})
    eventually(lambda: kube.get(o.widget(unique)))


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
