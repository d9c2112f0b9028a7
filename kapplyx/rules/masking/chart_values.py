"""Find and mask the passwords among a chart's values. They are known by their keys."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from kapplyx.core.errors import Problem
from kapplyx.rules.masking import keys
from kapplyx.rules.masking.redact import LASTING_MASK
from kapplyx.yamlio.documents import Reader

_COMMA = re.compile(r"(?<!\\),")
_ENTRY = re.compile(r"""([\w.-]+)["']?[ \t]*[:=][ \t]*["']?([^\s"',]+)""")

Read = Callable[[str], bytes]
"""Gives the content of a file that an argument names, or nothing."""


def masked_values(values: Any) -> Any:
    """A copy of a chart's values with each password masked, however short it is."""
    return _edited(values, lambda _: LASTING_MASK)


def passwords_in(values: Any) -> list[str]:
    """What `masked_values` hides."""
    found: list[str] = []

    def note(password: str) -> str:
        found.append(password)
        return password

    _edited(values, note)
    return found


def passwords_given(arguments: Iterable[str], read: Read) -> tuple[str, ...]:
    """The passwords in Helm's arguments, each of the form `--flag=value`, and in the files that they name."""
    given = [values for each in arguments for values in _values_of(each, read)]
    return tuple(dict.fromkeys(passwords_in(given)))


def _edited(value: Any, edit: Callable[[str], str], key: str = "", is_inside: bool = False) -> Any:
    """`is_inside` tells that a key further up is sensitive, as `secrets` is in `secrets.stripe`."""
    is_inside = is_inside or keys.is_sensitive(key)
    if isinstance(value, dict):
        named = {"value": value["name"]} if isinstance(value.get("name"), str) else {}  # an entry of `env`
        return {name: _edited(item, edit, named.get(name, str(name)), is_inside) for name, item in value.items()}
    if isinstance(value, list):
        return [_edited(item, edit, key, is_inside) for item in value]
    if value in (None, "") or isinstance(value, bool):
        return value
    data = str(value).encode(errors="replace")
    if is_inside and not keys.is_public(key, data):
        return edit(str(value))
    for password in map(bytes.decode, keys.passwords_in_urls(data)):
        value = value.replace(f":{password}@", f":{edit(password)}@")
    return value


def _values_of(argument: str, read: Read) -> Iterator[Any]:
    flag, _, text = argument.partition("=")
    if flag == "--values":
        yield text
        for name in dict.fromkeys((text, *text.split(","))):
            yield from _documents(read(name))
    elif flag == "--set-literal":
        yield _nested(*text.partition("=")[::2])
    elif flag == "--set-json":
        yield from _json_values(text)
    elif flag == "--set-file":
        for path, name in _assignments(text):
            yield _nested(path, read(name).decode(errors="replace")) if passwords_in(_nested(path, name)) else None
    elif flag in ("--set", "--set-string"):
        given = list(_assignments(text))
        names = {path.removesuffix("name") + "value": value for path, value in given if path.endswith("].name")}
        yield from (_nested(names.get(path, path), value) for path, value in given)
    else:
        yield {flag: text}


def _documents(data: bytes) -> Iterator[Any]:
    problems: list[Problem] = []
    yield from (each.value for each in Reader(problems.append, lambda _: None).read(data, ""))
    if problems:  # Helm may read it all the same, or quote it in its error
        yield from ({key: value} for key, value in _ENTRY.findall(data.decode(errors="replace")))


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    """A piece with no `=` goes with the key before it: it is in a list, or is the rest of a password with a comma."""
    path = ""
    for piece in _COMMA.split(text):
        path, value = piece.split("=", 1) if "=" in piece else (path, piece)
        yield path, re.sub(r"\\(.)", r"\1", value.removeprefix("{").removesuffix("}"))


def _json_values(text: str) -> Iterator[Any]:
    rest = text
    with suppress(ValueError, RecursionError):
        while rest:
            path, _, rest = ("", "", rest) if rest.lstrip().startswith("{") else rest.partition("=")
            value, end = json.JSONDecoder().raw_decode(rest := rest.lstrip())
            yield _nested(path, value)
            rest = rest[end:].lstrip(", ")
        return
    yield from ({key: value} for key, value in _ENTRY.findall(text))


def _nested(path: str, value: Any) -> Any:
    for key in reversed(path.split(".")):
        value = {key: value}
    return value
