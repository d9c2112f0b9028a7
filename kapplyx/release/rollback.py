"""`rollback`: apply an old revision's input as a new one, and prune what later runs have created.

It takes back the app and not the data. `rollback_exceptions.py` has what it leaves as it is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kapplyx.cluster import discovery
from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import Failure, InputError
from kapplyx.core.events import Emit, Note, Warn
from kapplyx.core.model import Manifest, Report
from kapplyx.core.options import LONGEST_NOTE, MOST_HISTORY, Hooks, Mode, Options
from kapplyx.core.plan import Plan, Restores
from kapplyx.release.apply import roll_out
from kapplyx.release.diff import preview
from kapplyx.release.plan import build_plan, flagged_rules
from kapplyx.release.results import not_opened
from kapplyx.release.rollback_exceptions import with_exceptions
from kapplyx.release.sets.session import Sessions, SetSession
from kapplyx.release.siblings import Siblings
from kapplyx.rules import kinds
from kapplyx.rules.annotations import ignored_paths
from kapplyx.rules.fields.ignored import rule_for
from kapplyx.rules.formats import revisions
from kapplyx.rules.formats.revisions import Revision, Status
from kapplyx.rules.formats.stored_input import StoredInput
from kapplyx.rules.masking.redact import Masker
from kapplyx.rules.ordering import hooks


def roll_back(
    cluster: Cluster,
    number: int | None,
    options: Options,
    emit: Emit,
    *,
    keep_as_many: bool,
    only: Sequence[str] = (),
    siblings: Siblings | None = None,
) -> Report:
    """Go back to revision `number`, or take back `only` those objects.

    With `keep_as_many`, a history that is longer than `options.history` stays as long.
    """
    if malformed := [word for word in only if not all(word.partition("/"))]:
        raise InputError(f"{malformed[0]!r} is not KIND/NAME, such as deployment/web; a revision is given with --to")
    options = replace(options, command="rollback")
    sessions = Sessions(cluster, options, emit, siblings)
    while True:
        with sessions.next() as session:
            assert isinstance(session, SetSession)
            if not session.open():
                return not_opened(session, emit)
            plan = _plan_rollback(session, number, options, emit, keep_as_many=keep_as_many, only=only)
            report = (roll_out if options.mode == Mode.WRITE else preview)(session, plan, emit)
            if not (report.ok or session.is_acquired):
                emit(
                    Note(
                        "Nothing is rolled back. Remove the cause of each error, or choose another revision with --to."
                    )
                )
            return report


def _plan_rollback(
    session: SetSession, number: int | None, options: Options, emit: Emit, *, keep_as_many: bool, only: Sequence[str]
) -> Plan:
    if session.error:
        raise session.error
    history = session.history
    listed, revision = history.listed, history.choose(number)
    stored = history.input_of(revision)
    emit(Note(f"Rolling back to revision {revision.revision} of {revision.time}"))
    if revision.applied is False:
        raise Failure(
            f"the run of revision {revision.revision} failed or was killed before it had applied all of its input, so "
            "that may never have been live; choose another revision with --to"
        )
    if options.hooks == Hooks.LEAVE and (unrun := hooks.left_out(stored.manifests, hooks.ROLLBACK)):
        emit(Note(unrun))
    successes = sum(each.status == Status.SUCCEEDED for each in listed)
    latest = next(filter(None, map(history.input_if_readable, reversed(history.lasting))), None)
    if history.latest and not history.input_if_readable(history.latest):
        emit(Warn(f"the input of revision {history.latest.revision} cannot be read, so its --ignore flags are unknown"))
    options = replace(
        options,
        ignore=tuple(_ignored_since(stored, latest)) if latest else (),
        history=min(max(options.history, successes), MOST_HISTORY) if keep_as_many else options.history,
        note=options.note
        or " ".join(["rollback", *["of"] * bool(only), *only, f"to {revision.revision}"])[:LONGEST_NOTE],
    )
    plan = _plan_some(session, revision, only, options, emit) if only else _plan_all(session, revision, options, emit)
    once = [step for step in plan.steps if step.prefix and kinds.of(step.ref).runs_to_completion]
    for step in once:
        emit(Note(f"{step.lineage} is not run again"))
    plan = replace(plan, is_all_or_nothing=True, restores=Restores(revision.revision, is_partial=bool(only)))
    return with_exceptions(session, plan.leaving({step.ref: None for step in once}), revision)


def _ignored_since(target: StoredInput, latest: StoredInput) -> Iterator[str]:
    """The cluster owns these fields now. As flags they are stored with the rollback, which removes the annotation."""
    yield from latest.ignore
    for each in latest.placed:
        if then := target.find(each.ref):
            yield from (
                rule_for(each.ref, path) for path in ignored_paths(each.body) if path not in ignored_paths(then)
            )


def _plan_all(session: SetSession, target: Revision, options: Options, emit: Emit) -> Plan:
    """The target's whole input. What was in the set beside it then, and was not pruned, is kept."""
    stored = session.history.input_of(target)
    prune = stored.others is not None or session.history.created_since(target) is not None
    if not prune:
        emit(Warn("nothing is pruned, because that revision's run could not list the set's other members"))
    plan = build_plan(session.cluster, stored.placed, replace(stored.applied_to(options), prune=prune), emit)
    kept = frozenset(ref for ref in stored.others or () if revisions.key(ref) not in target.pruned)
    return replace(plan, kept=kept, chart=stored.chart)


def _plan_some(session: SetSession, revision: Revision, only: Sequence[str], options: Options, emit: Emit) -> Plan:
    """The latest input with the target's manifests of these objects swapped in. No other object is touched."""
    assert session.history.latest
    target, latest = session.history.input_of(revision), session.history.input_of(session.history.latest)
    catalog = discovery.catalog(session.cluster)
    chosen = {each.ref: each for word in only for each in _named(word, target, catalog, revision)}
    for ref in (ref for ref, each in chosen.items() if latest.find(ref) == each.body):
        emit(Note(f"The manifest of {ref} is the same in the latest revision; --to chooses an older one"))
    manifests = list((hooks.numbered(latest.placed) | {(ref, 0): each for ref, each in chosen.items()}).values())
    flagged = ((ref, rule) for ref, rule in flagged_rules(session.cluster, target) if rule.text not in latest.ignore)
    ignore = (*options.ignore, *(rule_for(ref, rule.path) for ref, rule in flagged if ref in chosen))
    masker = Masker.of(target.placed, target.passwords)  # the Secrets of that time may not come back with the objects
    passwords = tuple(text for each in chosen.values() for text in masker.quoted_in(each.body))
    options = latest.applied_to(replace(options, ignore=ignore, passwords=passwords))
    plan = build_plan(session.cluster, manifests, options, emit)
    refs = {ref for each in chosen for ref in (each, each._replace(namespace=""))}
    others = [step for step in plan.steps if step.lineage not in refs]
    for step in (step for step in others if any(source.ref in refs for source in step.reads)):
        emit(Warn(f"{step.ref} is not restarted for its configuration, unless you name it too"))
    for step in (step for step in plan.steps if step.lineage in refs):
        if gone := [need for need in step.needs if target.find(need) and need not in plan.lineages]:
            raise InputError(f"{step.ref} would need {gone[0]}, which has left the input since; name that too")
    its_hooks = [each for each in target.placed if hooks.runs_for(each.body, hooks.ROLLBACK)]
    plan = replace(plan, hooks=build_plan(session.cluster, its_hooks, plan.options, emit).hooks)
    unplanned = tuple(each for each in plan.unplanned if each.target.ref in refs)
    return replace(plan, unplanned=unplanned, chart=latest.chart).leaving({step.ref: None for step in others})


def _named(word: str, target: StoredInput, catalog: discovery.Catalog, revision: Revision) -> list[Manifest]:
    kind, _, name = word.partition("/")
    group_kinds = {each.group_kind for each in catalog.named(kind)}
    found = [each for each in target.placed if each.ref.group_kind in group_kinds and each.ref.name == name]
    found = [each for each in found if not hooks.hook_of(each.body)]
    if not found:
        raise InputError(
            f"revision {revision.revision} has no {word}, and a rollback of single objects deletes nothing"
        )
    if len(found) > 1:
        places = ", ".join(each.ref.namespace for each in found)
        raise InputError(f"{word} is in several namespaces ({places}); to take one back, apply it from show")
    return found
