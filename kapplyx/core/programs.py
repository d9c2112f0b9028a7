"""Run another program so that a timeout or a signal ends it too."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from kapplyx.core.deadline import TICK, Deadline

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_free_cores = threading.Semaphore(CORES)


@contextmanager
def free_core(deadline: Deadline) -> Iterator[None]:
    """Wait for a core before work that keeps one busy. More such work at once would only take more memory."""
    while not _free_cores.acquire(timeout=TICK):
        deadline.check()
    try:
        yield
    finally:
        _free_cores.release()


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
