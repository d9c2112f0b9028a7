import pytest
from hypothesis import given
from hypothesis import strategies as st

from kapplyx import InputError
from kapplyx.core.items import Item
from kapplyx.core.paths import Named, format_path, matches, parse_pattern, without


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("spec.replicas", ("spec", "replicas")),
        (".spec.ports[0]", ("spec", "ports", 0)),
        ("c[name=web].env[*]", ("c", Named("web"), "env", "*")),
        ('data["a.conf"]', ("data", "a.conf")),
        (r"data.a\.conf", ("data", "a.conf")),
        ("metadata.annotations.a.example.com/b", ("metadata", "annotations", "a.example.com/b")),
    ],
)
def test_patterns(text, pattern):
    assert parse_pattern(text) == pattern


@pytest.mark.parametrize("text", ["", "a..b", "a[", "a[b]", "a b", "a."])
def test_bad_patterns(text):
    with pytest.raises(InputError):
        parse_pattern(text)


@given(st.lists(st.sampled_from(["a", "a.b/c", "a b", 0, Item(1, {"name": "web"})]), min_size=1, max_size=5))
def test_a_printed_path_is_a_pattern_for_itself(path):
    pattern = parse_pattern(format_path(tuple(path)))
    assert all(matches(step, actual) for step, actual in zip(pattern, path, strict=True))


def test_without_drops_what_it_empties_and_changes_nothing_in_place():
    body = {"a": {"b": {"c": 1}}, "d": {}}
    assert without(body, ("a", "b", "c")) == {"d": {}}
    assert without(body, ("d", "e")) == body == {"a": {"b": {"c": 1}}, "d": {}}
