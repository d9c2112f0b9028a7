"""Run another program so that a timeout or a signal ends it too."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from kapplyx.core.deadline import TICK, Deadline


def run(
    command: Sequence[str],
    environment: Mapping[str, str],
    deadline: Deadline,
    *,
    stdin: int | None = subprocess.DEVNULL,
    stderr: int | None = None,
    pass_fds: Sequence[int] = (),
    folder: str | None = None,
) -> "subprocess.CompletedProcess[bytes]":
    """Raises OSError if it cannot start, and Cancelled once the deadline has ended it."""
    # In a group of its own it can be ended with all that it started, but could not ask anything at a terminal.
    # Windows has no such groups.
    own_group = hasattr(os, "killpg") and not _has_terminal()
    with subprocess.Popen(
        command,
        env=environment,
        cwd=folder,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=stderr,
        pass_fds=pass_fds,
        process_group=0 if own_group else None,
    ) as process:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    output = process.communicate(timeout=TICK)
                    return subprocess.CompletedProcess(command, process.returncode, *output)
                deadline.check()
        except BaseException:
            if own_group:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            raise


def _has_terminal() -> bool:
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY))
    except OSError:
        return False
    return True
