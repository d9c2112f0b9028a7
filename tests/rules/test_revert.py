import pytest

from kapplyx.rules.fields.revert import edit_since, reverted


def table(*rules):
    return {
        "apiVersion": "example.com/v1",
        "kind": "Table",
        "metadata": {"creationTimestamp": "then"},
        "spec": {"rules": list(rules)},
    }


def test_a_field_that_was_removed_from_an_item_that_has_moved_is_an_edit():
    # Nobody owns the item in front, so it counts as admission's.
    edit = edit_since(table({"name": "b", "to": "x"}), table({"name": "a"}, {"name": "b"}))
    assert edit and (edit.path, edit.op) == (("spec", "rules", 1, "to"), "remove")


def test_a_label_that_was_removed_from_an_item_that_has_moved_is_an_edit():
    claim = {"name": "b", "metadata": {"labels": {"team": "x"}}}
    edit = edit_since(table(claim), table({"name": "a"}, {"name": "b", "metadata": {}}))
    assert edit and (edit.path, edit.op) == (("spec", "rules", 1, "metadata", "labels", "team"), "remove")


@pytest.mark.parametrize("key", ["name", "host"])
@pytest.mark.parametrize(
    ("before", "written", "current", "undone"),
    [
        ("a11", "a21", "a25", "a15"),
        ("a11", "n11 a11", "n11 a15", "a15"),
        ("a11 b11", "b11", "b15", "a11 b15"),
        ("a11 b11", "a21 b11", "a21", "a11"),
        ("a11", "a21", "a21 x11", "a11 x11"),
    ],
)
def test_the_undo_leaves_what_others_have_changed_inside_a_list(key, before, written, current, undone):
    """`a12` is the rule a, with 1 in the field that we write and 2 in one that the cluster owns."""

    def rules(text):
        return table(*({key: name, "ours": ours, "theirs": theirs} for name, ours, theirs in text.split()))

    assert reverted(*map(rules, (before, written, current))) == rules(undone)


@pytest.mark.parametrize(("limits", "is_edit"), [({"cpu": "1"}, False), ({"cpu": "1", "memory": "1Gi"}, True)])
def test_a_map_that_goes_with_its_last_ignored_entry_is_no_edit(limits, is_edit):
    written, current = table({"name": "a", "limits": limits}), table({"name": "a"})
    assert bool(edit_since(written, current, [("spec", "rules", "*", "limits", "cpu")])) == is_edit


def test_the_undo_does_not_double_an_item_that_admission_adds_to_every_write():
    """After a lost reply, `written` is what was sent."""
    before = table({"name": "app", "v": 1}, {"name": "sidecar", "v": 1})
    current = table({"name": "app", "v": 2}, {"name": "sidecar", "v": 2})
    assert reverted(before, table({"name": "app", "v": 2}), current) == before


@pytest.mark.parametrize(
    ("before", "written", "current", "undone"),
    [("", "ours", "ours theirs", "theirs"), ("ours", "", "theirs", "ours theirs"), ("", "ours", "ours", "")],
)
def test_the_undo_leaves_a_controllers_finalizer_in_a_list_that_came_or_went(before, written, current, undone):
    def held(text):
        return {**table(), "metadata": {"finalizers": text.split()} if text else {}}

    assert reverted(*map(held, (before, written, current))) == held(undone)
