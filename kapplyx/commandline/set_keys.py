"""The keys of a set in a project file. They are made from the flags of `apply`, so a new flag is a new key.

Run as a program, this prints the file's JSON Schema.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from enum import StrEnum
from functools import partial
from itertools import islice
from pathlib import Path
from types import NoneType
from typing import Any, NamedTuple, get_args, get_origin

from typer.models import OptionInfo

from kapplyx.commandline.flags import parse_duration
from kapplyx.commandline.set_flags import SetFlags
from kapplyx.core.errors import InputError
from kapplyx.manifests.checks import check_namespace
from kapplyx.manifests.values import with_files_renamed
from kapplyx.project.file import NAMESPACE
from kapplyx.project.keys import Key, nearest, schema
from kapplyx.project.model import Setting
from kapplyx.yamlio.scalars import resolve

_NO_KEYS = ("set", "default-namespace", "dry-run", "diff")
"""The first two are a set's name and its `namespace`. The others say how to look at one run."""
_NEEDS = {"max-prune": ("prune",), "fail-fast": ("wait", "atomic", "stable-for", "test")}
"""Keys that mean nothing without one of some others. So do those of a chart, without `chart`."""
_FILES_OF_HELM = ("--ca-file", "--cert-file", "--key-file", "--keyring", "--registry-config", "--repository-config")


class _Flag(NamedTuple):
    key: str
    group: str
    field: str
    type: Any
    option: OptionInfo


def _flags() -> Iterator[_Flag]:
    for group, kind in SetFlags.__annotations__.items():
        for each in fields(kind):
            declared, option = get_args(each.type)
            declared = get_args(declared)[0] if get_origin(declared) and NoneType in get_args(declared) else declared
            names = [name for name in (option.default, *(option.param_decls or ())) if str(name).startswith("--")]
            if (key := names[0][2:] if names else each.name.replace("_", "-")) not in _NO_KEYS:
                yield _Flag(key, group, each.name, declared, option)


def keys(folder: Path) -> dict[str, Key]:
    """The keys for a project file in `folder`, at which its paths start."""
    home = Key("string", False, "Where the set's record is, and the objects that name no namespace.", _namespace)
    return {NAMESPACE: home} | {flag.key: _key(flag, folder) for flag in _flags()}


def _key(flag: _Flag, folder: Path) -> Key:
    option = flag.option
    key = Key("string", get_origin(flag.type) is list, (option.help or "").replace(" (repeatable)", ""), str)
    if flag.type is bool:
        return key._replace(type="boolean", convert=_boolean)
    if flag.type is int:
        return key._replace(type="integer", convert=partial(_integer, option))
    if isinstance(flag.type, type) and issubclass(flag.type, StrEnum):
        return key._replace(choices=[each.value for each in flag.type], convert=partial(_choice, flag.type))
    if option.metavar == "DURATION":
        return key._replace(type="duration", convert=_duration)
    if option.metavar == "VERSION":
        return key._replace(type="version")
    is_path = option.metavar in ("FILE", "DIR", "FILE|DIR")
    rebase = _REBASED.get(flag.key) or (_path if is_path else None)
    return key._replace(convert=partial(rebase, folder)) if rebase else key


def flags_of(settings: Mapping[str, Setting], given: SetFlags, named: Mapping[str, object], *, waits: bool) -> SetFlags:
    """The flags of one set: its `settings`, replaced by those of `given` that are `named` on the command line.

    What is meant for all sets, and would mean nothing for this one, is left out.
    """
    flags = {flag.key: flag for flag in _flags()}
    chosen = dict(settings)
    for flag in (flag for flag in flags.values() if flag.field in named):
        chosen[flag.key] = Setting(getattr(getattr(given, flag.group), flag.field), True, ())
    if waits:
        chosen["wait"] = Setting(True, True, ())
    needs = _NEEDS | {key: ("chart",) for key, flag in flags.items() if flag.group == "charts" and key != "chart"}
    for key in [key for key in needs if key in chosen and chosen[key].is_default]:
        if not any(other in chosen and chosen[other].value for other in needs[key]):
            del chosen[key]
    if problems := [problem for each in chosen.values() for problem in each.problems]:
        raise InputError(problems)
    return SetFlags(
        *(
            kind(**{flags[key].field: each.value for key, each in chosen.items() if flags[key].group == group})
            for group, kind in SetFlags.__annotations__.items()
        )
    )


def _namespace(text: str) -> str:
    check_namespace(text)
    return text


def _duration(text: str) -> str:
    parse_duration(text)
    return text


def _boolean(text: str) -> bool:
    if isinstance(value := resolve(text), bool):
        return value
    raise InputError(f"it takes true or false, and not {text!r}")


def _integer(option: OptionInfo, text: str) -> int:
    least, most = int(option.min or 0), int(option.max or 10**9)
    if text.isascii() and text.isdecimal() and len(text) < 11 and least <= int(text) <= most:
        return int(text)
    raise InputError(f"it takes a whole number from {least}{f' to {most}' if option.max else ''}, and not {text!r}")


def _choice(choices: type[StrEnum], text: str) -> StrEnum:
    with suppress(ValueError):
        return choices(text)
    raise InputError(f"it takes {', '.join(choices)}, and not {text!r}")


def _path(folder: Path, text: str) -> str:
    """A file or folder that has to exist. A URL is left to whoever reads it."""
    if "://" in text:
        return text
    path = folder / os.path.expanduser(text)  # noqa: PTH111 (it leaves a user that does not exist as it is)
    if not os.path.exists(path):  # noqa: PTH110 (it takes a name that is too long for one that is missing)
        names = [name for _, folders, files in islice(os.walk(path.parent), 1) for name in (*folders, *files)]
        raise InputError(f"there is no {path}{nearest(path.name, sorted(names))}")
    return str(path) if str(path) != "-" else "./-"


def _chart(folder: Path, text: str) -> str:
    """As for Helm, `repository/name` is a path only if there is one."""
    is_path = text.startswith((".", "/", "~")) or os.path.exists(folder / text)  # noqa: PTH110
    return _path(folder, text) if is_path else text


def _program(folder: Path, text: str) -> str:
    return os.path.abspath(_path(folder, text)) if "/" in text else text  # noqa: PTH100


def _helm_argument(folder: Path, text: str) -> str:
    flag, _, value = text.partition("=")
    if flag in _FILES_OF_HELM:
        return f"{flag}={_path(folder, value)}"
    return with_files_renamed(text, partial(_path, folder))


_REBASED: dict[str, Callable[[Path, str], str]] = {
    "chart": _chart,
    "post-renderer": _program,
    "helm-arg": _helm_argument,
}

if __name__ == "__main__":
    sys.stdout.write(json.dumps(schema(keys(Path())), indent=2) + "\n")
