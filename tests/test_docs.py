"""The manual's commands and examples are run, and its links and flags are checked."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from ruamel.yaml import YAML

from kapplyx import cli
from tests.support import objects as o
from tests.support.running import PROGRAM, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def commands(value):
    if isinstance(value, dict | list):
        return [found for item in (value.values() if isinstance(value, dict) else value) for found in commands(item)]
    return [value] if str(value).startswith("kapplyx ") else []


@pytest.mark.own_plane
def test_the_ci_recipes(kube, kx):
    env = {**os.environ, "GITHUB_STEP_SUMMARY": str(kx.folder / "summary")}
    env["PATH"] = f"{Path(PROGRAM).parent}{os.pathsep}{env['PATH']}"

    def run(command):
        return subprocess.run(["sh", "-ec", command], cwd=kx.folder, env=env).returncode

    github, gitlab = (
        commands(YAML(typ="safe").load(block)) for block in blocks("docs/guides/deploy-from-ci.md", "yaml")
    )
    for version, (validate, diff, deploy, drift) in enumerate([github, gitlab]):
        app = o.config_map(f"version-{version}"), o.deployment(spec={"replicas": 0})
        kx.write(o.namespace("shop"), *app, name="deploy/app.yaml")
        assert [run(each) for each in (validate, diff, drift, deploy, drift)] == [0, 0, 1, 0, 0]
    assert "**pruned** `configmap/version-0`" in (kx.folder / "diff.md").read_text()
    assert (kx.folder / "summary").read_text().count("### kapplyx") == 2


@pytest.mark.own_plane
def test_the_python_example(kube):
    (script,) = blocks("docs/reference/python.md", "python")
    lines = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).splitlines()
    assert (lines[0], lines[-1]) == ("namespace/shop created ", "added deployment.apps/web")


def test_every_flag_is_in_the_manual():
    manual = (ROOT / "docs/reference/commands.md").read_text()
    for command in typer.main.get_command(cli.app).commands.values():
        for option in command.params:
            names = [name for name in option.opts if name.startswith("-")]
            assert not names or any(re.search(f"`{name}[ `]", manual) for name in names), names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
