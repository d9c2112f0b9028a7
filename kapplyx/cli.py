"""The kapplyx commands. Each turns its flags into a call to the packages below, and returns an exit code.

Imports are most of a short run, so each command imports what it alone needs.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer
from typer import Argument, Option

from kapplyx import cli_sandbox
from kapplyx.commandline import exits, flags, process
from kapplyx.commandline.exits import Exit, code_of, code_of_diff
from kapplyx.commandline.flags import (
    ApplyFlags,
    ChartFlags,
    CheckFlags,
    Common,
    Files,
    Labels,
    ProjectFlags,
    RolloutFlags,
    VerdictFlags,
    command,
    parse_duration,
)
from kapplyx.commandline.set_flags import SetFlags
from kapplyx.core.errors import InputError
from kapplyx.core.model import Manifest, Report
from kapplyx.core.options import HISTORY, Hooks, Logs, Mode, Options, Preflight
from kapplyx.manifests.loading import load
from kapplyx.manifests.sources import Input
from kapplyx.output.terminal import Terminal
from kapplyx.output.view import Observer, View
from kapplyx.release.set_input import SetInput

if TYPE_CHECKING:
    from kapplyx.project.model import Project
    from kapplyx.release.review import PlanFile

# Plain help, because rich's puts colour into pipes under GitHub Actions and is slow to import.
app = typer.Typer(
    rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
app.add_typer(cli_sandbox.app, name="sandbox")


@app.callback()
def root(version: flags.Version = False) -> None:
    """Make a Kubernetes cluster say what your YAML files say.

    \b
    Exit codes: 0 done; 1 diff found a difference; 2 bad usage or input, nothing written;
    3 an object failed; 4 no usable cluster; 70 a bug; 130 or 143 interrupted.
    """


@command(app, "apply")
def apply(
    common: Common,
    project: ProjectFlags,
    files: Files,
    labels: Labels,
    charts: ChartFlags,
    apply_flags: ApplyFlags,
    rollout: RolloutFlags,
    checks: CheckFlags,
    verdict: VerdictFlags,
    report: flags.ReportFile = None,
    plan: Annotated[str | None, Option(metavar="FILE", help="Write only if it would do just what diff saved.")] = None,
    in_sandbox: Annotated[bool, Option("--sandbox", help="Apply to a throwaway control plane.")] = False,
    kube_version: flags.KubeVersion = None,
    nodes: flags.Nodes = None,
) -> int:
    """Create each object, or compare it in full and replace it.

    \b
    Examples:
      kapplyx apply -R -f deploy/ --diff
      kapplyx apply -f deploy/ --set shop --prune --atomic
      kapplyx apply --chart ./shop --values prod.yaml --set shop --prune --atomic
      kapplyx apply -f deploy/ --sandbox
      kapplyx apply -e prod
    """
    view = common.view(report, dry_run=rollout.dry_run, changes=rollout.diff)
    given = SetFlags(files, labels, charts, apply_flags, checks, rollout, verdict)
    cli_sandbox.check_flags(common, in_sandbox, kube_version, nodes)
    sandbox = partial(cli_sandbox.temporary, common.terminal, kube_version, nodes) if in_sandbox else None
    if project.is_meant(has_other_subject=given.has_input):
        from kapplyx import cli_project

        return cli_project.apply(common, project, given, view, plan, sandbox)
    apply_flags.create_namespace |= in_sandbox and bool(charts.chart)  # which ones it uses shows only in its render
    manifests, options, chart = given.for_apply(common, details=view.needs_details, plan=plan, in_sandbox=in_sandbox)
    review = _plan_file(plan) if plan else None
    with ExitStack() as stack:
        if sandbox:
            common.kubeconfig = stack.enter_context(sandbox())
        cluster = stack.enter_context(common.interruptible_cluster(apply_flags.concurrency, _first_reads(manifests)))
        from kapplyx.release import apply as release  # imported here, while the connections open

        if in_sandbox:
            cli_sandbox.create_missing_namespaces(cluster, manifests, common.terminal)
        return code_of(release.apply(cluster, manifests, options, view.emit, chart=chart, review=review))


def _plan_file(name: str) -> "PlanFile":
    from kapplyx.release.review import PlanFile

    return PlanFile.read(name)


@command(app, "diff")
def diff(
    common: Common,
    project: ProjectFlags,
    files: Files,
    labels: Labels,
    charts: ChartFlags,
    apply_flags: ApplyFlags,
    checks: CheckFlags,
    read_only: Annotated[bool, Option("--read-only", help="Send only GETs, so that the view role is enough.")] = False,
    allow_unread: Annotated[bool, Option("--allow-unread", help="What may not be read is no difference.")] = False,
    save_plan: Annotated[str | None, Option(metavar="FILE", help="Record what is shown, for apply --plan.")] = None,
    first: Annotated[
        int | None, Option("--from", metavar="N", help="Compare this revision's input with --to; -1 is the one before.")
    ] = None,
    to: Annotated[int | None, Option(metavar="N", min=1, help="Default: the latest revision.")] = None,
    report: flags.ReportFile = None,
) -> int:
    """Show what apply would change, who has touched a set, or what a release changed.

    Exits 1 if there is a difference, or --read-only could not read something.

    \b
    Examples:
      kapplyx diff -f deploy/
      kapplyx diff -f deploy/ --set shop --prune --report diff.md
      kapplyx diff -e prod --save-plan plan.json
      kapplyx diff --set shop -n shop            # edits since the last release, and by whom
      kapplyx diff --set shop -n shop --from -1  # what the last release changed
    """
    view = common.view(report, dry_run=not first, changes=True, unchanged=False)
    mode = Mode.of(dry_run=True, read_only=read_only)
    if allow_unread and not read_only:
        raise InputError("--allow-unread needs --read-only")
    if save_plan and common.show_secrets:
        raise InputError("--save-plan takes no --show-secrets, since a plan holds no Secret value")
    given = SetFlags(files, labels, charts, apply_flags, checks, RolloutFlags(), VerdictFlags())
    has_input = files.filename or files.kustomize or any(vars(charts).values())
    if (first is not None or to) and (has_input or not (first and apply_flags.set_name)):
        raise InputError("to compare revisions, pass --set and --from, perhaps --to, and no input")
    if not first and project.is_meant(has_other_subject=bool(has_input or apply_flags.set_name)):
        from kapplyx import cli_project

        return cli_project.diff(common, project, given, view, mode, allow_unread, save_plan)
    if has_input or not apply_flags.set_name:
        loaded = given.for_diff(common, mode=mode, allow_unread=allow_unread)
        return code_of_diff(_diff_input(common, loaded, view, apply_flags.concurrency, save_plan))
    if save_plan or labels.selector(common.terminal):
        raise InputError("--save-plan and label filters need an input")
    home = Input(namespace=common.namespace, default_namespace=files.default_namespace)
    options = apply_flags.options(
        common, home, mode=mode, allow_unread=allow_unread, preflight=checks.preflight or Preflight.OFF, details=True
    )
    options = _of_one_set(common, project, options)
    return code_of_diff(_diff_stored(common, options, view, apply_flags.concurrency, first, to))


def _diff_input(common: Common, loaded: SetInput, view: View, concurrency: int, plan: str | None) -> Report:
    """Compare files or a chart with the cluster, and save the result as `plan` if that is given."""
    manifests, options, chart = loaded
    with common.interruptible_cluster(concurrency, _first_reads(manifests)) as cluster:
        from kapplyx.release import apply as release  # imported here, while the connections open

        save = None
        if plan:
            from kapplyx.release import review

            save = partial(review.save, plan)
        return release.apply(cluster, manifests, options, view.emit, chart=chart, save=save)


def _diff_stored(
    common: Common, options: Options, view: View, concurrency: int, first: int | None, to: int | None
) -> Report:
    """Compare two revisions with each other, or else the cluster with the last good one."""
    from kapplyx.release import stored

    with common.interruptible_cluster(concurrency) as cluster:
        if first:
            return stored.between(cluster, options, first, to, view.emit)
        return stored.drift(cluster, options, view.emit)


@command(app, "delete")
def delete(
    common: Common,
    project: ProjectFlags,
    files: Files,
    labels: Labels,
    set_name: flags.SetName = None,
    every: Annotated[bool, Option("--all", help="With -e: delete all sets of the environment.")] = False,
    dry_run: flags.DryRun = False,
    wait: Annotated[bool, Option("--wait", help="Wait until every object has gone.")] = False,
    orphan: Annotated[bool, Option("--orphan", help="End the set and its history, but leave its objects.")] = False,
    hooks: Annotated[bool, Option("--hooks", help="Run the pre-delete and post-delete hooks.")] = False,
    logs: flags.ShowLogs = Logs.FAILED,
    timeout: flags.Timeout = "5m",
    report: flags.ReportFile = None,
) -> int:
    """Delete the objects of some files, or of a set, in reverse order.

    \b
    Examples:
      kapplyx delete -f deploy/ --wait
      kapplyx delete --set shop -n shop --dry-run
      kapplyx delete -e staging --all
    """
    from kapplyx.release.delete import delete_manifests, delete_set

    view = common.view(report, dry_run=dry_run)
    options = Options(
        mode=Mode.of(dry_run=dry_run),
        wait=wait,
        hooks=Hooks.RUN if hooks else Hooks.LEAVE,
        logs=logs,
        timeout=parse_duration(timeout),
        set_name=set_name,
        set_namespace=common.namespace or files.default_namespace,
    )
    selector = labels.selector(common.terminal)
    if (set_name or every) and (files.filename or files.kustomize or selector):
        raise InputError("delete takes either --set or input with label filters, not both")
    if orphan and (hooks or not (set_name or every)):
        raise InputError("--orphan needs --set NAME, and takes no --hooks")
    if project.is_meant(has_other_subject=bool(set_name or files.filename or files.kustomize)):
        from kapplyx import cli_project

        return cli_project.delete(common, project, options, view, every=every, orphan=orphan)
    if every:
        raise InputError("--all needs -e NAME")
    manifests = [] if set_name else load(files.input(common, labels), lambda each: common.terminal.warn(str(each)))
    with common.interruptible_cluster() as cluster:
        if set_name:
            return code_of(delete_set(cluster, options, view.emit, orphan=orphan))
        return code_of(delete_manifests(cluster, manifests, options, view.emit))


@command(app, "sets")
def sets_(
    common: Common,
    all_namespaces: Annotated[bool, Option("-A", "--all-namespaces", help="Look in every namespace.")] = False,
) -> int:
    """List what is deployed here: each set, its latest revision and its lock.

    \b
    Example:
      kapplyx sets -A
    """
    from kapplyx.output import sets
    from kapplyx.release.status import list_sets

    as_json, cluster = common.wants_json(), common.connect()
    namespace = "" if all_namespaces else common.namespace or cluster.namespace
    sets.print_sets(common.terminal, list_sets(cluster, namespace, common.terminal.emit), namespace, as_json=as_json)
    return Exit.OK


@command(app, "history")
def history_(common: Common, project: ProjectFlags, set_name: flags.TheSet = None) -> int:
    """List a set's revisions, oldest first.

    \b
    Example:
      kapplyx history --set shop -n shop
    """
    from kapplyx.output import sets
    from kapplyx.release.sets.history import History

    as_json = common.wants_json()
    options = _of_one_set(common, project, Options(set_name=set_name, set_namespace=common.namespace))
    sets.print_history(common.terminal, History.read(common.connect(), options).listed, as_json=as_json)
    return Exit.OK


@command(app, "show")
def show(
    common: Common,
    project: ProjectFlags,
    set_name: flags.TheSet = None,
    part: Annotated[
        flags.Part | None, Argument(metavar="[values|notes]", help="A chart's, in place of the input.")
    ] = None,
    revision: Annotated[int | None, Option(metavar="N", min=1, help="Default: the last successful one.")] = None,
) -> int:
    """Print a revision's input, as YAML that apply takes, or its chart's values or notes.

    \b
    Examples:
      kapplyx show values --set shop -n shop
      kapplyx show --set shop -n shop --revision 3
    """
    from kapplyx.output import sets
    from kapplyx.release import stored

    as_json = common.format("yaml", "text", "json") == "json"
    options = Options(set_name=set_name, set_namespace=common.namespace, show_secrets=common.show_secrets)
    options = _of_one_set(common, project, options)
    terminal, asked = common.terminal, (common.connect(), options, revision, common.terminal.emit)
    if part == flags.Part.VALUES:
        sets.print_values(terminal, stored.show_values(*asked), as_json=as_json)
    elif part == flags.Part.NOTES:
        sets.print_notes(terminal, stored.show_chart(*asked).notes, as_json=as_json)
    else:
        sets.print_input(terminal, stored.show(*asked), as_json=as_json)
    return Exit.OK


@command(app, "rollback")
def rollback(
    common: Common,
    project: ProjectFlags,
    rollout: RolloutFlags,
    set_name: flags.TheSet = None,
    only: Annotated[
        flags.Texts, Argument(metavar="[KIND/NAME...]", help="Take back only these, and prune nothing.")
    ] = None,
    to: Annotated[
        int | None, Option(metavar="N", min=1, help="Default: the newest successful revision before the latest.")
    ] = None,
    hooks: Annotated[bool, Option("--hooks", help="Run that revision's rollback hooks.")] = False,
    recreate: flags.Recreate = False,
    timeout: flags.Timeout = "5m",
    report: flags.ReportFile = None,
) -> int:
    """Take a set, or single objects of it, back to an earlier revision.

    \b
    Examples:
      kapplyx rollback --set shop -n shop --dry-run --diff
      kapplyx rollback --set shop -n shop --to 3 --wait
      kapplyx rollback --set shop -n shop deployment/web
    """
    from kapplyx.release.rollback import roll_back

    view = common.view(report, dry_run=rollout.dry_run, changes=rollout.diff)
    options = Options(
        set_name=set_name,
        set_namespace=common.namespace,
        hooks=Hooks.RUN if hooks else Hooks.LEAVE,
        recreate=recreate,
        timeout=parse_duration(timeout),
        show_secrets=common.show_secrets,
        details=view.needs_details,
        **rollout.values(),
    )
    options, its_project = _one_set(common, project, options)
    with common.interruptible_cluster() as cluster:
        siblings = None
        if its_project:
            from kapplyx.project.beyond import deployed_siblings

            siblings = deployed_siblings(cluster, its_project)
        keep = rollout.history is None
        return code_of(
            roll_back(cluster, to, options, view.emit, keep_as_many=keep, only=only or (), siblings=siblings)
        )


@command(app, "status")
def status(common: Common, project: ProjectFlags, set_name: flags.TheSet = None) -> int:
    """Show a set's latest revision, its lock and its members. Exits 3 unless it is deployed and all are ready.

    \b
    Examples:
      kapplyx status --set shop -n shop
      kapplyx status -e prod
    """
    if project.is_meant(has_other_subject=bool(set_name)):
        from kapplyx import cli_project

        return cli_project.status(common, project)
    from kapplyx.output import sets
    from kapplyx.release.status import set_status

    as_json = common.wants_json()
    options = _of_one_set(common, project, Options(set_name=set_name, set_namespace=common.namespace))
    found = set_status(common.connect(), options)
    sets.print_status(common.terminal, found, as_json=as_json)
    if not found.is_deployed:
        common.terminal.error(
            f"the set {set_name} is not deployed: no run has succeeded since it was created or deleted"
        )
    return Exit.OK if found.ready else Exit.FAILED


@command(app, "list")
def list_(
    common: Common,
    labels: Labels,
    where: flags.Where,
    layout: flags.Layout,
    words: Annotated[
        flags.Texts, Argument(metavar="[KIND[,KIND] [NAME...] | KIND/NAME...]", help="Default: all kinds but events.")
    ] = None,
    set_name: Annotated[str | None, Option("--set", metavar="NAME", help="Only the members of this set.")] = None,
    print_selector: Annotated[bool, Option("--print-selector", help="Print the selector, and stop.")] = False,
    fail_if_empty: Annotated[bool, Option("--fail-if-empty", help="Exit 1 if nothing is found.")] = False,
) -> int:
    """List objects. Every label flag narrows the result.

    \b
    Examples:
      kapplyx list deploy,svc --has-label team --match-label app=shop
      kapplyx list -A -l 'tier in (web,api)' --no-label canary -o name
      kapplyx list --set shop -n shop
      kapplyx list pods --sort-by .status.startTime -o 'custom-columns=NAME:.metadata.name,IP:.status.podIP'
    """
    from kapplyx.commandline.listing import list_objects

    selector = labels.selector(common.terminal)
    return list_objects(
        common,
        where,
        layout,
        words or [],
        selector,
        set_name,
        print_selector=print_selector,
        fail_if_empty=fail_if_empty,
    )


@command(app, "watch")
def watch(
    common: Common,
    labels: Labels,
    where: flags.Where,
    kind: Annotated[str, Argument(metavar="KIND")],
    predicate: Annotated[
        flags.Texts, Option(metavar="NAMES", help="Only changes of generation, labels, annotations or finalizers.")
    ] = None,
) -> int:
    """Print a line for each change, missed deletes too.

    \b
    Examples:
      kapplyx watch deploy --predicate generation,labels
      kapplyx watch pods -A -l app=shop -o json
    """
    from kapplyx import query
    from kapplyx.commandline.listing import query_of
    from kapplyx.output import streams

    as_json = common.wants_json()
    predicates = query.Predicates(*flags.split(predicate))
    selector = labels.selector(common.terminal)
    cluster = common.connect()
    chosen = query_of(where, kind, selector, common.namespace or cluster.namespace)
    process.collect_garbage_sooner()
    events = query.watch(cluster, chosen, predicates, common.terminal.emit)
    streams.print_events(
        common.terminal, events, as_json=as_json, namespaces=not chosen.namespace, show_secrets=common.show_secrets
    )
    return Exit.OK


@command(app, "sync")
def sync(
    common: Common,
    files: Files,
    labels: Labels,
    apply_flags: ApplyFlags,
    interval: Annotated[str, Option(metavar="DURATION", help="The time between full passes.")] = "5m",
    history: Annotated[int, Option(metavar="N", help="Revisions of the set to keep; 0 writes none.")] = HISTORY,
    health_addr: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve /healthz, /readyz and Prometheus /metrics.")
    ] = None,
) -> int:
    """Apply, then repair drift and follow the files until stopped.

    \b
    Examples:
      kapplyx sync -f deploy/ --set shop --prune
    """
    from kapplyx.output import streams
    from kapplyx.sync import loop
    from kapplyx.sync.files import FollowedInput
    from kapplyx.sync.state import SyncState

    common.terminal = Terminal(progress=False)
    as_json = common.wants_json()
    given = files.input(common, labels)
    options = apply_flags.options(common, given, history=history)
    if (seconds := parse_duration(interval)) < 1:
        raise InputError("--interval must be at least 1s")
    emit = partial(streams.print_actions, common.terminal, as_json=as_json)
    process.collect_garbage_sooner()
    state = SyncState(options.timeout)
    with streams.logging_fatal_errors(common.terminal, as_json=as_json), ExitStack() as stack:
        if health_addr is not None:
            from kapplyx.sync import health

            stack.enter_context(health.serving(health_addr, state, emit))
        followed = FollowedInput(given, emit)
        with common.interruptible_cluster(apply_flags.concurrency) as cluster:
            loop.sync(cluster, followed, options, seconds, emit, state)
    return Exit.OK


def _of_one_set(common: Common, project: ProjectFlags, options: Options) -> Options:
    """The options of a command that is about one set. With `-e`, the project says where that set is."""
    return _one_set(common, project, options)[0]


def _one_set(common: Common, project: ProjectFlags, options: Options) -> "tuple[Options, Project | None]":
    if project.is_meant(has_other_subject=bool(options.set_name)):
        from kapplyx import cli_project

        return cli_project.one_set(common, project, options)
    if not options.set_name:
        raise InputError("name the set with --set NAME")
    return options, None


def _first_reads(manifests: Sequence[Manifest]) -> int:
    """How many connections the first reads need. Open no more, since each TLS handshake costs CPU time."""
    kinds = {each.ref.group_kind for each in manifests}
    return min(len(manifests) + 1, len(kinds) + 3)


def run(args: list[str], program: str = "kapplyx", *, observer: Observer | None = None) -> int:
    """Run one command line and return its exit code. `observer` sees the events of apply, diff, delete and rollback."""
    return exits.run(app, args, program, observer)


def main() -> NoReturn:
    process.take_over()
    as_plugin = Path(sys.argv[0]).stem == "kubectl-applyx"
    code = run(sys.argv[1:], "kubectl applyx" if as_plugin else "kapplyx")
    # Output is flushed as it is written. A normal exit would wait for abandoned requests.
    os._exit(code)
