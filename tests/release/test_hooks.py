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
    for number, expected in ((1, "+c +a +b -b -a +app +d"), (2, "-c +c +a +b -b -a ~app +e"), (2, "")):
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
