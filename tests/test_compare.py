import copy
import difflib

import pytest
from deepdiff.model import DiffLevel
from hypothesis import given
from hypothesis import strategies as st

from kapplyx.compare import asks_for_any, differences, touching
from kapplyx.core.items import Item
from kapplyx.core.model import FieldChange
from kapplyx.core.paths import format_path, with_value
from kapplyx.core.values import is_subset, same
from tests.support.growth import calls, growth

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


def rules(values):
    return {"spec": {"rules": [{"name": f"r{index}", "to": value} for index, value in enumerate(values)]}}


def test_no_text_diff_is_made_to_find_that_a_text_has_changed(monkeypatch):
    made = calls(monkeypatch, difflib, "unified_diff")
    assert shown({"a": "1\n2", "b": "1\n2"}, {"a": "1\n3", "b": "1\n2"}) == [("a", "change", "1\n2", "1\n3")]
    assert not made


def test_deepdiff_is_spared_the_equal_parts_of_a_large_object(monkeypatch):
    visits = calls(monkeypatch, DiffLevel, "branch_deeper")
    old = {**rules("a" * 600), "data": {f"k{index}": "a" for index in range(600)}}
    new = {**rules("a" * 599 + "b"), "data": {**old["data"], "k5": "b"}}
    assert shown(old, new) == [("data.k5", "change", "a", "b"), ("spec.rules[name=r599].to", "change", "a", "b")]
    assert len(visits) < 10


def test_a_sample_shows_that_many_changes_were_asked_for(monkeypatch):
    head = {"apiVersion": "example.com/v1", "kind": "Table", "metadata": {"name": "x"}}
    live, body = head | rules("a" * 600), head | rules("b" * 600)
    changes = differences(live, body)
    assert [change.path[2] for change in changes] == list(range(600))
    assert asks_for_any(live, head | rules("c" * 10 + "a" * 589 + "b"), changes[10:])
    assert not asks_for_any(live, head | rules("c" * 10 + "a" * 590), changes[10:])
    visits = calls(monkeypatch, DiffLevel, "branch_deeper")
    assert asks_for_any(live, body, changes)
    assert len(visits) < 20


def test_changes_that_nobody_asked_for_are_ruled_out_in_linear_time():
    def prepare(size):
        live = {"data": {f"{side}{index}": "a" for index in range(size) for side in "xy"}}
        body = {"data": {key: "b" if key[0] == "x" else "a" for key in live["data"]}}
        changes = [FieldChange(("data", f"y{index}"), "change", "a", "b") for index in range(size)]
        return lambda: asks_for_any(live, body, changes)

    assert growth(prepare, 60) < 5


WEB = Item(0, {"name": "web"})


@pytest.mark.parametrize(
    ("changed", "path", "strictly", "loosely"),
    [
        (("a", "b"), ("a",), True, True),
        (("a",), ("a", "b"), True, True),
        (("a", "b"), ("a", "c"), False, False),
        (("a", WEB, "b"), ("a", Item(3, {"name": "web"}), "b"), True, True),
        (("a", WEB, "b"), ("a", Item(0, {"name": "db"}), "b"), False, False),
        (("a", Item(1), "b"), ("a", Item(2), "c"), False, True),
        (("a", WEB), ("a", Item(1, {"name": "db"}), "b"), False, True),
    ],
)
def test_which_paths_a_change_touches(changed, path, strictly, loosely):
    changes = [FieldChange(changed, "add")]
    assert (touching(changes)(path), touching(changes, loosely=True)(path)) == (strictly, loosely)


def test_a_list_in_which_every_other_item_changes_is_paired_in_linear_time(monkeypatch):
    searches = calls(monkeypatch, difflib.SequenceMatcher, "find_longest_match")
    old = {"spec": list(range(2000))}
    found = differences(old, {"spec": [-each if each % 2 else each for each in old["spec"]]})
    assert [(each.path, each.new) for each in found] == [(("spec", each), -each) for each in range(1, 2000, 2)]
    assert sum(end - start for _, start, end, *_ in searches) < 600_000
