"""Before any object is written, the set's record has to exist, and to list the object's kind and namespace."""

from collections.abc import Iterator
from functools import partial

from kapplyx.core.errors import Failure
from kapplyx.core.model import PART_OF
from kapplyx.core.options import Recording
from kapplyx.core.outcome import ChangeSet, Outcome, Outcomes, Stop
from kapplyx.core.paths import is_terminating, label, with_value
from kapplyx.release.run import Run
from kapplyx.release.sets import chart_crds
from kapplyx.release.sets.revision_writer import Before
from kapplyx.release.steps.commit import Write, commit
from kapplyx.rules import kinds
from kapplyx.rules.formats import claim_secrets, ran_jobs
from kapplyx.rules.formats.record import UNFINISHED_HOOKS, is_installed
from kapplyx.rules.ordering.hooks import INSTALL, UPGRADE, own_event


def prepare_record(run: Run, done: Outcomes, changes: ChangeSet) -> Iterator[Outcome]:
    """Create a new set's record, after its Namespace. Changes to an existing record are left for `acquire` to write."""
    if not (session := run.set_session):
        return
    run.check_record()
    is_first = not (is_installed(session.record) or own_event(run.options) or run.options.recording == Recording.NEVER)
    if is_first or changes.hook_event in (INSTALL, UPGRADE):  # this comes off again only when a run succeeds
        event = run.event
        session.edit_record(lambda record: with_value(record, UNFINISHED_HOOKS, event))
    session.edit_record(lambda record: claim_secrets.with_links(record, run.links))
    session.edit_record(lambda record: ran_jobs.with_outcomes(record, run.plan, done))
    session.edit_record(lambda record: chart_crds.with_those_of(record, run.plan))
    session.will_record(run.plan, partial(_look, run))
    has_secrets = (run.plan.chart and run.plan.chart.values) or any(
        kinds.of(each.body).secret for each in run.plan.manifests
    )
    if run.options.recording != Recording.NEVER and has_secrets:
        session.history.start_reading_latest(session.background)  # such an input has no digest to compare
    home = [step for step in run.plan.steps if step.ref == session.set.home]
    if session.record and home and (live := run.live.get(home[0], insist=True)) and is_terminating(live):
        session.lock.abandon()
    if session.record:
        session.set_scope(run.scope)
        return
    if home:
        yield from commit(run, [Write(home[0])], done)
    run.cluster.open_ahead(max((len(phase.steps) for phase in run.plan.phases), default=0))
    try:
        session.create_record(run.scope)
    except Failure as error:
        raise Stop(f"the set {session.set.name} cannot be recorded: {error}") from None
    run.live.start_listing_members(run.scope)


def _look(run: Run) -> Before:
    members, steps = run.live.members(run.scope), [step for step in run.plan.steps if not step.is_assumed]
    strangers = [step for step in steps if step.ref not in (members or ())]
    absent = run.live.absent(strangers)
    if members is None:
        return Before(None, absent)
    # A member that a backup has restored lacks only our ownership of its label, so it is not adopted.
    restored = {
        step.ref for step in strangers if label(run.live.cached(step) or {}, PART_OF) == label(step.body, PART_OF)
    }
    missing = {step.ref for step in absent}
    return Before(
        frozenset(members - {step.ref for step in run.plan.wanted}),
        absent,
        [step for step in strangers if step.ref not in missing and step.ref not in restored],
    )
