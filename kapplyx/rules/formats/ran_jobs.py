"""The Jobs of a set that have run, as its record lists them. `ttlSecondsAfterFinished` removes the Job itself."""

import json
from contextlib import suppress

from kapplyx.core.model import Action, Body
from kapplyx.core.outcome import Outcomes, State
from kapplyx.core.paths import dig, with_value, without
from kapplyx.core.plan import Plan, Step
from kapplyx.rules import kinds
from kapplyx.rules.formats import typed
from kapplyx.rules.formats.generated_names import content_hash
from kapplyx.rules.formats.record import RAN_JOBS
from kapplyx.rules.formats.revisions import key


def has_run(record: Body | None, step: Step) -> bool:
    """Whether the step is a Job that removes itself, and has been run as it is now."""
    return _expires(step) and _listed_in(record).get(key(step.lineage)) == content_hash(step.body)


def with_outcomes(record: Body, plan: Plan, done: Outcomes) -> Body:
    """List each such Job that the run has created or found, unless it was seen to fail or was undone."""
    listed = _listed_in(record)
    jobs = {key(step.lineage): step for step in plan.wanted if _expires(step)}
    if plan.options.prune and done.ok:
        listed = {name: content for name, content in listed.items() if name in jobs}
    for name, step in jobs.items():
        if (did := done.get(step.ref)) and did.action and did.action != Action.SKIPPED:
            listed.pop(name, None)
            has_failed = did.state != State.DONE or (did.after and kinds.of(step.ref).readiness(did.after).failed)
            if not (has_failed or did.rolled_back):
                listed[name] = content_hash(step.body)
    text = json.dumps(listed, sort_keys=True, separators=(",", ":"))
    return with_value(record, RAN_JOBS, text) if listed else without(record, RAN_JOBS)


def _expires(step: Step) -> bool:
    has_ttl = dig(step.body, "spec", "ttlSecondsAfterFinished") is not None
    return has_ttl and kinds.of(step.ref).runs_to_completion and not step.hook


def _listed_in(record: Body | None) -> dict[str, str]:
    with suppress(ValueError, RecursionError):
        return typed.read(dict[str, str], json.loads(dig(record, *RAN_JOBS) or "{}"))
    return {}
