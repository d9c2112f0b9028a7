import json

import pytest

from kapplyx.core.plan import ChartRelease
from kapplyx.manifests.reused_values import beneath, integers_given, integers_printed
from kapplyx.manifests.values import Value

VALUES = {"a": {"b.c": 5, "d": 5}, "ports": [{"port": 80}], "ids": [1, 2], "on": True}


@pytest.mark.parametrize(
    ("flag", "text", "paths"),
    [
        ("--set", r"a.b\.c=5", [("a", "b.c")]),
        ("--set", "x=1,a.d=5,ports[0].port=80", [("a", "d"), ("ports", 0, "port")]),
        ("--set", "ids={1,2},on=true", [("ids", 0), ("ids", 1)]),
        ("--set", "a.d=50", []),
        ("--set-json", "a.d=5", []),
    ],
)
def test_a_number_is_an_integer_if_it_came_from_set(flag, text, paths):
    assert integers_given(VALUES, [Value(flag, text, {})]) == paths


def test_a_large_number_of_helms_is_an_integer_if_it_was_printed_as_one():
    assert integers_printed({"a": 20270115, "b": 30000000, "c": 5}, b"20270115 3e+07 5") == [("a",)]


@pytest.mark.parametrize(
    ("given", "is_set_again"),
    [
        (Value("--values", "f", {"f": b"a: {other: 1}"}), True),
        (Value("--values", "f", {"f": b"a: {d: 6}"}), False),
        (Value("--values", "f", {"f": b"a: null"}), False),
        (Value("--set-json", "a.other=1", {}), True),
        (Value("--set-json", 'a={"d":6}', {}), False),
        (Value("--set-json", '{"a":{"d":6}}', {}), False),
    ],
)
def test_an_integer_is_set_again_unless_a_given_value_replaces_it(given, is_set_again):
    stored, *integers, last = beneath(ChartRelease(VALUES, [("a", "d")], "", 1), [given])
    assert json.loads(*stored.files.values()) == VALUES and last == given
    assert [each.text for each in integers] == ["a.d=5"] * is_set_again
