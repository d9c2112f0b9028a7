"""Read `kapplyx.yaml` for one environment. Each mistake is reported with its line."""

import re
from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from kapplyx.core.errors import InputError, Problem, Source
from kapplyx.core.model import Path
from kapplyx.core.options import SET_NAME, Environment
from kapplyx.core.paths import dig
from kapplyx.manifests.reading import read_whole
from kapplyx.project import variables
from kapplyx.project.keys import OF_ENVIRONMENT, OF_SET, TOP, Key, Keys, nearest
from kapplyx.project.model import Project, SetEntry, Setting
from kapplyx.project.variables import Variables
from kapplyx.yamlio.documents import Reader

MAX_BYTES = 2**20
MOST_SETS = 1000
NAMESPACE = "namespace"

_LABEL_VALUE = re.compile(r"(?=.{1,63}$)[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", re.ASCII)
_TEXT = Key("string", False, "", str)
_TEXTS = _TEXT._replace(repeats=True)
# What people call these keys in Helm, in helmfile or on our own command line.
_OTHER_NAMES = {
    "version": "chart-version",
    "set": "set-value",
    "releases": "sets",
    "kubeContext": "context",
    "helmDefaults": "defaults",
    "default-namespace": NAMESPACE,
    "path": "filename",
    "installed": "environments",
    "condition": "environments",
    "setString": "helm-arg",
    "secrets": "values",
}


class ProjectFile:
    """A project file whose shape has been checked, for all environments."""

    def __init__(self, name: str, keys: Keys) -> None:
        self._keys = keys
        self._problems: list[Problem] = []
        self._used: set[str] = set()
        content = read_whole(name, MAX_BYTES)
        # What the loader only warns of, such as a repeated key, would lose a set or a setting here.
        documents = list(Reader(self._problems.append, self._problems.append).read(content, name))
        self._check()
        if not documents:
            raise InputError([Problem("it is empty", Source(name))])
        if documents[1:]:
            raise InputError([Problem("a project file has to be one YAML document", documents[1].source)])
        self._document = documents[0]
        self._top = self._mapping((), TOP)
        self._check()
        for missing in (key for key in TOP if key != "defaults" and not self._top.get(key)):
            self._fail((missing,), f"the project has no {missing}")
        self._check()
        self._vars = {name: self._variables(name) for name in self._names("environments", _LABEL_VALUE)}
        self.environments = list(self._vars)
        self._sets = self._names("sets", SET_NAME)
        self._texts(("name",), _TEXT)
        for path in (("defaults",), *(("sets", name) for name in self._sets)):
            for key in self._mapping(path, {**keys, **(OF_SET if path[1:] else {})}):
                self._texts((*path, key), keys.get(key, _TEXTS))
        self._check()

    def project(self, environment: str, flags: Sequence[str], namespace: str | None = None) -> Project:
        """The project in one environment. `flags` are those of `--var`, and `namespace` is that of `-n`."""
        if environment not in self._vars:
            message = f"the project has no environment {environment}{nearest(environment, self.environments)}"
            raise InputError([Problem(message, self._source(("environments",)))])
        known = sorted(self._used.union(*self._vars.values()) - {variables.ENV})
        values = Variables(environment, self._vars[environment], variables.parse_flags(flags, known))
        here = ("environments", environment)
        name, context, server = (self._value(at, values) for at in (("name",), (*here, "context"), (*here, "server")))
        if name and not _LABEL_VALUE.fullmatch(name):
            self._fail(("name",), f"{name!r} is not a name: at most 63 letters, digits, and inner '-', '_' and '.'")
        needs = {each: self._listed(("sets", each, "needs"), "set", self._sets, values) for each in self._sets}
        self._check_for_cycles(needs)
        present = [each for each in self._sets if self._is_in(each, environment, values)]
        sets = {
            each: self._entry(each, [need for need in needs[each] if need in present], values, namespace)
            for each in present
        }
        if not sets:
            self._fail(here, f"the environment {environment} has no set")
        self._check()
        identity = Environment(name or "", environment)
        return Project(identity, self._source(here), context, server, sets, present, bool(namespace))

    def sets_in(self, environment: str | None) -> list[str]:
        """The names of an environment's sets, or of all. Unlike `project`, it needs no `--var`."""
        if environment is None:
            return self._sets
        if environment not in self._vars:
            return []
        values = Variables(environment, self._vars[environment], {})
        return [each for each in self._sets if self._is_in(each, environment, values)]

    def _is_in(self, name: str, environment: str, values: Variables) -> bool:
        path = ("sets", name, "environments")
        if "environments" not in (self._at(path[:2]) or {}):
            return True
        if self._at(path) is None:
            self._fail(path, "environments has no value; write [] for none, or leave it out for all")
        return environment in self._listed(path, "environment", self.environments, values)

    def _entry(self, name: str, needs: list[str], values: Variables, namespace: str | None) -> SetEntry:
        places = {key: (*path, key) for path in (("defaults",), ("sets", name)) for key in self._at(path) or {}}
        settings = {
            key: self._setting(path, self._keys[key], values) for key, path in places.items() if key in self._keys
        }
        if home := settings.pop(NAMESPACE, None):
            self._problems += () if namespace else home.problems
        elif not namespace:
            self._fail(("sets", name), f"the set {name} has no namespace")
        return SetEntry(self._source(("sets", name)), namespace or str(home and home.value), needs, settings)

    def _check_for_cycles(self, needs: Mapping[str, Sequence[str]]) -> None:
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            self._fail(("sets", cycle[0], "needs"), f"these needs go in a circle: {' needs '.join(cycle)}")

    def _listed(self, path: Path, what: str, known: Sequence[str], values: Variables) -> list[str]:
        """The names at `path`, each of which has to be one of `known`."""

        def check(name: str) -> str:
            if name not in known:
                raise InputError(f"the project has no {what} {name}{nearest(name, known)}")
            return name

        names, _, problems = self._setting(path, _TEXTS._replace(convert=check), values)
        self._problems += problems
        return list(dict.fromkeys(names)) if isinstance(names, list) else []

    def _value(self, path: Path, values: Variables) -> str | None:
        if self._at(path) is None:
            return None
        value, _, problems = self._setting(path, _TEXT, values)
        self._problems += problems
        return None if problems else str(value)

    def _setting(self, path: Path, key: Key, values: Variables) -> Setting:
        found, problems = [], []
        for at, text in self._texts(path, key):
            try:
                if not (replaced := values.replace(text)).strip():
                    raise InputError("it is blank")
                if "\0" in replaced:
                    raise InputError("it holds a NUL character, which no flag can")
                found.append(key.convert(replaced))
            except InputError as error:
                problems.append(Problem(f"{path[-1]}: {error}", self._source(at)))
        return Setting(found if key.repeats else next(iter(found), None), path[0] == "defaults", problems)

    def _variables(self, environment: str) -> dict[str, str]:
        """Check one environment, and return its `vars`."""
        path = ("environments", environment)
        found: dict[str, str] = {}
        entry = self._mapping(path, OF_ENVIRONMENT)
        for key in entry.keys() - {"vars"}:
            self._texts((*path, key), _TEXT)
        if not entry.keys() - {"vars"}:
            self._fail(path, f"the environment {environment} needs a context, a server or both, to pin its cluster")
        for name in self._mapping((*path, "vars")):
            if name == variables.ENV or not variables.NAME.fullmatch(name):
                self._fail((*path, "vars", name), f"{name!r} cannot be the name of a variable")
            found[name] = "".join(text for _, text in self._texts((*path, "vars", name), _TEXT))
        return found

    def _names(self, section: str, pattern: re.Pattern[str]) -> list[str]:
        names = list(self._mapping((section,)))
        if len(names) > MOST_SETS:
            raise InputError([Problem(f"there are more than {MOST_SETS} {section}", self._source((section,)))])
        for name in names:
            if name in ("true", "false"):
                self._fail((section, name), f"YAML reads one of the {section} as {name}; put its name in quotes")
            elif not pattern.fullmatch(name):
                letters = "lower-case letters" if section == "sets" else "letters"
                self._fail((section, name), f"{name!r} is not a name: at most 63 {letters}, digits, and inner '-'")
        return names

    def _mapping(self, path: Path, known: Mapping[str, object] | None = None) -> dict[str, Any]:
        """The entries at `path`, less any whose key is not `known`."""
        found = self._at(path)
        if not isinstance(found, dict | None):
            self._fail(path, f"{path[-1] if path else 'a project'} has to be a mapping, with lines of NAME: VALUE")
        entries = found if isinstance(found, dict) else {}
        if known is None:
            return entries
        for key in (key for key in entries if key not in known):
            meant = _OTHER_NAMES.get(key, key)
            self._fail((*path, key), f"there is no key {key}{nearest(meant if meant in known else key, list(known))}")
        return {key: value for key, value in entries.items() if key in known}

    def _texts(self, path: Path, key: Key) -> list[tuple[Path, str]]:
        """Each value of a key as it was written, with its place."""
        value = self._at(path)
        if key.repeats and isinstance(value, list | None):
            return [each for index in range(len(value or ())) for each in self._text((*path, index), path[-1], key)]
        return list(self._text(path, path[-1], key))

    def _text(self, path: Path, name: str | int, key: Key) -> Iterator[tuple[Path, str]]:
        value = self._at(path)
        written = value if isinstance(value, str) else self._document.text_of(path) or str(value).lower()
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        is_inexact = is_number and not (isinstance(value, int) and written == str(value))
        if value is None:
            self._fail(path, f"{name} has no value")
        elif isinstance(value, dict | list):
            what = "texts, such as KEY=VALUE or a file's name" if key.repeats else "one value"
            self._fail(path, f"{name} takes {what}, and not a {'list' if isinstance(value, list) else 'mapping'}")
        elif (is_number and key.type == "version") or (is_inexact and key.type == "string"):
            self._fail(path, f'{name}: YAML reads {written} as a number; write "{written}"')
        else:
            self._used |= variables.names_in(written)
            yield path, str(value).lower() if key.type in ("boolean", "integer") and value != written else written

    def _at(self, path: Path) -> Any:
        value = self._document.value
        for step in path:
            value = value[step] if isinstance(step, int) else dig(value, step)
        return value

    def _source(self, path: Path) -> Source:
        return self._document.source_of(path)

    def _fail(self, path: Path, message: str) -> None:
        self._problems.append(Problem(message, self._source(path)))

    def _check(self) -> None:
        if self._problems:
            raise InputError(sorted(set(self._problems), key=lambda each: (each.source or Source(""), each.message)))
