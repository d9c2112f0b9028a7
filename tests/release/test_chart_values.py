"""A chart's values and notes in the history, and what else a chart is told."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import objects as o
from tests.support.charts import chart, telling

pytestmark = pytest.mark.usefixtures("helm", "kube")

SET = ("--set", "shop")


def told(kube):
    return kube.get(o.config_map("told"))["data"]


@pytest.fixture
def shop(tmp_path):
    template = telling(tag=".Values.tag", size=".Values.size", big=".Values.big")
    return "--chart", chart(tmp_path / "shop", template, values={"tag": 1, "size": "small", "big": 1}), *SET


def test_forgotten_values_are_refused_and_reused_ones_come_back_as_given(kube, kx, shop, tmp_path):
    (file := tmp_path / "values.yaml").write_text("big: 30000000")
    kx.apply(*shop, "--values", file, "--set-value", "tag=20270115")
    first = told(kube)
    assert first == {"tag": "20270115", "size": "small", "big": "3e+07"}
    for command in (kx.diff, kx.apply):
        assert "--reuse-values" in command(*shop, code=2).err
    assert kx.apply(*shop, "--reuse-values").json["revision"] is None
    kx.apply(*shop, "--reuse-values", "--set-value", "size=large")
    assert told(kube) == first | {"size": "large"}
    file.write_text("tag: newer")
    kx.apply(*shop, "--reuse-values", "--values", file)
    assert told(kube) == first | {"size": "large", "tag": "newer"}
    kx("rollback", *SET, "--to", 1)
    shown = kx("show", "values", *SET, "-o", "json")
    assert shown.json == {"big": 30000000, "tag": 20270115}
    assert "--set tag=20270115\n" in shown.err and "big" not in shown.err
    kx.apply(*shop, "--reset-values")
    kx.apply(*shop)
    assert told(kube) == {"tag": "1", "size": "small", "big": "1"}


def test_values_that_change_no_object_are_stored_all_the_same(kx, shop):
    for value in "ab":
        kx.apply(*shop, "--set-value", f"unused={value}")
    assert kx("show", "values", *SET).out == "unused: b\n"


def test_values_that_were_never_stored_are_not_taken_for_none(kx, shop):
    kx.apply(*shop, "--set-value", "size=large", "--history", 0)
    assert "no values to reuse" in kx.apply(*shop, "--reuse-values", code=2).err


def test_a_run_without_history_still_guards_its_values_and_outdates_older_ones(kube, kx, shop):
    kx.apply(*shop, "--set-value", "size=medium")
    kx.apply(*shop, "--set-value", "size=large", "--history", 0)
    assert "kept no history" in kx.apply(*shop, "--history", 0, code=2).err
    assert "no values to reuse" in kx.apply(*shop, "--reuse-values", code=2).err
    kx.apply(*shop, "--set-value", "size=large")
    kx.apply(*shop, "--reuse-values")
    assert told(kube)["size"] == "large"


def test_a_run_with_only_files_does_not_hide_the_values(kx, shop):
    kx.apply(*shop, "--set-value", "size=large")
    kx.apply(o.config_map("extra"), *SET)
    assert "revision 1 was given values" in kx.apply(*shop, code=2).err
    kx.diff(*shop, "--reuse-values", code=0)


def test_shown_values_are_masked_and_then_refused_as_input(kx, shop, tmp_path):
    kx.apply(*shop, "--set-value", "auth.password=planted-value")
    (file := tmp_path / "values.yaml").write_text(kx("show", "values", *SET).out)
    assert "planted" not in file.read_text() and "planted" in kx("show", "values", *SET, "--show-secrets").out
    assert "--show-secrets" in kx.apply(*shop, "--values", file, code=2).err


def test_values_given_with_f_are_pointed_out(kx, shop, tmp_path):
    (file := tmp_path / "values.yaml").write_text("size: large")
    assert "given with --values" in kx.apply(*shop, "-f", file, code=2).err


def test_notes_are_printed_after_a_change_with_secrets_masked(kx, tmp_path):
    folder = chart(
        tmp_path / "shop", o.secret(value="planted-value"), notes="Log in to {{ .Release.Name }}: planted-value"
    )
    first, again = (kx.apply("--chart", folder, *SET) for _ in range(2))
    assert "Log in to shop: ***" in first.err and "Log in" not in again.err
    assert first.json["notes"] == "Log in to shop: ***" and kx("show", "notes", *SET).out == "Log in to shop: ***\n"


def test_the_revision_counts_only_runs_that_change_something_else(kube, kx, tmp_path):
    given = "--chart", chart(tmp_path / "shop", telling(revision=".Release.Revision", a=".Values.a")), *SET
    for value, revision in (("1", 1), ("1", 1), ("2", 2), ("2", 2), ("3", 3)):
        kx.apply(*given, "--set-value", f"a={value}")
        assert told(kube)["revision"] == str(revision) == str(len(kx.history(*SET)))
    kx("rollback", *SET)
    kx.diff(*given, "--set-value", "a=2", code=0)
    kube.patch(o.config_map("told"), {"data": {"a": "drift"}})
    assert kx.apply(*given, "--set-value", "a=2").json["revision"] == int(told(kube)["revision"]) == 5


def test_a_post_renderer_edits_hooks_too_and_may_not_fail(kube, kx, tmp_path):
    hook = o.config_map("hook", {"a": "before"}, annotations={"helm.sh/hook": "pre-install"})
    given = "--chart", chart(tmp_path / "shop", o.config_map(data={"a": "before"}), hook), *SET, "--post-renderer"
    (program := tmp_path / "edit").write_text("#!/bin/sh\nsed s/before/after/")
    program.chmod(0o755)
    for other, says in (("false", "exit code 1"), ("true", "printed nothing"), ("./missing", "cannot run")):
        assert says in kx.apply(*given, other, code=2).err
    kx.apply(*given, program)
    assert kube.get(hook)["data"] == kube.get(o.config_map())["data"] == {"a": "after"}


@pytest.mark.parametrize("edit", ["template", "--set-file", None])
def test_a_plan_covers_what_ends_up_inside_a_random_value(kx, tmp_path, edit):
    def shop(word):
        return chart(tmp_path / "shop", telling(a=f"print `{word}` .Values.text (randAlpha 9)"))

    (text := tmp_path / "text").write_text("reviewed")
    given = "--chart", shop("reviewed"), *SET, f"--helm-arg=--set-file=text={text}"
    kx.diff(*given, "--save-plan", plan := tmp_path / "shop/plan.json")
    if edit == "template":
        saved = plan.read_text()
        shop("unreviewed")
        plan.write_text(saved)
    elif edit:
        text.write_text("unreviewed")
    assert ("the chart differs" in kx.apply(*given, "--plan", plan, code=3 if edit else 0).err) == bool(edit)


@pytest.mark.parametrize("status", [429, 503])
def test_a_lookup_is_retried_and_then_no_fault_of_the_input(proxy, kx, tmp_path, monkeypatch, status):
    monkeypatch.setattr("kapplyx.cluster.transport.THROTTLED_FOR", 2)
    given = "--chart", chart(tmp_path / "shop", telling(a="len (lookup `v1` `Secret` .Release.Namespace `x`)")), *SET
    proxy.once(lambda each: each.path.endswith("/secrets/x"), status)
    kx.apply(*given)
    proxy.always(lambda each: each.path.endswith("/secrets/x"), status)
    assert "a lookup of the chart failed" in kx.apply(*given, code=4).err


def test_a_chart_of_a_repository_is_fetched_once(kube, kx, helm, shop, tmp_path):
    helm("package", shop[1], "-d", folder := tmp_path / "repository")
    helm("repo", "index", folder)
    fetched = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            fetched.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        ran = kx.diff("--chart", "shop", f"--helm-arg=--repo=http://127.0.0.1:{server.server_port}", *SET)
        server.shutdown()
    assert ran.actions == {"ConfigMap/told": "created"} and fetched.count("/shop-1.0.0.tgz") == 1


def test_a_missing_dependency_is_fetched_on_request(kx, tmp_path):
    chart(tmp_path / "part", o.config_map())
    folder = chart(
        tmp_path / "shop", dependencies=[{"name": "part", "version": "1.0.0", "repository": "file://../part"}]
    )
    assert "missing in charts/" in kx.diff("--chart", folder, *SET, code=2).err
    assert json.dumps(kx.diff("--chart", folder, *SET, "--helm-arg=--dependency-update").actions).count("created") == 1
