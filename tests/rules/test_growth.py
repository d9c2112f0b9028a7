"""The rules take four times the steps over an object that is four times as large."""

import base64
import json
from types import SimpleNamespace

import pytest

from kapplyx.core.items import Item
from kapplyx.core.model import DIGEST, KeptField
from kapplyx.rules.fields import dropped, managed_fields, merge, recreate, revert
from kapplyx.rules.masking.redact import MASK, Masker
from tests.support.growth import calls, growth

LINEAR = 5


def table(spec, *owners, digest="old"):
    entries = [{"manager": name, "apiVersion": "example.com/v1", "fieldsV1": fields} for name, fields in owners]
    metadata = {"name": "x", "annotations": {DIGEST: digest} if digest else {}, "creationTimestamp": "then"}
    metadata |= {"managedFields": entries} if entries else {}
    return {"apiVersion": "example.com/v1", "kind": "Table", "metadata": metadata, "spec": spec}


def keyed(numbers, to="a"):
    return {"rules": [{"name": f"r{number}", "to": to} for number in numbers]}


def owning(spec):
    def step(item):
        return f"k:{json.dumps({'name': item['name']})}" if isinstance(item, dict) else f"v:{json.dumps(item)}"

    inside = {".": {}, "f:name": {}, "f:to": {}}
    return {"f:spec": {"f:rules": {step(item): inside if isinstance(item, dict) else {} for item in spec["rules"]}}}


def merged(manifest, live):
    return merge.merge(manifest, live, managed_fields.claims(live, manifest))


@pytest.mark.parametrize(
    "spec", [keyed, lambda numbers: {"rules": [f"v{number}" for number in numbers]}], ids=["keyed", "set"]
)
def test_merging_a_list(spec):
    def prepare(size):
        ours, theirs = range(size), range(size, 2 * size)
        live = table(spec([*ours, *theirs]), ("kapplyx", owning(spec(ours))), ("operator", owning(spec(theirs))))
        manifest = table(spec(range(-size, 1)))
        assert merged(manifest, live)[0]["spec"] == spec([*range(-size, 1), *theirs])
        return lambda: merged(manifest, live)

    assert growth(prepare, 25) < LINEAR


def test_with_many_managers_only_the_owners_of_a_key_are_asked_about_it(monkeypatch):
    owners = [(f"m{number}", {"f:spec": {f"f:k{number}": {}}}) for number in range(100)]
    live = table({f"k{number}": "a" for number in range(100)}, *owners, digest=None)
    manifest = table({"k3": "b"})
    assert [claim.manager for claim in managed_fields.claims(live, manifest) if claim.deployer] == ["m3"]
    asked = calls(monkeypatch, managed_fields, "under_key")
    assert merged(manifest, live)[1] == [KeptField(("spec", f"k{n}"), f"m{n}") for n in range(100) if n != 3]
    assert sum(len(claims) for claims, *_ in asked) < 500


def test_an_item_whose_key_is_a_mapping_is_left_for_the_server_to_refuse():
    wrong = {"rules": [{"name": {"a": ["b"]}}]}
    assert merged(table(wrong), table(keyed([1]), ("kapplyx", owning(keyed([1])))))[0]["spec"] == wrong


def test_reclaiming_a_restored_list():
    def prepare(size):
        fields = {**owning(keyed(range(size))), "f:metadata": {"f:annotations": {f"f:{DIGEST}": {}}}}
        live, manifest = table(keyed(range(size)), ("velero", fields)), table(keyed(range(1, size)))
        assert managed_fields.reclaimed(live, manifest)["metadata"]["managedFields"][0]["fieldsV1"] == owning(
            keyed([0])
        )
        return lambda: managed_fields.reclaimed(live, manifest)

    assert growth(prepare, 25) < LINEAR


def test_doubting_many_kept_items():
    def prepare(size):
        live = table(keyed(range(size)), ("operator", owning(keyed(range(size)))))
        kept = [KeptField(("spec", "rules", Item(number)), "operator") for number in range(size)]
        step = SimpleNamespace(body=table({}, digest="new"), policy=SimpleNamespace(exact=False))
        return lambda: dropped.in_doubt(step, live, kept)

    assert growth(prepare, 25) < LINEAR


def test_looking_for_an_edit_among_many_routine_changes():
    def prepare(size):
        current = table(keyed(range(size)), ("kube-controller-manager", owning(keyed(range(size)))))
        assert revert.edit_since(table(keyed([])), current) is None
        return lambda: revert.edit_since(table(keyed([])), current)

    assert growth(prepare, 40) < LINEAR


def test_listing_what_a_recreation_changes():
    def prepare(size):
        live, body = (table({f"k{number}": value for number in range(size)}) for value in "ab")
        return lambda: recreate.changes(live, body, body)

    assert growth(prepare, 100) < LINEAR


def test_masking_a_secret_with_many_values_and_annotations():
    def prepare(size):
        data = {f"k{n}": base64.b64encode(f"{n}-planted-value".encode()).decode() for n in range(size)}
        notes = {"copy": "it is 7-planted-value.", **{f"a{n}": f"a remark on {n}" for n in range(size)}}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "x", "annotations": notes}, "data": data}
        assert Masker(secret).value(secret)["metadata"]["annotations"] == {**notes, "copy": MASK}
        return lambda: Masker(secret).value(secret)

    assert growth(prepare, 160) < LINEAR
