"""Interpret the server's refusal of a dry-run Pod: will the controller's real Pods be refused too, after the run?"""

import re
from collections.abc import Set
from dataclasses import dataclass
from decimal import Decimal

from kapplyx.core.errors import ApiError, Denied, Forbidden, Invalid
from kapplyx.rules import server_errors
from kapplyx.rules.fields import quantities
from kapplyx.rules.preflight.pod_policies import quota_name
from kapplyx.rules.server_errors import without_subject

_NO_RIGHT = re.compile(r'User ".*" cannot create resource ')
_NO_ACCOUNT = re.compile(r"error looking up service account ")
_QUOTA = re.compile(r"(?:failed|exceeded) quota: ([^:,]+)")
_EXCEEDED = re.compile(r"exceeded quota: .*, requested: (\S+), used: \S+, limited: (\S+)")
_LIMIT_RANGE = re.compile(r"(?:usage|ratio) per \w+ is |must be less than or equal to \S+ limit")


@dataclass(frozen=True, kw_only=True)
class Pending:
    """What the run changes about the admission of one workload's Pods. A dry run sees none of it."""

    pod_security: bool = False
    webhooks: bool = False
    """Whether the run changes webhooks or admission policies, or something that they may look at."""
    limit_ranges: bool = False
    defaults: Set[str] = frozenset()
    """The requests and limits for which the input's LimitRanges have defaults."""
    quotas: Set[str] = frozenset()
    """The names of the ResourceQuotas that the run writes or prunes."""
    usage: bool = False
    """Whether the Pods that use up a quota now may have gone when these are needed."""


def is_unauthorized(refusal: ApiError) -> bool:
    """Whether the user may not create Pods. RBAC says so; other authorizers, unlike admission, do not name the Pod."""
    return isinstance(refusal, Forbidden) and (
        bool(_NO_RIGHT.match(without_subject(refusal))) or without_subject(refusal) == str(refusal)
    )


def is_verdict(refusal: ApiError) -> bool:
    """Whether the refusal is about the Pod itself, and not about the user's rights or a passing state."""
    about_us = is_unauthorized(refusal) or server_errors.is_early(refusal)
    return isinstance(refusal, Denied | Forbidden | Invalid) and not about_us


def lacks_account(refusal: ApiError) -> bool:
    return bool(_NO_ACCOUNT.match(without_subject(refusal))) and not server_errors.is_early(refusal)


def will_stand(refusal: ApiError, pending: Pending) -> bool:
    text = without_subject(refusal)
    if isinstance(refusal, Denied):
        return not (pending.webhooks or pending.limit_ranges)
    if text.startswith("violates PodSecurity"):
        return not pending.pod_security
    if not (quota := _QUOTA.match(text)):
        return not (pending.limit_ranges and _LIMIT_RANGE.search(text))
    if quota[1] in pending.quotas:
        return False
    if exceeded := _EXCEEDED.match(text):
        requested, limited = map(_amounts, exceeded.groups())
        never_fits = any(amount > limited.get(name, amount) for name, amount in requested.items())
        return not pending.limit_ranges and (never_fits or not pending.usage)
    lacking = {quota_name(name) for name in re.findall(r"(\S+) for: ", text)}
    return not (pending.limit_ranges and lacking <= pending.defaults)


def _amounts(text: str) -> dict[str, Decimal]:
    """Parse a list such as `pods=1,requests.memory=1Gi`."""
    pairs = (each.partition("=") for each in text.split(","))
    return {name: found for name, _, quantity in pairs if (found := quantities.amount(quantity)) is not None}
