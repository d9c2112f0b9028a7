"""Live values that a run keeps, because no file could make them again."""

import base64

import pytest

from tests.support import kubelet
from tests.support import objects as o
from tests.support.kube import eventually

SET = ("--set", "shop")
PRUNE = (*SET, "--prune")
KEEP = {"helm.sh/resource-policy": "keep"}
SEED = o.job(ttlSecondsAfterFinished=0)


def login(**values):
    return o.make("v1", "Secret", "login", stringData=values)


def values(kube):
    return {key: base64.b64decode(value).decode() for key, value in kube.get(login())["data"].items()}


def autoscaler(target="web"):
    scaled = {"apiVersion": "apps/v1", "kind": "Deployment", "name": target}
    return o.make("autoscaling/v1", "HorizontalPodAutoscaler", "web", spec={"scaleTargetRef": scaled, "maxReplicas": 9})


def web(replicas, image="app:1"):
    return o.deployment(spec={"replicas": replicas}, image=image)


def replicas(kube):
    return kube.get(web(0))["spec"]["replicas"]


@pytest.mark.parametrize("flags", [(), SET])
def test_a_key_that_no_manifest_had_stays_until_exact(kube, kx, flags):
    kx.apply(login(ours="1", dropped="1"), *flags)
    kube.patch(login(), {"stringData": {"token": "by hand"}}, by="kubectl-patch")
    kx.diff(login(ours="1", dropped="1"), *flags, code=0)
    for number in "23":
        assert ["data", "token"] in [each["path"] for each in kx.apply(login(ours=number), *flags).result["kept"]]
        assert values(kube) == {"ours": number, "token": "by hand"}
    if flags:
        kx("rollback", *SET, "--to", 1)
        assert values(kube) == {"ours": "1", "dropped": "1", "token": "by hand"}
    kx.apply(login(ours="3"), *flags, "--exact")
    assert values(kube) == {"ours": "3"}


def test_it_stays_through_joining_a_set_as_create_only(kube, kx):
    kube.create(login(ours="1", token="by hand"), by="kubectl-create")
    kx.apply(o.annotated(login(ours="1"), {"kapplyx/create-only": "true"}), *SET)
    for number in "23":
        kx.apply(login(ours=number), *SET)
    assert values(kube) == {"ours": "3", "token": "by hand"}


@pytest.mark.parametrize("manager", ["kubectl-edit", "cert-controller"])
def test_a_placeholder_does_not_blank_what_somebody_filled_in(kube, kx, manager):
    kx.apply(login(key="", ours="1"), *SET)
    kube.patch(login(), {"stringData": {"key": "issued"}}, by=manager)
    for ours in ("2", "3", ""):
        kx.apply(login(key="", ours=ours), *SET)
        assert values(kube) == {"key": "issued", "ours": ours}
    kx.apply(login(key="", ours=""), *SET, "--exact")
    assert values(kube)["key"] == ""


def test_filling_a_placeholder_in_does_not_fail_the_wait(kube, kx):
    process = kx.start("apply", login(key=""), o.job(), "--wait")
    process.says("Waiting for job")
    kube.patch(login(), {"stringData": {"key": "issued"}})
    kubelet.finish(kube, o.job())
    assert process.finish().code == 0


@pytest.mark.parametrize("history", ["takeover", "edit", "edit and rollback"])
def test_a_keep_mark_by_hand_outlasts_every_run(kube, kx, history):
    if history == "takeover":
        kube.create(o.annotated(o.config_map(), KEEP), by="helm")
    kx.apply(o.config_map(), *PRUNE)
    kx.apply(o.config_map(data={"a": "2"}), *PRUNE)
    if history != "takeover":
        kube.patch(o.config_map(), {"metadata": {"annotations": KEEP}}, by="kubectl-annotate")
    if history == "edit and rollback":
        kx("rollback", *SET)
    for number in "34":
        kx.apply(o.config_map(data={"a": number}), *PRUNE, "--exact")
    assert kx.apply(o.secret(), *PRUNE).actions["ConfigMap/settings"] == "skipped"


def test_a_keep_mark_of_the_manifest_ends_with_it_also_after_a_rollback(kube, kx):
    kx.apply(o.config_map(), *SET)
    kx.apply(o.annotated(o.config_map(), KEEP), *SET)
    kx("rollback", *SET)
    assert KEEP.items() <= kube.get(o.config_map())["metadata"]["annotations"].items()
    kx.apply(o.config_map(), *SET)
    assert KEEP.keys().isdisjoint(kube.get(o.config_map())["metadata"]["annotations"])


@pytest.mark.parametrize("flags", [(), PRUNE])
def test_autoscaled_replicas_stay_unless_either_number_is_zero(kube, kx, flags):
    kx.apply(web(2), *flags)
    kube.create(autoscaler())
    kube.kubectl("scale", "deploy/web", "--replicas=5")
    for mode in ((), ("--read-only",)):
        kx.diff(web(2), *flags, *mode, code=0)
    for wanted, actual in ((2, 5), (3, 5), (0, 0), (2, 2)):
        kx.apply(web(wanted, "app:2"), *flags)
        assert replicas(kube) == actual


def test_they_follow_the_manifest_in_the_run_that_ends_the_autoscaling(kube, kx):
    for rest in ((), (autoscaler("another"),)):
        kx.apply(web(2), autoscaler(), *PRUNE)
        kube.kubectl("scale", "deploy/web", "--replicas=5")
        kx.apply(web(2), *SET)
        assert replicas(kube) == 5
        kx.apply(web(2), *rest, *PRUNE)
        assert replicas(kube) == 2


def test_without_the_right_to_list_autoscalers_scaled_replicas_stay(kube, kx):
    kube.grant("narrow", ["*"], ["deployments"])
    for number in (2, 3):
        kx.apply(web(number), "--as", "narrow")
    assert replicas(kube) == 3
    kube.kubectl("scale", "deploy/web", "--replicas=5")
    assert "autoscalers cannot be listed" in kx.apply(web(3), "--as", "narrow").err and replicas(kube) == 5


@pytest.mark.parametrize("job", [SEED, o.generated(SEED)], ids=["named", "generated"])
def test_a_job_that_removed_itself_runs_again_only_if_changed_or_asked(kube, kx, job):
    def action(*args):
        result = kx.apply(*args, *PRUNE).result
        if result["action"] == "created":
            kubelet.finish(kube, o.job(result["name"]))
            eventually(lambda: not kube.list(SEED) and not kube.list(o.pod()))
        return result["action"]

    assert [action(job), action(job, "--wait")] == ["created", "unchanged"]
    kx.diff(job, *PRUNE, code=0)
    kx.diff(*SET, code=0)
    changed = o.labelled(job, run="2")
    assert [action(job, "--rerun"), action(changed), action(changed)] == ["created", "created", "unchanged"]


def test_a_job_that_was_seen_to_fail_runs_again(kube, kx):
    job = o.job(ttlSecondsAfterFinished=3600)
    kx.apply(job, *SET)
    kubelet.finish(kube, job, "Failed")
    kx.apply(job, *SET, "--wait", code=3)
    kube.delete(job)
    assert kx.apply(job, *SET).result["action"] == "created"
