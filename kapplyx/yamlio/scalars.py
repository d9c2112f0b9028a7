"""Resolve unquoted scalars. kubectl's rules are neither YAML 1.1 nor 1.2, so no stock resolver fits."""

import base64
import math
import re
import struct
from decimal import Decimal
from typing import Any


def _spellings(*words: str) -> list[str]:
    return [spelling for word in words for spelling in (word, word.title(), word.upper())]


_WORDS: dict[str, Any] = {
    **dict.fromkeys(_spellings("y", "yes", "on", "true"), True),
    **dict.fromkeys(_spellings("n", "no", "off", "false"), False),
    **dict.fromkeys(_spellings("", "~", "null"), None),
    **dict.fromkeys(_spellings(".inf", "+.inf"), math.inf),
    **dict.fromkeys(_spellings("-.inf"), -math.inf),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_TAGS: dict[str, tuple[type, ...]] = {
    "bool": (bool,),
    "int": (int,),
    "float": (int, float),
    "null": (type(None),),
}
_STANDARD = "tag:yaml.org,2002:"


def resolve(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-.":
        return text
    digits = text.replace("_", "") if text[0] != "." or not re.search(r"(?<![0-9])_|_(?![0-9])", text) else text
    if found := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if found["octal"] else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(value := float(digits)):
        return value
    return text


def tagged(text: str, tag: str) -> Any:
    """Resolve a tagged scalar, or raise ValueError if it does not fit. As in kubectl, an unknown tag makes a string."""
    name = tag.removeprefix(_STANDARD)
    if name == "binary":
        return base64.b64decode(text.replace("\n", ""), validate=True).decode(errors="replace")
    if name not in _TAGS:
        return text
    value = resolve(text)
    if type(value) not in _TAGS[name]:
        raise ValueError(name)
    return value


def number(value: float) -> int | float:
    """Turn floats such as `1.0` and `1e3` into integers, as kubectl does by going through JSON."""
    if not math.isfinite(value):
        raise ValueError(value)
    return int(Decimal(repr(value))) if value.is_integer() and abs(value) < 2**63 else value


def key(value: bool | float) -> str:
    """Return the string that kubectl makes of a mapping key which is a boolean or a number."""
    if not isinstance(value, float):
        return str(value).lower()
    if not abs(value) < 3.4e38:
        return ".nan" if math.isnan(value) else "-.inf" if value < 0 else ".inf"
    # Go's shortest %g of a 32-bit float.
    single = struct.pack("f", value)
    shortest = next(t for n in range(9) if struct.pack("f", float(t := f"{value:.{n}e}")) == single or n == 8)
    exponent = int(shortest.partition("e")[2])
    return shortest if not -4 <= exponent < 6 else format(Decimal(shortest).normalize(), "f")
