"""A whole run of `apply`. `diff` is the same run with `dry_run` set."""

from collections.abc import Iterator, Sequence

from kapplyx import ordering
from kapplyx.cluster.client import Cluster
from kapplyx.halting import Halt
from kapplyx.model import Manifest, Observer
from kapplyx.planning import plan
from kapplyx.staging import Writer, skipped
from kapplyx.work import Outcome, Settings


def apply(cluster: Cluster, manifests: Sequence[Manifest], settings: Settings, observer: Observer) -> Iterator[Outcome]:
    """One outcome an object, in stage order. A fatal error is raised after what was done is yielded."""
    cluster = cluster.within(Halt(settings.timeout, cluster.halt))
    planned = plan(cluster, manifests, settings.keep, observer)
    wanted = sorted(planned.wanted, key=lambda each: ordering.stage(each.target.ref))
    writer = Writer(cluster, settings, observer)
    observer.begin("Applying", len(wanted))
    try:
        writer.write(wanted)
    finally:
        for each in wanted:
            yield writer.outcomes.get(each.target.ref) or skipped(each, "the run was cut short")
        yield from planned.unknown
