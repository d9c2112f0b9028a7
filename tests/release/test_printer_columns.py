"""A custom kind says what ready means in the printer columns of its CRD."""

from tests.support import objects as o


def define(kube, group, name="Ready", kind="boolean"):
    crd = o.crd(group, status=True)
    column = {"name": name, "type": kind, "jsonPath": ".status.link.up", "description": "Whether the link is up"}
    crd["spec"]["versions"][0]["additionalPrinterColumns"] = [column]
    kube.define(crd)


def report(kube, widget, up, **more):
    kube.patch(widget, {"status": {"link": {"up": up}, **more}}, sub="status")


def tables(proxy):
    return [each for each in proxy.log if "includeObject" in each.query]


def test_the_ready_column_is_awaited_by_a_user_who_may_not_read_crds(kube, kx, unique):
    define(kube, unique)
    widget = o.widget(unique)
    kube.grant("deployer", ["*"], groups=[widget["apiVersion"].partition("/")[0]])
    process = kx.start("apply", widget, "--wait", "--as", "deployer")
    process.says("its Ready column is empty")
    report(kube, widget, False)
    process.says("its Ready column is False")
    report(kube, widget, True, state="Pending")
    assert process.finish(seconds=20).code == 0


def test_an_unchanged_object_and_status_go_by_the_column_too(kube, kx, unique):
    define(kube, unique, "PHASE", "string")
    widget = o.widget(unique)
    kx.apply(widget, "--set", "shop")
    report(kube, widget, "Failed")
    ran = kx.apply(widget, "--set", "shop", "--wait", "--timeout", "2s", code=3)
    assert "its Phase column is Failed" in ran.result["error"]
    assert "its Phase column is Failed" in kx("status", "--set", "shop", code=3).out
    kx.apply(o.annotated(widget, {"kapplyx/ready-when": "status.link.up=Failed"}), "--set", "shop", "--wait")


def test_a_kind_with_no_such_column_is_asked_once_and_only_by_a_wait(kube, proxy, kx, unique):
    kube.define(o.crd(unique))
    widgets = [o.widget(unique, name) for name in ("one", "two", "three")]
    kx.apply(*widgets)
    assert not tables(proxy)
    kx.apply(*widgets, "--wait")
    assert len(tables(proxy)) == 1
