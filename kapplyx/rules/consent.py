"""`--allow-loss KIND/NAME`, the only way to consent to a loss."""

from fnmatch import fnmatchcase

from kapplyx.core.model import Target
from kapplyx.core.plan import Plan
from kapplyx.rules import kinds


def is_given(plan: Plan, target: Target) -> bool:
    """Whether the user has named this object. `KIND/NAMESPACE/NAME` tells namesakes apart."""
    for text in plan.options.allow_loss:
        kind, *place, name = text.split("/")
        if target.resource.is_called(kind) and fnmatchcase(target.name, name) and place in ([], [target.namespace]):
            return True
    return False


def how_to_give(plan: Plan, target: Target) -> str:
    """The advice that ends each message about a loss."""
    resource = target.resource
    word = resource.kind.lower()
    word = f"{word}.{resource.group}" if kinds.is_custom(resource.group) else min((word, *resource.aliases), key=len)
    return f"{'apply its input with' if plan.restores else 'pass'} --allow-loss {word}/{target.name}"
