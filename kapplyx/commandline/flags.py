"""Flags that several commands share, and their headings in `--help`. A command takes a group as one parameter."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, cast

import typer
from typer import Option
from typer.core import TyperCommand

from kapplyx.cluster.client import CONCURRENCY, Cluster, connect
from kapplyx.commandline import signals
from kapplyx.core.errors import InputError
from kapplyx.core.options import HISTORY, Logs, Mode, Options, Preflight, ReadAhead, Validation
from kapplyx.core.paths import patterns
from kapplyx.core.version import __version__
from kapplyx.manifests.checks import check_namespace
from kapplyx.manifests.reading import check_streams_named_once
from kapplyx.manifests.sources import PROJECT_FILE, Input
from kapplyx.output import reports
from kapplyx.output.terminal import Terminal
from kapplyx.output.view import Observer, View
from kapplyx.selectors import Selector

if TYPE_CHECKING:
    from kapplyx.release.charts.input import ChartInput

HEADINGS = {
    "Project": "--env --project --var --all",
    "Input": "--filename --recursive --exclude --kustomize --default-namespace --allow-empty",
    "Chart": "--chart --chart-version --values --set-value --helm-arg --reuse-values --reset-values "
    "--skip-crds --post-renderer",
    "Label filters": "--has-label --no-label --match-label --selector",
    "Set and history": "--set --revision --from --to --prune --max-prune --adopt --orphan "
    "--keep-incarnations --history --note",
    "Writing": "--exact --keep --ignore --validate --read-ahead --concurrency --create-namespace --recreate --rerun "
    "--allow-loss",
    "Waiting": "--wait --atomic --test --hooks --fail-fast --stable-for --logs --timeout",
    "Review": "--dry-run --diff --preflight --read-only --allow-unread --save-plan --plan",
    "Sandbox": "--sandbox --kube-version --nodes",
    "Cluster": "--kubeconfig --context --namespace --as --as-group --request-timeout",
    "Output": "--output --report --show-secrets --verbose --help",
}


class Command(TyperCommand):
    """A command whose plain help has headings, as only typer's rich help does. Flags with no heading come first."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rest = {each: record for each in self.get_params(ctx) if (record := each.get_help_record(ctx))}
        by_flag = {flag: each for each in rest for flag in each.opts}
        sections = {"Arguments": [rest.pop(each) for each in list(rest) if each.param_type_name == "argument"]}
        shared = {
            heading: [rest.pop(by_flag[flag]) for flag in flags.split() if flag in by_flag]
            for heading, flags in HEADINGS.items()
        }
        for heading, records in (sections | {"Options": list(rest.values())} | shared).items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)


def command(app: typer.Typer, name: str, **settings: Any) -> Callable[[Callable[..., int]], object]:
    """Return a decorator that adds a command to `app`. The command's parameters may be groups of flags."""
    return lambda function: app.command(name, cls=Command, context_settings=settings)(_Grouped(function))


class _Grouped:
    """Shows typer the fields of each dataclass parameter as flags, and hands the command the dataclasses."""

    def __init__(self, command: Callable[..., int]) -> None:
        self._command = command
        functools.update_wrapper(self, command)
        self.__annotations__ = {}

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        """Typer asks only the command that is to run."""
        own, groups = inspect.signature(self._command).parameters, self._groups
        flat = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for name in sorted(own, key=lambda name: own[name].annotation is Common)
            for parameter in (inspect.signature(groups[name]).parameters.values() if name in groups else [own[name]])
        ]
        return inspect.Signature(flat)

    @property
    def _groups(self) -> dict[str, type]:
        declared = self._command.__annotations__.items()
        return {name: cast(type, each) for name, each in declared if dataclasses.is_dataclass(each)}

    def __call__(self, **values: Any) -> int:
        built = {
            name: group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
            for name, group in self._groups.items()
        }
        return self._command(**values, **built)


class Part(StrEnum):
    """What `show` prints of a chart."""

    VALUES = "values"
    NOTES = "notes"


def _print_version(asked: bool) -> None:
    if asked:
        Terminal().out.line(f"kapplyx {__version__}")
        raise typer.Exit


Version = Annotated[bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")]
Texts = list[str] | None
DryRun = Annotated[bool, Option("--dry-run", help="Let the server judge every request, and write nothing.")]
SetName = Annotated[
    str | None,
    Option("--set", metavar="NAME", help="The set that the objects belong to. With -e it picks sets, and repeats."),
]
TheSet = Annotated[str | None, Option("--set", metavar="NAME", help="The set.")]
ShowLogs = Annotated[
    Logs, Option(help="Container logs: those that explain a failure, also all of hooks and Jobs, or none.")
]
Recreate = Annotated[bool, Option("--recreate", help="Delete and create what cannot be changed in place.")]
Timeout = Annotated[str, Option(metavar="DURATION", help="One deadline for the run; 0 for none.")]
ReportFile = Annotated[str | None, Option(metavar="FILE", help="Write Markdown (.md) or JUnit (.xml) results.")]
Nodes = Annotated[int | None, Option(metavar="N", min=0, max=100, help="Simulated nodes, which run no containers.")]
KubeVersion = Annotated[str | None, Option(metavar="1.NN", help="The Kubernetes release of the sandbox.")]


class Invocation(NamedTuple):
    """What a command knows of how it was called, beyond the values of its flags."""

    named: Mapping[str, Sequence[str]]
    """The flags that are on the command line, by their parameters' names."""
    observer: Observer | None


@dataclass(repr=False, eq=False)
class Common:
    """The flags that every command takes, and the terminal and cluster connection that they configure."""

    invocation: typer.Context  # no flag: typer fills it in, and its `obj` is an Invocation
    kubeconfig: Annotated[str | None, Option(metavar="FILE", help="In place of KUBECONFIG.")] = None
    context: Annotated[str | None, Option(metavar="NAME", help="In place of the current context.")] = None
    namespace: Annotated[
        str | None, Option("-n", "--namespace", metavar="NAME", help="In place of the context's namespace.")
    ] = None
    as_user: Annotated[str | None, Option("--as", metavar="USER", help="Impersonate this user.")] = None
    as_group: Annotated[Texts, Option(metavar="GROUP", help="Impersonate this group (repeatable).")] = None
    request_timeout: Annotated[str, Option(metavar="DURATION", help="The longest wait for one reply.")] = "30s"
    output: Annotated[
        str | None,
        Option(
            "-o",
            "--output",
            metavar="FORMAT",
            help="text or json; for list: table, wide, name, json, yaml or custom-columns=HEADER:PATH,...",
        ),
    ] = None
    show_secrets: Annotated[bool, Option("--show-secrets", help="Print Secret values unmasked.")] = False
    verbose: Annotated[bool, Option("-v", "--verbose", help="Log each request, and list kept fields.")] = False

    def __post_init__(self) -> None:
        check_namespace(self.namespace)
        self.terminal = Terminal()
        self._request_timeout = parse_duration(self.request_timeout) or parse_duration(Common.request_timeout)

    def format(self, *choices: str) -> str:
        """Return the `-o` value, which defaults to the first choice."""
        if self.output not in (None, *choices):
            raise InputError(f"-o takes {', '.join(choices)}, not {self.output!r}")
        return self.output or choices[0]

    def wants_json(self) -> bool:
        return self.format("text", "json") == "json"

    def view(self, report: str | None, **how: bool) -> View:
        as_json = self.wants_json()
        written = reports.ReportFile(report) if report else None
        return View(
            self.terminal, as_json, verbose=self.verbose, report=written, observer=self.invocation.obj.observer, **how
        )

    def connect(self, concurrency: int = CONCURRENCY, open_ahead: int = 0) -> Cluster:
        return connect(
            self.kubeconfig,
            self.context,
            as_user=self.as_user,
            as_groups=self.as_group or (),
            request_timeout=self._request_timeout,
            concurrency=concurrency,
            open_ahead=open_ahead,
            log=self.terminal.note if self.verbose else None,
        )

    @contextmanager
    def interruptible_cluster(self, concurrency: int = CONCURRENCY, open_ahead: int = 0) -> Iterator[Cluster]:
        """Connect and print the context. In the block, the first Ctrl-C or SIGTERM lets the run stop cleanly."""
        cluster = self.connect(concurrency, open_ahead)
        self.terminal.note(f"Context {cluster.context}, server {cluster.server}")
        with signals.deferred(cluster.deadline):
            yield cluster


@dataclass(repr=False, eq=False)
class ProjectFlags:
    env: Annotated[str | None, Option("-e", "--env", metavar="NAME", help="Use the project, for this environment.")] = (
        None
    )
    project: Annotated[str | None, Option(metavar="FILE", help=f"The project file. Default: {PROJECT_FILE}.")] = None
    var: Annotated[Texts, Option(metavar="NAME=VALUE", help="Set a variable of the project (repeatable).")] = None

    def is_meant(self, *, has_other_subject: bool) -> bool:
        """Whether the command is about a project. It is too if it names nothing else, beside a project file."""
        return any(vars(self).values()) or (not has_other_subject and Path(PROJECT_FILE).is_file())


@dataclass(repr=False, eq=False)
class Labels:
    has_label: Annotated[Texts, Option(metavar="KEY", help="Only objects with this label.")] = None
    no_label: Annotated[Texts, Option(metavar="KEY", help="Only objects without this label.")] = None
    match_label: Annotated[Texts, Option(metavar="KEY=VALUE", help="Only objects with this label value.")] = None
    expressions: Annotated[
        Texts,
        Option("-l", "--selector", metavar="EXPR", help="A kubectl selector. All four flags repeat, and all AND."),
    ] = None

    def selector(self, terminal: Terminal) -> Selector:
        selector = Selector.of(
            has_label=self.has_label or (),
            no_label=self.no_label or (),
            match_label=self.match_label or (),
            expressions=self.expressions or (),
        )
        for terms in selector.contradictions():
            terminal.warn(f"{terms} can never match together, so nothing is selected")
        return selector


@dataclass(repr=False, eq=False)
class Where:
    all_namespaces: Annotated[bool, Option("-A", "--all-namespaces", help="Look in every namespace.")] = False
    field_selector: Annotated[Texts, Option(metavar="EXPR", help="Such as status.phase=Running (repeatable).")] = None


@dataclass(repr=False, eq=False)
class Layout:
    """The flags that choose the columns and the order of `list`."""

    show_labels: Annotated[bool, Option("--show-labels", help="Add a column of all labels.")] = False
    label_columns: Annotated[Texts, Option("-L", "--label-columns", metavar="KEY", help="Add a column.")] = None
    no_headers: Annotated[bool, Option("--no-headers", help="Leave out the tables' headers.")] = False
    sort_by: Annotated[str | None, Option(metavar="PATH", help="Such as .metadata.creationTimestamp.")] = None


@dataclass(repr=False, eq=False)
class Files:
    filename: Annotated[
        Texts,
        Option("-f", "--filename", metavar="FILE|DIR", help="A file, a folder, or - for stdin (repeatable)."),
    ] = None
    recursive: Annotated[bool, Option("-R", "--recursive", help="Read subfolders too.")] = False
    exclude: Annotated[Texts, Option(metavar="GLOB", help="Files of a folder to leave out (repeatable).")] = None
    kustomize: Annotated[
        str | None, Option("-k", "--kustomize", metavar="DIR", help="Build with your kustomize or kubectl.")
    ] = None
    default_namespace: Annotated[
        str | None, Option(metavar="NAME", help="For objects that name none. Unlike -n, it allows others.")
    ] = None
    allow_empty: Annotated[bool, Option("--allow-empty", help="Accept input with no objects, and empty values.")] = (
        False
    )

    def __post_init__(self) -> None:
        check_namespace(self.default_namespace)

    def input(
        self, common: Common, labels: Labels, *, with_chart: bool = False, beside: Sequence[tuple[str, str | None]] = ()
    ) -> Input:
        """`beside` has the command's other flags that name a file to read, each with that file."""
        own = [("-f", name) for name in self.filename or ()]
        check_streams_named_once([*own, *beside, ("--kubeconfig", common.kubeconfig)])
        selector = labels.selector(common.terminal)
        if not (self.filename or self.kustomize or with_chart):
            raise InputError("no input: pass -f FILE, -f FOLDER, -f - or -k FOLDER")
        return Input(
            files=tuple(self.filename or ()),
            recursive=self.recursive,
            exclude=tuple(self.exclude or ()),
            kustomize=self.kustomize,
            selector=selector,
            namespace=None if with_chart else common.namespace,
            default_namespace=(with_chart and common.namespace) or self.default_namespace,
            allow_empty=self.allow_empty,
            is_beside_chart=with_chart,
        )


@dataclass(repr=False, eq=False)
class ChartFlags:
    chart: Annotated[
        str | None, Option("--chart", metavar="CHART", help="Render it with your helm. --set names the release.")
    ] = None
    chart_version: Annotated[str | None, Option(metavar="VERSION", help="Helm's --version.")] = None
    values: Annotated[Texts, Option(metavar="FILE", help="Helm's --values (repeatable).")] = None
    set_value: Annotated[Texts, Option(metavar="KEY=VALUE", help="Helm's --set (repeatable).")] = None
    helm_arg: Annotated[
        Texts, Option(metavar="ARG", help="One more flag, as in --helm-arg=--set-string=a=1 (repeatable).")
    ] = None

    reuse_values: Annotated[bool, Option("--reuse-values", help="Start from the last revision's values.")] = False
    reset_values: Annotated[bool, Option("--reset-values", help="Start from no values, whatever it had.")] = False
    skip_crds: Annotated[bool, Option("--skip-crds", help="Leave out the chart's crds/.")] = False
    post_renderer: Annotated[str | None, Option(metavar="PROGRAM", help="Pipe the render through it.")] = None

    def files(self) -> list[tuple[str, str]]:
        """Return each file of values, with the flag that names it."""
        if not self.chart:
            return []
        from kapplyx.manifests.values import files_named

        return files_named(self._arguments())

    def _arguments(self) -> list[str]:
        from kapplyx.manifests.chart import helm_arguments

        return helm_arguments(self.chart_version, self.values or [], self.set_value or [], self.helm_arg or [])

    def input(
        self, given: Input, options: Options, *, is_review: bool, has_own_note: bool = False
    ) -> "ChartInput | None":
        if not any(vars(self).values()):
            return None
        from kapplyx.manifests.chart import chart_of
        from kapplyx.release.charts.input import ChartInput

        if not self.chart:
            raise InputError(
                f"--{next(name for name, value in vars(self).items() if value).replace('_', '-')} needs --chart"
            )
        if self.reuse_values and self.reset_values:
            raise InputError("pass either --reuse-values or --reset-values")
        if not options.set_name:
            raise InputError("--chart needs --set NAME, which is the name of the release")
        chart = chart_of(self.chart, self._arguments(), allow_empty=given.allow_empty)
        reuse = True if self.reuse_values else False if self.reset_values else None
        chart = chart._replace(reuse_values=reuse, skip_crds=self.skip_crds, post_renderer=self.post_renderer)
        return ChartInput(chart, given, has_own_note=has_own_note, is_review=is_review)


@dataclass(repr=False, eq=False)
class ApplyFlags:
    """The flags that decide what is written to the cluster, which `apply`, `diff` and `sync` share."""

    exact: Annotated[bool, Option("--exact", help="Also remove fields that controllers wrote.")] = False
    keep: Annotated[Texts, Option(metavar="PATH", help="Keep this live field, whoever wrote it (repeatable).")] = None
    ignore: Annotated[
        Texts, Option(metavar="[KIND[/NAME]:]PATH", help="Set this field only on creation (repeatable).")
    ] = None
    validate: Annotated[Validation, Option(help="What the server does about unknown fields.")] = Validation.STRICT
    read_ahead: Annotated[ReadAhead, Option(help="When to read objects before creating them.")] = ReadAhead.AUTO
    concurrency: Annotated[int, Option(metavar="N", min=1, max=256, help="Requests in flight.")] = CONCURRENCY
    recreate: Recreate = False
    set_name: SetName = None
    prune: Annotated[bool, Option("--prune", help="Delete the set's objects that have left the input.")] = False
    max_prune: Annotated[
        int | None, Option(metavar="N", min=0, help="Write nothing if more than N objects would be pruned.")
    ] = None
    allow_loss: Annotated[
        Texts, Option(metavar="KIND/NAME", help="Consent to losing this object, or its data (repeatable).")
    ] = None
    adopt: Annotated[bool, Option("--adopt", help="Take over objects that belong to another set.")] = False
    create_namespace: Annotated[
        bool, Option("--create-namespace", help="Create the namespaces that the input assumes.")
    ] = False
    keep_incarnations: Annotated[
        int | None, Option(metavar="N", min=1, help="Delete all but the newest N objects made from each generateName.")
    ] = None
    timeout: Timeout = "5m"

    def options(self, common: Common, given: Input, **more: Any) -> Options:
        if self.prune and self.set_name and given.selector:
            raise InputError("--prune takes no label filter: it would delete every object that the filter hides")
        values: dict[str, Any] = vars(self) | {
            "keep": patterns(*self.keep or ()),
            "ignore": tuple(self.ignore or ()),
            "allow_loss": tuple(self.allow_loss or ()),
            "timeout": parse_duration(self.timeout),
        }
        del values["concurrency"]  # it configures the connection; every other flag is a field of Options
        namespace = given.namespace or given.default_namespace
        return Options(set_namespace=namespace, show_secrets=common.show_secrets, **values, **more)


@dataclass(repr=False, eq=False)
class RolloutFlags:
    """The flags that `apply` and `rollback` share: how to preview, await and record a new revision."""

    history: Annotated[int | None, Option(metavar="N", help="Revisions to keep: 10 by default, 0 for none.")] = None
    note: Annotated[str | None, Option(metavar="TEXT", help="Stored with the revision. In CI, the commit.")] = None
    dry_run: DryRun = False
    diff: Annotated[bool, Option("--diff", help="Show what changes in each object.")] = False
    wait: Annotated[bool, Option("--wait", help="Wait until every object is ready.")] = False
    atomic: Annotated[bool, Option("--atomic", help="Dry-run, apply, wait, and roll back on failure.")] = False
    stable_for: Annotated[
        str | None,
        Option(metavar="DURATION", help="How long each new Pod must stay ready. Default: 10s if it has no probe."),
    ] = None
    logs: ShowLogs = Logs.FAILED

    def values(self, default_note: str | None = None) -> dict[str, Any]:
        """Return the arguments of `Options` that these flags decide."""
        return {
            "mode": Mode.of(dry_run=self.dry_run),
            "wait": self.wait or self.atomic or self.stable_for is not None,
            "stable_for": None if self.stable_for is None else parse_duration(self.stable_for),
            "logs": self.logs,
            "atomic": self.atomic,
            "history": HISTORY if self.history is None else self.history,
            "note": self.note or default_note,
        }


@dataclass(repr=False, eq=False)
class CheckFlags:
    """The flags that `apply` and `diff` share beyond those of `sync`."""

    preflight: Annotated[
        Preflight | None,
        Option(help="Check that Pods can start. Default: warn for diff, --dry-run, --atomic and --sandbox, else off."),
    ] = None
    rerun: Annotated[bool, Option("--rerun", help="Create a generateName object or an expired Job again.")] = False


@dataclass(repr=False, eq=False)
class VerdictFlags:
    """The flags with which `apply` alone judges a release."""

    fail_fast: Annotated[bool, Option("--fail-fast", help="End the wait once a new Pod is stuck.")] = False
    test: Annotated[bool, Option("--test", help="Wait, and then run the test hooks.")] = False


def split(values: Texts) -> list[str]:
    """Return all values of a flag that may be repeated or hold a comma-separated list."""
    return [part for value in values or () for part in value.split(",")]


_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(r"([0-9]{1,6}(?:\.[0-9]+)?)(ms|s|m|h)")


def parse_duration(text: str) -> float:
    """Return the seconds in a duration such as `90`, `1.5s` or `1h30m`."""
    with_unit = text + "s" if text[-1:].isdigit() else text
    if not re.fullmatch(f"(?:{_PART.pattern})+", with_unit):
        raise InputError(f"{text!r} is not a duration; write it like 30s, 5m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(with_unit))
