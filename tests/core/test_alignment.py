import difflib
import random

import pytest

from kapplyx.core.alignment import Alignment


@pytest.fixture
def impatient(monkeypatch):
    """Every input counts as too slow for difflib."""
    monkeypatch.setattr("kapplyx.core.alignment._FREE_STEPS", 0)
    monkeypatch.setattr("kapplyx.core.alignment._STEPS_AN_ITEM", 0)


def edited(items, choose):
    items = [each if choose.random() < 0.9 else f"new {index}" for index, each in enumerate(items)]
    for _ in range(3):
        start, end = sorted(choose.sample(range(len(items)), 2))
        items = items[:start] + items[end:] + items[start:end]
    return items[choose.randrange(5) :]


def test_items_that_do_not_repeat_are_aligned_as_difflib_would(impatient):
    old = list(map(str, range(100)))
    for seed in range(50):
        new = edited(old, random.Random(seed))
        assert Alignment(old, new).get_opcodes() == difflib.SequenceMatcher(None, old, new).get_opcodes()


@pytest.mark.parametrize("kinds", [1, 2, 30])
def test_an_alignment_of_items_that_repeat_accounts_for_both_sides(impatient, kinds):
    for choose in map(random.Random, range(50)):
        old = [str(choose.randrange(kinds)) for _ in range(100)]
        new = edited(old, choose)
        parts = [(tag, old[a:b], new[c:d]) for tag, a, b, c, d in Alignment(old, new).get_opcodes()]
        assert [item for _, was, _ in parts for item in was] == old
        assert [item for _, _, now in parts for item in now] == new
        equal = [(was, now) for tag, was, now in parts if tag == "equal"]
        assert equal and all(was == now for was, now in equal)
