import pytest
from hypothesis import given
from hypothesis import strategies as st

from kapplyx import InputError
from kapplyx.core.model import Resource, Target
from kapplyx.core.plan import Step
from kapplyx.rules.ordering import order
from kapplyx.rules.ordering.waves import in_phases
from tests.support import objects as o


def step(body, wave=None):
    if wave is not None:
        body = o.edited(body, {"metadata": {"annotations": {"kapplyx/wave": str(wave)}}})
    group, _, version = body["apiVersion"].rpartition("/")
    namespace = "" if body["kind"] == "Namespace" else "shop"
    target = Target(
        Resource(group, version, body["kind"], "things", bool(namespace)), namespace, body["metadata"]["name"]
    )
    return Step(target, body, None, None, tuple(order.dependencies(target, body)))


@given(st.lists(st.none() | st.integers(-2, 2), min_size=5, max_size=5), st.booleans())
def test_nothing_comes_before_what_it_needs_and_stated_waves_hold(waves, wait):
    reads = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
    bodies = [o.deployment(container=reads), o.pod(container=reads), o.secret(), o.config_map(), o.namespace("shop")]
    steps = list(map(step, bodies, waves))
    stated = {each.ref: wave for each, wave in zip(steps, waves, strict=True) if wave is not None}
    too_late = any(stated.get(need, -9) > stated.get(each.ref, 0) for each in steps[:3] for need in each.needs)
    if too_late or stated.get(steps[4].ref, -9) > stated.get(steps[3].ref, 0):
        with pytest.raises(InputError, match="needs it in wave"):
            in_phases(steps, wait=wait)
        return
    phases = in_phases(steps, wait=wait)
    position = {each.ref: number for number, phase in enumerate(phases) for each in phase.steps}
    placed = [each for phase in phases for each in phase.steps]
    assert all(position[need] < position[each.ref] for each in placed for need in each.needs if need in position)
    assert all(each.wave == stated[each.ref] for each in placed if each.ref in stated)
    assert sum(phase.awaited for phase in phases) == len({each.wave for each in placed}) - (not wait)
