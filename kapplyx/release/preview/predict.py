"""What a dry run would say of an object if the Namespace, CRD or account that it needs had really been written."""

from contextlib import suppress

from kapplyx import compare
from kapplyx.cluster import discovery
from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import Failure
from kapplyx.core.items import Item
from kapplyx.core.model import DIGEST, Action, Body, Ref
from kapplyx.core.options import Mode
from kapplyx.core.outcome import Change, CheckedBy, Outcome
from kapplyx.core.paths import annotation
from kapplyx.core.plan import Step
from kapplyx.replace import replacement_body
from kapplyx.rules.fields import managed_fields
from kapplyx.rules.fields.authors import attributed
from kapplyx.rules.fields.ignored import with_live_values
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


def predict(step: Step, live: Body | None, need: Ref, mode: Mode) -> Change:
    """A local preview says once, of all its objects, that the server has not checked them."""
    warnings = () if mode == Mode.LOCAL_PREVIEW else (f"not checked by the server, because {need} is not applied yet",)
    if live is None:
        changes = tuple(compare.additions(step.body))
        return Change(step, Action.CREATED, CheckedBy.NOBODY, None, step.body, changes, warnings=warnings)
    as_read, live = live, {**live, "apiVersion": step.body["apiVersion"]}
    wanted = with_live_values(step, live)
    if annotation(live, DIGEST) == annotation(step.body, DIGEST):
        changes = tuple(compare.stated_differences(live, wanted.body))  # it dropped no field
    else:
        body, _ = replacement_body(wanted, live)
        changes = tuple(compare.differences(live, {**body, "metadata": {**live["metadata"], **body["metadata"]}}))
    action = Action.REPLACED if changes or managed_fields.joins_set(step.body, live) else Action.UNCHANGED
    return Change(
        step, action, CheckedBy.NOBODY, as_read, step.body, tuple(attributed(changes, live)), warnings=warnings
    )


def read_under_any_version(cluster: Cluster, step: Step) -> Body | None:
    """The live object, although the manifest's version of its kind may not be served yet."""
    with suppress(Failure):
        if live := cluster.get(step.target):
            return live
        served = discovery.catalog(cluster).of_kind(*step.ref.group_kind)
        return cluster.get(step.target._replace(resource=served)) if served else None
    return None
