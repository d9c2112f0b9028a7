"""Write the objects of one phase, all at once."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from kapplyx.cluster import discovery
from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import Failure, Unanswered
from kapplyx.core.events import Advanced
from kapplyx.core.model import PART_OF, Body, Ref
from kapplyx.core.options import Mode
from kapplyx.core.outcome import Change, Outcome, Outcomes
from kapplyx.core.paths import dig, label, without
from kapplyx.core.plan import Step
from kapplyx.core.pool import as_finished
from kapplyx.core.values import is_subset
from kapplyx.release.preview.predict import bears_on
from kapplyx.release.run import Run
from kapplyx.replace import create_or_replace
from kapplyx.rules import kinds, server_errors
from kapplyx.rules.kinds import CRD
from kapplyx.rules.ordering import admission
from kapplyx.rules.owners import helm_release
from kapplyx.rules.readiness import status

CATCH_UP = 10
"""Seconds for a controller to give a new namespace its ServiceAccount, or a new quota its status."""
SETTLE = 3
"""Seconds for the server's own caches to show a dependency that this run has just written."""
ESTABLISH = 60
WEBHOOK_START = 60
"""Seconds for a webhook that the same input installs to begin answering."""


class Write(NamedTuple):
    step: Step
    change: Change | None = None
    """What a dry run has decided. Without it the object is created, and compared if it turns out to exist."""


def commit(run: Run, writes: Sequence[Write], done: Outcomes) -> Iterator[Outcome]:
    plan, began, made = run.plan, time.monotonic(), []
    needs_states = plan.pauses or plan.options.atomic or any(step.reads for step in plan.steps)
    try:
        for outcome in concurrently(run, writes, lambda each: send(run, each, done)):
            run.emit(Advanced(outcome.ref, dig(outcome.after, "metadata", "resourceVersion")))
            if plan.pauses and kinds.of(outcome.ref).secret:
                run.secret_versions[outcome.ref] = [each for each in (outcome.before, outcome.after) if each]
            made.append(outcome if needs_states or _is_needed_later(outcome) else outcome.without_states())
            yield made[-1]
    finally:
        run.results.emit_writes(Outcomes(made).of(each.step for each in writes))
    run.live.note_phase(made, Mode.WRITE, time.monotonic() - began)


def _is_needed_later(outcome: Outcome) -> bool:
    """To mask a Secret, to tell what a workload's Pods read, to name its owner, or to record a rewrite."""
    kind, before, change = kinds.of(outcome.ref), outcome.before, outcome.change
    is_rewritten = change and not is_subset(change.step.body, outcome.after)
    is_foreign = before and change and label(before, PART_OF) != label(change.step.body, PART_OF)
    return bool(kind.secret or is_rewritten or (before and (kind.pod_template or helm_release(before) or is_foreign)))


def concurrently(run: Run, writes: Sequence[Write], work: Callable[[Write], Outcome]) -> Iterator[Outcome]:
    """An outcome for each, even if the deadline passes or a fatal error follows."""
    deadline, unanswered, fatal = run.cluster.deadline, dict(enumerate(writes)), None

    def unless_halted(write: Write) -> Outcome:
        return Outcome.skipped(write.step, reason) if (reason := deadline.reason) else work(write)

    try:
        for index, outcome in as_finished(unless_halted, writes, run.cluster.concurrency, deadline):
            del unanswered[index]
            yield outcome
    except GeneratorExit:
        raise
    except BaseException as error:  # a second signal, too
        fatal = error
    silence = Unanswered(f"{deadline.reason} with no answer from the server; it may or may not have been written")
    yield from (Outcome.failure(each.step, silence) for each in unanswered.values())
    if fatal:
        raise fatal


def send(run: Run, write: Write, done: Outcomes, *, dry_run: bool = False) -> Outcome:
    """Create or replace one object. It is tried again while the server may only be behind on what it needs."""
    cluster, step = run.cluster, write.step

    def patience(error: Failure | None) -> float:
        if admission.is_starting(error, (*run.plan.wanted, *run.session.siblings.needed) if error else ()):
            return WEBHOOK_START
        if server_errors.is_early(error):
            return CATCH_UP
        return SETTLE if error and server_errors.blamed(error, fresh_needs(step, done)) else 0

    outcome = create_or_replace(cluster, step, run.live.get(step), dry_run=dry_run, decided=write.change)
    with suppress(Failure):
        for attempt in cluster.deadline.attempts(patience(outcome.error)):
            if attempt:
                outcome = create_or_replace(cluster, step, outcome.before, dry_run=dry_run)
            if not patience(outcome.error):
                break
    if step.ref.group_kind == CRD and outcome.after:
        try:
            return replace(outcome, after=_established(cluster, outcome, outcome.after))
        except Failure as error:
            return outcome.failed(error)
    return outcome


def fresh_needs(step: Step, done: Outcomes) -> list[Ref]:
    """What it needs and this run has written, in a way that can change the server's verdict on it."""
    return [need for need in step.needs if (did := done.written(need)) and bears_on(did, step)]


def _established(cluster: Cluster, outcome: Outcome, crd: Body) -> Body:
    """Wait until the CRD's kind can be used, by us and by whoever runs next."""
    if not outcome.writes and status.definition(crd).ready:
        return crd
    from kapplyx.rules.readiness.verdict import judge  # few runs write a CRD

    for attempt in cluster.deadline.attempts(ESTABLISH, cap=0.5):
        crd = (attempt and cluster.get(outcome.target)) or crd
        # Its annotations may waive only the wait, which is also the one to look for others' edits.
        state = judge(replace(outcome, change=None), without(crd, ("metadata", "annotations")))
        if state.failed:
            raise Failure(state.detail)
        defined = discovery.defined_by(crd)
        if state.ready and all(each.kind in discovery.served(cluster, each.api_version) for each in defined):
            return crd
    raise Failure(f"it was not established within {ESTABLISH}s: {state.detail}")
