"""Offer the values of flags and arguments when the user presses Tab. Whatever goes wrong, nothing is printed."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from typer._click.shell_completion import CompletionItem

from kapplyx.cluster import discovery, kubeconfig
from kapplyx.cluster.client import METADATA, Cluster, connect
from kapplyx.commandline import set_keys
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import KapplyxError
from kapplyx.core.model import Collection
from kapplyx.manifests.sources import PROJECT_FILE
from kapplyx.project.file import ProjectFile
from kapplyx.project.pinning import context_for
from kapplyx.release.sets.applyset import ID, RECORD_PREFIX
from kapplyx.rules import kinds

PATIENCE = 2.0
"""Seconds for a login and the cluster's answer."""

_FORMATS = {"list": ("table", "wide", "name", "json", "yaml", "custom-columns="), "show": ("yaml", "text", "json")}

Offer = Callable[[Any, str], Iterable[str]]
"""A function from typer's context, which has the flags so far, and the start of a word, to the possible words."""


def attach(command: Any) -> None:
    """Make the parameters of this command, and of those below it, complete their values."""
    for parameter in command.params:
        if offer := _OFFERS.get(parameter.name):
            parameter.shell_complete = partial(_complete, offer)
    for each in getattr(command, "commands", {}).values():
        attach(each)


def _complete(offer: Offer, line: Any, start: str) -> list[CompletionItem]:
    with suppress(KapplyxError), _detached():
        # The shell gets these as code, and a name may come from a server or a repository that is not to be trusted.
        words = {word for word in offer(line, start) if all(each.isalnum() or each in "-_.,:/@=+" for each in word)}
        return [CompletionItem(word) for word in sorted(words) if word and word.startswith(start)]
    return []


@contextmanager
def _detached() -> Iterator[None]:
    """Keep a credential plugin from asking or printing anything in the middle of the command line."""
    saved = {number: os.dup(number) for number in (0, 2)}
    try:
        with Path(os.devnull).open("r+b") as nothing:
            for number in saved:
                os.dup2(nothing.fileno(), number)
        yield
    finally:
        for number, copy in saved.items():
            os.dup2(copy, number)
            os.close(copy)


def _project_file(line: Any) -> ProjectFile:
    name = _path(line, "project") or PROJECT_FILE
    return ProjectFile(name, set_keys.keys(Path(name).parent))


def _path(line: Any, flag: str) -> str | None:
    """Return the file that a flag names. The shell has not expanded it yet, and a pipe could block."""
    if not (given := line.params.get(flag)):
        return None
    name: str = os.path.expanduser(os.path.expandvars(given))  # noqa: PTH111 (Path raises for an unknown user)
    if not Path(name).is_file():
        raise KapplyxError
    return name


def _cluster(line: Any) -> Cluster:
    flags, config = line.params, _path(line, "kubeconfig")
    context = flags.get("context")
    if flags.get("env"):
        project = _project_file(line).project(flags["env"], flags.get("var") or ())
        context = context_for(project, context, *kubeconfig.addresses(config))
    user, groups = flags.get("as_user"), flags.get("as_group") or ()
    cluster = connect(config, context, as_user=user, as_groups=groups, request_timeout=PATIENCE, retries=False)
    return cluster.within(Deadline(PATIENCE))


def _sets(line: Any, start: str) -> Iterable[str]:
    flags = line.params
    if flags.get("env") or flags.get("project"):
        return _project_file(line).sets_in(flags.get("env"))
    cluster = _cluster(line)
    home = Collection(kinds.CONFIG_MAPS, flags.get("namespace") or flags.get("default_namespace") or cluster.namespace)
    names = (each["metadata"]["name"] for each in cluster.items(home, {"labelSelector": ID}, accept=METADATA))
    return [name.removeprefix(RECORD_PREFIX) for name in names if name.startswith(RECORD_PREFIX)]


def _namespaces(line: Any, start: str) -> Iterable[str]:
    return [
        each["metadata"]["name"] for each in _cluster(line).items(Collection(kinds.NAMESPACES, ""), accept=METADATA)
    ]


def _kinds(line: Any, start: str, verb: str) -> Iterable[str]:
    found = discovery.catalog(_cluster(line)).preferred()
    return [f"{each.plural}.{each.group}".rstrip(".") for each in found if verb in each.verbs]


def _listed_kinds(line: Any, start: str) -> Iterable[str]:
    """Complete the last of `KIND,KIND`. The words after the first are names."""
    if line.params.get("words") or "/" in start:
        return []
    return [start[: start.rfind(",") + 1] + each for each in _kinds(line, start, "list")]


_OFFERS: dict[str, Offer] = {
    "set_name": _sets,
    "env": lambda line, _: _project_file(line).environments,
    "namespace": _namespaces,
    "default_namespace": _namespaces,
    "context": lambda line, _: kubeconfig.addresses(_path(line, "kubeconfig"))[1],
    "output": lambda line, _: _FORMATS.get(line.command.name, ("text", "json")),
    "words": _listed_kinds,
    "kind": partial(_kinds, verb="watch"),
}
