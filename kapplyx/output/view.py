"""How one run of `apply`, `diff` or `delete` is shown, wherever it goes."""

from collections.abc import Iterable
from dataclasses import dataclass

from kapplyx.core.model import Result
from kapplyx.core.plan import Outcome
from kapplyx.output import reports
from kapplyx.output import results as printing
from kapplyx.output.terminal import Terminal


@dataclass(frozen=True, kw_only=True)
class View:
    terminal: Terminal
    as_json: bool
    dry_run: bool
    changes: bool = False
    verbose: bool = False
    unchanged: bool = True
    report: reports.Report | None = None

    @property
    def needs_details(self) -> bool:
        return self.as_json or self.changes or self.verbose or self.report is not None

    def show(self, outcomes: Iterable[Outcome]) -> list[Result]:
        """Drive the run and print its results, also those that came before a fatal error."""
        results: list[Result] = []
        finished = False
        try:
            for outcome in outcomes:
                results.append(outcome.result)
            finished = True
        finally:
            self.terminal.end()
            if results or finished:
                self._print(results)
        return results

    def _print(self, results: list[Result]) -> None:
        if self.as_json:
            printing.print_json(self.terminal, results, dry_run=self.dry_run)
        else:
            printing.print_text(
                self.terminal,
                results,
                dry_run=self.dry_run,
                changes=self.changes,
                kept=self.verbose,
                unchanged=self.unchanged or self.verbose,
            )
        reports.annotate(self.terminal, reports.problems(results))
        if self.report:
            self.report.write(results, self.dry_run, self.terminal)
