"""How to reach a sandbox that was left running."""

import json
import shlex
from pathlib import Path

from kapplyx.output.terminal import Terminal


def print_sandbox(terminal: Terminal, kubeconfig: Path, *, as_json: bool) -> None:
    if as_json:
        terminal.out.raw(json.dumps({"kubeconfig": str(kubeconfig)}) + "\n")
    else:
        terminal.out.line(f"export KUBECONFIG={shlex.quote(str(kubeconfig))}")
    terminal.note("The sandbox is up. Stop it with: kapplyx sandbox down")
