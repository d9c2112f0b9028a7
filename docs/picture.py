"""Draw docs/diff.svg from a real `kapplyx diff`. `make picture` runs this inside a sandbox."""

import os
import pty
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

DOCS = Path(__file__).parent
EDITS = {"192.0.2.0/24": "198.51.100.0/24", "size 1m": "size 8m", "64Mi": "96Mi", "example-only": "rotated"}

with tempfile.TemporaryDirectory() as work:
    shop = Path(shutil.copytree(DOCS.parent / "fixtures/shop", Path(work, "shop")))
    subprocess.run(["kapplyx", "apply", "-f", shop], check=True)
    subprocess.run(["kubectl", "label", "-n", "shop", "service/web", "debug=true"], check=True)
    for file in shop.iterdir():
        file.write_text(re.sub("|".join(EDITS), lambda found: EDITS[found[0]], file.read_text()))
    ours, theirs = pty.openpty()
    subprocess.run(["kapplyx", "diff", "-f", "shop/"], cwd=work, stdout=theirs, env={**os.environ, "TERM": "xterm"})
    screen = os.read(ours, 1 << 16).decode().replace("\r", "")

console = Console(record=True, width=116)
console.print(Text("$ kapplyx diff -f shop/\n") + Text.from_ansi(screen.rstrip()))
svg = re.sub(r"@font-face \{.*?\}", "", console.export_svg(title="", unique_id="diff"), flags=re.DOTALL)
(DOCS / "diff.svg").write_text(svg.replace("<text ", '<text xml:space="preserve" '))
