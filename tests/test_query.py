import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from kapplyx import load_manifests
from kapplyx.cluster import client
from kapplyx.core.model import PART_OF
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


NAME = "custom-columns=NAME:.metadata.name"
LIKE_KUBECTL = [
    "cm b10 a",
    "cm/a svc/web cm/b9",
    "cm,svc web --no-headers",
    "cm -l app -L team,x --no-headers",
    "cm,svc -l app -L team",
    "svc web -o wide --show-labels",
    "cm -l app --sort-by .data.size",
    "cm -l app --sort-by {.metadata.labels.team} -o name",
    f"cm,svc -l app --sort-by metadata.name -o {NAME},K:kind",
    rf"svc web -o {NAME},p:.spec.ports[*].port,:.spec.ports[0],L:.metadata.labels.a\.b/c,X:.no,S:.status",
    "cm -l app --no-headers -o custom-columns=LONG-HEADER:.immutable,M:.metadata.managedFields[*].manager",
    f"cm -l nothing -o {NAME}",
    "cm a -o json",
    "cm a b9 -o json",
]


def test_output_is_kubectls_byte_for_byte(kube, kx):
    kube.create(o.config_map("a", {"size": "1Gi", "text": "<é> & ü"}, labels={"app": "x", "team": "z"}))
    kube.create(o.config_map("b9", {"size": "20Mi"}, labels={"app": "x"}, immutable=True))
    kube.create(o.config_map("b10", {"size": "3"}, labels={"app": "x"}))
    kube.create(o.config_map("web", {"size": "100k"}, labels={"app": "x", "team": "y"}))
    ports = [{"name": "a", "port": 80}, {"name": "b", "port": 443}]
    kube.create(o.labelled(o.service(ports=ports), **{"app": "x", "a.b/c": "d"}))

    def ageless(text):
        """Ages move between two calls. Up to 99s, one fills the same six characters or ends the line."""
        return re.sub(r"(?<=   )(\ds    ?|\d\ds   )", "age   ", re.sub(r"(?m)(?<=   )\d+s$", "age", text))

    with ThreadPoolExecutor(2) as pool:
        theirs = pool.map(lambda line: kube.kubectl("get", *line.split()), [*LIKE_KUBECTL, "svc/web -o yaml"])
        for line in LIKE_KUBECTL:
            assert ageless(kx("list", *line.split()).out) == ageless(next(theirs)), line
        assert kx("list", "svc/web", "-o", "yaml").out.replace("'", '"') == next(theirs)


def test_a_name_needs_only_get_and_labels_still_narrow(shop, kube, kx):
    kube.grant("getter", ["get"], ["configmaps"])
    for form in ("name", "table", NAME):
        ran = kx(
            "list", "cm", "a", "b", "c", "-l", "app", "--has-label=team", "--as=getter", "--no-headers", "-o", form
        )
        assert [line.split()[0].removeprefix("configmap/") for line in ran.out.splitlines()] == ["a"]
    assert kx("list", "cm/b", "-l", "team", "-o", "json", "--fail-if-empty", code=1).out == ""
    ran = kx("list", "cm", "gone", "a?b#c", "a", "-o", "name", code=3)
    assert ran.out == "configmap/a\n" and '"gone" not found' in ran.err and '"a?b#c" not found' in ran.err
    assert "one namespace" in kx("list", "cm", "a", "-A", code=2).err


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["cm", ""], "blank"),
        (["cm/"], "blank"),
        (["cm", ".."], "not an object's name"),
        (["cm", "svc/a"], "either"),
        (["cm/a/status"], "either"),
        (["cm", "a", "--field-selector", "a=b"], "takes no names"),
        (["-o", "custom-columns"], "HEADER:PATH"),
        (["-o", NAME, "--show-labels"], "takes no --show-labels"),
        (["--sort-by", ".a[?(@.b)]"], "cannot read the path"),
        (["--set", "A,b"], "not a set name"),
    ],
)
def test_bad_usage_needs_no_cluster(kx, args, says):
    assert says in kx("list", *args, code=2).err


def test_secrets_are_masked_in_columns_and_their_order_tells_nothing(kube, kx):
    for name, value in {"a": "33333333", "b": "11111111", "c": "22222222"}.items():
        kube.create(o.secret(name, value))
    listing = ["list", "secrets", "--no-headers", "--sort-by", ".data.password"]
    assert kx(*listing, "-o", f"{NAME},P:.data.password,D:.data").out.splitlines() == [
        f"{name}     ***   map[password:***]" for name in "abc"
    ]
    for form in ("table", "name"):
        for more, expected in (([], "abc"), (["--show-secrets"], "bca")):
            assert "".join(line.split()[0][-1] for line in kx(*listing, "-o", form, *more).out.splitlines()) == expected
    assert "no object has .typo" in kx("list", "secrets", "--sort-by", ".typo").err


def test_a_sets_members(kube, kx, unique):
    away = f"{unique}-away"
    members = o.config_map("a", labels={"team": "x"}), o.config_map("b", namespace=away), o.namespace(away), o.secret()
    kx.apply(*members, "--set", "shop")
    labels = kube.get(members[0])["metadata"]["labels"]
    kube.create(o.config_map("copy", labels=labels))

    def names(*args):
        return kx("list", "--set", "shop", "-o", "name", *args).out.split()

    assert names() == ["configmap/a", "configmap/b", f"namespace/{away}", "secret/login"]
    assert names("secrets") == ["secret/login"]
    assert names("-l", "team") == names("cm", "a", "copy") == ["configmap/a"]
    rows = [line.split()[:2] for line in kx("list", "cm", "--set", "shop").out.splitlines()]
    assert rows == [["NAMESPACE", "NAME"], [unique, "a"], [away, "b"]]
    assert kx("list", "--set", "shop", "-l", "team", "--print-selector").out == f"{PART_OF}={labels[PART_OF]},team\n"
    assert "there is no set other" in kx("list", "--set", "other", code=3).err


@pytest.mark.parametrize("output", [("-o", "name"), ("--no-headers",)], ids=["objects", "a table"])
def test_a_list_whose_pages_expire_starts_again(shop, kube, proxy, kx, monkeypatch, output):
    def expire():
        kube.delete(o.config_map("a"))
        return 410

    monkeypatch.setattr(client, "PAGE", 1)
    proxy.once(
        lambda each: "continue" in each.query and len(proxy.log) > 1 and "continue" in proxy.log[-2].query, expire
    )
    names = [line.split()[0].rpartition("/")[2] for line in kx("list", "cm", *output).out.splitlines()]
    assert [name for name in names if len(name) == 1] == ["b", "c"]
