"""One diff, one report and one plan for all sets."""

import json

from tests.support import objects as o
from tests.support.action import Step
from tests.support.kube import eventually
from tests.support.projects import PROD, gate, open_gate, statuses
from tests.support.running import ROOT

ONE, TWO = o.config_map("one"), o.config_map("two")


def test_the_report_has_the_dangers_of_all_sets_first(kube, kx, project):
    project(one=[ONE], two=[TWO, o.service()])
    kx.apply(*PROD)
    project(one=[o.config_map("one", {"a": "2"})], two=[TWO])
    step = Step(kx.folder, {"command": "diff", "args": "-e prod", "fail-on-diff": "false"})
    assert step.finish().code == 0 and step.outputs["changed"] == "true" and step.summary.count("### kapplyx") == 1
    order = ["**pruned** `service/web` of `two`", "|`one`|", "|replaced|`configmap/one` of `one`|"]
    assert sorted(order, key=step.summary.index) == order


def test_a_plan_holds_for_all_sets_or_for_none(kx, proxy, project):
    project(one=[ONE], two=[TWO])
    kx.diff(*PROD, "--save-plan", "p")
    assert "it also has the set two" in kx("apply", *PROD, "--set", "one", "--plan", "p", code=3).err
    assert "it is for the environment prod" in kx("apply", "-e", "staging", "--plan", "p", code=3).err
    assert "apply it with -e" in kx("apply", ONE, "--plan", "p", code=2).err
    project(one=[ONE], two=[o.config_map("two", {"a": "unreviewed"})])
    assert statuses(kx.apply(*PROD, "--plan", "p", code=3)) == {"one": "skipped", "two": "failed"}
    assert not proxy.writes()


def test_a_set_that_starts_late_is_held_to_its_plan_again(kube, kx, project):
    project(db=[gate()], app={"objects": [ONE], "needs": "db"})
    kx.diff(*PROD, "--save-plan", "p")
    running = kx.start("apply", *PROD, "--plan", "p")
    eventually(lambda: kube.get(gate()))
    kube.create(o.config_map("one", {"a": "by hand"}))
    open_gate(kube)
    assert running.finish().code == 3 and kube.get(ONE)["data"] == {"a": "by hand"}


def test_version_1_of_the_plan_and_the_labels_of_the_record_are_as_released(kube, kx, project, unique):
    golden = json.loads((ROOT / "fixtures/plans/project-version-1.json").read_text())
    project(None, {"namespace": "default"}, golden=[o.config_map("golden")])
    (kx.folder / "kapplyx.yaml").write_text((kx.folder / "kapplyx.yaml").read_text().replace(unique, "shop"))
    golden["sets"]["golden"]["namespace_uid"] = kube.get(o.namespace("default"))["metadata"]["uid"]
    (kx.folder / "p").write_text(json.dumps(golden))
    kx.apply(*PROD, "--plan", "p")
    labels = kube.get(o.config_map("kapplyx.set.golden", namespace="default"))["metadata"]["labels"]
    assert (labels["kapplyx/project"], labels["kapplyx/environment"]) == ("shop", "prod")
