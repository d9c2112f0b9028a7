"""Prune does not trust broken input."""

import io
import sys

import pytest

from tests.support import objects as o

PRUNE = ("--set", "shop", "--prune")
KEEPER = o.config_map("keeper")
CHANGED = o.config_map("keeper", {"a": "2"})


@pytest.mark.parametrize("source", ["stdin", "file", "folder"])
def test_a_source_that_gives_nothing_stops_a_run_that_would_prune(kube, proxy, kx, monkeypatch, tmp_path, source):
    def run(command, *flags, code):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"")))
        return kx(command, CHANGED, "-f", empty, *PRUNE, *flags, code=code)

    (tmp_path / "bare").mkdir()
    empty = {"stdin": "-", "file": kx.write(), "folder": tmp_path / "bare"}[source]
    kx.apply(KEEPER, o.secret(), *PRUNE)
    proxy.log.clear()
    for command, *flags in (["apply"], ["apply", "--atomic"], ["diff"], ["sync"])[: 3 if source == "stdin" else 4]:
        ran = run(command, *flags, code=2)
        assert "gave no object, so secret/login would be pruned" in ran.err and not ran.out
    assert not proxy.writes()
    assert "secret/login pruned" in run("apply", "--allow-empty", code=0).out
    run("apply", code=0)  # now nothing would be pruned


def test_a_source_that_only_repeats_another_is_not_empty(kube, kx):
    kx.apply(KEEPER, o.secret(), *PRUNE)
    assert kx.apply(KEEPER, "-f", kx.write(KEEPER), *PRUNE).actions["Secret/login"] == "pruned"


def test_max_prune(kube, proxy, kx):
    kx.apply(KEEPER, o.secret("a"), o.secret("b"), o.secret("c", annotations={"kapplyx/prune": "false"}), *PRUNE)
    proxy.log.clear()
    for command in ("apply", "diff"):
        refused = kx(command, CHANGED, *PRUNE, "--max-prune", "1", code=2)
        assert "2 would be pruned, which is more than --max-prune 1: secret/a, secret/b" in refused.err
    assert not proxy.writes()
    assert kx.apply(CHANGED, *PRUNE, "--max-prune", "2").json["summary"] == {"replaced": 1, "pruned": 2, "skipped": 1}
    assert "needs --prune" in kx.apply(CHANGED, "--max-prune", "0", code=2).err


def test_max_prune_holds_when_the_first_looks_failed(kube, proxy, kx):
    kx.apply(KEEPER, o.secret(), *PRUNE)
    faults = [403, 403]  # for the survey, and for the check that comes before any write
    proxy.inject(lambda each: faults.pop() if faults and each.path.endswith("/secrets") else None)
    assert "--max-prune 0" in kx.apply(KEEPER, *PRUNE, "--max-prune", "0", code=3).results[-1]["error"]
    assert kube.get(o.secret())


def test_a_member_that_was_restored_without_its_managers_is_named_on_every_run(kube, kx):
    kx.apply(KEEPER, o.secret(), *PRUNE)
    metadata = kube.get(o.secret())["metadata"]
    kube.delete(o.secret())
    kube.create(o.secret(labels=metadata["labels"], annotations=metadata["annotations"]), by="restore-tool")
    for command in (("apply", KEEPER, *PRUNE), ("apply", KEEPER, *PRUNE), ("delete", *PRUNE[:2])):
        assert "warning: secret/login" in kx(*command).err
    assert kube.get(o.secret())
