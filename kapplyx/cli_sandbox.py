"""The `sandbox` sub-commands, and the steps that `--sandbox` adds to `apply`.

`kapplyx.sandbox` is imported inside each function, because it needs POSIX and slows the start of other commands.
"""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

from typer import Argument, Option, Typer

from kapplyx.cluster.client import Cluster
from kapplyx.commandline import flags
from kapplyx.commandline.exits import Exit
from kapplyx.commandline.flags import Common, KubeVersion, Nodes
from kapplyx.core.errors import InputError
from kapplyx.core.model import Manifest, Target
from kapplyx.output.terminal import Terminal
from kapplyx.rules.kinds import NAMESPACE, NAMESPACES

app = Typer(help="Run a throwaway real control plane, with no Docker and no root.")


@flags.command(app, "up")
def up(common: Common, kube_version: KubeVersion = None, nodes: Nodes = 0) -> int:
    """Start a sandbox and leave it running.

    \b
    Example:
      eval "$(kapplyx sandbox up)"
    """
    from kapplyx.sandbox import binaries, lifecycle

    as_json = common.wants_json()
    with lifecycle.started(binaries.locate(kube_version, common.terminal.emit), nodes=nodes or 0, detach=True) as path:
        kubeconfig = str(path)
    if as_json:
        common.terminal.out.json({"kubeconfig": kubeconfig})
    else:
        common.terminal.out.line(f"export KUBECONFIG={shlex.quote(kubeconfig)}")
    common.terminal.note("The sandbox is up. Stop it with: kapplyx sandbox down")
    return Exit.OK


@flags.command(app, "down")
def down(common: Common, every: Annotated[bool, Option("--all", help="Stop all that up left.")] = False) -> int:
    """Stop a sandbox and delete its data.

    It is the one that --kubeconfig or KUBECONFIG names, or else the only one.
    """
    from kapplyx.sandbox import lifecycle, plane

    if common.context not in (None, plane.CONTEXT):
        raise InputError(f"--context {common.context} is not a sandbox's, so nothing was stopped")
    stopped = lifecycle.down(common.kubeconfig, every=every)
    common.terminal.note(f"Stopped {', '.join(map(str, stopped))}" if stopped else "No such sandbox is up.")
    return Exit.OK


@flags.command(app, "run", allow_interspersed_args=False)
def run(
    common: Common,
    command: Annotated[list[str], Argument(metavar="-- COMMAND...")],
    kube_version: KubeVersion = None,
    nodes: Nodes = 0,
) -> int:
    """Run a command against a new sandbox.

    The command gets KUBECONFIG, and its exit code is passed on.

    \b
    Example:
      kapplyx sandbox run -- sh -c 'kapplyx apply -f deploy/ && kubectl get all'
    """
    from kapplyx.sandbox import lifecycle

    return lifecycle.run(command, kube_version, nodes or 0, common.terminal.emit)


def check_flags(common: Common, in_sandbox: bool, kube_version: str | None, nodes: int | None) -> None:
    """Refuse the flags of `apply` that contradict `--sandbox`, or that need it."""
    if in_sandbox and (common.kubeconfig or common.context):
        raise InputError("--sandbox makes its own cluster, so it takes no --kubeconfig or --context")
    if (kube_version or nodes is not None) and not in_sandbox:
        raise InputError(f"{'--kube-version' if kube_version else '--nodes'} needs --sandbox")


@contextmanager
def temporary(terminal: Terminal, kube_version: str | None, nodes: int | None) -> Iterator[str]:
    """Run a sandbox for the length of the block, and yield the path of its kubeconfig."""
    from kapplyx.sandbox import binaries, lifecycle

    programs = binaries.locate(kube_version, terminal.emit)
    with lifecycle.started(programs, nodes=1 if nodes is None else nodes) as kubeconfig:
        try:
            yield str(kubeconfig)
        finally:
            terminal.note("This was a sandbox, in which no container ran.")


def create_missing_namespaces(cluster: Cluster, manifests: Sequence[Manifest], terminal: Terminal) -> None:
    """Create the namespaces that the input uses but does not define, since the real cluster would have them.

    Unlike `--create-namespace`, this also writes under `--dry-run`, and adds nothing to the results.
    """
    defined = {manifest.ref.name for manifest in manifests if manifest.ref.group_kind == NAMESPACE}
    used = {cluster.namespace, *(manifest.ref.namespace for manifest in manifests)}
    for name in sorted(used - defined - {""}):
        target = Target(NAMESPACES, "", name)
        if not cluster.get(target):
            terminal.note(f"Creating the namespace {name} in the sandbox, since the input takes it for granted")
            cluster.create(target, target.stub())
