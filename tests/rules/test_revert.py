from kapplyx.rules.revert import edit_since


def test_a_field_that_was_removed_from_an_item_that_has_moved_is_an_edit():
    def table(*rules):
        return {
            "apiVersion": "example.com/v1",
            "kind": "Table",
            "metadata": {"creationTimestamp": "then"},
            "spec": {"rules": list(rules)},
        }

    # Nobody owns the item in front, so it counts as admission's.
    edit = edit_since(table({"name": "b", "to": "x"}), table({"name": "a"}, {"name": "b"}))
    assert edit and (edit.path, edit.op) == (("spec", "rules", 1, "to"), "remove")
