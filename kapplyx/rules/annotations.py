"""The `kapplyx/` annotations that users write: what their values mean, and what is wrong with them."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import NamedTuple

from kapplyx.core.errors import InputError
from kapplyx.core.model import DIGEST, INCARNATION, PAUSED, Body, Path
from kapplyx.core.paths import Pattern, dig, format_path, parse_pattern
from kapplyx.rules import kinds
from kapplyx.rules.unchecked import annotation_text, mapping, text

READY_WHEN = "kapplyx/ready-when"
WAIT = "kapplyx/wait"
SIMULATE = "kapplyx/simulate"
WAVE = "kapplyx/wave"
CREATE_ONLY = "kapplyx/create-only"
RESTART_ON_CHANGE = "kapplyx/restart-on-change"
IGNORE = "kapplyx/ignore"
CONFIG_VERSION = "kapplyx/config-version"
"""kapplyx itself writes this annotation, on a Pod template."""

Finding = tuple[Path, str]

_PREFIX = "kapplyx/"
_CONDITION = re.compile(r"condition\s*=\s*(?P<type>[\w./-]+)(?:\s*=\s*(?P<status>(?i:true|false|unknown)))?")
# The first `=` outside brackets ends the path. `!=`, `>=`, `==` and JSONPath's braces are refused, not misread.
_FIELD = re.compile(r"(?P<path>(?:\[[^\]]*\]|[^\[=!<>~{}$\s])+)\s*=\s*(?P<value>[^=\s].*)")


class ConditionIs(NamedTuple):
    type: str
    status: str


class FieldIs(NamedTuple):
    path: Pattern
    written: str
    """The path as the user wrote it."""
    value: str


def ready_when(body: Body) -> ConditionIs | FieldIs | None:
    """What `kapplyx/ready-when` asks for. None if it is absent, or cannot be understood."""
    return _parse_ready_when(annotation_text(body, READY_WHEN))


def is_awaited(body: Body) -> bool:
    return annotation_text(body, WAIT).lower() != "false"


def wave(body: Body) -> int | None:
    value = annotation_text(body, WAVE)
    return int(value) if _is_integer(value) else None


def ignored_paths(body: Body) -> dict[str, Pattern]:
    """By how each is written. None if one cannot be understood."""
    return _parse_paths(annotation_text(body, IGNORE)) or {}


def _parse_paths(value: str) -> dict[str, Pattern] | None:
    with suppress(InputError):
        return {line.strip(): parse_pattern(line.strip()) for line in value.splitlines() if line.strip()}
    return None


def is_on(body: Body, key: str) -> bool:
    return annotation_text(body, key).lower() == "true"


def _is_integer(value: str) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?[0-9]{1,9}\s*", value))


def _parse_ready_when(value: str) -> ConditionIs | FieldIs | None:
    if found := _CONDITION.fullmatch(value.strip()):
        return ConditionIs(found["type"], (found["status"] or "True").capitalize())
    if (found := _FIELD.fullmatch(value.strip())) and found["path"] != "condition":
        with suppress(InputError):
            return FieldIs(parse_pattern(found["path"]), found["path"], found["value"])
    return None


class _Key(NamedTuple):
    understands: Callable[[str], object]
    expected: str = '"true" or "false"'
    only_warns: bool = False
    """A value that cannot be understood is ignored, and the run goes on."""
    on_pod_template: bool = False


def _is_boolean(value: str) -> bool:
    return value.lower() in ("true", "false")


_KEYS = {
    READY_WHEN: _Key(_parse_ready_when, "PATH=VALUE as in status.phase=Running, or condition=TYPE[=False]"),
    IGNORE: _Key(lambda value: _parse_paths(value) is not None, "one path a line, such as spec.replicas"),
    WAIT: _Key(_is_boolean),
    WAVE: _Key(_is_integer, 'an integer, such as "-1"'),
    CREATE_ONLY: _Key(_is_boolean),
    RESTART_ON_CHANGE: _Key(_is_boolean),
    SIMULATE: _Key(lambda value: value == "crash", '"crash"', on_pod_template=True),
    PAUSED: _Key(_is_boolean, only_warns=True),
    "kapplyx/prune": _Key(lambda value: any(_is_boolean(each.strip()) for each in value.split(","))),
    "kapplyx/recreate": _Key(lambda value: value == "true" or value.lower() == "false", only_warns=True),
}


def findings(body: Body) -> tuple[list[Finding], list[Finding]]:
    """The errors and the warnings about an object's `kapplyx/` annotations, and those of its Pod template."""
    errors: list[Finding] = []
    warnings: list[Finding] = []
    if (template := kinds.of(body).pod_template) is None:
        template = ("spec", "template")  # a custom workload is taken to keep it where a built-in one does
    for place, name, value in _annotations(body, template):
        path = (*place, "metadata", "annotations", name)
        if not (key := _KEYS.get(name)):
            warnings.append((path, _unknown(name)))
        elif place != (template if key.on_pod_template else ()):
            home = "a Pod or a Pod template" if key.on_pod_template else "the object's own metadata"
            warnings.append((path, f"{format_path(path)} has no effect here; put it on {home}"))
        elif not key.understands(value):
            message = f"{name}: {value!r} is not understood{', and is ignored' * key.only_warns}; write {key.expected}"
            (warnings if key.only_warns else errors).append((path, message))
    return errors, warnings


def _annotations(body: Body, template: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str, str]]:
    # Any other template may be that of a whole object, where every annotation has its use.
    runs_pods = template and (kinds.of(body).pod_template or dig(body, *template, "spec", "containers"))
    for place in [(), template] if runs_pods else [()]:
        for name, value in mapping(body, *place, "metadata", "annotations").items():
            if text(name).startswith(_PREFIX) and name not in (CONFIG_VERSION, DIGEST, INCARNATION):
                yield place, name, "" if value is None else str(value)


def _unknown(name: str) -> str:
    known = [key.removeprefix(_PREFIX) for key in _KEYS]
    (nearest,) = get_close_matches(name.removeprefix(_PREFIX).lower(), known, n=1, cutoff=0)
    return f"{name} is not an annotation that kapplyx reads; the nearest is {_PREFIX}{nearest}"
