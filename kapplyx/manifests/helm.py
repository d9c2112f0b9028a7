"""Run the user's own Helm to render a chart, against exactly our cluster and as our user. It only ever reads."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from kapplyx.cluster.client import Cluster
from kapplyx.core import programs
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import Cancelled, InputError, Problem, Source
from kapplyx.core.model import Body, Manifest
from kapplyx.core.paths import dig, without
from kapplyx.core.pool import Background
from kapplyx.manifests.chart import Chart
from kapplyx.manifests.reading import source_of
from kapplyx.manifests.values import Value
from kapplyx.rules.masking.chart_values import passwords_given
from kapplyx.rules.masking.redact import Masker
from kapplyx.yamlio.documents import Reader

_REDIRECTS = ("HELM_KUBE", "HELM_NAMESPACE", "HELM_DEBUG")
_FORBIDDEN = re.compile(r"is forbidden: User ")
# Helm 4 looks each rendered object up, and fails if its CRD is yet to be installed or the user may not read it.
_OBJECTS_LOOKED_UP = re.compile(r"unable to build kubernetes objects|unable to continue with install")
_OUR_FILTERS = ("--no-hooks", "--skip-tests")

# A post-renderer gets the render before that. Ours packs it into a hook, which Helm prints without looking it up.
_PLUGIN = "kapplyx-pack"
_PACK = """import base64, sys, zlib
packed = base64.b64encode(zlib.compress(sys.stdin.buffer.read(), 1)).decode()
print("kind: ConfigMap\\nmetadata: {name: packed, annotations: {helm.sh/hook: test}}\\nkapplyx-packed: " + packed)
"""
_PACKED = re.compile(rb"^kind: ConfigMap\nmetadata: \{name: packed,.*\nkapplyx-packed: (\S+)$", re.MULTILINE)
TEMPLATE_ANNOTATION = "postrenderer.helm.sh/postrender-filename"
"""In what a post-renderer gets, this stands in place of the `# Source:` comment."""
_TEMPLATE = re.compile(re.escape(TEMPLATE_ANNOTATION).encode() + rb"[\"']?: [\"']?([^\"',}\s]+)")


class LookupForbidden(InputError):
    pass


class Release(NamedTuple):
    """What a chart is told of its release and of the cluster."""

    name: str
    namespace: str
    is_upgrade: bool
    kube_version: str
    api_versions: Sequence[str]
    """Each is one argument: an apiVersion and its kinds."""


class Helm:
    def __init__(self, chart: Chart, as_user: str | None, as_groups: Sequence[str]) -> None:
        if not shutil.which("helm"):
            raise InputError("--chart needs helm on PATH, in version 3.17 or later")
        self.chart = chart
        self._identity = [f"--kube-as-user={as_user}"] if as_user else []
        self._identity += [f"--kube-as-group={group}" for group in as_groups]
        given = [f"={chart.reference}", *chart.arguments, *(f"{each.flag}={each.text}" for each in chart.values)]
        self.passwords = passwords_given(given, chart.content)

    def render(self, cluster: Cluster, release: Release, *, lookups: bool) -> bytes:
        """Raises InputError with Helm's own message. It prints every hook, whatever the flags say."""
        access = cluster.access
        arguments = [
            *("template", "--include-crds", "--take-ownership", "--disable-openapi-validation"),
            f"--dry-run={'server' if lookups else 'client'}",
            *["--is-upgrade"] * release.is_upgrade,
            f"--namespace={release.namespace}",
            *([f"--kube-context={access.context}"] if access.files else []),
            *self._identity,
            f"--kube-version={release.kube_version}",
            *(f"--api-versions={each}" for each in release.api_versions),
            *(each for each in self.chart.arguments if each not in _OUR_FILTERS),
        ]
        names = ["--", release.name, self.chart.reference]
        variables = {"KUBECONFIG": os.pathsep.join(access.files) or os.devnull}
        try:
            return self._run([*arguments, *names], variables, cluster.deadline, self.chart.values)
        except InputError as error:
            if not _OBJECTS_LOOKED_UP.search(str(error)):
                raise
        with self._plugin(cluster.deadline) as folders:
            variables |= {"HELM_PLUGINS": folders, "HELM_NO_PLUGINS": ""}
            arguments.append(f"--post-renderer={_PLUGIN}")
            printed = self._run([*arguments, *names], variables, cluster.deadline, self.chart.values)
        return _PACKED.sub(lambda found: _unpacked(found[1]), printed)

    def values(self) -> tuple[str, ...]:
        """The values that the user gives, with the content of each file in place of its name."""
        given: list[str] = []
        for flag, text, files in self.chart.values:
            given += [each.hex() for each in files.values()] if flag == "--values" and files else [f"{flag}={text}"]
        return tuple(given)

    def describe(self, deadline: Deadline) -> str:
        """The chart's name and version, or nothing if Helm will not say."""
        with suppress(InputError, OSError, StopIteration):
            if (file := Path(self.chart.reference, "Chart.yaml")).is_file():
                text = file.read_bytes()
            else:
                text = self._run(["show", "chart", *self.chart.location, "--", self.chart.reference], {}, deadline)
            about = next(Reader(lambda _: None, lambda _: None).read(text, "")).value
            return f"{dig(about, 'name')} {dig(about, 'version')}"
        return ""

    def _run(
        self, arguments: Sequence[str], variables: Mapping[str, str], deadline: Deadline, values: Sequence[Value] = ()
    ) -> bytes:
        kept = {name: value for name, value in os.environ.items() if not name.startswith(_REDIRECTS)}
        with _StandIns() as files:
            try:
                command = ["helm", arguments[0], *(each.argument(files.add) for each in values), *arguments[1:]]
                ran = programs.run(
                    command, kept | dict(variables), deadline, stderr=subprocess.PIPE, pass_fds=files.pipes
                )
            except Cancelled as error:
                raise Cancelled(f"{error} while helm was running; nothing was written") from None
            except OSError as error:
                raise InputError(f"cannot run helm: {error.strerror}") from None
        if not ran.returncode:
            return ran.stdout
        said = files.with_real_names(ran.stderr.decode(errors="replace").strip())
        said = said[max(said.find("Error: "), 0) :] or f"exit code {ran.returncode}"
        said += "\n--chart needs Helm 3.17 or later" if "unknown flag: --take-ownership" in said else ""
        problem = Problem(
            f"helm failed: {Masker(passwords=self.passwords).long_values(said)}", Source(self.chart.source)
        )
        raise (LookupForbidden if _FORBIDDEN.search(said) else InputError)([problem])

    @contextmanager
    def _plugin(self, deadline: Deadline) -> Iterator[str]:
        """Yield the folders of our plugin and of the user's own, which may be what fetches the chart."""
        theirs = os.fsdecode(self._run(["env", "HELM_PLUGINS"], {}, deadline)).strip()
        command = {"command": sys.executable, "args": ["-I", "-S", "-c", _PACK]}
        about = {"apiVersion": "v1", "type": "postrenderer/v1", "name": _PLUGIN, "version": "1.0.0"}
        about |= {"runtime": "subprocess"}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, _PLUGIN).mkdir()
            text = json.dumps({**about, "runtimeConfig": {"platformCommand": [command]}})
            Path(folder, _PLUGIN, "plugin.yaml").write_text(text, encoding="utf-8")
            yield os.pathsep.join([folder, theirs])


def _unpacked(packed: bytes) -> bytes:
    """The render, with Helm's usual comments."""
    documents = zlib.decompress(base64.b64decode(packed)).split(b"\n---\n")
    named = ((_TEMPLATE.search(each), each) for each in documents)
    return b"".join(b"\n---\n" + (b"# Source: %b\n" % name[1] if name else b"") + each for name, each in named)


def as_without_post_renderer(manifest: Manifest, plain: Body | None) -> Manifest:
    """Helm cuts the last newline off a document for a post-renderer. `plain`, rendered without one, has it."""

    def mended(value: Any, other: Any) -> Any:
        if isinstance(value, dict) and isinstance(other, dict) and value:
            last = next(reversed(value))
            return {**value, last: mended(value[last], other.get(last))}
        if isinstance(value, list) and isinstance(other, list) and value and other:
            return [*value[:-1], mended(value[-1], other[-1])]
        is_cut = isinstance(value, str) and isinstance(other, str) and other.endswith("\n") and not value.endswith("\n")
        return value + "\n" if is_cut else value

    return replace(
        manifest, body=mended(without(manifest.body, ("metadata", "annotations", TEMPLATE_ANNOTATION)), plain)
    )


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
