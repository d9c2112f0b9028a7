"""Print what `list` found, as tables, names, JSON or YAML."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kapplyx.core.model import Body, Listing, Ref, Resource
from kapplyx.core.paths import dig
from kapplyx.output.terminal import Line, Terminal, printable
from kapplyx.rules.columns import Column
from kapplyx.yamlio.writer import dump

_GAP = 3
_NARROWEST = 6
# What Go escapes in JSON. Whatever is not ASCII is escaped unless it is printable.
_ESCAPED = re.compile(r"[<>&]|[^\x00-\x7e]")


@dataclass(frozen=True, kw_only=True)
class Columns:
    """What a table shows besides the server's main columns."""

    wide: bool = False
    namespace: bool = False
    labels: bool = False
    label_keys: Sequence[str] = ()
    headers: bool = True
    kind: bool = False
    """Whether names start with their kind even if there is only one."""
    custom: Sequence[Column] = ()
    """The columns of `-o custom-columns`, which replace all others."""

    @property
    def need_metadata(self) -> bool:
        return bool(self.namespace or self.labels or self.label_keys)


def print_tables(terminal: Terminal, listings: Sequence[Listing], columns: Columns) -> None:
    lines: list[Line] = []
    with_kind = columns.kind or len({each.resource for each in listings}) > 1
    for listing in listings:
        if listing.rows:
            lines += [("",)] if lines and columns.headers else []
            lines += _lines(_cells(listing, columns, with_kind=with_kind), headers=columns.headers)
    terminal.out.lines(lines)


def print_custom(terminal: Terminal, listings: Sequence[Listing], columns: Columns) -> None:
    """Print `-o custom-columns`, as one table for all kinds."""
    table = [[_cell(column.header) for column in columns.custom]]
    for body in (row for listing in listings for row in listing.rows):
        found = (column.path.values(body) for column in columns.custom)
        table.append([_cell(",".join(map(_as_go_prints, values))) if values else "<none>" for values in found])
    terminal.out.lines(_lines(table, headers=columns.headers))


def print_rows(terminal: Terminal, header: list[str], rows: Sequence[Sequence[Any]]) -> None:
    title, *lines = map(str.rstrip, _aligned([header, *([_cell(value) for value in row] for row in rows)]))
    terminal.out.lines([((title, "bold"),), *((line,) for line in lines)])


def print_outcome(terminal: Terminal, listings: Sequence[Listing], namespace: str, *, named: bool) -> None:
    """Print an error for each kind that could not be read, or else a note if nothing was found."""
    failed = [each for each in listings if each.error]
    for each in failed:
        terminal.error(f"cannot {'get' if named else 'list'} {each.resource}: {each.error}")
    if not failed and not any(each.rows for each in listings):
        scoped = namespace and any(each.resource.namespaced for each in listings)
        terminal.note(f"Nothing found in the namespace {namespace}." if scoped else "Nothing found.")


def print_names(terminal: Terminal, listings: Sequence[Listing]) -> None:
    terminal.out.lines((_name(each.resource, row["metadata"]["name"]),) for each in listings for row in each.rows)


def print_objects(terminal: Terminal, listings: Sequence[Listing], *, as_yaml: bool, single: bool = False) -> None:
    """Print objects as a v1 List. A `single` object is printed bare, or not at all if it was not found."""
    items = [row for listing in listings for row in listing.rows]
    document = {"apiVersion": "v1", "items": items, "kind": "List", "metadata": {"resourceVersion": ""}}
    if single and len(listings) == 1:
        if not items:
            return
        document = items[0]
    if as_yaml:
        terminal.out.raw(dump(document))
    else:
        text = json.dumps(document, indent=4, sort_keys=True, ensure_ascii=not terminal.out.is_unicode)
        terminal.out.raw(_ESCAPED.sub(_escaped, text) + "\n")


def _escaped(found: re.Match[str]) -> str:
    char = found[0]
    if char.isascii():
        return f"\\u{ord(char):04x}"
    return char if char.isprintable() else json.dumps(char)[1:-1]


def _cells(listing: Listing, columns: Columns, *, with_kind: bool) -> list[list[str]]:
    definitions = listing.columns or [{"name": "Name", "format": "name"}]
    shown = [index for index, column in enumerate(definitions) if columns.wide or not column.get("priority")]
    named = next((i for i in shown if definitions[i].get("format") == "name"), None) if with_kind else None
    namespaced = columns.namespace and listing.resource.namespaced
    header = ["namespace"] * namespaced + [definitions[index]["name"] for index in shown]
    header += [key.rpartition("/")[2] for key in columns.label_keys] + ["labels"] * columns.labels
    table = [[_cell(title).upper() for title in header]]
    for row in listing.rows:
        cells = row["cells"]
        line = [_name(listing.resource, _cell(cells[i])) if i == named else _cell(cells[i]) for i in shown]
        if columns.need_metadata:
            line = _with_metadata(line, row["object"]["metadata"], columns, namespaced)
        table.append(line)
    return table


def _with_metadata(line: list[str], metadata: Body, columns: Columns, namespaced: bool) -> list[str]:
    labels = dig(metadata, "labels") or {}
    line = [metadata.get("namespace", "")] * namespaced + line + [labels.get(key, "") for key in columns.label_keys]
    if columns.labels:
        line.append(",".join(f"{key}={value}" for key, value in sorted(labels.items())) or "<none>")
    return line


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value if value.isprintable() else printable(value).replace("\t", " ")
    return "" if value is None else _cell(_as_go_prints(value))


def _as_go_prints(value: Any) -> str:
    if isinstance(value, dict):
        return f"map[{' '.join(f'{key}:{_as_go_prints(value[key])}' for key in sorted(value))}]"
    if isinstance(value, list):
        return f"[{' '.join(map(_as_go_prints, value))}]"
    return value if isinstance(value, str) else "<nil>" if value is None else json.dumps(value)


def _lines(table: list[list[str]], *, headers: bool) -> list[Line]:
    """Lay out a table whose first row is the header. A header that is left out does not widen the columns."""
    texts = _aligned(table if headers else table[1:])
    return [((text, "bold") if headers and not number else text,) for number, text in enumerate(texts)]


def _aligned(table: list[list[str]]) -> list[str]:
    """Pad cells into columns. A rich Table wraps and truncates, and takes seconds over 10,000 rows."""
    widths = [max(_NARROWEST, max(map(len, column)) + _GAP) for column in zip(*table, strict=True)]
    template = "".join(f"{{:{width}}}" for width in widths[:-1]) + "{}"
    return [template.format(*row) for row in table]


def _name(resource: Resource, name: str) -> str:
    return str(Ref(resource.group, resource.kind, "", name))
