"""Read a file that a flag names. It may be stdin or a pipe, which can be read only once and may never end."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kapplyx.core.errors import InputError, Problem, Source

STDIN = "<stdin>"


def read_at_most(name: str, size: int) -> bytes:
    """Return the first `size` bytes of a file, or of stdin for `-`. Raises OSError."""
    if name == "-":
        return sys.stdin.buffer.read(size) if sys.stdin else b""
    with Path(name).open("rb") as file:
        return file.read(size)


def read_whole(name: str, limit: int) -> bytes:
    """Return all of a file. Raises InputError if it cannot be read, or has more than `limit` bytes."""
    try:
        content = read_at_most(name, limit + 1)
    except OSError as error:
        raise InputError([Problem(f"cannot read it: {error.strerror}", source_of(name))]) from None
    if len(content) > limit:
        raise InputError([Problem(f"it is larger than {limit >> 20} MB", source_of(name))])
    return content


def source_of(name: str) -> Source:
    return Source(STDIN if name == "-" else name)


def stream_of(name: str) -> str | None:
    """Return what tells one stream from another, whatever it is called. None for a file that can be read again."""
    if name == "-":
        return STDIN
    with suppress(OSError):
        found = Path(name).stat()
        is_pipe = stat.S_ISFIFO(found.st_mode)
        with suppress(OSError):
            if (is_pipe or name.startswith(("/dev/", "/proc/"))) and os.path.samestat(found, os.fstat(0)):
                return None if name == os.devnull else STDIN
        return f"{found.st_dev}:{found.st_ino}" if is_pipe else None
    return None


def check_streams_named_once(named: Iterable[tuple[str, str | None]]) -> None:
    """Raise InputError if two of these flags, each with its file, name one stream. The second would find it empty."""
    readers: dict[str, str] = {}
    for flag, name in named:
        if not (name and (stream := stream_of(name))):
            continue
        if stream in readers:
            what = "stdin" if stream == STDIN else "one pipe"
            raise InputError(f"{readers[stream]} and {flag} {name} cannot both read {what}")
        readers[stream] = f"{flag} {name}"
