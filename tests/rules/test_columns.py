import pytest

from kapplyx.core.errors import InputError
from kapplyx.rules.columns import FieldPath, order

BODY = {"a": {"b.c/d": 1, "none": None}, "items": [{"x": 1}, {}, {"x": 3}]}


@pytest.mark.parametrize(
    ("path", "values"),
    [
        (r".a.b\.c/d", [1]),
        ("{a.none}", [None]),
        ("items[*].x", [1, 3]),
        ("{.items[0].x}", [1]),
        (".items[-1].x", [3]),
        (".items[3]", []),
        (".items.x", []),
        (".a[0]", []),
    ],
)
def test_paths(path, values):
    assert FieldPath.parse(path).values(BODY) == values


@pytest.mark.parametrize("path", ["", ".", "{.a", "..a", ".a.", ".a[", ".a[0:2]", ".a[?(@.b==1)]", ".a.*", ".a b"])
def test_the_rest_of_jsonpath_is_refused(path):
    with pytest.raises(InputError, match="cannot read the path"):
        FieldPath.parse(path)


@pytest.mark.parametrize(
    ("values", "positions"),
    [
        ([10, 9, 9.5], [1, 2, 0]),
        (["1Gi", "1G", "500m", "2e3", "1E"], [2, 3, 1, 0, 4]),
        (["a9", "a10", "B"], [2, 1, 0]),
        (["b", None, "a", None, "a"], [3, 1, 2, 4, 0]),
        (["http", 80], [1, 0]),
    ],
)
def test_order(values, positions):
    assert order([{"v": value} for value in values], FieldPath.parse("v")) == positions


def test_a_map_has_no_order():
    with pytest.raises(InputError, match="it is a map"):
        order([BODY], FieldPath.parse("a"))
