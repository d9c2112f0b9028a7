import os
import signal
import stat
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from kapplyx.sandbox.supervisor import PID_FILE
from tests.support import objects as o
from tests.support.kube import Kube, eventually
from tests.support.running import PROGRAM, ROOT


@pytest.fixture
def root(monkeypatch, binaries):
    """Where this test's sandboxes live, apart from all others."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        monkeypatch.setattr(tempfile, "tempdir", folder)
        monkeypatch.setenv("KUBEBUILDER_ASSETS", str(binaries))
        yield Path(folder)
        subprocess.run([PROGRAM, "sandbox", "down", "--all"], check=True)


def processes(root):
    """Those that work in, or were told of, a folder under `root`."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"{root}/" in f"{(entry / 'cwd').readlink()} {(entry / 'cmdline').read_text()}":
                found.append(entry)
    return found


def listening(entries):
    """The TCP addresses, in the kernel's hex, that these processes listen on."""
    sockets = set()
    for descriptor in (each for entry in entries for each in (entry / "fd").iterdir()):
        with suppress(OSError):
            sockets.add(str(descriptor.readlink()))
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    return [row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]


def assets(folder, binaries, *names):
    (folder / "assets").mkdir()
    for name in names:
        (folder / "assets" / name).symlink_to(binaries / name)
    return folder / "assets"


def test_the_demo(root, kx):
    path = f"{Path(PROGRAM).parent}{os.pathsep}{os.environ['PATH']}"
    ran = kx.start(
        "sandbox", "run", "--nodes", "1", "--", "sh", ROOT / "fixtures/demo.sh", env={**os.environ, "PATH": path}
    ).finish()
    assert ran.code == 0, ran.err
    for line in ("9 objects: 9 created.", "ingress.networking.k8s.io/web replaced", "9 objects: 9 unchanged."):
        assert line in ran.out.splitlines()
    assert "deployment.apps/web rolled-back" in ran.out and "8 unchanged, 1 rolled-back   crashes" in ran.out
    assert "\nwiki: deployment.apps/web replaced" in ran.out
    assert (processes(root), list(root.iterdir())) == ([], [])
    assert not Path(os.environ["KUBECONFIG"]).exists()


def test_run_passes_on_the_exit_code_and_says_when_controllers_are_missing(root, kx, binaries, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(assets(kx.folder, binaries, "etcd", "kube-apiserver")))
    ran = kx.start("sandbox", "run", "sh", "-c", 'test -s "$KUBECONFIG" && exit 7').finish()
    assert (ran.code, "runs no controllers" in ran.err) == (7, True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_no_process_outlives_an_interrupted_run(root, kx, number):
    script = (
        f"""sh -c 'cd {root}/*/ && echo up && exec sleep 100'; true"""
        if number == signal.SIGTERM
        else "echo up; exec sleep 100"
    )
    process = kx.start("sandbox", "run", "--", "sh", "-c", script, start_new_session=True)
    process.says("up", 90)
    assert process.finish(number).code == 128 + number
    eventually(lambda: not processes(root), 2)
    assert list(root.iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_a_run_that_ends_while_starting(root, kx, number):
    process = kx.start("sandbox", "run", "--", "true")
    eventually(lambda: len(processes(root)) >= 3)
    assert process.finish(number).code in (130, -9)
    eventually(lambda: not processes(root) and not list(root.iterdir()))


def test_a_failed_start_says_why_and_cleans_up(root, kx, binaries, monkeypatch):
    folder = assets(kx.folder, binaries, "etcd")
    (folder / "kube-apiserver").write_text("#!/bin/sh\necho out of luck; exit 1\n")
    (folder / "kube-apiserver").chmod(0o755)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(folder))
    assert "out of luck" in kx("sandbox", "run", "--", "true", code=4).err
    assert (processes(root), list(root.iterdir())) == ([], [])


def test_two_run_side_by_side_in_private(root, kx):
    started = [kx.start("sandbox", "up", "-o", "json") for _ in range(2)]
    first, second = (Kube(each.finish().json["kubeconfig"]) for each in started)
    assert first.server != second.server and first.token != second.token
    assert stat.S_IMODE(first.kubeconfig.parent.stat().st_mode) == 0o700
    assert listening(processes(root)) == ["0100007F"] * 2
    assert "2 sandboxes are up" in kx("sandbox", "down", code=2).err
    for _ in range(2):
        kx("sandbox", "down", "--kubeconfig", first.kubeconfig)
    second.create(o.config_map())
    kx("sandbox", "down")
    eventually(lambda: not processes(root), 2)
    assert list(root.iterdir()) == []


def test_apply_sandbox_needs_no_cluster(root, kx):
    ran = kx.apply("--sandbox", o.config_map(namespace="assumed"), o.service(ports=[{"port": 0}]), code=3)
    assert ran.actions == {"ConfigMap/settings": "created", "Service/web": "failed"}
    assert (processes(root), list(root.iterdir())) == ([], [])


@pytest.mark.parametrize(
    ("patch", "value", "message"),
    [
        ("sys.platform", "darwin", "KUBEBUILDER_ASSETS"),
        ("importlib.util.find_spec", lambda _: None, "kapplyx[sandbox]"),
    ],
)
def test_what_cannot_be_installed_names_the_way_out(kx, monkeypatch, patch, value, message):
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(kx.folder))
    monkeypatch.setattr(patch, value)
    assert message in kx("sandbox", "up", code=4).err
    kx("sandbox", "up", "--kube-version", "../latest", code=2)


@pytest.fixture
def left(root):
    """Makes the folder of a sandbox that `up` left and whose processes have died. `down` deletes such a folder."""

    def left(name):
        folder = root / f"kapplyx-sandbox-{name}"
        folder.mkdir()
        for file in ("kubeconfig", "detached", PID_FILE):
            (folder / file).touch()
        return folder

    return left


def test_down_stops_nothing_if_a_flag_names_something_else(left, kx):
    folder = left("a")
    for words in (["prod"], ["prod", "--all"], [folder / "typo"], [folder]):
        assert "nothing was stopped" in kx("sandbox", "down", "--kubeconfig", *words, code=2).err
    assert "nothing was stopped" in kx("sandbox", "down", "--context", "prod", code=2).err
    assert folder.exists()


def test_down_finds_its_sandbox_through_a_link_and_in_a_list(left, kx, monkeypatch):
    folders = [left(name) for name in "abc"]
    (kx.folder / "link").symlink_to(folders[0] / "kubeconfig")
    kx("sandbox", "down", "--kubeconfig", kx.folder / "link")
    monkeypatch.setenv("KUBECONFIG", f"{folders[1]}/kubeconfig{os.pathsep}{kx.folder}/prod")
    for _ in range(2):
        kx("sandbox", "down")
    assert [folder.exists() for folder in folders] == [False, False, True]
