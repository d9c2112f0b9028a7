"""What the records of sets in the cluster say about a project."""

from collections.abc import Iterable
from contextlib import suppress

from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import Failure, Forbidden, InputError, Problem
from kapplyx.core.model import Body, Collection
from kapplyx.project.model import Project
from kapplyx.release.sets.applyset import RECORD_PREFIX, ApplySet
from kapplyx.rules import kinds
from kapplyx.rules.formats.record import ENVIRONMENT, PROJECT, is_installed, was_deleted


def check_environment(cluster: Cluster, project: Project) -> None:
    """Raise InputError if a picked set is of another environment."""
    cluster.gather(lambda name: _located(project, name).read(cluster), project.picked)


def check_needs_are_deployed(cluster: Cluster, project: Project) -> None:
    """Raise InputError if a picked set needs one that is not picked, and has never been deployed."""
    needers = {need: name for name in project.picked for need in project.sets[name].needs if need not in project.picked}
    problems = [
        Problem(f"the set {name} needs {need}, which is not deployed; add --set {need}", project.sets[name].source)
        for (need, name), deployed in zip(needers.items(), _are_deployed(cluster, project, needers), strict=True)
        if deployed is False
    ]
    if problems:
        raise InputError(problems)


def check_needers_have_gone(cluster: Cluster, project: Project) -> None:
    """Raise InputError if a picked set is needed by one that is not picked, and is deployed."""
    others = {name: each for name, each in project.sets.items() if name not in project.picked}
    needs = {name: need for name, each in others.items() for need in each.needs if need in project.picked}
    problems = [
        Problem(
            f"the set {name} is deployed, and needs {need}; add --set {name}, or take {need} out of its needs",
            others[name].source,
        )
        for (name, need), deployed in zip(needs.items(), _are_deployed(cluster, project, needs), strict=True)
        if deployed
    ]
    if problems:
        raise InputError(problems)


def _are_deployed(cluster: Cluster, project: Project, names: Iterable[str]) -> list[bool | None]:
    """None for a set whose record may not be read, as that of another team."""

    def is_deployed(name: str) -> bool | None:
        with suppress(Forbidden):
            return is_installed(_located(project, name).read(cluster))
        return None

    return cluster.gather(is_deployed, list(names))


def _located(project: Project, name: str) -> ApplySet:
    return ApplySet(name, project.sets[name].namespace, project.environment)


def unlisted(cluster: Cluster, project: Project) -> list[tuple[str, str]]:
    """The name and namespace of each set of the environment that has left the file.

    Whoever may not list ConfigMaps everywhere learns of those in the namespaces that the file still uses.
    """
    query = {"labelSelector": f"{PROJECT}={project.environment.project},{ENVIRONMENT}={project.environment.name}"}

    def search(namespace: str) -> list[Body]:
        try:
            return cluster.items(Collection(kinds.CONFIG_MAPS, namespace), query)
        except Forbidden:
            homes = () if namespace else {each.namespace for each in project.sets.values()}
            return [record for records in cluster.gather(search, homes) for record in records]

    found = set()
    with suppress(Failure):
        for record in search(""):
            applyset = ApplySet(record["metadata"]["name"].removeprefix(RECORD_PREFIX), record["metadata"]["namespace"])
            if applyset.owns(record) and not was_deleted(record):
                found.add((applyset.name, applyset.home.name))
    if project.has_other_namespace:  # the file's own sets are elsewhere, and have not left it
        return sorted(each for each in found if each[0] not in project.sets)
    return sorted(found - {(name, each.namespace) for name, each in project.sets.items()})
