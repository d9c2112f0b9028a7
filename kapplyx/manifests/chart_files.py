"""The files of a chart and of its subcharts, read from a folder or an archive. Only Helm makes sense of them."""

import io
import os
import re
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from kapplyx.core.errors import InputError, Problem, Source

Files = Mapping[str, bytes]
"""By their paths inside the chart. A packed subchart is a folder like any other."""

MAX_BYTES = 256 * 2**20
_FOLDERS = ("templates", "crds", "charts")
_DEFINING = ("Chart.yaml", "requirements.yaml", "values.yaml", ".helmignore")
_IN_A_CHART = "(?:charts/[^/]+/)*"
_CRD_FILE = re.compile(rf"{_IN_A_CHART}crds/.*\.(?:ya?ml|json)", re.IGNORECASE)
_DEFINING_FILE = re.compile(_IN_A_CHART + f"(?:{'|'.join(map(re.escape, _DEFINING))})")
_REVISION = re.compile(rb"\.Revision\b")


def read(chart: Path | bytes, source: Source) -> Files:
    """Read a folder, or the bytes of an archive. Of a folder, the other files of the chart itself are left out."""
    files: dict[str, bytes] = {}
    size = 0
    try:
        for path, content in _unpacked(_in_archive(chart) if isinstance(chart, bytes) else _in_folder(chart)):
            files[path], size = content, size + len(content)
            if size > MAX_BYTES:
                raise InputError([Problem(f"it is larger than {MAX_BYTES >> 20} MB", source)])
    except (OSError, EOFError, tarfile.TarError, zlib.error, RecursionError) as error:
        raise InputError([Problem(f"cannot read it as a chart: {error}", source)]) from None
    return files


def crds_in(files: Files) -> list[bytes]:
    return [content for path, content in files.items() if _CRD_FILE.fullmatch(path)]


def skeleton(files: Files) -> dict[str, bytes]:
    """A chart that has no templates, and in place of each file of `crds/` its place in `crds_in`.

    Helm tells from this in a moment which subcharts the values turn on, and in what order their CRDs come.
    """
    crds = (path for path in files if _CRD_FILE.fullmatch(path))
    return {path: b"kapplyx-crds: %d" % number for number, path in enumerate(crds)} | {
        path: re.sub(rb"(?m)^kubeVersion:.*", b"", content) if path.endswith("Chart.yaml") else content
        for path, content in files.items()
        if _DEFINING_FILE.fullmatch(path)
    }


def uses_revision(files: Files) -> bool:
    """Whether an object may depend on `.Release.Revision`."""
    return any(_REVISION.search(text) for path, text in files.items() if not path.endswith(("NOTES.txt", ".md")))


def _in_folder(chart: Path) -> Iterator[tuple[str, bytes]]:
    walked = (
        Path(top, name)
        for each in _FOLDERS
        for top, _, names in os.walk(chart / each, followlinks=True)
        for name in names
    )
    for file in sorted(each for each in (*(chart / name for name in _DEFINING), *walked) if each.is_file()):
        with file.open("rb") as opened:
            yield file.relative_to(chart).as_posix(), opened.read(MAX_BYTES + 1)


def _in_archive(data: bytes) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:gz") as archive:
        for member in archive:
            _, *path = PurePosixPath(member.name.replace("\\", "/")).parts or ("",)
            if path and ".." not in path and member.isfile() and (opened := archive.extractfile(member)):
                yield "/".join(path), opened.read(MAX_BYTES + 1)


def _unpacked(files: Iterator[tuple[str, bytes]]) -> Iterator[tuple[str, bytes]]:
    for path, content in files:
        if re.fullmatch(rf"{_IN_A_CHART}charts/[^/._][^/]*\.tgz", path):
            yield from ((f"{path[:-4]}/{inner}", each) for inner, each in _unpacked(_in_archive(content)))
        else:
            yield path, content
