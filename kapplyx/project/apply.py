"""`apply -e` and `diff -e`: rehearse all sets, and then run each as soon as those that it needs are ready."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from kapplyx.cluster.client import Cluster
from kapplyx.core.events import Emit
from kapplyx.core.model import ProjectReport
from kapplyx.core.options import Mode
from kapplyx.core.pool import Background
from kapplyx.core.text import abridged
from kapplyx.project import records
from kapplyx.project.beyond import Load
from kapplyx.project.model import Project
from kapplyx.project.order import side_by_side
from kapplyx.project.rehearsal import Rehearsal
from kapplyx.project.results import ProjectResults
from kapplyx.release import apply as release
from kapplyx.release.set_input import SetInput

if TYPE_CHECKING:
    from kapplyx.project.plans import ProjectPlanFile


def apply(
    cluster: Cluster,
    project: Project,
    given: Mapping[str, SetInput],
    load_unpicked: Load,
    emit: Emit,
    *,
    review: "ProjectPlanFile | None" = None,
    save_plan: str | None = None,
) -> ProjectReport:
    """Deploy the picked sets or, if their options are those of a dry run, say what that would do."""
    if review:
        review.check_scope(project)
    cluster.log_in()
    records.check_needs_are_deployed(cluster, project)
    unlisted = Background(partial(records.unlisted, cluster, project))
    results = ProjectResults(cluster, project, emit)
    rehearsal = Rehearsal(cluster, project, given, load_unpicked, results)
    writes = all(each.options.mode == Mode.WRITE for each in given.values())
    with results.reported():
        with rehearsal.held(review.reviews if review else {}):
            if review:
                review.check_unknown(given, rehearsal)
            results.unlisted = unlisted.result()
            refused = _why_refused(cluster, rehearsal)
            if save_plan and not refused:
                from kapplyx.project import plans

                plans.save(save_plan, cluster, project, given, rehearsal, results.masker)

        def deploy(name: str) -> bool:
            manifests, options, chart = given[name]
            siblings = replace(rehearsal.sets[name].siblings, earlier=())
            if any(results.ended[need].report.differs for need in project.needs[name]):
                siblings.kinds = ()  # an operator may have defined kinds of its own by now
            plan = review.at_its_turn(name, rehearsal) if review else None
            return results.run(
                name, partial(release.apply, cluster, manifests, options, chart=chart, review=plan, siblings=siblings)
            )

        if writes and not refused:
            side_by_side(project.needs, deploy, results.skip, cluster.deadline)
        else:
            for name in project.picked:
                rehearsal.show(name, refused=refused if writes else None)
    return results.report


def _why_refused(cluster: Cluster, rehearsal: Rehearsal) -> str | None:
    if all(each.ok for each in rehearsal.sets.values()):
        return None
    failed = [name for name, each in rehearsal.sets.items() if not (each.ok or each.skipped)]
    return cluster.deadline.reason or f"nothing is written, because the set {abridged(failed, 3)} is refused"
