"""A chart's `crds/`."""

import signal
import threading
import time

import pytest

from kapplyx.core import programs
from kapplyx.manifests import chart_files
from tests.support import objects as o
from tests.support.charts import chart, telling

pytestmark = pytest.mark.usefixtures("helm", "kube")

SET = ("--set", "shop")
PRUNE = (*SET, "--prune")
PART_OF = "applyset.kubernetes.io/part-of"


def crd(group, *fields):
    return o.crd(group, spec={"type": "object", "properties": {each: {"type": "string"} for each in fields}})


def fields(kube, group):
    (version,) = kube.get(crd(group))["spec"]["versions"]
    return sorted(version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"])


def is_member(kube, group):
    return PART_OF in kube.get(crd(group))["metadata"].get("labels", {})


def test_one_that_the_set_did_not_create_is_left_unless_adopted(kube, kx, unique, tmp_path):
    kube.define(crd(unique, "a", "b"))
    given = "--chart", chart(tmp_path / "shop", o.widget(unique, spec={"a": "1"}), crds=[crd(unique, "a")]), *PRUNE
    foretold, ran = kx.diff(*given), kx.apply(*given)
    assert foretold.actions == ran.actions and "--adopt replaces it" in ran.results[0]["warnings"][0]
    assert fields(kube, unique) == ["a", "b"] and not is_member(kube, unique)
    kx("status", *SET)
    kx.diff(*SET, code=0)
    kx.apply(*given, "--adopt")
    assert fields(kube, unique) == ["a"] and is_member(kube, unique)


@pytest.mark.parametrize("end", ["prune", "--skip-crds", "delete"])
def test_its_own_is_updated_and_leaves_the_set_in_place_of_a_delete(kube, kx, unique, tmp_path, end):
    for names in ("a", "ab"):
        kx.apply("--chart", folder := chart(tmp_path / "shop", o.config_map(), crds=[crd(unique, *names)]), *PRUNE)
    assert fields(kube, unique) == ["a", "b"]
    if end == "delete":
        kx.delete(*SET)
        assert not kube.get(o.config_map("kapplyx.set.shop"))
    else:
        given = "--chart", chart(folder, o.config_map()) if end == "prune" else folder, *PRUNE
        given += ("--skip-crds",) * (end != "prune")
        assert kx.diff(*given).actions == kx.apply(*given).actions
        kx.diff(*given, code=0)
    assert kube.alive(crd(unique)) and not is_member(kube, unique)


@pytest.mark.parametrize("end", ["delete", "prune a revision later"])
def test_one_that_release_0_3_applied_is_known_from_the_history(kube, kx, unique, tmp_path, end):
    where = *SET, "-n", kube.namespace  # -n gives even a CRD's stored manifest a namespace
    kx.apply("--chart", folder := chart(tmp_path / "shop", o.config_map(), crds=[crd(unique)]), *where)
    kube.patch(o.config_map("kapplyx.set.shop"), {"data": {"chart-crds": None}})
    if end == "delete":
        kx.delete(*where)
    else:
        kx.apply("--chart", folder, *where, "--skip-crds")
        kx.apply("--chart", folder, *where, "--skip-crds", "--prune")
    assert kube.alive(crd(unique)) and not is_member(kube, unique)


def test_the_undo_deletes_none(kube, kx, unique, tmp_path):
    process = kx.start(
        "apply", "--chart", chart(tmp_path / "shop", o.deployment(), crds=[crd(unique, "a")]), *SET, "--atomic"
    )
    process.says("Waiting for deployment")
    process.finish(signal.SIGTERM)
    assert kube.alive(crd(unique)) and not kube.get(o.deployment())


def test_those_of_subcharts_count_if_turned_on_and_the_chart_sees_them(kube, kx, helm, unique, tmp_path):
    groups = {name: f"{unique}-{name}" for name in ("one", "two")}
    has = {name: f".Capabilities.APIVersions.Has `{group}.example.com/v1/Widget`" for name, group in groups.items()}
    found = f"len (lookup `{groups['one']}.example.com/v1` `Widget` .Release.Namespace `w`)"
    needs = [{"name": name, "version": "1.0.0", "condition": f"{name}.enabled"} for name in groups]
    folder = chart(
        tmp_path / "shop",
        telling(found=found, **has),
        crds=[crd(groups["one"], "a")],
        dependencies=needs,
        kubeVersion=">=1.25.0",
    )
    chart(folder / "charts/one", crds=[crd(groups["one"], "second")])
    helm("package", chart(tmp_path / "two", crds=[crd(groups["two"], "a")]), "-d", folder / "charts")
    for is_on in ("false", "true"):
        kx.apply("--chart", folder, *SET, "--set-value", f"two.enabled={is_on}")
        assert kube.get(o.config_map("told"))["data"] == {"one": "true", "two": is_on, "found": "0"}
        assert bool(kube.get(crd(groups["two"]))) == (is_on == "true")
    assert fields(kube, groups["one"]) == ["a"]


def test_a_render_that_has_the_last_core_does_not_wait_for_its_crds_in_vain(kx, unique, tmp_path, monkeypatch):
    skeleton = chart_files.skeleton
    monkeypatch.setattr(programs, "_free_cores", threading.Semaphore(1))
    monkeypatch.setattr(chart_files, "skeleton", lambda files: time.sleep(0.5) or skeleton(files))  # as if large
    kx.diff("--chart", chart(tmp_path / "shop", o.config_map(), crds=[crd(unique)]), *SET, "--timeout", "15s")
