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


def job_steps(job, secrets):
    """A CI job's commands, without the installation, each with the variables that its step sets."""
    if "script" in job:
        return [(job["script"], {})]
    return [
        (step["run"], {name: secrets[value] for name, value in step.get("env", {}).items()})
        for step in job["steps"]
        if "run" in step and not step["run"].startswith("pipx ")
    ]


@pytest.mark.own_plane
def test_the_ci_recipes(kube, kx):
    """The jobs have only the credentials that the guide creates."""
    page = "docs/guides/deploy-from-ci.md"
    env = {**os.environ, "GITHUB_STEP_SUMMARY": str(kx.folder / "summary"), "KUBECACHEDIR": str(kx.folder / "cache")}
    env["PATH"] = f"{Path(PROGRAM).parent}{os.pathsep}{env['PATH']}"

    def run(command, variables):
        command = command.replace("--sandbox", "--sandbox -f crds/")
        return subprocess.run(["sh", "-ec", command], cwd=kx.folder, env=env | variables).returncode

    kube.define(o.crd("shop"))
    kx.write(o.crd("shop"), name="crds/widgets.yaml")
    assert [run(setup, {}) for setup in blocks(page, "sh")] == [0, 0]
    files = {f"{role.upper()}_KUBECONFIG": kx.folder / f"{role}.kubeconfig" for role in ("view", "edit")}
    secrets = {f"${{{{ secrets.{name} }}}}": file.read_text() for name, file in files.items()}
    github, gitlab = (YAML(typ="safe").load(block) for block in blocks(page, "yaml"))
    env |= files | github["env"]
    for version, (jobs, review) in enumerate([(github["jobs"], ["plan"]), (gitlab, ["validate", "plan"])]):
        versioned = o.config_map(f"version-{version}"), o.widget("shop", f"version-{version}")
        kx.write(*versioned, o.deployment(spec={"replicas": 0}), name="deploy/app.yaml")
        for name, code in [*((name, 0) for name in review), ("drift", 1), ("deploy", 0), ("drift", 0)]:
            assert max(run(*step) for step in job_steps(jobs[name], secrets)) == code, name
            (kx.folder / env["KUBECONFIG"]).unlink(missing_ok=True)  # each job has a machine of its own
    for kind in ("configmap", "widget.shop.example.com"):
        assert f"**pruned** `{kind}/version-0`" in (kx.folder / "diff.md").read_text()
    assert (kx.folder / "summary").read_text().count("### kapplyx") == 2
    misspelt = o.deployment(spec={"replicas": 0}, volumes=[{"name": "login", "secret": {"secretName": "lgoin"}}])
    kx.write(misspelt, name="deploy/app.yaml")
    for jobs in (github["jobs"], gitlab):
        steps = [step for name in ("plan", "deploy") for step in job_steps(jobs[name], secrets)]
        assert [code for step in steps if "--sandbox" not in step[0] and (code := run(*step))] == [3]
    refused = kx.apply("--kubeconfig", files["VIEW_KUBECONFIG"], "-n", "shop", o.config_map("new"), code=3)
    assert "forbidden" in refused.result["error"]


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


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)}) |" not in readme] == []
