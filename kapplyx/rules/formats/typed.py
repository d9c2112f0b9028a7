"""Read stored JSON into a dataclass, and refuse any value of the wrong type."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

T = TypeVar("T")


class Damaged(ValueError):
    """Its text says which value is wrong."""


def read(kind: type[T], value: Any, where: str = "it") -> T:
    """`value` as a `kind`. Keys that a dataclass lacks are ignored, since a later format may have added them."""
    result: T = _read(kind, value, where)
    return result


def _read(kind: Any, value: Any, where: str) -> Any:
    if kind is Any or type(value) is kind:
        return value
    origin, inner = get_origin(kind), get_args(kind)
    if origin is UnionType:  # always `X | None`
        return None if value is None else _read(inner[0], value, where)
    if origin in (Sequence, list) and isinstance(value, list):
        return [_read(inner[0], item, where) for item in value]
    if origin in (Mapping, dict) and isinstance(value, dict):
        return {key: _read(inner[1], item, where) for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        for each in fields(kind):
            if each.name not in value and each.default is each.default_factory is MISSING:
                raise Damaged(f'"{each.name}" is missing')
        return kind(
            **{
                each.name: _read(each.type, value[each.name], f'"{each.name}"')
                for each in fields(kind)
                if each.name in value
            }
        )
    raise Damaged(f"{where} has the wrong type")
