import pytest

from kapplyx.core.paths import format_path
from kapplyx.rules.fields import schemas
from tests.support import objects as o

TEXT = {"type": "string"}
FREE = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def struct(**fields):
    return {"type": "object", "properties": fields}


def lost(old, new, spec):
    return [
        format_path(path)
        for pairs in schemas.narrowed(old, new).values()
        for pair in pairs
        for path in schemas.dropped(o.widget("g", spec=spec, status={"a": "1"}), *pair)
    ]


@pytest.mark.parametrize(
    ("old", "new", "spec", "paths"),
    [
        (struct(a=TEXT, b=TEXT), struct(a=TEXT), {"a": "1", "b": "2"}, ["spec.b"]),
        (struct(a=TEXT, b=TEXT), struct(a=TEXT), {"a": "1"}, []),
        (struct(b={**TEXT, "default": "x"}), struct(a=TEXT), {"b": "x"}, []),
        (struct(b={**TEXT, "default": "x"}), struct(a=TEXT), {"b": "y"}, ["spec.b"]),
        (struct(b=TEXT), FREE, {"b": "1"}, []),
        (FREE, struct(a=TEXT), {"a": "1", "b": False}, ["spec.b"]),
        (FREE, {**FREE, "properties": {"a": struct(x=TEXT)}}, {"a": {"y": "1"}}, ["spec.a.y"]),
        ({"additionalProperties": struct(x=TEXT)}, {"additionalProperties": struct()}, {"k": {"x": "1"}}, ["spec.k.x"]),
        ({"additionalProperties": TEXT}, struct(k=TEXT), {"k": "1", "l": "2"}, ["spec.l"]),
        (struct(a={"items": struct(x=TEXT)}), struct(a={"items": struct()}), {"a": [{}, {"x": "1"}]}, ["spec.a[1].x"]),
    ],
)
def test_which_fields_a_new_schema_drops(old, new, spec, paths):
    assert lost(o.crd("g", spec=old), o.crd("g", spec=new), spec) == paths


def test_a_wider_schema_needs_no_look_at_the_objects():
    wider = struct(a={**TEXT, "description": "new"}, b=TEXT)
    assert schemas.narrowed(o.crd("g", spec=struct(a=TEXT)), o.crd("g", spec=wider)) == {}


@pytest.mark.parametrize(("strategy", "paths"), [("None", ["spec.b"]), ("Webhook", [])])
def test_a_new_storage_version_drops_fields_unless_a_webhook_converts_them(strategy, paths):
    old, (version,) = o.crd("g", spec=struct(b=TEXT)), o.crd("g", spec=struct(a=TEXT))["spec"]["versions"]
    versions = [{**old["spec"]["versions"][0], "storage": False}, {**version, "name": "v2"}]
    new = o.edited(old, {"spec": {"versions": versions, "conversion": {"strategy": strategy}}})
    assert lost(old, new, {"b": "1"}) == paths
