"""Parse without the C parser, but to the same effect. Left as it is, ruamel.yaml's own refuses most tabs."""

import re
from collections.abc import Callable
from typing import Any, NoReturn

from ruamel.yaml import YAML
from ruamel.yaml.reader import Reader
from ruamel.yaml.scanner import Scanner, ScannerError

_BREAKS = "\n\x85\u2028\u2029"


def events(text: str) -> Callable[[], Any]:
    """Return a function that gives the text's next parser event."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Reader, yaml.Scanner = _Reader, _Scanner
    next_event: Callable[[], Any] = yaml.parse(text).__next__
    return next_event


class _Reader(Reader):
    as_space = ""
    """The characters that the scanner is shown as a space, for the time being."""

    forward = Reader.forward_1_1  # all of _BREAKS start a line

    def peek(self, index: int = 0) -> str:
        found = super().peek(index)
        return " " if found in self.as_space else found


class _Scanner(Scanner):
    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self.reader.peek() == "\t" and not self.allow_simple_key:  # so it is no indentation
            self.reader.forward()
            super().scan_to_next_token()

    def scan_plain_spaces(self, indent: Any, start_mark: Any) -> Any:
        start = self.reader.pointer
        spaces = self._taking("\t", super().scan_plain_spaces, indent, start_mark)
        gap = self.reader.buffer[start : self.reader.pointer]
        if "\t" in gap and any(0 <= line.find("\t") < indent for line in re.split(f"[{_BREAKS}]", gap)[1:]):
            self._refuse_tab()
        return spaces

    def scan_tag(self) -> Any:
        return self._taking("\t", super().scan_tag)

    def scan_block_scalar_indicators(self, start_mark: Any) -> Any:
        return self._taking("\t#", super().scan_block_scalar_indicators, start_mark)

    def scan_block_scalar_ignored_line(self, start_mark: Any) -> Any:
        return self._taking("\t", super().scan_block_scalar_ignored_line, start_mark)

    def scan_block_scalar_indentation(self) -> Any:
        """Skip to a block's first text. The blank lines before it may be less indented, as templates leave them."""
        breaks, widest = [], 0
        while self.reader.peek() in f" {_BREAKS}":
            if self.reader.peek() == " ":
                self.reader.forward()
                widest = max(widest, self.reader.column)
            else:
                breaks.append(self.scan_line_break())
        if self.reader.peek() == "\t":
            self._refuse_tab()
        return breaks, widest, self.reader.get_mark()

    def _taking(self, as_space: str, scan: Callable[..., Any], *arguments: Any) -> Any:
        self.reader.as_space = as_space
        found = scan(*arguments)
        self.reader.as_space = ""
        return found

    def _refuse_tab(self) -> NoReturn:
        raise ScannerError(problem="a tab is used for indentation; use spaces", problem_mark=self.reader.get_mark())
