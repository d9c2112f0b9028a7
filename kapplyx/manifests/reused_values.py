"""Store a chart's values so that `--reuse-values` gives them to Helm again as they were given.

To Helm a number from a file is a float, and one from `--set` an integer. A template prints the same number as
`2.0270115e+07` or as `20270115`, so the stored values are not enough.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from kapplyx.core.model import Body, Path
from kapplyx.core.paths import values_at
from kapplyx.core.plan import ChartRelease
from kapplyx.manifests.values import Value
from kapplyx.yamlio.documents import Reader

_NAME = "<the stored values>"
_PRINTED_AS_FLOAT = 1_000_000


def integers_given(values: Body, given: Sequence[Value]) -> list[Path]:
    """Where the merged values have a number that came from `--set`."""
    text = ",".join(["", *(each.text for each in given if each.flag == "--set"), ""])

    def is_set(path: Path, number: int) -> bool:
        return f",{_key(path)}={number}," in text or (isinstance(path[-1], int) and f",{_key(path[:-1])}={{" in text)

    return [path for path, number in _whole_numbers(values, ()) if is_set(path, number)]


def integers_printed(values: Body, render: bytes) -> list[Path]:
    """The same for a release of Helm's, which does not say. A large number counts if the render has it in full."""
    numbers = _whole_numbers(values, ())
    return [path for path, number in numbers if abs(number) >= _PRINTED_AS_FLOAT and b"%d" % number in render]


def not_for_a_file(stored: ChartRelease) -> list[str]:
    """As `--set` takes them, the numbers that a template would print otherwise if they came from a file."""
    numbers = ((path, number) for path, number in _whole_numbers(stored.values, ()) if path in stored.integers)
    return [f"{_key(path)}={number}" for path, number in numbers if abs(number) >= _PRINTED_AS_FLOAT]


def beneath(stored: ChartRelease, given: Sequence[Value]) -> tuple[Value, ...]:
    """The stored values, and then the given ones, which win."""
    if not stored.values:
        return tuple(given)
    files = [content for each in given if each.flag == "--values" for content in each.files.values()]
    documents = [each.value for content in files for each in Reader(lambda _: None, lambda _: None).read(content, "")]
    objects = " ".join(each.text for each in given if each.flag == "--set-json")
    # Helm reads all files and `--set-json` before any `--set`, so a number that those replace must not be set again.
    integers = [
        f"{_key(path)}={number}"
        for path in stored.integers
        for number in values_at(stored.values, path)
        if not (any(_replaces(each, path) for each in documents) or _may_be_in_json(path, objects))
    ]
    content = json.dumps(stored.values, ensure_ascii=False).translate(_UNREADABLE).encode(errors="replace")
    return Value("--values", _NAME, {_NAME: content}), *(Value("--set", each, {}) for each in integers), *given


# JSON leaves these as they are, and Helm's reader of YAML would refuse them or take them for the end of a line.
_UNREADABLE = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029, 0xFEFF, 0xFFFE, 0xFFFF)}


def _replaces(values: Any, path: Path) -> bool:
    """Whether values that are merged over others replace what is at `path`. Only mappings are merged."""
    for step in path:
        if not isinstance(values, dict):
            break
        if step not in values:
            return False
        values = values[step]
    return True


def _may_be_in_json(path: Path, text: str) -> bool:
    whole = any(re.search(rf"(?:^|[ ,]){re.escape(_key(path[:end]))}=", text) for end in range(1, len(path) + 1))
    return whole or all(json.dumps(step) in text for step in path if isinstance(step, str))


def _whole_numbers(value: Any, path: Path) -> Iterator[tuple[Path, int]]:
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _whole_numbers(item, (*path, step))
    elif type(value) is int:
        yield path, value


def _key(path: Path) -> str:
    """A path as `--set` spells it."""
    steps = (f"[{step}]" if isinstance(step, int) else "." + re.sub(r"[\\.,=\[]", r"\\\g<0>", step) for step in path)
    return "".join(steps)[1:]
