"""Render the changes of fields as lines of text."""

import json
from collections.abc import Iterator
from typing import Any

from kapplyx.core.alignment import Alignment
from kapplyx.core.model import FieldChange
from kapplyx.core.paths import format_path
from kapplyx.output.terminal import Line
from kapplyx.rules.fields.known_at_apply import UNKNOWN
from kapplyx.rules.masking.redact import MASK
from kapplyx.yamlio.writer import dump

_SIGNS = {"add": "+", "remove": "-", "change": "~"}
_STYLES = {"+": "green", "-": "red", "~": "yellow", " ": "dim"}
_INLINE = 80
_CONTEXT = 2


def change_lines(change: FieldChange, *, two_sided: bool = False) -> Iterator[Line]:
    """Render one field's change. With `two_sided`, a changed value is a `-` and a `+` line, as diff viewers need."""
    first, *rest = _lines(change, two_sided)
    yield (*first, (f"  ({author(change)})", "dim")) if change.undoes_an_edit else first
    yield from rest


def author(change: FieldChange) -> str:
    return f"written by {change.manager}{f' at {change.time}' if change.time else ''}"


def _lines(change: FieldChange, two_sided: bool) -> Iterator[Line]:
    sign = _SIGNS[change.op]
    head = (f"  {sign} {format_path(change.path)}:", _STYLES[sign])
    values = {"-": change.old, "+": change.new}
    if sign != "~":
        values = {sign: values[sign]}
    if change.new == UNKNOWN and sign == "~" and not _fits_inline(change.old):
        sign, values = "+", {"+": UNKNOWN}
    if all(map(_fits_inline, values.values())):
        if two_sided:
            for side, value in values.items():
                yield ((f"  {side} {format_path(change.path)}: {_inline(value)}", _STYLES[side]),)
            return
        shown = [(f" {_inline(value)}", _STYLES[side]) for side, value in values.items()]
        yield (head, shown[0], " ->", shown[1]) if sign == "~" else (head, *shown)
        return
    yield (f"    {format_path(change.path)}:",) if two_sided and sign == "~" else (head,)
    if sign != "~":
        yield from (_quoted(sign, line) for line in _block(values[sign]))
        return
    old, new = _block(change.old), _block(change.new)
    if (
        isinstance(change.old, str)
        and isinstance(change.new, str)
        and (change.old[-1:] == "\n") != (change.new[-1:] == "\n")
    ):
        (old if change.new[-1:] == "\n" else new).append("(no newline at the end)")
    yield from _hunks(old, new) if old != new else [(("      (only masked values differ)", "dim"),)]


def _hunks(old: list[str], new: list[str]) -> Iterator[Line]:
    for number, hunk in enumerate(Alignment(old, new).get_grouped_opcodes(_CONTEXT)):
        if number:
            yield (("      ...", "dim"),)
        for tag, old_start, old_end, new_start, new_end in hunk:
            yield from (_quoted(" " if tag == "equal" else "-", line) for line in old[old_start:old_end])
            if tag != "equal":
                yield from (_quoted("+", line) for line in new[new_start:new_end])


def _fits_inline(value: Any) -> bool:
    if isinstance(value, str):
        return "\n" not in value
    return len(json.dumps(value)) <= _INLINE


def _inline(value: Any) -> str:
    return str(value) if value in (MASK, UNKNOWN) else json.dumps(value, ensure_ascii=False)


def _block(value: Any) -> list[str]:
    text = value if isinstance(value, str) else dump(value) if isinstance(value, dict | list) else _inline(value)
    return text.removesuffix("\n").split("\n")


def _quoted(sign: str, text: str) -> Line:
    """Render one line of a value behind a bar, which keeps a CI runner from reading it as a command."""
    return ((f"    {sign} | {text}", _STYLES[sign]),)
