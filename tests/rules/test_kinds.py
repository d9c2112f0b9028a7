"""A kind is its group and its name together, and its facts are in one table."""

import ast

import pytest

from kapplyx import Ref, load_manifests
from kapplyx.cluster import client, discovery
from kapplyx.rules import kinds
from kapplyx.rules.kinds import addons
from kapplyx.rules.ordering.order import teardown
from tests.support import objects as o
from tests.support.running import ROOT


def namesake(group, kind, name="one", **more):
    """A CRD of this kind, and an object of it."""
    crd = o.edited(o.crd(group, plural=f"{kind.lower()}s"), {"spec": {"names": {"kind": kind}}})
    return crd, o.make(f"{group}.example.com/v1", kind, name, **more)


def test_no_other_module_names_a_kind_or_a_piece_of_a_group():
    names = {kind for _, kind in kinds.TABLE} | {".k8s.io", "apps", "batch"} | {group for group, _ in addons.ROWS}
    tables = {ROOT / "kapplyx/rules/kinds" / name for name in ("names.py", "table.py", "addons.py")}
    for path in (ROOT / "kapplyx").rglob("*.py"):
        texts = {node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)}
        assert path in tables or not names & texts, path


def test_the_table_agrees_with_a_real_server(kube):
    for resource in discovery.catalog(client.connect()).preferred():
        if "example.com" not in resource.group and "list" in resource.verbs:
            assert kinds.of(resource).cluster_scoped != resource.namespaced, resource
            assert not kinds.is_custom(resource.group), resource


@pytest.mark.parametrize(
    "body",
    [
        o.make("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps", spec={"path": "./apps"}),
        o.make("example.com/v1", "List", "allowed"),
        o.make("example.com/v1", "List", "allowed", items=["a"]),
        o.generated(o.make("example.com/v1", "AllowList", "allowed", items=["a"])),
        o.make("example.com/v1", "Form", "a", spec={"template": {"metadata": {"labels": ["first", "last"]}}}),
    ],
)
def test_a_custom_object_is_read_as_itself(kx, body):
    assert [each.body for each in load_manifests(kx.write(body))] == [body]


def test_only_a_cluster_scoped_kind_may_name_another_namespace(kx):
    runtime = o.make("node.k8s.io/v1", "RuntimeClass", "a", namespace="other")
    assert load_manifests(kx.write(runtime), namespace="shop")
    bus = o.make("servicebus.azure.com/v1", "Namespace", "a", namespace="other")
    assert "contradicts -n shop" in kx("apply", bus, "-n", "shop", code=2).err


def test_custom_resources_under_k8s_io_go_before_their_operator():
    route = o.make("gateway.networking.k8s.io/v1", "HTTPRoute", "a")
    assert teardown([route, o.deployment(), o.ingress()], Ref.of) == [[route], [o.ingress(), o.deployment()]]


def test_a_custom_event_is_listed_and_keeps_its_namespace(kube, kx, unique):
    crd, event = namesake(unique, "Event", namespace=f"{unique}-app")
    kube.define(crd)
    kx.apply(o.namespace(f"{unique}-app"), "--set", "shop")
    kube.create(event)
    assert f"event.{unique}.example.com/one" in kx("list", "-n", f"{unique}-app", "-o", "name").out
    assert kx.apply(o.secret(), "--set", "shop", "--prune").actions[f"Namespace/{unique}-app"] == "skipped"


def test_fields_that_are_special_in_a_built_in_kind_are_ordinary_in_a_custom_one(kube, kx, unique):
    widget = o.widget(unique, spec={"containers": [], "serviceAccountName": "a"})
    kx.apply(o.crd(unique), widget)
    kube.patch(widget, {"spec": {"serviceAccount": "theirs"}})
    kx.apply(o.labelled(widget, a="b"))
    assert kube.get(widget)["spec"]["serviceAccount"] == "theirs"


def test_delete_under_the_wrong_built_in_group_does_not_claim_absence(kube, kx):
    assert "serves Deployment as apps/v1" in kx.delete(o.make("networking.k8s.io/v1", "Deployment", "a"), code=3).err
