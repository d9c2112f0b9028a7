"""When `sync` must leave an object alone: its cache is behind our write, or a controller is fighting us."""

from collections.abc import Set
from typing import NamedTuple

from kapplyx.core.model import Path, Ref

EXPECTATION_LIFE = 300.0
FREE_REPAIRS = 4
"""Of one field in a row, before sync backs off."""
FIGHT_MEMORY = 60.0
LONGEST_HOLD = 300.0


class Expectations:
    """After a write we expect to see it. Acting on an older state would undo or repeat the write."""

    def __init__(self) -> None:
        self._awaited: dict[Ref, tuple[str, float]] = {}

    def wrote(self, ref: Ref, version: str, now: float) -> None:
        self._awaited[ref] = version, now + EXPECTATION_LIFE

    def saw(self, ref: Ref, version: str) -> None:
        """The cache knows this object as of `version`."""
        if ref in self._awaited and _reaches(version, self._awaited[ref][0]):
            self.forget(ref)

    def forget(self, ref: Ref) -> None:
        self._awaited.pop(ref, None)

    def holds(self, ref: Ref, now: float) -> bool:
        return ref in self._awaited and now < self._awaited[ref][1]


class _Fight(NamedTuple):
    fields: Set[Path]
    rounds: int
    until: float


class Fights:
    def __init__(self) -> None:
        self._fights: dict[Ref, _Fight] = {}

    def repaired(self, ref: Ref, fields: Set[Path], now: float) -> float:
        """Seconds for which to leave the object alone. They double while the same fields keep coming back."""
        last = self._fights.get(ref)
        rounds = last.rounds + 1 if last and last.fields & fields and now - last.until < FIGHT_MEMORY else 1
        hold = min(LONGEST_HOLD, 2.0 ** min(rounds - FREE_REPAIRS, 20)) if rounds >= FREE_REPAIRS else 0
        self._fights[ref] = _Fight(fields, rounds, now + hold)
        return hold

    def forget(self, ref: Ref) -> None:
        self._fights.pop(ref, None)

    def holds(self, ref: Ref, now: float) -> bool:
        return ref in self._fights and now < self._fights[ref].until


def _reaches(seen: str, awaited: str) -> bool:
    """Versions of one kind are ordered numbers, unless an aggregated API makes up its own."""
    return int(seen) >= int(awaited) if seen.isdecimal() and awaited.isdecimal() else seen == awaited
