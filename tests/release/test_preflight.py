"""Preflight on a real control plane: the causes that it names, and the alarms that it must not raise."""

import pytest

from tests.support import objects as o
from tests.support.kube import eventually

ENFORCE = "pod-security.kubernetes.io/enforce"
SIZED = {"resources": {"requests": {"cpu": "100m"}}}
FAIL = ("--preflight", "fail")


def reader(name, source="configMapKeyRef", of="settings", key="a", **spec):
    variable = {"name": "A", "valueFrom": {source: {"name": of, "key": key}}}
    return o.deployment(name, container={**SIZED, "env": [variable]}, **spec)


def four():
    return (
        o.deployment("forbidden", container=SIZED, hostNetwork=True),
        o.deployment("unsized"),
        o.deployment("no-account", container=SIZED, serviceAccountName="robot"),
        reader("no-settings"),
    )


def warnings(ran):
    return {each["name"]: " ".join(each["warnings"]) for each in ran.results if "its Pods" in str(each["warnings"])}


def set_quota(kube, **hard):
    quota = kube.create(o.quota(**hard))
    eventually(lambda: kube.get(quota)["status"].get("used"))
    return quota


@pytest.fixture
def strict(kube, unique):
    """The namespace enforces the baseline level, and has a quota that demands requests."""
    kube.patch(o.namespace(unique), {"metadata": {"labels": {ENFORCE: "baseline"}}})
    set_quota(kube, cpu="1")


def test_it_names_each_cause_and_fail_writes_nothing(strict, proxy, kx):
    causes = {
        "forbidden": 'violates PodSecurity "baseline:latest": host namespaces',
        "unsized": "failed quota: quota: must specify cpu",
        "no-account": "serviceaccount/robot is in neither the input nor the cluster",
        "no-settings": "configmap/settings is in neither the input nor the cluster",
    }
    warned = warnings(kx.diff(*four()))
    ran = kx.apply(*four(), o.secret(), *FAIL, "--set", "shop", code=3)
    errors = {each["name"]: each["error"] for each in ran.results}
    for name, cause in causes.items():
        assert f"its Pods cannot start: {cause}" in warned[name]
        assert errors[name].startswith(f"its Pods cannot start: {cause}")
    assert errors["login"] == "--preflight fail writes nothing, because preflight failed"
    assert not [each for each in proxy.log if each.is_write]
    kx.diff(*four(), *FAIL, code=3)


def test_policies_of_the_input_count_before_they_exist(kube, kx, unique):
    policies = o.namespace(f"{unique}-new", labels={ENFORCE: "baseline"}), o.quota(cpu="1")
    warned = warnings(kx.diff(*policies, *four(), "-n", f"{unique}-new"))
    assert len(warned) == 4
    assert warned["forbidden"].endswith('cannot start: PodSecurity "baseline" forbids hostNetwork')
    assert "may not start: the quota quota requires requests.cpu" in warned["unsized"]
    assert "cannot start" in warnings(kx.diff(o.quota(cpu="1"), o.deployment()))["web"]


@pytest.mark.parametrize(
    ("flags", "warns"),
    [((), False), (("--dry-run",), True), (("--atomic",), True), (("--atomic", "--preflight=off"), False)],
)
def test_the_default(kube, kx, flags, warns):
    assert bool(warnings(kx.apply(reader("web", spec={"replicas": 0}), *flags))) == warns


def test_warn_writes_although_the_dry_run_fails(kube, kx):
    kx.apply(o.config_map("other"))
    given = o.config_map("bad", {"not a key": "1"}), o.config_map("other", {"a": "2"}), reader("web")
    ran = kx.apply(*given, "--preflight", "warn", code=3)
    assert list(ran.actions.values()) == ["failed", "replaced", "created"]
    assert kube.get(given[1])["data"] == {"a": "2"}
    assert list(warnings(ran)) == ["web"]


def test_what_the_run_itself_brings_is_no_alarm(strict, kx, unique):
    limits = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "10m"}}]}
    account = {"kubernetes.io/service-account.name": "robot"}
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": o.claim("any")["spec"]}]}
    mounts = {**SIZED, "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    ran = kx.diff(
        o.namespace(unique, labels={ENFORCE: "privileged"}),
        o.make("v1", "LimitRange", "limits", spec=limits),
        o.make("v1", "ServiceAccount", "robot"),
        o.make("v1", "Secret", "token", annotations=account, type="kubernetes.io/service-account-token"),
        o.config_map(),
        *four(),
        reader("token", "secretKeyRef", "token", "token"),
        reader("root", of="kube-root-ca.crt", key="ca.crt", serviceAccountName="default"),
        o.deployment("db", "StatefulSet", claims, container=mounts),
        o.edited(o.job(), {"spec": {"template": {"spec": o.pod_spec(container={"args": ["--secret=made"]})}}}),
        reader("made", "secretKeyRef", "made"),
    )
    assert warnings(ran) == {}
    assert "job.batch/migrate provides secret/made" in ran.err
    assert warnings(kx.diff(o.quota(pods="5"), o.deployment())) == {}


def test_a_new_account_does_not_hide_the_next_cause(strict, kx):
    ran = kx.diff(o.make("v1", "ServiceAccount", "robot"), o.deployment(serviceAccountName="robot"))
    assert "must specify cpu" in warnings(ran)["web"]


def test_a_full_quota_stops_only_new_workloads(kube, kx):
    quota = set_quota(kube, cpu="100m")
    kx.apply(o.deployment(container=SIZED))
    eventually(lambda: kube.get(quota)["status"]["used"]["cpu"] == "100m")
    assert warnings(kx.diff(o.deployment(container=SIZED, image="app:2"))) == {}
    assert "exceeded quota" in warnings(kx.diff(o.deployment("more", container=SIZED)))["more"]
    assert "exceeded quota" in warnings(kx.diff(o.deployment(container={"resources": {"requests": {"cpu": 1}}})))["web"]


def test_kept_fields_and_keys_count_and_dropped_keys_do_not(kube, kx):
    kx.apply(o.config_map(data={"a": "1", "b": "1"}), o.deployment(spec={"replicas": 0}))
    kube.patch(o.config_map(), {"data": {"c": "1"}})
    kube.patch(o.deployment(), {"spec": {"template": {"spec": o.pod_spec(container=SIZED)}}}, strategic=True)
    set_quota(kube, cpu="1")
    ran = kx.diff(o.config_map(), *(reader(key, key=key) for key in "abc"), o.deployment(image="app:2"))
    assert warnings(ran) == {"b": "its Pods cannot start: configmap/settings has no key b"}


def test_what_is_about_to_be_pruned_is_missing(kube, kx):
    kx.apply(o.config_map(), reader("same"), "--set", "shop")
    given = reader("same"), reader("new"), "--set", "shop", "--allow-loss", "cm/settings"
    assert warnings(kx.diff(*given)) == {}
    assert list(warnings(kx.diff(*given, "--prune"))) == ["same", "new"]
    ran = kx.apply(*given, "--prune", *FAIL, code=3)
    assert all("--prune deletes it" in each["error"] for each in ran.results[:2])
    assert ran.actions["ConfigMap/settings"] == "skipped" and kube.get(o.config_map())


def test_each_object_is_read_once_and_unchanged_workloads_cost_nothing(kube, proxy, kx):
    kube.create(o.config_map())
    given = reader("one"), reader("two")
    kx.apply(*given, *FAIL)
    assert len([each for each in proxy.log if each.path.endswith("/configmaps/settings")]) == 1
    proxy.log.clear()
    kx.diff(*given, code=0)
    assert not [each for each in proxy.log if "/configmaps" in each.path or "/pods" in each.path]


def test_checks_without_the_right_are_skipped_with_one_note(kube, kx):
    kube.grant("ci", ["get", "create", "update"], ["deployments"], ["apps"])
    ran = kx.apply(reader("one"), reader("two", "secretKeyRef"), *FAIL, "--as", "ci")
    assert ran.json["summary"] == {"created": 2}
    assert ran.err.count("Preflight") == 1
    assert "create pods, get configmaps, get secrets" in ran.err


def test_the_trial_pod_finds_an_account_that_may_not_be_read(kube, kx):
    kube.grant("ci", ["get", "create"], ["deployments", "pods"], ["*"])
    assert "serviceaccount/robot" in warnings(kx.diff(o.deployment(serviceAccountName="robot"), "--as", "ci"))["web"]
