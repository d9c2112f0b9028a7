"""`apply -e`: order, failures, signals, and which cluster and environment it may reach."""

import signal

import pytest

from tests.support import objects as o
from tests.support.charts import chart, telling
from tests.support.kube import eventually
from tests.support.projects import PROD, actions, gate, of_set, open_gate, statuses

ONE, TWO, THREE = (o.config_map(name) for name in ("one", "two", "three"))


@pytest.mark.usefixtures("helm")
def test_a_chart_and_a_folder_are_deployed_and_a_second_run_writes_nothing(kube, kx, proxy, project, unique):
    chart(kx.folder / "chart", telling(tag=".Values.tag"))
    web = {"chart": "./chart", "set-value": "tag=${tag}-${env}", "needs": "base"}
    project({"vars": {"tag": "v1"}}, base=[ONE], web=web)
    ran = kx("apply", *PROD, "--var", "tag=v2")
    assert ran.out.splitlines()[:2] == ["base: configmap/one created", "web: configmap/told created"]
    assert ran.out.splitlines()[-2].split() == ["web", unique, "succeeded", "1", "1", "created"]
    assert kube.get(o.config_map("told"))["data"] == {"tag": "v2-prod"}
    proxy.log.clear()
    again = kx.apply(*PROD, "--var", "tag=v2").json
    assert (again["project"], again["environment"], again["summary"]) == (unique, "prod", {"unchanged": 2})
    assert not proxy.writes() and actions(kx.diff(*PROD), "web") == {"ConfigMap/told": "replaced"}


def test_no_request_goes_to_a_cluster_that_is_not_the_pinned_one(kx, proxy, project):
    project({"server": "https://127.0.0.1:1"}, app=[ONE])
    for command in ("apply", "diff", "status", "delete --all", "history --set app", "rollback --set app"):
        assert "is pinned to the server" in kx(*command.split(), *PROD, code=2).err
    assert "pick an environment with -e: prod, staging" in kx("apply", code=2).err
    assert "no -f" in kx("apply", *PROD, ONE, code=2).err
    assert not proxy.log


def test_a_set_of_one_environment_is_refused_to_another(kube, kx, project):
    kx.apply(ONE, "--set", "app")
    project(app=[ONE])
    kx.apply(*PROD)
    project(app=[TWO])
    for command in ("apply", "diff", "status", "delete --all", "rollback --set app"):
        assert "is in the environment prod" in kx(*command.split(), "-e", "staging", code=2).err
    assert kube.get(ONE) and not kube.get(TWO)


def test_one_refused_set_stops_all_before_any_write(kx, proxy, project):
    project(good=[ONE], bad=[TWO, o.deployment(spec={"replicas": -1})], last={"objects": [THREE], "needs": "bad"})
    ran = kx.apply(*PROD, code=3)
    assert statuses(ran) == {"good": "skipped", "bad": "failed", "last": "skipped"} and not proxy.writes()
    assert actions(ran, "bad") == {"ConfigMap/two": "skipped", "Deployment/web": "failed"}


def test_a_loss_in_one_set_stops_all(kx, proxy, project):
    project(one=[ONE], two=[TWO, THREE])
    kx.apply(*PROD)
    proxy.log.clear()
    project(one=[o.config_map("one", {"a": "2"})], two={"objects": [TWO], "max-prune": 0})
    assert "set two: 1 would be pruned" in kx("apply", *PROD, code=2).err and not proxy.writes()


def test_a_set_waits_for_its_needs_and_for_no_other(kube, kx, project):
    project(db=[gate()], app={"objects": [ONE], "needs": ["db"]}, other=[TWO])
    running = kx.start("apply", *PROD)
    running.says("other: configmap/two created")
    assert eventually(lambda: kube.get(gate())) and not kube.get(ONE)
    open_gate(kube)
    assert running.finish().code == 0 and kube.get(ONE)


def test_a_sets_own_timeout_fails_it_and_skips_only_those_that_need_it(kube, kx, project):
    db = {"objects": [gate()], "atomic": True, "timeout": "2s"}
    project(db=db, app={"objects": [ONE], "needs": ["db"]}, other=[TWO])
    ran = kx.apply(*PROD, "--report", "r.xml", code=3)
    assert statuses(ran) == {"db": "failed", "app": "skipped", "other": "succeeded"}
    assert of_set(ran, "db")["rollback"] == "complete" and not kube.get(gate())
    assert '<skipped message="the set db has failed">' in (kx.folder / "r.xml").read_text()


def test_the_timeout_of_the_command_line_is_for_all_sets(kube, kx, project):
    project(db=[gate()], app={"objects": [ONE], "needs": ["db"]})
    assert of_set(kx.apply(*PROD, "--timeout", "2s", code=3), "app")["reason"] == "timed out after 2s"


def test_after_a_signal_no_set_starts_and_after_a_kill_the_next_run_finishes(kube, kx, project):
    project(db=[gate()], app={"objects": [ONE], "needs": ["db"]})
    running = kx.start("apply", *PROD, "-o", "json")
    eventually(lambda: kube.get(gate()))
    ran = running.finish(signal.SIGTERM)
    assert (ran.code, statuses(ran)) == (143, {"db": "failed", "app": "skipped"})
    assert kx("status", *PROD, "--set", "db", "-o", "json", code=3).json["sets"][0]["lock"] is None
    project(db=[gate(), TWO], app={"objects": [ONE], "needs": ["db"]})
    killed = kx.start("apply", *PROD, lease=2)
    eventually(lambda: kube.get(TWO))
    killed.finish(signal.SIGKILL)
    open_gate(kube)
    assert statuses(kx.apply(*PROD)) == {"db": "succeeded", "app": "succeeded"}


def test_two_runs_at_once_both_finish(kube, kx, project):
    project(one=[ONE], two={"objects": [TWO], "needs": "one"}, three=[THREE])
    runs = [kx.start("apply", *PROD, "--timeout", "60s") for _ in range(2)]
    assert [each.finish().code for each in runs] == [0, 0] and kx.diff(*PROD, code=0)


def test_picked_sets_run_alone_once_their_needs_are_deployed(kube, kx, project):
    project(db=[ONE], app={"objects": [TWO], "needs": "db"}, other=[THREE])
    assert "needs db, which is not deployed" in kx("apply", *PROD, "--set", "app", code=2).err
    kx.apply(*PROD, "--set", "db")
    assert list(statuses(kx.apply(*PROD, "--set", "other", "--set", "app"))) == ["app", "other"]


def test_a_set_that_has_left_the_file_is_reported_even_with_narrow_rights(kube, kx, project, unique):
    project(one=[ONE], two=[TWO])
    kx.apply(*PROD)
    project(one=[ONE])
    kube.grant("narrow", ["*"])
    for rights in ((), ("--as", "narrow")):
        ran = kx.apply(*PROD, *rights)
        assert ran.json["unlisted"] == [{"set": "two", "namespace": unique}] and "kapplyx delete --set two" in ran.err
    elsewhere = kx("status", *PROD, "-n", "default", "-o", "json", code=3)
    assert [each["set"] for each in elsewhere.json["unlisted"]] == ["two"]
    assert kube.get(TWO)


def test_status_history_show_and_rollback_find_a_set_by_the_file(kube, kx, project, unique):
    home = {"namespace": f"{unique}-own", "create-namespace": True}
    project(one={"objects": [ONE], **home}, two=[TWO])
    assert statuses(kx("status", *PROD, "-o", "json", code=3)) == {"one": "failed", "two": "failed"}
    kx.apply(*PROD)
    project(one={"objects": [o.config_map("one", {"a": "2"})], **home}, two=[TWO])
    kx.apply(*PROD)
    (kx.folder / "one.yaml").unlink()
    assert "1/1" in kx("status", *PROD).out and "pick one set" in kx("history", *PROD, code=2).err
    kx("diff", *PROD, "--set", "one", "--from", "1", code=1)
    kx("rollback", *PROD, "--set", "one")
    assert len(kx.history(*PROD, "--set", "one")) == 3
    assert kx("show", *PROD, "--set", "one", "-o", "json").json["items"][0]["data"] == ONE["data"]


def test_delete_goes_against_the_order_of_needs(kube, kx, project):
    held = o.edited(TWO, {"metadata": {"finalizers": ["example.com/hold"]}})
    project(db=[ONE], app={"objects": [held], "needs": "db"})
    kx.apply(*PROD)
    assert "either --all" in kx("delete", *PROD, code=2).err
    assert "the set app is deployed, and needs db" in kx("delete", *PROD, "--set", "db", code=2).err
    running = kx.start("delete", *PROD, "--all")
    running.says("app: Deleted configmap/two")
    assert kube.alive(ONE)
    kube.release(held)
    assert running.finish().code == 0 and not kube.get(ONE)


def test_a_dry_run_of_delete_shows_the_crd_that_an_earlier_set_empties(kx, project, unique):
    project(base=[o.crd(unique)], app={"objects": [o.widget(unique)], "needs": "base"})
    kx.apply(*PROD)
    for flags in (["--dry-run"], []):
        assert kx("delete", *PROD, "--all", "-o", "json", *flags).json["summary"] == {"deleted": 2}


def test_a_need_that_may_not_be_read_is_taken_for_deployed(kube, kx, project):
    project(platform={"objects": [ONE], "namespace": "default"}, app={"objects": [TWO], "needs": "platform"})
    kube.grant("team", ["*"])
    assert statuses(kx.apply(*PROD, "--set", "app", "--as", "team")) == {"app": "succeeded"}
