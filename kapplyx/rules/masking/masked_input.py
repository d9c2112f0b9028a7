"""Refuse input that was printed with masks, which would put a mask in the place of a password."""

from collections.abc import Iterator, Sequence
from typing import Any

from kapplyx.core.errors import InputError, Problem
from kapplyx.core.model import LAST_APPLIED, Body, Manifest, Path
from kapplyx.core.paths import format_path
from kapplyx.rules import kinds
from kapplyx.rules.masking.redact import LASTING_MASK, MASK
from kapplyx.rules.unchecked import mapping

_MASKED_IN_A_SECRET = (("data",), ("stringData",), ("metadata", "annotations"))


def refuse_masked(manifests: Sequence[Manifest]) -> None:
    """Raise InputError, with a problem for each object that holds a mask."""
    advice = "is a mask, and not the real value; print the object again with --show-secrets"
    found = ((each, next(_masks(each.body), None)) for each in manifests)
    if problems := [Problem(f"{each.ref}: {format_path(at)} {advice}", each.source) for each, at in found if at]:
        raise InputError(problems)


def _masks(body: Body) -> Iterator[Path]:
    for section in _MASKED_IN_A_SECRET if kinds.is_meant_as_secret(body) else ():
        entries = mapping(body, *section).items()
        yield from ((*section, key) for key, value in entries if value == MASK and key != LAST_APPLIED)
    if LASTING_MASK in repr(body) and (path := _lasting_mask(body)):  # the search of the text is far quicker
        yield path


def _lasting_mask(value: Any) -> Path | None:
    for step, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, str):
            if LASTING_MASK in item:
                return (step,)
        elif isinstance(item, dict | list) and (path := _lasting_mask(item)):
            return (step, *path)
    return None
