"""Build the states of custom objects in a line each, and check what kapplyx makes of them."""

from kapplyx import readiness_of


def body(name, conditions="", spec=None, annotations=None, **fields):
    """Generation 2 of `Kind.group`."""
    kind, _, group = name.partition(".")
    state = {**part(conditions), **fields}
    metadata = {"name": "a", "generation": 2, "annotations": annotations or {}}
    made = {"apiVersion": f"{group}/v1", "kind": kind, "metadata": metadata, "spec": spec or {}}
    return {**made, "status": state} if state else made


def part(conditions, **fields):
    """Conditions are `Type[=Status][:Reason][@observedGeneration]`, oldest first."""
    found = []
    for second, each in enumerate(conditions.split()):
        each, _, seen = each.partition("@")
        each, _, reason = each.partition(":")
        name, _, value = each.partition("=")
        found.append({"type": name, "status": value or "True", "lastTransitionTime": f"2026-01-01T00:00:0{second}Z"})
        found[-1] |= ({"reason": reason} if reason else {}) | ({"observedGeneration": int(seen)} if seen else {})
    return {"conditions": found, **fields} if found else fields


def widget(*args, **fields):
    return body("Widget.example.com", *args, **fields)


def check(state, expected):
    """`expected` is `ready`, or `waiting`, `failed` or `held` with a colon and a part of the detail."""
    found, (verdict, _, detail) = readiness_of(state), expected.partition(": ")
    actual = ("held" if found.detail else "ready") if found.ready else "failed" if found.failed else "waiting"
    assert actual == verdict and detail in found.detail, found
