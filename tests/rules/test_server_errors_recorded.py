"""Reading refusals that a real server gave."""

import pytest

from kapplyx import Ref
from tests.support import rules
from tests.support.recording import recorded

REFUSALS = recorded("refusals")
NEEDS = [
    Ref("", "Namespace", "", "new"),
    Ref("", "ServiceAccount", "default", "robot"),
    Ref("scheduling.k8s.io", "PriorityClass", "", "high"),
]


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("job template", ["spec.template"]),
        ("stateful set spec", ["spec.serviceName"]),
        ("pod spec", ["spec.hostname"]),
        ("immutable config map", ["data"]),
    ],
)
def test_the_field_that_cannot_be_changed(name, fields):
    case = REFUSALS[name]
    assert rules.frozen_fields(rules.refusal(case["status"]), case["manifest"], case["live"]) == fields


@pytest.mark.parametrize(
    ("name", "blamed"),
    [
        ("missing namespace", "new"),
        ("missing account", "robot"),
        ("missing priority class", "high"),
        ("bad name", None),
    ],
)
def test_the_missing_neighbour(name, blamed):
    error = rules.refusal(REFUSALS[name]["status"])
    found = rules.blamed(error, NEEDS)
    assert (found and found.name) == blamed
    assert rules.blamed(error, [each for each in NEEDS if each != found]) is None


@pytest.mark.parametrize(("name", "blamed"), [("bad name", True), ("missing namespace", False)])
def test_a_changed_definition_may_explain_a_refusal_of_the_body(name, blamed):
    crd = Ref("apiextensions.k8s.io", "CustomResourceDefinition", "", "widgets.example.com")
    assert bool(rules.blamed(rules.refusal(REFUSALS[name]["status"]), [crd])) == blamed


def test_only_the_default_account_is_worth_waiting_for():
    status = REFUSALS["missing account"]["status"]
    assert not rules.is_early(rules.refusal(status))
    assert rules.is_early(rules.refusal({**status, "message": status["message"].replace("robot", "default")}))


def test_a_dumped_struct_is_cut_and_the_reason_stays():
    message = REFUSALS["job template"]["status"]["message"]
    assert len(message) > 400
    assert rules.shorten(message).endswith("spec.template: Invalid value: {...}: field is immutable")
    assert len(rules.shorten("x" * 5000 + " the end")) < 1100 and rules.shorten("x" * 5000 + " the end").endswith("end")
