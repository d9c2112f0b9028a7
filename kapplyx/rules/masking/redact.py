"""Keep Secret values out of changes, errors and listed objects."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, Self

from kapplyx.core.model import CONTENT, LAST_APPLIED, Body, FieldChange, Manifest, Path
from kapplyx.core.paths import dig
from kapplyx.rules import kinds
from kapplyx.rules.masking import keys
from kapplyx.rules.masking.decodings import Span, decodings

MASK = "***"
"""Not valid base64, so masked output cannot be applied by mistake."""
LASTING_MASK = "***kapplyx-masked***"
"""For output that may come back as input. Outside a Secret, a plain `***` could be the user's own."""

_VALUE_MAPS = ("data", "stringData")
_PUBLIC = ("apiVersion", "kind", "metadata", "type", "immutable")
# Annotations in which deployment tools keep a copy of the whole manifest, old values included.
_COPIES = frozenset({LAST_APPLIED, "kapp.k14s.io/original", "objectset.rio.cattle.io/applied"})
_IDENTITY = (("apiVersion",), ("kind",), *(("metadata", key) for key in ("name", "generateName", "namespace")))
_LONG = 8  # bytes; text this long is taken for a quotation, and shorter text may be a coincidence
_LONGEST_PASSWORD = 200  # a longer value is a file, which may hold any word of a message by chance
_LONGEST_MESSAGE = 16_000  # characters; searching megabytes would take a minute, and nobody reads them
_FEW = 300  # up to this many searches of a value are faster than one pass over it in Python

_WORD = re.compile(rb"[\w\x80-\xff]{4,}")
_UNLIKE_PROSE = re.compile(rb"""(?<=["'`])[^\s"'`]{4,}?(?=["'`]|\.\.\.)|\b(?=\w*\d)\w{4,}+""")
_TOKEN = re.compile(rb"\b(?=[a-zA-Z]*\d)[a-zA-Z0-9]{16,}+")
_KEY_LINE = re.compile(rb"^[\w+/=]{16,}", re.MULTILINE)


class Masker:
    """Hides the values of the given objects, if they are Secrets, and the `passwords` among a chart's values.

    `names` are those of the run's objects. They are printed anyway, so a part of one is not taken for a quotation.
    """

    def __init__(self, *bodies: Body | None, passwords: Iterable[str] = (), names: Iterable[str] = ()) -> None:
        self._secrets = [body for body in bodies if body and kinds.is_meant_as_secret(body)]
        self._given_passwords = [each.encode(errors="replace") for each in passwords]
        self._given_names = names
        self._is_idle = not (self._secrets or self._given_passwords)
        self._splits: dict[str, list[str]] = {}

    @classmethod
    def of(cls, manifests: Sequence[Manifest], passwords: Iterable[str], live: Iterable[Body | None] = ()) -> Self:
        """The masker of a whole input. The `live` Secrets have the values that it replaces."""
        names = (f"{each.body['metadata'].get('namespace')} {each.ref}" for each in manifests)
        return cls(*(each.body for each in manifests), *live, passwords=passwords, names=names)

    def text(self, text: str) -> str:
        """Mask every value and every part of one, in any encoding. This is for a message about the Secret itself."""
        return self._mask(text, self._parts)

    def long_values(self, text: str) -> str:
        """Mask only long values. In text about other objects, a short one such as "web" is most likely a coincidence.

        So is a part of a value, such as a registry's host, unless it looks like a token.
        """
        return self._mask(text, self._long_values)

    def changes(self, changes: Iterable[FieldChange]) -> tuple[FieldChange, ...]:
        """Mask the changes of the Secret itself."""
        if not self._secrets:
            return tuple(changes)
        return tuple(
            replace(change, old=self.value(change.old, change.path), new=self.value(change.new, change.path))
            for change in changes
        )

    def value(self, value: Any, path: Path = ()) -> Any:
        """A masked copy of what stands at `path` in the Secret itself."""
        if not self._secrets or value is None:
            return value
        if isinstance(value, dict):
            return {key: self.value(item, (*path, key)) for key, item in value.items()}
        if path[0] not in _PUBLIC:  # a stored input may have a misspelt `stringdata`
            return MASK
        if path[:2] == ("metadata", "annotations") and isinstance(value, str):
            return MASK if path[-1] in _COPIES or self._is_quoted_in(value) else value
        return value

    def in_changes(self, changes: Iterable[FieldChange]) -> tuple[FieldChange, ...]:
        """Mask the long values in the changes of any object, and whatever one of them takes the place of."""

        def hidden(change: FieldChange) -> FieldChange:
            old, new = (self.in_fields(each, change.path) for each in (change.old, change.new))
            if isinstance(old, str) and isinstance(new, str) and new != change.new:
                old = _masked_like(old, new)
            return replace(change, old=old, new=new)

        return tuple(changes if self._is_idle else map(hidden, changes))

    def in_fields(self, value: Any, path: Path = (), mask: str = MASK) -> Any:
        """A copy of what stands at `path` in any object, with the long values masked in each of its strings."""
        return value if self._is_idle else _with_strings(value, path, lambda text: mask.join(self._split(text)[::2]))

    def quoted_in(self, body: Body) -> list[str]:
        """What `in_fields` would mask in an object."""
        found: list[str] = []

        def note(text: str) -> str:
            found.extend(self._split(text)[1::2])
            return text

        if not self._is_idle:
            _with_strings(body, (), note)
        return found

    def _split(self, text: str) -> list[str]:
        """Every second piece of a field is a long value. A CRD repeats its descriptions, so answers are kept."""
        if len(text) < _LONG and text.isascii():
            return [text]
        if text not in self._splits:
            self._splits[text] = _split(text, self._long_values)
        return self._splits[text]

    def _mask(self, text: str, find: Callable[[bytes], Iterable[Span]]) -> str:
        if self._is_idle:
            return text
        if len(text) > _LONGEST_MESSAGE:
            # The cut may go through a value, so whatever the message is about, parts have to be masked.
            text, find = f"{text[: _LONGEST_MESSAGE // 2]} ... {text[-_LONGEST_MESSAGE // 4 :]}", self._parts
        return MASK.join(_split(text, find)[::2])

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
            if reach < end and data[start:end] in self._private and data[start:end] not in self._names:
                reach = end
                yield start, end
        for found in _TOKEN.finditer(data):
            if found[0] in self._tokens and found[0] not in self._names:
                yield found.span()

    def _candidates(self, data: bytes) -> Iterator[Span]:
        """The stretches that have the start and the length of a long value."""
        lengths = self._lengths
        starts: Iterable[int] = range(len(data) - _LONG + 1)
        if len(lengths) <= _FEW and not any(beginning in data for beginning in lengths):
            starts = ()
        for start in starts:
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
        return {token for value in self._private for token in _TOKEN.findall(value)}

    @cached_property
    def _forms(self) -> list[tuple[set[bytes], bool]]:
        """For each value: its spellings, plain and in base64, and whether it is public, as a user's name is."""
        found = [(_spellings(each), False) for each in self._given_passwords]
        for body in self._secrets:
            for name, key, value in _entries(body):
                plain = given = str(value).encode(errors="replace")
                if name == "data":
                    with suppress(ValueError):
                        plain = base64.b64decode(given)
                found.append(({given, *_spellings(plain)}, keys.is_public(str(key), plain)))
        return found

    @cached_property
    def _values(self) -> set[bytes]:
        return {value for forms, _ in self._forms for value in forms if value.strip()}

    @cached_property
    def _private(self) -> set[bytes]:
        """The values that are masked in other objects too."""
        return {value for forms, is_public in self._forms if not is_public for value in forms if value.strip()}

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
        own_keys = {str(key) for body in self._secrets for _, key, _ in _entries(body)}
        return "\0".join([*self._given_names, *own_keys]).encode(errors="replace")

    @cached_property
    def _labels(self) -> bytes:
        names = [str(dig(body, "metadata", key) or "") for body in self._secrets for key in ("name", "namespace")]
        own_keys = [key for body in self._secrets for _, key, _ in _entries(body)]
        return "\0".join(["secrets", *names, *own_keys]).encode(errors="replace").lower()


def _spellings(value: bytes) -> set[bytes]:
    """With the parts that are secrets in themselves. A key's lines count, since a file that holds it may indent it."""
    lines = _KEY_LINE.findall(value) if b"PRIVATE KEY-----" in value else ()
    return {value, value.strip(), base64.b64encode(value), *keys.passwords_in_urls(value), *lines}


def _split(text: str, find: Callable[[bytes], Iterable[Span]]) -> list[str]:
    """Cut a text into pieces, of which every second is one that `find` finds in some decoding of it."""
    message = text.encode(errors="replace")
    spans = [each.in_message(*span) for each in decodings(message) for span in _joined(find(each.data))]
    if not spans:
        return [text]
    edges = [0, *(edge for span in _joined(spans) for edge in span), len(message)]
    return [message[start:end].decode(errors="ignore") for start, end in pairwise(edges)]


def _with_strings(value: Any, path: Path, edit: Callable[[str], str]) -> Any:
    """A copy of a field with each string edited, but for those that say which object it is."""
    if isinstance(value, dict):
        return {key: _with_strings(item, (*path, key), edit) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_strings(item, (*path, index), edit) for index, item in enumerate(value)]
    if path == ("metadata", "annotations", CONTENT):  # one could test a guess against it
        return MASK
    return edit(value) if isinstance(value, str) and path not in _IDENTITY else value


def _masked_like(old: str, new: str) -> str:
    """Mask in `old` what stands where `new` has a mask. That is the former password, which no Secret may still have."""
    places = {
        (before[-16:], len(before) <= 16 and not index, after[:1])
        for line in new.splitlines()
        for index, (before, after) in enumerate(pairwise(line.split(MASK)))
        if before.strip() or not (index or "\n" in new.strip())
    }
    for before, starts_line, after in sorted(places)[:_FEW]:
        end = f"(?={re.escape(after)}|$)" if after else "$"
        pattern = f"({'^' * starts_line}{re.escape(before)})(.*?){end}"
        old = re.sub(pattern, lambda at: at[1] + MASK if len(at[2]) >= _LONG else at[0], old, flags=re.MULTILINE)
    return old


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
