"""What a dry run would say of an object if the Namespace, CRD or account that it needs had really been written."""

from contextlib import suppress
from dataclasses import replace

from kapplyx import compare
from kapplyx.cluster import discovery
from kapplyx.cluster.client import Cluster
from kapplyx.cluster.preview import Preview
from kapplyx.core.errors import Failure
from kapplyx.core.items import Item
from kapplyx.core.model import Action, Body, Collection
from kapplyx.core.outcome import Change, CheckedBy, Outcome
from kapplyx.core.plan import Step
from kapplyx.replace import creation, decide
from kapplyx.rules.fields import managed_fields
from kapplyx.rules.fields.normalize import digest_of
from kapplyx.rules.kinds import CRD, NAMESPACE


def starts_afresh(outcome: Outcome) -> bool:
    """Whether it is a Namespace or CRD that exists, and will have gone with all its contents before it is created."""
    is_new = outcome.action in (Action.CREATED, Action.RECREATED)
    return is_new and outcome.uid is not None and outcome.ref.group_kind in (NAMESPACE, CRD)


def bears_on(written: Outcome, step: Step) -> bool:
    """Whether this write of something that `step` needs can change the server's verdict on it."""
    if written.ref.group_kind != CRD or written.action != Action.REPLACED or not written.change:
        return True
    return any(
        path[:2] == ("spec", "versions")
        and (len(path) < 3 or not isinstance(path[2], Item) or path[2].name == step.target.resource.version)
        and path[3:4] != ("additionalPrinterColumns",)
        for path in (each.path for each in written.change.changes)
    )


def predict(step: Step, live: Body | None) -> Change:
    """Decide as a real run does, but with no server to fill in defaults or to refuse anything."""
    if live is None:
        return creation(step, CheckedBy.NOBODY)
    change = decide(step, {**live, "apiVersion": step.body["apiVersion"]}, _Unchecked())
    if change.changes and not change.is_unused and digest_of(live) == digest_of(step.body):
        # The manifest dropped no field, so what seems to go is a default, unless somebody added it.
        changes = tuple(each for each in change.changes if compare.is_stated(each) or each.undoes_an_edit)
        is_written = changes or managed_fields.joins_set(step.body, live)
        change = replace(change, changes=changes, action=change.action if is_written else Action.UNCHANGED)
    return replace(change, live=live, checked_by=CheckedBy.NOBODY)


class _Unchecked(Preview):
    """A `Preview` that takes each body to be stored as it is sent."""

    checked_by = CheckedBy.NOBODY

    def update(self, step: Step, body: Body, live: Body) -> Body:
        from kapplyx.rules.fields.stored import as_stored  # few runs need it

        return as_stored(body, live, None)

    def listed(self, collection: Collection, *, metadata_only: bool = False) -> list[Body]:
        return []


def read_under_any_version(cluster: Cluster, step: Step) -> Body | None:
    """The live object, although the manifest's version of its kind may not be served yet."""
    with suppress(Failure):
        if live := cluster.get(step.target):
            return live
        served = discovery.catalog(cluster).of_kind(*step.ref.group_kind)
        return cluster.get(step.target._replace(resource=served)) if served else None
    return None
