"""Print the results of `apply`, `diff`, `delete` or `rollback` in the formats that the flags ask for."""

from collections.abc import Callable
from typing import NamedTuple

from kapplyx.core.events import Event, Finished
from kapplyx.core.model import Report
from kapplyx.output import reports
from kapplyx.output import results as printing
from kapplyx.output.terminal import Terminal

Observer = Callable[["View", Event], None]
"""A function that is given each event of a run just before it is printed, with the view that prints it."""


class View(NamedTuple):
    """How one run is shown, as its flags ask."""

    terminal: Terminal
    as_json: bool
    dry_run: bool
    changes: bool = False
    verbose: bool = False
    unchanged: bool = True
    report: reports.ReportFile | None = None
    observer: Observer | None = None

    @property
    def needs_details(self) -> bool:
        return self.as_json or self.changes or self.verbose or self.report is not None

    def emit(self, event: Event) -> None:
        """Print an event. Results are printed when the run ends, even if a fatal error ended it."""
        if self.observer:
            self.observer(self, event)
        self.terminal.emit(event)
        if isinstance(event, Finished) and (event.report.results or not event.aborted):
            self._print(event.report)

    def _print(self, report: Report) -> None:
        if self.as_json:
            self.terminal.out.raw(f"{printing.json_text(printing.document(report, self.dry_run))}\n")
        self.print_results(report)
        if not self.as_json:
            self.terminal.out.line((printing.summary(report, self.dry_run), "bold"))
        self.write_report(report)
        self.print_last_words(report)

    def print_results(self, report: Report) -> None:
        """Print a line for each object, unless JSON is asked for, and then the errors and warnings."""
        if not self.as_json:
            unchanged = self.unchanged or self.verbose
            self.terminal.out.lines(
                printing.text_lines(
                    report.results,
                    dry_run=self.dry_run,
                    changes=self.changes,
                    verbose=self.verbose,
                    unchanged=unchanged,
                )
            )
            for removal in () if self.changes or self.dry_run else printing.removed_edits(report.results):
                self.terminal.note(removal)
        printing.print_problems(self.terminal, report.results)

    def write_report(self, report: Report) -> None:
        reports.annotate(self.terminal, reports.problems(report.results))
        if self.report:
            self.report.write(report, self.dry_run, self.terminal, verbose=self.verbose)

    def print_last_words(self, report: Report) -> None:
        for line in (report.notes or "").strip().splitlines() if report.differs else ():
            self.terminal.note(line)
        if unread := printing.unread_verdict(report):
            self.terminal.note(unread)
        if verdict := printing.rollback_verdict(report):
            self.terminal.error(verdict)
