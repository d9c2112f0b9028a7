"""Complete the outcomes of a run with what no single object's step could know."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from kapplyx.core.errors import Failure, InputError, OtherSet
from kapplyx.core.events import Warn
from kapplyx.core.model import PART_OF, Action, Manifest
from kapplyx.core.outcome import Outcome, Outcomes, Stop
from kapplyx.core.paths import label
from kapplyx.core.text import abridged
from kapplyx.manifests.loading import load_sources
from kapplyx.manifests.sources import Input
from kapplyx.release.run import Run
from kapplyx.release.sets import helm_releases
from kapplyx.release.sets.applyset import name_of
from kapplyx.rules import owners
from kapplyx.rules.ordering import admission
from kapplyx.rules.unchecked import text

EARLIER_WAVE_FAILED = "not all that comes before its wave has succeeded"


def skip_the_rest(run: Run, done: Outcomes, reason: Failure) -> Iterator[Outcome]:
    """If no object is left to carry the reason, the set's record does."""
    yield from reason.outcomes if isinstance(reason, Stop) else ()
    yield from (Outcome.skipped(step, str(reason)) for step in done.untried(run.plan.steps))
    if done.ok:
        yield Outcome.failure(run.subject, reason)


def explain(run: Run, done: Outcomes) -> Iterator[Outcome]:
    yield from _warn_of_unjudged(run, done)
    if run.set_session:
        _warn_of_left_behind(run, done)
        home = run.set_session.set.record.namespace
        name = cache(lambda set_id, namespace: name_of(run.cluster, set_id, [namespace or home, home]))
        for outcome in done:
            if isinstance(outcome.error, OtherSet):
                yield outcome.failed(OtherSet(name(outcome.error.set_id, outcome.ref.namespace)))
    else:
        yield from warn_of_members(done)


def warn_of_members(done: Outcomes) -> Iterator[Outcome]:
    """Say of each object that a run without --set has changed, if it is in a set."""
    for each in (each for each in done if each.writes and each.before and label(each.before, PART_OF)):
        yield each.warned("it is in a set, but without --set this run has no lock and is in no history")


def _warn_of_unjudged(run: Run, done: Outcomes) -> Iterator[Outcome]:
    """An object that is created before a webhook of the same input gets neither its checks nor its defaults."""
    created = [step for step in run.plan.steps if step.target in done and done[step.target].action == Action.CREATED]
    for position, configuration in enumerate(created):
        for step in created[:position] if admission.webhooks_of(configuration) else ():
            name = next(admission.would_judge(configuration, step.target), None)
            if name and step.wave == configuration.wave and step.source not in run.templated:  # a chart has no waves
                advice = "to have it judged, give it a later kapplyx/wave"
                yield done[step.target].warned(f"it is created before the webhook {name} of this input; {advice}")


def _warn_of_left_behind(run: Run, done: Outcomes) -> None:
    """Once its record is retired, nobody will prune what a Helm release has and the input that takes it over lacks."""
    joining = (
        each.before for each in done if each.ok and each.writes and each.before and not label(each.before, PART_OF)
    )
    is_imported = run.plan.inherited or (run.set_session and run.set_session.history.imported)
    for release in () if is_imported else sorted(set(filter(None, map(owners.helm_release, joining)))):
        ours = run.plan.lineages | {step.lineage for step in run.plan.hooks}
        theirs = (each.ref for each in _objects_of(run, release))
        if lacking := [ref for ref in theirs if ours.isdisjoint((ref, ref._replace(namespace="")))]:
            run.emit(Warn(f"{release} also has {abridged(lacking, 20)}, which the input lacks and nothing will prune"))


def _objects_of(run: Run, release: owners.HelmRelease) -> list[Manifest]:
    with suppress(Failure, InputError):
        if found := helm_releases.last_deployed(run.cluster, release):
            render = [("", text(found[0], "manifest").encode(errors="replace"))]
            return load_sources(Input(default_namespace=release.namespace), lambda _: None, render).manifests
    return []
