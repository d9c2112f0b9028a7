"""Rewrite arguments before typer parses them, so that kubectl's spellings work and no value is silently lost."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from kapplyx.core.errors import InputError

# The spellings that kubectl takes after a switch. There is no client-side dry run: neither kind writes.
_SWITCH_VALUES = {"true": True, "false": False, "t": True, "f": False, "1": True, "0": False}
_DRY_RUN_VALUES = {**_SWITCH_VALUES, "server": True, "client": True, "none": False}


class CommandLine(NamedTuple):
    words: list[str]
    named: dict[str, list[str]]
    """Each flag that was given, even as `--prune=false`, by its parameter's name and with its values."""


def normalise(args: list[str], root: Any) -> CommandLine:
    """Put the command first, then its flags in a form that cannot be misread."""
    words, flags, command = _split_command(args, root)
    if hasattr(command, "commands"):
        unknown = [flag for flag in flags if not flag.startswith("-")]
        return CommandLine([*words, *(unknown[:1] or flags)], {})
    named: dict[str, list[str]] = {}
    words += _rewrite(flags, command, named)
    for option in (each for each in command.params if each.name in named and not each.multiple):
        # Beside -e, --set repeats. For a Helm-style --set KEY=VALUE, Options has a better error.
        may_repeat = "--set" in option.opts and ("env" in named or any("=" in each for each in named[option.name]))
        if len(values := list(dict.fromkeys(named[option.name]))) > 1 and not may_repeat:
            raise InputError(f"{max(option.opts, key=len)} is given twice, as {values[0]!r} and as {values[1]!r}")
    return CommandLine(words, named)


def report_asked(args: list[str], root: Any) -> str | None:
    """Return the value of `--report` without parsing, so that a usage error can be written to the report too."""
    _, flags, command = _split_command(args, root)
    if not any("--report" in option.opts for option in command.params):
        return None
    words = [part for flag in flags for part in (flag.split("=", 1) if flag.startswith("--report=") else [flag])]
    names = {name for flag, name in itertools.pairwise(words) if flag == "--report" and not name.startswith("-")}
    return names.pop() if len(names) == 1 else None


def _options(command: Any) -> dict[str, Any]:
    return {name: option for option in command.params for name in option.opts if name.startswith("-")}


def _valued(command: Any) -> set[str]:
    """Return the flags that take a value, in this command or any below it."""
    own = {name for name, option in _options(command).items() if not option.is_flag}
    return own.union(*map(_valued, getattr(command, "commands", {}).values()))


def _split_command(args: list[str], command: Any) -> tuple[list[str], list[str], Any]:
    words: list[str] = []
    flags: list[str] = []
    rest = iter(args)
    while hasattr(command, "commands") and (arg := next(rest, None)) is not None:
        if arg in command.commands:
            words.append(arg)
            command = command.commands[arg]
        elif arg == "help" and not words:
            flags.append("--help")
        elif arg in _valued(command) and (value := next(rest, None)) is not None:
            flags.append(f"{arg}={value}")
        else:
            flags.append(arg)
            if not arg.startswith("-"):
                break
    return words, [*flags, *rest], command


def _rewrite(args: list[str], command: Any, named: dict[str, list[str]]) -> Iterator[str]:
    """Yield each flag apart from its value, and note it in `named`. Booleans come last, each as last mentioned."""
    options = _options(command)
    switches: dict[str, str | None] = {}
    pending = args[::-1]
    while pending:
        arg = pending.pop()
        if arg == "--" or (
            not arg.startswith("-") and command.context_settings.get("allow_interspersed_args") is False
        ):
            pending.append(arg)
            break
        name, value = _name_and_value(arg)
        option = options.get(name)
        if name == "--version":
            raise InputError(
                "--version prints the version of kapplyx, and takes no command; for a chart's, pass --chart-version"
            )
        if option is None:
            yield arg
        elif option.is_flag:
            if value is not None and arg[1] != "-" and arg[2] != "=":  # combined short flags, as in -Rf
                pending.append(f"-{value}")
                value = None
            named[option.name] = []
            switches[option.name] = name if value is None or _switch(name, value) else None
        else:
            value = _value(name, pending, options) if value is None else value
            named.setdefault(option.name, []).append(value)
            if not value.strip():
                raise InputError(f"{name} is blank; is a variable unset?")
            if option.metavar == "N":  # a whole number, which a template or a spreadsheet may give as 10.0
                value = re.sub(r"\.0+$", "", value)
            yield from (name, value)
    yield from filter(None, switches.values())
    yield from reversed(pending)


def _name_and_value(arg: str) -> tuple[str, str | None]:
    if arg.startswith("--"):
        name, equals, value = arg.partition("=")
        return name, value if equals else None
    return arg[:2], arg[2:].removeprefix("=") if arg[2:] else None


def _switch(name: str, value: str) -> bool:
    values = _DRY_RUN_VALUES if name == "--dry-run" else _SWITCH_VALUES
    if value.lower() not in values:
        raise InputError(f"{name} takes {', '.join(values)} or no value, not {value!r}")
    return values[value.lower()]


def _value(name: str, pending: list[str], options: dict[str, Any]) -> str:
    """Take a flag's value, and refuse another flag in its place, which an unset shell variable would cause."""
    if not pending or pending[-1].startswith("--") or pending[-1][:2] in options:
        raise InputError(f"{name} needs a value; is a variable unset?")
    return pending.pop()
