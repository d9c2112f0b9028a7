"""`status -e`: whether each set of an environment is deployed and ready."""

from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import Failure
from kapplyx.core.options import Options
from kapplyx.project.model import Project
from kapplyx.release.status import set_status
from kapplyx.rules.formats.revisions import SetStatus


def statuses(cluster: Cluster, project: Project) -> list[tuple[SetStatus, str | None]]:
    """The status of each picked set, and why it is not deployed or cannot be read, if that is so."""

    def status(name: str) -> tuple[SetStatus, str | None]:
        try:
            found = set_status(cluster, project.located(name, Options()))
        except Failure as error:
            return SetStatus(name, project.sets[name].namespace, None, None, {}, is_deployed=False), str(error)
        return found, None if found.is_deployed else "no run has succeeded since it was created or deleted"

    cluster.log_in()
    return cluster.gather(status, project.picked)
