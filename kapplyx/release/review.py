"""Saved plans: store the change set that a diff showed, and later apply only if a new one is the same."""

import json
import shlex
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import ApiError, Failure, InputError, Problem, Source
from kapplyx.core.events import Note, ignore
from kapplyx.core.model import PART_OF, WHOLE_KIND, Action, Body, Manifest, Ref, Result, Target
from kapplyx.core.options import Mode, Options, Preflight
from kapplyx.core.outcome import ChangeSet, Outcome, Outcomes, State, Stop
from kapplyx.core.paths import dig
from kapplyx.core.plan import Plan
from kapplyx.core.text import abridged
from kapplyx.manifests.reading import read_whole
from kapplyx.release.change_set import change_set
from kapplyx.release.results import RunResults
from kapplyx.release.run import Run
from kapplyx.release.sets.applyset import ApplySet
from kapplyx.release.sets.session import Session
from kapplyx.rules.annotations import CONFIG_VERSION
from kapplyx.rules.fields import managed_fields
from kapplyx.rules.formats import plan_v1, rewrites, saved_plan
from kapplyx.rules.formats.saved_plan import SavedPlan
from kapplyx.rules.kinds import NAMESPACES
from kapplyx.rules.masking.redact import Masker
from kapplyx.rules.ordering.hooks import for_event, hook_of

_REPLICAS = ("spec", "replicas")


def save(file: str, run: Run, changes: ChangeSet) -> None:
    """Write a change set to a plan file, for `diff --save-plan`, if all of it is accepted."""
    if changes.outcomes.ok:
        write(file, saved_plan.dumps(as_saved(run, changes, Masker())))


def write(file: str, plan: str) -> None:
    try:
        Path(file).write_text(plan, encoding="utf-8")
    except OSError as error:
        raise InputError([Problem(f"cannot write the plan: {error.strerror}", Source(file))]) from None


def as_saved(run: Run, changes: ChangeSet, others: Masker) -> SavedPlan:
    """A change set as a plan has it. `others` knows the Secrets of the run's siblings."""
    cluster, options, manifests = run.cluster, run.options, run.plan.manifests
    salt, namespace = saved_plan.new_salt(), options.set_namespace or cluster.namespace
    maskers = Masker.of(manifests, options.passwords), others
    quoting = {name for name, each in saved_plan.by_name(manifests) if any(m.quoted_in(each.body) for m in maskers)}
    hashes, secrets = saved_plan.hash_input(manifests, salt, quoting)
    results = _results(run, changes, manifests)
    shown = _results(run, changes, manifests, with_quotations=False)
    shown = [replace(each, changes=others.in_changes(each.changes)) for each in shown]
    real = saved_plan.intents_of(results, manifests, salt, saved_plan.VERSION)
    intents = saved_plan.with_masks_marked(saved_plan.intents_of(shown, manifests, salt, saved_plan.VERSION), real)
    unseen = [each for each in changes.outcomes if each.state == State.UNSEEN]
    unknown = {name: each.known_at_apply for name, each in saved_plan.by_name(manifests) if each.known_at_apply}
    return SavedPlan(
        server=cluster.server,
        namespace=namespace,
        namespace_uid=_uid(cluster, namespace),
        set=_set(cluster, options),
        read_only=options.mode == Mode.LOCAL_PREVIEW,
        salt=salt,
        input=hashes,
        secrets=secrets,
        intents=intents,
        unread=[each.ref.in_full for each in unseen if each.source],
        overwritten=_hash_live(changes, saved_plan.masked_paths(results, intents), salt),
        masked_edits=saved_plan.slow_hash(saved_plan.masked_as(intents, real)[1], salt),
        unlisted=[str(each.ref) for each in unseen if not each.source],
        known_at_apply=unknown,
        values=saved_plan.slow_hash(options.chart_values, salt) if unknown else None,
        chart=saved_plan.slow_hash(options.chart_content, salt) if unknown else None,
    )


class PlanFile:
    """A saved plan, to which `apply --plan` holds its own change set."""

    def __init__(self, saved: SavedPlan, exempt: Set[str] = frozenset()) -> None:
        """`exempt` names the objects whose changes depend on how far the run's siblings have got."""
        self._saved = saved
        self._exempt = exempt

    @classmethod
    def read(cls, file: str) -> Self:
        return cls(saved_plan.loads(read_whole(file, saved_plan.MAX_BYTES), file))

    def as_reviewed(self, session: Session, plan: Plan) -> Plan:
        """Leave the values that admission rewrote, if a read-only review has shown them as unchanged."""
        listed = rewrites.listed_in(session.record) if self._saved.read_only else {}
        return plan.with_steps(lambda step: rewrites.relying_on(listed, step))

    def check(self, run: Run, changes: ChangeSet) -> None:
        """Raise Stop unless the run would do just what was reviewed. `acquire` notices if another run gets in first."""
        saved, manifests = self._saved, saved_plan.as_reviewed(run.plan.manifests, self._saved)
        causes = _other_premises(run.cluster, manifests, run.options, saved)
        if not (changes.outcomes.ok or causes):  # the run is refused for that, and a new plan would not help
            run.emit(Note("Nothing was written."))
            return
        if saved.read_only and changes.outcomes.ok:  # made as the review's was, or the two differ with nothing changed
            options = replace(run.options, mode=Mode.LOCAL_PREVIEW, preflight=Preflight.OFF)
            changes = change_set(Run(run.session, replace(run.plan, options=options), ignore), Outcomes())
        results = _results(run, changes, manifests, saved)
        stale = _stale_objects(changes, results, manifests, saved) if changes.outcomes.ok else {}
        stale = {name: cause for name, cause in stale.items() if name not in self._exempt}
        shown = {each.ref.in_full for each in changes.outcomes}
        causes += [f"{name}: {cause}" for name, cause in stale.items() if name not in shown]
        causes += _edited_secrets(changes, results, saved, stale) if changes.outcomes.ok else []
        if causes or stale or not changes.outcomes.ok:
            unseen = _unseen_prunes(results, saved)
            is_cured_by_review = causes or stale.keys() != unseen.keys()
            advice = " To go on, make a new plan with diff --save-plan, and review it." if is_cured_by_review else ""
            run.emit(Note(f"Nothing was written.{advice}"))
            raise _refusal(changes, causes, stale | unseen)
        if saved.unread:
            run.emit(
                Note(f"The review could not read {', '.join(saved.unread)}, so nobody has seen what changes there")
            )


def _results(
    run: Run,
    changes: ChangeSet,
    manifests: Sequence[Manifest],
    saved: SavedPlan | None = None,
    *,
    with_quotations: bool = True,
) -> list[Result]:
    """The change set, with the Secrets themselves masked. With `saved`, as that review could have shown it."""
    options = replace(run.options, mode=Mode.SERVER_DRY_RUN, show_secrets=False)
    masking = RunResults(run.session, replace(run.plan, manifests=manifests, options=options), ignore)
    hooks = {step.target for step in changes.hooks}
    outcomes = [each for each in changes.outcomes if each.target not in hooks]
    for index, each in enumerate(outcomes) if saved and saved.version == 1 else ():
        if each.change and each.before:
            change = replace(each.change, changes=plan_v1.paired_by_name(each.change.changes, each.before))
            outcomes[index] = replace(each, change=change)
    due = [step for when in ("pre", "post") for step in for_event(changes.hooks, f"{when}-{changes.hook_event}")]
    for step, each in zip(due, changes.outcomes.of(due), strict=True):
        is_in_place = each.before and not (saved and _says_only_that_it_runs(saved, step.ref))
        outcomes.append(each if is_in_place else Outcome.done(step, Action.CREATED))
    return masking.results_of(outcomes, with_quotations=with_quotations)


def _says_only_that_it_runs(saved: SavedPlan, hook: Ref) -> bool:
    """Version 1 has every hook as created. So has a read-only review any hook that it had no right to read."""
    intent = saved.intents.get(hook.in_full)
    return saved.version == 1 or bool(saved.read_only and intent and intent.action == Action.CREATED)


def _other_premises(cluster: Cluster, manifests: Sequence[Manifest], options: Options, saved: SavedPlan) -> list[str]:
    causes = []
    uid = saved.namespace_uid and _uid(cluster, saved.namespace)
    if (uid != saved.namespace_uid) if uid else (cluster.server != saved.server):
        causes.append(f"it is for another cluster ({saved.server}), or the namespace {saved.namespace} is a new one")
    if _set(cluster, options) != saved.set:
        causes.append(f"it is for the set {saved.set}" if saved.set else "it is for no set")
    quoting = {name for name, hashed in saved.input.items() if hashed is None}
    hashes, secrets = saved_plan.hash_input(manifests, saved.salt, quoting)
    if differing := [name for name in {**hashes, **saved.input} if hashes.get(name, "") != saved.input.get(name, "")]:
        causes.append(f"the input differs in {abridged(differing, 5)}")
    if saved.known_at_apply and saved_plan.slow_hash(options.chart_values, saved.salt) != saved.values:
        causes.append("the chart's values differ")
    elif saved.chart and saved_plan.slow_hash(options.chart_content, saved.salt) != saved.chart:
        causes.append("the chart differs, or a file of its values")
    if secrets != saved.secrets:
        causes.append("a Secret of the input differs, or an object that holds a masked value")
    return causes


def _stale_objects(
    changes: ChangeSet, results: Sequence[Result], manifests: Sequence[Manifest], saved: SavedPlan
) -> dict[str, str]:
    """For each object that would not be treated as was reviewed: what differs."""
    real = saved_plan.intents_of(results, manifests, saved.salt, saved.version)
    reviewed = plan_v1.under_todays_names(saved.intents, real) if saved.version == 1 else saved.intents
    actual, hidden = saved_plan.masked_as(reviewed, real)
    live = {each.ref.in_full: each.before for each in changes.outcomes}
    # What follows from a change to an unread Secret, or to a value known at apply, could not be reviewed either.
    is_partial = saved.unread or saved.known_at_apply
    hooks = {name for name, each in saved_plan.by_name(manifests) if hook_of(each.body)}
    hooks |= {step.ref.in_full for step in changes.hooks}
    unreviewed = {*saved.unread, *(hooks - (saved.intents.keys() & actual.keys()) if is_partial else ())}
    ignoring = [f"[{json.dumps(CONFIG_VERSION)}]"] if is_partial else []
    stale = {}
    for name in (name for name in {**actual, **reviewed} if name not in unreviewed):
        pair = reviewed.get(name), actual.get(name)
        cause = saved_plan.difference(*pair, ignoring=ignoring)
        if cause and _is_autoscaled(live.get(name)):
            cause = saved_plan.difference(*pair, ignoring=[*ignoring, ".".join(_REPLICAS)])
        if cause:
            stale[name] = cause
    if not stale and saved_plan.slow_hash(hidden, saved.salt) != saved.masked_edits:
        masked = (name for name, intent in reviewed.items() if any(each.masked for each in intent.changes))
        return dict.fromkeys(masked, "a change with a masked value, here or elsewhere, differs from what was reviewed")
    return stale


def _unseen_prunes(results: Sequence[Result], saved: SavedPlan) -> dict[str, str]:
    """The prunes that no new plan would show either. They may not be deleted first: the live release may use them."""
    causes = {}
    for ref in (each.ref for each in results if each.action == Action.PRUNED):
        if str(ref._replace(name=WHOLE_KIND)) in saved.unlisted and ref.in_full not in saved.intents:
            where = ["-n", ref.namespace] if ref.namespace else []
            command = shlex.join(["kubectl", "label", *where, str(ref), f"{PART_OF}-"])
            causes[ref.in_full] = (
                f"it would be pruned, and the review could not list its kind. Take it out of the set with `{command}`, "
                "apply the plan again, and delete it once the release works"
            )
    return causes


def _edited_secrets(
    changes: ChangeSet, results: Sequence[Result], saved: SavedPlan, stale: dict[str, str]
) -> list[str]:
    """An edit of a Secret's value does not show in a masked change, so it is found by a hash."""
    masked = saved_plan.masked_paths(results, saved.intents)
    if not saved.overwritten or any(ref.in_full in stale for ref in masked):
        return []
    if _hash_live(changes, masked, saved.salt) in (None, saved.overwritten):
        return []
    return [f"a value that it would overwrite in {abridged([str(ref) for ref in masked], 5)} has been edited"]


def _hash_live(changes: ChangeSet, masked: dict[Ref, list[list[str]]], salt: str) -> str | None:
    live = {each.ref: each.before for each in changes.outcomes}
    values = ([ref, [[path, dig(live[ref], *path)] for path in paths]] for ref, paths in masked.items())
    return saved_plan.slow_hash([json.dumps(each, sort_keys=True) for each in values], salt)


def _is_autoscaled(live: Body | None) -> bool:
    """Whether only controllers have written the replicas. A person's `kubectl scale` may be a kill switch."""
    writers = managed_fields.writers(live, _REPLICAS) if live and dig(live, *_REPLICAS) is not None else set()
    return bool(writers) and not any(each == "kapplyx" or managed_fields.is_person(each) for each in writers)


def _refusal(changes: ChangeSet, causes: list[str], stale: dict[str, str]) -> Stop:
    reason = "; ".join(["nothing is written, because the plan no longer holds", *causes])

    def refused(outcome: Outcome) -> Outcome:
        if cause := stale.get(outcome.ref.in_full):
            return outcome.failed(Failure("; ".join([f"not as reviewed: {cause}", *causes])))
        return Outcome(outcome.target, outcome.source, State.SKIPPED, outcome.uid, reason=reason)

    return Stop(reason, (refused(each) if each.ok else each for each in changes.outcomes))


def _set(cluster: Cluster, options: Options) -> str | None:
    applyset = ApplySet.of(cluster, options)
    return f"{applyset.name} (namespace {applyset.home.name})" if applyset else None


def _uid(cluster: Cluster, namespace: str) -> str | None:
    with suppress(ApiError):
        uid: str | None = dig(cluster.get(Target(NAMESPACES, "", namespace)), "metadata", "uid")
        return uid
    return None
