"""A change that the server refuses as an update: explain it, or with --recreate, delete and create."""

from typing import Any

from kapplyx import managers, refusals
from kapplyx.cluster.client import Cluster
from kapplyx.errors import ApiError, Failure
from kapplyx.model import CRD, NAMESPACE, PART_OF, SERVICE, Body, Target
from kapplyx.paths import annotation, dig, label, with_value, without
from kapplyx.removing import await_gone
from kapplyx.work import Settings, Victim, Wanted

CONSENT = "kapplyx/recreate"

# Deleting one of these deletes other objects or data with it.
_PRECIOUS = (NAMESPACE, CRD, ("", "PersistentVolume"), ("", "PersistentVolumeClaim"))
_RELEASE_TIME = 10  # seconds for the old object's ports and quota to come free


def successor(wanted: Wanted, live: Body) -> Body:
    """The object to create in place of `live`: the manifest, still in the same set."""
    if not label(wanted.body, PART_OF) and managers.owns_membership(live):
        return with_value(wanted.body, ("metadata", "labels", PART_OF), label(live, PART_OF))
    return wanted.body


def justify(cluster: Cluster, wanted: Wanted, live: Body, refusal: ApiError, settings: Settings) -> None:
    """Return only if the manifest is valid as a new object, and deleting the old one is allowed.

    The wording of a 422 does not tell an immutable field from a bad manifest. A dry-run POST does:
    the server validates before it finds that the name is taken.
    """
    try:
        trial = _without_held_addresses(wanted, live)
        cluster.create(wanted.target, trial, dry_run=True, validation=settings.validate, exists=True)
    except ApiError as verdict:
        if verdict.status == 403:
            raise Failure(f"{refusal} (--recreate cannot help, since a new one is refused: {verdict})") from None
        if verdict.status != 409:
            raise
    problem = f"{', '.join(refusals.frozen_fields(refusal, wanted.body, live))} cannot be changed"
    consented = "true" in (annotation(wanted.body, CONSENT), annotation(live, CONSENT))
    if wanted.target.ref.group_kind in _PRECIOUS and not consented:
        raise Failure(
            f"{problem}, and deleting a {live['kind']} loses what it holds; "
            f'to allow that, annotate it {CONSENT}: "true" and use --recreate'
        )
    if not settings.recreate:
        raise Failure(f"{problem}; use --recreate to delete it and create it again")


def swap(
    cluster: Cluster, target: Target, live: Body, body: Body, dry_run: bool, sending: dict[str, Any]
) -> Body | None:
    """Delete `live`, wait until it has gone, and create `body`."""
    uid = live["metadata"]["uid"]
    cluster.delete(target, uid, dry_run=dry_run)
    if dry_run:
        return None
    try:
        await_gone(cluster, Victim(target, uid))
        for _ in cluster.halt.attempts(_RELEASE_TIME):
            try:
                return cluster.create(target, body, **sending)
            except ApiError as error:
                if error.status == 409 and (made := cluster.get(target)):
                    if not made["metadata"].get("deletionTimestamp") and _same_deploy(made, body):
                        return made  # our own reply was lost, or a racing run got there first
                    raise
                refusal = error
        raise refusal
    except Failure as error:
        raise Failure(f"the old one was deleted, but the new one was not created: {error}") from None


def _same_deploy(made: Body, body: Body) -> bool:
    return (
        managers.only_deployer(made)
        and body["metadata"]["annotations"].items() <= (made["metadata"].get("annotations") or {}).items()
    )


def _without_held_addresses(wanted: Wanted, live: Body) -> Body:
    """A Service's own ports and addresses would fail the trial as "already allocated"."""
    body = wanted.body
    if wanted.target.ref.group_kind != SERVICE or not isinstance(spec := body.get("spec"), dict):
        return body
    for key in ("clusterIP", "clusterIPs", "healthCheckNodePort"):
        if spec.get(key) == live["spec"].get(key) and live["spec"].get("clusterIP") != "None":
            body = without(body, ("spec", key))
    held = [port.get("nodePort") for port in live["spec"].get("ports") or []]
    ports = [without(p, ("nodePort",)) if dig(p, "nodePort") in held else p for p in spec.get("ports") or []]
    return with_value(body, ("spec", "ports"), ports)
