"""Undoing one write, on objects that a real server gave."""

import pytest

from tests.support import objects as o
from tests.support import rules
from tests.support.recording import recorded

LIVE = recorded("live_objects")
WRITTEN = LIVE["config map as written"]


@pytest.mark.parametrize(
    ("written", "current", "edit"),
    [
        (WRITTEN, WRITTEN, None),
        (WRITTEN, LIVE["config map with a finalizer"], None),
        (LIVE["config map with a controller's key"], LIVE["config map with a person's key"], "data.by-hand"),
        (WRITTEN, o.edited(WRITTEN, {"data": {"b": None}}), "data.b"),
        (o.edited(LIVE["deployment of helm"], {"metadata": {"annotations": None}}), LIVE["deployment of helm"], None),
    ],
)
def test_what_counts_as_somebody_elses_edit(written, current, edit):
    found = rules.edit_since(written, current)
    assert (found and rules.format_path(found.path)) == edit


@pytest.mark.parametrize(
    "before",
    [
        {"data": {"a": "0"}},
        {"data": {"b": None}},
        {"data": {"dropped": "1"}},
        {"metadata": {"labels": None}},
        {"metadata": {"labels": {"dropped": "1"}}},
    ],
)
def test_only_our_change_is_undone(before):
    current = LIVE["config map with a finalizer"]
    found = rules.reverted(o.edited(WRITTEN, before), WRITTEN, current)
    expected = o.edited(current, before)
    assert (found["data"], found["metadata"].get("labels") or None) == (
        expected["data"],
        expected["metadata"].get("labels"),
    )
    assert all(found["metadata"][key] == current["metadata"][key] for key in ("finalizers", "resourceVersion"))


def test_the_old_digest_does_not_vouch_for_a_persons_field_that_comes_back():
    found = rules.reverted(LIVE["config map with a person's key"], WRITTEN, WRITTEN)
    assert (found["data"]["by-hand"], found["metadata"]["annotations"]["kapplyx/fields"]) == ("x", "")
