"""Decode a message that may quote a Secret value in escaped or encoded form, and map positions back to it.

Undoing the escapes of a message finds a value in any mixture of them. Listing the value's spellings could not.
"""

import base64
import re
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

Span = tuple[int, int]

_NESTING = 3  # JSON inside JSON inside Go's %q
_CONTROLS = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))


class _Edit(NamedTuple):
    """The position of some decoded bytes, and the span of the encoded text that they replace."""

    start: int
    end: int
    source: Span


@dataclass(frozen=True)
class Decoding:
    data: bytes
    _source: "Decoding | None" = None
    _edits: list[_Edit] = field(default_factory=list)

    def in_message(self, start: int, end: int) -> Span:
        """Return the span of the original message from which this span was decoded."""
        if self._source is None:
            return start, end
        return self._source.in_message(self._origin(start)[0], self._origin(end - 1)[1])

    def decoded(self, pattern: re.Pattern[bytes], decode: Callable[[bytes], bytes]) -> "Decoding | None":
        """Decode each match of `pattern`, or return None if none changes. A match that raises ValueError stays."""
        data, edits, position = bytearray(), [], 0
        for found in pattern.finditer(self.data):
            with suppress(ValueError):
                if (piece := decode(found[0])) != found[0]:
                    data += self.data[position : found.start()] + piece
                    edits.append(_Edit(len(data) - len(piece), len(data), found.span()))
                    position = found.end()
        return Decoding(bytes(data) + self.data[position:], self, edits) if edits else None

    def _origin(self, position: int) -> Span:
        if count := bisect_right(self._edits, position, key=lambda edit: edit.start):
            edit = self._edits[count - 1]
            if position < edit.end:
                return edit.source
            position += edit.source[1] - edit.end
        return position, position + 1


def decodings(message: bytes) -> list[Decoding]:
    """Return the message itself, and then each form that unescaping or decoding gives it."""
    found = [Decoding(message)]
    while len(found) <= _NESTING and (plainer := found[-1].decoded(_BACKSLASH, _unescape)):
        found.append(plainer)
    others = (each.decoded(*encoding) for each in found for encoding in _ENCODINGS)
    return [*found, *filter(None, others)]


def _unescape(escape: bytes) -> bytes:
    letter = escape[1]
    if len(escape) == 2:
        return bytes([_CONTROLS.get(letter, letter)])
    if letter == ord("x"):
        return bytes.fromhex(escape[2:].decode())
    return escape.decode("unicode_escape").encode("utf-16", "surrogatepass").decode("utf-16").encode()


def _entity(entity: bytes) -> bytes:
    import html

    return html.unescape(entity.decode()).encode()


def _text(data: bytes) -> bytes:
    """Return `data`, or raise ValueError unless it is UTF-8. Any long word decodes as base64, but seldom to text."""
    return data.decode().encode()


_BACKSLASH = re.compile(rb"(?i:\\ud[89ab]..\\ud[c-f]..)|\\(?:u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|x[0-9a-fA-F]{2}|[ -~])")
_ENCODINGS: list[tuple[re.Pattern[bytes], Callable[[bytes], bytes]]] = [
    (re.compile(rb"%[0-9a-fA-F]{2}|\+"), lambda escape: bytes.fromhex(escape[1:].decode()) or b" "),
    (re.compile(rb"%[0-9a-fA-F]{2}"), lambda escape: bytes.fromhex(escape[1:].decode())),  # in a path, + is itself
    (re.compile(rb"&#?\w{1,10};"), _entity),
    (re.compile(rb"[\w+/-]{12,}=*"), lambda run: _text(base64.b64decode(run + b"==", b"-_"))),
    (re.compile(rb"\b[0-9a-fA-F]{12,}\b"), lambda run: _text(bytes.fromhex(run.decode()))),
    # How Go prints a Secret's []byte: [97 98] with %v, and {0x61, 0x62} with %#v.
    (re.compile(rb"(?<=\[)\d{1,3}(?: \d{1,3})++"), lambda run: bytes(map(int, run.split()))),
    (re.compile(rb"0x\w\w?(?:, 0x\w\w?)++"), lambda run: bytes(int(each, 16) for each in run.split(b","))),
]
