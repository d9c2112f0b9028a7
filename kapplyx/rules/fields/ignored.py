"""`--ignore` and `kapplyx/ignore`: fields that the manifest sets at creation, and the cluster owns from then on.

Whatever is written over a live object, or in its place, goes through `with_live_values`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

from kapplyx.core.items import identify, identifying_part, partners
from kapplyx.core.model import PART_OF, Body, FieldChange, Ref, Resource
from kapplyx.core.paths import Named, Pattern, children, dig, matches, parse_pattern, values_at, with_value
from kapplyx.core.plan import Step
from kapplyx.rules import kinds
from kapplyx.rules.fields.normalize import without_server_fields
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
    path: str
    pattern: Pattern

    @classmethod
    def parse(cls, text: str) -> "Rule":
        found = _RULE.fullmatch(text)
        assert found
        kind, name, path = found.group("kind", "name", "path")
        return cls(text, kind, name, path, parse_pattern(path))

    def applies_to(self, resource: Resource, ref: Ref) -> bool:
        is_of_kind = self.kind is None or resource.is_called(self.kind)
        namespace, _, name = (self.name or ref.name).rpartition("/")
        return is_of_kind and name == ref.name and (namespace in ("", ref.namespace) or not resource.namespaced)


def rule_for(ref: Ref, path: str) -> str:
    """The text of a rule that ignores `path` in this object alone."""
    kind = f"{ref.kind}.{ref.group}".removesuffix(".")
    return f"{kind}/{ref.namespace}/{ref.name}:{path}"


def as_sent(pattern: Pattern, ref: Ref) -> Pattern:
    return ("data", *pattern[1:]) if kinds.of(ref).secret and pattern[0] == "stringData" else pattern


def matches_nothing(pattern: Pattern, body: Body) -> bool:
    return not any(True for _ in values_at(body, pattern))


def with_live_values(body: Body, live: Body, ignore: Sequence[Pattern]) -> Body:
    """`body` with the live value of each ignored field, which may be that there is none."""
    if not ignore:
        return body
    taken: Body = _taken(body, without_server_fields(live), ignore)
    for path in _never_ignored(body):
        taken = taken if (value := dig(body, *path)) is None else with_value(taken, path, value)
    return taken


def fitted(step: Step, live: Body) -> Step:
    """The step as it is to be written over `live`."""
    return replace(step, body=with_live_values(step.body, live, step.policy.ignore)) if step.policy.ignore else step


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
    either = live if wanted is _ABSENT else wanted
    if not (ignore and isinstance(either, dict | list)):
        return wanted
    if wanted is _ABSENT or live is _ABSENT:
        ours, theirs = (type(either)() if each is _ABSENT else each for each in (wanted, live))
        return _taken(ours, theirs, ignore, field) or (_ABSENT if either else wanted)
    if isinstance(wanted, list) and isinstance(live, list):
        return [item for item in _taken_items(wanted, live, ignore, field) if item is not _ABSENT]
    if isinstance(wanted, dict) and isinstance(live, dict):
        entries = (
            (key, _taken(wanted.get(key, _ABSENT), live.get(key, _ABSENT), _below(ignore, key), key))
            for key in wanted | live
        )
        return {key: item for key, item in entries if item is not _ABSENT}
    return wanted


def _taken_items(wanted: list[Any], live: list[Any], ignore: Sequence[Pattern], field: str) -> list[Any]:
    """An item that one list lacks comes or goes as the manifest says, unless all of it is ignored."""

    def unignored(items: list[Any]) -> list[Any]:
        rests = ((item, _below(ignore, step)) for step, item in children(items, field))
        return [identifying_part(item, field) if () in below else stripped(item, below) for item, below in rests]

    is_by_name = any(isinstance(pattern[0], Named) for pattern in ignore)  # another item may take its port or path
    paired = partners(unignored(wanted), unignored(live), None if is_by_name else field)
    runs: dict[int, list[Any]] = {-1: []}  # each stated item, and the ignored ones that follow it in the live list
    for step, item in zip(identify(wanted, field), wanted, strict=True):
        below = _below(ignore, step)
        runs[step] = [_taken(item, live[paired[step]], below) if step in paired else _ABSENT if () in below else item]
    stated_at, behind = {place: index for index, place in paired.items()}, -1
    for step in identify(live, field):
        behind = stated_at.get(step, behind)
        if step not in stated_at and () in _below(ignore, step):
            runs[behind].append(live[step])
    return [item for run in runs.values() for item in run]
