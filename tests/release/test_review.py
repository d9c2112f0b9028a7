"""Saved plans."""

import base64
import hashlib
import json
import re
import shlex

import pytest

from tests.support import objects as o

SET = ("--set", "shop", "--prune")
REQUIRED = "kind version server namespace namespace_uid set read_only salt input secrets intents unread"


def release(image):
    return o.config_map(), o.secret(value=f"password-{image}"), o.deployment(image=image, spec={"replicas": 0})


@pytest.fixture
def plan(kube, kx):
    kx.apply(*release("app:1"), o.service(), *SET)
    kx.diff(*release("app:2"), *SET, "--save-plan", file := kx.folder / "plan.json")
    return file


def test_routine_work_of_controllers_does_not_make_it_stale_and_applying_it_does(kube, kx, plan):
    kube.patch(o.deployment(), {"metadata": {"annotations": {"example.com/seen": "yes"}}})
    kube.patch(o.deployment(), {"spec": {"replicas": 1}}, by="autoscaler", sub="scale")
    ran = kx.apply(*release("app:2")[::-1], *SET, "--plan", plan)
    assert ran.json["summary"] == {"replaced": 2, "unchanged": 1, "pruned": 1}
    again = kx.apply(*release("app:2"), *SET, "--plan", plan, code=3).err
    assert "service/web" in again and "no longer needs the change" in again and "make a new plan" in again


def test_each_cause_is_named_and_nothing_is_written(kube, proxy, kx, plan):
    kx.apply(o.config_map("one-more"), *SET[:2])
    kube.kubectl("patch", "configmap/settings", "-p", '{"data": {"kill-switch": "on"}}')
    kube.kubectl("scale", "deployment/web", "--replicas=1")
    kube.delete(o.service())
    kx.apply(o.service(), *SET[:2])
    proxy.log.clear()
    ran = kx.apply(*release("app:2"), *SET, "--plan", plan, "--atomic", code=3)
    assert {each["name"] + each["kind"]: each["error"].removeprefix("not as reviewed: ") for each in ran.results} == {
        "settingsConfigMap": "the change at data.kill-switch differs from what was reviewed",
        "loginSecret": "nothing is written, because the plan no longer holds",
        "webDeployment": "the change at spec.replicas differs from what was reviewed",
        "one-moreConfigMap": "it would be pruned, and was to be unchanged",
        "webService": "it has been deleted and created again",
    }
    assert not proxy.writes()


def test_another_input_set_or_cluster(kube, kx, plan):
    settings, secret, web = release("app:2")
    assert "a Secret of the input differs" in kx.apply(settings, o.secret(), web, *SET, "--plan", plan, code=3).err
    other = o.config_map(data={"a": "2"})
    assert "differs in configmap/settings" in kx.apply(other, secret, web, *SET, "--plan", plan, code=3).err
    assert "it is for the set shop" in kx.apply(settings, secret, web, "--plan", plan, code=3).err
    plan.write_text(json.dumps({**json.loads(plan.read_text()), "namespace_uid": "elsewhere"}))
    assert "for another cluster" in kx.apply(settings, secret, web, *SET, "--plan", plan, code=3).err


def test_the_file_gives_no_secret_away_and_a_broken_one_is_refused(kube, kx, plan):
    text = plan.read_text()
    spellings = [spell(f"password-app:{n}".encode()) for n in (1, 2) for spell in (bytes, base64.b64encode)]
    spellings += [hashlib.sha256(json.dumps(release("app:2")[1], sort_keys=True).encode()).hexdigest().encode()]
    assert not any(each.decode() in text for each in spellings) and kube.get(o.secret())["metadata"]["uid"] not in text
    kx.diff(*release("app:2"), "--save-plan", plan, "--show-secrets", code=2)
    for broken in (text[:-20], "{}", "[]", text.replace('"version": 2', '"version": 3')):
        plan.write_text(broken)
        assert "not a whole plan" in kx.apply(*release("app:2"), *SET, "--plan", plan, code=2).err


def test_a_review_with_no_right_to_secrets_can_be_applied_but_prunes_none_unseen(kube, kx):
    kx.apply(*release("app:1"), o.secret("leaver"), *SET)
    kube.grant("viewer", ["get", "list"], ["configmaps", "deployments"])
    kx.diff(*release("app:2"), *SET, "--read-only", "--as", "viewer", "--save-plan", file := kx.folder / "plan.json")
    refusal = kx.apply(*release("app:2"), *SET, "--plan", file, code=3).err
    assert "secret/leaver: not as reviewed: it would be pruned, and the review could not list its kind" in refusal
    assert "make a new plan" not in refusal  # which would be refused in the same way
    kube.kubectl(*shlex.split(re.search("`kubectl (.*)`", refusal)[1]))
    ran = kx.apply(*release("app:2"), *SET, "--plan", file)
    assert ran.json["summary"] == {"replaced": 2, "unchanged": 1} and "could not read secret/login" in ran.err
    assert kube.get(o.secret("leaver"))


def test_a_new_plan_is_advised_if_the_review_could_list_what_is_to_be_pruned(kube, kx):
    kx.apply(*release("app:1"), *SET)
    kube.grant("viewer", ["get", "list"], ["configmaps", "deployments"])
    kx.diff(*release("app:2"), *SET, "--read-only", "--as", "viewer", "--save-plan", file := kx.folder / "plan.json")
    kx.apply(o.config_map("one-more"), *SET[:2])
    refusal = kx.apply(*release("app:2"), *SET, "--plan", file, code=3).err
    assert "make a new plan" in refusal and "kubectl" not in refusal and "no right" not in refusal


@pytest.mark.parametrize("read_only", [(), ("--read-only",)])
def test_an_edit_behind_a_masked_change_makes_it_stale(kube, proxy, kx, read_only):
    kx.apply(*release("app:1"), *SET)
    kx.diff(*release("app:2"), *SET, *read_only, "--save-plan", file := kx.folder / "plan.json")
    (key,) = kube.get(o.secret())["data"]
    kube.kubectl("patch", "secret/login", "-p", json.dumps({"stringData": {key: "rotated-by-hand"}}))
    proxy.log.clear()
    ran = kx.apply(*release("app:2"), *SET, "--plan", file, code=3)
    assert "a value that it would overwrite in secret/login" in ran.err and not proxy.writes()
    kx.diff(*release("app:2"), *SET, *read_only, "--save-plan", file)
    kube.patch(o.secret(), {"metadata": {"annotations": {"example.com/seen": "yes"}}})
    assert kx.apply(*release("app:2"), *SET, "--plan", file).json["summary"] == {"replaced": 2, "unchanged": 1}


def test_a_plan_without_the_optional_keys_is_applied(kx, plan):
    saved = json.loads(plan.read_text())
    plan.write_text(json.dumps({key: saved[key] for key in REQUIRED.split()}))
    assert kx.apply(*release("app:2"), *SET, "--plan", plan).json["summary"]["replaced"] == 2


@pytest.mark.parametrize(
    "damage",
    [
        {"salt": 5},
        {"unread": [1]},
        {"input": {"a": []}},
        {"intents": {"a": {"action": "created", "uid": None, "changes": {"x": 1}}}},
    ],
)
def test_a_plan_with_a_value_of_the_wrong_type_is_bad_input(kube, kx, damage):
    kx.diff(o.config_map(), "--save-plan", file := kx.folder / "plan.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | damage))
    assert "has the wrong type" in kx.apply(o.config_map(), "--plan", file, code=2).err


def test_a_plan_is_refused_when_the_fresh_diff_fails(kube, proxy, kx):
    kx.apply(o.config_map(), o.service())
    given = o.config_map(data={"a": "2"}), o.service()
    kx.diff(*given, "--save-plan", plan := kx.folder / "plan.json")
    proxy.log.clear()
    # The plan has no change to the Service, so nothing but the failure sets the two diffs apart.
    proxy.always(lambda each: "/services" in each.path, 403)
    ran = kx.apply(*given, "--plan", plan, code=3)
    assert not proxy.writes() and "Nothing was written" in ran.err
    assert ran.actions == {"ConfigMap/settings": "skipped", "Service/web": "failed"}
    proxy.heal()
    assert kx.apply(*given, "--plan", plan).actions["ConfigMap/settings"] == "replaced"


@pytest.mark.parametrize("edited", ["/etc/app", "/var/app"])
def test_an_edit_of_either_mount_of_one_volume_makes_it_stale(kube, kx, edited):
    def web(folder):
        mounts = [{"name": "files", "mountPath": path, "subPath": folder} for path in ("/etc/app", "/var/app")]
        volumes = [{"name": "files", "emptyDir": {}}]
        return o.deployment(spec={"replicas": 0}, container={"volumeMounts": mounts}, volumes=volumes)

    kx.apply(web("old"), *SET)
    kx.diff(web("new"), *SET, "--save-plan", file := kx.folder / "plan.json")
    app = {"name": "app", "volumeMounts": [{"mountPath": edited, "subPath": "by-hand"}]}
    patch = {"spec": {"template": {"spec": {"containers": [app]}}}}
    live = kube.patch(web("old"), patch, by="kubectl-edit", strategic=True)
    error = kx.apply(web("new"), *SET, "--plan", file, code=3).result["error"]
    assert f"volumeMounts[mountPath={edited}].subPath differs from what was reviewed" in error
    assert kube.get(web("old"))["spec"] == live["spec"]


IN_PLACE = {"helm.sh/hook": "pre-install,pre-upgrade", "helm.sh/resource-policy": "keep"}


@pytest.mark.parametrize("read_only", [(), ("--read-only",)])
@pytest.mark.parametrize(
    ("hook", "value"),
    [(o.config_map("hook"), "1"), (o.config_map("hook"), "2"), (o.make("v1", "Secret", "hook"), "Mg==")],
    ids=["unchanged", "changed", "masked"],
)
def test_an_edit_of_a_hook_that_is_replaced_in_place_makes_it_stale(kube, kx, hook, value, read_only):
    first = o.annotated({**hook, "data": hook.get("data", {"a": "MQ=="})}, IN_PLACE)
    kx.apply(o.config_map(), first, *SET)
    given = (o.config_map(data={"a": "2"}), {**first, "data": {"a": value}}, *SET)
    kx.diff(*given, *read_only, "--save-plan", file := kx.folder / "plan.json")
    kube.patch(hook, {"data": {"a": "Mw=="}}, by="kubectl-edit")
    assert "make a new plan" in kx.apply(*given, "--plan", file, code=3).err
    assert kube.get(hook)["data"] == {"a": "Mw=="}
    kx.diff(*given, *read_only, "--save-plan", file)
    kx.apply(*given, "--plan", file)


def test_a_review_with_no_right_to_secrets_still_covers_a_hook_that_it_showed(kube, kx):
    kx.apply(o.secret(), hook := o.config_map("hook", annotations=IN_PLACE), o.config_map())
    given = o.secret(), {**hook, "data": {"a": "2"}}, o.config_map(data={"a": "2"})
    kube.grant("viewer", ["get", "list"], ["configmaps"])
    kx.diff(*given, "--read-only", "--as", "viewer", "--save-plan", file := kx.folder / "plan.json")
    kube.patch(hook, {"data": {"a": "3"}}, by="kubectl-edit")
    assert "configmap/hook: not as reviewed" in kx.apply(*given, "--plan", file, code=3).err


def test_a_hook_that_the_review_could_not_read_does_not_make_it_stale(kube, kx):
    kx.apply(o.config_map(), o.secret(annotations=IN_PLACE))
    given = o.config_map(data={"a": "2"}), o.secret(value="second-password", annotations=IN_PLACE)
    kube.grant("viewer", ["get", "list"], ["configmaps"])
    kx.diff(*given, "--read-only", "--as", "viewer", "--save-plan", file := kx.folder / "plan.json")
    assert kx.apply(*given, "--plan", file).actions["Secret/login"] == "replaced"
