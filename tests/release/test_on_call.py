"""What somebody with only a kubeconfig can ask and do."""

import re
import shlex

import pytest

from tests.support import objects as o
from tests.support.running import ROOT

SET = ("--set", "shop")
WEB = o.deployment()


def version(number):
    web = o.deployment(image=f"app:{number}", spec={"replicas": 0})
    return web, o.config_map(data={"a": str(number)}), o.secret(value=f"password-{number}")


def image(kube):
    return kube.get(WEB)["spec"]["template"]["spec"]["containers"][0]["image"]


@pytest.fixture
def released(proxy, kx):
    kx.apply(*version(1), o.config_map("old"), *SET)
    kx.apply(*version(2), o.config_map("new"), *SET, "--note", "second")
    proxy.log.clear()


def test_sets_takes_one_list_and_outlives_a_damaged_record(kube, proxy, kx, released):
    kx.apply(o.config_map("x"), "--set", "broken")
    kube.patch(o.config_map("kapplyx.set.broken"), {"data": {"history": "{"}})
    kube.create(o.config_map("kapplyx.set.fake", labels={"applyset.kubernetes.io/id": "x"}))
    proxy.log.clear()
    ran = kx("sets", "-o", "json")
    assert [(each["name"], (each["revision"] or {}).get("note")) for each in ran.json["sets"]] == [
        ("broken", None),
        ("shop", "second"),
    ]
    assert len(proxy.log) == 1 and "is damaged" in ran.err
    assert re.search(rf"^{kube.namespace} +shop +2 +succeeded +\d+s .*second$", kx("sets", "-A").out, re.MULTILINE)


def test_show_is_masked_beyond_use_unless_asked(kube, proxy, kx, released, tmp_path):
    file = tmp_path / "shown.yaml"
    for output in ("yaml", "json"):
        file.write_text(shown := kx("show", *SET, "--revision", 1, "-o", output).out)
        assert "app:1" in shown and "password-" not in shown and "stringData" not in shown
        assert kx("apply", "-f", file, *SET, "--atomic", code=None).code in (2, 3)
    file.write_text(kx("show", *SET, "--show-secrets").out)
    kx.diff("-f", file, *SET, code=0)
    assert not proxy.writes()


def test_a_misspelt_field_of_a_stored_secret_is_masked(kx, released):
    kx.apply(*version(3)[:2], o.make("v1", "Secret", "typo", stringdata={"a": "hidden"}), *SET, code=3)
    for said in (kx("show", *SET, "--revision", 3).out, kx("diff", *SET, "--from", -1, code=1).out):
        assert "stringdata" in said and "hidden" not in said and "app:1" not in said


def test_two_revisions_are_compared(proxy, kx, released):
    ran = kx.diff(*SET, "--from", 1)
    replaced = dict.fromkeys(("Deployment/web", "ConfigMap/settings", "Secret/login"), "replaced")
    assert ran.actions == replaced | {"ConfigMap/new": "created", "ConfigMap/old": "pruned"}
    assert "does not show that it was pruned" in ran.err and "cGFzc3dvcmQ" not in ran.out
    assert '"app:2" -> "app:1"' in kx("diff", *SET, "--from", 2, "--to", 1, code=1).out
    kx.diff(*SET, "--from", 2, code=0)
    assert not proxy.writes()


def test_drift_names_who_and_when(kube, proxy, kx, released, tmp_path):
    kx.diff(*SET, code=0)
    kube.patch(WEB, {"metadata": {"labels": {"hot": "fix"}}}, by="kubectl-label")
    containers = [{"name": "debug", "image": "x"}, {"name": "app", "image": "app:9"}]
    kube.patch(WEB, {"spec": {"template": {"spec": {"containers": containers}}}}, by="kubectl-edit", strategic=True)
    for flags in ((), ("--read-only",)):
        changes = [each for result in kx.diff(*SET, *flags).results for each in result["changes"]]
        assert sorted(each["manager"] for each in changes) == ["kubectl-edit", "kubectl-edit", "kubectl-label"]
    said = f"written by kubectl-label at {next(each['time'] for each in changes if 'hot' in each['path'])}"
    assert (
        said in kx("diff", *SET, "--report", tmp_path / "a.md", code=1).out and said in (tmp_path / "a.md").read_text()
    )
    assert not proxy.writes()
    assert f"removed metadata.labels.hot, {said}" in kx("apply", *version(2), *SET).err


def test_a_revision_that_cannot_be_had_says_what_would_do(kube, kx, released):
    kube.grant("viewer", ["get", "list"], ["configmaps"])
    for command in (("show",), ("diff",), ("diff", "--from", 1), ("rollback",)):
        assert "right to get Secrets" in kx(*command, *SET, "--as", "viewer", code=3).err
    assert "the set has 1, 2" in kx("show", *SET, "--revision", 7, code=2).err
    kube.delete(o.secret(kube.list(o.secret(), labelSelector="kapplyx/history")[0]["metadata"]["name"]))
    assert "stored input: 2" in kx("diff", *SET, "--from", 1, code=3).err
    for flags in (("--to", 2), ("--from", 1, WEB), ("-l", "a=b")):
        kx("diff", *SET, *flags, code=2)


def test_one_object_goes_back_and_the_whole_can_follow(kube, proxy, kx, released):
    kube.patch(o.config_map(), {"data": {"a": "by hand"}}, by="kubectl-edit")
    for word in ("cm/new", "cm/nothing", "nokind/web", "1"):
        kx("rollback", *SET, word, code=2)
    assert kx("rollback", *SET, "deploy/web", "-o", "json").actions == {"Deployment/web": "replaced"}
    assert (image(kube), kube.get(o.config_map())["data"]) == ("app:1", {"a": "by hand"})
    assert kx.diff(*SET, "--from", 2).json["summary"] == {"replaced": 1, "unchanged": 3}
    assert kx.history(*SET)[-1]["note"] == "rollback of deploy/web to 1"
    for word in ("secret/login", "deploy/web"):
        assert "to revision 1 " in kx("rollback", *SET, word).err
    kx("rollback", *SET, "--to", 2)
    assert image(kube) == "app:2" and kube.get(o.config_map("old")) and kube.get(o.config_map("new"))
    assert not any(each.method == "DELETE" for each in proxy.log)


def test_a_rollback_of_one_object_does_not_make_a_failed_release_good(kube, proxy, kx):
    def given(number):
        hooks = {"post-upgrade": "after", "pre-rollback": "back"}
        made = (
            o.config_map(name, {"v": str(number)}, annotations={"helm.sh/hook": each}) for each, name in hooks.items()
        )
        return *version(number), *made, *SET

    kx.apply(*given(1))
    proxy.once(lambda each: each.is_write and each.path.endswith("/login"), 403)
    kx.apply(*given(2), code=3)
    kx("rollback", *SET, "deploy/web", "--hooks")
    assert kube.get(o.config_map("back"))["data"] == {"v": "1"}
    assert "Revision 1 " in kx("show", *SET).err
    assert kube.get(o.config_map("kapplyx.set.shop"))["data"]["unfinished-hooks"] == "upgrade"


def test_one_object_does_not_go_back_to_what_has_been_pruned(kube, kx):
    for name in ("first", "second"):
        web = o.deployment(container={"envFrom": [{"configMapRef": {"name": name}}]})
        kx.apply(web, o.config_map(name), *SET, "--prune")
    assert "would need configmap/first" in kx("rollback", *SET, "deploy/web", code=2).err
    assert kx("rollback", *SET, "deploy/web", "cm/first", "-o", "json").json["summary"] == {"created": 1, "replaced": 1}


def test_a_set_is_renamed_by_letting_go_of_it(kube, proxy, kx, released):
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


def test_the_guide(kube, kx, released):
    guide = (ROOT / "docs/guides/when-you-are-paged.md").read_text()
    commands = re.findall(r"^kapplyx (.*?) *(?:#.*)?$", guide.replace("-n shop", f"-n {kube.namespace}"), re.MULTILINE)
    codes = [kx(*shlex.split(each), code=None).code for each in commands]
    assert codes == [0, 0, 0, 1, 0, 0, 0, 0, 0] and image(kube) == "app:1" and len(guide.splitlines()) <= 40
