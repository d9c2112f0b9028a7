"""Complete a phase's steps with what is known only when its turn comes.

A workload that restarts on change gets the stamp of the ConfigMaps and Secrets that it reads. An object with a live
mark that its manifest lacks gets its last stored manifest, and one with replicas a way to ask for its autoscaler.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from kapplyx.core.errors import Failure, Forbidden
from kapplyx.core.model import Action, Body, Target
from kapplyx.core.options import Mode
from kapplyx.core.outcome import Outcome, Outcomes
from kapplyx.core.paths import dig, find, is_paused
from kapplyx.core.plan import Step
from kapplyx.release.run import Run
from kapplyx.rules import annotations
from kapplyx.rules.fields import marks, restart
from kapplyx.rules.fields.known_at_apply import UNKNOWN


def completed(run: Run, steps: Sequence[Step], done: Outcomes) -> list[Step | Outcome]:
    """Each step, or a failure if something that it reads cannot be read."""
    get = cache(run.cluster.get)
    steps = [with_what_stays(run, step) for step in steps]
    return [_stamped(run, step, done, get) if step.reads else step for step in steps]


def with_what_stays(run: Run, step: Step) -> Step:
    """The step, with what it takes to tell which of its live object's replicas and marks stay."""
    live, session = run.live.cached(step), run.set_session
    if dig(step.body, "spec", "replicas"):
        step = replace(step, policy=step.policy._replace(is_autoscaled=run.autoscalers.manage))
    if not (live and session and marks.may_end(step, live)):
        return step
    return replace(step, previous=session.history.last_applied(step.lineage))


def _stamped(run: Run, step: Step, done: Outcomes, get: Callable[[Target], Body | None]) -> Step | Outcome:
    """Drift in something that the run leaves alone, as `sync` does in a back-off, is no reason for a restart."""
    versions, unseen, is_drifted = [], [], False
    for source in step.reads:
        if (did := done.get(source.ref)) and did.ok and did.change:
            content = did.after or (did.change.body if _alters_content(did) else did.change.live)
            has_uid = did.after or did.action == Action.REPLACED or not did.writes  # a dry run of a create makes none
            versions.append(restart.version_of(source, content, did.uid if has_uid else None))
            continue
        try:
            live = get(source.target)  # this run does not touch it, or has failed to
            uid = dig(live, "metadata", "uid")
            versions.append(restart.version_of(source, live, uid))
            if live and not (marks.is_create_only(source, live) or is_paused(live)):
                is_drifted |= versions[-1] != restart.version_of(source, source.body, uid)
        except Failure as error:
            if not (isinstance(error, Forbidden) and run.options.mode == Mode.LOCAL_PREVIEW):
                return Outcome.failure(step, error)
            unseen.append(str(source.ref))
    if unseen:
        run.results.warn(step.target, f"a change to {', '.join(unseen)}, which cannot be read, would restart it")
    stamp = UNKNOWN if unseen else restart.stamp_of(versions)
    if (unseen or is_drifted) and not any(_alters_content(done.written(source.ref)) for source in step.reads):
        stamp = _live_stamp(run, step) or stamp
    return replace(step, body=restart.stamped(step.body, stamp))


def _alters_content(did: Outcome | None) -> bool:
    if not (did and did.change and did.writes):
        return False
    return did.action != Action.REPLACED or any(each.path[0] != "metadata" for each in did.change.changes)


def _live_stamp(run: Run, step: Step) -> str | None:
    live = run.live.get(step, insist=True) or {}
    stamps = (each.get(annotations.CONFIG_VERSION) for _, each in find(live, {"annotations"}))
    return next(filter(None, stamps), None)
