"""Which sets run when."""

import random
import threading
from functools import partial

import pytest

from kapplyx.core.deadline import Deadline
from kapplyx.project import order
from kapplyx.project.order import side_by_side


def test_each_set_runs_after_its_needs_or_is_skipped_for_one_that_failed():
    def work(bad, ran, name):
        ran.append(name)
        return name not in bad

    for seed in range(50):
        chance, after = random.Random(seed), {}
        for name in map(str, range(12)):
            direct = [other for other in after if chance.random() < 0.2]
            after[name] = sorted({need for other in direct for need in (other, *after[other])})
        bad, ran, skipped = set(chance.sample(list(after), 2)), [], {}
        side_by_side(after, partial(work, bad, ran), skipped.__setitem__, Deadline())
        assert skipped.keys() == {name for name in after if bad.intersection(after[name])} == after.keys() - set(ran)
        assert all(ran.index(need) < ran.index(name) for name in ran for need in after[name])


def test_sets_that_wait_hold_up_no_other(monkeypatch):
    monkeypatch.setattr(order, "STARTING", 0.1)
    everybody = threading.Barrier(order.MOST_STARTING + 1, timeout=20)
    ran = []
    names = {str(n): [] for n in range(everybody.parties)}
    side_by_side(names, lambda name: not ran.append(everybody.wait()), pytest.fail, Deadline())
    assert len(ran) == everybody.parties


def test_nothing_starts_after_the_deadline():
    deadline, skipped = Deadline(), {}
    side_by_side({"a": [], "b": ["a"]}, lambda _: not deadline.cancel("interrupted"), skipped.__setitem__, deadline)
    assert skipped == {"b": "interrupted"}
