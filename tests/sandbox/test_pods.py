"""A simulated node reports a Pod in the shape in which a real kubelet did."""

import pytest

from kapplyx.sandbox.nodes import status_of
from tests.support import objects as o
from tests.support.recording import recorded


def shape(status):
    """All but times, messages and counts."""

    def states(found):
        return {name: (state.get("reason"), bool(state.get("exitCode"))) for name, state in found.items()}

    def container(found):
        return found["name"], found["ready"], found.get("started"), states(found["state"]), states(found["lastState"])

    return {
        "phase": status["phase"],
        "conditions": {each["type"]: (each["status"], each.get("reason")) for each in status["conditions"]},
        **{key: list(map(container, status.get(key, []))) for key in ("initContainerStatuses", "containerStatuses")},
    }


@pytest.mark.parametrize(
    ("name", "crashes"),
    [
        ("ready", False),
        ("job succeeded", False),
        ("crash loop", True),
        ("job between retries", True),
        ("job failed", True),
    ],
)
def test_a_simulated_status_has_the_recorded_shape(name, crashes):
    real = recorded("pod_states")[name]["pod"]
    pod = o.annotated(real, {"kapplyx/simulate": "crash"} if crashes else {})
    assert shape(status_of(o.edited(pod, {"status": None}))) == shape(real["status"])
