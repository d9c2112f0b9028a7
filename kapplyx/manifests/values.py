"""The values that a user gives a chart. Each file is read here, once, and every render gets that content."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from kapplyx.core.errors import InputError, Problem
from kapplyx.manifests.reading import read_whole, source_of, stream_of
from kapplyx.rules.masking.redact import LASTING_MASK

FLAGS = ("--values", "--set", "--set-string", "--set-file", "--set-json", "--set-literal")
MAX_FILE_BYTES = 16 * 2**20

_MASKED = "it holds a masked value; get the real ones with show values --show-secrets"
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
# Helm's --set-file is KEY=FILE or KEY={FILE,FILE}, with commas between such pairs and a backslash to escape.
_PAIR = re.compile(r"((?:\\.|[^\\=])*=)(?:\{((?:\\.|[^\\}])*)\}|((?:\\.|[^\\,])*))")
_LIST_ITEM = re.compile(r"(?:^|(?<=,))(?:\\.|[^\\,])*")
_ESCAPE = re.compile(r"\\(.)")


class Value(NamedTuple):
    """One of Helm's flags that give values, such as `--set-file` with the text `key=tls.key`."""

    flag: str
    text: str
    files: Mapping[str, bytes]
    """The content of each file that `text` names. A URL is left for Helm to fetch."""

    def argument(self, stand_in: Callable[[str, bytes], str]) -> str:
        """Return the flag for Helm, with each file replaced by the name that `stand_in` gives its content."""

        def rename(name: str) -> str:
            return stand_in(name, self.files[name]) if name in self.files else name

        return f"{self.flag}={_renamed(self.flag, self.text, rename)}"


def files_named(arguments: Iterable[str]) -> list[tuple[str, str]]:
    """Return each file that Helm's arguments name, with its flag. Nothing is read."""
    return [(flag, name) for flag, text in _value_flags(arguments) for name in _names(flag, text)]


def with_files_renamed(argument: str, rename: Callable[[str], str]) -> str:
    """Return one of Helm's arguments with `rename` applied to each file of values that it names. A URL stays."""
    flag, _, text = argument.partition("=")
    renamed = _renamed(flag, text, lambda name: name if _URL.match(name) else rename(name))
    return f"{flag}={renamed}" if flag in FLAGS else argument


def read_values(arguments: Iterable[str], *, allow_empty: bool) -> tuple[Value, ...]:
    """Return the values among Helm's arguments, in order. Raises InputError if any has failed to arrive."""

    @cache
    def content_of(name: str) -> bytes:
        content = read_whole(name, MAX_FILE_BYTES)
        # `echo "$UNSET" |` still sends a newline.
        if not (allow_empty or (content.strip() if stream_of(name) else content)):
            message = "it is empty, so the chart would not get these values; pass --allow-empty if that is intended"
            raise InputError([Problem(message, source_of(name))])
        if LASTING_MASK.encode() in content:
            raise InputError([Problem(_MASKED, source_of(name))])
        return content

    if any(LASTING_MASK in text for _, text in _value_flags(arguments)):
        raise InputError(f"a value of the chart: {_MASKED}")
    return tuple(
        Value(flag, text, {name: content_of(name) for name in _names(flag, text) if not _URL.match(name)})
        for flag, text in _value_flags(arguments)
    )


def _value_flags(arguments: Iterable[str]) -> list[tuple[str, str]]:
    return [(flag, text) for flag, _, text in (each.partition("=") for each in arguments) if flag in FLAGS]


def _names(flag: str, text: str) -> list[str]:
    names: list[str] = []

    def note(name: str) -> str:
        if not name.strip():
            raise InputError(f"{flag}={text} lacks the name of a file; is a variable unset?")
        names.append(name)
        return name

    _renamed(flag, text, note)
    return names


def _renamed(flag: str, text: str, rename: Callable[[str], str]) -> str:
    """Return a flag's text with `rename` applied to each file, which is found as Helm finds it."""

    def new_name(name: str) -> str:
        return rename("-" if name.strip() == "-" else name)

    def escaped(name: str) -> str:
        return re.sub(r"[\\,{}]", r"\\\g<0>", new_name(_ESCAPE.sub(r"\1", name)))

    def pair(found: re.Match[str]) -> str:
        key, several, one = found.groups()
        if several is None:
            return key + escaped(one)
        return key + "{" + ",".join(map(escaped, _LIST_ITEM.findall(several))) + "}"

    if flag == "--values":
        try:
            names = next(csv.reader([text]))
        except csv.Error:
            raise InputError(f"--values takes files with commas between them, not {text!r}") from None
        return ",".join('"' + new_name(each).replace('"', '""') + '"' for each in names)
    return _PAIR.sub(pair, text) if flag == "--set-file" else text
