"""The Secrets that hold the inputs of a set's revisions. Its record owns them, so they go when it does."""

import base64
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.conflicts import retry_on_conflict
from kapplyx.core.errors import Conflict, Denied, DeniedUnquoted, Failure, Forbidden
from kapplyx.core.model import Body, Target
from kapplyx.core.paths import dig
from kapplyx.core.pool import Background
from kapplyx.manifests import checks
from kapplyx.release.sets.applyset import ApplySet
from kapplyx.rules.formats import stored_input
from kapplyx.rules.formats.revisions import SECRET_PREFIX, Revision
from kapplyx.rules.formats.stored_input import StoredInput
from kapplyx.rules.kinds import SECRETS

LABEL = "kapplyx/history"
TYPE = "kapplyx/revision"


def name_parts(applyset: ApplySet, number: int, parts: Sequence[bytes]) -> dict[str, bytes]:
    """The random piece keeps them apart from any that an earlier set of this name left behind."""
    stem = f"{SECRET_PREFIX}{applyset.name}.{number}.{secrets.token_hex(4)}"
    return {f"{stem}.{index}": part for index, part in enumerate(parts, 1)}


def store(cluster: Cluster, applyset: ApplySet, record: Body, parts: Mapping[str, bytes]) -> dict[str, str | None]:
    """Returns the uids."""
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
    """`early` is a `download` that is under way."""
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


@contextmanager
def _unquoted() -> Iterator[None]:
    """A webhook's reason may quote the Secret, which holds the whole input."""
    try:
        yield
    except Denied:
        raise DeniedUnquoted from None


def _target(applyset: ApplySet, name: str) -> Target:
    return Target(SECRETS, applyset.record.namespace, name)
