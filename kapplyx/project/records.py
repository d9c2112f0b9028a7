"""What the records of sets in the cluster say about a project."""

from contextlib import suppress

from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import Failure, Forbidden, InputError, Problem
from kapplyx.core.model import Body, Collection
from kapplyx.project.model import Project
from kapplyx.release.sets.applyset import RECORD_PREFIX, ApplySet
from kapplyx.rules import kinds
from kapplyx.rules.formats.record import ENVIRONMENT, PROJECT, is_installed, was_deleted


def read(cluster: Cluster, project: Project, names: list[str]) -> list[Body | None]:
    """The record of each set. Raises InputError if one is of another environment."""
    sets = [ApplySet(name, project.sets[name].namespace, project.environment) for name in names]
    return cluster.gather(lambda each: each.read(cluster), sets)


def check_needs_are_deployed(cluster: Cluster, project: Project) -> None:
    """Raise InputError if a picked set needs one that is not picked, and has never been deployed."""
    needers = {need: name for name in project.picked for need in project.sets[name].needs if need not in project.picked}
    problems = [
        Problem(f"the set {name} needs {need}, which is not deployed; add --set {need}", project.sets[name].source)
        for (need, name), record in zip(needers.items(), read(cluster, project, list(needers)), strict=True)
        if not is_installed(record)
    ]
    if problems:
        raise InputError(problems)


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
    return sorted(found - {(name, each.namespace) for name, each in project.sets.items()})
