"""`rollback KIND/NAME`, which takes single objects back."""

from tests.support import objects as o
from tests.support.shop import SET, image, version


def test_one_object_goes_back_and_the_whole_can_follow(kube, proxy, kx, two_revisions):
    kube.patch(o.config_map(), {"data": {"a": "by hand"}}, by="kubectl-edit")
    for word in ("cm/new", "cm/nothing", "nokind/web", "1"):
        kx("rollback", *SET, word, code=2)
    assert kx("rollback", *SET, "deploy/web", "-o", "json").actions == {"Deployment/web": "replaced"}
    assert (image(kube), kube.get(o.config_map())["data"]) == ("app:1", {"a": "by hand"})
    assert kx.diff(*SET, "--from", 2).json["summary"] == {"replaced": 1, "unchanged": 3}
    assert kx.history(*SET)[-1]["note"] == "rollback of deploy/web to 1"
    for word in ("secret/login", "deploy/web"):
        assert "to revision 1 " in kx("rollback", *SET, word).err
    kx("rollback", *SET, "--to", 2)
    assert image(kube) == "app:2" and kube.get(o.config_map("old")) and kube.get(o.config_map("new"))
    assert not any(each.method == "DELETE" for each in proxy.log)


def test_a_rollback_of_one_object_does_not_make_a_failed_release_good(kube, proxy, kx):
    def given(number):
        hooks = {"post-upgrade": "after", "pre-rollback": "back"}
        made = (
            o.config_map(name, {"v": str(number)}, annotations={"helm.sh/hook": each}) for each, name in hooks.items()
        )
        return *version(number), *made, *SET

    kx.apply(*given(1))
    proxy.once(lambda each: each.is_write and each.path.endswith("/login"), 403)
    kx.apply(*given(2), code=3)
    kx("rollback", *SET, "deploy/web", "--hooks")
    assert kube.get(o.config_map("back"))["data"] == {"v": "1"}
    assert "Revision 1 " in kx("show", *SET).err
    assert kube.get(o.config_map("kapplyx.set.shop"))["data"]["unfinished-hooks"] == "upgrade"


def test_one_object_does_not_go_back_to_what_has_been_pruned(kube, kx):
    for name in ("first", "second"):
        web = o.deployment(container={"envFrom": [{"configMapRef": {"name": name}}]})
        kx.apply(web, o.config_map(name), *SET, "--prune")
    assert "would need configmap/first" in kx("rollback", *SET, "deploy/web", code=2).err
    assert kx("rollback", *SET, "deploy/web", "cm/first", "-o", "json").json["summary"] == {"created": 1, "replaced": 1}
