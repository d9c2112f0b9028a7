"""One saved plan for all sets of a run. It holds for all of them, or for none."""

import json
from collections.abc import Mapping

from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import Failure
from kapplyx.core.text import abridged
from kapplyx.manifests.reading import read_whole
from kapplyx.project.model import Project
from kapplyx.project.rehearsal import Rehearsal
from kapplyx.release import review
from kapplyx.release.review import PlanFile
from kapplyx.release.set_input import SetInput
from kapplyx.rules.formats import project_plan, saved_plan
from kapplyx.rules.formats.project_plan import ProjectPlan
from kapplyx.rules.masking.redact import Masker


def save(
    file: str, cluster: Cluster, project: Project, given: Mapping[str, SetInput], rehearsal: Rehearsal, masker: Masker
) -> None:
    salt = saved_plan.new_salt()
    runs = {
        name: (each.run, each.changes)
        for name, each in rehearsal.sets.items()
        if each.run and each.changes and not each.unknown
    }
    plans = cluster.gather(lambda each: review.as_saved(*each, masker), runs.values())
    plan = ProjectPlan(
        project=project.environment.project,
        environment=project.environment.name,
        salt=salt,
        sets=dict(zip(runs, plans, strict=True)),
        unknown={name: _hash(each, salt) for name, each in given.items() if name not in runs},
    )
    review.write(file, project_plan.dumps(plan))


class ProjectPlanFile:
    """A saved plan, to which `apply -e --plan` holds each set."""

    def __init__(self, file: str) -> None:
        self._saved = project_plan.loads(read_whole(file, saved_plan.MAX_BYTES), file)
        self.reviews = {name: PlanFile(each) for name, each in self._saved.sets.items()}

    def check_scope(self, project: Project) -> None:
        """Raise Failure unless it is the plan of just these sets."""
        saved, picked = self._saved, set(project.picked)
        if (saved.project, saved.environment) != project.environment:
            raise _refusal(f"it is for the environment {saved.environment} of the project {saved.project}")
        if more := sorted(picked.difference(saved.sets, saved.unknown)):
            raise _refusal(f"it does not have the set {abridged(more, 5)}")
        if lacking := sorted({*saved.sets, *saved.unknown} - picked):
            raise _refusal(f"it also has the set {abridged(lacking, 5)}")

    def check_unknown(self, given: Mapping[str, SetInput], rehearsal: Rehearsal) -> None:
        """Fail each set that the review could not show, if its input is another by now."""
        for name, hashed in self._saved.unknown.items():
            if rehearsal.sets[name].ok and _hash(given[name], self._saved.salt) != hashed:
                rehearsal.sets[name].error = _refusal("the set's files, chart or values differ")

    def at_its_turn(self, name: str, rehearsal: Rehearsal) -> PlanFile | None:
        """A set may start minutes after the rehearsal, so it is held to its plan again."""
        saved = self._saved.sets.get(name)
        return PlanFile(saved, rehearsal.unsettled(name)) if saved else None


def _refusal(cause: str) -> Failure:
    return Failure(f"nothing is written, because the plan does not hold: {cause}")


def _hash(given: SetInput, salt: str) -> str:
    texts = [json.dumps(each.body, sort_keys=True) for each in given.manifests]
    texts += given.chart.renderer.inputs if given.chart and given.chart.renderer else ()
    return saved_plan.slow_hash(texts, salt) or ""
