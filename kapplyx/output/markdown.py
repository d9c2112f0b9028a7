"""A `--report` for a reviewer: the verdict, what is dangerous, a table of all changed objects, and then their diffs.

Untrusted text is quoted as code, so it is never markup.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from kapplyx.core.errors import Problem
from kapplyx.core.model import Action, FieldChange, ProjectReport, Report, Result
from kapplyx.core.text import abridged
from kapplyx.output.condensing import Diffs, losses
from kapplyx.output.results import DELETIONS, aside, counts, loses_data, placement, summary, verdict
from kapplyx.output.terminal import Line, plain, printable
from kapplyx.rules import kinds

LIMIT = 60_000
"""The most characters in a report. A GitHub comment holds 65,536."""
_LONGEST_LINE = 500
_LEAST_SHARE = 300
_MOST_NAMED = 30
_RESERVE = 200  # for the lines that say what was left out


def markdown(report: Report, dry_run: bool, *, verbose: bool = False) -> str:
    project = report if isinstance(report, ProjectReport) else None
    subject = f" for {_code(project.environment)} of {_code(project.project)}" if project else ""
    text = f"### kapplyx{subject}: {summary(report, dry_run)}\n"
    if report.context:
        revision = f", revision {report.revision}" if report.revision else ""
        rollback = f". The rollback is **{report.rollback}**" if report.rollback else ""
        rollback += ", but **not all is ready again**" if report.rollback_ready is False else ""
        text += f"\nContext {_code(report.context)}{revision}{rollback}.\n"
    if report.unread:
        text += f"\n**Not read, and so may differ:** {abridged([_code(each) for each in report.unread], _MOST_NAMED)}\n"
    diffs = Diffs(report.results, whole=verbose, two_sided=True)
    shown = sorted((each for each in report.results if each.action != Action.UNCHANGED or each.warnings), key=_urgency)
    failures = [each for each in shown if each.error and each.action != Action.SKIPPED]
    text += _shared_out([(f"\n{_title(each)}\n", _notes(each.error or ""), "") for each in failures], LIMIT // 4)
    text += _fitted("\n", _dangers(shown), LIMIT // 4)
    text += _sets(project) if project else ""
    text += _fenced(list(map(_for_viewers, diffs.shared()))[:_MOST_NAMED])
    text += _table(shown, diffs, LIMIT - len(text) - _RESERVE)
    return text + _shared_out([part for each in shown if (part := _folded(each, diffs))[1]], LIMIT - len(text))


def problems_as_markdown(title: str, found: Sequence[Problem]) -> str:
    head = f"### kapplyx: {title}.\n"
    parts = [
        (f"\n**error**{f' in {_code(str(source))}' if source else ''}\n", _notes(message), "")
        for message, source in found
    ]
    return head + _shared_out(parts, LIMIT - len(head))


def _sets(report: ProjectReport) -> str:
    """A table of the sets, then why any has not succeeded, and which have left the file."""
    cells = (
        [_code(each.name), _code(each.namespace), verdict(each), str(each.report.revision or ""), counts(each.report)]
        for each in report.sets
    )
    rows = (f"|{'|'.join(each)}|\n" for each in cells)
    remarks = [f"- {_code(each.name)}: {_code(each.reason[:_LONGEST_LINE])}\n" for each in report.sets if each.reason]
    remarks += [
        f"- {_code(name)} in {_code(namespace)} **has left the file**, and is not deleted\n"
        for name, namespace in report.unlisted
    ]
    table = _fitted("\n|Set|Namespace|Status|Revision|Objects|\n|-|-|-|-|-|\n", rows, LIMIT // 8)
    return table + _fitted("\n", remarks, LIMIT // 8)


def _urgency(result: Result) -> tuple[bool, ...]:
    has_failed = bool(result.error) and result.action != Action.SKIPPED
    flags = has_failed, loses_data(result), result.action in DELETIONS, _widens_rights(result), _restarts(result)
    return (*(not each for each in flags), result.action in (Action.UNCHANGED, Action.SKIPPED))


def _dangers(results: Sequence[Result]) -> Iterator[str]:
    yield from (f"- {_title(each)}\n" for each in results if each.action in DELETIONS)
    for result in results:
        if lost := losses(result):
            yield f"- {_named(result)} **loses** {_code(abridged(lost, 5))}\n"
    groups = {
        "**Restarts Pods:**": list(filter(_restarts, results)),
        "**Runs hooks:**": [each for each in results if each.hook and each.action in (Action.CREATED, Action.REPLACED)],
        "**May widen RBAC:**": list(filter(_widens_rights, results)),
        "**Undoes others' edits:**": [
            each for each in results if any(change.undoes_an_edit for change in each.changes)
        ],
    }
    for result in (each for each in results if each.error and each.action == Action.SKIPPED):
        groups.setdefault(f"**Skipped:** {_code((result.error or '')[:_LONGEST_LINE])}:", []).append(result)
    for title, members in groups.items():
        yield f"- {title} {abridged([_named(each) for each in members], _MOST_NAMED)}\n" if members else ""


def _restarts(result: Result) -> bool:
    kind = kinds.of(result.ref)
    template = kind.pod_template if kind.pod_template == ("spec", "template") and not kind.runs_to_completion else None
    return result.action == Action.REPLACED and any(each.path[:2] == template for each in result.changes)


def _widens_rights(result: Result) -> bool:
    """Removing `resourceNames` widens a rule too."""
    return result.ref.group == kinds.RBAC and any(
        each.path[0] != "metadata" and (each.op != "remove" or each.path[-1] == "resourceNames")
        for each in result.changes
    )


def _title(result: Result) -> str:
    where = f" in {_code(result.ref.namespace)}" if result.ref.namespace else ""
    origin = f", from {_code(result.template or str(result.source))}" if result.source else ""
    notes = aside([*placement(result), *["**holds data**"] * loses_data(result)])
    return f"**{result.action}** {_named(result)}{where}{origin}{notes}"


def _named(result: Result) -> str:
    return _code(str(result.ref)) + (f" of {_code(result.set)}" if result.set else "")


def _table(results: Sequence[Result], diffs: Diffs, room: int) -> str:
    """A column of namespaces only if they differ, and of changes only if there is room."""
    has_homes = len({each.ref.namespace for each in results} - {""}) > 1

    def row(result: Result, is_wide: bool) -> str:
        cells = [str(result.action), _named(result)]
        cells += [_code(result.ref.namespace) if result.ref.namespace else ""] * has_homes
        cells += [_gist(result, diffs.own_changes(result))] * is_wide
        return "|" + "|".join(cell.replace("|", "\\|") for cell in cells) + "|\n"

    is_wide = sum(len(row(each, True)) for each in results) < room * 2 // 3
    columns = ["Action", "Object", *["In namespace"] * has_homes, *["Changes"] * is_wide]
    return _fitted(f"\n|{'|'.join(columns)}|\n{'|-' * len(columns)}|\n", (row(each, is_wide) for each in results), room)


def _gist(result: Result, changes: Sequence[FieldChange]) -> str:
    if result.action not in (Action.REPLACED, Action.RECREATED, Action.ROLLED_BACK):
        return ", ".join(placement(result))
    images = [_code(each.new[:_LONGEST_LINE]) for each in changes if _is_image(each) and isinstance(each.new, str)]
    count = f"{len(changes)} field{'s' * (len(changes) > 1)}" if changes else "labels" if result.changes else ""
    return ", ".join([count, *dict.fromkeys(images)][:4])


def _is_image(change: FieldChange) -> bool:
    return change.path[-1] == "image"


def _folded(result: Result, diffs: Diffs) -> tuple[str, list[str], str]:
    """Images come first, since the end may be cut."""
    changes = sorted(diffs.own_changes(result), key=lambda each: not _is_image(each))
    lines = [line for each in result.warnings for line in _notes(each)]
    lines += map(_for_viewers, diffs.lines(result, changes))
    origin = f", from {result.template or result.source}" if result.source else ""
    where = f" in {result.ref.namespace}" if result.ref.namespace else ""
    title = html.escape(printable(f"{f'{result.set}: ' if result.set else ''}{result.ref}{where}{origin}"))
    return f"\n<details><summary><code>{title}</code></summary>\n", lines, "\n</details>\n"


def _for_viewers(line: Line) -> str:
    """A diff viewer colours a line by its first character."""
    return re.sub(r"^(  |    )([-+]) ", r"\2\1 ", plain(line))[:_LONGEST_LINE]


def _shared_out(parts: Sequence[tuple[str, list[str], str]], room: int) -> str:
    """Each part is a head, lines and a foot. Small ones are shown whole, and the large ones share what is left."""
    room -= _RESERVE
    sizes = [len(head + _fenced(lines) + foot) for head, lines, foot in parts]
    needs = accumulate(min(size, len(part[0]) + _LEAST_SHARE) for size, part in zip(sizes, parts, strict=True))
    count = sum(total <= room for total in needs)
    texts = {}
    for done, index in enumerate(sorted(range(count), key=sizes.__getitem__)):
        head, lines, foot = parts[index]
        share = room // (count - done)
        if sizes[index] > share:
            spare = share - len(head + foot) - 40 - 2 * len(_backticks("\n".join(lines), 3))
            fitting = sum(total <= spare for total in accumulate(len(line) + 1 for line in lines))
            lines = [*lines[:fitting], f"  ... {len(lines) - fitting} more lines"]
        if len(text := head + _fenced(lines) + foot) <= room:
            texts[index], room = text, room - len(text)
    return "".join(texts[index] for index in sorted(texts)) + _no_room(len(parts) - len(texts))


def _fitted(head: str, entries: Iterable[str], room: int) -> str:
    listed = list(filter(None, entries))
    count = sum(len(head) + total <= room - _RESERVE for total in accumulate(map(len, listed)))
    return head + "".join(listed[:count]) + _no_room(len(listed) - count) if listed else ""


def _no_room(count: int) -> str:
    return f"\nAnd {count} more, for which there is no room.\n" if count else ""


def _notes(note: str) -> list[str]:
    return [f"! {printable(line)}"[:_LONGEST_LINE] for line in note.split("\n")]


def _fenced(lines: list[str]) -> str:
    fence = _backticks("\n".join(lines), 3)
    return "\n".join(["", f"{fence}diff", *lines, fence, ""]) if lines else ""


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    ticks, pad = _backticks(text, 1), " " * ("`" in text)
    return f"{ticks}{pad}{printable(text)}{pad}{ticks}"
