import random

import pytest

from kapplyx.core.model import Ref, Resource
from kapplyx.core.paths import Named
from kapplyx.rules.fields.ignored import Rule, _taken

ROLES = Resource("rbac.authorization.k8s.io", "v1", "Role", "roles", True)


@pytest.mark.parametrize(
    ("text", "pattern", "applies"),
    [
        ("rules", ("rules",), True),
        ("Role:rules", ("rules",), True),
        ("roles.rbac.authorization.k8s.io/system:web:rules[0]", ("rules", 0), True),
        ('role/other:metadata.annotations["a:b"]', ("metadata", "annotations", "a:b"), False),
        ('metadata.annotations["a/b:c"]', ("metadata", "annotations", "a/b:c"), True),
        ("role/shop/system:web:rules", ("rules",), True),
        ("role/other/system:web:rules", ("rules",), False),
        ("Secret:a[name=x:y]", ("a", Named("x:y")), False),
    ],
)
def test_rules(text, pattern, applies):
    rule = Rule.parse(text)
    assert (rule.pattern, rule.applies_to(ROLES, Ref(*ROLES.group_kind, "shop", "system:web"))) == (pattern, applies)


@pytest.mark.parametrize(
    ("wanted", "live", "pattern", "taken"),
    [
        ({"a": 1, "b": 1}, {"a": 2, "b": 2}, ("a",), {"a": 2, "b": 1}),
        ({"m": {"a": 1}}, {}, ("m", "a"), {}),
        ({"m": {"a": 1, "b": 1}}, {}, ("m", "a"), {"m": {"b": 1}}),
        ({"xa": 1, "y": 1}, {"xa": 2, "y": 2}, ("x*",), {"xa": 2, "y": 1}),
        (
            [{"name": "new", "v": 1}, {"name": "a", "v": 1}],
            [{"name": "a", "v": 2}],
            ("*", "v"),
            [{"name": "new", "v": 1}, {"name": "a", "v": 2}],
        ),
        ([1, 1], [2, 2], (1,), [1, 2]),
        ({}, {"m": {"a": 2, "b": 2}}, ("m", "a"), {"m": {"a": 2}}),
        ({"m": {}}, {}, ("m", "a"), {"m": {}}),
        ([{"host": "h"}], [{"host": "h", "weight": 2, "b": 2}], ("*", "weight"), [{"host": "h", "weight": 2}]),
        ([{"name": "a"}, {"name": "c"}], [{"name": n} for n in "abxc"], (Named("b"),), [{"name": n} for n in "abc"]),
        ({"a": 1}, {"a": 2}, ("a", "b"), {"a": 1}),
        ({"env": [{"name": "a"}, {"name": "b"}]}, {}, ("env", Named("a")), {"env": [{"name": "b"}]}),
        ({"env": [{"name": "a"}]}, {}, ("env", Named("a")), {}),
        ([{"name": "a", "v": 1}], [{"name": "b", "v": 2}], ("*", "name"), [{"name": "b", "v": 1}]),
    ],
)
def test_live_values_take_the_manifests_place(wanted, live, pattern, taken):
    assert _taken(wanted, live, (pattern,)) == taken


def routes(text, name):
    """`a1 b2` is the host a with the weight 1, and the host b with the weight 2."""
    return [{"host": host, "weight": weight, **name} for host, weight in text.split()]


@pytest.mark.parametrize("name", [{}, {"name": "web"}], ids=["no names", "one name"])
@pytest.mark.parametrize(
    ("wanted", "live", "taken"),
    [
        ("a0 b0", "a1 b2", "a1 b2"),
        ("b0 a0", "a1 b2", "b2 a1"),
        ("n0 a0", "a1", "n0 a1"),
        ("b0", "a1 b2", "b2"),
        ("n0 a0", "a1 b2", "n0 a1"),
        ("a0 x0", "a1 b2", "a1 x2"),
        ("n0 x0", "a1", "n0 x0"),
    ],
)
def test_an_item_gets_its_own_live_value_and_not_its_neighbours(wanted, live, taken, name):
    assert _taken(routes(wanted, name), routes(live, name), (("*", "weight"),)) == routes(taken, name)


def test_an_object_that_nobody_has_edited_stays_as_it_is():
    dice = random.Random(1)
    for _ in range(500):
        items = [{key: dice.choice("xy") for key in dice.sample(["name", "a", "b"], 2)} for _ in range(4)]
        paths = [(dice.choice(["*", 0, 2, Named("x")]), *dice.sample(["name", "a"], dice.randrange(2))) for _ in "12"]
        assert _taken(items, items, paths) == items


@pytest.mark.parametrize("default", [{}, {"effect": "NoExecute"}])
def test_a_new_item_with_fewer_fields_does_not_take_an_old_ones_place(default):
    general, specific = {"operator": "Exists", "seconds": 10}, {"key": "a", "operator": "Exists", "seconds": 10}
    taken = _taken([general, specific], [specific | default | {"seconds": 777}], (("*", "seconds"),))
    assert [each["seconds"] for each in taken] == [10, 777]


def test_an_item_that_is_ignored_by_name_keeps_its_value_when_another_takes_its_port():
    def ports(*items):
        return {"ports": [{"name": name, "port": port, "targetPort": target} for name, port, target in items]}

    wanted, live = ports(("http", 81, 1), ("admin", 80, 2)), ports(("http", 80, 9), ("admin", 81, 8))
    assert _taken(wanted, live, (("ports", Named("http"), "targetPort"),)) == ports(("http", 81, 9), ("admin", 80, 2))


def test_items_that_differ_only_in_an_ignored_value_keep_their_order():
    live = [{"name": "a", "value": "1"}, {"name": "a", "value": "2"}]
    assert _taken([{"name": "b"}, *live], live, ((Named("a"), "value"),)) == [{"name": "b"}, *live]


def test_a_new_mount_does_not_get_the_value_of_the_one_whose_place_it_takes():
    def mounts(**paths):
        return {"volumeMounts": [{"name": "v", "mountPath": path, "subPath": sub} for path, sub in paths.items()]}

    ignore = (("volumeMounts", "*", "subPath"),)
    assert _taken(mounts(c="new", b="new"), mounts(a="1", b="2"), ignore) == mounts(c="new", b="2")
