"""What a run of a project reports. No set's output shows the Secret values of another."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import ClusterError, Failure, InputError
from kapplyx.core.events import Advanced, Emit, Event, Finished, Message, OfSet, SetEnded, Started, Written
from kapplyx.core.model import ProjectReport, Report, Result, SetReport
from kapplyx.core.pool import CUT_SHORT
from kapplyx.project.model import Project
from kapplyx.rules.masking.redact import Masker


class ProjectResults:
    def __init__(self, cluster: Cluster, project: Project, emit: Emit) -> None:
        self._context = cluster.context
        self._project = project
        self._emit = emit
        self._reports: dict[str, Report] = {}
        self.ended: dict[str, SetReport] = {}
        self.masker = Masker()
        """Knows the Secrets of all sets, once they are planned."""
        self.unlisted: Sequence[tuple[str, str]] = ()

    def emitter(self, name: str) -> Emit:
        """Where the run of one set sends its events."""

        def emit(event: Event) -> None:
            if isinstance(event, Finished):
                self._reports[name] = self._masked(event.report)
            elif isinstance(event, Message):
                self._emit(OfSet(name, replace(event, text=self.masker.long_values(event.text))))
            elif isinstance(event, Started | Advanced | Written):
                self._emit(OfSet(name, event))

        return emit

    def run(self, name: str, work: Callable[[Emit], Report]) -> bool:
        """Run one set, and say whether it succeeded. Bad input is by now only that set's failure."""
        try:
            succeeded = work(self.emitter(name)).ok
        except (InputError, Failure, ClusterError) as error:
            self.end(name, "failed", str(error))
            if isinstance(error, ClusterError):
                raise
            return False
        self.end(name, "succeeded" if succeeded else "failed")
        return succeeded

    def skip(self, name: str, reason: str) -> None:
        self.end(name, "skipped", reason)

    def end(
        self,
        name: str,
        status: Literal["succeeded", "failed", "skipped"],
        reason: str | None = None,
        *,
        known_at_apply: bool = False,
    ) -> None:
        report = self._reports.get(name) or Report((), self._context)
        reason = reason and self.masker.long_values(reason)
        self.ended[name] = SetReport(name, self._project.sets[name].namespace, status, report, reason, known_at_apply)
        self._emit(SetEnded(self.ended[name]))

    @contextmanager
    def reported(self) -> Iterator[None]:
        """At the end of the block, send the report of all sets. After a fatal error too, if any set has ended."""
        try:
            yield
        except BaseException:
            if self.ended:
                self._emit(Finished(self.report, aborted=True))
            raise
        self._emit(Finished(self.report, aborted=False))

    @property
    def report(self) -> ProjectReport:
        """Only a second signal leaves a set that has not ended. It may have written anything."""
        project, nothing = self._project, Report((), self._context)
        sets = tuple(
            self.ended.get(name) or SetReport(name, project.sets[name].namespace, "failed", nothing, CUT_SHORT)
            for name in project.picked
        )
        rollbacks = {each.report.rollback for each in sets}
        return ProjectReport(
            tuple(replace(result, set=each.name) for each in sets for result in each.report.results),
            self._context,
            rollback="partial" if "partial" in rollbacks else "complete" if "complete" in rollbacks else None,
            unread=tuple(text for each in sets for text in each.report.unread),
            project=project.environment.project,
            environment=project.environment.name,
            sets=sets,
            unlisted=tuple(self.unlisted),
        )

    def _masked(self, report: Report) -> Report:
        mask = self.masker.long_values

        def masked(result: Result) -> Result:
            if not (result.changes or result.warnings or result.error):
                return result
            changes, warnings = self.masker.in_changes(result.changes), tuple(map(mask, result.warnings))
            return replace(result, changes=changes, warnings=warnings, error=result.error and mask(result.error))

        return replace(report, results=tuple(map(masked, report.results)), notes=report.notes and mask(report.notes))
