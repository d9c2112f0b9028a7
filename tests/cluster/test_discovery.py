"""Which resource serves a kind. The proxy changes what the real server says of itself."""

from tests.support import objects as o

SET = ("--set", "s", "--prune")
TWIN = {"name": "processedsecrets", "kind": "Secret", "namespaced": True, "verbs": ["create"]}


def legacy(kube, each):
    """The answer when the Accept header is dropped."""
    return (200, {}, kube.must("GET", each.path)) if each.path in ("/api", "/apis") else None


def test_of_two_resources_with_one_kind_the_readable_one_is_used(kube, proxy, kx):
    def with_twin(each):
        if each.path != "/api/v1":
            return legacy(kube, each)
        real = kube.must("GET", each.path)
        real["resources"] = [TWIN, *real["resources"], TWIN]
        return 200, {}, real

    proxy.inject(with_twin)
    kx.apply(o.config_map(), o.secret(), *SET)
    assert "login" in kx("list", "secret").out
    assert kx.apply(o.config_map(), *SET).actions["Secret/login"] == "pruned"


def test_legacy_discovery_finds_the_preferred_version_and_knows_what_is_down(kube, proxy, kx, monkeypatch):
    monkeypatch.setattr("kapplyx.cluster.transport.ATTEMPTS", 1)
    kx.apply(o.config_map(), o.ingress(), *SET)
    proxy.inject(lambda each: 503 if each.path == "/apis/networking.k8s.io/v1" else legacy(kube, each))
    kx("list", "hpa")
    assert proxy.log[-1].path.startswith("/apis/autoscaling/v2/")
    assert "networking.k8s.io is down" in kx.apply(o.config_map(), *SET, code=3).results[-1]["error"]
    proxy.inject(lambda each: legacy(kube, each))
    assert kx.apply(o.config_map(), *SET).actions["Ingress/web"] == "pruned"
