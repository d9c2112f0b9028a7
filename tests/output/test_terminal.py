import io
import json
import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest

from kapplyx.core.model import FieldChange
from kapplyx.output.diff import change_lines
from kapplyx.output.terminal import Stream, plain
from kapplyx.yamlio.documents import Reader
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


COMMANDS = {"a": "x ##[error]x", "b": "###vso[task.complete]", "c": "x\n  ::error::x\n", "d": "##teamcity[x]\ny\n"}
OBEYED = re.compile(r"##\w*\[|^\s*::", re.MULTILINE)


def test_a_value_is_never_a_command_to_a_ci_runner(kube, kx):
    manifest = o.config_map(data=COMMANDS)
    text = kx("apply", "--diff", manifest).out
    as_json, as_yaml = (
        kx("list", "cm", "--field-selector", "metadata.name=settings", "-o", form).out for form in ("json", "yaml")
    )
    assert "task.complete" in text and not OBEYED.search(text + as_json + as_yaml)
    (document,) = Reader(pytest.fail, pytest.fail).read(as_yaml.encode(), "out")
    assert document.value["items"][0]["data"] == json.loads(as_json)["items"][0]["data"] == COMMANDS


def test_only_our_own_annotation_is_a_command(kx, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert OBEYED.findall(kx("apply", o.config_map(labels={"##[error]": 1}), code=2).err) == ["::"]
    Stream(table := io.StringIO()).lines([("::error::role   1d",), ("::1   2d",)])
    assert table.getvalue() == "\\u003a:error::role   1d\n::1   2d\n"
