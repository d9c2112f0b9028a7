"""Run the user's own Helm to fetch and render a chart. It keeps its releases in memory, and so writes nothing."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from kapplyx.core import programs
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import Cancelled, InputError, Problem, Source
from kapplyx.core.model import Body
from kapplyx.core.paths import dig
from kapplyx.core.pool import Background
from kapplyx.manifests import chart_files
from kapplyx.manifests.chart import Chart
from kapplyx.manifests.reading import read_whole, source_of
from kapplyx.manifests.values import Value
from kapplyx.rules.masking.chart_values import passwords_given
from kapplyx.rules.masking.redact import Masker
from kapplyx.rules.unchecked import mapping, mappings, text

_REDIRECTS = ("HELM_KUBE", "HELM_NAMESPACE", "HELM_DEBUG", "HELM_DRIVER", "KUBERNETES_SERVICE_")
_CRD_FILE = re.compile(r"^# Source: (.+)\nkapplyx-crds: (\d+)$", re.MULTILINE)


class Release(NamedTuple):
    """What a chart is told of its release."""

    name: str
    namespace: str
    is_upgrade: bool
    revision: int
    """Helm tells every install that it is revision 1."""


class Render(NamedTuple):
    """A release, as Helm prints it and as it stores it."""

    text: bytes
    """The objects and the hooks."""
    notes: str
    values: Body
    """Those that the user gave, merged."""
    chart: Body

    @classmethod
    def of(cls, release: Body) -> "Render":
        hooks = (
            f"---\n# Source: {text(each, 'path')}\n{text(each, 'manifest')}\n" for each in mappings(release, "hooks")
        )
        whole = "".join([text(release, "manifest"), "\n" * (text(release, "manifest")[-1:] not in "\n"), *hooks])
        return cls(
            whole.encode(errors="replace"),
            text(release, "info", "notes"),
            mapping(release, "config"),
            mapping(release, "chart"),
        )

    @property
    def name_and_version(self) -> str:
        return f"{dig(self.chart, 'metadata', 'name')} {dig(self.chart, 'metadata', 'version')}"


class Fetched(NamedTuple):
    chart: Path | bytes
    """A folder, or an archive's content."""
    files: chart_files.Files


class Helm:
    def __init__(self, chart: Chart) -> None:
        if not shutil.which("helm"):
            raise InputError("--chart needs helm on PATH, in version 3.17 or later")
        self.chart = chart
        given = [f"={chart.reference}", *chart.arguments, *(f"{each.flag}={each.text}" for each in chart.values)]
        self.passwords = passwords_given(given, chart.content)

    def fetch(self, deadline: Deadline) -> Fetched:
        """Get the chart once, so that all renders of a run are of the same one."""
        chart, where = self.chart, Path(self.chart.reference)
        is_path = chart.reference.startswith(".") or where.is_absolute() or os.path.exists(where)  # noqa: PTH110
        found: Path | bytes
        if not is_path or any(each.startswith("--repo=") for each in chart.arguments):
            with tempfile.TemporaryDirectory() as folder:
                self._helm(["pull", *chart.location, f"--destination={folder}", "--", chart.reference], deadline)
                found = next(Path(folder).glob("*.tgz")).read_bytes()
        else:
            if "--verify" in chart.arguments:
                self._helm(["show", "chart", *chart.location, "--", chart.reference], deadline)
            if "--dependency-update" in chart.arguments and where.is_dir():
                self._fetch_dependencies(deadline)
            found = where.absolute() if where.is_dir() else read_whole(chart.reference, chart_files.MAX_BYTES)
        return Fetched(found, chart_files.read(found, Source(chart.source)))

    def crds(self, fetched: Fetched, deadline: Deadline) -> list[tuple[str, bytes]]:
        """The name and the content of each file in the `crds/` of the chart and of each subchart that is on."""
        if self.chart.skip_crds or not (contents := chart_files.crds_in(fetched.files)):
            return []
        with tempfile.TemporaryDirectory() as folder:
            for path, content in chart_files.skeleton(fetched.files).items():
                Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, path).write_bytes(content)
            arguments = ["template", "--include-crds", "--", "crds", folder]
            printed = self._helm(arguments, deadline, {"KUBECONFIG": os.devnull}, self.chart.values)
        return [(name, contents[int(number)]) for name, number in _CRD_FILE.findall(printed.decode(errors="replace"))]

    def render(self, fetched: Fetched, release: Release, kubeconfig: Body, deadline: Deadline) -> Render:
        """Raises InputError with Helm's own message.

        `helm template` would give neither the notes nor the revision, and Helm 4's fails on a kind that is not served.
        """
        before = {"name": release.name, "namespace": release.namespace, "version": release.revision - 1}
        before |= {"info": {"status": "deployed"}, "chart": {"metadata": {}}}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "releases").write_text(json.dumps([before] * release.is_upgrade), encoding="utf-8")
            Path(folder, "kubeconfig").write_text(json.dumps(kubeconfig), encoding="utf-8")
            if isinstance(chart := fetched.chart, bytes):
                Path(folder, "chart.tgz").write_bytes(chart)
                chart = Path(folder, "chart.tgz")
            arguments = [
                "upgrade",
                "--install",
                "--dry-run=server",
                "--output=json",
                f"--namespace={release.namespace}",
            ]
            arguments += {"--skip-schema-validation"}.intersection(self.chart.arguments)
            # Helm splits the name of the releases' file at each colon, so it cannot start with a drive.
            variables = {"HELM_DRIVER": "memory", "HELM_MEMORY_DRIVER_DATA": "releases"}
            variables |= {"KUBECONFIG": str(Path(folder, "kubeconfig")), "KUBECACHEDIR": folder}
            printed = self._helm(
                [*arguments, "--", release.name, str(chart)], deadline, variables, self.chart.values, folder
            )
        try:  # what Helm says of itself comes before
            render = Render.of(json.loads(printed.rstrip().rpartition(b"\n")[2]))
        except ValueError:
            raise InputError([Problem("helm printed no release", Source(self.chart.source))]) from None
        return render._replace(text=self._post_rendered(render.text, deadline)) if self.chart.post_renderer else render

    def _fetch_dependencies(self, deadline: Deadline) -> None:
        """As Helm does on an install, only if one is missing."""
        listed = self._helm(["dependency", "list", "--", self.chart.reference], deadline)
        if re.search(rb"\smissing\s*$", listed, re.MULTILINE):
            settings = [
                each
                for each in self.chart.location
                if not each.startswith(("--repo=", "--version=", "--devel", "--pass-"))
            ]
            self._helm(["dependency", "update", *settings, "--", self.chart.reference], deadline)

    def _post_rendered(self, render: bytes, deadline: Deadline) -> bytes:
        program = self.chart.post_renderer or ""
        with _pipe(render) as stdin:
            ran = _run([program], dict(os.environ), deadline, stdin=stdin)
        if ran.returncode or not ran.stdout.strip():
            # It may quote the render, whose Secrets cannot be masked before it has been read.
            outcome = f"failed with exit code {ran.returncode}" if ran.returncode else "printed nothing"
            first_line = ran.stderr.decode(errors="replace").strip().partition("\n")[0].partition("{")[0]
            raise self._error(f"the post-renderer {program} {outcome}{': ' * bool(first_line)}{first_line}")
        return ran.stdout

    def _helm(
        self,
        arguments: Sequence[str],
        deadline: Deadline,
        variables: Mapping[str, str] | None = None,
        values: Sequence[Value] = (),
        folder: str | None = None,
    ) -> bytes:
        kept = {name: value for name, value in os.environ.items() if not name.startswith(_REDIRECTS)}
        with programs.free_core(deadline), _StandIns() as files:
            command = ["helm", arguments[0], *(each.argument(files.add) for each in values), *arguments[1:]]
            ran = _run(command, kept | dict(variables or {}), deadline, pass_fds=files.pipes, folder=folder)
        if not ran.returncode:
            return ran.stdout
        said = files.with_real_names(ran.stderr.decode(errors="replace").strip())
        said = said[max(said.find("Error: "), 0) :].replace("UPGRADE FAILED: ", "", 1)
        raise self._error(f"helm failed: {said or f'exit code {ran.returncode}'}")

    def _error(self, message: str) -> InputError:
        return InputError([Problem(Masker(passwords=self.passwords).long_values(message), Source(self.chart.source))])


def _run(
    command: Sequence[str],
    environment: Mapping[str, str],
    deadline: Deadline,
    *,
    stdin: int = subprocess.DEVNULL,
    pass_fds: Sequence[int] = (),
    folder: str | None = None,
) -> "subprocess.CompletedProcess[bytes]":
    program = str(Path(shutil.which(command[0]) or command[0]).absolute()) if folder else command[0]
    try:
        return programs.run(
            [program, *command[1:]],
            environment,
            deadline,
            stdin=stdin,
            stderr=subprocess.PIPE,
            pass_fds=pass_fds,
            folder=folder,
        )
    except Cancelled as error:
        raise Cancelled(f"{error} while {command[0]} was running; nothing was written") from None
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None


class _StandIns(ExitStack):
    """The files that one run of Helm reads in place of the user's. They are pipes, so that no value is put on disk."""

    def __init__(self) -> None:
        super().__init__()
        self.pipes: list[int] = []
        self._real_names: dict[str, str] = {}

    def add(self, name: str, content: bytes) -> str:
        """Return the name under which Helm finds this content."""
        if sys.platform == "win32":  # where a program inherits no pipe
            path = str(Path(self.enter_context(tempfile.TemporaryDirectory()), "values"))
            Path(path).write_bytes(content)
        else:
            self.pipes.append(self.enter_context(_pipe(content)))
            path = f"/dev/fd/{self.pipes[-1]}"
        self._real_names[path] = source_of(name).file
        return path

    def with_real_names(self, message: str) -> str:
        if not self._real_names:
            return message
        paths = "|".join(map(re.escape, self._real_names))
        return re.sub(rf"(?:{paths})\b", lambda found: self._real_names[found[0]], message)


@contextmanager
def _pipe(data: bytes) -> Iterator[int]:
    reading, writing = os.pipe()

    def feed() -> None:
        with suppress(OSError), os.fdopen(writing, "wb") as file:
            file.write(data)

    Background(feed)
    try:
        yield reading
    finally:
        os.close(reading)
