"""Take a Helm release over. It becomes the set's first revision, and what the new chart has dropped joins the set."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from kapplyx.core.errors import InputError
from kapplyx.core.events import Emit, Note, Warn, ignore
from kapplyx.core.model import PART_OF, Body, Manifest
from kapplyx.core.options import Mode, Options, ReadAhead, Validation
from kapplyx.core.paths import label
from kapplyx.core.plan import ChartRelease, Phase, Plan, Step
from kapplyx.manifests.helm import Render
from kapplyx.manifests.loading import load_sources
from kapplyx.manifests.reused_values import integers_printed
from kapplyx.manifests.sources import SOURCE_PREFIX, Input
from kapplyx.release.plan import build_plan
from kapplyx.release.reads.read_ahead import read_ahead
from kapplyx.release.sets import helm_releases
from kapplyx.release.sets.session import SetSession
from kapplyx.rules.formats.record import is_installed
from kapplyx.rules.formats.revisions import Revision, Status
from kapplyx.rules.formats.stored_input import StoredInput
from kapplyx.rules.masking.chart_values import passwords_in
from kapplyx.rules.owners import HelmRelease, helm_release
from kapplyx.rules.unchecked import text

COMMAND = "helm"


def begin(session: SetSession, options: Options, emit: Emit) -> list[Step]:
    """Put a Helm release of the set's name into the session's history, and return its objects that are still Helm's.

    Until a run has succeeded, a retry finds that release in the history, whether or not Helm still has its record.
    If the first attempt did not get to store it, Helm's record is read again.
    """
    history, name = session.history, HelmRelease(session.set.name, session.set.home.name)
    successes = [each for each in history.readable if each.status == Status.SUCCEEDED]
    is_retry = [each.command for each in successes] == [COMMAND]
    if is_retry and (stored := history.input_if_readable(successes[0])):
        return _still_helms(session, name, stored.placed, options)
    is_first = not (history.readable or is_installed(session.record))
    if not ((is_first or is_retry) and (found := helm_releases.last_deployed(session.cluster, name))):
        return []
    release, next_number = found
    render, manifests = Render.of(release), []
    try:
        source = (f"{SOURCE_PREFIX}of Helm's revision {release['version']}>", render.text)
        manifests = load_sources(Input(default_namespace=name.namespace), lambda _: None, [source]).manifests
    except InputError as error:
        emit(Warn(f"{name} cannot be rolled back to, nor what it leaves behind pruned: {error.problems[0]}"))
    steps = _still_helms(session, name, manifests, options)
    revision, stored = _as_revision(release, render, manifests, name)
    if is_retry:
        history.remember(successes[0], stored)
    elif steps or not manifests:  # else the record is left over from a takeover of long ago
        emit(Note(f"Taking over revision {release['version']} of {name}"))
        session.history = history.starting_with(revision, stored, next_number)
    return steps


def with_inherited(plan: Plan, helms: Sequence[Step]) -> Plan:
    """The plan, with a first phase in which those of Helm's objects that its input lacks join the set."""
    known = {step.ref for step in (*plan.steps, *plan.hooks)} | {each.target.ref for each in plan.unplanned}
    joining = tuple(
        replace(
            step, is_assumed=True, wave=None, reads=(), policy=step.policy._replace(left_alone="it has left the chart")
        )
        for step in helms
        if step.ref not in known
    )
    return replace(plan, phases=(Phase(joining), *plan.phases)) if joining else plan


def _still_helms(session: SetSession, name: HelmRelease, manifests: Sequence[Manifest], options: Options) -> list[Step]:
    steps = build_plan(session.cluster, manifests, replace(options, create_namespace=False), ignore).steps
    live = read_ahead(session.cluster, steps, ReadAhead.ALWAYS, Mode.WRITE).found
    return [
        step
        for step in steps
        if (found := live.get(step.ref)) and helm_release(found) == name and not label(found, PART_OF)
    ]


def _as_revision(
    release: Body, render: Render, manifests: Sequence[Manifest], name: HelmRelease
) -> tuple[Revision, StoredInput]:
    number, deployed = release["version"], datetime.now(UTC)
    with suppress(ValueError):
        deployed = datetime.fromisoformat(text(release, "info", "last_deployed")).astimezone(UTC)
    stored = StoredInput(
        manifests=manifests,
        namespace=name.namespace,
        others=frozenset(),
        exact=False,
        keep=(),
        validate=Validation.IGNORE,  # Helm has deployed it, unknown fields and all
        passwords=tuple(passwords_in(render.values)),
        chart=ChartRelease(render.values, integers_printed(render.values, render.text), render.notes, number),
    )
    revision = Revision(
        revision=number,
        status=Status.SUCCEEDED,
        time=deployed.strftime("%Y-%m-%dT%H:%M:%SZ"),
        user=None,
        command=COMMAND,
        note=render.name_and_version,
        hooks=stored.hooks_digest,
        created=[],
        applied=bool(manifests),
        has_values=bool(render.values),
        rendered_as=number,
    )
    return revision, stored
