"""What a prune has to know beyond the inputs of the run. Nothing is read until some set has a member to prune.

Each answer is kept, so that the run does what its rehearsal has shown.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import Failure, Forbidden, InputError
from kapplyx.core.events import Emit, Warn, ignore
from kapplyx.core.model import PART_OF, Body, Collection, Ref, Resource, Target
from kapplyx.core.options import Mode
from kapplyx.core.paths import label
from kapplyx.core.plan import Plan
from kapplyx.core.pool import gather
from kapplyx.core.programs import CORES
from kapplyx.project.model import Project
from kapplyx.release.apply import open_and_plan
from kapplyx.release.set_input import SetInput
from kapplyx.release.sets.applyset import ApplySet
from kapplyx.release.sets.session import Sessions
from kapplyx.release.siblings import Inputs, Siblings
from kapplyx.rules import kinds
from kapplyx.rules.ordering import order

Load = Callable[[str], SetInput]
"""Reads the files of a set that is not picked."""


class Beyond:
    def __init__(self, cluster: Cluster, project: Project, load: Load | None, emitter: Callable[[str], Emit]) -> None:
        """Without `load`, as in a rollback, which reads no files, only what is deployed counts."""
        self._cluster = cluster
        self._project = project
        self._load = load
        self._emitter = emitter
        self._ids = {name: ApplySet(name, each.namespace).id for name, each in project.sets.items()}
        self._reading = threading.Lock()
        self._unpicked: Inputs | None = None
        self._users: dict[str, Mapping[Ref, Sequence[str]]] = {}

    def unpicked(self, asker: str) -> Inputs:
        """The inputs of the sets that `--set` has left out. The first to ask warns of any that cannot be read."""
        with self._reading:
            if self._unpicked is None and self._load:
                names = [name for name in self._project.sets if name not in self._project.picked]
                found = dict(
                    zip(
                        names,
                        gather(partial(self._plan, self._load), names, CORES, self._cluster.deadline),
                        strict=True,
                    )
                )
                self._cluster.deadline.check()
                for name, cause in ((name, each) for name, each in found.items() if isinstance(each, str)):
                    self._emitter(asker)(Warn(f"cannot tell whether the set {name} wants what is pruned: {cause}"))
                plans = {name: each for name, each in found.items() if isinstance(each, Plan)}
                self._unpicked = Inputs(plans, {name: self._ids[name] for name in plans})
            return self._unpicked or Inputs({}, {})

    def _plan(self, load: Load, name: str) -> Plan | str:
        try:
            manifests, options, chart = load(name)
            options = replace(options, mode=Mode.LOCAL_PREVIEW, timeout=None)
            with Sessions(self._cluster, options, ignore).next() as session:
                return open_and_plan(session, manifests, options, ignore, chart) or str(session.error)
        except (InputError, Failure) as error:
            return str(error).partition("\n")[0]
        return "another run is changing it"

    def deployed_users(self, ref: Ref) -> Sequence[str]:
        """The sets with a workload in the cluster that cannot start without an object."""
        if ref.group or not ref.namespace or len(self._ids) == 1:
            return ()
        with self._reading:
            if ref.namespace not in self._users:
                self._users[ref.namespace] = self._users_in(ref.namespace)
            return self._users[ref.namespace].get(ref, ())

    def _users_in(self, namespace: str) -> dict[Ref, list[str]]:
        def read(kind: Resource) -> list[Body]:
            with suppress(Forbidden):
                return self._cluster.items(Collection(kind, namespace), {"labelSelector": PART_OF})
            return []

        names: dict[str | None, str] = {each: name for name, each in self._ids.items()}
        found: dict[Ref, list[str]] = {}
        for kind, workloads in zip(
            kinds.LASTING_WORKLOADS, self._cluster.gather(read, kinds.LASTING_WORKLOADS), strict=True
        ):
            for live in workloads:
                if name := names.get(label(live, PART_OF)):
                    for need in order.required_by_pods(Target.of(kind, live), live):
                        found.setdefault(need, []).append(name)
        return found


def deployed_siblings(cluster: Cluster, project: Project) -> Siblings:
    """The other sets as they run, for a command that is about one set and reads no set's files."""
    return Siblings(project.picked[0], beyond=Beyond(cluster, project, None, lambda _: ignore))
