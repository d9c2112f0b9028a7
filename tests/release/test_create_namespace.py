"""`--create-namespace`."""

from tests.support import objects as o

SET = ("--set", "shop", "--prune")


def test_a_missing_namespace_is_created_and_does_not_join_the_set(kube, kx, unique):
    home = f"{unique}-new"
    given = (o.config_map(), "-n", home, *SET, "--create-namespace")
    assert (
        kx.diff(*given).actions
        == kx.apply(*given).actions
        == {f"Namespace/{home}": "created", "ConfigMap/settings": "created"}
    )
    assert kx.apply(*given).actions == {"ConfigMap/settings": "unchanged"}
    assert kx.delete(*SET[:2], "-n", home).json["summary"] == {"deleted": 1}
    assert "deletionTimestamp" not in kube.get(o.namespace(home))["metadata"]


def test_a_namespace_that_somebody_creates_first_keeps_its_labels(kube, kx, proxy, unique):
    theirs = o.namespace(f"{unique}-new", labels={"team": "a"})

    def get_in_first():
        kube.create(theirs, by="kapplyx")

    proxy.once(lambda each: each.is_write and each.path.endswith("/namespaces"), get_in_first)
    kx.apply(o.config_map(), "-n", f"{unique}-new", *SET, "--create-namespace")
    assert kube.get(theirs)["metadata"]["labels"].get("team") == "a"
