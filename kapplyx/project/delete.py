"""`delete -e`: delete sets against the order of their needs."""

from dataclasses import replace
from functools import partial

from kapplyx.cluster.client import Cluster
from kapplyx.core.events import Emit
from kapplyx.core.model import Action, ProjectReport
from kapplyx.core.options import Options
from kapplyx.project import records
from kapplyx.project.model import Project
from kapplyx.project.order import side_by_side
from kapplyx.project.results import ProjectResults
from kapplyx.release.delete import delete_set
from kapplyx.release.siblings import Siblings


def delete(cluster: Cluster, project: Project, options: Options, emit: Emit, *, orphan: bool) -> ProjectReport:
    """A set is deleted once all that need it have gone, since their finalizers may be its work."""
    cluster.log_in()
    records.check_environment(cluster, project)
    if not orphan:
        records.check_needers_have_gone(cluster, project)
    results = ProjectResults(cluster, project, emit)
    results.unlisted = records.unlisted(cluster, project)

    def delete_one(name: str) -> bool:
        own = replace(project.located(name, options), wait=options.wait or bool(project.needs[name]))
        earlier = (each for other in project.needed_by[name] for each in results.ended[other].report.results)
        gone = {each.uid for each in earlier if each.uid and each.action == Action.DELETED}
        return results.run(name, partial(delete_set, cluster, own, orphan=orphan, siblings=Siblings(name, gone=gone)))

    with results.reported():
        side_by_side(project.needed_by, delete_one, results.skip, cluster.deadline)
    return results.report
