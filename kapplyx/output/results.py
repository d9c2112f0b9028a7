"""Render the results of `apply`, `diff` and `delete` as text or JSON."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from kapplyx.core.model import Action, Body, FieldChange, Report, Result, SetReport
from kapplyx.core.paths import format_path
from kapplyx.core.text import abridged
from kapplyx.output.condensing import Diffs
from kapplyx.output.diff import author
from kapplyx.output.terminal import Line, Terminal
from kapplyx.rules import kinds

STYLES = {
    Action.CREATED: "green",
    Action.REPLACED: "yellow",
    Action.RECREATED: "magenta",
    Action.UNCHANGED: "dim",
    Action.PRUNED: "red",
    Action.DELETED: "red",
    Action.ABSENT: "dim",
    Action.ROLLED_BACK: "magenta",
    Action.SKIPPED: "cyan",
    Action.FAILED: "bold red",
}
DELETIONS = (Action.PRUNED, Action.DELETED, Action.RECREATED)


def loses_data(result: Result) -> bool:
    return result.action in DELETIONS and kinds.of(result.ref).holds_data


def counts(report: Report) -> str:
    """Return the number of objects for each action, with deletions first."""
    losses = Counter(str(result.action) for result in report.results if loses_data(result))
    marks = {action: f" ({count} {'holds' if count == 1 else 'hold'} data)" for action, count in losses.items()}
    ordered = sorted(report.summary.items(), key=lambda item: item[0] not in DELETIONS)
    return ", ".join(f"{count} {action}{marks.get(action, '')}" for action, count in ordered)


def summary(report: Report, dry_run: bool) -> str:
    parts = counts(report)
    objects = f"{len(report.results)} object{'' if len(report.results) == 1 else 's'}"
    return f"{objects}{': ' if parts else ''}{parts}{' (dry run)' if dry_run else ''}."


def verdict(ended: SetReport) -> str:
    """Return the status of a project's set, for people."""
    if ended.known_at_apply:
        return "not yet known"
    return (
        ended.status + {"complete": ", rolled back", "partial": ", partly rolled back", None: ""}[ended.report.rollback]
    )


def rollback_verdict(report: Report) -> str | None:
    """Return a message that says what failed and whether the rollback was complete, if there was a rollback."""
    if not report.rollback:
        return None
    cause, left, unready = (abridged(refs, 3) for refs in report.undo)
    outcome = "complete" if report.rollback == "complete" else f"partial, and leaves {left}"
    outcome += f", but {unready} has not become ready again" if unready else ""
    return f"{f'{cause} failed' if cause else 'the run was cut short'}. The rollback is {outcome}."


def unread_verdict(report: Report) -> str | None:
    """Return a message that says why a read-only diff cannot tell that nothing would change, if it cannot."""
    if not report.unread:
        return None
    return f"Could not read {abridged(report.unread, 3)}. That counts as a difference, unless you pass --allow-unread."


def placement(result: Result) -> list[str]:
    """Return a note of the object's hook events or wave, if it has any."""
    if result.hook:
        return [f"{', '.join(result.hook)} hook", *["ran again"] * result.ran_again]
    return [] if result.wave is None else [f"wave {result.wave}"]


def aside(notes: Sequence[str]) -> str:
    return f" ({', '.join(notes)})" if notes else ""


def describe(result: Result, text: str) -> str:
    """Prefix a message with the object's file, line and name: `app.yaml:41: job.batch/migrate: ...`."""
    place = f"{result.source}{aside([result.template] if result.template else [])}: " if result.source else ""
    return f"{place}{result.ref}: {text}"


def as_json(result: Result) -> Body:
    return {
        "action": result.action,
        "apiVersion": result.api_version,
        "kind": result.ref.kind,
        "namespace": result.ref.namespace or None,
        "name": result.ref.name,
        "uid": result.uid,
        "source": str(result.source) if result.source else None,
        "changes": list(map(_change_as_json, result.changes)),
        "kept": [kept._asdict() for kept in result.kept],
        "warnings": result.warnings,
        "error": result.error,
        "wave": result.wave,
        "template": result.template,
        "hook": result.hook or None,
    }


def _change_as_json(change: FieldChange) -> Body:
    return {
        "path": change.path,
        "op": change.op,
        "old": change.old,
        "new": change.new,
        "manager": change.manager if change.undoes_an_edit else None,
        "time": change.time if change.undoes_an_edit else None,
        "knownAtApply": change.known_at_apply,
    }


def document(report: Report, dry_run: bool) -> Body:
    head = {"dryRun": dry_run, "context": report.context, "revision": report.revision, "rollback": report.rollback}
    head |= {"rollbackReady": report.rollback_ready, "notes": report.notes}
    return {**head, "results": list(map(as_json, report.results)), "summary": report.summary}


def json_text(document: Body, listed: str = "results", row: Callable[[Body], str] = json.dumps) -> str:
    """JSON with each item of one list on a line of its own, so that grep can find it."""
    rows = ",\n".join(f"  {row(each)}" for each in document[listed])
    texts = {key: f"[\n{rows}\n ]" if key == listed and rows else json.dumps(each) for key, each in document.items()}
    return "{" + ", ".join(f'"{key}": {text}' for key, text in texts.items()) + "}"


def text_lines(
    results: Sequence[Result], *, dry_run: bool, changes: bool, verbose: bool, unchanged: bool
) -> Iterator[Line]:
    """Yield a line for each object, then its changed and kept fields if they are asked for."""
    namesakes = Counter(str(result.ref) for result in results)
    diffs = Diffs(results if changes else (), whole=verbose)
    if shared := list(diffs.shared()):
        yield from [("Labels and annotations that change in many objects:",), *shared]
    for result in results:
        if result.action == Action.UNCHANGED and not unchanged:
            continue
        notes = [f"namespace {result.ref.namespace}"] * (namesakes[str(result.ref)] > 1)
        notes += [result.template] if result.template and changes and result.changes else []
        notes += [*placement(result), *["holds data"] * loses_data(result), *["dry run"] * dry_run]
        yield f"{result.ref} ", (result.action, STYLES[result.action]), aside(notes)
        yield from diffs.lines(result, diffs.own_changes(result)) if changes else ()
        for field in result.kept if verbose else ():
            yield ((f"  = {format_path(field.path)} kept ({field.manager or 'no manager'})", "dim"),)


def removed_edits(results: Sequence[Result]) -> Iterator[str]:
    """For a run that shows no diff. Helm's own marks go whenever a release is taken over."""
    for result in (each for each in results if each.action in (Action.REPLACED, Action.RECREATED)):
        removed: dict[str, list[str]] = {}
        for change in result.changes:
            if change.op == "remove" and change.undoes_an_edit and change.manager != "helm":
                removed.setdefault(author(change), []).append(format_path(change.path))
        yield from (describe(result, f"removed {abridged(paths, 5)}, {who}") for who, paths in removed.items())


def print_problems(terminal: Terminal, results: Sequence[Result]) -> None:
    """Print errors and warnings. A warning or a reason to skip that many objects share is shown once."""
    shared: dict[tuple[bool, str], list[Result]] = {}
    for result in results:
        for warning in result.warnings:
            shared.setdefault((False, warning), []).append(result)
        if result.error and result.action == Action.SKIPPED:
            shared.setdefault((True, f"skipped: {result.error}"), []).append(result)
        elif result.error:
            terminal.error(describe(result, result.error))
    for (is_error, text), (first, *others) in sorted(shared.items(), key=lambda item: not item[0][0]):
        message = describe(first, f"{text} (and {len(others)} more)" if others else text)
        (terminal.error if is_error else terminal.warn)(message)
