"""Print a run of a whole project: lines that start with a set's name while it runs, and a table at the end."""

import shlex
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kapplyx.core.events import Advanced, Emit, Event, Finished, OfSet, SetEnded, Started
from kapplyx.core.model import Body, ProjectReport, SetReport
from kapplyx.core.options import Environment
from kapplyx.output import results, sets, tables
from kapplyx.output.live_lines import LiveLines
from kapplyx.output.terminal import Terminal
from kapplyx.output.view import View
from kapplyx.rules.formats.revisions import SetStatus

Unlisted = Sequence[tuple[str, str]]


@contextmanager
def shown(view: View, names: Sequence[str]) -> Iterator[Emit]:
    """Yield where the run sends its events, from any thread."""
    views = {name: view._replace(terminal=view.terminal.of_set(name), unchanged=False) for name in names}
    live, printing = LiveLines(view.terminal.err, names), threading.Lock()

    def emit(event: Event) -> None:
        match event:
            case OfSet(name, Started(activity, total)):
                live.begin(name, activity, total)
            case OfSet(name, Advanced()):
                live.advance(name)
            case OfSet(name, own):
                with printing, live.hidden():
                    views[name].emit(own)
            case SetEnded(ended):
                live.end(ended.name, results.verdict(ended))
                with printing, live.hidden():
                    _print_set(views[ended.name], ended)
            case Finished(ProjectReport() as report):
                with printing:
                    live.close()
                    if view.observer:
                        view.observer(view, event)
                    _print_all(view, report)

    try:
        yield emit
    finally:
        live.close()


def _print_set(view: View, ended: SetReport) -> None:
    view.print_results(ended.report)
    view.print_last_words(ended.report)
    if ended.status == "failed" and ended.reason:
        view.terminal.error(ended.reason)
    elif ended.reason:
        view.terminal.note(ended.reason if ended.known_at_apply else f"skipped: {ended.reason}")


def _print_all(view: View, report: ProjectReport) -> None:
    terminal, environment = view.terminal, Environment(report.project, report.environment)
    _warn_of_unlisted(terminal, report.unlisted, report.context)
    if view.as_json:
        rows = [
            {"set": each.name, "namespace": each.namespace, "status": each.status, "reason": each.reason}
            | {"knownAtApply": each.known_at_apply, **results.document(each.report, view.dry_run)}
            for each in report.sets
        ]
        head = {"dryRun": view.dry_run, "context": report.context, "summary": report.summary}
        document = _document(environment, head, rows, report.unlisted)
        terminal.out.raw(f"{results.json_text(document, 'sets', results.json_text)}\n")
    else:
        cells = [
            [each.name, each.namespace, results.verdict(each), each.report.revision or "", results.counts(each.report)]
            for each in report.sets
        ]
        terminal.out.line("")
        tables.print_rows(terminal, ["SET", "NAMESPACE", "STATUS", "REVISION", "OBJECTS"], cells)
        terminal.out.line((results.summary(report, view.dry_run), "bold"))
    view.write_report(report)


def print_status(
    terminal: Terminal,
    environment: Environment,
    found: Sequence[tuple[SetStatus, str | None]],
    unlisted: Unlisted,
    context: str,
    *,
    as_json: bool,
) -> None:
    """Each status comes with why the set is not deployed, if it is not."""
    _warn_of_unlisted(terminal, unlisted, context)
    for status, reason in found:
        own = terminal.of_set(status.name)
        if reason:
            own.error(reason)
        for ref, state in ((ref, state) for ref, state in status.members.items() if not state.ready):
            own.error(f"{ref} is not ready: {state.detail}")
    if as_json:
        rows = [
            {**sets.status_document(status), "status": "succeeded" if status.ready else "failed", "reason": reason}
            for status, reason in found
        ]
        ready = sum(status.ready for status, _ in found)
        head = {"ready": ready == len(found), "summary": {"succeeded": ready, "failed": len(found) - ready}}
        terminal.out.json(_document(environment, head, rows, unlisted))
        return
    cells = [
        [*sets.row(status), f"{sum(each.ready for each in status.members.values())}/{len(status.members)}"]
        for status, _ in found
    ]
    tables.print_rows(terminal, [*sets.COLUMNS, "READY"], cells)


def _document(environment: Environment, head: Body, rows: list[Body], unlisted: Unlisted) -> Body:
    left = [{"set": name, "namespace": namespace} for name, namespace in unlisted]
    return {"project": environment.project, "environment": environment.name, **head, "sets": rows, "unlisted": left}


def _warn_of_unlisted(terminal: Terminal, unlisted: Unlisted, context: str | None) -> None:
    for name, namespace in unlisted:
        command = shlex.join(["kapplyx", "delete", "--set", name, "-n", namespace, "--context", context or ""])
        advice = f"If another set is to have its objects, apply that with --adopt first. To delete it: {command}"
        terminal.warn(f"the set {name} (namespace {namespace}) has left the file, and stays. {advice}")
