"""A project as one environment has it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import NamedTuple, Self

from kapplyx.core.errors import InputError, Problem, Source
from kapplyx.core.options import Environment, Options
from kapplyx.project.keys import nearest


class Setting(NamedTuple):
    """What the file gives one flag of one set."""

    value: object
    is_default: bool
    problems: Sequence[Problem]
    """What is wrong with it. That matters only to a command that uses it, as `status` uses no values file."""


class SetEntry(NamedTuple):
    source: Source
    namespace: str
    needs: Sequence[str]
    settings: Mapping[str, Setting]
    """By key. The defaults are among them."""


@dataclass(frozen=True, repr=False, eq=False)
class Project:
    environment: Environment
    source: Source
    """Where the environment is defined."""
    context: str | None
    server: str | None
    sets: Mapping[str, SetEntry]
    """All that the environment has, in the file's order."""
    picked: Sequence[str]
    """Those that the command is about."""
    has_other_namespace: bool = False
    """Whether `-n` has replaced those of the file."""

    def only(self, names: Sequence[str]) -> Self:
        """The same project with these sets picked, if any are named."""
        for name in (name for name in names if name not in self.sets):
            message = f"the environment {self.environment.name} has no set {name}{nearest(name, list(self.sets))}"
            raise InputError([Problem(message, self.source)])
        return replace(self, picked=[name for name in self.sets if name in names]) if names else self

    @cached_property
    def needs(self) -> dict[str, list[str]]:
        """For each picked set, the picked sets that it needs, whether directly or through others."""
        found: dict[str, dict[str, None]] = {}
        for name in TopologicalSorter({name: each.needs for name, each in self.sets.items()}).static_order():
            found[name] = {need: None for direct in self.sets[name].needs for need in (*found[direct], direct)}
        picked = set(self.picked)
        return {name: [need for need in found[name] if need in picked] for name in self.picked}

    @cached_property
    def needed_by(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {name: [] for name in self.picked}
        for name, needs in self.needs.items():
            for need in needs:
                found[need].append(name)
        return found

    def located(self, name: str, options: Options) -> Options:
        """The options, for one of its sets."""
        return replace(options, set_name=name, set_namespace=self.sets[name].namespace, environment=self.environment)
