"""Which list item is which."""

import random

import pytest

from kapplyx.compare import differences
from kapplyx.core.items import aligned, partners, partners_by
from kapplyx.core.paths import as_before, format_path, has_path, parse_pattern, values_at


def mounts(text):
    """`v/a` is the volume v at /a, and `v/a/x` has the subPath x too."""
    split = (word.split("/") for word in text.split())
    return [
        {"name": name, "mountPath": f"/{path}", **({"subPath": sub[0]} if sub else {})} for name, path, *sub in split
    ]


def env(text):
    return [{"name": word[0], "value": word[1:]} for word in text.split()]


DNS = [{"port": 53}, {"port": 53, "protocol": "UDP"}]


@pytest.mark.parametrize(
    ("field", "old", "new", "expected"),
    [
        ("volumeMounts", mounts("v/a/x v/b/x"), mounts("v/a/x v/b/y"), ["~[mountPath=/b].subPath"]),
        ("volumeMounts", mounts("v/a v/b"), mounts("v/b"), ["-[mountPath=/a]"]),
        ("volumeMounts", mounts("v/a"), mounts("v/new v/a"), ["+[mountPath=/new]"]),
        ("volumeMounts", mounts("v/a"), mounts("w/a"), ["~[mountPath=/a].name"]),
        ("volumeMounts", mounts("v/a"), mounts("w/x v/b"), ["+[mountPath=/x]", "~[mountPath=/a].mountPath"]),
        ("ports", DNS, [DNS[0], {**DNS[1], "nodePort": 1}], ["+[port=53,protocol=UDP].nodePort"]),
        ("ports", DNS, DNS[1:], ["-[port=53,protocol=TCP]"]),
        ("ports", [{"containerPort": 80}], [{"containerPort": 81}], ["~[containerPort=80,protocol=TCP].containerPort"]),
        ("backendRefs", [{"name": "a", "port": 80}], [{"name": "b", "port": 80}], ["-[name=a]", "+[name=b]"]),
        ("env", env("A1 B1 A2"), env("A1 B2 A3"), ["~[name=B].value", "~[2].value"]),
    ],
)
def test_a_change_names_its_item(field, old, new, expected):
    signs = {"add": "+", "remove": "-", "change": "~"}
    changes = differences({field: old}, {field: new})
    assert [signs[each.op] + format_path(each.path).removeprefix(field) for each in changes] == expected


@pytest.mark.parametrize(
    ("text", "found"), [("[port=53]", DNS), ("[port=53,protocol=UDP]", DNS[1:]), ("[port=5]", []), ("[1]", DNS[1:])]
)
def test_a_pattern_picks_items_by_their_key(text, found):
    assert list(values_at({"ports": DNS}, parse_pattern(f"ports{text}"))) == found


@pytest.mark.parametrize(
    ("stated", "live", "expected"),
    [
        ("v/a v/b", "v/b/x v/new v/a/y", {0: 2, 1: 0}),
        ("w/a", "v/a/x v/b", {0: 0}),
        ("v/a", "w/x v/b", {0: 1}),
        ("v/new v/a", "v/a", {1: 0}),
    ],
)
def test_partners(stated, live, expected):
    assert partners(mounts(stated), mounts(live), "volumeMounts") == expected


def test_the_servers_keys_decide_alone_and_may_be_left_to_their_defaults():
    stated, live = [{"a": 1}, {"a": 2, "b": 1, "name": "x"}], [{"a": 2, "b": 2, "name": "x"}, {"a": 1, "b": 9}]
    assert partners_by(("a", "b"), stated, live) == {0: 1}


@pytest.mark.parametrize("field", ["volumeMounts", "env"])
def test_every_change_leads_back_to_its_own_live_value(field):
    dice = random.Random(1)
    for _ in range(400):
        old, new = (
            mounts(" ".join(f"{dice.choice('vw')}/{path}/{dice.choice('xy')}" for path in dice.sample("abcd", count)))
            for count in (dice.randrange(1, 5), dice.randrange(1, 5))
        )
        pairs = aligned(old, new, field)
        assert [[step for step in side if step is not None] for side in zip(*pairs, strict=True)] == [
            list(range(len(old))),
            list(range(len(new))),
        ]
        for change in (each for each in differences({field: old}, {field: new}) if each.op != "add"):
            assert list(values_at({field: old}, as_before(change.path))) == [change.old]
            assert has_path({field: old}, change.path)
