from pathlib import Path

import pytest

import kapplyx
from kapplyx import load_manifests
from kapplyx.core.events import ignore
from kapplyx.manifests.sources import Input
from kapplyx.sync.files import FollowedInput
from tests.support import objects as o

FILES = {"a": "in/app.yaml", "b": "in/secret.yaml", "c": "in/secrets/db.yaml", "d": "in/secrets/test/x.json"}


def local(name, value="true"):
    return o.config_map(name, annotations={"config.kubernetes.io/local-config": value})


def names(*paths, **options):
    return "".join(each.ref.name for each in kapplyx.load_manifests(*paths, **options))


@pytest.fixture
def tree(kx, monkeypatch):
    monkeypatch.chdir(kx.folder)
    for name, file in FILES.items():
        kx.write(o.config_map(name), name=file)


@pytest.mark.parametrize(
    ("glob", "read"),
    [
        ("secret*.yaml", "acd"),
        ("*.json", "abc"),
        ("secrets", "ab"),
        ("secrets/", "ab"),
        ("secrets/*.yaml", "abd"),
        ("secrets/**", "ab"),
        ("**/app.yaml", "bcd"),
        ("in/**/*.json", "abc"),
        ("./in/app.yaml", "bcd"),
        ("{}/in/app.yaml", "bcd"),
        ("pp.yaml", "abcd"),
        ("in", "abcd"),
    ],
)
def test_exclude(tree, glob, read):
    assert names("in", recursive=True, exclude=[glob.format(Path.cwd())]) == read


def test_a_file_that_is_named_is_read_whatever_is_excluded(tree):
    assert names("in", "in/secret.yaml", exclude=["*.yaml"]) == "b"


def test_other_tools_files_are_skipped_or_the_error_says_how_to(tree, kx):
    Path("in/.sops.yaml").write_text("creation_rules: []\n")
    Path("in/._app.yaml").write_bytes(b"\x00\x05\x16\x07\xff")
    Path("in/.#app.yaml").symlink_to("me@host.1")
    assert names("in") == "ab"
    Path("in/values.yaml").write_text("replicas: 1\n")
    (line,) = kx("apply", "-f", "in", code=2).err.splitlines()
    assert line.startswith("error: in/values.yaml:1: ") and "--exclude in/values.yaml" in line
    assert "no kubeconfig" in kx("apply", "-f", "in", "--exclude", "x", "--exclude", "values.*", code=4).err


def test_local_configuration_is_left_out_unchecked(kx):
    nameless = o.edited(local("d"), {"metadata": {"name": None}})
    assert names(kx.write(local("a"), local("b", "false"), local("c", True), nameless)) == "b"
    assert "annotated config.kubernetes.io/local-config" in kx("apply", local("a"), code=2).err


def test_sync_ignores_an_excluded_file_and_lets_go_of_what_becomes_local(tree, kx):
    followed = FollowedInput(Input(files=("in",), exclude=("values.yaml",)), ignore)
    Path("in/values.yaml").write_text("a: b: c")
    assert [followed.edited(), followed.edited()] == [False, False]
    kx.write(local("b"), name=FILES["b"])
    assert [followed.edited(), followed.edited()] == [False, True]
    followed.reload()
    assert ([each.ref.name for each in followed.manifests], followed.broken) == (["a"], False)


def test_a_folders_project_file_is_skipped_and_a_manifest_of_that_name_is_not(tmp_path):
    (tmp_path / "ours").mkdir()
    (tmp_path / "kapplyx.yaml").write_text("{name: shop, environments: {}, sets: {}}")
    (tmp_path / "ours/kapplyx.yaml").write_text("{apiVersion: v1, kind: ServiceAccount, metadata: {name: kapplyx}}")
    assert [each.ref.name for each in load_manifests(tmp_path, recursive=True)] == ["kapplyx"]
