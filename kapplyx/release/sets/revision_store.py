"""The Secrets that hold the inputs of a set's revisions. Its record owns them, so they go when it does.

Under a quota of Secrets, old inputs give way to the new one, and all of them to the app's own Secrets.
"""

import base64
import math
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.conflicts import retry_on_conflict
from kapplyx.core.errors import ApiError, Conflict, Denied, DeniedUnquoted, Failure, Forbidden
from kapplyx.core.model import Body, Collection, Target
from kapplyx.core.paths import dig
from kapplyx.core.pool import Background
from kapplyx.manifests import checks
from kapplyx.release.sets.applyset import ApplySet
from kapplyx.rules.formats import stored_input
from kapplyx.rules.formats.revisions import SECRET_PREFIX, Revision, Status
from kapplyx.rules.formats.stored_input import StoredInput
from kapplyx.rules.kinds import QUOTAS, SECRETS

LABEL = "kapplyx/history"
TYPE = "kapplyx/revision"
_QUOTA_LAG = 5  # seconds for a quota to notice a delete


def name_parts(applyset: ApplySet, number: int, parts: Sequence[bytes]) -> dict[str, bytes]:
    """Name the Secrets of a revision. A random piece keeps them apart from those of an earlier set of this name."""
    stem = f"{SECRET_PREFIX}{applyset.name}.{number}.{secrets.token_hex(4)}"
    return {f"{stem}.{index}": part for index, part in enumerate(parts, 1)}


def store(cluster: Cluster, applyset: ApplySet, record: Body, parts: Mapping[str, bytes]) -> dict[str, str | None]:
    """Create a Secret for each named part of an input, and return their uids by name."""
    owner = {key: record[key] for key in ("apiVersion", "kind")} | {
        key: record["metadata"][key] for key in ("name", "uid")
    }

    def create(name: str) -> str | None:
        target = _target(applyset, name)
        body: Body = target.stub() | {"type": TYPE, "immutable": True}
        body["data"] = {"input": base64.b64encode(parts[name]).decode()}
        body["metadata"] |= {"labels": {LABEL: applyset.name}, "ownerReferences": [owner]}

        def attempt() -> str:
            try:
                return str(cluster.create(target, body)["metadata"]["uid"])
            except Conflict:
                if made := cluster.get(target):  # nobody else knows the name, so only the reply was lost
                    return str(made["metadata"]["uid"])
                raise

        with _unquoted():
            return retry_on_conflict(cluster.deadline, attempt)

    return dict(zip(parts, cluster.gather(create, parts), strict=True))


def download(cluster: Cluster, applyset: ApplySet, revision: Revision) -> list[str]:
    def read(name: str) -> str:
        if not (secret := cluster.get(_target(applyset, name))):
            raise Failure(f"the Secret {name} is missing")
        return dig(secret, "data", "input") or ""

    if not revision.secrets:
        raise Failure("its run could not store it")
    return cluster.gather(read, revision.secrets)


def load(
    cluster: Cluster, applyset: ApplySet, revision: Revision, early: Background[list[str]] | None = None
) -> StoredInput:
    """Read and check the input of a revision. `early` is a `download` of it that is under way."""
    head = f"cannot read the input of revision {revision.revision}"
    try:
        parts = early.result() if early else download(cluster, applyset, revision)
        stored = stored_input.unpack([base64.b64decode(part) for part in parts])
        if any(checks.findings(each.body) for each in stored.manifests) or not checks.is_namespace(stored.namespace):
            raise stored_input.damaged("one of its objects is not a manifest")
    except Forbidden as error:
        remedy = f"That takes the right to get Secrets in the namespace {applyset.home.name}"
        raise Forbidden(error.status, f"{head}: {error}. {remedy}") from None
    except Failure as error:
        raise Failure(f"{head}: {error}") from None
    return stored


def delete(cluster: Cluster, applyset: ApplySet, old: Iterable[Revision]) -> None:
    def delete_one(secret: tuple[str, str | None]) -> None:
        target, uid = _target(applyset, secret[0]), secret[1]
        with _unquoted():
            with suppress(Conflict):  # after a restore from backup it has another uid
                if uid:
                    cluster.delete(target, uid)
                    return
            if (live := cluster.get(target)) and live.get("type") == TYPE:
                cluster.delete(target, live["metadata"]["uid"])

    listed = [secret for revision in old for secret in revision.secrets.items()]
    cluster.gather(delete_one, listed)


def room(cluster: Cluster, applyset: ApplySet) -> float:
    """How many more Secrets the namespace's quotas allow, as far as we may see them."""
    free = math.inf
    with suppress(ApiError):
        for quota in cluster.items(Collection(QUOTAS, applyset.record.namespace)):
            for key in ("secrets", "count/secrets"):
                hard, used = (str(dig(quota, "status", side, key)) for side in ("hard", "used"))
                if hard.isdecimal() and used.isdecimal():
                    free = min(free, int(hard) - int(used))
    return free


def make_room(
    cluster: Cluster,
    applyset: ApplySet,
    earlier: Sequence[Revision],
    free: float,
    own: Sequence[Target],
    parts: int,
    target: int | None,
) -> tuple[bool, set[int]]:
    """Whether `parts` Secrets fit beside the app's `own`, and the revisions whose inputs were deleted for that.

    The last successful revision, and the `target` of a rollback, give way only to the app.
    """
    evicted: set[int] = set()
    missing = len(own)
    if free >= parts + missing:
        return True, evicted
    with suppress(Failure):
        missing = cluster.gather(cluster.get, own).count(None)
        stored = [each for each in earlier if each.secrets]
        good = [each for each in stored if each.status == Status.SUCCEEDED][-1:]
        good += [each for each in stored if each.revision == target and each not in good]
        for old in [each for each in stored if each not in good] + good:
            if free < missing + (0 if old in good else parts):
                delete(cluster, applyset, [old])
                evicted.add(old.revision)
                free += len(old.secrets)
        for _ in cluster.deadline.attempts(_QUOTA_LAG) if evicted else ():
            if room(cluster, applyset) >= free:
                break
    return free >= missing + parts, evicted


@contextmanager
def _unquoted() -> Iterator[None]:
    """A webhook's reason may quote the Secret, which holds the whole input."""
    try:
        yield
    except Denied:
        raise DeniedUnquoted from None


def _target(applyset: ApplySet, name: str) -> Target:
    return Target(SECRETS, applyset.record.namespace, name)
