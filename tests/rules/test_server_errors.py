"""Which refusals say that a field is immutable."""

import pytest

from kapplyx.core.errors import Invalid
from kapplyx.rules.server_errors import frozen_fields
from tests.support import objects as o


@pytest.mark.parametrize(
    ("field", "message", "frozen"),
    [
        ("parameters", "Forbidden: updates to parameters are forbidden.", ["parameters"]),
        ("value", "Forbidden: may not be changed in an update.", ["value"]),
        ("spec.zone", 'Invalid value: "string": failed rule: self == oldSelf', ["spec.zone"]),
        ("spec", 'Invalid value: "object": zone cannot be modified', ["a field of spec"]),
        ("<nil>", 'Invalid value: "object": zone is immutable', ["a field"]),
        ("spec.disk", 'Invalid value: "integer": failed rule: self >= oldSelf', []),
        ("spec.tier", 'Invalid value: "immutable-2": can only be raised', []),
        ("spec.resources.requests.storage", "Forbidden: field can not be less than status.capacity", []),
        ("status.storedVersions[0]", 'Invalid value: "v1": must appear in spec.versions', []),
        ("", "ValidatingAdmissionPolicy 'a' with binding 'b' denied request: the team is immutable", []),
    ],
)
def test_wordings(field, message, frozen):
    refusal = Invalid(422, message, {"causes": [{"field": field, "message": message}]})
    assert frozen_fields(refusal, o.widget("a", spec={"size": 2}), o.widget("a")) == frozen
