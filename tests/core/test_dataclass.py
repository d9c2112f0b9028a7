"""Our `dataclass` beside the standard one."""

import copy
import dataclasses
import inspect
import itertools
from dataclasses import asdict, field, replace

import pytest

from kapplyx.core.dataclass import dataclass

FLAGS = ("frozen", "kw_only", "eq", "repr")
CALLS = [
    ((1,), {}),
    ((1, 2, (3,)), {"d": 4}),
    ((), {"c": (), "a": 1}),
    ((), {}),
    ((1,), {"a": 1}),
    ((1, 2, 3, 4), {}),
    ((1,), {"z": 1}),
    ((), {"a": 1, "twice": 1}),
]


def behaviour(decorate):
    @decorate
    class Thing:
        a: int
        b: int = field(default=2, repr=False)
        d: int = field(default=0, kw_only=True, compare=False)
        c: tuple = field(default_factory=tuple)
        twice: int = field(init=False)

        def __post_init__(self):
            object.__setattr__(self, "twice", self.a * 2)

    def tried(function, *args, **kwargs):
        try:
            return function(*args, **kwargs)
        except (TypeError, AttributeError) as error:
            return type(error)

    one, other = Thing(a=1), Thing(a=1, d=5)
    return [
        [tried(lambda call: list(vars(Thing(*call[0], **call[1])).items()), call) for call in CALLS],
        [(each.name, each.kind, each.default is each.empty) for each in inspect.signature(Thing).parameters.values()],
        (one == other, one == Thing(a=2), one == 1, tried(lambda: len({one, other}))),
        repr(one).partition("(")[2],
        (asdict(replace(one, a=3)), vars(copy.deepcopy(one))),
        (tried(setattr, one, "a", 9), one.a, tried(delattr, one, "b")),
    ]


@pytest.mark.parametrize("values", list(itertools.product((False, True), repeat=len(FLAGS))))
def test_it_behaves_as_the_standard_one(values):
    flags = dict(zip(FLAGS, values, strict=True))
    assert behaviour(dataclass(**flags)) == behaviour(dataclasses.dataclass(**flags))


def test_a_factory_makes_a_value_for_each_instance():
    @dataclass()
    class Bag:
        items: list = field(default_factory=list)

    Bag().items.append(1)
    assert Bag().items == []
