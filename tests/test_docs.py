"""The manual's commands and examples are run, and its links and flags are checked."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from ruamel.yaml import YAML

from kapplyx import cli
from tests.support import objects as o
from tests.support.action import Step, expanded
from tests.support.running import PROGRAM, ROOT
from tests.support.shop import image

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.own_plane
@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_the_ci_recipes(kube, kx, service):
    """The jobs have only the credentials that the guide creates."""
    page = "docs/guides/deploy-from-ci.md"
    env = {**os.environ, "KUBECACHEDIR": str(kx.folder / "cache")}
    env["PATH"] = f"{Path(PROGRAM).parent}{os.pathsep}{env['PATH']}"
    review = kx.folder / "diff.md"

    def shell(script, **variables):
        return subprocess.run(["sh", "-ec", script], cwd=kx.folder, env=env | variables).returncode

    kube.define(o.crd("shop"))
    kx.write(o.crd("shop"), name="crds/widgets.yaml")
    assert [shell(setup) for setup in blocks(page, "sh")] == [0, 0]
    Path(env["KUBECONFIG"]).unlink()
    files = {f"{role.upper()}_KUBECONFIG": kx.folder / f"{role}.kubeconfig" for role in ("view", "edit")}
    github, gitlab = (
        YAML(typ="safe").load(block.replace("--sandbox", "--sandbox -f crds/")) for block in blocks(page, "yaml")
    )

    def on_github(name, fork=False, sandbox=True):
        context = {f"secrets.{key}": "" if fork else file.read_text() for key, file in files.items()}
        context["env.RELEASE"] = github["env"]["RELEASE"]
        conditions = {None: True, "env.NO_LOGIN == 'true'": fork, "env.NO_LOGIN == 'false'": not fork}
        for step in github["jobs"][name]["steps"]:
            if step.get("uses", "").startswith("actions/") or not conditions[step.get("if")]:
                continue
            if "run" in step:
                assert shell(step["run"], GITHUB_STEP_SUMMARY=str(review)) == 0
            elif sandbox or "--sandbox" not in step["with"]["args"]:
                inputs = {key: "false" if value is False else value for key, value in step["with"].items()}
                action = Step(kx.folder, {key: expanded(value, context) for key, value in inputs.items()}, env=env)
                if code := action.finish().code:
                    return code
                if name == "plan":
                    review.write_text(action.summary)
        return 0

    def on_gitlab(name, fork=False, sandbox=True):
        script = gitlab[name]["script"]
        lines = [
            line for line in ([script] if isinstance(script, str) else script) if sandbox or "--sandbox" not in line
        ]
        projects = {"CI_MERGE_REQUEST_SOURCE_PROJECT_ID": "2", "CI_MERGE_REQUEST_PROJECT_ID": "1"}
        return shell("\n".join(lines), **gitlab["variables"], **(projects if fork else files))

    run = on_github if service == "github" else on_gitlab

    def write(version):
        given = o.config_map(version), o.widget("shop", version), o.deployment(spec={"replicas": 0})
        kx.write(*given, name="deploy/app.yaml")

    write("first")
    assert run("plan", fork=True) == 0
    assert "No diff against the cluster" in review.read_text() and not (kx.folder / "plan.json").exists()
    assert [run(name, sandbox=False) for name in ("plan", "drift", "deploy", "drift")] == [0, 1, 0, 0]
    write("second")
    assert [run(name, sandbox=False) for name in ("plan", "deploy", "drift")] == [0, 0, 0]
    for kind in ("configmap", "widget.shop.example.com"):
        assert f"**pruned** `{kind}/first`" in review.read_text()
    misspelt = o.deployment(spec={"replicas": 0}, volumes=[{"name": "login", "secret": {"secretName": "lgoin"}}])
    kx.write(misspelt, name="deploy/app.yaml")
    assert [run(name, sandbox=False) for name in ("plan", "deploy")] == [0, 3]
    refused = kx.apply("--kubeconfig", files["VIEW_KUBECONFIG"], "-n", "shop", o.config_map("new"), code=3)
    assert "forbidden" in refused.result["error"]


@pytest.mark.own_plane
def test_the_python_example(kube):
    (script,) = blocks("docs/reference/python.md", "python")
    lines = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).splitlines()
    assert (lines[0], lines[-1]) == ("namespace/shop created ", "added deployment.apps/web")


def test_the_guide_for_somebody_who_is_paged(kube, kx, two_revisions):
    guide = (ROOT / "docs/guides/when-you-are-paged.md").read_text()
    commands = re.findall(r"^kapplyx (.*?) *(?:#.*)?$", guide.replace("-n shop", f"-n {kube.namespace}"), re.MULTILINE)
    codes = [kx(*shlex.split(each), code=None).code for each in commands]
    assert codes == [0, 0, 0, 1, 0, 0, 0, 0, 0] and image(kube) == "app:1" and len(guide.splitlines()) <= 40


def test_every_flag_is_in_the_manual():
    manual = (ROOT / "docs/reference/commands.md").read_text()
    for command in typer.main.get_command(cli.app).commands.values():
        for option in command.params:
            names = [name for name in option.opts if name.startswith("-")]
            assert not names or any(re.search(f"`{name}[ `]", manual) for name in names), names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)}) |" not in readme] == []
