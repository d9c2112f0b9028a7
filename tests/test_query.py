import pytest

from kapplyx import load_manifests
from tests.support import objects as o
from tests.support.kube import eventually


@pytest.fixture
def shop(kube):
    for name, labels in {"a": {"app": "shop", "team": "x"}, "b": {"app": "shop"}, "c": {"team": "x"}}.items():
        kube.create(o.config_map(name, labels=labels))
    kube.create(o.labelled(o.service(), app="shop"))


def test_flags_are_anded_into_one_parameter(shop, proxy, kx):
    ran = kx(
        "list", "cm", "--has-label", "team", "--match-label", "app=shop", "--no-label", "z", "-l=q!=1", "-o", "name"
    )
    assert ran.out == "configmap/a\n"
    assert proxy.log[-1].query["labelSelector"] == "app=shop,q!=1,team,!z"


@pytest.mark.parametrize(
    "kind", ["deploy", "Deployment", "deployments", "deployment.apps", "deployments.v1.apps", "all"]
)
def test_kind_spellings(kube, kx, kind):
    kube.create(o.labelled(o.deployment(), only="this"))
    assert kx("list", kind, "-l", "only", "-o", "name").out == "deployment.apps/web\n"


def test_an_unknown_kind_is_bad_usage(kube, kx):
    assert "did you mean deployments?" in kx("list", "deploymnets", code=2).err


@pytest.mark.parametrize(
    "flags",
    [["cm"], ["cm,svc"], ["svc", "-o", "wide"], ["cm", "--show-labels", "-L", "team"], ["cm,svc", "-o", "name"]],
)
def test_output_is_kubectls(shop, kube, kx, flags):
    def words(text):
        return [[word for word in line.split() if not word.rstrip("s").isdigit()] for line in text.splitlines()]

    assert words(kx("list", *flags, "-l", "app").out) == words(kube.kubectl("get", *flags, "-l", "app"))


def test_all_namespaces_and_field_selector(shop, kx, unique):
    ran = kx(
        "list", "cm", "-A", "--field-selector", f"metadata.namespace={unique}", "--field-selector", "metadata.name=b"
    )
    assert [line.split()[:2] for line in ran.out.splitlines()] == [["NAMESPACE", "NAME"], [unique, "b"]]
    kx("list", "cm", "--field-selector", "nonsense=1", code=2)


def test_no_kind_means_all_but_events(shop, kube, kx, unique):
    kube.create(o.make("v1", "Event", "e", {"app": "shop"}, involvedObject={"namespace": unique}))
    names = kx("list", "-l", "app=shop", "-o", "name").out.split()
    assert {"configmap/a", "configmap/b", "service/web"} <= set(names)
    assert not [name for name in names if name.startswith("event")]


def test_forbidden_kinds_are_a_note_unless_asked_for(shop, kube, kx):
    kube.grant("reader", ["list"], ["configmaps"])
    ran = kx("list", "-l", "app", "-o", "name", "--as", "reader")
    assert ran.out.split() == ["configmap/a", "configmap/b"]
    assert "Not listed (forbidden):" in ran.err and "secrets" in ran.err
    assert "cannot list secrets" in kx("list", "cm,secrets", "--as", "reader", code=3).err


@pytest.mark.own_plane
def test_a_dead_api_is_a_note_and_does_not_stop_apply(kube, kx, unique):
    spec = {"group": "dead.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec |= {"service": {"namespace": unique, "name": "nothing"}, "insecureSkipTLSVerify": True}
    kube.create(o.make("apiregistration.k8s.io/v1", "APIService", "v1.dead.example.com", spec=spec))
    eventually(lambda: "Not listed (the API is down): dead.example.com/v1" in kx("list", "-l", "a").err)
    kx.apply(o.config_map())


def test_results_are_paged(shop, proxy, kx, monkeypatch):
    monkeypatch.setattr("kapplyx.cluster.client.PAGE", 1)
    assert len(kx("list", "cm", "-l", "app").out.splitlines()) == 3
    assert len([each for each in proxy.log if "continue" in each.query]) >= 1


def test_nothing_found(kube, kx):
    assert kx("list", "deploy").out == ""
    kx("list", "deploy", "--fail-if-empty", code=1)
    assert kx("list", "deploy", "-o", "json").json["items"] == []


def test_yaml_output_reads_back_the_same(kube, kx):
    data = {
        "a": "yes",
        "b": "0644",
        "c": "1e3",
        "on": "x\n  y\n",
        "e": "\x1b[31m",
        "f": "",
        "g": "=",
        "h": "1_000",
        "i": " a\n",
    }
    kube.create(o.config_map(data=data, labels={"only": "this"}))
    file = kx.folder / "listed.yaml"
    file.write_text(kx("list", "cm", "-l", "only", "-o", "yaml").out)
    assert "\x1b" not in file.read_text()
    assert [each.body["data"] for each in load_manifests(file)] == [data]
    assert kx.apply("-f", file).result["action"] == "unchanged"
