"""The functions behind `import kapplyx`. They take few arguments, because each is promised for good."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence

from kapplyx import query
from kapplyx.cluster import client
from kapplyx.core.errors import InputError, Problem, Source
from kapplyx.core.events import ignore
from kapplyx.core.model import Body, Manifest, Result, WatchEvent
from kapplyx.core.options import Hooks, Options
from kapplyx.core.paths import patterns
from kapplyx.manifests import checks, loading
from kapplyx.manifests.sources import Input
from kapplyx.query import Predicates
from kapplyx.release import run
from kapplyx.selectors import Selector


class Cluster:
    """What `connect` returns. Threads may share it, and `with` closes its connections."""

    def __init__(self, inner: client.Cluster) -> None:
        self._inner = inner
        self.context = inner.context
        self.server = inner.server
        self.namespace = inner.namespace

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self._inner.close()


def connect(
    kubeconfig: str | os.PathLike[str] | None = None,
    context: str | None = None,
    *,
    as_user: str | None = None,
    as_groups: Sequence[str] = (),
) -> Cluster:
    """Choose a cluster as kubectl would. Raises ClusterError if there is none; sends no request."""
    path = os.fspath(kubeconfig) if kubeconfig else None
    return Cluster(client.connect(path, context, as_user=as_user, as_groups=as_groups))


def load_manifests(
    *paths: str | os.PathLike[str], recursive: bool = False, namespace: str | None = None, exclude: Iterable[str] = ()
) -> list[Manifest]:
    """Read files and folders as `-f`, `-R`, `-n` and `--exclude` do. Raises InputError with every problem."""
    globs = (exclude,) if isinstance(exclude, str) else tuple(exclude)
    files = tuple(os.fspath(path) for path in paths)
    given = Input(files=files, recursive=recursive, exclude=globs, namespace=namespace)
    return loading.load(given, lambda problem: warnings.warn(str(problem), stacklevel=2))


def create_or_replace(
    cluster: Cluster,
    manifest: Manifest | Body,
    *,
    dry_run: bool = False,
    exact: bool = False,
    keep: Iterable[str] = (),
) -> Result:
    """Apply one object. If the server refuses it, the result says so; nothing is raised."""
    if not isinstance(manifest, Manifest):
        if found := checks.findings(manifest):
            raise InputError([Problem(message) for _, message in found])
        body, blanks = checks.with_blanks_filled(manifest)
        for _, message in blanks:
            warnings.warn(message, stacklevel=2)
        manifest = Manifest(body, Source("<object>"))
    options = Options(dry_run=dry_run, exact=exact, keep=patterns(*keep), details=True, hooks=Hooks.ORDINARY)
    (result,) = run.apply(cluster._inner, [manifest], options, ignore).results
    return result


def watch(
    cluster: Cluster,
    kind: str,
    *,
    namespace: str | None = None,
    all_namespaces: bool = False,
    selector: Selector | None = None,
) -> Iterator[WatchEvent]:
    """An `added` event for each object, then every change. It ends only by raising. Secrets are not masked."""
    where = "" if all_namespaces else namespace or cluster.namespace
    chosen = query.Query(kinds=(kind,), namespace=where, selector=selector or Selector())
    return query.watch(cluster._inner, chosen, Predicates(), ignore)
