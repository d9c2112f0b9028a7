"""One object against the real server: the steps of replace.py, as seen on the wire."""

import itertools

import pytest

from kapplyx.cluster import client
from kapplyx.cluster.preview import ServerPreview
from kapplyx.core.errors import Conflict, Source
from kapplyx.core.events import ignore
from kapplyx.core.model import Manifest
from kapplyx.core.options import Options
from kapplyx.release.plan import build_plan
from kapplyx.replace import commit, decide
from tests.support import objects as o
from tests.support.admission import deny, mutate
from tests.support.kube import eventually

WHITELIST = "nginx.ingress.kubernetes.io/whitelist-source-range"


@pytest.mark.parametrize(("section", "key"), [("annotations", WHITELIST), ("labels", "tier")])
@pytest.mark.parametrize("values", [[None, "a", "b", None], ["a", "b"], ["a", None]])
def test_metadata_of_another_clients_ingress_is_set_changed_and_removed(kube, proxy, kx, section, key, values):
    first, *later = (o.ingress(**{section: value and {key: value}}) for value in values)
    uid = kube.create(first)["metadata"]["uid"]
    for manifest, value in zip(later, values[1:], strict=True):
        proxy.log.clear()
        assert kx.apply(manifest).result["action"] == "replaced"
        assert proxy.wire("web") == [("POST", 409), ("GET", 200), ("PUT", 200)]
        metadata = kube.get(manifest)["metadata"]
        assert (metadata["uid"], metadata.get(section, {}).get(key)) == (uid, value)
    proxy.log.clear()
    assert kx.apply(later[-1]).result["action"] == "unchanged"
    assert proxy.wire("web") == [("POST", 409), ("GET", 200)]
    assert not [each for each in proxy.log if each.method == "PUT"]


def test_every_write_names_its_manager_and_asks_for_strict_validation(kube, proxy, kx):
    kx.apply(o.config_map())
    kx.apply(o.config_map(data={"a": "2"}))
    assert [each.query for each in proxy.writes()] == [{"fieldManager": "kapplyx", "fieldValidation": "Strict"}] * 2


def test_an_equal_object_of_another_client_is_not_written(kube, kx):
    version = kube.create(o.service())["metadata"]["resourceVersion"]
    assert kx.apply(o.service()).result["action"] == "unchanged"
    assert kube.get(o.service())["metadata"]["resourceVersion"] == version


@pytest.mark.parametrize(("mode", "code", "warns"), [("strict", 3, False), ("warn", 0, True), ("ignore", 0, False)])
def test_validate(kube, kx, mode, code, warns):
    result = kx.apply(o.config_map(dataa={}), "--validate", mode, code=code).result
    assert ("dataa" in (result["error"] or ""), "dataa" in str(result["warnings"])) == (bool(code), warns)


def test_a_conflict_starts_again_from_the_new_state(kube, proxy, kx):
    kx.apply(o.config_map())

    def interfere():
        kube.patch(o.config_map(), {"data": {"theirs": "x"}})

    proxy.once(lambda each: each.method == "PUT" and each.is_write, interfere)
    assert kx.apply(o.config_map(data={"a": "2"})).result["action"] == "replaced"
    assert ("PUT", 409) in proxy.wire("settings")
    assert kube.get(o.config_map())["data"] == {"a": "2", "theirs": "x"}


def test_endless_conflicts_are_bounded(kube, proxy, kx, monkeypatch):
    monkeypatch.setattr("kapplyx.cluster.conflicts.ROUNDS", 3)
    kx.apply(o.config_map())
    proxy.always(lambda each: each.method == "PUT", 409)
    assert "each of the 3 times" in kx.apply(o.config_map(data={"a": "2"}), code=3).result["error"]


@pytest.mark.parametrize("comes_back", [False, True])
def test_an_object_that_is_deleted_before_the_put_is_a_new_object(kube, proxy, kx, comes_back):
    """A Service would be created by a PUT that had no uid."""
    old = kx.apply(o.service()).result["uid"]

    def interfere():
        kube.delete(o.service())
        if comes_back:
            kube.create(o.service())

    proxy.once(lambda each: each.method == "PUT" and each.is_write, interfere)
    result = kx.apply(o.labelled(o.service(), a="b")).result
    assert result["action"] == ("replaced" if comes_back else "created")
    assert result["uid"] == kube.get(o.service())["metadata"]["uid"] != old


def test_a_terminating_object_is_awaited_and_then_created(kube, proxy, kx):
    held = o.config_map()
    kx.apply(held)
    kube.patch(held, {"metadata": {"finalizers": ["example.com/hold"]}})
    kube.delete(held)
    assert kx.diff(held).result["action"] == "created"
    assert "example.com/hold" in kx.apply(held, "--timeout", "1s", code=3).result["error"]
    proxy.log.clear()
    proxy.once(lambda _: ("GET", 200) in proxy.wire("settings"), lambda: kube.release(held))
    assert kx.apply(held).result["action"] == "created"
    assert not [each for each in proxy.log if each.method == "PUT"]


def test_reapplying_does_not_use_up_quota(kube, kx):
    kube.create(o.quota(secrets="3"))
    eventually(lambda: kube.get(o.quota())["status"].get("used"))
    for _ in range(10):
        kx.apply(o.secret())
    assert kube.get(o.quota())["status"]["used"] == {"secrets": "1"}
    kube.create(o.secret("another"))


def test_an_existing_object_is_found_behind_a_full_quota(kube, proxy, kx):
    kx.apply(quota := o.quota(secrets="1"))
    eventually(lambda: kube.get(quota)["status"].get("used"), 60)  # its controller pauses whenever a CRD comes or goes
    kx.apply(o.secret())
    assert kx.apply(o.secret(value="second"), "--read-ahead", "never").result["action"] == "replaced"
    assert proxy.wire("login")[-3:] == [("POST", 403), ("GET", 200), ("PUT", 200)]
    assert "exceeded quota" in kx.apply(o.secret("another"), code=3).result["error"]


def test_a_pod_waits_for_the_service_account_of_its_new_namespace(kube, proxy, kx, unique):
    message = f'error looking up service account {unique}/default: serviceaccount "default" not found'
    proxy.once(lambda each: each.method == "POST", (403, {}, {"message": message}))
    assert kx.apply(o.pod()).result["action"] == "created"
    fresh = f"{unique}-new"
    ran = kx.apply(o.namespace(fresh), o.pod(), "-n", fresh)
    assert ran.json["summary"] == {"created": 2}


def test_a_server_warning_is_shown_once(kube, kx, unique):
    kube.patch(o.namespace(unique), {"metadata": {"labels": {"pod-security.kubernetes.io/warn": "baseline"}}})
    ran = kx("apply", o.deployment("a", hostPID=True), o.deployment("b", hostPID=True))
    assert ran.err.count("would violate PodSecurity") == 1


@pytest.mark.parametrize("name", ["a b?c#d&e", "system:x", "é"])
def test_a_name_stays_one_path_segment(kube, kx, name):
    role = o.make(o.RBAC, "Role", name)
    assert [kx.apply(each).result["action"] for each in (role, o.labelled(role, a="b"))] == ["created", "replaced"]
    assert [each["metadata"]["name"] for each in kube.list(role)] == [name]


def test_deciding_writes_nothing_and_a_change_commits_only_onto_the_state_that_it_was_decided_on(kube, proxy, kx):
    kx.apply(o.config_map())
    proxy.log.clear()
    cluster = client.connect()
    manifest = Manifest(o.config_map(data={"a": "2"}), Source("test"))
    (step,) = build_plan(cluster, [manifest], Options(), ignore).steps
    change = decide(step, cluster.get(step.target), ServerPreview(cluster, []))
    assert change.action == "replaced"
    assert [(each.path, each.op, each.old, each.new) for each in change.changes] == [
        (("data", "a"), "change", "1", "2")
    ]
    assert not proxy.writes()
    assert commit(cluster, change, [])["data"] == kube.get(o.config_map())["data"] == {"a": "2"}
    with pytest.raises(Conflict):
        commit(cluster, change, [])


def test_a_label_that_a_webhook_adds_is_no_difference(kube, webhook, kx):
    webhook.decide = lambda request: mutate({"op": "add", "path": "/metadata/labels", "value": {"team": "a"}})
    kx.apply(o.config_map())
    assert kube.get(o.config_map())["metadata"]["labels"] == {"team": "a"}
    kx.diff(o.config_map(), "--exact", code=0)


def test_the_service_that_holds_a_node_port_is_named(kube, kx, unique):
    old, new = (o.service(name, type="NodePort", ports=[{"port": 80, "nodePort": 30070}]) for name in ("old", "new"))
    held = f"30070 is held by service/old in {unique}"
    kx.apply(old, "--set", "shop")
    for run in (kx.diff, kx.apply):
        error = run(new, "--set", "shop", "--prune", code=3).result["error"]
        assert f"already allocated. {held}, which is pruned only after" in error
    kube.grant("local", ["get", "create", "update", "list"])
    kube.grant("blind", ["get", "create", "update"])
    assert "30070 is held by another Service" in kx.apply(new, "--as", "blind", code=3).result["error"]
    kx.apply(o.service("new"))
    assert f"{held}; delete or change" in kx.apply(new, "--as", "local", code=3).result["error"]


def test_what_a_webhook_does_to_every_write_is_no_difference(kube, proxy, webhook, kx):
    ticks, pod = itertools.count(), "/spec/template/spec"

    def stamp_and_inject(request):
        names = [each["name"] for each in request["object"]["spec"]["template"]["spec"]["containers"]]
        stamp = {"op": "add", "path": "/spec/template/metadata/annotations", "value": {"at": str(next(ticks))}}
        sidecar = {"op": "add", "path": f"{pod}/containers/-", "value": {"name": "side", "image": "proxy:1"}}
        return mutate(stamp, *[sidecar] * ("side" not in names))

    def web(image="app:1", **spec):
        return o.deployment(image=image, spec={"replicas": 0, **spec})

    webhook.decide = stamp_and_inject
    kx.apply(web(revisionHistoryLimit=3))
    proxy.log.clear()
    for flags in ((), ("--exact",)):
        assert kx.apply(web(revisionHistoryLimit=3), *flags).result["action"] == "unchanged"
    assert ("PUT", 200) not in proxy.wire("web")
    for changed in (web(), web("app:2")):
        assert [kx.apply(changed).result["action"] for _ in range(2)] == ["replaced", "unchanged"]


def test_a_change_that_a_webhook_rewrites_in_every_write_is_still_a_change(kube, webhook, kx):
    kx.apply(o.config_map())
    webhook.decide = lambda request: mutate(
        {"op": "add", "path": "/data/a", "value": "mirror/" + request["object"]["data"]["a"]}
    )
    kx.apply(o.config_map(data={"a": "2"}))
    assert kube.get(o.config_map())["data"] == {"a": "mirror/2"}


def test_a_webhook_that_denies_only_creation_does_not_stop_an_update(kube, webhook, kx):
    kx.apply(o.config_map())
    webhook.decide = lambda request: request["operation"] == "CREATE" and deny(400, "no new ones")
    assert kx.apply(o.config_map(data={"a": "2"})).result["action"] == "replaced"
