"""Turn a file's bytes into documents that know their lines. One broken document does not hide the next."""

import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from ruamel.yaml import events as yaml_events
from ruamel.yaml.error import YAMLError
from ruamel.yaml.reader import ReaderError

from kapplyx.core.errors import Problem, Source
from kapplyx.core.model import Path
from kapplyx.yamlio import pure, scalars
from kapplyx.yamlio.builder import TOO_DEEP, Budget, Builder, Malformed, PastLimit, Repeat, measure, second_object

try:
    from ruamel.yaml.cyaml import CParser  # type: ignore[attr-defined]
except ImportError:  # the C parser is installed only where it has a wheel
    CParser = None

UNRENDERED = "this is an unrendered {{ }} template; render it first, with helm template for instance"

_DOCUMENT_COST = 25  # in values, so that millions of empty documents are past the limit too
_MARKER = re.compile(r"\n(?:---(?=\s|#|\Z)|\.\.\.(?=[ \t]*(?:#.*)?$))", re.MULTILINE)
_PREAMBLE = re.compile(r"(?:[ \t]*+(?:#.*+)?\n|%.*+\n)*+")
_HELM_SOURCE = re.compile(r"\s*+# Source: (\S{1,300}\.\w+)[ \t]*\n")
_GAP = re.compile(r"\s*")
_QUOTED = re.compile(r""" ?(?:'(?![,:\]}\-?]')[^']*'|"[^"]*")""")
# A template that starts a value, or one whose own quotes end the string around it.
_TEMPLATE = re.compile(r"""(?:^|[:\-\[,] )\s*+(?:\{\{|"[^"{]*+\{\{[^}"\\]*+")""")
# Common typing and pasting mistakes: how such a line starts, and the message if the parser stops there.
_SLIPS = (
    (r" *\t", "a tab is used for indentation; use spaces"),
    (r" *(?:-|[^\s:#]+:)?\xa0", "a non-breaking space stands where a space must; type it again"),
    (r"```", "this is a Markdown code fence; remove it"),
    (r" *(?://|/\*)", "neither YAML nor JSON has this kind of comment; remove it"),
)

_Lines = dict[Path, tuple[int, str | None]]


class Document:
    """One parsed document. Without its `text`, as for an object in memory, every field is at `source`."""

    def __init__(self, value: Any, source: Source, text: str = "", first_line: int = 0) -> None:
        self.value = value
        self.source = source
        self._text = text
        self._first_line = first_line
        self.template: str | None = None
        """What Helm's `# Source:` comment names."""

    def source_of(self, path: Path) -> Source:
        """Return the file and line of a field, or else of its nearest parent."""
        for length in range(len(path), 0, -1):
            if path[:length] in self._lines:
                return Source(self.source.file, self._first_line + self._lines[path[:length]][0])
        return self.source

    def text_of(self, path: Path) -> str | None:
        """Return a scalar as it was written, such as `1.10` or `off`. None for one that comes from an alias."""
        return self._lines[path][1] if path in self._lines else None

    @cached_property
    def _lines(self) -> _Lines:
        """The line and the text of each field. They come from a second parse, because few documents need them."""
        lines: _Lines = {}
        with suppress(YAMLError):
            next_event = _events(self._text)
            next_event(), next_event()
            _record_lines(next_event, next_event(), (), lines)
        return lines


class Reader:
    """A reader for the files of one run, which share one limit on size."""

    def __init__(self, fail: Callable[[Problem], None], warn: Callable[[Problem], None]) -> None:
        self._fail = fail
        self._warn = warn
        self.budget = Budget()
        self.exhausted = False

    def read(self, data: bytes, file: str) -> Iterator[Document]:
        """Yield the documents of a file that are not empty."""
        line = 1
        try:
            self.budget.spend(size=len(data))
            text = _decode(data)
            found = self._json(text, file)
            template = None
            for line, chunk in _chunks(text) if found is None else ():
                template = _template_of(chunk, template)
                for document in self._yaml(chunk, file, line):
                    document.template = template
                    yield document
            yield from found or ()
        except Malformed as error:
            self.exhausted = isinstance(error, PastLimit)
            self._fail(Problem(str(error), Source(file, line + error.line)))

    def _yaml(self, text: str, file: str, line: int) -> list[Document]:
        self.budget.spend(_DOCUMENT_COST)
        if _PREAMBLE.fullmatch(text):
            return []
        try:
            values, warnings = _parse(text, self.budget)
        except PastLimit:
            raise
        except Malformed as error:
            self._fail(Problem(_blame_template(text, error), Source(file, line + error.line)))
            return []
        for message, offset in warnings:
            self._warn(Problem(message, Source(file, line + offset)))
        return [Document(value, Source(file, line + at), text, line) for value, at in values if value is not None]

    def _json(self, text: str, file: str) -> list[Document] | None:
        """Parse a stream of JSON objects, or return None if the text is something else."""
        position = _skip(text, 0)
        if not text.startswith("{", position):
            return None
        # The decoder cannot be stopped part-way, so its work is estimated beforehand.
        Budget(self.budget.values).spend(text.count(",") + text.count("{") + text.count("["))
        repeats: list[tuple[Any, list[Repeat]]] = []
        decoder = _json_decoder(repeats)
        documents: list[Document] = []
        line, counted = 0, 0
        while position < len(text):
            line, counted = line + text.count("\n", counted, position), position
            try:
                value, end = decoder.raw_decode(text, position)
            except RecursionError:
                raise Malformed(TOO_DEEP, line) from None
            except ValueError as error:
                if documents and isinstance(error, json.JSONDecodeError) and text[position] == "{":
                    raise Malformed(f"invalid JSON: {error.msg}", error.lineno - 1) from None
                return None
            self.budget.spend(_DOCUMENT_COST, line=line)
            measure(value, 0, Budget(self.budget.values), line)
            documents.append(Document(value, Source(file, line + 1), text[position:end], line + 1))
            position = _skip(text, end)
        roots = {id(document.value): document for document in documents}
        for mapping, found in repeats:
            root = roots.get(id(mapping))
            if root and (start := second_object(found)):
                self._fail(Problem(start.error, root.source_of((start.key,))))
                continue
            for each in found:
                self._warn(Problem(each.warning, root.source_of((each.key,)) if root else Source(file)))
        return documents


def _decode(data: bytes) -> str:
    """Return a file's text, without the byte order marks of the files that were concatenated to make it."""
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0))
        raise Malformed("this is not UTF-8 or UTF-16 text; save the file as UTF-8", line) from None
    if "\ufeff" in text and re.match(r"[\s\ufeff]*\{", text):
        # JSON files need no newline between them, so a mark may also follow a } that is in no string.
        text = re.sub(r'("(?:[^"\\\n]|\\.)*+"?)|(\}\s*)\ufeff[ \t\ufeff]*', r"\1\2", text)
    return re.sub(r"(?m)^\ufeff+", "", text) if "\ufeff" in text else text


def _chunks(text: str) -> Iterator[tuple[int, str]]:
    """Split the text at document markers, and yield each piece with its first line's number."""
    text = "\n" + text
    line, start = 0, 0
    for marker in _MARKER.finditer(text):
        chunk = text[start : marker.start()]
        yield line, chunk + "\n"
        line, start = line + chunk.count("\n") + 1, marker.end()
    yield line, text[start:].removesuffix("\n") + "\n"


def _template_of(chunk: str, previous: str | None) -> str | None:
    """Helm names the template before each document, but a file of `crds/` only once for all of its documents."""
    if named := _HELM_SOURCE.match(chunk):
        return named[1]
    return previous if previous and "crds" in previous.split("/") and "/templates/" not in previous else None


def _events(text: str) -> Callable[[], Any]:
    """Return a function that gives the text's next parser event."""
    return CParser(text).get_event if CParser else pure.events(text)


def _parse(text: str, budget: Budget) -> tuple[list[tuple[Any, int]], list[tuple[str, int]]]:
    try:
        try:
            builder = Builder(_events(text), budget)
            return builder.documents(), builder.warnings
        except YAMLError as error:
            # The C parser refuses {image: nginx:1.25} and [--addr=:8080], which kubectl accepts.
            if "unexpected ':'" not in str(getattr(error, "problem", "")):
                raise
        builder = Builder(pure.events(text), budget)
        return builder.documents(), builder.warnings
    except ReaderError:
        unprintable = re.search(r"[^\t\n -~\x85\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]", text)
        line = text.count("\n", 0, unprintable.start() if unprintable else 0)
        raise Malformed("invalid YAML: a control character is not allowed", line) from None
    except YAMLError as error:
        raise _syntax_error(error, text) from None
    except (ValueError, OverflowError, AssertionError):  # how the pure parser refuses some escapes and directives
        raise Malformed("invalid YAML") from None


def _syntax_error(error: Any, text: str) -> Malformed:
    problem = _QUOTED.sub("", str(error.problem))
    unclosed = "expected ':'" in problem or "end of stream" in problem or "document indicator" in problem
    mark = (error.context_mark if unclosed else None) or error.problem_mark
    line = min(mark.line, text.count("\n") - 1)
    for number, suspect in (*_suspects(text, line), *_leading_comment(text)):
        for pattern, cause in _SLIPS:
            if re.match(pattern, suspect):
                return Malformed(f"invalid YAML: {cause}", number)
    return Malformed(f"invalid YAML: {problem}", line)


def _blame_template(text: str, error: Malformed) -> str:
    """Return the error's message, or blame an unrendered template at or just before its line. Elsewhere {{ is text."""
    for number, suspect in _suspects(text, error.line):
        if _TEMPLATE.search(suspect):
            error.line = number
            return UNRENDERED
    return str(error)


def _suspects(text: str, line: int) -> list[tuple[int, str]]:
    """Return the line of an error and the one before, since the parser may notice a fault one line late."""
    lines = text.split("\n", line + 1)
    return [(number, lines[min(number, len(lines) - 1)]) for number in (line, line - 1) if number >= 0]


def _leading_comment(text: str) -> list[tuple[int, str]]:
    """Find a // comment above a document. The parser reads it as a string, and fails only at the first colon."""
    start = _skip(text, 0)
    return [(text.count("\n", 0, start), "//")] if text.startswith(("//", "/*"), start) else []


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _json_decoder(repeats: list[tuple[Any, list[Repeat]]]) -> json.JSONDecoder:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        built = dict(pairs)
        if len(built) < len(pairs):
            seen: dict[str, Any] = {}
            found = []
            for key, value in pairs:
                if key in seen:
                    found.append(Repeat(key, seen[key], value))
                seen[key] = value
            repeats.append((built, found))
        return built

    def number(text: str) -> int | float:
        return scalars.number(float(text))

    return json.JSONDecoder(object_pairs_hook=mapping, parse_float=number, parse_constant=number)


def _record_lines(next_event: Callable[[], Any], event: Any, path: Path, lines: _Lines) -> None:
    is_mapping = isinstance(event, yaml_events.MappingStartEvent)
    if not is_mapping and not isinstance(event, yaml_events.SequenceStartEvent):
        return
    index = 0
    while not isinstance(first := next_event(), yaml_events.CollectionEndEvent):
        inner = (*path, getattr(first, "value", "") if is_mapping else index)
        value = next_event() if is_mapping else first
        if len(path) < 4 or "metadata" in path[-2:]:
            lines[inner] = first.start_mark.line, getattr(value, "value", None)
        _record_lines(next_event, value, inner, lines)
        index += 1
