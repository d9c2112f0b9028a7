"""`kapplyx/restart-on-change`: a stamp in the Pod template that changes when the configuration does."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from kapplyx.core.model import Body, FieldChange, Ref
from kapplyx.core.paths import covers, dig, with_value
from kapplyx.core.plan import Step
from kapplyx.rules import annotations, kinds
from kapplyx.rules.ordering import order

_STAMP = re.compile("[0-9a-f]{16}")
_CONTENT = ("data", "binaryData")


def is_wanted(manifest: Body) -> bool:
    """Whether the workload asks for restarts and can have them. A Job's or a Pod's template cannot change."""
    wanted = annotations.is_on(manifest, annotations.RESTART_ON_CHANGE)
    return wanted and kinds.pod_spec(manifest) is not None and not kinds.of(manifest).runs_to_completion


def with_sources(step: Step, configuration: Mapping[Ref, Step]) -> Step:
    """Return the step with `reads` set to the input's ConfigMaps and Secrets that its Pods use."""
    if not is_wanted(step.body):
        return step
    used = sorted(set(order.dependencies(step.target, step.body, optional=True)))
    return replace(step, reads=tuple(configuration[ref] for ref in used if ref in configuration))


def stamped(manifest: Body, stamp: str) -> Body:
    template = kinds.of(manifest).pod_template or ("spec", "template")
    return with_value(manifest, (*template, "metadata", "annotations", annotations.CONFIG_VERSION), stamp)


def version_of(source: Step, content: Body | None, uid: str | None) -> str:
    """Hash the values that a ConfigMap or Secret has, or will have, in `content`. Only the manifest's keys count.

    A Secret's uid is the salt. It is random, and unknown to whoever can read only the workload, so guessing
    a value gets them nowhere.
    """

    def counts(*path: str) -> bool:
        return not any(covers(pattern, path) for pattern in source.policy.ignore)

    values = [
        {key: dig(content, name, key) for key in source.body.get(name) or {} if counts(name, key)} for name in _CONTENT
    ]
    return _digest([source.ref, uid if kinds.of(source.ref).secret else None, values])


def stamp_of(versions: Iterable[str]) -> str:
    return _digest(list(versions))[:16]


def without_stamps(change: FieldChange, mask: str) -> FieldChange:
    """Mask config-version stamps in a change. With the Secret's uid from a report, one could test a guessed value."""

    def hidden(value: Any, key: object) -> Any:
        if isinstance(value, dict):
            return {name: hidden(item, name) for name, item in value.items()}
        return mask if key == annotations.CONFIG_VERSION and _STAMP.fullmatch(str(value)) else value

    return replace(change, old=hidden(change.old, change.path[-1]), new=hidden(change.new, change.path[-1]))


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
