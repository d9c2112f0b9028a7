"""How a command ends: each error becomes a message, an exit code and, if one was asked for, a report."""

import errno
import traceback
from copy import copy
from enum import IntEnum
from pathlib import Path

import typer

from kapplyx.commandline import signals
from kapplyx.commandline.argv import normalise, report_asked
from kapplyx.commandline.flags import Invocation
from kapplyx.core.errors import ClusterError, Failure, InputError, Problem
from kapplyx.core.model import Report
from kapplyx.output import reports
from kapplyx.output.terminal import Terminal
from kapplyx.output.view import Observer


class Exit(IntEnum):
    OK = 0
    FOUND = 1
    BAD_INPUT = 2
    FAILED = 3
    NO_CLUSTER = 4
    BUG = 70


def code_of(report: Report) -> Exit:
    return Exit.OK if report.ok else Exit.FAILED


def code_of_diff(report: Report) -> Exit:
    return code_of(report) or (Exit.FOUND if report.differs else Exit.OK)


def run(app: typer.Typer, args: list[str], program: str, observer: Observer | None) -> int:
    """Run one command line, and turn whatever ends it into an exit code."""
    terminal = Terminal()
    code = _run(app, args, program, terminal, observer)
    if error := terminal.out.error:
        terminal.error(f"cannot write to stdout, so the output is incomplete: {error.strerror}")
        return Exit.FAILED if code in (Exit.OK, Exit.FOUND) else code
    return code


def _run(app: typer.Typer, args: list[str], program: str, terminal: Terminal, observer: Observer | None) -> int:
    report = reports.ErrorReport(None)
    try:
        with signals.raising():
            command = typer.main.get_command(_narrowed(app, args))
            if not args:  # as when a shell asks for completions
                from kapplyx.commandline import completion

                completion.attach(command)
            report = reports.ErrorReport(report_asked(args, command))
            words, named = normalise(args or ["--help"], command)
            return int(command.main(words, program, standalone_mode=False, obj=Invocation(named, observer)) or 0)
    except signals.Interrupted as interrupt:
        return interrupt.exit_code
    except SystemExit as leaving:  # typer's, after completing a word or on writing help to a closed pipe
        return Exit.OK if isinstance(leaving.__context__, BrokenPipeError) else int(leaving.code or 0)
    except typer.TyperException as error:
        terminal.error(f"{error.format_message()} (see {program} --help)")
        report.write(reports.BAD_INPUT, [Problem(error.format_message())], terminal)
        return Exit.BAD_INPUT
    except InputError as error:
        for problem in error.problems:
            terminal.error(str(problem))
        reports.annotate(terminal, error.problems)
        report.write(reports.BAD_INPUT, error.problems, terminal)
        return Exit.BAD_INPUT
    except (ClusterError, Failure) as error:
        terminal.error(str(error))
        title, code = (
            ("the run failed", Exit.FAILED) if isinstance(error, Failure) else ("no usable cluster", Exit.NO_CLUSTER)
        )
        report.write(title, [Problem(str(error))], terminal)
        return code
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            terminal.error(f"cannot write {error.filename or 'output'}: {error.strerror}")  # help, or a sandbox's files
            return Exit.FAILED
        # The exception's own text could quote a Secret or a token, so only its type and place are shown.
        frames = traceback.extract_tb(error.__traceback__)
        places = "".join(f"\n{Path(frame.filename).name}:{frame.lineno} in {frame.name}" for frame in frames)
        terminal.error(f"this is a bug in kapplyx; please report it: {type(error).__name__}{places}")
        return Exit.BUG


def _narrowed(app: typer.Typer, args: list[str]) -> typer.Typer:
    """Return the app with only the command that `args` names. Building every parser takes a tenth of a short run."""
    if named := [each for each in app.registered_commands if args[:1] == [each.name]]:
        app = copy(app)
        app.registered_commands, app.registered_groups = named, []
    return app
