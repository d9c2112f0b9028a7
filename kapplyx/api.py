"""The functions behind `import kapplyx`. docs/reference/python.md describes them."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from kapplyx import query
from kapplyx.cluster import client, discovery
from kapplyx.core.errors import InputError, Problem, Source
from kapplyx.core.events import Event, Warn, ignore
from kapplyx.core.model import Body, Manifest, Report, Result, WatchEvent
from kapplyx.core.options import Hooks, Mode, Options, Preflight
from kapplyx.core.paths import patterns
from kapplyx.core.text import texts
from kapplyx.manifests import checks, loading
from kapplyx.manifests.objects import as_body
from kapplyx.manifests.sources import Input
from kapplyx.query import Predicates, Query
from kapplyx.release import apply as release
from kapplyx.release.delete import delete_manifests, delete_set
from kapplyx.selectors import Selector


class Cluster:
    """A connection to a cluster, made by `connect`. Threads may share it, and `with` closes its connections."""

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
    api_client: Any = None,
) -> Cluster:
    """Choose a cluster as kubectl would. Raises ClusterError if there is none; sends no request."""
    if api_client is not None:
        if kubeconfig or context or as_user or as_groups:
            raise InputError("api_client brings its own cluster and user, so it takes no other argument")
        from kapplyx.cluster import borrowed  # it imports kubernetes

        return Cluster(borrowed.connect(api_client))
    path = os.fspath(kubeconfig) if kubeconfig else None
    return Cluster(client.connect(path, context, as_user=as_user, as_groups=texts(as_groups)))


def load_manifests(
    *paths: str | os.PathLike[str], recursive: bool = False, namespace: str | None = None, exclude: Iterable[str] = ()
) -> list[Manifest]:
    """Read files and folders as `-f`, `-R`, `-n` and `--exclude` do. Raises InputError with every problem."""
    globs = texts(exclude)
    files = tuple(os.fspath(path) for path in paths)
    given = Input(files=files, recursive=recursive, exclude=globs, namespace=namespace)
    return loading.load(given, lambda problem: warnings.warn(str(problem), stacklevel=2))


def create_or_replace(
    cluster: Cluster,
    manifest: Manifest | Body | Any,
    *,
    dry_run: bool = False,
    exact: bool = False,
    keep: Iterable[str] = (),
) -> Result:
    """Apply one object. If the server refuses it, the result says so; nothing is raised."""
    if not isinstance(manifest, Manifest):
        manifest = as_body(manifest, lambda: discovery.catalog(cluster._inner).resources)
        if found := checks.findings(manifest):
            raise InputError([Problem(message) for _, message in found])
        body, blanks = checks.with_blanks_filled(manifest)
        for _, message in blanks:
            warnings.warn(message, stacklevel=2)
        manifest = Manifest(body, Source("<object>"))
    options = Options(
        mode=Mode.of(dry_run=dry_run), exact=exact, keep=patterns(*texts(keep)), details=True, hooks=Hooks.ORDINARY
    )
    (result,) = release.apply(cluster._inner, [manifest], options, ignore).results
    return result


def apply(
    cluster: Cluster,
    manifests: Iterable[Manifest | Body | Any],
    *,
    namespace: str | None = None,
    set_name: str | None = None,
    prune: bool = False,
    max_prune: int | None = None,
    allow_empty: bool = False,
    wait: bool = False,
    atomic: bool = False,
    dry_run: bool = False,
    recreate: bool = False,
    exact: bool = False,
    keep: Iterable[str] = (),
    note: str | None = None,
    timeout: float | None = 300,
    stable_for: float | None = None,
    ignore: Iterable[str] = (),
    adopt: bool = False,
    allow_loss: Iterable[str] = (),
) -> Report:
    """Apply objects as `kapplyx apply` does. An object that fails is in the report; bad input raises InputError."""
    options = Options(
        set_name=set_name,
        set_namespace=namespace,
        prune=prune,
        max_prune=max_prune,
        wait=wait or atomic or stable_for is not None,
        stable_for=stable_for,
        atomic=atomic,
        mode=Mode.of(dry_run=dry_run),
        preflight=Preflight.WARN if dry_run or atomic else Preflight.OFF,
        recreate=recreate,
        exact=exact,
        keep=patterns(*texts(keep)),
        ignore=texts(ignore),
        adopt=adopt,
        allow_loss=texts(allow_loss),
        note=note,
        timeout=timeout,
        details=True,
    )
    return release.apply(cluster._inner, _checked(cluster, manifests, namespace, allow_empty), options, _to_warnings)


def diff(
    cluster: Cluster,
    manifests: Iterable[Manifest | Body | Any],
    *,
    namespace: str | None = None,
    set_name: str | None = None,
    prune: bool = False,
    allow_empty: bool = False,
    read_only: bool = False,
    recreate: bool = False,
    exact: bool = False,
    keep: Iterable[str] = (),
    timeout: float | None = 300,
    ignore: Iterable[str] = (),
    adopt: bool = False,
    allow_loss: Iterable[str] = (),
    allow_unread: bool = False,
) -> Report:
    """Report what `apply` would do, and write nothing."""
    options = Options(
        set_name=set_name,
        set_namespace=namespace,
        prune=prune,
        mode=Mode.of(dry_run=True, read_only=read_only),
        allow_unread=allow_unread,
        preflight=Preflight.WARN,
        recreate=recreate,
        exact=exact,
        keep=patterns(*texts(keep)),
        ignore=texts(ignore),
        adopt=adopt,
        allow_loss=texts(allow_loss),
        timeout=timeout,
        details=True,
    )
    return release.apply(cluster._inner, _checked(cluster, manifests, namespace, allow_empty), options, _to_warnings)


def delete(
    cluster: Cluster,
    manifests: Iterable[Manifest | Body | Any] | None = None,
    *,
    namespace: str | None = None,
    set_name: str | None = None,
    wait: bool = False,
    dry_run: bool = False,
    timeout: float | None = 300,
) -> Report:
    """Delete the objects of some manifests, or the members of a set."""
    options = Options(
        set_name=set_name,
        set_namespace=namespace,
        wait=wait,
        mode=Mode.of(dry_run=dry_run),
        timeout=timeout,
        hooks=Hooks.LEAVE,
    )
    if (manifests is None) == (set_name is None):
        raise InputError("delete takes either manifests or set_name")
    if manifests is None:
        checks.check_namespace(namespace)
        return delete_set(cluster._inner, options, _to_warnings)
    given = _checked(cluster, manifests, namespace, allow_empty=True)
    return delete_manifests(cluster._inner, given, options, _to_warnings)


def list_objects(
    cluster: Cluster,
    kind: str,
    *,
    namespace: str | None = None,
    all_namespaces: bool = False,
    selector: Selector | None = None,
) -> Iterator[Body]:
    """List the objects of a kind, which is named as for `kapplyx list`. Secrets are not masked."""
    chosen = _query(cluster, kind, namespace, all_namespaces, selector)
    found = query.objects(cluster._inner, chosen, ignore, show_secrets=True)
    if error := next((each.error for each in found if each.error), None):
        raise error
    return (row for each in found for row in each.rows)


def watch(
    cluster: Cluster,
    kind: str,
    *,
    namespace: str | None = None,
    all_namespaces: bool = False,
    selector: Selector | None = None,
) -> Iterator[WatchEvent]:
    """Yield an `added` event for each object, then every change, until an error is raised. Secrets are not masked."""
    return query.watch(cluster._inner, _query(cluster, kind, namespace, all_namespaces, selector), Predicates(), ignore)


def _query(cluster: Cluster, kind: str, namespace: str | None, everywhere: bool, selector: Selector | None) -> Query:
    where = "" if everywhere else namespace or cluster.namespace
    return Query(kinds=(kind,), namespace=where, selector=selector or Selector())


def _checked(cluster: Cluster, manifests: Iterable[Any], namespace: str | None, allow_empty: bool) -> list[Manifest]:
    checks.check_namespace(namespace)
    if isinstance(manifests, dict | str | Manifest) or hasattr(manifests, "to_dict"):
        raise InputError("manifests must be a list; for files, pass what load_manifests returns")
    served = cache(lambda: discovery.catalog(cluster._inner).resources)
    objects = [
        (each.body, each.source)
        if isinstance(each, Manifest)
        else (as_body(each, served), Source(f"<object {number}>"))
        for number, each in enumerate(manifests, 1)
    ]
    given = Input(namespace=namespace, allow_empty=allow_empty)
    return loading.load_objects(objects, given, lambda problem: warnings.warn(str(problem), stacklevel=2))


def _to_warnings(event: Event) -> None:
    if isinstance(event, Warn):
        # A program may turn warnings into errors, which must not end a run between two writes.
        with suppress(Warning):
            warnings.warn(event.text, stacklevel=2)
