"""Whole runs: order, independence, dry runs, and how many requests they take."""

import signal
from collections import Counter

import pytest

from tests.support import objects as o


def many(count, value="1"):
    return [o.config_map(f"c{number}", {"a": value}) for number in range(count)]


def requests(proxy):
    """Counted by method, without discovery."""
    counts = Counter(each.method for each in proxy.log if "/namespaces/" in each.path)
    proxy.log.clear()
    return counts


def test_stages_put_every_dependency_first(kube, proxy, kx, unique):
    fresh = f"{unique}-new"
    given = [o.webhook(unique), o.widget(unique), o.deployment(), o.config_map(), o.crd(unique), o.namespace(fresh)]
    ran = kx.apply(*given, "-n", fresh)
    kinds = ["CustomResourceDefinition", "Namespace", "ConfigMap", "Widget", "Deployment", given[0]["kind"]]
    assert [(each["kind"], each["action"]) for each in ran.results] == [(kind, "created") for kind in kinds]
    sent = [each.body["kind"] for each in proxy.writes()]
    assert [set(sent[:2]), sent[2], set(sent[3:5]), sent[5]] == [set(kinds[:2]), kinds[2], set(kinds[3:5]), kinds[5]]


@pytest.mark.parametrize("limit", [1, 5])
def test_a_stage_is_concurrent_up_to_the_limit(kube, proxy, kx, limit):
    proxy.latency = 0.05
    kx.apply(*many(15), "--concurrency", limit)
    assert proxy.most_in_flight == limit


def test_a_failure_stops_only_what_depends_on_it(kube, kx):
    mounted = o.deployment("user", volumes=[{"name": "v", "configMap": {"name": "bad"}}])
    ran = kx.apply(o.config_map("bad", {"not a key": "1"}), mounted, o.deployment("other"), code=3)
    assert ran.actions == {"ConfigMap/bad": "failed", "Deployment/user": "skipped", "Deployment/other": "created"}
    assert "configmap/bad" in ran.results[1]["error"]
    assert "input-1.yaml:2: configmap/bad: " in ran.err
    assert kube.get(mounted) is None


def test_a_crd_whose_names_are_taken_fails_and_its_objects_are_skipped(kube, kx, unique):
    kube.define(o.crd(unique))
    ran = kx.apply(o.crd(unique, plural="others"), o.widget(unique), code=3)
    assert list(ran.actions.values()) == ["failed", "skipped"]
    assert "names were not accepted" in ran.results[0]["error"]


@pytest.mark.parametrize(
    ("api_version", "kind", "hint"),
    [
        ("apps/v1", "Deploymnet", "did you mean Deployment (apps/v1)"),
        ("extensions/v1beta1", "Ingress", "serves Ingress as networking.k8s.io/v1"),
        ("nowhere.example.com/v1", "Zzz", "CustomResourceDefinition"),
    ],
)
def test_an_unknown_kind_fails_with_a_hint(kube, kx, api_version, kind, hint):
    ran = kx.apply(o.make(api_version, kind, "x"), o.config_map(), code=3)
    assert ran.json["summary"] == {"created": 1, "failed": 1}
    assert hint in ran.results[1]["error"]


def test_twins_that_only_the_cluster_reveals_stop_the_run(kube, kx, unique):
    ran = kx.apply(o.config_map(), o.config_map(data={"a": "2"}, namespace=unique), code=2)
    assert "with different content" in ran.err
    assert kube.get(o.config_map()) is None


def test_diff_covers_objects_whose_namespace_crd_or_account_is_new(kube, proxy, kx, unique):
    fresh = f"{unique}-new"
    account = o.make("v1", "ServiceAccount", "robot")
    given = [o.namespace(fresh), o.crd(unique), o.widget(unique), o.config_map(namespace=fresh), account]
    assert kx.diff(*given, o.pod(serviceAccountName="robot")).json["summary"] == {"created": 6}
    assert not [each for each in proxy.log if each.is_write]
    assert "not found" in kx.diff(o.config_map(namespace=fresh), code=3).result["error"]


def test_a_field_that_the_same_input_adds_to_a_crd_can_be_used(kube, kx, unique):
    def version(*fields):
        schema = {"type": "object", "properties": {field: {"type": "integer"} for field in fields}}
        return o.crd(unique, spec=schema), o.widget(unique, spec=dict.fromkeys(fields, 1))

    kx.apply(*version("a"))
    foretold = kx.diff(*version("a", "b")).results[1]
    assert [(each["path"], each["op"], each["new"]) for each in foretold["changes"]] == [(["spec", "b"], "add", 1)]
    assert kx.apply(*version("a", "b")).results[1]["changes"] == foretold["changes"]


def test_json_has_the_same_keys_whatever_the_object(kube, kx, unique):
    kx.apply(o.ingress(annotations={"a/b": "1"}))
    file = kx.write(o.ingress(annotations={"a/b": "2"}))
    plain = kx.apply("-f", file).result
    assert (plain["namespace"], plain["uid"]) == (unique, kube.get(o.ingress())["metadata"]["uid"])
    assert (plain["source"], plain["wave"], plain["hook"], plain["template"]) == (f"{file}:2", None, None, None)
    (own,) = plain["changes"]
    assert (own["path"], own["old"], own["new"]) == (["metadata", "annotations", "a/b"], "1", "2")
    assert (own["manager"], own["time"], own["knownAtApply"]) == (None, None, False)

    kube.kubectl("label", "ingress/web", "by=hand")
    hook = o.config_map(annotations={"helm.sh/hook": "pre-upgrade"})
    results = kx.diff(hook, o.ingress(annotations={"kapplyx/wave": "1"})).results
    changes = [change for each in results for change in each["changes"]]
    assert [(each["hook"], each["wave"]) for each in results] == [(["pre-upgrade"], None), (None, 1)]
    assert "kubectl-label" in [each["manager"] for each in changes]
    assert all(each.keys() == plain.keys() for each in results) and all(each.keys() == own.keys() for each in changes)


def test_text_of_apply_and_diff(kube, kx):
    ran = kx("apply", o.deployment(), o.config_map(data={"file": "a\nb\nc\n"}))
    assert ran.out == "configmap/settings created\ndeployment.apps/web created\n2 objects: 2 created.\n"
    assert ran.err == f"Context test, server {kube.server}\nCreated configmap/settings\nCreated deployment.apps/web\n"
    changed = o.deployment(image="app:2"), o.config_map(data={"file": "a\nB\nc\n"})
    assert kx("diff", *changed, code=1).out.splitlines() == [
        "configmap/settings replaced (dry run)",
        "  ~ data.file:",
        "      | a",
        "    - | b",
        "    + | B",
        "      | c",
        "deployment.apps/web replaced (dry run)",
        '  ~ spec.template.spec.containers[name=app].image: "app:1" -> "app:2"',
        "2 objects: 2 replaced (dry run).",
    ]
    kx("apply", "--dry-run", *changed)
    assert kx("diff", o.deployment()).out == "1 object: 1 unchanged (dry run).\n"


def test_a_run_that_is_killed_during_the_wait_has_said_what_it_wrote(kube, kx):
    kx.apply(o.secret(), o.service())
    process = kx.start("apply", o.secret(value="another"), o.service(), *many(22), o.deployment(), "--wait")
    process.says("Waiting for")
    ran = process.finish(signal.SIGKILL)
    replaced, created, workloads = ran.err.splitlines()[1:4]
    assert (ran.out, replaced, workloads) == ("", "Replaced secret/login", "Created deployment.apps/web")
    assert created.count("configmap/") == 20 and created.endswith(" and 2 more")


def test_deletes_are_said_as_they_happen_and_dry_runs_are_not(kube, kx):
    kx.apply(o.secret(), o.config_map(), "--set", "shop")
    assert "Pruned" not in kx.apply(o.secret(), "--set", "shop", "--prune", "--dry-run").err
    assert "Replaced" not in kx.diff(o.secret(value="another")).err
    assert "\nPruned configmap/settings\n" in kx.apply(o.secret(), "--set", "shop", "--prune").err
    assert "\nDeleted secret/login\n" in kx.delete(o.secret()).err


def test_request_counts_of_a_bulky_group(kube, proxy, kx):
    kx.apply(*many(40))
    assert requests(proxy) == {"GET": 1, "POST": 40}
    kx.apply(*many(40))
    assert requests(proxy) == {"GET": 1}
    kx.diff(*many(40), code=0)
    assert requests(proxy) == {"GET": 1}
    kx.apply(*many(4, "2"), *many(40)[4:])
    assert requests(proxy) == {"GET": 1, "PUT": 8}


@pytest.mark.parametrize(
    ("mode", "expected"), [("auto", {"GET": 3, "POST": 2}), ("always", {"GET": 2}), ("never", {"GET": 2, "POST": 2})]
)
def test_request_counts_of_a_small_group(kube, proxy, kx, mode, expected):
    kx.apply(*many(2))
    proxy.log.clear()
    kx.apply(*many(2), "--read-ahead", mode)
    assert [each.path for each in proxy.log if "/namespaces/" not in each.path] == ["/api/v1"]
    assert requests(proxy) == expected


def test_a_large_object_is_not_sent_just_to_learn_that_it_exists(kube, proxy, kx):
    large = o.config_map(data={"a": "x" * 150_000})
    kx.apply(large)
    proxy.log.clear()
    kx.apply(large)
    assert proxy.wire("settings") == [("GET", 200)]


def test_a_collection_far_larger_than_the_group_is_not_read(kube, proxy, kx):
    ours = [o.config_map(f"z{number}") for number in range(10)]
    kx.apply(*many(100), *ours)
    proxy.log.clear()
    assert kx.apply(*ours).json["summary"] == {"unchanged": 10}
    assert [each.query["limit"] for each in proxy.log if each.path.endswith("/configmaps")] == ["20"]
    assert requests(proxy) == {"GET": 11}


def test_namespace_only_rights_are_enough(kube, kx):
    kube.grant("deployer", ["get", "create", "update"])
    for value, action in (("1", "created"), ("2", "replaced")):
        assert kx.apply(*many(12, value), "--as", "deployer").json["summary"] == {action: 12}


@pytest.mark.parametrize("mode", ["auto", "never"])
def test_update_without_create_or_list_is_enough(kube, kx, mode):
    kx.apply(*many(12))
    kube.grant("updater", ["get", "update"], ["configmaps"])
    ran = kx.apply(*many(13, "2"), "--as", "updater", "--read-ahead", mode, code=3)
    assert ran.json["summary"] == {"replaced": 12, "failed": 1}
    assert 'cannot create resource "configmaps"' in ran.results[-1]["error"]
