"""What `list` found, as tables, names, JSON or YAML."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kapplyx.core.model import Body, Listing, Ref, Resource
from kapplyx.core.paths import dig
from kapplyx.output.terminal import Line, Terminal, printable
from kapplyx.yamlio.writer import dump


@dataclass(frozen=True, kw_only=True)
class Columns:
    """What a table shows besides the server's main columns."""

    wide: bool = False
    namespace: bool = False
    labels: bool = False
    label_keys: Sequence[str] = ()

    @property
    def need_metadata(self) -> bool:
        return bool(self.namespace or self.labels or self.label_keys)


def print_tables(terminal: Terminal, listings: Sequence[Listing], columns: Columns) -> None:
    lines: list[Line] = []
    for listing in listings:
        if listing.rows:
            header, *rows = _aligned(_cells(listing, columns, with_kind=len(listings) > 1))
            lines += [*([("",)] if lines else []), ((header, "bold"),), *((row,) for row in rows)]
    terminal.out.lines(lines)


def print_rows(terminal: Terminal, header: list[str], rows: Sequence[Sequence[Any]]) -> None:
    title, *lines = _aligned([header, *([_cell(value) for value in row] for row in rows)])
    terminal.out.lines([((title, "bold"),), *((line,) for line in lines)])


def print_names(terminal: Terminal, listings: Sequence[Listing]) -> None:
    terminal.out.lines((_name(each.resource, row["metadata"]["name"]),) for each in listings for row in each.rows)


def print_objects(terminal: Terminal, listings: Sequence[Listing], *, as_yaml: bool) -> None:
    items = [row for listing in listings for row in listing.rows]
    document = {"apiVersion": "v1", "items": items, "kind": "List", "metadata": {"resourceVersion": ""}}
    terminal.out.raw(dump(document) if as_yaml else json.dumps(document, indent=4) + "\n")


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
    return "" if value is None else json.dumps(value)


def _aligned(table: list[list[str]]) -> list[str]:
    """Padded here, since a rich Table wraps and truncates, and takes seconds over 10,000 rows."""
    template = "".join(f"{{:{max(map(len, column)) + 3}}}" for column in zip(*table, strict=True))
    return [template.format(*row).rstrip() for row in table]


def _name(resource: Resource, name: str) -> str:
    return str(Ref(resource.group, resource.kind, "", name))
