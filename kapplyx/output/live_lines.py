"""A line for each set of a project that says what it is doing. Only a terminal gets them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kapplyx.output.terminal import Stream

if TYPE_CHECKING:
    from rich.live import Live


class LiveLines:
    def __init__(self, stream: Stream, names: Sequence[str]) -> None:
        self._progress = None
        self._live: Live | None = None
        if not stream.is_terminal:
            return
        from rich.progress import BarColumn, Progress, TimeElapsedColumn

        columns = ("{task.description}", "{task.fields[state]}", BarColumn(20), TimeElapsedColumn())
        progress = self._progress = Progress(*columns, console=stream.console)
        self._all_fit = len(names) < stream.console.height - 1
        """If they do not, only the running sets have a line."""
        self._tasks = {
            name: progress.add_task(name, start=False, total=1, visible=self._all_fit, state="Not started")
            for name in names
        }
        self._show()

    def begin(self, name: str, activity: str, total: int) -> None:
        if self._progress:
            self._progress.start_task(self._tasks[name])
            self._progress.update(self._tasks[name], total=total or 1, completed=0, visible=True, state=activity)

    def advance(self, name: str) -> None:
        if self._progress:
            self._progress.advance(self._tasks[name])

    def end(self, name: str, verdict: str) -> None:
        if self._progress:
            self._progress.stop_task(self._tasks[name])
            self._progress.update(self._tasks[name], visible=self._all_fit, state=verdict.capitalize())

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the lines off the screen while something else is printed."""
        self._hide()
        yield
        self._show()

    def close(self) -> None:
        self._hide()
        self._progress = None

    def _show(self) -> None:
        """A display that is started again would erase as many lines as it had, so each is a new one."""
        if progress := self._progress:
            from rich.live import Live

            self._live = Live(
                progress, console=progress.console, transient=True, redirect_stdout=False, redirect_stderr=False
            )
            self._live.start(refresh=True)

    def _hide(self) -> None:
        if self._live:
            self._live.stop()
