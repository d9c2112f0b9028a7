"""Explain a refusal that is not the manifest's fault alone: a kept field, or a port that another object holds."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from kapplyx.core.errors import ApiError, Cancelled, Failure, Invalid
from kapplyx.core.model import PART_OF, Body, KeptField, Ref
from kapplyx.core.paths import format_path, label, values_at
from kapplyx.core.plan import Step
from kapplyx.core.text import abridged
from kapplyx.rules import kinds, server_errors

_MOST_NAMED = 5


def describe(fields: Sequence[KeptField]) -> str:
    named = [
        f"{format_path(each.path)} ({f'written by {each.manager}' if each.manager else 'owned by nobody'})"
        for each in fields
    ]
    return abridged(named, _MOST_NAMED)


def with_kept_fields(step: Step, refusal: ApiError, fields: Sequence[KeptField], *, exact_helps: bool) -> Invalid:
    """Return the error for an update refused because of kept `fields`. It names those nearest to the refused field."""
    refused = [re.findall(r"[^.\[\]]+", field) for field in server_errors.refused_fields(refusal)]

    def nearness(kept: KeptField) -> int:
        steps = [step if isinstance(step, str) else f"{step:d}" for step in kept.path]
        pairs = (zip(steps, field, strict=False) for field in refused)
        return max((len(list(takewhile(lambda pair: pair[0] == pair[1], each))) for each in pairs), default=0)

    nearest = max(map(nearness, fields))
    named = describe([each for each in fields if nearness(each) == nearest])
    other = ", or remove it with --exact" if exact_helps else ", or leave it out of --keep" * bool(step.policy.keep)
    advice = f"set that in the manifest{other}" if step.policy.is_editable else "remove that with kubectl edit"
    return Invalid(
        refusal.status,
        f"the manifest clashes with what is kept of the live object: {named}; {advice}. The server said: {refusal}",
    )


def taken_values(step: Step, error: Failure) -> set[str]:
    """The manifest's ports and addresses that the server says are in use."""
    if isinstance(error, Cancelled) or "already allocated" not in str(error):
        return set()
    return allocated_values(step.body) & set(re.findall(r"[\w.:]*\w", str(error)))


def holders(step: Step, values: set[str], others: Iterable[Body]) -> str | None:
    """Return a message that says which of `others` hold one of `values` and what to do, or None if none does."""
    found = []
    for other in others:
        if Ref.of(other) != step.ref and (held := sorted(allocated_values(other) & values)):
            ours = label(step.body, PART_OF) and label(step.body, PART_OF) == label(other, PART_OF)
            late = ", which is pruned only after everything is applied" if ours else ""
            found.append(f"{', '.join(held)} is held by {Ref.of(other)} in {Ref.of(other).namespace}{late}")
    return "; ".join([*found, _way_out(step)]) if found else None


def unknown_holder(step: Step, values: set[str]) -> str:
    return f"{', '.join(sorted(values))} is held by another {step.ref.kind}, in any namespace; {_way_out(step)}"


def _way_out(step: Step) -> str:
    return f"delete or change that {step.ref.kind} first" + ", or choose another value" * step.policy.is_editable


def allocated_values(body: Body) -> set[str]:
    values = (value for path in kinds.of(body).allocated.of(body) for value in values_at(body, path))
    return {str(each) for value in values for each in (value if isinstance(value, list) else [value]) if each}
