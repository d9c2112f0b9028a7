"""What the sets of one run know of each other."""

import json
import os
import shutil
import threading

import pytest

from kapplyx.core import programs
from tests.support import objects as o
from tests.support.charts import chart, telling
from tests.support.kube import eventually
from tests.support.projects import PROD, actions, gate, of_set, statuses

ONE, TWO, MOVES = (o.config_map(name) for name in ("one", "two", "moves"))
READER = o.deployment(spec={"replicas": 0}, container={"envFrom": [{"secretRef": {"name": "login"}}]})
LOOKUP = '(lookup "v1" "ConfigMap" .Release.Namespace "one")'


def test_a_rehearsal_knows_the_namespaces_kinds_and_secrets_that_needs_bring(kube, kx, project, unique):
    new = f"{unique}-new"
    base = [o.namespace(new), o.crd(unique), o.secret(namespace=new)]
    app = {"objects": [o.widget(unique), o.edited(READER, {"spec": {"replicas": 1}})], "namespace": new}
    project(None, {"preflight": "fail"}, base=base, app=app)
    assert "The set base defines Widget" in kx.diff(*PROD, code=3).err
    project(None, {"preflight": "fail"}, base=base, app={**app, "needs": "base"})
    created = {"Widget/one": "created", "Deployment/web": "created"}
    assert actions(kx.diff(*PROD, "--read-only"), "app") == actions(kx.diff(*PROD), "app") == created
    assert actions(kx.apply(*PROD), "app") == created


@pytest.mark.parametrize("needs", [{"one": "two"}, {"two": "one"}, {}])
def test_an_object_moves_and_keeps_its_uid(kube, kx, project, needs):
    project(one=[ONE, MOVES], two=[TWO])
    kx.apply(*PROD)
    uid = kube.get(MOVES)["metadata"]["uid"]
    project(one={"objects": [ONE], "needs": needs.get("one")}, two={"objects": [TWO, MOVES], "needs": needs.get("two")})
    assert "one: warning: configmap/moves: not deleted, because it moves" in kx.diff(*PROD, "--save-plan", "p").err
    kx.apply(*PROD, "--plan", "p")
    assert kube.get(MOVES)["metadata"]["uid"] == uid and kx.diff(*PROD, code=0).json["summary"] == {"unchanged": 3}


def test_only_identical_namespaces_and_crds_may_be_in_two_sets(kube, kx, project, unique):
    project(one=[ONE, MOVES], two=[MOVES])
    assert "two.yaml:2: configmap/moves is in the sets two and one (one.yaml:4)" in kx("apply", *PROD, code=2).err
    shared = o.namespace(f"{unique}-shared")
    project(one=[shared], two=[o.labelled(shared, a="1")])
    assert "alike" in kx("apply", *PROD, code=2).err
    for each in (shared, o.labelled(shared, a="1")):
        project(one=[each], two=[each])
        kx.diff(*PROD, "--save-plan", "p")
        kx.apply(*PROD, "--plan", "p")
        assert "warning" not in kx.diff(*PROD, code=0).err


def test_what_a_sibling_needs_is_not_pruned(kube, kx, project):
    project(base=[ONE, o.secret()], app=[READER])
    kx.apply(*PROD)
    project(base=[ONE], app=[READER])
    assert "the set app needs it" in kx.apply(*PROD).err and kube.get(o.secret())


def test_a_namespace_for_several_sets_is_created_once_and_outlasts_an_undo(kube, kx, project, unique):
    home = {"namespace": f"{unique}-new", "create-namespace": True}
    project(None, home, bad={"objects": [gate()], "atomic": True, "timeout": "2s"}, good=[ONE])
    assert kx.diff(*PROD, "--save-plan", "p").json["summary"] == {"created": 3}
    ran = kx.apply(*PROD, "--plan", "p", code=3)
    assert statuses(ran) == {"bad": "failed", "good": "succeeded"} and of_set(ran, "bad")["rollback"] == "complete"


def test_no_set_shows_the_secret_of_another(kx, project):
    project(db=[o.secret(value="hunter2-hunter2")], app=[o.config_map(data={"url": "db://hunter2-hunter2@db"})])
    ran = kx("diff", *PROD, "--report", "r.md", "--save-plan", "p", code=1)
    texts = [ran.out, ran.err, (kx.folder / "r.md").read_text(), (kx.folder / "p").read_text()]
    assert "db://***@db" in ran.out and not any("hunter2" in each for each in texts)


def test_a_webhook_that_a_need_has_yet_to_start_refuses_no_rehearsal(kube, kx, project, unique):
    rules = [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["services"]}]
    hook = o.webhook(unique)
    hook["webhooks"][0] |= {"rules": rules, "objectSelector": {"matchLabels": {"test": unique}}}
    project(base=[hook], app={"objects": [o.labelled(o.service(), test=unique)], "needs": "base"})
    kx.apply(*PROD, "--set", "base")
    assert "not checked by the server" in eventually(lambda: (err := kx.diff(*PROD).err).count("warning") and err)


@pytest.mark.usefixtures("helm")
def test_a_chart_that_cannot_be_rendered_before_its_needs_is_not_yet_known(kube, kx, project):
    chart(kx.folder / "chart", telling(a=f'{LOOKUP} | dig "data" "a" "" | required "no settings"'))
    for needs, base, code in (([], ONE, 2), ("base", TWO, 2), ("base", o.job(), 1)):
        project(base=[base], app={"chart": "./chart", "needs": needs})
        assert "no settings" in kx("diff", *PROD, code=code).err
    project(base=[ONE], app={"chart": "./chart", "needs": "base"})
    assert of_set(kx.diff(*PROD, "--save-plan", "p"), "app")["knownAtApply"]
    assert "values differ" in kx.apply(*PROD, "--plan", "p", "--set-value", "unreviewed=1", code=3).err
    assert not kube.get(ONE)
    kx.apply(*PROD, "--plan", "p")
    assert kube.get(o.config_map("told"))["data"] == {"a": "1"}


@pytest.mark.usefixtures("helm")
def test_a_chart_is_rendered_again_only_if_what_it_looks_up_has_changed(kube, kx, project, monkeypatch):
    counted = kx.folder / "bin/helm"
    counted.parent.mkdir()
    counted.write_text(f'#!/bin/sh\necho >> {kx.folder}/renders\nexec {shutil.which("helm")} "$@"')
    counted.chmod(0o755)
    monkeypatch.setenv("PATH", str(counted.parent), prepend=os.pathsep)
    chart(kx.folder / "chart", telling(a=f'{LOOKUP} | dig "data" "a" "none"'))
    for value, others, renders in (("1", [], 2), ("2", [], 2), ("2", [TWO], 1)):
        project(base=[o.config_map("one", {"a": value}), *others], app={"chart": "./chart", "needs": "base"})
        (kx.folder / "renders").write_text("")
        kx.apply(*PROD)
        assert kube.get(o.config_map("told"))["data"] == {"a": value}
        assert len((kx.folder / "renders").read_text()) == renders


@pytest.mark.usefixtures("helm")
def test_no_more_helm_processes_run_at_once_than_there_are_cores(kx, project, unique, monkeypatch):
    counted, log = kx.folder / "bin/helm", kx.folder / "log"
    counted.parent.mkdir()
    counted.write_text(f'#!/bin/sh\nprintf + >> {log}\n{shutil.which("helm")} "$@" && printf - >> {log}')
    counted.chmod(0o755)
    monkeypatch.setenv("PATH", str(counted.parent), prepend=os.pathsep)
    monkeypatch.setattr(programs, "_free_cores", threading.Semaphore(1))
    chart(kx.folder / "chart", telling("'{{ .Release.Name }}'", a="1"), crds=[o.crd(unique)])
    project(None, {"chart": "./chart"}, one={}, two={})
    kx.apply(*PROD, "--dry-run", "--timeout", "30s")
    assert log.read_text() == "+-" * 4


def test_a_picked_set_prunes_nothing_that_an_unpicked_one_wants(kube, kx, project):
    stale = o.config_map("stale")
    project(base=[ONE, MOVES, o.secret(), stale], app=[TWO])
    kx.apply(*PROD)
    project(base=[ONE], app=[TWO, MOVES, READER], broken={"filename": "missing.yaml"})
    kx.diff(*PROD, "--set", "base", "--read-only", "--save-plan", "p")
    said = kx.apply(*PROD, "--set", "base", "--plan", "p").err
    assert "it moves to the set app" in said and "the set app needs it" in said
    assert said.count("cannot tell whether the set broken wants") == 1
    assert kube.get(MOVES) and kube.get(o.secret()) and not kube.get(stale)


def test_what_a_sibling_still_runs_with_outlasts_its_failed_update(kube, kx, project):
    project(base=[ONE, o.secret()], app={"objects": [READER], "needs": "base"})
    kx.apply(*PROD)
    app = {"objects": [o.deployment(spec={"replicas": 0})], "needs": "base"}
    project(base=[ONE], app={**app, "objects": [*app["objects"], gate()], "atomic": True, "timeout": "1s"})
    assert "the set app still runs with it" in kx.apply(*PROD, code=3).err and kube.get(o.secret())
    project(base=[ONE], app=app)
    kx.apply(*PROD)
    assert actions(kx.apply(*PROD), "base")["Secret/login"] == "pruned"


@pytest.mark.usefixtures("helm")
def test_a_password_that_a_chart_looks_up_is_masked_without_its_owner_too(kube, kx, project):
    kube.create(o.secret(value="hunter2-hunter2"))
    kube.create(o.secret("other", value="hunter3-hunter3"))
    one = '(lookup "v1" "Secret" .Release.Namespace "login").data | values | first | b64dec'
    listed = '{{ range (lookup "v1" "Secret" .Release.Namespace "").items }}{{ if eq .metadata.name "other" }}'
    notes = listed + "{{ .data | values | first | b64dec }}{{ end }}{{ end }} is the password"
    chart(kx.folder / "chart", telling(a=one), notes=notes)
    project(app={"chart": "./chart"})
    commands = (["apply", "--diff"], ["show"], ["show", "notes"])
    for ran in (kx(*command, *PROD, "--set", "app") for command in commands):
        assert "***" in ran.out and "hunter" not in ran.out + ran.err


def test_two_sets_share_a_hook_only_if_one_needs_the_other(kx, project):
    hook = o.config_map("moves", annotations={"helm.sh/hook": "pre-install"})
    for two, code in (([hook], 2), ({"objects": [MOVES], "needs": "one"}, 2), ({"objects": [hook], "needs": "one"}, 1)):
        project(one=[ONE, hook], two=two)
        assert ("the hook configmap/moves of the set" in kx("diff", *PROD, code=code).err) == (code == 2)


def test_a_set_may_have_nothing_but_the_defaults(kx, project):
    project(None, {"filename": "one.yaml"}, one=[ONE])
    file = kx.folder / "kapplyx.yaml"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"sets": {"one": None}}))
    assert actions(kx.diff(*PROD), "one") == {"ConfigMap/one": "created"}


def test_a_rollback_leaves_what_a_sibling_runs_with(kube, kx, project):
    for base, app in (([ONE], [TWO]), ([ONE, MOVES, o.secret()], [READER])):
        project(base=base, app=app)
        kx.apply(*PROD)
    assert "the set app still runs with it" in kx("rollback", *PROD, "--set", "base").err
    assert kube.get(o.secret()) and not kube.get(MOVES)
