"""What managed clusters and newer releases do, played by a second client of the sandbox."""

import pytest

from kapplyx import load_manifests
from kapplyx.rules.fields.stored import Schema, as_stored
from kapplyx.sandbox import lifecycle
from tests.support import objects as o
from tests.support.kube import Kube
from tests.support.running import ROOT

SET = ("--set", "shop", "--prune")


def expression(key, *values):
    return {"key": key, "operator": "NotIn", "values": list(values)}


AKS = [expression("control-plane", "true"), expression("kubernetes.azure.com/managedby", "aks")]
TEAM, OTHER_TEAM, TIER = expression("team", "a"), expression("team", "b"), expression("tier", "db")


def hook(name, *expressions, **labels):
    config = o.webhook(name)
    selector = {"matchExpressions": list(expressions), "matchLabels": labels}
    if selector := {key: value for key, value in selector.items() if value}:
        config["webhooks"][0]["namespaceSelector"] = selector
    return config


def selector_of(kube, config):
    return kube.get(config)["webhooks"][0]["namespaceSelector"]


def append_expressions(kube, config, by="admissionsenforcer"):
    live = kube.get(config)
    live["webhooks"][0]["namespaceSelector"].setdefault("matchExpressions", []).extend(AKS)
    kube.must("PUT", kube.path(config), live, fieldManager=by)


@pytest.mark.parametrize(
    ("ours", "labels"),
    [([OTHER_TEAM, TIER], {"a": "1"}), ([TEAM], {"a": "1"}), ([TEAM, TIER], {}), ([], {})],
    ids=["changed", "one removed", "label removed", "selector removed"],
)
def test_the_expressions_of_aks_stay_while_ours_follow_the_manifest(kube, kx, unique, ours, labels):
    before, after = hook(unique, TEAM, TIER, a="1"), hook(unique, *ours, **labels)
    kx.apply(before)
    append_expressions(kube, before)
    for mode in ((), ("--read-only",), ("--exact",)):
        kx.diff(before, *mode, code=0)
    assert kx.apply(after).result["action"] == "replaced"
    assert selector_of(kube, after) == {"matchExpressions": ours + AKS, **({"matchLabels": labels} if labels else {})}
    for mode in ((), ("--read-only",), ("--exact",)):
        kx.diff(after, *mode, code=0)


@pytest.mark.parametrize("after", [[TEAM], [TEAM, AKS[0]], [TEAM, TIER, OTHER_TEAM]], ids=["both", "one", "swapped"])
def test_the_same_expressions_can_leave_a_manifest_that_stated_them(kube, kx, unique, after):
    kx.apply(hook(unique, TEAM, *AKS))
    kx.apply(hook(unique, *after))
    assert selector_of(kube, hook(unique)) == {"matchExpressions": after}


def test_the_same_expressions_go_if_a_person_added_them(kube, kx, unique):
    config = hook(unique, TEAM)
    kx.apply(config)
    append_expressions(kube, config, by="kubectl-edit")
    kx.apply(config)
    assert selector_of(kube, config) == {"matchExpressions": [TEAM]}


OPENSHIFT = {"metadata": {"annotations": {"openshift.io/sa.scc.uid-range": "1000700000/10000"}}}


def account(name, space, **more):
    return o.make("v1", "ServiceAccount", name, namespace=space, **more)


def furnish_as_openshift(kube, space):
    secrets = {
        "builder-dockercfg-aaaaa": {"openshift.io/internal-registry-auth-token.service-account": "builder"},
        "default-dockercfg-bbbbb": {"openshift.io/token-secret.name": "default-token-ccccc"},
        "default-token-ccccc": {"kubernetes.io/created-by": "openshift.io/create-dockercfg-secrets"},
    }
    made = [account("builder", space), account("deployer", space)]
    made += [o.config_map("openshift-service-ca.crt", namespace=space)]
    made += [o.secret(name, namespace=space, annotations=marks) for name, marks in secrets.items()]
    for role in ("system:deployer", "system:image-builder", "system:image-puller"):
        bound = {"kind": "ClusterRole", "name": role}
        made += [o.make("rbac.authorization.k8s.io/v1", "RoleBinding", f"{role}s", namespace=space, roleRef=bound)]
    for each in made:
        kube.create(each, by="openshift-controller-manager")


def test_what_openshift_puts_in_a_namespace_does_not_hold_it(kube, kx, unique):
    space = f"{unique}-app"
    kx.apply(o.config_map(), o.namespace(space), *SET)
    furnish_as_openshift(kube, space)

    def held_by():
        (result,) = (each for each in kx.apply(o.config_map(), *SET).results if each["kind"] == "Namespace")
        return result["action"] != "pruned" and result["warnings"][0].partition("it still holds ")[2]

    assert held_by().endswith("and 8 more"), "OpenShift has not annotated the namespace"
    kube.patch(o.namespace(space), OPENSHIFT)
    own = o.secret("builder-dockercfg-mine", namespace=space)
    kube.create(own)
    assert held_by() == "secret/builder-dockercfg-mine"
    kube.delete(own)
    for section, key in (("annotations", "kapplyx/prune"), ("labels", "applyset.kubernetes.io/part-of")):
        kube.patch(account("builder", space), {"metadata": {section: {key: "false"}}})
        assert held_by() == "serviceaccount/builder"
        kube.patch(account("builder", space), {"metadata": {section: None}})
    assert held_by() is False


@pytest.mark.parametrize("gate", ["true", "false"])
def test_a_read_only_diff_follows_the_gate_of_max_unavailable(binaries, tmp_path, use_config, kx, gate):
    folder = tmp_path / "bin"
    folder.mkdir()
    for program in binaries.iterdir():
        (folder / program.name).symlink_to(program)
    server = folder / "kube-apiserver"
    server.unlink()
    server.write_text(f'#!/bin/sh\nexec {binaries / server.name} "$@" --feature-gates=MaxUnavailableStatefulSet={gate}')
    server.chmod(0o755)

    def database(image, **rolling):
        strategy = {"updateStrategy": {"rollingUpdate": rolling}} if rolling else {}
        return o.deployment(kind="StatefulSet", spec={"replicas": 0, **strategy}, image=image)

    with lifecycle.started(folder) as kubeconfig:
        kube = Kube(kubeconfig)
        use_config(kube.config())
        kx.apply(database("app:1"))
        stored = kube.get(database("app:1"))["spec"]["updateStrategy"]["rollingUpdate"]
        assert ("maxUnavailable" in stored) == (gate == "true")
        for given in (database("app:2"), database("app:3", maxUnavailable=2), database("app:4")):
            assert kx.diff(given, "--read-only").result["changes"] == kx.apply(given).result["changes"]


@pytest.mark.parametrize(("stated", "before", "after"), [(None, True, False), (True, False, True), (True, None, None)])
def test_a_read_only_diff_follows_the_gate_of_volume_limit_scaling(stated, before, after):
    def driver(value):
        spec = {} if value is None else {"preventPodSchedulingIfMissing": value}
        return o.make("storage.k8s.io/v1", "CSIDriver", "a", spec=spec)

    assert as_stored(driver(stated), driver(before), Schema({}, {})) == driver(after)


def test_the_sync_manifest_is_not_root_but_leaves_the_user_to_openshift():
    spec = load_manifests(ROOT / "deploy/sync.yaml")[-1].body["spec"]["template"]["spec"]
    assert spec["securityContext"]["runAsNonRoot"]
    for each in (spec, *spec["containers"]):
        assert not {"runAsUser", "runAsGroup", "fsGroup"} & each["securityContext"].keys()
