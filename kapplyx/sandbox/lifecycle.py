"""Bring sandboxes up and down, and run a command in one."""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kapplyx.core.errors import ClusterError, InputError
from kapplyx.core.events import Emit
from kapplyx.sandbox.binaries import locate
from kapplyx.sandbox.supervisor import PID_FILE

_PREFIX = "kapplyx-sandbox-"
_DETACHED = "detached"
_KUBECONFIG = "kubeconfig"
_LONGEST_ROOT = 64  # etcd's socket lives in the folder, and a socket's path holds about 100 bytes


@contextmanager
def started(binaries: Path, *, nodes: int = 0, detach: bool = False) -> Iterator[Path]:
    """Start a sandbox and yield its kubeconfig. The sandbox is removed after the block, unless `detach` is set."""
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_root()))
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "kapplyx.sandbox.supervisor", folder, binaries, str(nodes)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,  # Ctrl-C goes to the user's command, which may still need the cluster
    ) as supervisor:
        assert supervisor.stdin and supervisor.stdout
        if (answer := supervisor.stdout.readline()) != b"ready\n":
            raise ClusterError((answer + supervisor.stdout.read()).decode().strip() or "the sandbox did not start")
        yield folder / _KUBECONFIG
        if detach:
            (folder / _DETACHED).touch()
            supervisor.stdin.write(b"detach")
            supervisor.returncode = 0  # so that leaving the block does not wait for it


def down(kubeconfig: str | None, *, every: bool) -> list[Path]:
    """Stop the sandbox of `kubeconfig`, or else of KUBECONFIG, or else the only one. Returns those stopped."""
    names = [kubeconfig] if kubeconfig else os.environ.get("KUBECONFIG", "").split(os.pathsep)
    named = next(filter(None, map(_folder_of, names)), None)
    if kubeconfig and not named:
        raise InputError(f"--kubeconfig {kubeconfig} is not a sandbox's, so nothing was stopped{_choices(_detached())}")
    if named and not every:
        folders = [named] if (named / PID_FILE).exists() else []
    else:
        folders = _detached()
        if len(folders) > 1 and not every:
            raise InputError(f"{len(folders)} sandboxes are up{_choices(folders)}")
    for folder in folders:
        _stop(folder)
    return folders


def _folder_of(kubeconfig: str) -> Path | None:
    """Return the sandbox folder that a kubeconfig's path lies in, even if the file no longer exists."""
    path = Path(os.path.realpath(kubeconfig))
    return path.parent if path.name == _KUBECONFIG and path.parent.name.startswith(_PREFIX) else None


def _detached() -> list[Path]:
    """Return the user's sandboxes that `up` left running."""
    mine = [path for path in _root().glob(f"{_PREFIX}*") if path.lstat().st_uid == os.getuid()]
    return sorted(folder for folder in mine if (folder / _DETACHED).exists())


def _choices(folders: Sequence[Path]) -> str:
    flags = "".join(f"\n  --kubeconfig {folder / _KUBECONFIG}" for folder in folders)
    return flags and f"; pass --all, or one of:{flags}"


def run(command: Sequence[str], version: str | None, nodes: int, emit: Emit) -> int:
    """Run `command` with KUBECONFIG set and the sandbox's kubectl first on PATH. Returns its exit code."""
    binaries = locate(version, emit)
    path = os.pathsep.join([str(binaries), os.environ.get("PATH", os.defpath)])
    if not shutil.which(command[0], path=path):
        raise InputError(f"{command[0]}: command not found")
    with started(binaries, nodes=nodes) as kubeconfig:
        try:
            child = subprocess.Popen(command, env={**os.environ, "KUBECONFIG": str(kubeconfig), "PATH": path})
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
        return _await_child(child)


def _await_child(child: subprocess.Popen[bytes]) -> int:
    """Pass signals on and wait, so that the command can clean up while its cluster is still there."""

    def forward(number: int, _: object) -> None:
        if number == signal.SIGINT and _in_foreground():
            return  # the terminal has sent Ctrl-C to the command already
        family = _descendants(child.pid)
        child.send_signal(number)
        strays.update(family)

    strays: set[int] = set()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    previous = [signal.signal(number, forward) for number in numbers]
    try:
        code = child.wait()
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)
    for pid in strays:  # a shell that dies of a signal leaves its own command running
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGTERM)
    return code if code >= 0 else 128 - code


def _descendants(pid: int) -> list[int]:
    children: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += map(int, listing.read_text().split())
    return children + [below for child in children for below in _descendants(child)]


def _in_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _stop(folder: Path) -> None:
    with suppress(FileNotFoundError), (folder / PID_FILE).open() as pid_file:
        try:
            fcntl.flock(pid_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.kill(int(pid_file.read()), signal.SIGTERM)
            fcntl.flock(pid_file, fcntl.LOCK_EX)
    shutil.rmtree(folder, ignore_errors=True)


def _root() -> Path:
    root = tempfile.gettempdir()
    return Path(root if len(os.fsencode(root)) <= _LONGEST_ROOT else "/tmp")
