"""`diff` says what `apply` will do."""

import os
import random

import pytest

from tests.support import objects as o
from tests.support.kube import eventually

PRUNE = ("--set", "shop", "--prune")
SIZED = {"type": "object", "properties": {"size": {"type": "integer", "maximum": 5}}}


def random_input(rng, unique):
    def maybe(*choices):
        return [rng.choice(choices)] if rng.random() < 0.7 else []

    def marks():
        return {"labels": rng.choice([None, {"tier": "a"}, {"tier": "b", "team": "c"}])}

    other, versions = f"{unique}-other", rng.choice([("v1",), ("v1", "v2"), ("v1", "v2", "v3")])
    memory = [{"resources": {"limits": {"memory": size}}} for size in ("1Gi", "1024Mi", "2Gi")]
    given = [o.namespace(other, **marks()), o.labelled(o.crd(unique, versions=versions), v=rng.choice("ab"))]
    for name in "ab":
        spec = rng.choice([{"size": 1}, {"size": 2}, {"size": 1, "data": {"k": "v"}}])
        given += maybe(o.widget(unique, name, rng.choice(versions), spec, **marks()))
        data = rng.choice([{"a": "1"}, {"a": "2"}, {"a": "1", "b": "2"}])
        given += maybe(o.config_map(name, data, namespace=rng.choice([None, other]), **marks()))
    given += maybe(o.secret(**marks()), o.secret(value="second"), o.secret(annotations={"kapplyx/prune": "false"}))
    given += maybe(o.service(), o.service(ports=[{"port": 81}]), o.service(type="NodePort"))
    given += maybe(*(o.deployment(spec={"replicas": 0}, container=container) for container in memory))
    given += maybe(o.job(suspend=True), o.job(image="app:2", suspend=True))
    rng.shuffle(given)
    return given


def actions(ran):
    return {(each["kind"], each["namespace"], each["name"]): each["action"] for each in ran.results}


@pytest.mark.parametrize("seed", range(int(os.environ.get("KAPPLYX_TEST_SEEDS", 1))))
def test_diff_and_apply_agree_on_random_pairs_of_inputs(kube, kx, unique, seed):
    rng = random.Random(seed)
    for _ in range(8):
        args = (*random_input(rng, unique), *PRUNE, "--recreate", *rng.choice([(), ("--read-ahead", "always")]))
        foretold = kx.diff(*args, code=None)
        assert actions(foretold) == actions(kx.apply(*args))
        assert foretold.code == (set(actions(foretold).values()) - {"unchanged", "skipped"} != set())


def test_a_crd_that_gains_a_version_hides_no_prune(kube, kx, unique):
    kx.apply(o.crd(unique), *(o.widget(unique, name) for name in ("same", "edited", "gone")), *PRUNE)
    crd = o.crd(unique, versions=("v1", "v2"))
    given = (crd, o.widget(unique, "same", "v2"), o.widget(unique, "edited", "v2", {"colour": "red"}), *PRUNE)
    foretold, ran = kx.diff(*given), kx.apply(*given)
    assert list(foretold.actions.values()) == ["replaced", "unchanged", "replaced", "pruned"]
    assert foretold.actions == ran.actions and foretold.results[2]["changes"] == ran.results[2]["changes"]


@pytest.mark.parametrize("change", ["label", "another version"])
def test_an_invalid_object_fails_a_dry_run_although_its_crd_changes(kube, kx, unique, change):
    kx.apply(crd := o.crd(unique, spec=SIZED))
    changed = o.labelled(crd, a="b") if change == "label" else o.crd(unique, spec=SIZED, versions=("v1", "v2"))
    assert "less than or equal to 5" in kx.diff(changed, o.widget(unique, spec={"size": 6}), code=3).results[1]["error"]


def test_a_terminating_namespace_is_waited_out_by_diff_and_atomic_too(kube, kx, unique):
    home = f"{unique}-home"
    given = (o.namespace(home), o.config_map(), "-n", home, *PRUNE)
    kx.apply(*given, o.secret("leaver"))
    hold = o.edited(o.config_map("hold", namespace=home), {"metadata": {"finalizers": ["example.com/hold"]}})
    kube.create(hold)
    kube.delete(o.namespace(home))
    foretold = kx.diff(*given, o.service())
    process = kx.start("apply", *given, o.service(), "--atomic", "-o", "json", "-v")
    eventually(lambda: sum(f"GET /api/v1/namespaces/{home} " in line for line in process.err) > 4)
    kube.release(hold)
    ran = process.finish()
    assert foretold.actions == ran.actions and ran.json["summary"] == {"created": 3}
    assert kx.delete("--set", "shop", "-n", home, "--dry-run").json["summary"] == {"deleted": 3}


def test_a_delete_that_the_same_run_allows_does_not_stop_atomic(kube, kx, unique):
    def policy(allowed):
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["secrets"]}
        where = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": unique}}}
        spec = {"matchConstraints": {"resourceRules": [rule], **where}, "validations": [{"expression": allowed}]}
        bound, version = {"policyName": unique, "validationActions": ["Deny"]}, "admissionregistration.k8s.io/v1"
        return (
            o.make(version, "ValidatingAdmissionPolicy", unique, spec=spec),
            o.make(version, "ValidatingAdmissionPolicyBinding", unique, spec=bound),
        )

    kx.apply(*policy("false"), o.secret(), *PRUNE)
    eventually(lambda: kx.diff(*policy("false"), *PRUNE, code=None).code == 3)
    assert "denied as things stand" in kx.apply(*policy("true"), *PRUNE, "--atomic", "--dry-run").err
