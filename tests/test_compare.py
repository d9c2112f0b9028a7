import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kapplyx.compare import differences, is_subset, same
from kapplyx.core.paths import format_path, with_value

scalars = st.sampled_from([0, 1, True, False, None, "", "a", "a\nb", 1.5])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "a", "__b"]), inner),
    max_leaves=10,
)


def shown(old, new):
    return [(format_path(change.path), change.op, change.old, change.new) for change in differences(old, new)]


@pytest.mark.parametrize("section", ["labels", "annotations"])
def test_labels_and_annotations_are_compared_entry_by_entry(section):
    none, one, two = (
        {"metadata": {"name": "x", **extra}} for extra in ({}, {section: {"a/b": "1"}}, {section: {"a/b": "2"}})
    )
    path = f'metadata.{section}["a/b"]'
    assert shown(none, one) == [(path, "add", None, "1")]
    assert shown(one, two) == [(path, "change", "1", "2")]
    assert shown(two, none) == [(path, "remove", "2", None)]


@pytest.mark.parametrize(
    ("version", "path", "counts"),
    [
        ("example.com/v1", "spec.data", True),
        ("example.com/v1", "data", True),
        ("example.com/v1", "spec.template.metadata.labels", True),
        ("example.com/v1", "metadata.labels", False),
        ("apps/v1", "spec.template.metadata.annotations", False),
        ("v1", "data", False),
    ],
)
def test_an_empty_map_counts_where_the_server_stores_it(version, path, counts):
    bare = {"apiVersion": version, "metadata": {"name": "x"}, "spec": {"template": {"metadata": {"name": "x"}}}}
    empty = with_value(bare, tuple(path.split(".")), {})
    assert shown(bare, empty) == [(path, "add", None, {})] * counts
    assert shown(empty, bare) == [(path, "remove", {}, None)] * counts


def test_bookkeeping_is_ignored():
    notes = {"kapplyx/fields": "v1:x", "kubectl.kubernetes.io/last-applied-configuration": "{}"}
    metadata = {"name": "x", "resourceVersion": "2", "generation": 3, "managedFields": [{}], "annotations": notes}
    assert shown({"metadata": {"name": "x"}}, {"metadata": metadata, "status": {"a": 1}}) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (1, True, [("spec", "change", 1, True)]),
        ({"__a": 1}, {"__a": 2}, [("spec.__a", "change", 1, 2)]),
        ({"a": 1}, {"b": 1}, [("spec.a", "remove", 1, None), ("spec.b", "add", None, 1)]),
        ({}, {"a": None}, [("spec.a", "add", None, None)]),
        ([{"name": "b"}], [{"name": "a"}, {"name": "b"}], [("spec[name=a]", "add", None, {"name": "a"})]),
        ([{"name": "a", "v": 1}], [{"name": "a", "v": 2}], [("spec[name=a].v", "change", 1, 2)]),
        (["a", "c"], ["a", "b", "c"], [("spec[1]", "add", None, "b")]),
        ([{"host": "a"}], [{"host": "b"}], [("spec[0].host", "change", "a", "b")]),
        (["a", "b"], ["b", "a"], [("spec[0]", "add", None, "b"), ("spec[1]", "remove", "b", None)]),
        ({"a": 1}, [1], [("spec", "change", {"a": 1}, [1])]),
    ],
)
def test_differences(old, new, expected):
    assert shown({"spec": old}, {"spec": new}) == expected


@given(values, values)
def test_there_is_a_change_exactly_when_the_values_differ(old, new):
    assert bool(differences({"spec": old}, {"spec": new})) == (not same(old, new))
    assert not differences({"spec": old}, {"spec": copy.deepcopy(old)})


@pytest.mark.parametrize(
    ("wanted", "live", "expected"),
    [
        ({"a": 1}, {"a": 1, "b": 2}, True),
        ({"a": 1}, {"a": True}, False),
        ({"a": "1"}, {"a": 1}, False),
        ({"a": [1]}, {"a": [1, 2]}, False),
        ({"a": [{"b": 1}]}, {"a": [{"b": 1, "c": 2}]}, True),
        ({"a": {}}, {}, False),
        ({"a": None}, {}, True),
        ({"a": None}, {"a": 1}, False),
    ],
)
def test_subset(wanted, live, expected):
    assert is_subset(wanted, live) == expected
