"""The admission webhooks that an input installs, and what they mean for its other objects."""

import re
from collections.abc import Iterable, Iterator

from kapplyx.core.errors import ApiError, Failure
from kapplyx.core.model import Body, Target
from kapplyx.core.paths import dig
from kapplyx.core.plan import Step
from kapplyx.rules import kinds
from kapplyx.rules.kinds import Stage
from kapplyx.rules.unchecked import mappings

_CALL_FAILED = re.compile(r'failed calling webhook "([^"]+)"')
_FILTERS = ("namespaceSelector", "objectSelector", "matchConditions")


def webhooks_of(step: Step) -> list[Body]:
    return mappings(step.body, "webhooks") if kinds.of(step.ref).stage == Stage.WEBHOOKS else []


def is_starting(error: Failure | None, steps: Iterable[Step]) -> bool:
    """Whether a webhook that `steps` install did not answer. Its Pod may be ready before its Service or CA is."""
    failed = _CALL_FAILED.search(str(error)) if isinstance(error, ApiError) else None
    return bool(failed and any(each.get("name") == failed[1] for step in steps for each in webhooks_of(step)))


def would_judge(configuration: Step, target: Target) -> Iterator[str]:
    """Its webhooks whose rules cover creating `target`. One for everything, with a filter, usually spares its own."""
    resource = target.resource
    for webhook in webhooks_of(configuration):
        plurals = {resource.plural} | (set() if any(map(webhook.get, _FILTERS)) else {"*", "*/*"})
        wanted = {"operations": {"CREATE", "*"}, "apiGroups": {resource.group, "*"}, "resources": plurals}
        for rule in webhook.get("rules") or []:
            if all(names.intersection(dig(rule, key) or ()) for key, names in wanted.items()):
                yield str(webhook.get("name"))
                break
