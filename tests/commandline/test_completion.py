"""What the shell is offered for a value."""

import re
import shlex
import time

import pytest

from kapplyx.commandline import completion
from tests.support import objects as o
from tests.support.proxy import HANG

PROJECT = """
name: shop
environments:
  prod: {context: prod, vars: {tag: a}}
  staging: {context: staging}
sets:
  db: {filename: db/, namespace: shop}
  web: {filename: "web/${tag}", namespace: shop}
  preview: {filename: preview/, namespace: shop, environments: [staging]}
"""


@pytest.fixture
def tab(kx, monkeypatch, capfd):
    """Completes a command line as bash asks for it."""
    monkeypatch.chdir(kx.folder)

    def complete(line):
        with monkeypatch.context() as patch:
            patch.setenv("_KAPPLYX_COMPLETE", "complete_bash")
            patch.setenv("COMP_WORDS", f"kapplyx {line}")
            patch.setenv("COMP_CWORD", str(len(shlex.split(line)) + line.endswith(" ")))
            ran = kx()
        assert ran.err == capfd.readouterr().err == ""
        return ran.out.split()

    return complete


def config(*names, server="https://127.0.0.1:1", user=None):
    return {
        "current-context": names[0],
        "contexts": [{"name": name, "context": {"cluster": "a", "user": "a"}} for name in names],
        "clusters": [{"name": "a", "cluster": {"server": server}}],
        "users": [{"name": "a", "user": user}],
    }


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("apply -e ", "prod staging"),
        ("diff --env=st", "staging"),
        ("apply -e prod --set ", "db web"),
        ("status -e staging --set db --set ", "db preview web"),
        ("history --project kapplyx.yaml --set p", "preview"),
        ("apply --project absent.yaml -e ", ""),
        ("apply -e absent --set ", ""),
        ("list --context ", "arn:aws:eks:a/b prod staging"),
        ("list --kubeconfig $OTHER --context ", "other"),
        ("apply -o j", "json"),
    ],
)
def test_values_that_need_no_cluster(tab, tmp_path, use_config, monkeypatch, line, expected):
    (tmp_path / "kapplyx.yaml").write_text(PROJECT)
    use_config(config("other"))
    monkeypatch.setenv("OTHER", str((tmp_path / "kubeconfig").rename(tmp_path / "other")))
    use_config(config("prod", "staging", "arn:aws:eks:a/b", "$(date)"))
    assert tab(line) == expected.split()


@pytest.mark.parametrize("command", ["list", "show --set a", "sets", "watch pods", "diff --set a"])
def test_the_formats_are_those_that_the_command_takes(tab, kx, command):
    takes = re.search("-o takes (.*), not", kx(*command.split(), "-o", "x", code=2).err)[1]
    assert tab(f"{command} -o ") == sorted(takes.replace("HEADER:PATH", "").split(", "))


def test_values_from_the_cluster(kube, kx, tab, unique, tmp_path):
    kx.apply(o.config_map(), "--set", "shop")
    assert tab("status --set ") == ["shop"]
    assert tab("status -n kube-system --set ") == []
    assert tab(f"apply -n {unique}") == [unique]
    assert tab("list deploy") == tab("watch -A deploy") == ["deployments.apps"]
    assert tab("list pods,conf") == ["pods,configmaps"]
    assert tab("list pods ") == tab("list tokenrev") == []
    (tmp_path / "kapplyx.yaml").write_text(PROJECT)
    assert tab("apply -e prod -n ") == [], "the environment is pinned to another cluster"


NOISY = {"exec": {"apiVersion": "v1", "command": "sh", "args": ["-c", "echo log in >&2; exit 1"]}}


@pytest.mark.parametrize("kubeconfig", [None, config("a"), config("a", user=NOISY)], ids=["none", "down", "no login"])
def test_with_no_cluster_nothing_is_offered_at_once(tab, use_config, monkeypatch, kubeconfig):
    monkeypatch.setattr(completion, "PATIENCE", 30)
    if kubeconfig:
        use_config(kubeconfig)
    started = time.monotonic()
    assert tab("status --set ") == tab("list -n ") == tab("list ") == []
    assert time.monotonic() - started < 8, "retries would take 3 s or more each"


def test_a_silent_cluster_is_given_up(proxy, tab, monkeypatch):
    monkeypatch.setattr(completion, "PATIENCE", 0.2)
    proxy.always(lambda _: True, HANG)
    assert tab("list -n ") == []
    assert len(proxy.log) == 1
