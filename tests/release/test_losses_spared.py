"""What a prune spares until the user names it."""

import json
import signal

import pytest

import kapplyx
from tests.support import kubelet
from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.world import World

SET = ("--set", "shop")
PRUNE = (*SET, "--prune")
CLAIM = o.claim("none")
READS_LOGIN = {"envFrom": [{"secretRef": {"name": "login"}}]}
OTHER = o.config_map("other")


def database(**spec):
    templates = [{"metadata": {"name": "data"}, "spec": CLAIM["spec"]}]
    return o.deployment("db", "StatefulSet", {"volumeClaimTemplates": templates, **spec}, container=READS_LOGIN)


def its_claim(kube):
    return eventually(lambda: kube.get(o.claim("none", "data-db-0")))


def reader(config, **spec):
    return o.deployment(spec=spec, container={"envFrom": [{"configMapRef": {"name": config}}]})


def run_its_pod(kube):
    (pod,) = kubelet.pods(kube, "web")
    kubelet.report(kube, pod, "Running")
    return pod


def test_a_claim_stays_in_the_set_until_it_is_named(kube, kx):
    kx.apply(CLAIM, o.claim("none", "logs"), OTHER, *PRUNE)
    for _ in range(2):
        foretold, ran = kx.diff(OTHER, *PRUNE, code=0), kx.apply(OTHER, *PRUNE, "--max-prune", 0)
        assert foretold.actions == ran.actions and "--allow-loss pvc/data" in ran.results[1]["warnings"][0]
    assert kx.diff(OTHER, *PRUNE, "--allow-loss", "pvc/d*").json["summary"]["pruned"] == 1
    with kapplyx.connect() as cluster:
        kapplyx.apply(cluster, [OTHER], set_name="shop", prune=True, allow_loss="PersistentVolumeClaim/data")
    assert not kube.alive(CLAIM) and kube.alive(o.claim("none", "logs"))


@pytest.mark.parametrize("text", ["data", "pvc/", "*/data", "pvc/a,pvc/b"])
def test_consent_that_names_no_object_is_bad_usage(kx, text):
    assert "takes KIND/NAME" in kx.apply(OTHER, "--allow-loss", text, code=2).err


def test_consent_does_not_lift_a_keep_mark(kube, kx):
    kx.apply(o.annotated(CLAIM, {"kapplyx/prune": "false"}), *PRUNE)
    kx.apply(OTHER, *PRUNE, "--allow-loss", "pvc/*")
    assert kube.alive(CLAIM)


def test_what_would_take_a_claim_along_stays_with_all_that_it_uses(kube, kx):
    db = database(persistentVolumeClaimRetentionPolicy={"whenDeleted": "Delete"})
    owner = kx.apply(db, o.secret(), o.config_map("owner"), *PRUNE).results[1]
    reference = {key: owner[key] for key in ("apiVersion", "kind", "name", "uid")}
    kube.create(o.edited(CLAIM, {"metadata": {"ownerReferences": [reference]}}))
    eventually(lambda: its_claim(kube)["metadata"].get("ownerReferences"))
    assert kx.apply(OTHER, *PRUNE).json["summary"] == {"created": 1, "skipped": 3}
    assert kx.apply(OTHER, *PRUNE, "--allow-loss", "sts/db").json["summary"]["pruned"] == 2


def test_what_a_workload_requires_stays_while_it_does(kube, kx):
    account, registry = o.make("v1", "ServiceAccount", "web"), o.secret("registry")
    optional = {"envFrom": [*READS_LOGIN["envFrom"], {"configMapRef": {"name": "settings", "optional": True}}]}
    web = o.deployment(container=optional, serviceAccountName="web", imagePullSecrets=[{"name": "registry"}])
    kx.apply(web, account, registry, o.secret(), o.config_map(), *PRUNE)
    ran = kx.apply(web, *PRUNE)
    assert [name for name, action in ran.actions.items() if action == "pruned"] == ["ConfigMap/settings"]
    assert kx.apply(o.deployment(), *PRUNE).json["summary"] == {"replaced": 1, "pruned": 3}


@pytest.mark.parametrize("leaves", ["with it", "before it", "by hand", "by rollback", "and the run is killed"])
def test_a_password_stays_for_as_long_as_its_data(kube, proxy, kx, leaves):
    kx.apply(OTHER, *PRUNE)
    kx.apply(OTHER, database(), o.secret(), *PRUNE)
    data = its_claim(kube)
    if leaves == "before it":
        kx.apply(OTHER, o.secret(), *PRUNE)
    elif leaves == "by hand":
        kube.delete(database())
    elif leaves == "by rollback":
        kx("rollback", *SET)
    elif leaves == "and the run is killed":  # in a set of a release that recorded no links
        kube.patch(o.config_map("kapplyx.set.shop"), {"data": {"claim-secrets": None}})
        proxy.always(lambda each: each.method == "PUT" and not kube.get(database()), 400)
        kx.apply(OTHER, *PRUNE)
        proxy.heal()
        kube.patch(o.config_map("kapplyx.set.shop"), {"data": {"lock": None}})
    for _ in range(2):
        assert "password of the data in persistentvolumeclaim/data-db-0" in kx.apply(OTHER, *PRUNE).err
    assert not kube.get(database())
    kube.delete(o.claim("none", data["metadata"]["name"]))
    assert kx.apply(OTHER, *PRUNE).actions["Secret/login"] == "pruned"
    assert "claim-secrets" not in kube.get(o.config_map("kapplyx.set.shop"))["data"]


def test_a_secret_that_a_workload_with_data_no_longer_reads_is_pruned(kube, kx):
    kx.apply(database(), o.secret(), *PRUNE)
    its_claim(kube)
    renamed = json.loads(json.dumps(database()).replace("login", "login-2"))
    assert kx.apply(renamed, o.secret("login-2"), *PRUNE).actions["Secret/login"] == "pruned"


@pytest.mark.parametrize("key", ["added", "placeholder"])
@pytest.mark.parametrize("rewritten", [False, True])
def test_a_secret_with_a_value_that_somebody_else_wrote_stays_until_it_is_named(kube, kx, key, rewritten):
    login = o.edited(o.secret(), {"stringData": {"placeholder": ""}})
    kx.apply(OTHER, *PRUNE)
    kx.apply(OTHER, login, *PRUNE)
    kube.patch(login, {"stringData": {key: "only copy"}}, by="kubectl-patch")
    if rewritten:
        kx.apply(OTHER, o.labelled(login, version="2"), *PRUNE)
    assert f"only copy of {key}, which" in kx("rollback", *SET, "--to", 1).err
    assert kx.diff(OTHER, *PRUNE, code=0).actions == kx.apply(OTHER, *PRUNE).actions
    assert kx.apply(OTHER, *PRUNE, "--allow-loss", "secret/login").actions["Secret/login"] == "pruned"


def test_a_secret_that_was_restored_from_a_backup_and_applied_again_is_pruned(kube, kx, unique):
    world = World(kube, f"{unique}-shop")
    flags = (*PRUNE, "-n", world.kube.namespace)
    kx.apply(OTHER, o.secret(), *flags)
    world.restore([o.secret()])
    kx.apply(OTHER, o.secret(), *flags)
    assert kx.apply(OTHER, *flags).actions["Secret/login"] == "pruned"


def test_a_token_that_the_control_plane_issued_is_revoked_by_a_prune(kube, kx):
    account, annotations = o.make("v1", "ServiceAccount", "ci"), {"kubernetes.io/service-account.name": "ci"}
    token = o.make("v1", "Secret", "ci", annotations=annotations, type="kubernetes.io/service-account-token")
    kx.apply(account, token, *PRUNE)
    eventually(lambda: kube.get(token).get("data"))
    assert kx.apply(account, *PRUNE).actions["Secret/ci"] == "pruned"


def test_without_the_right_to_list_claims_a_password_stays(kube, kx):
    kx.apply(database(replicas=0), o.secret(), *PRUNE)
    kube.grant("narrow", ["*"], ["configmaps", "secrets", "statefulsets"])
    assert "claims cannot be listed" in kx.apply(OTHER, *PRUNE, "--as", "narrow").err
    assert kx.apply(OTHER, *PRUNE).actions["Secret/login"] == "pruned"


def test_the_undo_keeps_the_password_of_a_claim_that_it_leaves(kube, kx):
    process = kx.start("apply", database(), o.secret(), o.secret("unrelated"), *PRUNE, "--atomic", "-o", "json")
    its_claim(kube)
    process.says("Waiting for statefulset")
    assert process.finish(signal.SIGTERM).json["rollback"] == "complete"
    assert kube.get(o.secret()) and not kube.get(database()) and not kube.get(o.secret("unrelated"))
    assert kx.apply(OTHER, *PRUNE).actions["Secret/login"] == "skipped"


def test_what_old_pods_read_is_pruned_once_they_have_gone(kube, kx):
    kx.apply(o.config_map("one"), reader("one"), *PRUNE)
    pod = run_its_pod(kube)
    given = (o.config_map("two"), reader("two"), *PRUNE)
    assert kx.diff(*given).actions["ConfigMap/one"] == "pruned"
    process = kx.start("apply", *given, "-o", "json")
    process.says("Waiting for the old Pods of deployment.apps/web")
    assert kube.get(o.config_map("one"))
    kube.delete(o.pod(pod["metadata"]["name"]))
    assert process.finish().actions["ConfigMap/one"] == "pruned"


def test_at_the_timeout_it_is_spared_and_the_rest_is_pruned(kube, kx):
    kx.apply(o.config_map("one"), OTHER, reader("one"), *PRUNE)
    run_its_pod(kube)
    given = (o.config_map("two"), reader("two"), *PRUNE, "--timeout", "5s")
    ran = kx.apply(*given)
    assert (ran.actions["ConfigMap/one"], ran.actions["ConfigMap/other"]) == ("skipped", "pruned")
    assert kx.apply(*given, "--allow-loss", "cm/one").actions["ConfigMap/one"] == "pruned"


@pytest.mark.parametrize("cause", ["a pause", "no right to list Pods"])
def test_it_is_spared_without_a_wait_that_could_not_end(kube, kx, cause):
    kx.apply(o.config_map("one"), reader("one"), *PRUNE)
    run_its_pod(kube)
    kube.grant("narrow", ["*"], ["configmaps", "secrets", "deployments"])
    if cause == "a pause":
        kube.patch(reader("one"), {"spec": {"paused": True}}, by="kubectl-rollout")
    given = (o.config_map("two"), reader("two"), *PRUNE, *["--as", "narrow"] * (cause != "a pause"))
    foretold, ran = kx.diff(*given), kx.apply(*given)
    assert foretold.actions == ran.actions and ran.actions["ConfigMap/one"] == "skipped" and "Waiting" not in ran.err
