"""The command line itself."""

import importlib.util
import os
import re
import subprocess
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

import pytest
import typer

from kapplyx import cli
from kapplyx.commandline.flags import HEADINGS
from kapplyx.core.events import Finished
from tests.support import objects as o
from tests.support.running import PROGRAM

TYPER_NEEDS_PYDANTIC = not typer.__version__.startswith("0.28.")


@pytest.mark.parametrize(
    "args",
    [
        ["list", "-l=a=b", "-n=x", "--print-selector"],
        ["list", "-la=b", "-nx", "-An", "x", "--print-selector=true"],
        ["-n", "list", "-v", "--context=c", "list", "--selector=a=b", "--print-selector"],
        ["-l", "a=b", "list", "-A=false", "--print-selector"],
    ],
)
def test_kubectls_spellings(kx, args):
    assert kx(*args).out == "a=b\n"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["list", "-l", "--print-selector"], "-l needs a value"),
        (["list", "--has-label"], "needs a value"),
        (["list", "-l", ""], "is blank"),
        (["list", "--match-label", "a=b,c=d"], "not a label value"),
        (["-n", "a", "list", "--namespace", "b"], "given twice"),
        (["list", "-n", "a/../b"], "not a namespace name"),
        (["list", "-o", "xml"], "-o takes table"),
        (["list", "--nonsense"], "No such option"),
        (["aply", "-f", "x"], "Did you mean 'apply'"),
        (["apply"], "no input"),
        (["apply", "--dry-run=perhaps", "-f", "x"], "--dry-run takes"),
        (["apply", "-f", "x", "--timeout", "soon"], "not a duration"),
        (["apply", "-f", "x", "--concurrency", "0"], "--concurrency"),
        (["apply", "-f", "x", "--sandbox", "--context", "prod"], "makes its own cluster"),
        (["sandbox"], "Missing command"),
    ],
)
def test_bad_usage(kx, args, message):
    ran = kx(*args, code=2)
    assert message in ran.err
    assert ran.out == ""


def test_terms_that_never_match_together_are_a_warning(kx):
    ran = kx("list", "--has-label", "a", "--no-label", "a", "--print-selector")
    assert (ran.out, "can never match" in ran.err) == ("!a,a\n", True)


def test_without_a_kubeconfig_no_server_is_guessed(kx):
    assert "no kubeconfig found" in kx("apply", o.config_map(), code=4).err


def test_help_puts_every_flag_of_apply_under_a_heading_and_a_commands_own_first(kx):
    def headings(command):
        return re.findall(r"^(\w[\w ]+):$", kx(command, "--help").out, re.MULTILINE)

    assert headings("apply") == list(HEADINGS)
    assert re.search(r"Waiting:\n  --wait .*--atomic .*--timeout .*\n\nReview:", kx("apply", "-h").out, re.DOTALL)
    assert headings("watch") == ["Arguments", "Options", "Label filters", "Cluster", "Output"]


def run_and_list_imports(*args, **options):
    command = [sys.executable, "-v", "-m", "kapplyx", *args]  # -X importtime misses what `import_module` loads
    ran = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    return ran.stdout, set(re.findall(r"import '([\w.]+)' # ", ran.stderr))


@pytest.mark.parametrize("args", [["--help"], ["--version"], ["apply", "-h"], ["list", "-l", "a", "--print-selector"]])
def test_quick_commands_skip_slow_imports_and_put_no_colour_in_a_pipe(args):
    out, imported = run_and_list_imports(*args, env={**os.environ, "GITHUB_ACTIONS": "true"})
    assert "typer" in imported and not {"kubernetes.client.rest", "deepdiff"} & imported
    assert out and "\x1b" not in out


NOT_ORDINARY = {
    "other commands": "api query sync sandbox release.status release.delete commandline.completion output.tables",
    "projects": "cli_project project output.project",
    "charts": "release.charts manifests.chart manifests.helm manifests.values",
    "hooks": "release.steps.hooks release.preview.hooks",
    "waiting": "release.waiting cluster.watch rules.kinds.addons rules.readiness.dispatch",
    "plans": "release.change_set release.review rules.formats.saved_plan release.preview.preflight output.markdown",
    "rollback": "release.rollback release.steps.undo",
}


def test_an_ordinary_apply_loads_nothing_that_only_other_runs_need(kube, kx):
    unwanted = {f"kapplyx.{name}" for names in NOT_ORDINARY.values() for name in names.split()}
    assert all(map(importlib.util.find_spec, unwanted))
    unwanted |= {"rich", "requests", *(() if TYPER_NEEDS_PYDANTIC else ["pydantic"])}
    for image, action in (("app:1", "created"), ("app:2", "replaced"), ("app:2", "unchanged")):
        file = kx.write(o.config_map(), o.service(), o.deployment(image=image))
        out, imported = run_and_list_imports("apply", "--set=shop", "--prune", "-f", file)
        assert action in out.splitlines()[2] and "kubernetes.client.rest" in imported
        assert not unwanted & imported
        assert ("deepdiff" in imported) == (action == "replaced")


def test_an_unchanged_atomic_run_does_not_import_the_checks_of_preflight(kube, kx):
    idle = o.deployment(spec={"replicas": 0})
    kx.apply(idle, "--wait")
    out, imported = run_and_list_imports("apply", "--atomic", "-f", kx.write(idle))
    assert "unchanged" in out and "kapplyx.release.preview.pod_checks" not in imported


@pytest.mark.parametrize("args", [["--help"], ["--version"]])
def test_a_closed_pipe_is_quiet(args):
    reader, writer = os.pipe()
    os.close(reader)
    ran = subprocess.run([PROGRAM, *args], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (0, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("args", [["--help"], ["list", "-l", "a", "--print-selector"]])
def test_a_full_disk_under_stdout_is_a_failure_and_no_bug(args, capsys):
    with suppress(OSError), Path("/dev/full").open("w") as full, redirect_stdout(full):  # closing it fails too
        code = cli.run(args)
    (line,) = capsys.readouterr().err.splitlines()
    assert code == 3 and line.endswith("No space left on device")


def test_a_closed_stdout_is_no_crash():
    ran = subprocess.run(["sh", "-c", '"$0" --version >&-', PROGRAM], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")


@pytest.mark.skipif(TYPER_NEEDS_PYDANTIC, reason="this typer parses flags with pydantic")
def test_a_run_that_compares_does_not_import_pydantic(kube, kx):
    kx.apply(o.config_map())
    out, imported = run_and_list_imports("apply", "-f", kx.write(o.config_map(data={"a": "2"})))
    assert "replaced" in out and "deepdiff" in imported and "pydantic_core" not in imported


def test_helms_set_is_explained(kx):
    assert "not Helm's --set" in kx.apply(o.secret(), "--set", "image.tag=2", "--set", "a=b", code=2).err


def test_an_observer_sees_the_events_of_its_own_run_only(kube, kx):
    file, seen = kx.write(o.config_map()), []
    assert cli.run(["diff", "-f", str(file)], observer=lambda view, event: seen.append((view, event))) == 1
    kx.apply("-f", file)
    ((view, finished),) = (each for each in seen if isinstance(each[1], Finished))
    assert view.dry_run and finished.report.summary == {"created": 1}
