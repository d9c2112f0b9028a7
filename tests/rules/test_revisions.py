import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kapplyx import InputError, Manifest, Ref
from kapplyx.core.errors import Failure, Source
from kapplyx.core.options import Validation
from kapplyx.core.paths import patterns
from kapplyx.rules.formats import revisions, stored_input
from kapplyx.rules.formats.lease import Holder
from kapplyx.rules.formats.revisions import Revision
from kapplyx.rules.formats.stored_input import StoredInput
from tests.support import objects as o

STATUSES = {"s": "succeeded", "f": "failed", "u": "failed", "i": "interrupted", "r": "running"}


def history(letters):
    """`u` is a failure that --atomic undid completely."""
    shared = {"time": "now", "user": None, "command": "apply", "note": None}
    return [
        Revision(revision=number, status=STATUSES[letter], rollback="complete" if letter == "u" else None, **shared)
        for number, letter in enumerate(letters, 1)
    ]


@pytest.mark.parametrize(
    ("letters", "number"), [("ss", 1), ("sss", 2), ("ssf", 2), ("sfif", 1), ("sfs", 1), ("ssr", 2)]
)
def test_the_default_to_roll_back_to(letters, number):
    assert revisions.choose(history(letters), None).revision == number


@pytest.mark.parametrize("letters", ["", "s", "fs", "ff"])
def test_nothing_to_roll_back_to(letters):
    with pytest.raises(InputError, match="no successful revision"):
        revisions.choose(history(letters), None)


@pytest.mark.parametrize(
    ("letters", "expected"), [("", False), ("s", True), ("sf", False), ("suu", True), ("siu", False), ("u", False)]
)
def test_a_run_that_was_undone_is_not_the_latest(letters, expected):
    assert ([each.status for each in revisions.lasting(history(letters))[-1:]] == ["succeeded"]) == expected


@pytest.mark.parametrize(
    ("letters", "keep", "left"),
    [
        ("sss", 2, [2, 3]),
        ("ssfffff", 3, [1, 2, 5, 6, 7]),
        ("fsfsfs", 2, [3, 4, 5, 6]),
        ("ffff", 1, [4]),
        ("sff", 1, [1, 3]),
    ],
)
def test_trimming_counts_successes_and_keeps_a_few_failures(letters, keep, left):
    listed = history(letters)
    assert [each.revision for each in listed if each not in revisions.surplus(listed, keep)] == left
    assert revisions.listed_in(revisions.with_revisions({}, listed)) == listed


def test_trimming_keeps_the_target_of_an_unfinished_rollback():
    *good, failed = history("sssf")
    assert [each.revision for each in revisions.surplus([*good, replace(failed, target=1)], 1)] == [2]


@given(st.lists(st.sampled_from([None, [], ["a"], ["b", "c"]]), min_size=2, max_size=8), st.sets(st.integers(1, 7)))
def test_trimming_loses_nothing_of_what_was_created_after_a_revision_that_stays(created, gone):
    listed = [
        replace(each, created=made, adopted=["a", "b"] * (made == []))
        for each, made in zip(history("s" * len(created)), created, strict=True)
    ]
    left = revisions.trimmed(listed, gone - {len(listed)})
    for target in left:
        before, after = ([each for each in side if each.revision > target.revision] for side in (listed, left))
        assert revisions.created_by(after) == revisions.created_by(before)


def test_a_history_that_would_outgrow_the_record_forgets_the_oldest_creations():
    listed = [replace(each, created=[f"{n:012}" for n in range(20_000)]) for each in history("ssss")]
    stored = revisions.listed_in(revisions.with_revisions({}, listed))
    assert [len(each.created) for each in stored] == [0, 0, 20_000, 20_000]


def mutations(value):
    """Copies of a JSON value in which one part, at any depth, has each of the other types."""
    yield from (each for each in (None, True, 1.5, "x", [[]], {"x": []}) if type(each) is not type(value))
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        for changed in mutations(item):
            yield {**value, key: changed} if isinstance(value, dict) else [*value[:key], changed, *value[key + 1 :]]


def test_a_wrong_type_anywhere_in_the_history_is_refused_or_harmless():
    full = replace(history("s")[0], summary={"created": 1}, secrets={"kapplyx.history.a": "u"}, created=["k"], target=1)
    refused = 0
    for entries in mutations([vars(full)]):
        try:
            listed = revisions.listed_in({"data": {"history": json.dumps(entries)}})
        except Failure as error:
            refused += "is damaged" in str(error)
        else:
            assert all(type(each.revision) is int and isinstance(each.note, str | None) for each in listed)
            revisions.with_revisions({}, revisions.trimmed(listed, revisions.surplus(listed, 1)))
    assert refused > 70


@pytest.mark.parametrize("name", ["", "db-password"])
def test_the_history_cannot_name_a_secret_that_is_not_its_own(name):
    with pytest.raises(Failure, match="damaged"):
        revisions.listed_in(revisions.with_revisions({}, [replace(history("s")[0], secrets={name: None})]))


@pytest.mark.parametrize("lock", [{"lease": "30"}, {"lease": float("inf")}, {"lease": -1}, {"renewed": 5, "lease": 9}])
def test_a_lock_with_a_wrong_value_lapses_in_the_usual_time(lock):
    assert Holder.of({"data": {"lock": json.dumps(lock)}}) == Holder()


@given(st.text(), st.sampled_from([None, frozenset(), frozenset([Ref("apps", "Deployment", "a", "b")])]))
def test_an_input_comes_back_as_it_was_stored(text, others):
    stored = StoredInput(
        manifests=[Manifest(o.config_map(data={"a": text}), Source(text, 3))],
        namespace="shop",
        others=others,
        exact=True,
        keep=patterns("spec.containers[name=web].args[0]", "metadata.labels.*"),
        validate=Validation.WARN,
    )
    parts = stored_input.pack(stored)
    assert stored_input.unpack(parts) == stored
    with pytest.raises(Failure, match="damaged"):
        stored_input.unpack([parts[0][:-5]])


@pytest.mark.parametrize("text", ["{", "{}[", '{"a": 1}', "[1]", '[{"revision": 1}]'])
def test_a_damaged_record_is_a_clear_error_and_its_lock_lapses(text):
    with pytest.raises(Failure, match="damaged"):
        revisions.listed_in({"data": {"history": text}})
    assert Holder.of({"data": {"lock": text}}).lease == 30
