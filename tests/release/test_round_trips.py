"""Requests that need not wait for each other go together."""

import json
import re
import signal
import threading
import time

import pytest

from kapplyx.core.paths import with_value
from kapplyx.rules.formats.lease import LOCK, Holder
from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.plugins import EXEC
from tests.support.proxy import HANG

APP = (o.make("v1", "ServiceAccount", "web"), o.config_map(), o.service(), o.deployment())
RECORD = o.config_map("kapplyx.set.shop")
FIRST_ROUND = ["GET configmaps/kapplyx.set.shop", "GET /api/v1", "GET /apis/apps/v1"]
MEMBERS = [f"GET {kind}?members" for kind in ("serviceaccounts", "configmaps", "services", "deployments")]
PRUNE = ("--set=shop", "--prune")


def hold_until_all_have_come(proxy, *rounds):
    """Each round is a list of requests. Returns a check that those of each were all in flight together."""
    barriers = {path: barrier for paths in rounds for barrier in [threading.Barrier(len(paths))] for path in paths}
    met = []

    def hold(exchange):
        path = f"{exchange.method} {re.sub('.*/namespaces/[^/]+/', '', exchange.path)}"
        if barrier := barriers.pop(path + "?members" * ("labelSelector" in exchange.query), None):
            try:
                barrier.wait(5)
                met.append(path)
            except threading.BrokenBarrierError:
                pass

    proxy.log.clear()
    proxy.inject(hold)
    proxy.armed.clear()
    return lambda: len(met) == sum(map(len, rounds))


def test_objects_of_all_stages_are_read_by_name_at_once(kube, proxy, kx):
    kx.apply(*APP, "--set=shop")
    names = ["serviceaccounts/web", "configmaps/settings", "services/web", "deployments/web"]
    met = hold_until_all_have_come(proxy, [f"GET {name}" for name in names])
    assert kx.apply(*APP, "--set=shop").json["summary"] == {"unchanged": 4}
    assert met()


def test_kinds_are_looked_up_while_the_record_is_read(kube, proxy, kx):
    met = hold_until_all_have_come(proxy, FIRST_ROUND)
    kx.apply(*APP, "--set=shop")
    assert met()


def test_a_run_that_waited_for_the_lock_sees_that_the_holder_removed_a_kind(kube, proxy, kx, unique):
    kx.apply(*APP, "--set=shop")
    kube.define(o.crd(unique))
    holder = json.dumps(Holder("1", "ada", "host", "apply", "2026-01-01T00:00:00Z", lease=30)._asdict())
    kube.patch(RECORD, with_value({}, LOCK, holder))
    waiter = kx.start("apply", o.widget(unique), "--set=shop")
    waiter.says("Waiting for the set")
    eventually(lambda: [each for each in proxy.log if each.path.startswith(f"/apis/{unique}") and each.status])
    kube.delete(o.crd(unique))
    eventually(
        lambda: not kube.get(o.crd(unique)) and kube.request("GET", f"/apis/{o.widget(unique)['apiVersion']}")[0] == 404
    )
    kube.patch(RECORD, with_value({}, LOCK, None))
    assert "the server has no kind" in waiter.finish().err


def test_a_kind_that_was_defined_just_before_the_record_was_read_is_found(kube, proxy, kx, unique):
    def define():
        eventually(lambda: [each for each in proxy.log if each.status == 404])
        kube.define(o.crd(unique))

    proxy.once(lambda each: each.path.endswith("/kapplyx.set.shop"), define)
    assert kx.apply(o.widget(unique), "--set=shop").result["action"] == "created"


@pytest.mark.parametrize("command", ["apply", "diff"])
def test_an_unchanged_set_takes_two_rounds_of_requests(kube, proxy, kx, command):
    kx.apply(*APP, *PRUNE)
    met = hold_until_all_have_come(proxy, FIRST_ROUND, MEMBERS)
    ran = kx(command, *APP, *PRUNE, "--max-prune=0", "--preflight=off", "-o=json")
    assert ran.json["summary"] == {"unchanged": 4}
    assert met() and len(proxy.log) == len(FIRST_ROUND + MEMBERS)


def test_an_unchanged_atomic_run_lists_the_members_once(kube, proxy, kx):
    given = (o.config_map(), o.deployment(spec={"replicas": 0}), *PRUNE, "--atomic")
    kx.apply(*given)
    proxy.log.clear()
    assert kx.apply(*given).json["summary"] == {"unchanged": 2}
    assert sum(each.path.endswith("/deployments") for each in proxy.log) == 1


def test_the_survey_is_not_trusted_after_a_wait(kube, proxy, kx):
    """While the first wave is awaited, somebody edits an object of the second, and one that has left comes back."""
    first = o.edited(
        o.secret(), {"metadata": {"annotations": {"kapplyx/wave": "-1", "kapplyx/ready-when": "type=Opaque"}}}
    )
    kx.apply(first, o.config_map(), o.config_map("left"), *PRUNE)
    left = kube.get(o.config_map("left"))
    kx.apply(first, o.config_map(), *PRUNE)

    def meddle():
        kube.patch(o.config_map(), {"data": {"a": "by hand"}}, by="kubectl-edit")
        kube.create(o.config_map("left", labels=left["metadata"]["labels"]), by="kapplyx")

    proxy.once(lambda each: each.is_write and each.path.endswith("/login"), meddle)
    ran = kx.apply(o.edited(first, {"metadata": {"labels": {"new": "yes"}}}), o.config_map(), *PRUNE)
    assert ran.actions == {"Secret/login": "replaced", "ConfigMap/settings": "replaced", "ConfigMap/left": "pruned"}


def test_the_survey_is_not_trusted_after_a_namespace_has_been_written(kube, proxy, kx, unique):
    home = o.namespace(f"{unique}-other")
    given = (home, o.config_map(namespace=f"{unique}-other"), *PRUNE)
    kx.apply(*given)
    kube.patch(home, {"metadata": {"labels": {"by": "hand"}}}, by="kubectl-label")
    proxy.once(lambda each: each.is_write and each.path.endswith("-other"), lambda: kube.delete(given[1]) and None)
    assert kx.apply(*given).actions["ConfigMap/settings"] == "created"


def test_a_new_set_asks_all_that_it_must_while_its_record_is_created_and_locked(kube, proxy, kx):
    reads = [f"GET {name}" for name in ("serviceaccounts/web", "configmaps/settings", "deployments/web")]
    asked = ["POST configmaps", "POST /apis/authentication.k8s.io/v1/selfsubjectreviews", "GET resourcequotas"]
    met = hold_until_all_have_come(proxy, reads, asked, ["PUT configmaps/kapplyx.set.shop", *MEMBERS])
    assert kx.apply(*APP, *PRUNE).json["revision"] == 1
    assert met() and sum("labelSelector" in each.query for each in proxy.log) == len(MEMBERS)


def test_a_changed_image_takes_six_rounds(kube, proxy, kx):
    kx.apply(*APP, *PRUNE)
    dry_run = ["PUT deployments/web", "POST /apis/authentication.k8s.io/v1/selfsubjectreviews", "GET resourcequotas"]
    met = hold_until_all_have_come(proxy, FIRST_ROUND, MEMBERS, dry_run)
    kx.apply(*APP[:3], o.deployment(image="app:2"), *PRUNE)
    assert met()
    proxy.once(
        lambda each: each.path.endswith("/secrets"),
        lambda: eventually(lambda: ("PUT", 200) in proxy.wire("web"), 5) and None,
    )
    proxy.log.clear()
    assert kx.apply(*APP[:3], o.deployment(image="app:3"), *PRUNE).json["revision"] == 3
    assert kx.history("--set=shop")[-1]["restorable"] and all(each.status for each in proxy.log)


def test_a_run_that_fails_leaves_no_request_going(kube, proxy, kx):
    proxy.always(lambda each: "labelSelector" in each.query, 503)
    kx.apply(o.config_map("Bad"), *PRUNE, code=3)
    sent = len(proxy.log)
    time.sleep(1)  # the survey would have tried again several times by now
    assert len(proxy.log) == sent


def test_a_plugin_that_a_background_request_started_is_ended(kube, proxy, kx, use_config):
    credential = json.dumps({"apiVersion": EXEC, "status": {"token": kube.token}})
    script = f"if [ -e ran ]; then sleep 30 & echo waiting >&2; wait; fi; touch ran; echo '{credential}'"
    use_config(
        kube.config({"server": proxy.url}, {"exec": {"apiVersion": EXEC, "command": "sh", "args": ["-c", script]}})
    )
    proxy.once(lambda each: each.path == "/api/v1", lambda: time.sleep(0.3) or 401)
    process = kx.start("apply", o.config_map(), "--set=shop", cwd=kx.folder, start_new_session=True)
    process.says("waiting")
    began = time.monotonic()
    assert process.finish(signal.SIGTERM).code == 143
    assert time.monotonic() - began < 4, "its child still holds our stderr"


@pytest.mark.parametrize("flags", [PRUNE, PRUNE[:1]])
def test_a_kind_that_cannot_be_read_does_not_hold_up_the_write_that_repairs_it(kube, proxy, kx, monkeypatch, flags):
    monkeypatch.setattr("kapplyx.release.reads.read_ahead.PATIENCE", 0.2)
    monkeypatch.setattr("kapplyx.core.pool.GRACE", 0.2)
    kx.apply(o.config_map(), o.deployment(), *flags)
    proxy.log.clear()
    repaired = lambda: any(each.path.endswith("/settings") for each in proxy.writes())  # noqa: E731
    proxy.always(lambda each: "/deployments" in each.path and not repaired(), HANG)
    ran = kx.apply(o.config_map(data={"a": "2"}), o.deployment(), *flags, "--timeout=10s")
    assert ran.json["summary"] == {"replaced": 1, "unchanged": 1}
    assert ("POST", 409) not in proxy.wire("web")


@pytest.mark.parametrize("flags", [PRUNE, PRUNE[:1]])
def test_later_stages_are_read_again_after_a_stage_that_had_to_wait(kube, proxy, kx, monkeypatch, flags):
    monkeypatch.setattr("kapplyx.release.reads.live_objects.READ_LIFE", 0.2)
    kx.apply(o.config_map(), o.deployment(), *flags)

    def meanwhile():
        kube.delete(o.deployment())
        time.sleep(0.2)

    proxy.once(lambda each: each.is_write and each.path.endswith("/settings"), meanwhile)
    ran = kx.apply(o.config_map(data={"a": "2"}), o.deployment(), *flags)
    assert ran.actions == {"ConfigMap/settings": "replaced", "Deployment/web": "created"}


def test_autoscalers_are_listed_along_with_the_members(kube, proxy, kx):
    given = [*APP[:-1], o.deployment(spec={"replicas": 2})]
    kx.apply(*given, *PRUNE)
    kube.kubectl("autoscale", "deploy/web", "--max=9")
    kube.kubectl("scale", "deploy/web", "--replicas=5")
    met = hold_until_all_have_come(proxy, FIRST_ROUND, [*MEMBERS, "GET horizontalpodautoscalers"])
    assert kx.apply(*given, *PRUNE).json["summary"] == {"unchanged": 4}
    assert met() and len(proxy.log) == len(FIRST_ROUND + MEMBERS) + 1
