"""History under a quota of Secrets: old inputs give way to the new one, and all of them to the app's own Secrets."""

import math
from collections.abc import Sequence
from contextlib import suppress

from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import ApiError, Failure
from kapplyx.core.model import Collection, Target
from kapplyx.core.paths import dig
from kapplyx.release.sets import revision_store
from kapplyx.release.sets.applyset import ApplySet
from kapplyx.rules.formats.revisions import Revision, Status
from kapplyx.rules.kinds import QUOTAS

_QUOTA_LAG = 5  # seconds for a quota to notice a delete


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
                revision_store.delete(cluster, applyset, [old])
                evicted.add(old.revision)
                free += len(old.secrets)
        for _ in cluster.deadline.attempts(_QUOTA_LAG) if evicted else ():
            if room(cluster, applyset) >= free:
                break
    return free >= missing + parts, evicted
