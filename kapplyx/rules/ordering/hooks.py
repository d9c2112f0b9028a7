"""Helm's hook annotations, and those of Argo CD that say an object is not for an ordinary deploy."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from kapplyx.core.model import Body, Manifest, Ref
from kapplyx.core.options import Options
from kapplyx.core.paths import annotation
from kapplyx.core.plan import Hook, Step
from kapplyx.core.text import abridged
from kapplyx.rules.kinds.names import place_in_helms_order

HELM = "helm.sh/hook"
INSTALL, UPGRADE, ROLLBACK, DELETE, TEST = "install", "upgrade", "rollback", "delete", "test"
BEFORE_CREATION, SUCCEEDED, FAILED = "before-hook-creation", "hook-succeeded", "hook-failed"

_ARGO = "argocd.argoproj.io/hook"
_NOT_FOR_A_DEPLOY = {"predelete", "postdelete", "syncfail", "skip"}


def around(*events: str) -> frozenset[str]:
    return frozenset(f"{when}-{event}" for when in ("pre", "post") for event in events)


def own_event(options: Options) -> str | None:
    """The event of a command that has one of its own. Any other command is an install or an upgrade."""
    return options.command if options.command in (ROLLBACK, DELETE) else None


def events_of(options: Options) -> frozenset[str]:
    """The events for which this command can run a hook."""
    if event := own_event(options):
        return around(event)
    return around(INSTALL, UPGRADE).union([TEST] * options.test)


def left_out(manifests: Iterable[Manifest], event: str) -> str | None:
    """What to say of the `rollback` or `delete` hooks among them, without --hooks."""
    names = [each.ref for each in manifests if runs_for(each.body, event)]
    return f"These {event} hooks run only with --hooks: {abridged(names, 5)}" if names else None


def runs_for(body: Body, event: str) -> bool:
    return bool((hook := hook_of(body, around(event))) and hook.events)


def is_test(body: Body) -> bool:
    return bool((hook := hook_of(body, frozenset([TEST]))) and hook.events)


def hook_of(body: Body, events: frozenset[str] = around(INSTALL, UPGRADE)) -> Hook | None:
    """None for an ordinary object. A hook that is for none of `events` is not run."""
    if not (annotation(body, HELM) or annotation(body, _ARGO)):
        return None
    helm, argo = _words(body, HELM) - {"crd-install"}, _words(body, _ARGO)  # that one was Helm 2's word for a CRD
    helm |= {TEST} if "test-success" in helm else set()  # and so was this for a test
    if "skip" in argo or (argo and argo <= _NOT_FOR_A_DEPLOY and not helm):
        return Hook(f"{_ARGO}: {annotation(body, _ARGO)}")
    if not helm:
        return None
    weight = 0
    with suppress(ValueError):  # as in Helm, any other value counts as 0
        weight = int(annotation(body, f"{HELM}-weight") or 0)
    policies = _words(body, f"{HELM}-delete-policy") or {BEFORE_CREATION}
    return Hook(
        f"{HELM}: {annotation(body, HELM)}",
        events & helm,
        weight,
        frozenset(policies),
        frozenset(_words(body, f"{HELM}-output-log-policy")),
    )


def for_event(steps: Iterable[Step], event: str) -> list[Step]:
    """The hooks of one event, such as `pre-upgrade`, in the order in which they run."""
    return sorted((step for step in steps if step.hook and event in step.hook.events), key=place_in_order)


def place_in_order(step: Step) -> tuple[int, str, int, str]:
    """Helm's order: by weight, then by name, and then by kind."""
    assert step.hook
    return step.hook.weight, step.target.name, place_in_helms_order(step.ref.kind), step.ref.kind


def numbered(manifests: Iterable[Manifest]) -> dict[tuple[Ref, int], Manifest]:
    """Each manifest by its object, and by how many others of that name come first. Hooks come last."""
    given, seen = list(manifests), Counter[Ref]()
    keys: dict[int, tuple[Ref, int]] = {}
    for index in sorted(range(len(given)), key=lambda index: annotation(given[index].body, HELM) is not None):
        keys[index] = (ref := given[index].ref, seen[ref])
        seen[ref] += 1
    return {keys[index]: each for index, each in enumerate(given)}


def is_only_a_test(body: Body) -> bool:
    return is_test(body) and not any(runs_for(body, event) for event in (INSTALL, UPGRADE, ROLLBACK, DELETE))


def for_run(steps: Sequence[Step], event: str | None) -> list[Step]:
    """The pre hooks of an event such as `upgrade`, its post hooks, and then the tests."""
    return [step for each in (f"pre-{event}", f"post-{event}", TEST) for step in for_event(steps, each)]


def _words(body: Body, key: str) -> set[str]:
    return {word.strip().lower() for word in (annotation(body, key) or "").split(",")} - {""}
