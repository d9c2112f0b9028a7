"""A Namespace or CRD is not pruned while it may hold what is somebody else's."""

import pytest

from tests.support import objects as o
from tests.support.kube import eventually

SET = ("--set", "shop")
PRUNE = (*SET, "--prune")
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
