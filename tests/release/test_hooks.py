"""Helm's hooks."""

import pytest

from tests.support import kubelet
from tests.support import objects as o
from tests.support.kube import eventually

SET = ("--set", "shop", "--prune")
BOTH = "pre-install,pre-upgrade"


def hook(obj, events, weight=None, policy=None):
    annotations = {"helm.sh/hook": events, "helm.sh/hook-weight": weight, "helm.sh/hook-delete-policy": policy}
    return o.edited(obj, {"metadata": {"annotations": annotations}})


def app(number=1):
    return o.config_map("app", {"v": str(number)})


def writes(proxy):
    """Since the last call, as `+name`, `~name` and `-name`."""
    signs = {"POST": "+", "PUT": "~", "DELETE": "-"}
    names = [
        (each, each.body.get("metadata", {}).get("name") or each.path.rpartition("/")[2]) for each in proxy.writes()
    ]
    proxy.log.clear()
    return " ".join(signs[each.method] + name for each, name in names if not name.startswith("kapplyx."))


@pytest.mark.parametrize("flags", [SET, ()])
def test_the_order_of_an_install_an_upgrade_and_a_repeat(kube, proxy, kx, flags):
    hooks = [
        hook(o.config_map("b"), BOTH, "5", "hook-succeeded"),
        hook(o.secret("a"), BOTH, "5", "hook-succeeded"),
        hook(o.config_map("c"), BOTH, "-5"),
        hook(o.config_map("d"), "post-install"),
        hook(o.config_map("e"), "post-upgrade"),
    ]
    for number, expected in ((1, "+c +a +b -b -a +app +d"), (2, "+a +b -b -a ~app +e"), (2, "")):
        foretold = kx.diff(app(number), *hooks, *flags, code=int(bool(expected)))
        assert foretold.actions == kx.apply(app(number), *hooks, *flags).actions
        assert writes(proxy) == expected


def test_other_hooks_are_never_run(kube, proxy, kx):
    never = [
        hook(o.job(f"job-{n}"), events) for n, events in enumerate(["pre-delete", "test", "pre-rollback,post-delete"])
    ]
    never += [
        o.secret(name.lower(), annotations={"argocd.argoproj.io/hook": name})
        for name in ("PostDelete", "SyncFail", "Skip")
    ]
    ran = kx.apply(app(), *never, *SET, "--atomic")
    assert (ran.json["summary"], writes(proxy)) == ({"created": 1, "skipped": 6}, "+app")
    assert "job.batch/job-0: not run, because it is annotated helm.sh/hook: pre-delete" in ran.err
    kx.diff(app(), *never, *SET, code=0)


def test_a_failed_pre_hook_stops_the_release_stays_and_is_run_again_as_the_same_event(kube, kx):
    given = (app(), hook(o.job(), "pre-install"), hook(o.secret(), "post-install"), *SET, "-o", "json")
    process = kx.start("apply", *given)
    kubelet.finish(kube, o.job(), "Failed")
    ran = process.finish()
    assert (ran.code, list(ran.actions.values())) == (3, ["failed", "skipped", "skipped"])
    assert not kube.get(app()) and (failed := kube.get(o.job()))
    process = kx.start("apply", *given)
    eventually(lambda: [pod["status"]["phase"] for pod in kube.list(o.pod())] == ["Pending"])
    assert kube.get(o.job())["metadata"]["uid"] != failed["metadata"]["uid"]
    kubelet.finish(kube, o.job())
    assert process.finish().json["summary"] == {"created": 3}


@pytest.mark.parametrize(
    ("flags", "events", "policy"), [(SET, "post-install", "hook-failed"), ((), "post-install,post-upgrade", None)]
)
def test_a_post_hook_that_failed_runs_again_though_nothing_changes(kube, kx, flags, events, policy):
    pod = hook(o.pod(restartPolicy="Never"), events, policy=policy)
    uid = None
    for phase, code in (("Failed", 3), ("Succeeded", 0)):
        process = kx.start("apply", app(), pod, *flags)
        live = eventually(lambda old=uid: (found := kube.get(pod)) and found["metadata"]["uid"] != old and found)
        uid = live["metadata"]["uid"]
        kubelet.report(kube, live, "Running")
        process.says("has not run to its end")
        kubelet.report(kube, live, phase)
        assert process.finish().code == code
        assert bool(kube.get(pod)) == (not policy or not code)
    assert kx.apply(app(), pod, *flags).json["summary"] == {"unchanged": 2}


def test_hooks_that_were_made_as_ordinary_members_lose_nothing(kube, kx):
    plain = [o.secret(), o.claim("none"), o.job(suspend=True)]
    uids = [each["uid"] for each in kx.apply(*plain, app(), *SET).results]
    hooks = [hook(obj, events) for obj, events in zip(plain, ["pre-install", BOTH, "pre-delete"], strict=True)]
    for each in hooks:
        kube.patch(each, {"metadata": each["metadata"]}, by="kapplyx")
    assert "pruned" not in kx.apply(app(2), *hooks, *SET).json["summary"]
    assert kx.apply(app(2), *SET).json["summary"] == {"unchanged": 1, "skipped": 3}
    assert {kube.get(each)["metadata"]["uid"] for each in (*plain, app())} == set(uids)


def test_a_prune_is_a_change_and_a_rollback_or_a_repair_runs_no_hook(kube, proxy, kx):
    first = hook(o.secret("first"), BOTH, policy="hook-succeeded")
    kx.apply(app(), o.service(), first, *SET)
    proxy.log.clear()
    kx.apply(app(), first, *SET)
    assert writes(proxy) == "+first -first -web"
    kx("rollback", *SET[:2])
    kx("status", *SET[:2])
    assert writes(proxy) == "+web"
    process = kx.start("sync", app(), o.service(), first, *SET)
    process.says("Watching")
    kube.delete(app())
    process.says("configmap/app created")
    assert writes(proxy) == "+app"


def test_an_invalid_release_runs_no_hook_and_a_new_namespace_comes_first(kube, proxy, kx, unique):
    kx.apply(o.config_map("Bad"), hook(o.secret(), BOTH), code=3)
    assert writes(proxy) == ""
    home = f"{unique}-new"
    kx.apply(app(), o.namespace(home), hook(o.secret(), BOTH), "-n", home)
    assert writes(proxy) == f"+{home} +login +app"


def test_a_hook_destroys_nothing_that_is_create_only_ordinary_or_another_sets(kube, kx):
    kx.apply(o.secret("ordinary"), *SET)
    kx.apply(o.config_map("theirs"), "--set", "other")
    once = o.edited(hook(o.secret(), BOTH), {"metadata": {"annotations": {"kapplyx/create-only": "true"}}})
    for number in (1, 2):
        new = o.edited(once, {"stringData": {"password": str(number)}})
        kx.apply(
            app(number), new, *[hook(o.secret("ordinary"), BOTH, policy="hook-succeeded")] * (number == 2), *SET[:2]
        )
    assert kube.get(once)["data"] == {"password": "MQ=="} and kube.get(o.secret("ordinary"))
    assert (
        "belongs to the set" in kx.apply(app(3), hook(o.config_map("theirs", {"a": "2"}), BOTH), *SET[:2], code=3).err
    )
    assert kube.get(o.config_map("theirs"))["data"] == {"a": "1"}


def test_hooks_alone_are_installed_once_and_an_invalid_one_fails_the_dry_run(kube, proxy, kx):
    for expected in ("+login", ""):
        kx.apply(hook(o.secret(), "pre-install"), *SET)
        assert writes(proxy) == expected
    bad = hook(o.job(bogus=1), "post-upgrade")
    assert kx.diff(app(), bad, *SET, code=3).actions["Job/migrate"] == "failed"
    assert kx.apply(app(), bad, *SET, code=3).actions == {"ConfigMap/app": "skipped", "Job/migrate": "failed"}
    assert writes(proxy) == ""


def test_a_change_to_a_hook_alone_makes_the_hooks_due(proxy, kx):
    def given(migration="1", key="k", seed="1"):
        hooks = {BOTH: o.config_map("m", {"v": migration}), "pre-upgrade": o.secret("s", key)}
        hooks["post-install"] = o.config_map("i", {"v": seed})
        return app(), *(hook(obj, events, policy="hook-succeeded") for events, obj in hooks.items()), *SET

    kx.apply(*given())
    for values, is_due in ((("1", "k", "2"), False), (("2",), True), (("2",), False), (("2", "other"), True)):
        kx.diff(*given(*values), code=int(is_due))
        writes(proxy)
        kx.apply(*given(*values))
        assert ("+m" in writes(proxy)) == is_due
    kx.apply(app(), "--set", "shop")
    kx.diff(*given("2", "other"), code=0)


def test_rollback_and_delete_hooks_run_when_asked_for(kube, proxy, kx):
    events = ("pre-rollback", "post-rollback", "pre-delete", "post-delete")
    hooks = [hook(o.config_map(each), each) for each in events]
    for number in (1, 2, 3):
        kx.apply(app(number), *hooks, *SET)
    assert "only with --hooks: configmap/pre-rollback" in kx("rollback", "--set", "shop").err
    assert "only with --hooks: configmap/pre-delete" in kx.delete("--set", "shop", "--dry-run").err
    assert kx.delete("--set", "shop", "--dry-run", "--hooks").json["summary"] == {"created": 2, "deleted": 1}
    assert writes(proxy) == "+app ~app ~app ~app"
    kx("rollback", "--set", "shop", "--hooks", "--to", "1")
    assert writes(proxy) == "+pre-rollback ~app +post-rollback"
    kx.delete("--set", "shop", "--hooks")
    assert writes(proxy) == "+pre-delete -app +post-delete"
    for each in hooks[2:]:
        kube.delete(each)
    kx.apply(app())
    kx.delete(app(), *hooks[2:], "--hooks")
    assert writes(proxy) == "+app +pre-delete -app +post-delete"


@pytest.mark.parametrize(("event", "stays"), [("pre-delete", True), ("post-delete", False)])
def test_a_failed_delete_hook_keeps_the_set_for_another_try(kube, kx, event, stays):
    kx.apply(app(), hook(o.job(), event), *SET)
    process = kx.start("delete", "--set", "shop", "--hooks")
    kubelet.finish(kube, o.job(), "Failed")
    assert process.finish().code == 3 and bool(kube.get(app())) == stays
    assert kx.delete("--set", "shop", "--hooks", "--dry-run").actions["Job/migrate"] == "created"


def test_tests_run_last_and_always_and_a_failed_one_fails_the_release(kube, proxy, kx):
    hooks = hook(o.config_map("t"), "test", policy="hook-succeeded"), hook(o.config_map("u"), "post-upgrade")
    kx.apply(app(), o.config_map("old"), *SET)
    writes(proxy)
    for expected in ("~app +u +t -t -old", "+t -t"):
        kx.apply(app(2), *hooks, *SET, "--test")
        assert writes(proxy) == expected
    process = kx.start("apply", app(3), hook(o.job(), "test"), *SET, "--test", "--atomic")
    kubelet.finish(kube, o.job(), "Failed")
    assert process.finish().code == 3 and kube.get(app())["data"] == {"v": "2"}


def test_a_finished_job_of_the_set_makes_way_for_the_hook_that_it_has_become(kube, kx):
    kx.apply(app(), o.job(), *SET)
    assert "it is no hook" in kx("apply", app(), hook(o.job(), BOTH), *SET, code=3).err
    kubelet.finish(kube, o.job())
    old = kube.get(o.job())["metadata"]["uid"]
    process = kx.start("apply", app(), hook(o.job(), BOTH), *SET)
    process.says("Created job")
    eventually(lambda: [each["metadata"]["ownerReferences"][0]["uid"] != old for each in kube.list(o.pod())] == [True])
    kubelet.finish(kube, o.job())
    assert process.finish().code == 0 and kube.get(o.job())


def test_what_a_delete_spared_does_not_make_an_upgrade(proxy, kx):
    kept = o.annotated(app(), {"helm.sh/resource-policy": "keep"})
    given = (
        kept,
        o.config_map(),
        *(hook(o.config_map(each), f"pre-{each}", policy="hook-succeeded") for each in ("install", "upgrade")),
        *SET,
    )
    kx.apply(*given)
    kx.delete("--set", "shop")
    writes(proxy)
    for expected in ("+install -install +settings", ""):
        kx.apply(*given)
        assert writes(proxy) == expected


def test_history_gives_way_to_a_hooks_secret(kube, kx):
    kube.create(o.quota(secrets="1"))
    kx.apply(app(), *SET)
    eventually(lambda: kube.get(o.quota()).get("status", {}).get("used") == {"secrets": "1"})
    assert kx.apply(app(2), hook(o.secret(), BOTH), *SET).actions["Secret/login"] == "created"


def test_a_hook_that_ran_again_says_so(kube, kx, unique):
    kube.define(o.crd(unique))
    said = [kx("apply", app(number), hook(o.widget(unique), BOTH), *SET).out for number in (1, 2)]
    assert ["hook, ran again)" in each for each in said] == [False, True]


def test_a_failed_test_does_not_run_the_install_hooks_again(kube, proxy, kx):
    given = app(), hook(o.secret(), "pre-install"), hook(o.config_map("t"), "test"), *SET, "--test"
    proxy.once(lambda each: each.is_write and each.body["metadata"]["name"] == "t", 403)
    kx.apply(*given, code=3)
    writes(proxy)
    kx.apply(*given)
    assert writes(proxy) == "+t"


def test_nothing_is_written_if_an_earlier_hook_may_not_be_deleted(kube, proxy, kx, unique):
    kube.define(o.crd(unique))
    late = hook(o.widget(unique, "late"), "post-install,post-upgrade")
    kx.apply(app(), late, *SET)
    proxy.always(lambda each: each.method == "DELETE", 403)
    proxy.log.clear()
    for command in (kx.diff, kx.apply):
        assert command(app(2), late, *SET, code=3).actions["Widget/late"] == "failed"
    assert not proxy.writes()


@pytest.mark.parametrize(
    ("mark", "value", "action"),
    [
        ({"helm.sh/hook-delete-policy": "hook-failed"}, "2", "replaced"),
        ({"helm.sh/hook-delete-policy": "hook-failed"}, "1", "unchanged"),
        ({"helm.sh/resource-policy": "keep"}, "2", "replaced"),
        ({"kapplyx/create-only": "true"}, "2", "unchanged"),
    ],
)
def test_diff_shows_a_hook_that_is_not_deleted_first_as_apply_treats_it(kube, kx, mark, value, action):
    first, second = (o.annotated(hook(o.config_map("h", {"v": each}), BOTH), mark) for each in ("1", value))
    kx.apply(app(), first, *SET)
    uid = kube.get(first)["metadata"]["uid"]
    foretold, ran = (
        next((each["action"], each["changes"]) for each in command(app(2), second, *SET).results if each["hook"])
        for command in (kx.diff, kx.apply)
    )
    assert foretold == ran and ran[0] == action
    assert kube.get(first)["metadata"]["uid"] == uid


def test_hooks_of_one_name_go_by_helms_order_of_kinds(kube, proxy, kx):
    hooks = [o.service("x"), o.config_map("x"), o.secret("x"), o.make("v1", "ServiceAccount", "x")]
    kx.apply(*(hook(each, "pre-install") for each in hooks))
    assert [each.body["kind"] for each in proxy.writes()] == ["ServiceAccount", "Secret", "ConfigMap", "Service"]


def test_hooks_may_share_a_name_with_each_other_and_with_an_ordinary_object(kube, proxy, kx):
    def release(number):
        early, late = (o.config_map("step", {"when": when}) for when in ("early", "late"))
        return (
            app(number),
            hook(app(0), BOTH, "1", "hook-succeeded"),
            hook(early, BOTH),
            hook(late, "post-upgrade"),
            *SET,
        )

    kx.apply(*release(1))
    assert writes(proxy) == "+step +app -app +app"
    kx.diff(*release(2), "--save-plan", plan := kx.folder / "plan.json")
    ran = kx.apply(*release(2), "--plan", plan, "--atomic")
    assert [each["name"] for each in ran.results] == ["step", "app", "app", "step"]
    assert kube.get(app())["data"] == {"v": "2"} and kube.get(o.config_map("step"))["data"] == {"when": "late"}
    assert kx.apply(*release(2)).json["summary"] == {"unchanged": 4}
    kx("rollback", "--set", "shop", "cm/app")
    assert kube.get(app())["data"] == {"v": "1"} and "helm.sh/hook" not in kube.get(app())["metadata"]["annotations"]


def test_a_hook_is_updated_in_place_unless_a_field_cannot_change(kube, kx):
    def release(number):
        sealed = o.edited(o.config_map(data={"v": str(number)}), {"immutable": True})
        ran = kx.apply(app(number), hook(o.secret(value=str(number)), BOTH), hook(sealed, BOTH), *SET)
        return ran.actions["Secret/login"], ran.actions["ConfigMap/settings"]

    assert [release(1), release(2)] == [("created", "created"), ("replaced", "recreated")]


def test_a_custom_hook_is_made_anew_unless_it_owns_a_claim(kube, kx, unique):
    kube.define(o.crd(unique))
    hooks = [hook(o.widget(unique, name), BOTH) for name in ("run", "database")]
    owner = next(each for each in kx.apply(app(), *hooks, *SET).results if each["name"] == "database")
    reference = {key: owner[key] for key in ("apiVersion", "kind", "name", "uid")}
    kube.create(o.edited(o.claim("none"), {"metadata": {"ownerReferences": [reference]}}))
    ran = kx.apply(app(2), *hooks, *SET)
    assert (ran.actions["Widget/run"], ran.actions["Widget/database"]) == ("created", "unchanged")


def test_a_hook_of_an_unserved_kind_fails_only_once_it_is_due(kube, kx, unique):
    unserved = hook(o.widget(unique, "test"), "test"), hook(o.widget(unique), "pre-upgrade")
    kx.apply(app(), *unserved, *SET)
    assert "has no kind Widget" in kx.apply(app(2), *unserved, *SET, code=3).err
    assert kube.get(app())["data"] == {"v": "1"}


def test_the_items_of_a_list_that_is_a_hook_are_hooks(kube, proxy, kx):
    items = {"apiVersion": "v1", "kind": "List", "items": [o.service("a"), o.secret("b")]}
    kx.apply(app(), hook(items, "pre-install", policy="hook-succeeded"), *SET)
    assert writes(proxy) == "+a +b -b -a +app"


@pytest.mark.parametrize("more", [(), (o.secret(),)], ids=["by digest", "by stored input"])
def test_a_test_with_a_random_name_adds_no_revision(kube, kx, more):
    for name in "ab":
        kx.apply(app(), *more, hook(o.pod(name), "test"), *SET)
    assert len(kx.history("--set", "shop")) == 1


def test_a_set_may_have_dots_in_its_name(kube, kx):
    for number in (1, 2):
        kx.apply(app(number), "--set", "shop-1.2")
    kx("rollback", "--set", "shop-1.2")
    assert kube.get(app())["data"] == {"v": "1"}
    assert "not a set name" in kx.apply(app(), "--set", "shop..2", code=2).err


def test_a_run_that_is_asked_to_test_says_if_there_is_no_test(kube, kx):
    assert "--test runs no test" in kx.apply(o.config_map(), "--test").err
    test = o.config_map("test", annotations={"helm.sh/hook": "test"})
    assert "--test runs no test" not in kx.apply(o.config_map(), test, "--test").err
