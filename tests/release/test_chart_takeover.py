"""Moving in from Helm and out again, and whether a run is an install or an upgrade."""

import pytest

from tests.support import objects as o
from tests.support.charts import chart, telling
from tests.support.world import killed_after

pytestmark = pytest.mark.usefixtures("helm", "kube")

SET = ("--set", "shop")
PRUNE = (*SET, "--prune")
TOLD = telling(upgrade=".Release.IsUpgrade", revision=".Release.Revision", tag=".Values.tag")


@pytest.fixture
def helm(helm, kube):
    """Goes past the proxy, since Helm sends no token over plain HTTP."""
    return lambda *args: helm(*args, "--kubeconfig", kube.kubeconfig, "-n", kube.namespace)


def told(kube):
    return kube.get(o.config_map("told"))["data"]


def refuse_once(proxy, name):
    proxy.once(lambda each: each.is_write and (each.body.get("metadata") or {}).get("name") == name, 400)


def retire(kube):
    kube.kubectl("delete", "secret", "-l", "owner=helm")


def test_helms_release_is_the_first_revision_with_its_number_and_values(kube, kx, helm, tmp_path):
    old = chart(tmp_path / "shop", TOLD, o.config_map("dropped"), o.claim("none"))
    for _ in range(2):
        helm("upgrade", "--install", "shop", old, "--set=tag=20270115")
    given = "--chart", chart(old, TOLD, o.secret()), *PRUNE
    assert "--reuse-values" in kx.apply(*given, code=2).err
    kx.diff(*given, "--reuse-values", "--save-plan", plan := tmp_path / "plan.json")
    ran = kx.apply(*given, "--reuse-values", "--plan", plan)
    assert (ran.actions["ConfigMap/dropped"], ran.actions["PersistentVolumeClaim/data"]) == ("pruned", "skipped")
    assert told(kube) == {"upgrade": "true", "revision": "3", "tag": "20270115"}
    assert [(each["revision"], each["command"]) for each in kx.history(*SET)] == [(2, "helm"), (3, "apply")]
    retire(kube)
    kx("rollback", *SET)
    assert told(kube)["revision"] == "2" and kube.get(o.config_map("dropped")) and not kube.get(o.secret())


def test_without_prune_what_was_dropped_joins_the_set_and_is_not_awaited(kube, kx, helm, tmp_path):
    helm("install", "shop", old := chart(tmp_path / "shop", o.config_map(), o.deployment()))
    given = "--chart", chart(old, o.config_map()), *SET
    kx.apply(*given, "--wait", "--timeout", "20s")
    assert kx.apply(*given, "--prune").actions["Deployment/web"] == "pruned"


@pytest.mark.parametrize("flags", [(), ("--history", "0")])
def test_a_failed_takeover_is_retried_as_an_upgrade_once_helms_record_has_gone(kube, proxy, kx, helm, tmp_path, flags):
    helm("install", "shop", old := chart(tmp_path / "shop", TOLD, o.config_map("dropped")))
    given = "--chart", chart(old, TOLD, o.secret("early", annotations={"helm.sh/hook": "pre-upgrade"})), *PRUNE, *flags
    refuse_once(proxy, "early")
    kx.apply(*given, code=3)
    retire(kube)
    ran = kx.apply(*given, *["--reset-values"] * bool(flags))  # without history, nothing tells that Helm had no values
    assert told(kube)["upgrade"] == "true" and ran.actions["Secret/early"] == "created"
    assert flags or ran.actions["ConfigMap/dropped"] == "pruned"


def kill(kube, proxy, kx, given, is_lost):
    proxy.always(is_lost, 400)
    kx.apply(*given, code=None)
    proxy.heal()
    kube.patch(o.config_map("kapplyx.set.shop"), {"data": {"lock": None}})


def test_a_takeover_that_is_killed_early_forgets_nothing_of_helms_release(kube, proxy, kx, helm, tmp_path):
    helm("install", "shop", old := chart(tmp_path / "shop", TOLD, o.config_map("dropped")), "--set=tag=large")
    given = "--chart", chart(old, TOLD), *PRUNE, "--reuse-values"
    kill(kube, proxy, kx, given, killed_after(2))  # the record lists Helm's revision, whose input is not stored yet
    assert kx.apply(*given).actions["ConfigMap/dropped"] == "pruned" and told(kube)["tag"] == "large"


def test_a_killed_takeover_does_not_make_unknown_values_pass(kube, proxy, kx, helm, tmp_path):
    helm("install", "shop", old := chart(tmp_path / "shop", TOLD), "--set=tag=large")
    given = "--chart", chart(old, TOLD, o.secret(annotations={"helm.sh/hook": "pre-upgrade"})), *SET, "--reuse-values"
    kill(kube, proxy, kx, given, killed_after(1))
    retire(kube)
    assert "are not known" in kx.apply(*given, code=2).err


def test_a_rollback_to_helms_release_deletes_what_a_killed_takeover_created(kube, proxy, kx, helm, tmp_path):
    helm("install", "shop", old := chart(tmp_path / "shop", TOLD))

    def unlocks(each):
        return each.is_write and each.path.endswith("/kapplyx.set.shop") and "lock" not in each.body["data"]

    kill(kube, proxy, kx, ("--chart", chart(old, o.secret()), *SET), unlocks)
    assert kube.get(o.secret())
    kx("rollback", *SET, "--to", 1)
    assert not kube.get(o.secret())


def test_helms_revision_is_not_offered_if_it_could_not_be_stored(proxy, kx, helm, tmp_path):
    helm("install", "shop", folder := chart(tmp_path / "shop", TOLD))
    proxy.always(lambda each: each.is_write and each.path.endswith("/secrets"), 403)
    kx.apply("--chart", folder, *SET)
    assert "stored input: no others" in kx("show", *SET, code=3).err


def test_an_undone_takeover_leaves_the_release_to_helm(kube, proxy, kx, helm, tmp_path):
    helm("install", "shop", old := chart(tmp_path / "shop", o.config_map(), o.config_map("dropped")))
    before = [o.content(each) for each in kube.list(o.config_map(), labelSelector="app.kubernetes.io/managed-by")]
    refuse_once(proxy, "web")
    kx.apply("--chart", chart(old, o.config_map(data={"a": "2"}), o.deployment()), *PRUNE, "--atomic", code=3)
    assert [
        o.content(each) for each in kube.list(o.config_map(), labelSelector="app.kubernetes.io/managed-by")
    ] == before
    assert not kube.get(o.config_map("kapplyx.set.shop"))
    helm("upgrade", "shop", chart(old, o.config_map(data={"a": "3"})))  # Helm 4 would conflict with our fields


@pytest.mark.parametrize("flags", [(), ("--reuse-values",)])
def test_a_takeover_that_cannot_read_helms_values_does_not_deploy_the_defaults(kube, kx, helm, tmp_path, flags):
    helm("install", "shop", folder := chart(tmp_path / "shop", TOLD), "--set=tag=large")
    retire(kube)
    assert "Helm release shop" in kx.apply("--chart", folder, *SET, *flags, code=2).err
    assert told(kube)["tag"] == "large"
    kx.apply("--chart", folder, *SET, "--reset-values")


def test_values_can_be_reused_on_an_install_but_not_once_their_set_has_gone(kx, tmp_path):
    given = "--chart", chart(tmp_path / "shop", TOLD), *SET, "--reuse-values"
    kx.apply(*given, "--set-value", "tag=large")
    kx.delete(*SET, "--orphan")
    assert "no values to reuse" in kx.apply(*given, code=2).err


def test_a_retried_install_is_an_install_and_keeps_its_password(kube, proxy, kx, tmp_path):
    login = o.secret(value="{{ randAlphaNum 16 }}")
    given = "--chart", chart(tmp_path / "shop", TOLD, login, o.deployment()), *PRUNE
    refuse_once(proxy, "web")
    kx.apply(*given, code=3)
    first = kube.get(login)["data"]
    kx.apply(*given)
    assert told(kube)["upgrade"] == "false" and kube.get(login)["data"] == first
    kx.apply("--chart", chart(tmp_path / "shop", TOLD, o.secret(value="rotated")), *SET)
    kx("rollback", *SET)
    assert kube.get(login)["data"] == first


def test_a_rollback_leaves_a_password_that_was_rotated_by_hand(kube, kx, tmp_path):
    login = o.make("v1", "Secret", "login", stringData={"password": "first", "tag": "{{ .Values.tag }}"})
    for tag in "ab":
        kx.apply("--chart", chart(tmp_path / "shop", login), *SET, "--set-value", f"tag={tag}")
    rotated = kube.patch(login, {"stringData": {"password": "rotated"}})["data"]
    assert "password is not rolled back" in kx("rollback", *SET).err
    assert kube.get(login)["data"] == rotated | {"tag": "YQ=="}


def test_objects_that_exist_make_an_upgrade_also_when_that_is_retried(kube, proxy, kx, tmp_path):
    given = "--chart", chart(tmp_path / "shop", TOLD, o.secret(), o.deployment()), *PRUNE
    kx.apply(o.secret())
    refuse_once(proxy, "web")
    kx.apply(*given, code=3)
    kx.apply(*given)
    assert told(kube)["upgrade"] == "true"


def test_the_way_back_lets_helm_change_and_remove_fields(kube, kx, helm, tmp_path):
    folder = chart(tmp_path / "shop", o.config_map(data={"a": "1", "b": "1"}))
    kx.apply("--chart", folder, *SET)
    kx.delete(*SET, "--orphan")
    client_side = ["--server-side=false"] * helm("version", "--short").startswith("v4")
    helm("upgrade", "--install", "shop", folder, "--take-ownership", *client_side)
    helm("upgrade", "shop", chart(folder, o.config_map(data={"a": "2"})))
    assert kube.get(o.config_map())["data"] == {"a": "2"}
