"""Print the output of `sets`, `show`, `history` and `status`."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from kapplyx.core.model import WHOLE_KIND, Body, Manifest, Ref
from kapplyx.output import tables
from kapplyx.output.terminal import Terminal
from kapplyx.rules.formats.revisions import Revision, SetStatus
from kapplyx.rules.readiness.status import Readiness
from kapplyx.yamlio.writer import dump

COLUMNS = ["NAMESPACE", "NAME", "REVISION", "STATUS", "AGE", "LOCKED BY", "NOTE"]


def print_sets(terminal: Terminal, found: Sequence[SetStatus], namespace: str, *, as_json: bool) -> None:
    if as_json:
        terminal.out.json({"sets": [{"name": each.name, **_head(each)} for each in found]})
    elif found:
        first = 1 if namespace else 0
        tables.print_rows(terminal, COLUMNS[first:], [row(each)[first:] for each in found])
    else:
        terminal.note(
            f"There is no set in the namespace {namespace}; -A looks in all." if namespace else "There is no set."
        )


def row(status: SetStatus) -> list[object]:
    latest, holder = status.latest, status.holder and (status.holder.user or "an unknown user")
    about = [latest.revision, _status(latest), _age(latest.time)] if latest else [None] * 3
    return [status.namespace, status.name, *about, holder, latest and latest.note]


def _age(time: str) -> str | None:
    with suppress(ValueError, TypeError):
        seconds = max(0, int((datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds()))
        units = (("d", 86400), ("h", 3600), ("m", 60))
        return next((f"{seconds // size}{unit}" for unit, size in units if seconds >= 2 * size), f"{seconds}s")
    return None


def _head(status: SetStatus) -> Body:
    holder = status.holder
    return {
        "namespace": status.namespace,
        "revision": status.latest and _as_json(status.latest),
        "lock": holder and {key: getattr(holder, key) for key in ("user", "host", "command", "since", "renewed")},
    }


def print_input(terminal: Terminal, manifests: Sequence[Manifest], *, as_json: bool) -> None:
    if as_json:
        terminal.out.json({"apiVersion": "v1", "kind": "List", "items": [each.body for each in manifests]})
    else:
        terminal.out.raw("".join(f"---\n{dump(each.body)}" for each in manifests))


def print_values(terminal: Terminal, values: Body, *, as_json: bool) -> None:
    if as_json:
        terminal.out.json(values)
    else:
        terminal.out.raw(dump(values))


def print_notes(terminal: Terminal, notes: str, *, as_json: bool) -> None:
    if as_json:
        terminal.out.json({"notes": notes})
    else:
        terminal.out.lines(((line, ""),) for line in notes.strip().splitlines())


def print_history(terminal: Terminal, revisions: Sequence[Revision], *, as_json: bool) -> None:
    if as_json:
        terminal.out.json({"revisions": [_as_json(each) for each in revisions]})
    elif revisions:
        rows = [[each.revision, _status(each), each.time, each.user, _summary(each), each.note] for each in revisions]
        tables.print_rows(terminal, ["REVISION", "STATUS", "TIME", "USER", "SUMMARY", "NOTE"], rows)
    else:
        terminal.note("The set has no history yet.")


def status_document(status: SetStatus) -> Body:
    members = [
        {**ref._asdict(), "namespace": ref.namespace or None, **state._asdict()}
        for ref, state in status.members.items()
    ]
    return {"set": status.name, **_head(status), "ready": status.ready, "members": members}


def print_status(terminal: Terminal, status: SetStatus, *, as_json: bool) -> None:
    latest, holder = status.latest, status.holder
    if as_json:
        terminal.out.json(status_document(status))
        return
    revision = "none"
    if latest:
        revision = f"{latest.revision}, {_status(latest)}, {latest.time}, by {latest.user or 'an unknown user'}"
        revision += f" ({latest.note})" if latest.note else ""
    terminal.out.line(f"Set:      {status.name} (namespace {status.namespace})")
    terminal.out.line(f"Revision: {revision}")
    terminal.out.line(f"Lock:     {f'held by {holder}, last renewed {holder.renewed}' if holder else 'free'}")
    if status.members:
        terminal.out.line("")
        rows = [[ref.namespace, str(ref), _verdict(ref, state), state.detail] for ref, state in status.members.items()]
        tables.print_rows(terminal, ["NAMESPACE", "NAME", "STATUS", "DETAIL"], rows)


def _as_json(revision: Revision) -> Body:
    keys = ("revision", "status", "time", "user", "note", "summary", "command", "rollback")
    return {**{key: getattr(revision, key) for key in keys}, "restorable": bool(revision.secrets)}


def _verdict(ref: Ref, state: Readiness) -> str:
    if state.failed and ref.name == WHOLE_KIND:
        return "unknown"
    return "ready" if state.ready else "failed" if state.failed else "not ready"


def _status(revision: Revision) -> str:
    return revision.status + ("" if revision.secrets else " (no input)")


def _summary(revision: Revision) -> str:
    return ", ".join(f"{count} {action}" for action, count in revision.summary.items())
