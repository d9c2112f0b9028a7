"""Label selectors: the server's grammar, one canonical string, and local matching.

Every term that is given ends up in the selector or raises, because a dropped term selects more.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple, Self

from kapplyx.core.errors import InputError
from kapplyx.core.text import texts

_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_DOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_NAME_RULE = "at most 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit"

_BLANK = " \t\r\n"
_WORD = rf"[^{_BLANK}!=<>(),]"
_TERM = re.compile(
    rf"""[{_BLANK}]*+ (?:
        ! [{_BLANK}]*+ (?P<absent>{_WORD}++)
      | (?P<key>{_WORD}++) [{_BLANK}]*+ (?:
            (?P<operator>==|!=|=|<|>) [{_BLANK}]*+ (?P<value>{_WORD}*+)
          | (?P<set>in|notin) [{_BLANK}]*+ \( (?P<values>[^()]*+) \)
        )?
    ) [{_BLANK}]*+ (?P<end>,|\Z)""",
    re.VERBOSE,
)
_INT64_MAX = 2**63 - 1

Operator = Literal["exists", "absent", "in", "notin", ">", "<"]


class Term(NamedTuple):
    """One requirement of a label selector. `a=b` is `a in (b)`, and `a!=b` is `a notin (b)`."""

    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Return whether this value of the label satisfies the requirement. None stands for a missing label."""
        match self.operator:
            case "exists":
                return value is not None
            case "absent":
                return value is None
            case "in":
                return value in self.values
            case "notin":
                return value not in self.values
        number, bound = _integer(value), int(self.values[0])
        return number is not None and (number > bound if self.operator == ">" else number < bound)

    def __str__(self) -> str:
        match self.operator, self.values:
            case "exists", _:
                return self.key
            case "absent", _:
                return f"!{self.key}"
            case (("in" | "notin"), (value,)):
                return f"{self.key}{'=' if self.operator == 'in' else '!='}{value}"
            case (("in" | "notin"), _):
                return f"{self.key} {self.operator} ({','.join(self.values)})"
        return f"{self.key}{self.operator}{self.values[0]}"


@dataclass(frozen=True)
class Selector:
    """A label selector, whose requirements must all hold. `str()` sorts them, so equal selectors print alike."""

    _terms: frozenset[Term] = frozenset()

    @classmethod
    def parse(cls, expression: str) -> Self:
        """Read an expression in the syntax of `kubectl -l`."""
        if not expression.strip():
            raise InputError("a selector is blank, which would match everything; is a variable unset?")
        terms = []
        position, more = 0, True
        while more:
            found = _TERM.match(expression, position)
            if not found:
                rest = expression[position:].strip(_BLANK)
                cause = f"cannot read {rest!r}" if rest[:1] not in ("", ",") else "it has an empty term"
                raise InputError(
                    f"invalid selector {expression!r}: {cause}; a term is KEY, !KEY, KEY=VALUE, "
                    "KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY>N or KEY<N"
                )
            terms.append(_read_term(found))
            position, more = found.end(), bool(found["end"])
        return cls(frozenset(terms))

    @classmethod
    def of(
        cls,
        *,
        has_label: Iterable[str] = (),
        no_label: Iterable[str] = (),
        match_label: Iterable[str] = (),
        expressions: Iterable[str] = (),
    ) -> Self:
        """AND together keys that must exist, keys that must not, `KEY=VALUE` pairs and expressions."""
        terms = {Term(_key(key), "exists") for key in texts(has_label)}
        terms |= {Term(_key(key), "absent") for key in texts(no_label)}
        for pair in texts(match_label):
            key, equals, value = pair.partition("=")
            if not equals:
                raise InputError(f"{pair!r} is not KEY=VALUE")
            if not value:
                raise InputError(
                    f"{pair!r} has a blank value; is a variable unset? To match an empty value, use -l {pair!r}"
                )
            terms.add(Term(_key(key), "in", (_value(value),)))
        for expression in texts(expressions):
            terms |= cls.parse(expression)._terms
        return cls(frozenset(terms))

    def matches(self, labels: Mapping[str, str] | None) -> bool:
        return all(term.accepts((labels or {}).get(term.key)) for term in self._terms)

    def contradictions(self) -> list[str]:
        """Return the requirements that contradict each other, as one string for each label key."""
        by_key = [list(terms) for _, terms in groupby(sorted(self._terms), key=lambda term: term.key)]
        return [",".join(map(str, terms)) for terms in by_key if not _satisfiable(terms)]

    def __and__(self, other: Self) -> Self:
        return type(self)(self._terms | other._terms)

    def __bool__(self) -> bool:
        return bool(self._terms)

    def __str__(self) -> str:
        return ",".join(map(str, sorted(self._terms)))


def _read_term(found: re.Match[str]) -> Term:
    if found["absent"]:
        return Term(_key(found["absent"]), "absent")
    key = _key(found["key"])
    if found["set"]:
        values = {_value(value.strip(_BLANK)) for value in found["values"].split(",")}
        return Term(key, "in" if found["set"] == "in" else "notin", tuple(sorted(values)))
    if not found["operator"]:
        return Term(key, "exists")
    value = _value(found["value"])
    if found["operator"] not in ("<", ">"):
        return Term(key, "notin" if found["operator"] == "!=" else "in", (value,))
    if (number := _integer(value)) is None:
        raise InputError(f"invalid selector: {key}{found['operator']} needs a whole number, not {value!r}")
    return Term(key, "<" if found["operator"] == "<" else ">", (str(number),))


def _key(key: str) -> str:
    if not key.strip():
        raise InputError("a label key is blank; is a variable unset?")
    prefix, slash, name = key.rpartition("/")
    if not _NAME.fullmatch(name) or (slash and (len(prefix) > 253 or not _DOMAIN.fullmatch(prefix))):
        raise InputError(f"{key!r} is not a label key: an optional DNS name and '/', then {_NAME_RULE}")
    return key


def _value(value: str) -> str:
    if value and not _NAME.fullmatch(value):
        raise InputError(f"{value!r} is not a label value: {_NAME_RULE}")
    return value


def _integer(value: str | None) -> int | None:
    if value and re.fullmatch(r"[0-9]{1,63}", value) and int(value) <= _INT64_MAX:
        return int(value)
    return None


def _satisfiable(terms: list[Term]) -> bool:
    """Return whether the terms can all hold, by trying no label, each named value, and the least number in range."""
    named = [value for term in terms for value in term.values]
    least = str(max((int(term.values[0]) + 1 for term in terms if term.operator == ">"), default=0))
    # Leading zeros spell one number in more ways than `notin` can have ruled out.
    spellings = ["0" * zeros + least for zeros in range(len(named) + 1)]
    return any(all(term.accepts(value) for term in terms) for value in [None, *named, *spellings])
