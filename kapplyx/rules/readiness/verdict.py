"""Judge whether an object that was just written is ready, ignoring failures that its status had before the write."""

from kapplyx.core.model import MANAGER, Body
from kapplyx.core.outcome import Outcome
from kapplyx.core.paths import dig, format_path, has_path, matches, with_value, without
from kapplyx.core.values import is_subset
from kapplyx.rules import annotations, kinds
from kapplyx.rules.fields import managed_fields
from kapplyx.rules.fields.revert import edits_since
from kapplyx.rules.kinds import addons
from kapplyx.rules.readiness import status
from kapplyx.rules.readiness.conditions import has_status
from kapplyx.rules.readiness.dispatch import readiness_of
from kapplyx.rules.readiness.status import Readiness


def judge(applied: Outcome, live: Body) -> Readiness:
    if live["metadata"]["uid"] != applied.uid:
        return status.failed("it was deleted and created again during the wait")
    if edit := _edit_of_our_version(applied, live):
        return status.failed(edit)
    if kinds.of(live).runs_to_completion and status.has_finished(live):
        return readiness_of(without(live, ("metadata", "deletionTimestamp")))  # a cleaner may be quick
    state = unless_queued(readiness_of(live), live, applied.change.step.body if applied.change else None)
    if state.ready and applied.change and applied.change.step.hook and kinds.of(live).runs_to_completion:
        return status.waiting("it has not run to its end")
    if state.failed and _predates_write(applied, live):
        return status.waiting(f"its status is still that of the version before ({state.detail})")
    if not state.failed and _lacks_status(applied, live):
        return status.NO_STATUS
    return state


def unless_queued(state: Readiness, live: Body, manifest: Body | None) -> Readiness:
    """`state`, unless it is that of a Job which somebody has suspended, and its manifest has not."""
    is_suspended = state.ready and state.detail and kinds.of(live).runs_to_completion and dig(live, "spec", "suspend")
    if is_suspended and manifest and not dig(manifest, "spec", "suspend"):
        return status.waiting("it is suspended, though not by its manifest; a queue may have yet to admit it")
    return state


def _edit_of_our_version(applied: Outcome, live: Body) -> str | None:
    """Who has changed a field that the manifest sets. Scaling and a controller's routine work do not count."""
    change = applied.change
    if not (change and applied.after) or change.is_unused or live is applied.after or is_subset(change.step.body, live):
        return None
    awaited = wanted.path if isinstance(wanted := annotations.ready_when(live), annotations.FieldIs) else None
    for edit in edits_since(applied.after, live, change.step.policy.ignore):
        if (
            has_path(change.step.body, edit.path)
            and edit.op != "add"
            and not (kinds.of(live).secret and edit.old == "")  # a placeholder is there to be filled in
            and not (awaited and all(map(matches, awaited, edit.path)))
        ):
            writers = managed_fields.writers(live, edit.path) if edit.op == "change" else set()
            who = min(writers, default=None) or managed_fields.latest_manager(live) or "somebody"
            if who == MANAGER:  # our own write is the latest on record if a field was only removed
                has_written = writers or managed_fields.last_write(live) != managed_fields.last_write(applied.after)
                who = "another run of kapplyx" if has_written else "somebody"
            return f"{who} changed {format_path(edit.path)} during the wait"
    return None


def _predates_write(applied: Outcome, live: Body) -> bool:
    """Whether the failure predates the write. A controller may update observedGeneration before its conditions."""
    generations = [dig(body, "metadata", "generation") for body in (applied.before, applied.after)]
    old, now = (dig(body, "status", "conditions") for body in (applied.after, live))
    if not applied.before or generations[0] == generations[1] or not (isinstance(old, list) and isinstance(now, list)):
        return False
    return not readiness_of(
        with_value(live, ("status", "conditions"), [each for each in now if each not in old])
    ).failed


def _lacks_status(applied: Outcome, live: Body) -> bool:
    decided_by_user = annotations.ready_when(live) or not annotations.is_awaited(live)
    expects_one = applied.target.resource.has_status and kinds.is_custom(applied.ref.group) and not addons.has_row(live)
    return expects_one and not has_status(live) and not decided_by_user
