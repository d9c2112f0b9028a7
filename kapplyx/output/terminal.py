"""The two output streams. A terminal gets colour and a progress bar from rich; a pipe gets bare lines."""

import json
import os
import re
import sys
import threading
from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, TextIO
from weakref import WeakKeyDictionary

from kapplyx.core.errors import Problem
from kapplyx.core.events import Advanced, Error, Event, Finished, Note, Started, Warn, Written
from kapplyx.core.model import Action, Ref
from kapplyx.core.text import abridged

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

Span = str | tuple[str, str]
"""Text, or text with a rich style."""
Line = tuple[Span, ...]

_NAMES_SHOWN = 20

# Control characters and the marks that reorder text: a cluster's or a file's text must not drive the terminal.
_UNSAFE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

# CI runners obey ##[error], ##vso[...] and ##teamcity[...] anywhere in a line, and ::error:: at its start.
_HASH_COMMAND = re.compile(r"##(?=\w*\[)")
_COLON_COMMAND = re.compile(r"^([^\S\n]*):(?=:.*::)", re.MULTILINE)

# Write errors are kept by file, because a command and its error handler each have a Terminal on the same stdout.
_write_errors: WeakKeyDictionary[TextIO, OSError] = WeakKeyDictionary()


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def plain(line: Line) -> str:
    return printable("".join(span if isinstance(span, str) else span[0] for span in line))


def _without_hash_commands(text: str) -> str:
    return _HASH_COMMAND.sub(r"#\\u0023", text)


class Stream:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._lock = threading.Lock()
        self.is_terminal = file.isatty() and os.environ.get("TERM") != "dumb"
        self.is_unicode = (getattr(file, "encoding", None) or "utf-8").lower() in ("utf-8", "utf8")
        self.prefix: Line = ()
        """What each line of text starts with."""
        self.closed = False
        """Whether the reader has gone, as `head` does, or the disk is full. The run still goes on to its end."""

    @property
    def error(self) -> OSError | None:
        """The error that lost output, if any. A closed pipe does not count."""
        return _write_errors.get(self._file)

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        return Console(file=self._file, force_terminal=True, soft_wrap=True, highlight=False)

    def lines(self, lines: Iterable[Line]) -> None:
        lines = ((*self.prefix, *line) for line in lines)
        if not self.is_terminal or os.environ.get("NO_COLOR"):
            self.raw("".join(f"{plain(line)}\n" for line in lines))
            return
        from rich.style import Style

        def paint(span: Span) -> str:
            return printable(span) if isinstance(span, str) else Style.parse(span[1]).render(printable(span[0]))

        self.raw("".join("".join(map(paint, line)) + "\n" for line in lines))

    def line(self, *spans: Span) -> None:
        self.lines([spans])

    def json(self, value: object) -> None:
        self.raw(json.dumps(value) + "\n")

    def raw(self, text: str) -> None:
        """Write text that has no control characters. CI commands are escaped in a way that JSON and YAML read back."""
        text = _without_hash_commands(text)
        self._write(_COLON_COMMAND.sub(r"\1\\u003a", text) if "::" in text else text)

    def command(self, line: str) -> None:
        """Write a GitHub Actions workflow command, such as `::error::`, which `raw` would escape."""
        self._write(f"{_without_hash_commands(printable(line))}\n")

    def _write(self, text: str) -> None:
        with self._lock:
            try:
                if not self.closed:
                    self._file.write(text)
                    self._file.flush()
            except OSError as error:
                self.closed = True
                if not isinstance(error, BrokenPipeError):
                    _write_errors[self._file] = error


class Terminal:
    def __init__(self, *, progress: bool = True) -> None:
        self._shows_progress = progress
        self.out = Stream(sys.stdout)
        self.err = Stream(sys.stderr)
        self._progress: Progress | None = None
        self._warned: set[str] = set()

    def of_set(self, name: str) -> "Terminal":
        """A terminal on the same streams, each of whose lines starts with the name of a set."""
        own = copy(self)
        own.out, own.err, own._warned = copy(self.out), copy(self.err), set()
        own.out.prefix = own.err.prefix = ((f"{name}: ", "bold"),)
        return own

    def emit(self, event: Event) -> None:
        match event:
            case Note(text):
                self.note(text)
            case Warn(text):
                self.warn(text)
            case Error(text, source):
                self.error(str(Problem(text, source)))
            case Started(activity, total):
                self._begin(activity, total)
            case Advanced() if self._progress:
                self._progress.advance(self._progress.task_ids[0])
            case Written(actions) if self._shows_progress and not (self.out.is_terminal and self.err.is_terminal):
                self._say_written(actions)
            case Finished():
                self._end()

    def note(self, text: str) -> None:
        self._say("", "dim", text)

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._say("warning: ", "yellow", text)

    def error(self, text: str) -> None:
        self._say("error: ", "bold red", text)

    def _say_written(self, actions: Iterable[tuple[Ref, Action]]) -> None:
        names: dict[Action, list[str]] = {}
        for ref, action in actions:
            names.setdefault(action, []).append(str(ref))
        for action, listed in names.items():
            self.note(f"{action.capitalize()} {abridged(listed, _NAMES_SHOWN)}")

    def _begin(self, activity: str, total: int) -> None:
        self._end()
        if self._shows_progress and self.err.is_terminal and total:
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

            columns = (activity, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
            self._progress = Progress(
                *columns, console=self.err.console, transient=True, redirect_stdout=False, redirect_stderr=False
            )
            self._progress.add_task(activity, total=total)
            self._progress.start()

    def _end(self) -> None:
        if self._progress:
            self._progress.stop()
            self._progress = None

    def _say(self, prefix: str, style: str, text: str) -> None:
        first, *rest = text.split("\n")
        # Indented and marked, so that a server's message cannot pose as a line of ours or a CI command.
        lines: list[Line] = [((prefix, style), first), *((f"  | {line}",) for line in rest)]
        if self._progress:
            from rich.text import Text

            self._progress.console.print(Text("\n".join(map(plain, lines)), style))
        else:
            self.err.lines(lines)
