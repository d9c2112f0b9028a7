"""How a run behaves. The command line, `sync` and the Python API all go through the checks here."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from kapplyx.core.errors import InputError, Source
from kapplyx.core.model import Ref
from kapplyx.core.paths import Pattern

HISTORY = 10
# The list of revisions has to fit into the set's record, which holds 1 MiB.
MOST_HISTORY = 200
LONGEST_NOTE = 250

SET_NAME = re.compile(r"(?=.{1,63}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")

_KIND_AND_NAME = re.compile(r"[A-Za-z][\w.-]*(/[^/\s,]+){1,2}")


class Mode(Enum):
    """Whether a run writes, and if not, who works out what it would write."""

    WRITE = auto()
    SERVER_DRY_RUN = auto()
    LOCAL_PREVIEW = auto()
    """Only GETs are sent, and kapplyx works out what the server would store."""

    @classmethod
    def of(cls, *, dry_run: bool, read_only: bool = False) -> "Mode":
        return cls.LOCAL_PREVIEW if read_only else cls.SERVER_DRY_RUN if dry_run else cls.WRITE


class Validation(StrEnum):
    STRICT = "strict"
    WARN = "warn"
    IGNORE = "ignore"


class ReadAhead(StrEnum):
    AUTO = "auto"
    ALWAYS = "always"
    NEVER = "never"


class Preflight(StrEnum):
    OFF = "off"
    WARN = "warn"
    FAIL = "fail"


class Logs(StrEnum):
    FAILED = "failed"
    ALL = "all"
    NONE = "none"


class Recording(Enum):
    """When a run that writes adds a revision to its set's history."""

    ALWAYS = auto()
    ON_SUCCESS = auto()
    """For another try at an input whose failure is on record already."""
    NEVER = auto()
    """For a repair of drift."""


class Hooks(Enum):
    """What becomes of objects with hook annotations."""

    RUN = auto()
    LEAVE = auto()
    """For a repair of drift, and for `rollback` and `delete --set` without --hooks."""
    ORDINARY = auto()
    """For `delete` of files, and for a program that applies one object."""


class Environment(NamedTuple):
    """The project that deploys a set, and which of its environments the set is in."""

    project: str
    name: str

    def __str__(self) -> str:
        return f"the environment {self.name} of the project {self.project}"


class IncompleteInput(NamedTuple):
    """Where the input may be incomplete."""

    empty: tuple[Source, ...] = ()
    """Each `-f` or `-k` that gave no object, and each blank file. Nothing is pruned while there is one."""
    unread: Callable[[], Mapping[Ref, Source]] | None = None
    """Finds the objects in the subfolders that only `-R` would read. None of them is pruned."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Options:
    """What a run was asked to do. Most fields are flags of `apply`, under the same names."""

    mode: Mode = Mode.WRITE
    allow_unread: bool = False
    exact: bool = False
    keep: tuple[Pattern, ...] = ()
    ignore: tuple[str, ...] = ()
    validate: Validation = Validation.STRICT
    read_ahead: ReadAhead = ReadAhead.AUTO
    recreate: bool = False
    set_name: str | None = None
    set_namespace: str | None = None
    """Where the set's record lives, if not in the context's namespace."""
    environment: Environment | None = None
    prune: bool = False
    max_prune: int | None = None
    allow_loss: tuple[str, ...] = ()
    incomplete: IncompleteInput = IncompleteInput()  # noqa: RUF009 (it is immutable)
    adopt: bool = False
    wait: bool = False
    fail_fast: bool = False
    stable_for: float | None = None
    """None leaves it to `trial_of`, which has the default."""
    logs: Logs = Logs.FAILED
    simulated: bool = False
    """Whether the cluster's nodes are simulated, so that nothing which needs a running container can work."""
    atomic: bool = False
    preflight: Preflight = Preflight.OFF
    timeout: float | None = 300
    hooks: Hooks = Hooks.RUN
    test: bool = False
    create_namespace: bool = False
    rerun: bool = False
    keep_incarnations: int | None = None
    await_deletions: bool = True
    """Whether to wait for a terminating object. `sync` cannot, with others to look after."""
    honour_pause: bool = False
    """Whether objects annotated `kapplyx/paused` are left alone, as `sync` leaves them."""
    command: str = "apply"
    history: int = HISTORY
    recording: Recording = Recording.ALWAYS
    note: str | None = None
    passwords: tuple[str, ...] = field(default=(), repr=False)
    """What is masked beside the values of the input's Secrets: those of a chart under a key such as `password`."""
    chart_values: tuple[str, ...] = ()
    """For a plan, which cannot see them inside a field that is known at apply."""
    chart_content: tuple[str, ...] = ()
    """The same for the chart's own files, and the values as Helm has merged them."""
    show_secrets: bool = False
    details: bool = False
    """Also list the fields of created objects and the kept fields of unchanged ones, for a report."""

    def __post_init__(self) -> None:
        if "=" in (self.set_name or ""):
            raise InputError(
                "--set names a set of objects, and is not Helm's --set; "
                "give a value to a --chart with --set-value KEY=VALUE"
            )
        if self.set_name is not None and not SET_NAME.fullmatch(self.set_name):
            raise InputError(
                f"{self.set_name!r} is not a set name: at most 63 lower-case letters, digits, and inner '-' and '.'"
            )
        for flag, used in (("--prune", self.prune), ("--adopt", self.adopt)):
            if used and not self.set_name:
                raise InputError(f"{flag} needs --set NAME")
        if self.max_prune is not None and not self.prune:
            raise InputError("--max-prune needs --prune")
        for text in (text for text in self.allow_loss if not _KIND_AND_NAME.fullmatch(text)):
            raise InputError(f"--allow-loss takes KIND/NAME, such as pvc/data or 'pvc/data-*', and not {text!r}")
        if self.fail_fast and not self.wait:
            raise InputError("--fail-fast needs --wait or --atomic")
        if not 0 <= self.history <= MOST_HISTORY:
            raise InputError(f"--history takes 0 to {MOST_HISTORY}")
        if len(self.note or "") > LONGEST_NOTE:
            raise InputError(f"--note takes at most {LONGEST_NOTE} characters")
