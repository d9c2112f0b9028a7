"""Create-only objects, and when their marks come and go."""

import pytest

from tests.support import objects as o

PRUNE = ("--set", "shop", "--prune")
KEEP = {"helm.sh/resource-policy": "keep"}
CREATE_ONLY = {"kapplyx/create-only": "true"}


def settings(value, *marks):
    return o.config_map(data={"a": value}, annotations={key: text for each in marks for key, text in each.items()})


def test_keep_marks_come_and_go_on_a_create_only_object(kube, kx):
    for marks, protected in (([], False), ([KEEP], True), ([], False)):
        kx.apply(settings(str(marks), CREATE_ONLY, *marks), *PRUNE)
        assert kx.diff(o.secret(), *PRUNE).actions["ConfigMap/settings"] == ("skipped" if protected else "pruned")
    assert kube.get(settings(""))["data"] == {"a": "[]"}


def test_create_only_ends_when_the_last_stored_manifest_had_it(kube, kx):
    kx.apply(settings("1", CREATE_ONLY), *PRUNE)
    kx.apply(o.secret(), *PRUNE[:2])
    assert (
        kx.diff(settings("2"), *PRUNE[:2]).result["action"]
        == kx.apply(settings("2"), *PRUNE[:2]).result["action"]
        == "replaced"
    )
    assert "kapplyx/create-only" not in kube.get(settings(""))["metadata"]["annotations"]


@pytest.mark.parametrize("flags", [PRUNE, (*PRUNE, "--atomic"), (*PRUNE, "--history", "0"), ()])
def test_marks_that_were_set_by_hand_stay_and_the_run_says_so(kube, kx, flags):
    kube.create(settings("real"), by="helm")
    kube.kubectl("annotate", "configmap/settings", "kapplyx/create-only=true", "kapplyx/prune=false")
    for value in "123":
        ran = kx.apply(settings(value), *flags)
        assert "differs and is ignored" in ran.result["warnings"][0] and ran.json["revision"] in (1, None)
    live = kube.get(settings(""))
    assert (live["data"], live["metadata"]["annotations"]["kapplyx/prune"]) == ({"a": "real"}, "false")
    assert not kx.apply(settings("real"), *flags).result["warnings"]


@pytest.mark.parametrize(("live", "stated", "code"), [("b", "a", 3), ("a", "b", 0)])
def test_preflight_goes_by_the_live_keys_of_a_create_only_object(kube, kx, live, stated, code):
    kube.create(o.config_map(data={live: "1"}))
    web = o.deployment(
        container={"env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "a"}}}]}
    )
    kx.apply(o.config_map(data={stated: "1"}, annotations=CREATE_ONLY), web, "--preflight", "fail", code=code)


def test_a_run_that_was_cut_off_before_it_stored_its_input_hides_no_mark(kube, proxy, kx):
    kx.apply(settings("1"), *PRUNE)
    kx.apply(settings("2", CREATE_ONLY), *PRUNE)
    kube.patch(settings(""), {"data": {"a": "3"}})
    proxy.always(lambda each: each.is_write and ("/secrets" in each.path or "/services" in each.path), 403)
    kx.apply(o.service(), *PRUNE[:2], code=3)
    kx("rollback", *PRUNE[:2], "--to", "1")
    assert kube.get(settings(""))["data"] == {"a": "3"}


@pytest.mark.parametrize("through", ["a failed run", "a rollback"])
def test_a_manifest_that_never_marked_the_object_does_not_end_a_mark_by_hand(kube, kx, through):
    kx.apply(settings("1", CREATE_ONLY), *PRUNE)
    kx.apply(settings("real"), *PRUNE)
    kube.kubectl("annotate", "configmap/settings", "kapplyx/create-only=true")
    if through == "a rollback":
        kx("rollback", *PRUNE[:2])
    else:
        kx.apply(o.annotated(o.secret("Bad"), {"kapplyx/wave": "-1"}), settings("2", CREATE_ONLY), *PRUNE, code=3)
    kx.apply(settings("random"), *PRUNE)
    assert kube.get(settings(""))["data"] == {"a": "real"}


def test_create_only_ends_even_if_another_manager_holds_the_mark(kube, kx):
    kx.apply(settings("1", CREATE_ONLY), *PRUNE)
    kube.server_side_apply(o.make("v1", "ConfigMap", "settings", annotations=CREATE_ONLY), by="a-restore")
    kube.patch(settings(""), {"metadata": {"annotations": {"kapplyx/create-only": "True"}}}, by="a-restore")
    kx.apply(settings("2"), *PRUNE)
    assert "kapplyx/create-only" not in kube.get(settings(""))["metadata"]["annotations"]


def test_create_only_by_the_manifest_or_on_the_live_object(kube, proxy, kx):
    kx.apply(o.annotated(o.secret("stated"), CREATE_ONLY), o.secret("by-hand"))
    kube.kubectl("annotate", "secret/by-hand", "kapplyx/create-only=true")
    again = o.annotated(o.secret("stated", "other"), CREATE_ONLY), o.secret("by-hand", "other")
    assert kx.apply(*again, *PRUNE).json["summary"] == {"replaced": 2}  # they only join the set
    proxy.log.clear()
    assert kx.apply(*again, *PRUNE, "--exact").json["summary"] == {"unchanged": 2} and not proxy.writes()
    assert {kube.get(each)["data"]["password"] for each in again} == {"Zmlyc3QtcGFzc3dvcmQ="}
    assert kx.delete(*PRUNE[:2]).json["summary"] == {"deleted": 2}


def test_diff_leaves_a_create_only_object_as_apply_does_when_its_crd_gains_a_version(kube, kx, unique):
    kx.apply(o.crd(unique), first := o.widget(unique, annotations=CREATE_ONLY), *PRUNE)
    given = o.crd(unique, versions=("v1", "v2")), o.widget(unique, "one", "v2", {"size": 2}, annotations=CREATE_ONLY)
    foretold, ran = kx.diff(*given, *PRUNE), kx.apply(*given, *PRUNE)
    assert foretold.actions == ran.actions and ran.actions["Widget/one"] == "unchanged"
    assert foretold.results[1]["changes"] == [] and kube.get(first)["spec"] == {"size": 1}
