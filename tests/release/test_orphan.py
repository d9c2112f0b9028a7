"""`delete --orphan`, which ends a set and leaves its objects."""

from tests.support import objects as o
from tests.support.running import ROOT
from tests.support.shop import SET, WEB, image, version


def test_a_set_is_renamed_by_letting_go_of_it(kube, proxy, kx, two_revisions):
    before = kube.get(WEB)
    assert kx.delete(*SET, "--orphan", "--dry-run").json["summary"] == {"replaced": 5} and not proxy.writes()
    proxy.once(lambda each: each.is_write and each.path.endswith("/web"), 403)
    kx.delete(*SET, "--orphan", code=3)
    assert kx.delete(*SET, "--orphan").actions == {"Deployment/web": "replaced"}
    assert all("/kapplyx." in each.path for each in proxy.log if each.method == "DELETE")
    assert [each["metadata"]["name"] for each in kube.list(o.secret())] == ["login"] and kx("sets").out == ""
    kx.apply(*version(2), "--set", "store")
    assert all(kube.get(WEB)["metadata"][key] == before["metadata"][key] for key in ("uid", "generation"))


def test_the_way_back_to_helm(kube, kx, helm):
    chart = ROOT / "fixtures" / "chart"
    kx.apply("--chart", chart, *SET)
    before = kube.get(o.secret())["data"], kube.get(WEB)["spec"]
    kx.delete(*SET, "--orphan")
    upgrade = "upgrade", "--install", "shop", chart, "--take-ownership"
    helm(*upgrade)
    assert (kube.get(o.secret())["data"], kube.get(WEB)["spec"]) == before
    helm(*upgrade, "--set", "image=app:2", *["--force-conflicts"] * helm("version", "--short").startswith("v4"))
    assert image(kube) == "app:2"
