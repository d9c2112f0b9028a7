import os
import pty
import subprocess
from contextlib import suppress

import pytest

from kapplyx.core.model import FieldChange
from kapplyx.output.diff import change_lines
from kapplyx.output.terminal import plain
from tests.support import objects as o
from tests.support.running import PROGRAM

AWKWARD = "[bold][/healthz] :b: \x1b]0;title\x07 " + "long " * 40


def in_terminal(*args, **env):
    ours, theirs = pty.openpty()
    with subprocess.Popen([PROGRAM, *args], stdout=theirs, stderr=theirs, env={**os.environ, "TERM": "xterm", **env}):
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while data := os.read(ours, 65536):
                screen += data
    os.close(ours)
    return screen.decode()


def test_a_terminal_gets_colour_and_progress_and_text_stays_text(kube, kx):
    file = kx.write(o.config_map(data={"a": f"{AWKWARD}\n"}))
    screen = in_terminal("diff", "-f", file)
    assert "\x1b[32mcreated" in screen and "1/1" in screen
    assert AWKWARD.replace("\x1b", "\\x1b").replace("\x07", "\\x07") in screen
    assert "\x1b[32m" not in in_terminal("diff", "-f", file, NO_COLOR="1")
    assert "\x1b" not in kx("diff", "-f", file, code=1).out


@pytest.mark.parametrize(
    ("change", "lines"),
    [
        (FieldChange(("a",), "change", 1, "1"), ['  ~ a: 1 -> "1"']),
        (FieldChange(("a.b",), "remove", {"c": True}), ['  - ["a.b"]: {"c": true}']),
        (FieldChange(("a",), "add", None, "::error::x\n"), ["  + a:", "    + | ::error::x"]),
        (FieldChange(("a",), "change", "x\n", "x"), ["  ~ a:", "      | x", "    + | (no newline at the end)"]),
        (FieldChange(("a",), "add", None, {"b": "x" * 80}), ["  + a:", f"    + | b: {'x' * 80}"]),
    ],
)
def test_change_lines(change, lines):
    assert list(map(plain, change_lines(change))) == lines
