"""Parse quantities, and spell them as the server stores them: `0.5` is `500m`, and `1.5Gi` is `1536Mi`."""

import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_SUFFIXES = dict(zip(range(-9, 19, 3), ("n", "u", "m", "", *"kMGTPE"), strict=True))
_QUANTITY = re.compile(
    r"([-+]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40}))([KMGTPE]i|[numkMGTPE]?|[eE][-+]?[0-9]{1,2})"
)
_FACTORS = {
    **{suffix: Decimal(10) ** exponent for exponent, suffix in _SUFFIXES.items()},
    **{suffix: Decimal(1024) ** power for power, suffix in enumerate(_BINARY)},
}
_AMOUNT = re.compile(
    rf"([-+]?(?:[0-9]{{1,99}}\.?[0-9]{{0,99}}|\.[0-9]{{1,99}})(?:[eE][-+]?[0-9]{{1,4}}\Z)?)({'|'.join(_FACTORS)})"
)


def amount(quantity: str) -> Decimal | None:
    """Return the number that a quantity such as `1.5Gi` stands for, or None if the text is no quantity."""
    found = _AMOUNT.fullmatch(quantity)
    return Decimal(found[1]) * _FACTORS[found[2]] if found else None


def canonical(value: Any, places: int = 9) -> Any:
    """Return the server's spelling, rounded up to `places` decimals. A value that is no quantity is left as it is."""
    if not (found := _QUANTITY.fullmatch(str(value).strip())):
        return value
    number, suffix = Fraction(found[1]), found[2]
    binary, scientific = suffix in _BINARY[1:], suffix not in _FACTORS
    number *= Fraction(10) ** int(suffix[1:]) if scientific else Fraction(_FACTORS[suffix])
    if not number:
        return "0"
    sign, number = "-" * (number < 0), abs(number)
    if binary and number >= 1024 and number.denominator == 1:
        power = max(each for each in range(len(_BINARY)) if number % 1024**each == 0)
        return f"{sign}{number // 1024**power}{_BINARY[power]}"
    digits, exponent = math.ceil(number * 10**places), -places
    while digits % 1000 == 0 and (scientific or exponent + 3 in _SUFFIXES):
        digits, exponent = digits // 1000, exponent + 3
    return f"{sign}{digits}{f'e{exponent}' if scientific and exponent else _SUFFIXES[exponent]}"
