import pytest

from kapplyx import Ref
from kapplyx.sync.backoff import Expectations, Fights

REF = Ref("", "ConfigMap", "shop", "a")


@pytest.mark.parametrize(
    ("seen", "now", "held"), [("9", 1, True), ("10", 1, False), ("100", 1, False), ("x", 299, True), ("9", 301, False)]
)
def test_a_write_is_expected_until_seen_or_for_five_minutes(seen, now, held):
    expectations = Expectations()
    expectations.wrote(REF, "10", 0)
    expectations.saw(REF, seen)
    assert expectations.holds(REF, now) == held


def test_holds_double_while_one_field_keeps_coming_back():
    fights, now, holds = Fights(), 0, []
    for _ in range(14):
        holds.append(fights.repaired(REF, {("a",)}, now))
        assert fights.holds(REF, now) == bool(holds[-1])
        now += holds[-1] + 1
    assert holds == [0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
    assert fights.repaired(REF, {("a",)}, now + 61) == 0


def test_different_fields_are_no_fight():
    fights = Fights()
    assert [fights.repaired(REF, {(number,)}, 0) for number in range(9)] == [0] * 9
