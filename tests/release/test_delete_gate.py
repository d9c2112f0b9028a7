"""Every delete judges the object as it is at that moment."""

import re
import signal

import pytest

from tests.support import kubelet
from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.running import ROOT

SET = ("--set", "shop")
PRUNE = (*SET, "--prune")
KEEP = {"kapplyx/prune": "false"}
KEEPER = o.config_map("keeper")
FINALIZER = {"metadata": {"finalizers": ["example.com/clean-up"]}}


def test_one_function_deletes_users_objects():
    callers = {
        file.name for file in (ROOT / "kapplyx").rglob("*.py") if re.search(r"cluster\.delete\(", file.read_text())
    }
    assert callers == {"deletion.py", "revision_store.py", "nodes.py"}  # our own Secrets, and a sandbox's volumes


@pytest.mark.parametrize(
    "command", [("apply", KEEPER, *PRUNE), ("delete", *SET), ("rollback", *SET)], ids=lambda c: c[0]
)
@pytest.mark.parametrize("meanwhile", ["marked", "adopted", "edited"])
def test_an_object_that_changes_before_its_delete_is_judged_again(kube, proxy, kx, command, meanwhile):
    kx.apply(KEEPER, *SET)
    kx.apply(KEEPER, o.service(), *SET)
    change = {
        "marked": {"annotations": KEEP},
        "adopted": {"labels": {"applyset.kubernetes.io/part-of": "other"}},
        "edited": {"labels": {"a": "b"}},
    }
    proxy.once(
        lambda each: each.is_write and each.path.endswith("/web"),
        lambda: kube.patch(o.service(), {"metadata": change[meanwhile]}) and None,
    )
    kube.grant("lister", ["list", "delete"], ["services"])
    kube.kubectl("create", "role", "rest", "--verb=*", "--resource=configmaps,secrets")
    kube.kubectl("create", "rolebinding", "rest", "--role=rest", "--user=lister")
    ran = kx(*command, "--as", "lister")
    assert kube.alive(o.service()) == ("not deleted" in ran.err) == (meanwhile != "edited")
    if meanwhile == "marked":
        assert "service/web" in kx("status", *SET, code=None).out, "the record still leads to it"


def test_a_namespace_is_searched_again_just_before_it_goes(kube, proxy, kx, unique):
    kx.apply(KEEPER, o.service(), space := o.namespace(f"{unique}-app"), *SET)
    proxy.once(lambda each: each.method == "DELETE", lambda: kube.create(o.secret(namespace=f"{unique}-app")) and None)
    assert "still holds secret/login" in kx.apply(KEEPER, *PRUNE).err and kube.alive(space)


def test_a_recreate_decides_again_if_the_object_changes_before_its_delete(kube, proxy, kx):
    kx.apply(o.job(suspend=True))
    mark = {"metadata": {"annotations": {"kapplyx/create-only": "true"}}}
    proxy.once(lambda each: each.is_write and each.method == "DELETE", lambda: kube.patch(o.job(), mark) and None)
    assert kx.apply(o.job(image="app:2", suspend=True), "--recreate").result["action"] == "unchanged"


@pytest.mark.parametrize("by_hand", [False, True])
def test_the_undo_spares_a_marked_object_with_its_namespace_and_is_complete(kube, kx, unique, by_hand):
    home = f"{unique}-new"
    claim = o.edited(o.claim("none"), {"metadata": {"namespace": home, "annotations": {} if by_hand else KEEP}})
    process = kx.start("apply", o.namespace(home), claim, o.service(), "-n", home, *SET, "--atomic", "-o", "json")
    process.says("Waiting for")
    kube.patch(claim, {"metadata": {"annotations": KEEP}}, by="kubectl-annotate")
    ran = process.finish(signal.SIGTERM)
    assert (ran.json["rollback"], ran.actions["Service/web"]) == ("complete", "rolled-back")
    assert all(
        kube.alive(each) for each in (claim, o.namespace(home), o.config_map("kapplyx.set.shop", namespace=home))
    )


@pytest.mark.parametrize("command", [("apply", KEEPER, *PRUNE), ("delete", *SET)], ids=lambda c: c[0])
def test_an_operator_stays_until_its_objects_have_gone(kube, kx, unique, command):
    kube.define(o.crd(unique))
    operator = o.annotated(o.deployment(spec={"replicas": 0}), {"kapplyx/wave": "1"})
    kx.apply(KEEPER, operator, o.widget(unique), *SET)
    kube.patch(o.widget(unique), FINALIZER)
    for _ in range(2):
        assert "example.com/clean-up" in kx(*command, "--timeout", "2s", code=3).err and kube.alive(operator)
    kube.release(o.widget(unique))
    kx(*command)
    assert not kube.alive(operator)


def test_the_undo_lets_finalizers_run_too(kube, kx, unique):
    kube.define(o.crd(unique))
    process = kx.start("apply", o.deployment(), o.edited(o.widget(unique), FINALIZER), "--atomic")
    process.says("Waiting for")
    process.popen.send_signal(signal.SIGTERM)
    eventually(lambda: not kube.alive(o.widget(unique)))
    with pytest.raises(AssertionError):
        eventually(lambda: not kube.alive(o.deployment()), 1)
    kube.release(o.widget(unique))
    assert "The rollback is complete" in process.finish().err and not kube.alive(o.deployment())


@pytest.mark.parametrize(
    ("state", "rights", "stays"), [("running", "*", True), ("waiting", "*", False), ("waiting", "jobs", True)]
)
def test_a_hook_that_is_running_is_awaited(kube, kx, state, rights, stays):
    hook = o.annotated(o.job(), {"helm.sh/hook": "pre-install"})
    uid = kube.create(hook)["metadata"]["uid"]
    container = {
        "name": "app",
        "image": "app:1",
        "imageID": "",
        "ready": False,
        "restartCount": 0,
        "state": {state: {}},
    }
    kubelet.report(kube, kubelet.pods(kube, "migrate")[0], "Pending", containerStatuses=[container])
    eventually(lambda: kube.get(hook)["status"].get("active"))
    kube.grant("deployer", ["*"], [rights])
    ran = kx("apply", hook, "--timeout", "2s", "--as", "deployer", code=3)
    assert (kube.get(hook)["metadata"]["uid"] == uid) == ("of an earlier run is still running" in ran.err) == stays
