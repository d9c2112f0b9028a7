"""Run kapplyx: in this process where that will do, and as a real one where signals or races matter."""

import io
import json
import subprocess
import sys
import threading
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from kapplyx import cli
from tests.support.kube import eventually

ROOT = Path(__file__).parents[2]
PROGRAM = str(Path(sys.executable).with_name("kapplyx"))


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def results(self):
        return self.json["results"]

    @property
    def result(self):
        (only,) = self.results
        return only

    @property
    def actions(self):
        return {f"{each['kind']}/{each['name']}": each["action"] for each in self.results}


class Process:
    """A running command whose output can be read while it runs."""

    def __init__(self, command, **options):
        self.popen = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
        )
        self.out, self.err = [], []
        pairs = ((self.out, self.popen.stdout), (self.err, self.popen.stderr))
        self._readers = [threading.Thread(target=self._read, args=pair, daemon=True) for pair in pairs]
        for reader in self._readers:
            reader.start()

    def _read(self, lines, stream):
        with stream:
            for line in stream:
                lines.append(line)

    def events(self, count):
        eventually(lambda: len(self.out) >= count)
        return [json.loads(line) for line in self.out]

    def says(self, text, seconds=20):
        return eventually(lambda: text in "".join(self.out + self.err), seconds)

    def finish(self, signal=None, seconds=90):
        if signal:
            self.popen.send_signal(signal)
        code = self.popen.wait(seconds)
        for reader in self._readers:
            reader.join(5)
        return Ran(code, "".join(self.out), "".join(self.err))


class Runner:
    """Arguments that are dicts are written to one file, which is passed with -f."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []
        self._files = 0

    def write(self, *objects, name=None):
        self._files += 1
        path = self.folder / (name or f"input-{self._files}.yaml")
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"---\n{json.dumps(each)}\n" for each in objects))
        return path

    def _words(self, args):
        objects = [arg for arg in args if isinstance(arg, dict)]
        words = [str(arg) for arg in args if not isinstance(arg, dict)]
        waits = words[:1] in (["apply"], ["rollback"]) and {"--wait", "--atomic", "--test"} & set(words)
        words += ["--stable-for=0"] if waits and not any("--stable-for" in each for each in words) else []
        return [*words, "-f", str(self.write(*objects))] if objects else words

    def __call__(self, *args, code=0):
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            ran = Ran(cli.run(self._words(args)), out.getvalue(), err.getvalue())
        assert code is None or ran.code == code, f"exit {ran.code}\n{ran.err}\n{ran.out[:3000]}"
        return ran

    def apply(self, *args, code=0):
        return self("apply", "-o", "json", *args, code=code)

    def diff(self, *args, code=1):
        return self("diff", "-o", "json", *args, code=code)

    def history(self, *args):
        return self("history", "-o", "json", *args).json["revisions"]

    def delete(self, *args, code=0):
        return self("delete", "-o", "json", *args, code=code)

    def start(self, *args, lease=None, **options):
        """With `lease`, the set's lock lapses after that many seconds."""
        hurried = f"from kapplyx import cli; from kapplyx.release.sets import lock; lock.LEASE = {lease}; cli.main()"
        program = [sys.executable, "-c", hurried] if lease else [PROGRAM]
        self.started.append(Process([*program, *self._words(args)], **options))
        return self.started[-1]
