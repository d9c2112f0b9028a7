"""Sets and --prune."""

import signal

import pytest

from kapplyx.core.model import PART_OF
from kapplyx.release.sets.applyset import ID, KINDS, NAMESPACES, TOOLING
from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.proxy import HANG, HANG_REPLY

SET = ("--set", "shop")
PRUNE = (*SET, "--prune")
RECORD = o.config_map("kapplyx.set.shop")
KEEPER = o.config_map("keeper")


def recorded(kube):
    annotations = kube.get(RECORD)["metadata"]["annotations"]
    return annotations[KINDS], annotations[NAMESPACES]


def test_prune_covers_kinds_and_namespaces_that_left_and_then_narrows(kube, kx, unique):
    other = f"{unique}-other"
    kube.create(o.namespace(other))
    leavers = [o.deployment(), o.secret(namespace=other), o.make(o.RBAC, "ClusterRole", unique)]
    assert len(kx.apply(KEEPER, *leavers, *SET).results) == 4
    kinds = "ClusterRole.rbac.authorization.k8s.io,ConfigMap,Deployment.apps,Secret"
    kx.apply(KEEPER, *SET)
    assert recorded(kube) == (kinds, other)
    foretold = kx.diff(KEEPER, *PRUNE)
    assert all(kube.alive(each) for each in leavers) and recorded(kube) == (kinds, other)
    ran = kx.apply(KEEPER, *PRUNE)
    assert ran.actions == foretold.actions
    assert [(each["kind"], each["action"]) for each in ran.results] == [
        ("ConfigMap", "unchanged"),
        *((each["kind"], "pruned") for each in leavers),
    ]
    assert not any(kube.get(each) for each in leavers) and recorded(kube) == ("ConfigMap", "")


def test_a_second_run_writes_nothing(kube, proxy, kx):
    kx.apply(KEEPER, o.service(), *PRUNE)
    proxy.log.clear()
    assert kx.apply(KEEPER, o.service(), *PRUNE).json["summary"] == {"unchanged": 2}
    assert not proxy.writes()


def test_kubectl_computes_the_same_id(kube, kx, monkeypatch):
    monkeypatch.setenv("KUBECTL_APPLYSET", "true")
    kube.kubectl("apply", "--prune", "--applyset", "configmaps/kapplyx.set.shop", "-f", "-", stdin=o.secret())
    theirs = kube.get(RECORD)["metadata"]
    assert "written by kubectl/" in kx.apply(o.secret("mine"), *SET, code=3).result["error"]
    kube.delete(RECORD)
    kx.apply(o.secret("mine"), *SET)
    ours = kube.get(RECORD)["metadata"]
    assert ours["labels"][ID] == theirs["labels"][ID] == kube.get(o.secret("mine"))["metadata"]["labels"][PART_OF]
    assert (ours["annotations"][KINDS], ours["annotations"][TOOLING]) == (theirs["annotations"][KINDS], "kapplyx/v1")


def test_the_record_may_live_in_a_namespace_of_the_same_run(kube, kx, unique):
    home = f"{unique}-home"
    given = (o.namespace(home), o.deployment(), o.service(), "-n", home, *PRUNE)
    assert kx.diff(*given).json["summary"] == kx.apply(*given).json["summary"] == {"created": 3}
    assert (
        "kapplyx.set.shop"
        in kx.apply("-n", home, *PRUNE, "--allow-empty", "--dry-run", "-f", kx.write()).results[-1]["warnings"][0]
    )
    assert kx.delete(*SET, "-n", home).json["summary"] == {"deleted": 3}
    assert not kube.alive(o.namespace(home))


def test_the_input_cannot_take_the_records_name(kube, kx):
    kx.apply(o.config_map("shop"), *SET)
    assert "name of the set's record" in kx.apply(RECORD, *SET, code=2).err


def test_a_copied_label_is_never_pruned(kube, kx):
    kx.apply(KEEPER, *SET)
    labels = kube.get(KEEPER)["metadata"]["labels"]
    copies = [o.config_map(name, labels=labels) for name in ("by-client", "by-kubectl", "taken-over", "by-us")]
    kube.create(copies[0])
    kube.create(copies[1], by="kubectl-create")
    kube.create(copies[2], by="kubectl-create")
    kx.apply(o.config_map("taken-over", {"a": "2"}), copies[3])
    assert kx.apply(KEEPER, *PRUNE).json["summary"] == {"unchanged": 1}
    kx.delete(*SET)
    assert all(kube.alive(each) for each in copies)


def test_an_object_with_a_copied_label_can_really_join(kube, kx):
    kx.apply(KEEPER, *SET)
    kube.create(o.config_map(labels=kube.get(KEEPER)["metadata"]["labels"]), by="kubectl-create")
    kx.apply(KEEPER, o.config_map(), *SET)
    assert kx.apply(KEEPER, *PRUNE).actions["ConfigMap/settings"] == "pruned"


def test_a_new_api_version_is_never_pruned(kube, kx, unique):
    kube.define(o.crd(unique, versions=("v1", "v2")))
    uid = kx.apply(o.widget(unique), *PRUNE).result["uid"]
    assert kx.apply(o.widget(unique, version="v2"), *PRUNE).result["uid"] == uid
    assert kube.alive(o.widget(unique))


def test_a_protected_object_is_never_pruned_and_stays_on_record(kube, kx):
    protected = o.secret(annotations={"kapplyx/prune": "false"})
    kx.apply(KEEPER, protected, *SET)
    result = kx.apply(KEEPER, *PRUNE).results[-1]
    assert (result["action"], result["error"], "kapplyx/prune" in result["warnings"][0]) == ("skipped", None, True)
    kx.diff(KEEPER, *PRUNE, code=0)
    kx.delete(*SET)
    assert kube.alive(protected)
    kube.kubectl("annotate", "secret/login", "kapplyx/prune-")
    assert kx.apply(KEEPER, *PRUNE).actions["Secret/login"] == "pruned"


def test_what_helm_would_keep_is_kept(kube, kx):
    kept = o.secret(annotations={"helm.sh/resource-policy": "keep"})
    kx.apply(KEEPER, kept, *SET)
    assert "helm.sh/resource-policy" in kx.apply(KEEPER, *PRUNE).results[-1]["warnings"][0]
    kx.delete(*SET)
    assert kube.alive(kept)


@pytest.mark.parametrize("holds", ["wanted", "about to be created", "foreign", "protected", "only the set's"])
@pytest.mark.parametrize("container", ["Namespace", "CustomResourceDefinition"])
def test_a_container_is_pruned_only_with_all_that_it_holds(kube, kx, unique, container, holds):
    if container == "Namespace":
        outer = o.namespace(f"{unique}-app")
        ours = [o.edited(each, {"metadata": {"namespace": f"{unique}-app"}}) for each in (o.deployment(), o.service())]
        inner = o.config_map(namespace=f"{unique}-app")
    else:
        outer, ours, inner = o.crd(unique), [o.widget(unique, "ours")], o.widget(unique)
    if holds == "protected":
        inner = o.edited(inner, {"metadata": {"annotations": {"kapplyx/prune": "false"}}})
    kx.apply(KEEPER, outer, *ours, *([inner] if holds in ("wanted", "protected", "only the set's") else []), *SET)
    if container == "Namespace":
        eventually(lambda: kube.list(o.edited(o.pod(), {"metadata": {"namespace": f"{unique}-app"}})))
    if holds == "foreign":
        kube.create(inner)
    given = [KEEPER, inner] if holds in ("wanted", "about to be created") else [KEEPER]
    expected = "pruned" if holds == "only the set's" else "skipped"
    key = f"{container}/{outer['metadata']['name']}"
    assert kx.diff(*given, *PRUNE).actions[key] == kx.apply(*given, *PRUNE).actions[key] == expected
    assert kube.alive(outer) == (expected == "skipped")
    assert expected == "pruned" or kube.alive(inner)


@pytest.mark.parametrize("status", [403, 404])
def test_a_namespace_that_cannot_be_searched_is_never_pruned(kube, proxy, kx, unique, status):
    kx.apply(KEEPER, o.namespace(f"{unique}-app"), *SET)
    proxy.always(lambda each: each.path.endswith("/secrets"), status)
    assert "cannot be checked" in kx.apply(KEEPER, *PRUNE).results[-1]["warnings"][0]


def test_a_kind_that_goes_while_a_namespace_is_searched_does_not_spare_it(kube, proxy, kx, unique):
    def remove_the_kind():
        kube.delete(o.crd(unique))
        eventually(lambda: not kube.get(o.crd(unique)))
        return 404

    kx.apply(o.crd(unique), o.widget(unique))
    kx.apply(KEEPER, o.namespace(f"{unique}-app"), *SET)
    proxy.once(lambda each: each.path.startswith(f"/apis/{unique}") and each.path.endswith("/widgets"), remove_the_kind)
    assert kx.apply(KEEPER, *PRUNE).actions[f"Namespace/{unique}-app"] == "pruned"
    assert not kube.get(o.crd(unique))


def test_empty_input_prunes_only_when_allowed(kube, kx):
    kx.apply(KEEPER, *SET)
    kx.apply("-f", kx.write(), *PRUNE, code=2)
    assert kube.alive(KEEPER)
    assert kx.apply("-f", kx.write(), *PRUNE, "--allow-empty").result["action"] == "pruned"


@pytest.mark.parametrize(
    ("spoiler", "flags"),
    [(o.config_map("Bad"), ()), (o.make("v1", "Typo", "a"), ()), (o.deployment(), ("--wait", "--timeout", "2s"))],
)
def test_nothing_is_pruned_unless_everything_went_well(kube, kx, spoiler, flags):
    kx.apply(KEEPER, o.secret(), *SET)
    assert "Nothing is pruned" in kx.apply(KEEPER, spoiler, *PRUNE, *flags, code=3).err
    assert kube.alive(o.secret())


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_a_prune_that_fails_leaves_the_record_wide(kube, proxy, kx, method):
    kx.apply(KEEPER, o.secret(), *SET)
    proxy.always(lambda each: each.method == method and "/secrets" in each.path, 403)
    kx.apply(KEEPER, *PRUNE, code=3)
    assert recorded(kube)[0] == "ConfigMap,Secret"


def test_an_object_recreated_just_before_the_prune_survives(kube, proxy, kx):
    kx.apply(KEEPER, o.secret(), *SET)

    def recreate():
        kube.delete(o.secret())
        kube.create(o.secret())

    proxy.once(lambda each: each.method == "DELETE", recreate)
    kx.apply(KEEPER, *PRUNE)
    assert ("DELETE", 409) in proxy.wire("login")
    assert kube.alive(o.secret())


@pytest.mark.parametrize(
    ("flags", "message"),
    [((*PRUNE, "-l", "a"), "no label filter"), (("--prune",), "needs --set"), (("--set", "A b"), "not a set name")],
)
def test_refused_flags(kx, flags, message):
    assert message in kx.apply(KEEPER, *flags, code=2).err


def test_another_sets_object_needs_adopting(kube, kx, unique):
    kx.apply(KEEPER, "--set", "blog")
    assert f"belongs to the set blog (namespace {unique})" in kx.apply(KEEPER, *SET, code=3).result["error"]
    kx.apply(KEEPER, *SET, "--adopt")
    assert kx.delete("--set", "blog").results == []
    assert kube.alive(KEEPER)


@pytest.mark.parametrize("flags", [(), ("--exact",)])
def test_a_run_without_a_set_leaves_membership_as_it_is(kube, kx, flags):
    kx.apply(KEEPER, o.job(), *SET)
    assert kx.apply(KEEPER, *flags).result["action"] == "unchanged"
    kx.apply(o.config_map("keeper", {"a": "2"}), o.job(image="app:2"), "--recreate", *flags)
    assert kx.delete(*SET).json["summary"] == {"deleted": 2}


@pytest.mark.parametrize("landed", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("phase", ["widen", "store", "write", "prune", "narrow"])
def test_a_run_killed_at_any_phase_orphans_nothing(kube, proxy, kx, phase, landed):
    kx.apply(KEEPER, o.secret(), *SET)
    step = ["widen", "store", "write", "prune", "narrow"].index(phase)

    proxy.log.clear()
    fault = HANG_REPLY if landed else HANG

    def is_progress(each):
        """A renewal of the lock is none."""
        is_renewal = each.method == "PUT" and "lock" in each.body["data"] and each is not first_write()
        return each.is_write and not is_renewal

    def first_write():
        return next(each for each in proxy.log if each.is_write)

    proxy.once(lambda each: is_progress(each) and len(list(filter(is_progress, proxy.writes()))) == step, fault)
    process = kx.start("apply", KEEPER, o.service(), *PRUNE, "--concurrency=1", lease=0.9)  # so, in this order
    eventually(lambda: any(each.status == fault for each in proxy.log))
    process.finish(signal.SIGKILL)
    made = [each.method for each in proxy.writes() if is_progress(each)]
    assert made == ["PUT", "POST", "POST", "DELETE", "PUT"][: step + landed]
    proxy.heal()
    # The next input has neither kind, so only the record can lead to them.
    kx.apply(KEEPER, *PRUNE)
    assert (kube.get(o.secret()), kube.get(o.service()), recorded(kube)) == (None, None, ("ConfigMap", ""))
    assert kx.apply(KEEPER, o.service(), *PRUNE).json["summary"] == {"created": 1, "unchanged": 1}


def test_a_run_killed_before_its_input_is_stored_can_be_rolled_back(kube, proxy, kx):
    kx.apply(KEEPER, o.secret(), *SET)
    proxy.once(lambda each: each.method == "POST" and each.path.endswith("/secrets"), HANG)
    process = kx.start("apply", KEEPER, o.service(), *PRUNE, lease=0.9)
    eventually(lambda: not kube.get(o.secret()))
    process.finish(signal.SIGKILL)
    kx("rollback", *SET)
    assert kube.get(o.secret()) and not kube.get(o.service())


def test_a_member_stays_one_when_its_crd_drops_the_version_that_it_was_written_under(kube, kx, unique):
    kx.apply(o.crd(unique, versions=("v1", "v2")), o.widget(unique, version="v2"), *PRUNE)
    kx.apply(o.crd(unique), *SET)
    eventually(lambda: kube.request("GET", kube.path(o.widget(unique, version="v2")))[0] == 404)
    kx.apply(o.crd(unique), o.widget(unique, spec={"size": 2}), *PRUNE)
    assert kx.apply(o.crd(unique), *PRUNE).actions["Widget/one"] == "pruned"


@pytest.mark.parametrize("rule", ["--atomic", "a release with hooks", "--plan"])
def test_an_all_or_nothing_run_writes_nothing_if_a_delete_is_forbidden(kube, kx, rule):
    kx.apply(o.config_map(), o.service(), *PRUNE)
    given, plan = (o.config_map(data={"a": "2"}), *PRUNE), kx.folder / "plan.json"
    kx.diff(*given, "--save-plan", plan)
    hook = o.config_map("hook", annotations={"helm.sh/hook": "pre-upgrade"})
    more = {"--atomic": [rule], "a release with hooks": [hook], "--plan": [rule, plan]}[rule]
    kube.grant("deployer", ["get", "list", "watch", "create", "update", "patch"])
    before = kube.list(o.config_map()), kube.list(o.secret())

    ran = kx.apply(*given, *more, "--as", "deployer", code=3)
    assert (kube.list(o.config_map()), kube.list(o.secret())) == before and kube.alive(o.service())
    assert (ran.actions["ConfigMap/settings"], ran.actions["Service/web"]) == ("skipped", "failed")
    assert 'cannot delete resource "services"' in ran.err and f"{rule} writes nothing" in ran.out
