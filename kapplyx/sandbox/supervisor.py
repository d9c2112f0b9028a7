"""A program that owns one control plane: `warden FOLDER BINARIES`.

It prints one line, "ready" or an error. It ends the processes and removes the folder on SIGTERM, or
when its stdin closes, which happens however its starter dies. If "detach" comes first, it stays.
"""

import fcntl
import os
import shutil
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from kapplyx.core.deadline import Halt
from kapplyx.core.errors import Halted, KapplyxError
from kapplyx.sandbox.plane import ControlPlane

PID_FILE = "warden.pid"
"""Locked for as long as the warden lives, which proves that the pid in it has not been reused."""


def keep(folder: Path, binaries: Path) -> None:
    halt = Halt()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: halt.stop("stopped"))
    threading.Thread(target=_follow_starter, args=(halt,), daemon=True).start()
    plane = ControlPlane(folder, binaries)
    with (folder / PID_FILE).open("w") as pid_file:
        fcntl.flock(pid_file, fcntl.LOCK_EX)
        pid_file.write(str(os.getpid()))
        pid_file.flush()
        try:
            plane.start(halt)
            os.write(1, b"ready\n")
            with suppress(Halted):
                halt.sleep(float("inf"))
        except KapplyxError as error:
            os.write(1, str(error).encode())
        finally:
            plane.stop()
            shutil.rmtree(folder, ignore_errors=True)


def _follow_starter(halt: Halt) -> None:
    if os.read(0, 16) != b"detach":
        halt.stop("stopped")


if __name__ == "__main__":
    keep(Path(sys.argv[1]), Path(sys.argv[2]))
