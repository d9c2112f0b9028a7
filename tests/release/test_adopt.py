"""An object of another set, or of a Helm release, is not taken unasked."""

import pytest

from tests.support import objects as o

PRUNE = ("--set", "shop", "--prune")
OURS = o.config_map(data={"a": "ours"})


@pytest.mark.parametrize(
    ("release", "elsewhere", "instance", "flags", "code"),
    [
        ("billing", False, None, (), 3),
        ("billing", False, None, ("--adopt",), 0),
        ("billing", False, "billing", (), 0),
        ("billing", True, "billing", (), 3),
        ("shop", False, None, (), 0),
        ("shop", True, None, (), 3),
    ],
)
def test_a_helm_releases_object_needs_adopting(kube, kx, unique, release, elsewhere, instance, flags, code):
    helms = {"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": "other" if elsewhere else unique}
    kube.create(o.config_map(data={"a": "theirs"}, annotations=helms), by="helm")
    ran = kx.apply(o.labelled(OURS, **{"app.kubernetes.io/instance": instance}), *PRUNE, *flags, code=code)
    assert release in ran.err and kube.get(OURS)["data"] == {"a": "theirs" if code else "ours"}


def test_without_a_set_a_helm_releases_object_gets_a_warning(kube, kx):
    kube.create(o.config_map(data={"a": "theirs"}, annotations={"meta.helm.sh/release-name": "billing"}), by="helm")
    assert "belongs to the Helm release billing" in kx.apply(OURS).result["warnings"][0]


def test_a_definition_that_another_set_has_just_so_is_shared(kube, kx, unique):
    shared = o.crd(unique), o.namespace(f"{unique}-x")
    kx.apply(*shared, o.config_map("theirs"), "--set", "first")
    before = [kube.get(each)["metadata"]["labels"] for each in shared]
    for command in (("diff", "--read-only"), ("apply", "--atomic")):
        ran = kx(*command, *shared, o.config_map(), "--set", "second", "--prune", "-o", "json", code=None)
        assert ran.json["summary"] == {"created": 1, "unchanged": 2} and "stays in the other set" in ran.err
    kx("status", "--set", "second")
    for other in (o.labelled(shared[0], a="b"), o.config_map("theirs")):
        assert "--adopt" in kx.apply(other, "--set", "second", code=3).err
    kx.delete("--set", "second")
    assert [kube.get(each)["metadata"]["labels"] for each in shared] == before
