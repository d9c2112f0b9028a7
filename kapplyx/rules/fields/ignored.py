"""`--ignore` and `kapplyx/ignore`: fields that the manifest sets at creation, and the cluster owns from then on."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

from kapplyx.core.items import identify, identifying_part, partners
from kapplyx.core.model import PART_OF, Body, FieldChange, Ref, Resource
from kapplyx.core.paths import Pattern, children, dig, matches, parse_pattern, values_at, with_value
from kapplyx.core.plan import Step
from kapplyx.rules import kinds
from kapplyx.rules.protection import keep_marks
from kapplyx.rules.unchecked import mapping

# A name may hold a colon, as those of RBAC do. In a path a colon stands between brackets.
_RULE = re.compile(r"(?:(?P<kind>[A-Za-z][\w.-]*)(?:/(?P<name>[^\[\]]+))?:)?(?P<path>.*)", re.DOTALL)
_ABSENT: Any = object()


class Rule(NamedTuple):
    """One `--ignore [KIND[/NAME]:]PATH`."""

    text: str
    kind: str | None
    name: str | None
    pattern: Pattern

    @classmethod
    def parse(cls, text: str) -> "Rule":
        found = _RULE.fullmatch(text)
        assert found
        return cls(text, found["kind"] and found["kind"].lower(), found["name"], parse_pattern(found["path"]))

    def applies_to(self, resource: Resource, name: str) -> bool:
        words = (resource.kind.lower(), resource.plural, *resource.aliases)
        return self.kind in (None, *words, *(f"{word}.{resource.group}" for word in words)) and self.name in (
            None,
            name,
        )


def as_sent(pattern: Pattern, ref: Ref) -> Pattern:
    return ("data", *pattern[1:]) if kinds.of(ref).secret and pattern[0] == "stringData" else pattern


def matches_nothing(pattern: Pattern, body: Body) -> bool:
    return not any(True for _ in values_at(body, pattern))


def with_live_values(step: Step, live: Body) -> Step:
    """The step with the live value of each ignored field, which may be that there is none."""
    if not step.policy.ignore:
        return step
    body = _taken(step.body, live, step.policy.ignore)
    for path in _never_ignored(step.body):
        body = body if (value := dig(step.body, *path)) is None else with_value(body, path, value)
    return replace(step, body=body)


def _never_ignored(manifest: Body) -> Iterator[tuple[str, ...]]:
    """What steers kapplyx itself is written even if all annotations or labels are ignored."""
    yield "metadata", "labels", PART_OF
    yield from keep_marks(manifest)
    for place in {(), kinds.of(manifest).pod_template or ("spec", "template")}:
        path = (*place, "metadata", "annotations")
        yield from ((*path, key) for key in mapping(manifest, *path) if key.startswith("kapplyx/"))


def is_ignored(change: FieldChange, ignore: Sequence[Pattern]) -> bool:
    """A map that comes or goes with nothing but ignored entries is reported as a change above them."""
    below = reduce(_below, change.path, list(ignore))
    return bool(below) and all(stripped(each, below, change.path[-1]) is None for each in (change.old, change.new))


def stripped(value: Any, ignore: Sequence[Pattern], field: object = None) -> Any:
    """`value` less what is ignored, and less what that leaves empty. None if nothing remains."""
    if () in ignore:
        return None
    if not (ignore and value and isinstance(value, dict | list)):
        return value
    entries = ((step, stripped(item, _below(ignore, step), step)) for step, item in children(value, field))
    remains = {step: item for step, item in entries if item is not None}
    return (list(remains.values()) if isinstance(value, list) else remains) or None


def _below(ignore: Sequence[Pattern], step: str | int) -> list[Pattern]:
    """What is left of each pattern one step further in. () stands for all that is there."""
    return [pattern[1:] for pattern in ignore if not pattern or matches(pattern[0], step)]


def _taken(wanted: Any, live: Any, ignore: Sequence[Pattern], field: str = "") -> Any:
    if () in ignore:
        return live
    if not (ignore and wanted and isinstance(wanted, dict | list)):
        return wanted
    if live is _ABSENT:
        return _taken(wanted, type(wanted)(), ignore, field) or _ABSENT
    if isinstance(wanted, list) and isinstance(live, list):
        return [item for item in _taken_items(wanted, live, ignore, field) if item is not _ABSENT]
    if isinstance(wanted, dict) and isinstance(live, dict):
        entries = (
            (key, _taken(item, live.get(key, _ABSENT), _below(ignore, key), key)) for key, item in wanted.items()
        )
        return {key: item for key, item in entries if item is not _ABSENT}
    return wanted


def _taken_items(wanted: list[Any], live: list[Any], ignore: Sequence[Pattern], field: str) -> Iterator[Any]:
    """An item that the live list lacks is new, so the manifest's values count, unless all of it is ignored."""

    def unignored(items: list[Any]) -> list[Any]:
        rests = ((item, _below(ignore, step)) for step, item in children(items, field))
        return [identifying_part(item, field) if () in below else stripped(item, below) for item, below in rests]

    paired = partners(unignored(wanted), unignored(live), field)
    for step, item in zip(identify(wanted, field), wanted, strict=True):
        below = _below(ignore, step)
        yield _taken(item, live[paired[step]], below) if step in paired else _ABSENT if () in below else item
