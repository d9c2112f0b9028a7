"""Print a line for each event of `watch` and each action of `sync`, as it happens."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from kapplyx.core.errors import KapplyxError
from kapplyx.core.events import Error, Event, Finished, errors_of
from kapplyx.core.model import Action, Ref, Result, WatchEvent
from kapplyx.core.paths import format_path, without
from kapplyx.core.text import abridged, timestamp
from kapplyx.output import results
from kapplyx.output.terminal import Terminal
from kapplyx.rules.masking.redact import masked

_STYLES = {"added": "green", "modified": "yellow", "deleted": "red"}
_PATHS_SHOWN = 3


def print_events(
    terminal: Terminal, events: Iterable[WatchEvent], *, as_json: bool, namespaces: bool, show_secrets: bool
) -> None:
    """Print watch events until they end or stdout is closed."""
    for event in events:
        ref = event.ref
        if as_json:
            body = without(event.object, ("metadata", "managedFields"))
            line = {
                "type": event.type,
                "apiVersion": body["apiVersion"],
                "kind": ref.kind,
                "namespace": ref.namespace or None,
                "name": ref.name,
                "uid": event.uid,
                "deleteStateUnknown": event.delete_state_unknown,
                "object": body if show_secrets else masked(body),
            }
            terminal.out.json(line)
        else:
            notes = [f"namespace {ref.namespace}"] if namespaces and ref.namespace else []
            notes += ["final state unknown"] if event.delete_state_unknown else []
            terminal.out.line(f"{ref} ", (event.type, _STYLES[event.type]), results.aside(notes))
        if terminal.out.closed:
            return


def print_actions(terminal: Terminal, event: Event, *, as_json: bool) -> None:
    """Print an event of `sync`. When a pass ends, that is a line for each object that was not `unchanged`."""
    terminal.emit(event)
    if as_json and isinstance(event, Error):
        _print_error(terminal, event)
    finished = event.report.results if isinstance(event, Finished) else ()
    for result in (each for each in finished if each.action != Action.UNCHANGED):
        now = timestamp()
        if as_json:
            terminal.out.json({"time": now, **results.as_json(result)})
            continue
        paths = [format_path(change.path) for change in result.changes if result.action != Action.CREATED]
        notes = [f"namespace {result.ref.namespace}"] if result.ref.namespace else []
        details = "; ".join(filter(None, [abridged(paths, _PATHS_SHOWN), result.error, *result.warnings]))
        action = (result.action, results.STYLES[result.action])
        terminal.out.line((now, "dim"), f" {result.ref} ", action, results.aside(notes), details and f": {details}")


@contextmanager
def logging_fatal_errors(terminal: Terminal, *, as_json: bool) -> Iterator[None]:
    """Print an error that ends `sync` as a JSON line too, if the output is JSON, and raise it again."""
    try:
        yield
    except KapplyxError as error:
        for event in errors_of(error) if as_json else ():
            _print_error(terminal, event)
        raise


def _print_error(terminal: Terminal, error: Error) -> None:
    """Print an error as a failed result with no object, so that every line has the same keys."""
    nothing = Ref("", "", "", "")
    result = Result(action=Action.FAILED, ref=nothing, api_version="", source=error.source, error=error.text)
    line = {"time": timestamp(), **results.as_json(result), "apiVersion": None, "kind": None, "name": None}
    terminal.out.json(line)
