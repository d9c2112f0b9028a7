"""What the manifest dropped is removed or named, also where the server says that it is somebody else's."""

from tests.support import objects as o


def restore(kube, manifest):
    """From a backup that has no managedFields."""
    live = kube.get(manifest)
    kube.delete(manifest)
    metadata = {key: live["metadata"].get(key) for key in ("name", "labels", "annotations")}
    kube.create({**live, "metadata": metadata}, by="restore-tool")


def settings(keys):
    return o.config_map(data=dict.fromkeys(keys, "1"))


def web(*names, **pod):
    env = [{"name": name, "value": "1"} for name in names]
    return o.deployment(spec={"replicas": 0}, container={"env": env, "ports": [{"containerPort": 80}]}, **pod)


def test_a_dropped_list_that_a_controller_appended_to_is_named(kube, kx):
    mine, theirs = ({"key": key, "operator": "Exists"} for key in ("mine", "theirs"))
    kx.apply(web("a", tolerations=[mine]))
    kube.patch(web(), {"spec": {"template": {"spec": {"tolerations": [mine, theirs], "hostname": "theirs"}}}}, by="op")
    for result in (kx.diff(web("a"), code=0).result, kx.apply(web("a")).result):
        (warning,) = result["warnings"]
        assert warning.startswith("kept spec.template.spec.tolerations (written by op): ") and "--exact" in warning
    assert not kx.apply(web("a"), "--keep", "spec.template.spec.tolerations").result["warnings"]


def test_a_controllers_own_list_is_no_news_while_the_manifest_has_the_same_fields(kube, kx):
    kx.apply(web("a"))
    theirs = [{"key": key, "operator": "Exists"} for key in "ab"]
    kube.patch(web(), {"spec": {"template": {"spec": {"tolerations": theirs}}}})
    assert not kx.apply(web("a", image="app:2")).result["warnings"]


def test_after_a_restore_a_dropped_key_goes_now_and_later_and_a_controllers_stays(kube, kx):
    kx.apply(settings("abc"), "--set", "shop")
    kube.patch(o.config_map(), {"data": {"theirs": "1"}})
    restore(kube, o.config_map())
    for keys in ("ab", "a"):
        assert not kx.apply(settings(keys), "--set", "shop").result["warnings"]
        assert list(kube.get(o.config_map())["data"]) == [*keys, "theirs"]
    assert kx.apply(settings("a"), "--set", "shop").result["action"] == "unchanged"


def test_after_a_restore_what_the_digest_cannot_prove_is_named_but_defaults_are_not(kube, kx):
    kx.apply(web("a", "b", hostname="old"))
    restore(kube, web())
    (warning,) = kx.apply(web("a", "b", subdomain="new")).result["warnings"]
    assert warning.startswith("kept spec.template.spec.hostname (written by restore-tool): ")
    kx.apply(web("a", subdomain="new"))
    pod = kube.get(web())["spec"]["template"]["spec"]
    assert (pod["hostname"], [each["name"] for each in pod["containers"][0]["env"]]) == ("old", ["a"])


def test_after_a_restore_a_controllers_entry_in_an_atomic_map_stays(kube, kx):
    kx.apply(o.service())
    kube.patch(o.service(), {"spec": {"selector": {"hash": "1"}}})
    restore(kube, o.service())
    for value in "12":
        kx.apply(o.labelled(o.service(), a=value))
    assert kube.get(o.service())["spec"]["selector"] == {"app": "web", "hash": "1"}
