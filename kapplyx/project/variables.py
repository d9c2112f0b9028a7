"""Replace `${NAME}` in the values of a project file. Nothing comes from the process's environment."""

import re
from collections.abc import Mapping, Sequence

from kapplyx.core.errors import InputError
from kapplyx.project.keys import nearest

ENV = "env"
NAME = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
LONGEST = 2**16
_DEEPEST = 20
_REFERENCE = re.compile(rf"\$\$\{{|\$\{{(?:({NAME.pattern})\}})?", re.ASCII)


def names_in(text: str) -> set[str]:
    return {found[1] for found in _REFERENCE.finditer(text) if found[1]}


def parse_flags(flags: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """The variables of `--var`. `known` are those that the file declares or uses."""
    found = {}
    for flag in flags:
        name, equals, value = flag.partition("=")
        if not equals or not NAME.fullmatch(name):
            raise InputError("--var takes NAME=VALUE")
        if name == ENV:
            raise InputError(f"--var cannot set {ENV}, which is the name that -e gives")
        if name not in known:
            raise InputError(f"--var: the project has no variable {name}{nearest(name, known)}")
        if not value.strip():
            raise InputError(f"--var {name} is blank; is a variable unset?")
        found[name] = value
    return found


class Variables:
    def __init__(self, environment: str, declared: Mapping[str, str], given: Mapping[str, str]) -> None:
        """A `declared` value may use other variables. One that is `given` by `--var` is taken as it is."""
        self._environment = environment
        self._declared = declared
        self._values = {**given, ENV: environment}

    def replace(self, text: str, within: Sequence[str] = ()) -> str:
        """Raises InputError for a variable that is not set."""

        def replacement(found: re.Match[str]) -> str:
            if found[0] == "$${":
                return "${"
            if not found[1]:
                raise InputError("a variable is written ${NAME}; for the text ${ itself, write $${")
            return self._value(found[1], within)

        if len(replaced := _REFERENCE.sub(replacement, text)) > LONGEST:
            raise InputError(f"it is longer than {LONGEST} characters")
        return replaced

    def _value(self, name: str, within: Sequence[str]) -> str:
        if name in within or len(within) > _DEEPEST:
            raise InputError(f"variables refer to each other without end: {' -> '.join([*within, name])}")
        if name not in self._values:
            if name not in self._declared:
                raise InputError(
                    f"the variable {name} is set neither in the vars of {self._environment} nor by --var"
                    + nearest(name, list({**self._declared, **self._values}))
                )
            self._values[name] = self.replace(self._declared[name], [*within, name])
        return self._values[name]
