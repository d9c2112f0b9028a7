"""Give `generateName` manifests their names, from the incarnations that the cluster holds."""

from collections.abc import Sequence
from dataclasses import replace

from kapplyx import naming
from kapplyx.cluster.client import METADATA, Cluster
from kapplyx.errors import ApiError
from kapplyx.model import INCARNATION, Action, Body, Collection
from kapplyx.paths import with_value
from kapplyx.work import Outcome, Settings, Wanted
from kapplyx.workers import gather


def name_all(
    cluster: Cluster, wanted: Sequence[Wanted], set_id: str | None, settings: Settings
) -> tuple[list[Wanted], list[Outcome]]:
    """`wanted`, each with a name, and a failure for any whose history cannot be read."""

    def read(collection: Collection) -> list[Body] | ApiError:
        try:
            return cluster.items(collection, accept=METADATA)
        except ApiError as error:
            return [] if error.status == 404 else error  # its CRD may be in this very input

    collections = list(dict.fromkeys(each.target.collection for each in wanted if each.prefix))
    listed = dict(zip(collections, gather(read, collections, cluster.concurrency, cluster.halt), strict=True))
    named, failed = [], []
    for each in wanted:
        items = listed[each.target.collection] if each.prefix else None
        if isinstance(items, ApiError):
            outcome = Outcome.of(each.target, Action.FAILED, source=each.source)
            failed.append(replace(outcome.failed(f"cannot list its earlier incarnations: {items}"), cause=items))
        else:
            named.append(each if items is None else _name(each, items, set_id, settings))
    return named, failed


def _name(wanted: Wanted, items: list[Body], set_id: str | None, settings: Settings) -> Wanted:
    history = {found: item for item in items if (found := naming.incarnation_of(item, wanted.prefix or ""))}
    current = naming.choose(wanted.body, list(history), set_id, rerun=settings.rerun)
    body = with_value(wanted.body, ("metadata", "name"), current.name)
    keep = settings.keep_incarnations
    return replace(
        wanted,
        target=wanted.target._replace(name=current.name),
        body=with_value(body, ("metadata", "annotations", INCARNATION), str(current.number)),
        history=tuple(history.values()),
        expired=tuple(history[each] for each in naming.expired(list(history), current, set_id, keep)) if keep else (),
    )
