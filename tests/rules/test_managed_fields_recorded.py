"""Who wrote what, on objects that a real server gave."""

import pytest

from tests.support import objects as o
from tests.support import rules
from tests.support.recording import recorded, web

LIVE = recorded("live_objects")


@pytest.mark.parametrize(
    ("name", "manifest", "deployers"),
    [
        ("config map with a controller's key", o.config_map(data={"ca.crt": "x"}), {"kapplyx"}),
        ("config map with a person's key", o.config_map(), {"kapplyx", "kubectl-edit"}),
        ("config map of an unknown client", o.config_map(), {"other-client"}),
        ("config map of an unknown client", o.config_map(data={"new": "1"}), {"other-client"}),
        ("config map with no managers", o.config_map(), set()),
        ("deployment with an injected variable", web("a"), {"helm"}),
        ("deployment with an injected variable", web("injected"), {"helm", "some-controller"}),
    ],
)
def test_deployers(name, manifest, deployers):
    assert {each.manager for each in rules.claims(LIVE[name], manifest) if each.deployer} == deployers


@pytest.mark.parametrize(
    ("name", "alone", "member", "last"),
    [
        ("config map as written", True, True, None),
        ("config map with a controller's key", True, True, "some-controller"),
        ("config map with a copied set label", False, False, "other-client"),
        ("deployment of helm", False, False, "helm"),
    ],
)
def test_our_standing(name, alone, member, last):
    live = LIVE[name]
    assert (rules.only_deployer(live), rules.owns_membership(live), rules.last_writer(live)) == (alone, member, last)


@pytest.mark.parametrize(
    ("name", "path", "writers"),
    [
        ("config map with a person's key", ("data", "by-hand"), {"kubectl-edit"}),
        ("config map with a person's key", ("data",), {"kapplyx", "kubectl-edit", "some-controller"}),
        ("deployment with an injected variable", ("spec", "replicas"), {"autoscaler"}),
        (
            "deployment with an injected variable",
            ("spec", "template", "spec", "containers", 0, "env", 0),
            {"some-controller"},
        ),
        ("node port service", ("spec", "clusterIP"), set()),
    ],
)
def test_writers(name, path, writers):
    assert rules.writers(LIVE[name], path) == writers


@pytest.mark.parametrize(
    ("name", "managers", "keys"),
    [
        ("config map with a person's key", ["some-controller", "kapplyx"], {"f:a", "f:b", "f:by-hand"}),
        ("config map of an unknown client", ["kapplyx"], {"f:a", "f:old"}),
        ("config map with no managers", ["kapplyx"], {"f:a"}),
    ],
)
def test_deployers_are_folded_into_one_entry(name, managers, keys):
    entries = rules.folded(LIVE[name], o.config_map(), rules.claims(LIVE[name], o.config_map()))
    assert [each["manager"] for each in entries] == managers
    assert entries[-1]["fieldsV1"]["f:data"].keys() - {"."} == keys


def test_folding_does_not_make_a_copied_set_label_ours():
    live = LIVE["config map with a copied set label"]
    entries = rules.folded(live, o.config_map(), rules.claims(live, o.config_map()))
    assert not rules.owns_membership(o.edited(live, {"metadata": {"managedFields": entries}}))
