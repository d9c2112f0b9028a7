import copy

import pytest

from kapplyx.core.model import DIGEST
from kapplyx.core.paths import patterns
from kapplyx.rules.normalize import prepare
from tests.support import objects as o


def digest(manifest, *keep):
    return prepare(manifest, patterns(*keep))[0]["metadata"]["annotations"][DIGEST]


def sent(manifest):
    body = o.edited(prepare(manifest)[0], {"metadata": {"annotations": {DIGEST: None}}})
    return body if body["metadata"]["annotations"] else o.edited(body, {"metadata": {"annotations": None}})


def test_the_digest_follows_paths_and_never_values():
    assert digest(o.secret(value="a")) == digest(o.secret(value="b"))
    assert digest(o.config_map(data={"a": "1", "b": "2"})) == digest(o.config_map(data={"b": "2", "a": "1"}))
    different = [o.config_map(), o.config_map(data={"b": "1"}), o.labelled(o.config_map(), a="1")]
    assert len({*map(digest, different), digest(o.config_map(), "data")}) == 4


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (
            o.secret(value="a", data={"x": "eA=="}),
            o.make("v1", "Secret", "login", data={"x": "eA==", "password": "YQ=="}),
        ),
        (o.webhook("a", caBundle=""), o.webhook("a")),
        (o.webhook("a", caBundle="Cg=="), o.webhook("a")),
        (o.webhook("a", caBundle="eA=="), o.webhook("a", caBundle="eA==")),
        (o.config_map(status={"a": 1}), o.config_map()),
        (o.config_map(labels={"applyset.kubernetes.io/part-of": "x"}), o.config_map()),
        (o.service(clusterIP="10.96.0.10"), o.service(clusterIP="10.96.0.10")),
        (o.edited(o.service(clusterIP="10.96.0.10"), {"metadata": {"uid": "u", "ownerReferences": [{}]}}), o.service()),
        (o.edited(o.service(clusterIP="None"), {"metadata": {"uid": "u"}}), o.service(clusterIP="None")),
    ],
)
def test_what_is_sent(manifest, expected):
    original = copy.deepcopy(manifest)
    assert sent(manifest) == expected
    assert manifest == original
