"""`show`, and `diff` with no input: what a set's history can tell somebody who has no files. Nothing is written."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kapplyx import compare
from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import InputError
from kapplyx.core.events import Emit, Finished, Note, Warn
from kapplyx.core.model import Action, Body, Manifest, Ref, Report, Result
from kapplyx.core.options import Hooks, Options
from kapplyx.core.paths import PatternStep, with_value, without
from kapplyx.core.plan import ChartRelease, Restores
from kapplyx.manifests.reused_values import not_for_a_file
from kapplyx.release.diff import preview
from kapplyx.release.plan import build_plan, flagged_rules
from kapplyx.release.sets.history import History
from kapplyx.release.sets.session import Sessions, SetSession
from kapplyx.rules import annotations, kinds
from kapplyx.rules.fields.ignored import Rule
from kapplyx.rules.fields.normalize import fold_string_data
from kapplyx.rules.formats.revisions import Revision, key
from kapplyx.rules.formats.stored_input import StoredInput
from kapplyx.rules.masking.chart_values import masked_values, passwords_in
from kapplyx.rules.masking.redact import LASTING_MASK, Masker, masked
from kapplyx.rules.ordering import hooks


def show(cluster: Cluster, options: Options, number: int | None, emit: Emit) -> list[Manifest]:
    """A revision's input, such that applying it with no flags does what its own run did."""
    stored = _input_to_show(cluster, options, number, emit)
    found = _with_ignore_annotations(cluster, stored)
    if options.show_secrets:
        return found
    masker = Masker.of(stored.placed, stored.passwords)
    return [replace(each, body=masker.in_fields(masked(each.body), mask=LASTING_MASK)) for each in found]


def show_chart(cluster: Cluster, options: Options, number: int | None, emit: Emit) -> ChartRelease:
    """The values and the notes of a revision."""
    stored = _input_to_show(cluster, options, number, emit)
    if not (chart := stored.chart):
        raise InputError(
            "that revision has no values or notes: it is not of a --chart, or an earlier release stored it"
        )
    if options.show_secrets:
        return chart
    masker = Masker.of(stored.placed, (*passwords_in(chart.values), *stored.passwords))
    values = masker.in_fields(masked_values(chart.values), mask=LASTING_MASK)
    return chart._replace(values=values, notes=masker.long_values(chart.notes))


def show_values(cluster: Cluster, options: Options, number: int | None, emit: Emit) -> Body:
    """A revision's values, with a warning for those that no file can give to Helm as they were given."""
    chart = show_chart(cluster, options, number, emit)
    if numbers := not_for_a_file(chart):
        flag = shlex.quote(",".join(numbers))
        emit(Warn(f"Helm prints a large number from a file as 1e+06; beside these values, give it --set {flag}"))
    return chart.values


def _input_to_show(cluster: Cluster, options: Options, number: int | None, emit: Emit) -> StoredInput:
    history = History.read(cluster, options)
    revision = history.choose(number) if number else history.last_successful(emit)
    emit(Note(f"Revision {revision.revision} of {revision.time}"))
    return history.input_of(revision)


def drift(cluster: Cluster, options: Options, emit: Emit) -> Report:
    """What applying the last successful revision again would change."""
    options = replace(options, hooks=Hooks.LEAVE)
    with Sessions(cluster, options, emit).next() as session:
        assert isinstance(session, SetSession)
        session.open()
        if session.error:
            raise session.error
        history = session.history
        revision = history.last_successful(emit)
        stored = history.input_of(revision)
        emit(Note(f"Comparing revision {revision.revision} of {revision.time} with the cluster"))
        plan = build_plan(session.cluster, stored.placed, stored.applied_to(options), emit)
        # That run did not write these, or they are expected to go once they have ended.
        left = [step for step in plan.steps if revision.target and key(step.lineage) in revision.unused]
        left += [step for step in plan.steps if step.prefix and kinds.of(step.ref).runs_to_completion]
        plan = replace(plan, restores=Restores(revision.revision, is_partial=False))
        return preview(session, plan.leaving({step.ref: None for step in left}), emit)


def between(cluster: Cluster, options: Options, first: int, second: int | None, emit: Emit) -> Report:
    """How two inputs differ. `second` defaults to the latest, and a negative `first` counts back from it."""
    history = History.read(cluster, options)
    new = history.choose(second or max((each.revision for each in history.listed), default=1))
    earlier = [each for each in history.lasting if each.revision < new.revision]
    if -first > len(earlier):
        raise InputError(f"the history has only {len(earlier)} revisions before revision {new.revision}")
    old = earlier[first] if first < 0 else history.choose(first)
    emit(
        Note(
            f"Comparing the inputs of revision {old.revision} ({old.status}) and revision {new.revision} ({new.status})"
        )
    )
    inputs = [history.input_of(revision) for revision in (old, new)]
    before, after = (hooks.numbered(_readable(stored)) for stored in inputs)
    masker = Masker.of([*before.values(), *after.values()], [each for stored in inputs for each in stored.passwords])
    later = [each for each in history.listed if old.revision < each.revision <= new.revision]
    results = (
        _difference(before.get(ref), after.get(ref), later, None if options.show_secrets else masker)
        for ref in after | before
    )
    report = Report(tuple(results), cluster.context)
    emit(Finished(report, aborted=False))
    return report


def _difference(old: Manifest | None, new: Manifest | None, later: Sequence[Revision], masker: Masker | None) -> Result:
    either = new or old
    assert either
    changes = compare.differences(old.body, new.body) if old and new else compare.additions(new.body) if new else ()
    own = Masker(*(each.body for each in (old, new) if each))
    shown = masker.in_changes(own.changes(changes)) if masker else tuple(changes)
    action = Action.PRUNED if not new else Action.CREATED if not old else Action.REPLACED if shown else Action.UNCHANGED
    return Result(
        action=action,
        ref=either.ref,
        api_version=either.body["apiVersion"],
        source=either.source,
        template=either.template,
        changes=shown,
        warnings=tuple(_doubts(either.ref, action, later)),
    )


def _doubts(ref: Ref, action: Action, later: Sequence[Revision]) -> Iterator[str]:
    """Where the inputs differ, but the runs may not have made that so."""
    keys = {key(ref), key(ref._replace(namespace=""))}
    if later and action == Action.PRUNED and all(keys.isdisjoint(each.pruned) for each in later):
        yield "it has left the input, but the history does not show that it was pruned"
    if later and action == Action.REPLACED and not keys.isdisjoint(later[-1].unused):
        yield "its manifest differs, but that run left the object as it was"


def _with_ignore_annotations(cluster: Cluster, stored: StoredInput) -> list[Manifest]:
    """The input, with its `--ignore` flags as annotations. A generated name would change with one, and so gets none."""
    flagged: dict[Ref, list[Rule]] = {}
    for ref, rule in flagged_rules(cluster, stored):
        flagged.setdefault(ref, []).append(rule)

    def annotated(body: Body, rules: Sequence[Rule]) -> Body:
        paths = [rule.path for rule in rules if rule.kind or _may_have(body, rule.pattern[0])]
        text = "\n".join(dict.fromkeys((*annotations.ignored_paths(body), *paths)))
        return with_value(body, ("metadata", "annotations", annotations.IGNORE), text) if paths else body

    return [
        each if each.generated else replace(each, body=annotated(each.body, flagged.get(placed.ref, ())))
        for each, placed in zip(_readable(stored), stored.placed, strict=True)
    ]


def _may_have(body: Body, key: PatternStep) -> bool:
    """Whether the live object may have this top-level field. A kind has either a `spec` or fields such as `data`."""
    return key in ("*", *body) or (key != "spec" and "spec" not in body)


def _readable(stored: StoredInput) -> list[Manifest]:
    """With a Secret's values all in `data`, where a mask is not valid and so cannot be applied."""

    def tidied(body: Body) -> Body:
        body = without(body, ("metadata", "namespace")) if kinds.of(body).cluster_scoped else body
        return fold_string_data(body) if kinds.of(body).secret else body

    return [replace(each, body=tidied(each.body)) for each in stored.placed]
