"""Load files or in-memory objects as checked manifests, or raise an error that lists every problem."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import PurePath
from typing import Any, NamedTuple

from kapplyx.core.errors import InputError, Problem, Source
from kapplyx.core.model import Manifest, Path, Ref
from kapplyx.core.paths import with_value
from kapplyx.manifests import checks
from kapplyx.manifests.sources import EXTENSIONS, PROJECT_FILE, Input, contents
from kapplyx.rules import annotations, kinds
from kapplyx.rules.ordering.hooks import HELM
from kapplyx.rules.unchecked import mapping
from kapplyx.yamlio.documents import Document, Reader

MAX_PROBLEMS = 1000
LOCAL_CONFIG = "config.kubernetes.io/local-config"
_BLANK = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"  # white space and byte order marks, in UTF-8 or UTF-16


class Loaded(NamedTuple):
    manifests: list[Manifest]
    occupied: set[str]
    """The sources that hold any object, even if only one that is local configuration, a copy, or not selected."""
    blank: set[str]
    """The sources that hold nothing at all, as a failed `>` leaves a file."""


def load(given: Input, warn: Callable[[Problem], None]) -> list[Manifest]:
    """Read and check all input. Raises InputError with every problem that it finds."""
    return load_sources(given, warn).manifests


def load_sources(given: Input, warn: Callable[[Problem], None], rendered: Sequence[tuple[str, bytes]] = ()) -> Loaded:
    """Read and check all input, and say which sources held any. `rendered` has the names and texts of further ones."""
    problems: list[Problem] = []

    def fail(problem: Problem) -> None:
        problems.append(problem)
        if len(problems) >= MAX_PROBLEMS:
            raise InputError([*problems, Problem(f"stopped after {MAX_PROBLEMS} problems")])

    reader = Reader(fail, warn)
    manifests: list[Manifest] = []
    occupied: set[str] = set()
    blank: set[str] = set()
    for name, data in chain(contents(given, lambda: reader.budget.bytes, fail), rendered):
        blank |= set() if data.strip(_BLANK) else {name}
        for document in reader.read(data, name):
            if not (_is_helm_preamble(document.value) or _is_project(document, given)) and (
                objects := list(_objects(document.value, ()))
            ):
                occupied.add(name)
                manifests += _manifests(document, objects, given, fail, warn)
        if reader.exhausted:
            break
    manifests = _told_apart(checks.distinct(((manifest.ref, manifest) for manifest in manifests), fail, warn))
    if problems:
        raise InputError(problems)
    chosen = [each for each in manifests if given.selector.matches(each.body["metadata"].get("labels"))]
    if not chosen and not given.allow_empty:
        raise InputError(f"{_why_empty(given, manifests, occupied)}; pass --allow-empty if that is intended")
    return Loaded(chosen, occupied, blank)


def objects_named_in(given: Input) -> dict[Ref, Source]:
    """Which objects some files hold, as far as they can be understood. What is wrong with them does not matter."""
    reader = Reader(lambda _: None, lambda _: None)
    sources = contents(given, lambda: reader.budget.bytes, lambda _: None)
    return {
        Ref.of(body): document.source_of(path)
        for name, data in sources
        for document in reader.read(data, name)
        for path, body in _objects(document.value, ())
        if not checks.findings(body)
    }


def load_objects(
    objects: Sequence[tuple[Any, Source]], given: Input, warn: Callable[[Problem], None]
) -> list[Manifest]:
    """Check objects that are already in memory, as `load_sources` checks those of files."""
    problems: list[Problem] = []
    manifests: list[Manifest] = []
    for value, source in objects:
        manifests += _manifests(Document(value, source), list(_objects(value, ())), given, problems.append, warn)
    manifests = checks.distinct(((manifest.ref, manifest) for manifest in manifests), problems.append, warn)
    if problems:
        raise InputError(problems)
    if not manifests and not given.allow_empty:
        raise InputError("there are no objects; pass allow_empty=True if that is intended")
    return manifests


def _told_apart(manifests: list[Manifest]) -> list[Manifest]:
    """The manifests, each with a source of its own."""
    seen: dict[Source, int] = {}
    found = []
    for each in manifests:
        place = seen[each.source] = seen.get(each.source, -1) + 1
        found.append(replace(each, source=each.source._replace(place=place)) if place else each)
    return found


def _is_local_config(document: Any) -> bool:
    """Return whether an object is annotated as local config. As in kustomize, any value but "false" counts."""
    return mapping(document, "metadata", "annotations").get(LOCAL_CONFIG, "false") not in ("false", False)


def _is_helm_preamble(value: Any) -> bool:
    """Some releases of Helm say on stdout which OCI chart they have pulled."""
    return isinstance(value, dict) and "Pulled" in value and value.keys() <= {"Pulled", "Digest"}


def _is_project(document: Document, given: Input) -> bool:
    """A folder may hold the project file. A manifest that only has its name is read, or a prune would delete it."""
    is_named_so = PurePath(document.source.file).name == PROJECT_FILE and _is_from_a_folder(document, given)
    return is_named_so and isinstance(document.value, dict) and not document.value.keys() & {"apiVersion", "kind"}


def _why_empty(given: Input, manifests: list[Manifest], occupied: set[str]) -> str:
    if manifests:
        return f"none of the {len(manifests)} objects matches the selector {given.selector}"
    if occupied:
        return f"every object of the input is annotated {LOCAL_CONFIG}, and so left out"
    less = ", less what --exclude matches" if given.exclude else ""
    return f"the input holds no objects (in a folder, {', '.join(EXTENSIONS)} are read{less}; -R reads subfolders)"


def _manifests(
    document: Document,
    objects: list[tuple[Path, Any]],
    given: Input,
    fail: Callable[[Problem], None],
    warn: Callable[[Problem], None],
) -> Iterator[Manifest]:
    for path, body in objects:
        if _is_local_config(body):
            continue
        found = checks.findings(body)
        own = None if found else body["metadata"].get("namespace")
        doubts: list[annotations.Finding] = []
        if not found:
            found, doubts = annotations.findings(body)
        # Charts often give a cluster-scoped object a namespace. It means nothing, so it cannot contradict -n.
        if own and given.namespace not in (None, own) and not kinds.of(body).cluster_scoped:
            message = (
                f"namespace {own!r} contradicts -n {given.namespace}; "
                "use --default-namespace to fill in only the blanks"
            )
            found.append((("metadata", "namespace"), message))
        for field, message in found:
            if message in (checks.NOT_AN_OBJECT, checks.ENCRYPTED) and _is_from_a_folder(document, given):
                message += f" (or leave it out with --exclude {shlex.quote(document.source.file)})"
            elif message == checks.NOT_AN_OBJECT and given.is_beside_chart and given.files:
                message += "; a chart's values are given with --values, since -f is for objects"
            message += f" (from {document.template})" if document.template else ""
            fail(Problem(message, document.source_of((*path, *field))))
        if not found:
            body, blanks = checks.with_blanks_filled(body)
            for field, message in (*blanks, *doubts):
                warn(Problem(message, document.source_of((*path, *field))))
            if not own and (namespace := given.namespace or given.default_namespace):
                body = with_value(body, ("metadata", "namespace"), namespace)
            yield Manifest(body, document.source_of(path), template=document.template)


def _is_from_a_folder(document: Document, given: Input) -> bool:
    return document.source.file not in given.files and not document.source.file.startswith("<")


def _objects(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if not kinds.is_list(value) or checks.encrypted_at(value):
        yield path, value
        return
    kind = value["kind"]
    hook = {key: text for key, text in mapping(value, "metadata", "annotations").items() if key.startswith(HELM)}
    for index, item in enumerate(value.get("items") or []):
        if kind != "List" and isinstance(item, dict):
            item = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List"), **item}
        if hook and mapping(item, "metadata") and isinstance(item["metadata"].get("annotations") or {}, dict):
            item = with_value(item, ("metadata", "annotations"), mapping(item, "metadata", "annotations") | hook)
        yield from _objects(item, (*path, "items", index))
