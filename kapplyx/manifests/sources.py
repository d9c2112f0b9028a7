"""Where input comes from: files, folders, stdin and kustomize, and which of their files are left out."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from kapplyx.core.errors import Problem, Source
from kapplyx.core.model import Manifest
from kapplyx.manifests.reading import read_at_most, source_of
from kapplyx.selectors import Selector

EXTENSIONS = (".yaml", ".yml", ".json")

PROJECT_FILE = "kapplyx.yaml"

SOURCE_PREFIX = "<chart "
"""How the name of a source starts if it is the render of `--chart`."""
_IN_CRDS = re.compile(r"[^/]+/(charts/[^/]+/)*crds/")

_NEVER_MANIFESTS = (
    "..*",  # a ConfigMap volume keeps second copies of its files under "..data" and "..TIMESTAMP"
    ".sops.yaml",
    ".sops.yml",
    "._*",  # the attributes that macOS stores beside a file in archives and on shares
    ".#*",  # Emacs's lock on a file that is being edited
)


class Input(NamedTuple):
    """The input to read. No object may contradict `namespace` (`-n`); `default_namespace` only fills in blanks."""

    files: tuple[str, ...] = ()
    recursive: bool = False
    exclude: tuple[str, ...] = ()
    kustomize: str | None = None
    selector: Selector = Selector()
    namespace: str | None = None
    default_namespace: str | None = None
    allow_empty: bool = False
    is_beside_chart: bool = False


def contents(given: Input, room: Callable[[], int], fail: Callable[[Problem], None]) -> Iterator[tuple[str, bytes]]:
    """Yield each source's name and bytes. Reading stops one byte past `room()`, the size that is still allowed."""
    for name in file_names(given, fail):
        try:
            yield source_of(name).file, read_at_most(name, room() + 1)
        except OSError as error:
            hint = "; pipe a URL in: curl -fsSL URL | kapplyx apply -f -" if "://" in name else ""
            fail(Problem(f"cannot read it: {error.strerror}{hint}", Source(name)))
    if given.kustomize and (built := _kustomize(given.kustomize, fail)) is not None:
        yield f"<kustomize {given.kustomize}>", built


def file_names(given: Input, fail: Callable[[Problem], None]) -> list[str]:
    names: list[str] = []
    for name in given.files:
        names += _folder(name, given, fail) if name != "-" and os.path.isdir(name) else [name]  # noqa: PTH112
    return list(dict.fromkeys(names))


def _folder(folder: str, given: Input, fail: Callable[[Problem], None]) -> Iterator[str]:
    try:
        entries = sorted(entry for entry in Path(folder).iterdir() if not is_excluded(entry, given.exclude))
    except OSError as error:
        fail(Problem(f"cannot read it: {error.strerror}", Source(folder)))
        return
    for entry in entries:
        if not entry.is_dir():
            if entry.suffix in EXTENSIONS:
                yield str(entry)
        elif given.recursive and not _is_skipped_link(entry):
            yield from _folder(str(entry), given, fail)


def is_excluded(entry: Path, globs: Iterable[str]) -> bool:
    """Return whether a file or subfolder of a folder is left out. A glob has to match the end of its path."""
    if any(fnmatchcase(entry.name, glob) for glob in _NEVER_MANIFESTS):
        return True
    return any(_ends_with(_parts(entry, glob), Path(glob).parts) for glob in globs if Path(glob).parts)


def _parts(entry: Path, glob: str) -> Sequence[str]:
    return Path(os.path.abspath(entry)).parts if Path(glob).is_absolute() else entry.parts  # noqa: PTH100


def _ends_with(names: Sequence[str], globs: Sequence[str]) -> bool:
    """Match globs to the end of a path. `**` is any number of folders, whereas `PurePath.match` takes it for one."""
    if not globs:
        return True
    if globs[-1] == "**":
        return any(_ends_with(names[:length], globs[:-1]) for length in range(len(names) + 1))
    return bool(names) and fnmatchcase(names[-1], globs[-1]) and _ends_with(names[:-1], globs[:-1])


def _is_skipped_link(folder: Path) -> bool:
    """Return whether a folder is a symlink to skip. kubectl skips all; we follow those of a ConfigMap volume."""
    return folder.is_symlink() and not str(folder.readlink()).startswith("..data/")


def _kustomize(folder: str, fail: Callable[[Problem], None]) -> bytes | None:
    command = ["kustomize", "build"] if shutil.which("kustomize") else ["kubectl", "kustomize"]
    if not shutil.which(command[0]):
        fail(Problem("-k needs kustomize or kubectl on PATH"))
        return None
    ran = subprocess.run([*command, "--", folder], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if ran.returncode:
        fail(Problem(f"{' '.join(command)} failed: {_kustomize_error(ran.stderr)}", Source(folder)))
        return None
    return ran.stdout


def _kustomize_error(stderr: bytes) -> str:
    """Return kustomize's first error line. The lines after it may dump a whole object, a Secret too."""
    lines = stderr.decode(errors="replace").strip().splitlines() or ["no message"]
    line = next((line for line in lines if line.lower().startswith("error")), lines[0])
    return line.partition("map[")[0].partition("{")[0].strip()


def is_from_crds(manifest: Manifest) -> bool:
    """Whether `--chart` took it from the `crds/` folder of the chart or of a subchart."""
    return manifest.source.file.startswith(SOURCE_PREFIX) and bool(_IN_CRDS.match(manifest.template or ""))
