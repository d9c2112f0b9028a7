"""A `dataclass` decorator that compiles nothing.

The standard one writes and compiles up to six methods for each class, which was a tenth of a short run. Here it only
collects the fields, so `fields`, `replace` and `asdict` work as ever, and the methods are ordinary functions.
"""

import dataclasses
import inspect
from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, field, fields
from inspect import Parameter
from typing import Any, NoReturn, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(field_specifiers=(field,))
def dataclass(
    *, frozen: bool = False, kw_only: bool = False, eq: bool = True, repr: bool = True
) -> Callable[[type[T]], type[T]]:
    """The arguments mean what they do for `dataclasses.dataclass`."""

    def decorate(cls: type[T]) -> type[T]:
        cls.__doc__ = cls.__doc__ or cls.__name__  # or one is made, slowly
        dataclasses.dataclass(cls, init=False, repr=False, eq=False, kw_only=kw_only)
        members: dict[str, Any] = {"__init__": _initialiser(cls), "__signature__": _Signature()}
        members |= {"__setattr__": _refuse, "__delattr__": _refuse} if frozen else {}
        members |= {"__eq__": _equals, "__hash__": _hash if frozen else None} if eq else {}
        members |= {"__repr__": _show} if repr else {}
        for name in members.keys() - vars(cls).keys():
            setattr(cls, name, members[name])
        return cls

    return decorate


def _initialiser(cls: Any) -> Callable[..., None]:
    taken = [each for each in fields(cls) if each.init]
    positional = [each.name for each in taken if not each.kw_only]
    defaults = {each.name: each.default for each in taken}
    factories = [(each.name, each.default_factory) for each in taken if each.default_factory is not MISSING]
    required = {each.name for each in taken if each.default is each.default_factory is MISSING}
    finish = getattr(cls, "__post_init__", None)

    def __init__(self: Any, /, *args: Any, **named: Any) -> None:
        given = dict(zip(positional, args, strict=False), **named) if args else named
        values = defaults | given
        if len(given) != len(args) + len(named) or len(values) != len(defaults) or not required <= given.keys():
            inspect.signature(cls).bind(*args, **named)  # raises a TypeError that says what is wrong
        for name, make in factories:
            if name not in given:
                values[name] = make()
        object.__setattr__(self, "__dict__", values)
        if finish:
            finish(self)

    return __init__


class _Signature:
    """What `inspect.signature` says of the class."""

    def __get__(self, instance: Any, cls: Any) -> inspect.Signature:
        parameters = [
            Parameter(
                each.name,
                Parameter.KEYWORD_ONLY if each.kw_only else Parameter.POSITIONAL_OR_KEYWORD,
                default=Parameter.empty if each.default is each.default_factory is MISSING else each.default,
                annotation=each.type,
            )
            for each in fields(cls)
            if each.init
        ]
        return inspect.Signature(sorted(parameters, key=lambda each: each.kind))


def _refuse(self: Any, name: str, *_: Any) -> NoReturn:
    raise FrozenInstanceError(f"cannot change the field {name!r}")


def _compared(value: Any) -> tuple[Any, ...]:
    return tuple([getattr(value, each.name) for each in value.__dataclass_fields__.values() if each.compare])


def _equals(self: Any, other: Any) -> Any:
    return _compared(self) == _compared(other) if type(other) is type(self) else NotImplemented


def _hash(self: Any) -> int:
    return hash(_compared(self))


def _show(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
