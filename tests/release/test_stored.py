"""`sets`, `show` and `diff --set`, which answer from what is stored and need no files."""

import re

import pytest

from tests.support import objects as o
from tests.support.shop import SET, WEB, version


def test_sets_takes_one_list_and_outlives_a_damaged_record(kube, proxy, kx, two_revisions):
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


def test_show_is_masked_beyond_use_unless_asked(kube, proxy, kx, two_revisions, tmp_path):
    file = tmp_path / "shown.yaml"
    for output in ("yaml", "json"):
        file.write_text(shown := kx("show", *SET, "--revision", 1, "-o", output).out)
        assert "app:1" in shown and "password-" not in shown and "stringData" not in shown
        assert kx("apply", "-f", file, *SET, code=2).err.count("--show-secrets") == 1
    file.write_text(kx("show", *SET, "--show-secrets").out)
    kx.diff("-f", file, *SET, code=0)
    assert not proxy.writes()


def test_a_misspelt_field_of_a_stored_secret_is_masked(kx, two_revisions):
    kx.apply(*version(3)[:2], o.make("v1", "Secret", "typo", stringdata={"a": "hidden"}), *SET, code=3)
    for said in (kx("show", *SET, "--revision", 3).out, kx("diff", *SET, "--from", -1, code=1).out):
        assert "stringdata" in said and "hidden" not in said and "app:1" not in said


def test_two_revisions_are_compared(proxy, kx, two_revisions):
    ran = kx.diff(*SET, "--from", 1)
    replaced = dict.fromkeys(("Deployment/web", "ConfigMap/settings", "Secret/login"), "replaced")
    assert ran.actions == replaced | {"ConfigMap/new": "created", "ConfigMap/old": "pruned"}
    assert "does not show that it was pruned" in ran.err and "cGFzc3dvcmQ" not in ran.out
    assert '"app:2" -> "app:1"' in kx("diff", *SET, "--from", 2, "--to", 1, code=1).out
    kx.diff(*SET, "--from", 2, code=0)
    assert not proxy.writes()


def test_drift_names_who_and_when(kube, proxy, kx, two_revisions, tmp_path):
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


def test_a_revision_that_cannot_be_had_says_what_would_do(kube, kx, two_revisions):
    kube.grant("viewer", ["get", "list"], ["configmaps"])
    for command in (("show",), ("diff",), ("diff", "--from", 1), ("rollback",)):
        assert "right to get Secrets" in kx(*command, *SET, "--as", "viewer", code=3).err
    assert "the set has 1, 2" in kx("show", *SET, "--revision", 7, code=2).err
    kube.delete(o.secret(kube.list(o.secret(), labelSelector="kapplyx/history")[0]["metadata"]["name"]))
    assert "stored input: 2" in kx("diff", *SET, "--from", 1, code=3).err
    for flags in (("--to", 2), ("--from", 1, WEB), ("-l", "a=b")):
        kx("diff", *SET, *flags, code=2)


@pytest.mark.parametrize("console", ["Mozilla", "k9s"])
def test_an_edit_in_a_console_is_drift_but_a_restart_is_not(kube, kx, console):
    given = o.config_map(), o.deployment(), "--set", "shop"
    kx.apply(*given)
    restarted = {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "2025-01-01T00:00:00Z"}}}
    kube.patch(o.deployment(), {"spec": {"template": restarted}}, by=console)
    kx.diff("--set", "shop", code=0)
    kube.patch(o.config_map(), {"data": {"debug": "true"}}, by=console)
    assert [change["manager"] for each in kx.diff("--set", "shop").results for change in each["changes"]] == [console]
    kx.apply(*given)
    assert "debug" not in kube.get(o.config_map())["data"]
