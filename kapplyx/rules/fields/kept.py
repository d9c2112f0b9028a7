"""Live values that a write keeps although the manifest says otherwise, because no file could make them again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kapplyx.core.model import MANAGER, Body
from kapplyx.core.paths import dig
from kapplyx.core.plan import Step
from kapplyx.rules import kinds
from kapplyx.rules.fields import dropped, ignored
from kapplyx.rules.fields.managed_fields import Owners
from kapplyx.rules.protection import keep_marks
from kapplyx.rules.unchecked import mapping

REPLICAS = ("spec", "replicas")
Keys = tuple[str, ...]


def fitted(step: Step, live: Body) -> Step:
    """The step as it is to be written over `live`: with the values that it keeps, and those that it ignores."""
    if theirs := tuple(path for rule in _RULES for path in rule(step, live)):
        step = replace(step, policy=step.policy._replace(ignore=(*step.policy.ignore, *theirs), theirs=theirs))
    return ignored.fitted(step, live)


def keys_of_others(live: Body) -> list[str]:
    """The keys of a Secret whose values no deploy wrote, and that deleting it would therefore lose.

    A service account's token is not one. The control plane issues it, and deleting the Secret is how to revoke it.
    """
    if not (kind := kinds.of(live)).secret:
        return []
    owners, issued = Owners(live), kind.vital.of(live)
    filled = (("data", key) for key, value in mapping(live, "data").items() if value)
    return [path[1] for path in filled if path not in issued and owners.writers(path).isdisjoint((MANAGER, "helm"))]


def _secret_keys(step: Step, live: Body) -> Iterator[Keys]:
    """The keys that no manifest of ours has put there."""
    if kinds.of(live).secret and not step.policy.exact:
        unstated = [("data", key) for key in mapping(live, "data") if dig(step.body, "data", key) is None]
        yield from _not_ours(step, live, unstated)


def _filled_placeholders(step: Step, live: Body) -> Iterator[Keys]:
    """The values that somebody else has put where a Secret's manifest has an empty one."""
    if kinds.of(live).secret and not step.policy.exact:
        blank = [key for key, value in mapping(step.body, "data").items() if value == "" and dig(live, "data", key)]
        yield from (("data", key) for key in blank if MANAGER not in Owners(live).writers(("data", key)))


def _keep_marks(step: Step, live: Body) -> Iterator[Keys]:
    """The keep marks that somebody else has added."""
    return _not_ours(step, live, [path for path in keep_marks(live) if path not in keep_marks(step.body)])


def _autoscaled_replicas(step: Step, live: Body) -> Iterator[Keys]:
    """An autoscaler leaves a workload alone while it has no replicas, and 0 in a manifest is meant."""
    wanted, actual = dig(step.body, *REPLICAS), dig(live, *REPLICAS)
    if wanted and actual and wanted != actual and step.policy.is_autoscaled(step, live):
        yield REPLICAS


def _not_ours(step: Step, live: Body, paths: Sequence[Keys]) -> Iterator[Keys]:
    if paths:
        owners = Owners(dropped.reclaimed(step, live))
        yield from (path for path in paths if MANAGER not in owners.writers(path))


_RULES = (_secret_keys, _filled_placeholders, _keep_marks, _autoscaled_replicas)
