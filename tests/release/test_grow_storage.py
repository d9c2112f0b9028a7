"""With --recreate, a larger claim template grows a StatefulSet's claims, and costs no Pod and no claim."""

import time

import pytest

from tests.support import kubelet
from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.proxy import HANG_REPLY

SET = ("--set", "shop", "--prune")
RESTARTED = {"annotations": {"kubectl.kubernetes.io/restartedAt": "2026-01-05T10:00:00Z"}}


class Database:
    """A StatefulSet with two bound claims. Its manifest leaves the replicas to the cluster."""

    def __init__(self, kube, kx, *, expands=True, **spec):
        self._kube, self._spec = kube, {"podManagementPolicy": "Parallel", **spec}
        name = kube.namespace
        kube.create(
            o.make("storage.k8s.io/v1", "StorageClass", name, provisioner="a.b/c", allowVolumeExpansion=expands)
        )
        for number in range(2):
            kube.create(o.edited(o.volume(name), {"metadata": {"name": f"{name}-{number}"}}))
        first = {"spec": {"replicas": 2, "template": {"metadata": RESTARTED}}}
        kx.apply(o.edited(self("1Gi"), {"spec": {"replicas": 0}}), o.config_map(), *SET)
        kube.patch(self("1Gi"), first, by="kubectl-rollout")
        kx.apply(self("1Gi"), o.config_map(), *SET)
        eventually(lambda: [each["status"]["phase"] for each in kube.list(o.claim(""))] == ["Bound"] * 2)
        kubelet.pods(kube, "db", 2)
        self.first_uids = self.uids()

    def __call__(self, size, image="app:1", **spec):
        claim = o.edited(o.claim(self._kube.namespace), {"spec": {"resources": {"requests": {"storage": size}}}})
        templates = [{"metadata": {"name": "data"}, "spec": claim["spec"]}]
        return o.deployment("db", "StatefulSet", {"volumeClaimTemplates": templates, **self._spec, **spec}, image=image)

    def uids(self):
        found = [*self._kube.list(o.pod()), *self._kube.list(o.claim(""))]
        return [each["metadata"]["uid"] for each in found if "deletionTimestamp" not in each["metadata"]]

    def sizes(self):
        return [each["spec"]["resources"]["requests"]["storage"] for each in self._kube.list(o.claim(""))]

    def keeps_its_restart(self, kx, *flags):
        """Whether the next change leaves the mark of `kubectl rollout restart`, and so the Pods."""
        changes = kx.diff(o.labelled(self("2Gi"), a="b"), *flags).result["changes"]
        return [each["path"][-1] for each in changes] == ["a"]

    def has_its_pods(self):
        """Whether the new StatefulSet has taken over both Pods, and takes them for up to date."""
        eventually(lambda: self._kube.get(self("1Gi"))["status"].get("updatedReplicas") == 2)
        return self.uids() == self.first_uids


def test_the_claims_grow_and_the_pods_stay(kube, proxy, kx):
    db = Database(kube, kx, persistentVolumeClaimRetentionPolicy={"whenDeleted": "Delete"})
    kube.create(o.claim("none", "data-db-1-0"))  # of the StatefulSet db-1
    db.first_uids, given = db.uids(), (db("2Gi"), o.config_map(), *SET)
    assert "use --recreate to grow its claims" in kx.apply(*given, code=3).results[-1]["error"]
    foretold, local = (kx.diff(*given, "--recreate", *flags).results[-1] for flags in ((), ["--read-only"]))
    assert db.sizes() == ["1Gi"] * 3
    result = kx.apply(*given, "--recreate").results[-1]
    assert result["warnings"] == foretold["warnings"] == local["warnings"] and result["action"] == "recreated"
    assert "data-db-0 to 2Gi" in result["warnings"][0] and result["changes"] == foretold["changes"]
    assert db.sizes() == ["2Gi", "2Gi", "1Gi"] and db.has_its_pods()
    assert kx.apply(*given, "--recreate").json["summary"] == {"unchanged": 2}
    assert db.keeps_its_restart(kx, *SET[:2])


@pytest.mark.parametrize(
    ("size", "rights", "error"),
    [("2Gi", (), "cannot grow"), ("500Mi", (), "cannot shrink"), ("2Gi", ("--as", "narrow"), "the right to list")],
)
def test_nothing_is_written_if_a_claim_cannot_follow(kube, proxy, kx, size, rights, error):
    db = Database(kube, kx, expands=size != "2Gi" or bool(rights))
    kube.grant("narrow", ["*"], ["statefulsets", "configmaps", "secrets"])
    proxy.log.clear()
    for more in ((), SET):
        given = (db(size), o.config_map(data={"a": "2"}), "--recreate", *rights, *more)
        assert error in kx.apply(*given, code=3).results[-1]["error"]
    assert error in kx.diff(*given, code=3).results[-1]["error"] and not proxy.writes()


@pytest.mark.parametrize(("method", "name"), [("PUT", "data-db-0"), ("DELETE", "db")])
def test_the_next_run_finishes_one_that_was_killed(kube, proxy, kx, method, name):
    db = Database(kube, kx)
    proxy.once(lambda each: each.is_write and each.method == method and each.path.endswith(f"/{name}"), HANG_REPLY)
    process = kx.start("apply", db("2Gi"), "--recreate")
    eventually(lambda: any(each.status == HANG_REPLY for each in proxy.log))
    process.popen.kill()
    kx.apply(db("2Gi"), "--recreate")
    assert db.sizes() == ["2Gi"] * 2 and db.has_its_pods() and db.keeps_its_restart(kx)


@pytest.mark.parametrize("left", ["Pods", "claims"])
def test_the_undo_leaves_a_new_stateful_set_that_has_taken_something_over(kube, kx, left):
    policy = {"whenDeleted": "Retain" if left == "Pods" else "Delete"}
    db = Database(kube, kx)
    kube.must("DELETE", kube.path(db("1Gi")), propagationPolicy="Orphan" if left == "Pods" else "Background")
    eventually(lambda: not kube.get(db("1Gi")) and len(db.uids()) == (4 if left == "Pods" else 2))
    time.sleep(1)  # the server's times are in whole seconds
    new = db("1Gi", replicas=2, persistentVolumeClaimRetentionPolicy=policy)
    assert "was there before" in kx.apply(new, "--atomic", "--timeout=1s", code=3).err and kube.alive(new)


def test_the_claims_grow_too_if_another_immutable_field_costs_the_pods(kube, kx):
    db = Database(kube, kx)
    assert "Pods" not in kx.apply(db("2Gi", serviceName="other"), "--recreate").result["warnings"][0]
    assert db.sizes() == ["2Gi"] * 2


@pytest.mark.parametrize("expands", [True, False])
def test_claims_that_were_left_smaller_than_their_template_catch_up(kube, kx, expands):
    db = Database(kube, kx, expands=expands)
    kube.must("DELETE", kube.path(db("1Gi")), propagationPolicy="Orphan")
    eventually(lambda: not kube.get(db("1Gi")))
    kube.create(o.claim(kube.namespace, "data-db-7"))  # made by hand, in the size that somebody chose
    kx.apply(db("2Gi"))
    foretold = kx.diff(db("2Gi"), "--recreate", code=int(expands)).result
    result = kx.apply(db("2Gi"), "--recreate").result
    assert result["warnings"] == foretold["warnings"] and "data-db-7" not in str(result["warnings"])
    assert ("data-db-0 to 2Gi" if expands else "data-db-0 cannot grow") in result["warnings"][0]
    assert db.sizes() == ["2Gi" if expands else "1Gi"] * 2 + ["1Gi"]
    assert kx.apply(db("2Gi"), "--recreate").result["action"] == "unchanged"


def test_the_error_names_the_claims_that_grew_before_a_quota_was_full(kube, kx):
    db, quota = Database(kube, kx), o.make("v1", "ResourceQuota", "q", spec={"hard": {"requests.storage": "3Gi"}})
    kube.create(quota)
    eventually(lambda: kube.get(quota)["status"].get("used"))
    error = kx.apply(db("2Gi"), "--recreate", code=3).result["error"]
    assert "data-db-1 cannot grow" in error and "data-db-0 to 2Gi" in error and db.sizes() == ["2Gi", "1Gi"]


def test_the_undo_and_a_rollback_put_back_all_but_the_size(kube, kx):
    def stored():
        spec = kube.get(db("1Gi"))["spec"]
        size = spec["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"]
        return size, spec["template"]["spec"]["containers"][0]["image"]

    db = Database(kube, kx)
    ran = kx.apply(db("2Gi", "app:2"), o.config_map(), *SET, "--recreate", "--atomic", "--timeout=3s", code=3)
    assert (ran.json["rollback"], stored()) == ("complete", ("2Gi", "app:1")) and "cannot shrink" in ran.err
    kx.apply(db("2Gi", "app:3"), o.config_map(), *SET)
    assert "cannot shrink" in kx("rollback", "--set", "shop", "--to", "2").err
    assert stored() == ("2Gi", "app:1")
