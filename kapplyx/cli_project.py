"""What `-e` does to a command: read the project file, pin the cluster, and cover the sets that are picked."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import copy
from functools import partial
from pathlib import Path

from kapplyx.cluster import kubeconfig
from kapplyx.cluster.client import CONCURRENCY, Cluster
from kapplyx.commandline import set_keys
from kapplyx.commandline.exits import Exit, code_of, code_of_diff
from kapplyx.commandline.flags import Common, ProjectFlags, parse_duration
from kapplyx.commandline.set_flags import SetFlags
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import InputError, Problem, Source
from kapplyx.core.options import Mode, Options
from kapplyx.core.pool import gather
from kapplyx.core.programs import CORES
from kapplyx.manifests.sources import PROJECT_FILE
from kapplyx.output import project as printing
from kapplyx.output.view import View
from kapplyx.project.file import ProjectFile
from kapplyx.project.model import Project
from kapplyx.project.pinning import context_for
from kapplyx.release.set_input import SetInput


def read(common: Common, flags: ProjectFlags, *, is_pinned: bool = True) -> Project:
    """Read the project for `-e`, with the sets of `--set` picked, and make `common` connect to its cluster."""
    name, named = flags.project or PROJECT_FILE, common.invocation.obj.named
    file = ProjectFile(name, set_keys.keys(Path(name).parent))
    if not flags.env:
        raise InputError([Problem(f"pick an environment with -e: {', '.join(file.environments)}", Source(name))])
    if named.keys() & {"filename", "kustomize", "chart", "default_namespace"}:
        raise InputError("-e takes its input from the project, and so no -f, -k, --chart or --default-namespace")
    for each in named.get("set_name", ()):
        Options(set_name=each)  # it knows what to say of Helm's --set KEY=VALUE
    project = file.project(flags.env, flags.var or (), common.namespace).only(named.get("set_name", ()))
    if is_pinned:
        common.context = context_for(project, common.context, *kubeconfig.addresses(common.kubeconfig)) or None
    return project


def one_set(common: Common, flags: ProjectFlags, options: Options) -> tuple[Options, Project]:
    """The options of a command that is about one set, with where the project has that set."""
    project, named = read(common, flags), common.invocation.obj.named
    if len(set(named.get("set_name", ()))) != 1:
        raise InputError(f"pick one set with --set: {', '.join(project.sets)}")
    return project.located(project.picked[0], options), project


def apply(
    common: Common,
    flags: ProjectFlags,
    given: SetFlags,
    view: View,
    plan: str | None,
    sandbox: Callable[[], AbstractContextManager[str]] | None,
) -> Exit:
    project = read(common, flags, is_pinned=not sandbox)

    def load(own: SetFlags, of_set: Common) -> SetInput:
        own.rollout.dry_run = given.rollout.dry_run
        own.writing.create_namespace |= bool(sandbox)
        return own.for_apply(of_set, details=view.needs_details, plan=plan, in_sandbox=bool(sandbox))

    inputs, concurrency = _load(common, project, given, load)
    review = None
    if plan:
        from kapplyx.project.plans import ProjectPlanFile

        review = ProjectPlanFile(plan)
    with ExitStack() as stack:
        if sandbox:
            common.kubeconfig = stack.enter_context(sandbox())
        cluster = stack.enter_context(_connected(common, concurrency))
        from kapplyx.project.apply import apply  # imported here, while the connections open

        emit = stack.enter_context(printing.shown(view, project.picked))
        unpicked = partial(_load_unpicked, common, project, given)
        return code_of(apply(cluster, project, inputs, unpicked, emit, review=review))


def diff(
    common: Common, flags: ProjectFlags, given: SetFlags, view: View, mode: Mode, allow_unread: bool, plan: str | None
) -> Exit:
    project = read(common, flags)
    inputs, concurrency = _load(
        common, project, given, lambda own, of_set: own.for_diff(of_set, mode=mode, allow_unread=allow_unread)
    )
    with _connected(common, concurrency) as cluster, printing.shown(view, project.picked) as emit:
        from kapplyx.project.apply import apply  # imported here, while the connections open

        unpicked = partial(_load_unpicked, common, project, given)
        return code_of_diff(apply(cluster, project, inputs, unpicked, emit, save_plan=plan))


def delete(common: Common, flags: ProjectFlags, options: Options, view: View, *, every: bool, orphan: bool) -> Exit:
    from kapplyx.project.delete import delete

    project = read(common, flags)
    if every == bool(options.set_name):
        raise InputError(f"delete -e takes either --all, or --set for some of these: {', '.join(project.sets)}")
    with _connected(common, CONCURRENCY) as cluster, printing.shown(view, project.picked) as emit:
        return code_of(delete(cluster, project, options, emit, orphan=orphan))


def status(common: Common, flags: ProjectFlags) -> Exit:
    from kapplyx.project import records
    from kapplyx.project.status import statuses

    as_json, project = common.wants_json(), read(common, flags)
    cluster = common.connect()
    found, unlisted = statuses(cluster, project), records.unlisted(cluster, project)
    printing.print_status(common.terminal, project.environment, found, unlisted, cluster.context, as_json=as_json)
    return Exit.OK if all(each.ready for each, _ in found) else Exit.FAILED


def _load(
    common: Common, project: Project, given: SetFlags, load: Callable[[SetFlags, Common], SetInput]
) -> tuple[dict[str, SetInput], int]:
    """Read the files of each picked set. Also returns the least `concurrency` of them, since they share connections."""
    limits = []

    def load_one(name: str) -> SetInput | list[Problem]:
        entry = project.sets[name]
        try:
            own, of_set = _flags_of(common, project, given, name, common.invocation.obj.named)
            limits.append(own.writing.concurrency)
            loaded = load(own, of_set)
        except InputError as error:
            return [Problem(f"set {name}: {each.message}", each.source or entry.source) for each in error.problems]
        return loaded._replace(options=project.located(name, loaded.options))

    found = dict(zip(project.picked, gather(load_one, project.picked, CORES, Deadline()), strict=True))
    if problems := [problem for each in found.values() if isinstance(each, list) for problem in each]:
        raise InputError(problems)
    return {name: each for name, each in found.items() if isinstance(each, SetInput)}, min(limits)


def _load_unpicked(common: Common, project: Project, given: SetFlags, name: str) -> SetInput:
    """As the file alone has it, since the flags on the command line are meant for the picked sets."""
    own, of_set = _flags_of(common, project, given, name, {})
    loaded = own.for_apply(of_set, details=False, plan=None, in_sandbox=False)
    return loaded._replace(options=project.located(name, loaded.options))


def _flags_of(
    common: Common, project: Project, given: SetFlags, name: str, named: Mapping[str, object]
) -> tuple[SetFlags, Common]:
    entry, of_set = project.sets[name], copy(common)
    of_set.namespace, of_set.terminal = None, common.terminal.of_set(name)
    own = set_keys.flags_of(entry.settings, given, named, waits=bool(project.needed_by.get(name)))
    if not own.has_input:
        raise InputError("it has no filename, kustomize or chart")
    own.writing.set_name, own.files.default_namespace = name, entry.namespace
    return own, of_set


@contextmanager
def _connected(common: Common, concurrency: int) -> Iterator[Cluster]:
    """A `--timeout` on the command line is for all sets together."""
    timeout = next(map(parse_duration, common.invocation.obj.named.get("timeout", ())), None)
    with common.interruptible_cluster(concurrency, open_ahead=concurrency) as cluster:
        yield cluster.within(Deadline(timeout, cluster.deadline))
