"""The live line of each set, on a terminal."""

import io
import re

from kapplyx.output.live_lines import LiveLines
from kapplyx.output.terminal import Stream


class Screen(io.StringIO):
    def isatty(self):
        return True

    @property
    def rows(self):
        """What is left of the output, once the cursor has moved up and erased lines as it was told."""
        rows, at = [""], 0
        for token in re.findall(r"\x1b\[[0-9;?]*[A-Za-z]|.", self.getvalue(), re.DOTALL):
            at += (token == "\n") - (token == "\x1b[1A")
            rows += [""] * (at + 1 - len(rows))
            rows[at] = "" if token == "\x1b[2K" else rows[at] + token * (len(token) == 1 and token not in "\r\n")
        return [" ".join(row.split()[:2]) for row in rows if row]


def test_the_lines_stay_below_what_is_printed_and_erase_none_of_it(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    stream = Stream(screen := Screen())
    live = LiveLines(stream, ["db", "web", "cache"])
    live.begin("db", "Applying", 3)
    live.end("cache", "skipped")
    for text in ("first", "second"):
        with live.hidden():
            stream.line(text)
    with live._live._lock:
        assert screen.rows == ["first", "second", "db Applying", "web Not", "cache Skipped"]
    live.close()
    assert screen.rows == ["first", "second"]
