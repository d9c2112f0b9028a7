"""From sources to checked manifests, or to a list of everything that is wrong."""

from collections.abc import Callable, Iterator
from typing import Any

from kapplyx.core.errors import InputError, Problem
from kapplyx.core.model import Manifest, Path
from kapplyx.core.paths import with_value
from kapplyx.manifests import checks
from kapplyx.manifests.sources import EXTENSIONS, Input, contents
from kapplyx.rules import kinds
from kapplyx.yamlio.documents import Document, Reader

MAX_PROBLEMS = 1000


def load(given: Input, warn: Callable[[Problem], None]) -> list[Manifest]:
    """Raises InputError with every problem that it finds."""
    problems: list[Problem] = []

    def fail(problem: Problem) -> None:
        problems.append(problem)
        if len(problems) >= MAX_PROBLEMS:
            raise InputError([*problems, Problem(f"stopped after {MAX_PROBLEMS} problems")])

    reader = Reader(fail, warn)
    manifests: list[Manifest] = []
    for name, data in contents(given, lambda: reader.budget.bytes, fail):
        for document in reader.read(data, name):
            manifests += _manifests(document, given, fail, warn)
        if reader.exhausted:
            break
    manifests = checks.distinct(((manifest.ref, manifest) for manifest in manifests), fail, warn)
    if problems:
        raise InputError(problems)
    chosen = [each for each in manifests if given.selector.matches(each.body["metadata"].get("labels"))]
    if not chosen and not given.allow_empty:
        cause = (
            f"none of the {len(manifests)} objects matches the selector {given.selector}"
            if manifests
            else f"the input holds no objects (in a folder, {', '.join(EXTENSIONS)} are read; -R reads subfolders)"
        )
        raise InputError(f"{cause}; pass --allow-empty if that is intended")
    return chosen


def _manifests(
    document: Document, given: Input, fail: Callable[[Problem], None], warn: Callable[[Problem], None]
) -> Iterator[Manifest]:
    for path, body in _objects(document.value, ()):
        found = checks.findings(body)
        own = None if found else body["metadata"].get("namespace")
        # Charts often give a cluster-scoped object a namespace. It means nothing, so it cannot contradict -n.
        if own and given.namespace not in (None, own) and not kinds.of(body).cluster_scoped:
            message = (
                f"namespace {own!r} contradicts -n {given.namespace}; "
                "use --default-namespace to fill in only the blanks"
            )
            found.append((("metadata", "namespace"), message))
        for field, message in found:
            fail(Problem(message, document.source_of((*path, *field))))
        if not found:
            body, blanks = checks.with_blanks_filled(body)
            for field, message in blanks:
                warn(Problem(message, document.source_of((*path, *field))))
            if not own and (namespace := given.namespace or given.default_namespace):
                body = with_value(body, ("metadata", "namespace"), namespace)
            yield Manifest(body, document.source_of(path))


def _objects(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if not kinds.is_list(value):
        yield path, value
        return
    kind = value["kind"]
    for index, item in enumerate(value.get("items") or []):
        if kind != "List" and isinstance(item, dict):
            item = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List"), **item}
        yield from _objects(item, (*path, "items", index))
