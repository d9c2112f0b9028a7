"""Keep Secret values out of changes, errors and listed objects."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from kapplyx.core.model import LAST_APPLIED, Body, FieldChange, Path
from kapplyx.core.paths import dig
from kapplyx.rules import kinds
from kapplyx.rules.masking.decodings import Span, decodings

MASK = "***"
"""Not valid base64, so masked output cannot be applied by mistake."""

_VALUE_MAPS = ("data", "stringData")
_PUBLIC = ("apiVersion", "kind", "metadata", "type", "immutable")
# Annotations in which deployment tools keep a copy of the whole manifest, old values included.
_COPIES = frozenset({LAST_APPLIED, "kapp.k14s.io/original", "objectset.rio.cattle.io/applied"})
_LONG = 8  # bytes; text this long is taken for a quotation, and shorter text may be a coincidence
_LONGEST_PASSWORD = 200  # a longer value is a file, which may hold any word of a message by chance
_LONGEST_MESSAGE = 16_000  # characters; searching megabytes would take a minute, and nobody reads them
_FEW = 300  # up to this many searches of a value are faster than one pass over it in Python

_WORD = re.compile(rb"[\w\x80-\xff]{4,}")
_UNLIKE_PROSE = re.compile(rb"""(?<=["'`])[^\s"'`]{4,}?(?=["'`]|\.\.\.)|\b(?=\w*\d)\w{4,}+""")
_TOKEN = re.compile(rb"\b(?=[a-zA-Z]*\d)[a-zA-Z0-9]{16,}+")


class Masker:
    """Hides the values of the given objects, if they are Secrets.

    `names` are those of the run's objects. They are printed anyway, so a part of one is not taken for a quotation.
    """

    def __init__(self, *bodies: Body | None, names: Iterable[str] = ()) -> None:
        self._secrets = [body for body in bodies if body and kinds.of(body).secret]
        self._given_names = names

    def text(self, text: str) -> str:
        """Mask every value and every part of one, in any encoding. This is for a message about the Secret itself."""
        return self._mask(text, self._parts)

    def long_values(self, text: str) -> str:
        """Mask only long values. In text about other objects, a short one such as "web" is most likely a coincidence.

        So is a part of a value, such as a registry's host, unless it looks like a token.
        """
        return self._mask(text, self._long_values)

    def changes(self, changes: Iterable[FieldChange]) -> tuple[FieldChange, ...]:
        if not self._secrets:
            return tuple(changes)
        return tuple(
            replace(change, old=self.value(change.old, change.path), new=self.value(change.new, change.path))
            for change in changes
        )

    def value(self, value: Any, path: Path = ()) -> Any:
        """A masked copy of what stands at `path` in the object."""
        if not self._secrets or value is None:
            return value
        if isinstance(value, dict):
            return {key: self.value(item, (*path, key)) for key, item in value.items()}
        if path[0] not in _PUBLIC:  # a stored input may have a misspelt `stringdata`
            return MASK
        if path[:2] == ("metadata", "annotations") and isinstance(value, str):
            return MASK if path[-1] in _COPIES or self._is_quoted_in(value) else value
        return value

    def _mask(self, text: str, find: Callable[[bytes], Iterable[Span]]) -> str:
        if not self._secrets:
            return text
        if len(text) > _LONGEST_MESSAGE:
            # The cut may go through a value, so whatever the message is about, parts have to be masked.
            text, find = f"{text[: _LONGEST_MESSAGE // 2]} ... {text[-_LONGEST_MESSAGE // 4 :]}", self._parts
        message = text.encode(errors="replace")
        spans = [each.in_message(*span) for each in decodings(message) for span in _joined(find(each.data))]
        if not spans:
            return text
        edges = [0, *(edge for span in _joined(spans) for edge in span), len(message)]
        return MASK.join(
            message[start:end].decode(errors="ignore") for start, end in zip(edges[::2], edges[1::2], strict=True)
        )

    def _parts(self, data: bytes) -> Iterator[Span]:
        data = data.lower()
        for value in self._values:
            if len(value) < _LONG and value.lower() in data:
                yield from (found.span() for found in re.finditer(rb"(?<!\w)%b(?!\w)" % re.escape(value.lower()), data))
        runs = _common_runs(data, self._folded)
        words = [found.span() for found in _WORD.finditer(data) if found[0] in self._passwords]
        rest = (found for found in _UNLIKE_PROSE.finditer(data) if len(found[0]) < _LONG)
        words += [found.span() for found in islice(rest, _FEW) if found[0] in self._folded]
        for start, end in (*runs, *words):
            if not self._is_label(data[start:end]):
                yield start, end

    def _is_label(self, part: bytes) -> bool:
        """Whether `part` is only a piece of the Secret's name or of a key, as "password" so often is."""
        return part in self._labels and not any(
            len(value) <= len(part) and value.lower() in part for value in self._values if len(value) >= _LONG
        )

    def _long_values(self, data: bytes) -> Iterator[Span]:
        reach = 0
        for start, end in self._candidates(data):
            if reach < end and data[start:end] in self._values and data[start:end] not in self._names:
                reach = end
                yield start, end
        for found in _TOKEN.finditer(data):
            if found[0] in self._tokens and found[0] not in self._names:
                yield found.span()

    def _candidates(self, data: bytes) -> Iterator[Span]:
        """The stretches that have the start and the length of a long value."""
        lengths = self._lengths
        for start in range(len(data) - _LONG + 1):
            for length in lengths.get(data[start : start + _LONG], ()):
                if start + length <= len(data):
                    yield start, start + length

    def _is_quoted_in(self, annotation: str) -> bool:
        texts = [each.data for each in decodings(annotation.encode(errors="replace"))]
        if len(self._values) <= _FEW:
            return any(value in text for text in texts for value in self._values if len(value) >= _LONG)
        return any(text[start:end] in self._values for text in texts for start, end in self._candidates(text))

    @cached_property
    def _tokens(self) -> set[bytes]:
        return {token for value in self._values for token in _TOKEN.findall(value)}

    @cached_property
    def _values(self) -> set[bytes]:
        """Each value of the Secrets, plain and in base64."""
        found = set()
        for body in self._secrets:
            for name, _, value in _entries(body):
                plain = str(value).encode(errors="replace")
                found.add(plain)
                if name == "data":
                    with suppress(ValueError):
                        plain = base64.b64decode(plain)
                found |= {plain, plain.strip(), base64.b64encode(plain)}
        return {value for value in found if value.strip()}

    @cached_property
    def _lengths(self) -> dict[bytes, set[int]]:
        """The lengths of the long values, by their first bytes. This keeps a search fast with thousands of Secrets."""
        lengths: dict[bytes, set[int]] = {}
        for value in self._values:
            if len(value) >= _LONG:
                lengths.setdefault(value[:_LONG], set()).add(len(value))
        return lengths

    @cached_property
    def _folded(self) -> bytes:
        return b"\0".join(self._values).lower()

    @cached_property
    def _passwords(self) -> bytes:
        return b"\0".join(value for value in self._values if len(value) <= _LONGEST_PASSWORD).lower()

    @cached_property
    def _names(self) -> bytes:
        return "\0".join(self._given_names).encode(errors="replace")

    @cached_property
    def _labels(self) -> bytes:
        names = [str(dig(body, "metadata", key) or "") for body in self._secrets for key in ("name", "namespace")]
        keys = [key for body in self._secrets for _, key, _ in _entries(body)]
        return "\0".join(["secrets", *names, *keys]).encode(errors="replace").lower()


def _entries(secret: Body) -> Iterator[tuple[str, str, Any]]:
    for name in _VALUE_MAPS:
        if isinstance(values := secret.get(name), dict):
            yield from ((name, key, value) for key, value in values.items() if value)


def _common_runs(data: bytes, values: bytes) -> list[Span]:
    """The stretches of `data` that are made of long pieces of `values`."""
    wanted = set(_pieces(data))
    shared = (
        {piece for piece in wanted if piece in values} if len(wanted) <= _FEW else wanted.intersection(_pieces(values))
    )
    return _joined((start, start + _LONG) for start, piece in enumerate(_pieces(data)) if piece in shared)


def _pieces(data: bytes) -> Iterator[bytes]:
    return (data[start : start + _LONG] for start in range(len(data) - _LONG + 1))


def _joined(spans: Iterable[Span]) -> list[Span]:
    """Sort the spans, and merge those that touch or overlap."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def masked(body: Body) -> Body:
    copy: Body = Masker(body).value(body)
    return copy
