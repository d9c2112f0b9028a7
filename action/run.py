"""The GitHub Action's main step: run one kapplyx command, and write the step's summary and outputs.

kapplyx runs in this very process. So it gets the runner's signals itself, and prints its usual text to the job's log
while the outputs are taken from its report. The Action installs its own checkout, so the two always match.
"""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kapplyx import cli
from kapplyx.commandline import process
from kapplyx.commandline.exits import Exit
from kapplyx.core.events import Event, Finished, Written
from kapplyx.core.model import Action, Report
from kapplyx.output.reports import ReportFile
from kapplyx.output.terminal import Terminal
from kapplyx.output.view import View

REPORTING_COMMANDS = ("apply", "diff", "delete", "rollback")


def main() -> int:
    process.take_over()
    # The inputs leave the environment, which Helm and credential plugins inherit.
    command, args, kubeconfig, fail_on_diff = (
        os.environ.pop(f"INPUT_{name}", "").strip() for name in ("COMMAND", "ARGS", "KUBECONFIG", "FAIL_ON_DIFF")
    )
    if not command:
        return bad_input("command: name one, such as apply or diff")
    if fail_on_diff not in ("true", "false"):
        return bad_input("fail-on-diff: it must be true or false")
    try:
        words = shlex.split(args.replace("\\\n", " "))
    except ValueError as error:
        return bad_input(f"args: {error}")
    summary = os.environ["GITHUB_STEP_SUMMARY"]
    if command in REPORTING_COMMANDS and not any(word.partition("=")[0] == "--report" for word in words):
        words = ["--report", summary, *words]
    reports_to_summary = summary in words or f"--report={summary}" in words
    events: list[Event] = []

    def observe(view: View, event: Event) -> None:
        events.append(event)
        if not reports_to_summary and isinstance(event, Finished) and event.report.results:
            ReportFile(summary).write(event.report, view.dry_run, view.terminal, verbose=view.verbose)

    with as_kubeconfig(kubeconfig):
        code = cli.run([command, *words], observer=observe)
    write_outputs(events, code)
    return Exit.OK if (command, code, fail_on_diff) == ("diff", Exit.FOUND, "false") else code


def bad_input(message: str) -> int:
    Terminal().error(f"the input {message}")
    write_outputs([], Exit.BAD_INPUT)
    return Exit.BAD_INPUT


@contextmanager
def as_kubeconfig(text: str) -> Iterator[None]:
    """Make `text`, if there is any, the kubeconfig. Its file is private, and is gone before the job's next step."""
    if not text:
        yield
        return
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=os.environ["RUNNER_TEMP"]) as file:
        file.write(f"{text}\n")
        file.flush()
        os.environ["KUBECONFIG"] = file.name
        yield


def has_changed(report: Report, events: list[Event]) -> bool:
    """Whether the run left anything changed. An object that was written and did not become ready is `failed`."""
    written = {ref for event in events if isinstance(event, Written) for ref, _ in event.actions}
    failed = {each.ref for each in report.results if each.action == Action.FAILED}
    return report.differs or report.rollback == "partial" or bool(failed & written)


def write_outputs(events: list[Event], code: int) -> None:
    report = next((event.report for event in reversed(events) if isinstance(event, Finished)), None)
    if report is None:
        # After a crash or a signal, nothing says whether anything was written.
        outputs = {"changed": "" if code >= Exit.BUG else "false", "revision": "", "rollback": ""}
    else:
        outputs = {
            "changed": str(has_changed(report, events)).lower(),
            "revision": str(report.revision or ""),
            "rollback": report.rollback or "",
        }
    with Path(os.environ["GITHUB_OUTPUT"]).open("a", encoding="utf-8") as file:
        file.writelines(f"{name}={value}\n" for name, value in outputs.items())


if __name__ == "__main__":
    os._exit(main())  # as in `cli.main`: a normal exit would wait for abandoned requests
