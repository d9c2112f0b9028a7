"""Fields that the cluster owns: those that are ignored, and those that admission rewrites."""

import json
import signal

import pytest

import kapplyx
from tests.support import kubelet
from tests.support import objects as o
from tests.support.admission import mutate
from tests.support.kube import eventually

SET = ("--set", "shop")
LEADER = ("--ignore", "cm/settings:data.leader")
IMAGE = "spec.template.spec.containers[name=app].image"


def settings(version):
    return o.config_map(data={"leader": "nobody", "version": str(version)})


def test_the_live_value_stays_through_every_command(kube, kx, tmp_path):
    kx.apply(settings(1), *SET)
    kx.apply(settings(2), *SET, *LEADER)
    kx.diff(settings(3), *SET, *LEADER, "--save-plan", plan := tmp_path / "plan.json")
    kube.patch(settings(1), {"data": {"leader": "me"}}, by="kubectl-edit")
    for flags in ((settings(2), *LEADER), (settings(2), *LEADER, "--read-only"), ()):
        kx.diff(*SET, *flags, code=0)
    kx.apply(settings(3), *SET, *LEADER, "--plan", plan)
    kx("rollback", *SET, "--to", 1)
    assert kube.get(settings(1))["data"] == {"leader": "me", "version": "1"}
    kube.patch(settings(1), {"data": {"leader": None}})
    with kapplyx.connect() as cluster:
        assert kapplyx.apply(cluster, [settings(1)], ignore="data.leader").summary == {"unchanged": 1}
    kx.apply(settings(1), *SET)
    assert kube.get(settings(1))["data"]["leader"] == "nobody"


def test_a_rollback_to_before_the_annotation_leaves_the_field(kube, kx):
    kx.apply(settings(1), *SET)
    kx.apply(o.annotated(settings(2), {"kapplyx/ignore": "data.leader"}), *SET)
    kube.patch(settings(1), {"data": {"leader": "me"}})
    for _ in range(2):
        kx("rollback", *SET, "--to", 1)
        assert kube.get(settings(1))["data"] == {"leader": "me", "version": "1"}
        kx.diff(*SET, code=0)


def test_an_edit_of_it_fails_neither_the_wait_nor_the_undo(kube, kx):
    web = o.annotated(o.deployment(), {"kapplyx/ignore": IMAGE})
    kx.apply(settings(1), *SET, *LEADER)
    process = kx.start("apply", settings(2), web, *SET, *LEADER, "--atomic", "-o", "json")
    kubelet.pods(kube, "web")
    kube.patch(settings(1), {"data": {"leader": "me"}}, by="kubectl-edit")
    kube.kubectl("set", "image", "deploy/web", "app=app:2")
    process.says("Waiting for deployment")
    ran = process.finish(signal.SIGTERM)
    assert "during the wait" not in ran.err and ran.json["rollback"] == "complete"
    assert kube.get(settings(1))["data"] == {"leader": "me", "version": "1"}


def test_sync_repairs_the_rest_and_restarts_nothing(kube, kx):
    web = o.deployment(container={"envFrom": [{"configMapRef": {"name": "settings"}}]})
    process = kx.start(
        "sync", settings(1), o.annotated(web, {"kapplyx/restart-on-change": "true"}), *LEADER, "-o", "json"
    )
    process.events(2)
    kube.patch(settings(1), {"data": {"leader": "me", "extra": "0"}}, by="kubectl-edit")
    eventually(lambda: kube.get(settings(1))["data"] == {"leader": "me", "version": "1"})
    process.finish(signal.SIGTERM)
    kx.diff(settings(1), o.annotated(web, {"kapplyx/restart-on-change": "true"}), *LEADER, code=0)


def test_it_holds_where_the_server_cannot_be_asked(kube, kx, unique):
    kx.apply(o.crd(unique), o.widget(unique))
    kube.patch(o.widget(unique), {"spec": {"size": 5}})
    newer = o.crd(unique, versions=("v1", "v2")), o.widget(unique, version="v2")
    assert kx.diff(*newer, "--ignore", "widget:spec.size").actions["Widget/one"] == "unchanged"


def test_a_path_that_matches_nothing_is_a_warning(kube, kx):
    web = o.annotated(o.deployment(), {"kapplyx/ignore": f"{IMAGE}\nspec.replica"})
    rules = ("Secret:stringData.password", "deploy/other:spec.selector", "data.typo")
    said = kx.apply(web, o.secret(), *(f"--ignore={each}" for each in rules)).err
    assert [each for each in (*rules, IMAGE, "spec.replica") if f"{each} matches nothing" in said] == [
        *rules[1:],
        "spec.replica",
    ]
    assert "is not a field path" in kx("apply", web, "--ignore", "spec[", code=2).err


@pytest.mark.parametrize("flags", [(), ("--atomic",)])
def test_what_admission_rewrote_is_no_drift_to_a_read_only_diff(kube, proxy, webhook, kx, flags):
    def web(cpu="0.1", image="app:1"):
        asked = {"container": {"resources": {"requests": {"cpu": cpu}}}, "tolerations": [{"key": "mine"}]}
        return o.deployment(spec={"replicas": 0}, image=image, **asked), o.secret(), *SET

    def raised(request):
        if request["kind"]["kind"] == "Secret":
            return (
                mutate({"op": "add", "path": "/data/password", "value": "eA=="}) if request["name"] == "login" else None
            )
        return request["kind"]["kind"] == "Deployment" and mutate(
            {"op": "add", "path": "/spec/template/spec/containers/0/resources/requests/cpu", "value": "250m"},
            {"op": "add", "path": "/spec/template/spec/tolerations", "value": [{"key": "mine"}, {"key": "theirs"}]},
        )

    def drift(*given):
        (result,) = (each for each in kx.diff(*given, "--read-only").results if each["kind"] == "Deployment")
        return [each["path"][-1] for each in result["changes"]]

    webhook.decide = raised
    kx.apply(*web(), *flags)
    assert proxy.wire("web").count(("PUT", 200)) == 0
    assert (drift(*web()), drift(*web("1")), drift(*web(image="app:2"))) == ([], ["cpu"], ["image"])
    assert len(json.loads(kube.get(o.config_map("kapplyx.set.shop"))["data"]["rewritten"])) == 1
    webhook.decide = lambda _: None
    kube.kubectl("set", "resources", "deploy/web", "--requests=cpu=2")
    assert drift(*web()) == ["cpu"]


def mounting(**more):
    mounts = [{"name": "data", "mountPath": f"/{each}", "subPath": each} for each in "ab"]
    volumes = [{"name": "data", "emptyDir": {}}]
    return o.deployment(spec={"replicas": 0}, container={"volumeMounts": mounts}, volumes=volumes, **more)


def test_two_items_of_one_name_keep_their_own_values(kube, kx):
    given = mounting(), "--ignore", "spec.template.spec.containers[*].volumeMounts[*].subPath"
    kx.apply(*given)
    assert kx.apply(*given).result["action"] == "unchanged"


def test_an_item_that_admission_adds_beside_two_of_one_name_is_no_drift(kube, webhook, kx):
    added = {"name": "data", "mountPath": "/added"}
    where = "/spec/template/spec/containers/0/volumeMounts/-"
    webhook.decide = lambda request: (
        (
            request["kind"]["kind"] == "Deployment"
            and added not in request["object"]["spec"]["template"]["spec"]["containers"][0]["volumeMounts"]
            and mutate({"op": "add", "path": where, "value": added})
        )
        or None
    )
    kx.apply(mounting(), *SET)
    kx.diff(mounting(), *SET, "--read-only", code=0)
    assert "rewritten" not in kube.get(o.config_map("kapplyx.set.shop"))["data"]


def test_the_undo_leaves_an_ignored_value_in_a_container_that_it_puts_back(kube, kx):
    def web(image):
        asked = {"resources": {"requests": {"cpu": "100m"}, "limits": {"cpu": "1"}}}
        return o.deployment(image=image, container=asked), "--ignore=spec.template.spec.containers[*].resources.*.cpu"

    kx.apply(*web("app:1"))
    process = kx.start("apply", *web("app:2"), "--atomic", "-o", "json")
    process.says("Waiting for deployment")
    kube.kubectl("set", "resources", "deploy/web", "--requests=cpu=700m")
    ran = process.finish(signal.SIGTERM)
    (container,) = kube.get(o.deployment())["spec"]["template"]["spec"]["containers"]
    assert (ran.json["rollback"], container["image"]) == ("complete", "app:1")
    assert container["resources"]["requests"] == {"cpu": "700m"}


def test_whoever_writes_an_ignored_field_is_not_taken_for_the_earlier_deployer(kube, kx):
    kube.kubectl("apply", "-f", "-", stdin=settings(1))
    kube.patch(settings(1), {"data": {"leader": "me", "term": "42"}})
    kx.apply(settings(2), *LEADER)
    assert kube.get(settings(1))["data"] == {"leader": "me", "term": "42", "version": "2"}


def reading(name="settings", image="app:1"):
    web = o.deployment(image=image, container={"envFrom": [{"configMapRef": {"name": name}}]}, spec={"replicas": 1})
    return o.annotated(web, {"kapplyx/restart-on-change": "true"})


def test_preflight_goes_by_the_value_that_will_be_live(kube, kx):
    flags = (*SET, "--prune", "--preflight=fail", "--ignore=spec.template.spec.containers[*].envFrom")
    kx.apply(o.config_map("old"), reading("old"), *flags)
    given = (o.config_map("new"), reading("new"), *flags)
    assert kx.diff(*given).actions["ConfigMap/old"] == "skipped"
    assert "configmap/old" in kx.apply(*given, "--allow-loss=cm/old", code=3).err
    kx.apply(o.config_map("old"), reading("absent", "app:2"), *flags)


def stamp(kube):
    return kube.get(o.deployment())["spec"]["template"]["metadata"]["annotations"]["kapplyx/config-version"]


def test_ignoring_all_annotations_stops_neither_restarts_nor_keep_marks(kube, kx):
    flags = (*SET, "--prune", "--ignore=metadata.annotations", "--ignore=spec.template.metadata.annotations")
    kx.apply(settings(1), reading(), *flags)
    first = stamp(kube)
    kx.apply(o.annotated(settings(2), {"helm.sh/resource-policy": "keep"}), reading(), *flags)
    assert stamp(kube) != first
    kx.apply(o.secret(), *flags)
    assert kube.alive(settings(2))


def test_a_rollback_of_nothing_but_the_annotation_restarts_nothing(kube, kx):
    kx.apply(settings(1), reading(), *SET)
    kx.apply(o.annotated(settings(1), {"kapplyx/ignore": "data.leader"}), reading(), *SET)
    kube.patch(settings(1), {"data": {"leader": "me"}})
    assert kx("rollback", *SET, "-o", "json").json["summary"] == {"replaced": 1, "unchanged": 1}


def test_configuration_that_admission_rewrites_restarts_nothing_on_the_second_run(webhook, kx):
    rewrite = mutate({"op": "add", "path": "/data/leader", "value": "assigned"})
    webhook.decide = lambda request: rewrite if request["name"] == "settings" else None
    for flags in ((), ("--preflight=warn",)):
        given = settings(len(flags)), reading(), *flags
        kx.apply(*given)
        assert kx.apply(*given).json["summary"] == {"unchanged": 2}
    assert kx.diff(o.labelled(given[0], team="a"), reading()).actions["Deployment/web"] == "unchanged"


def test_a_workload_is_not_restarted_onto_an_edit_of_configuration_that_the_run_leaves(kube, kx):
    kx.apply(settings(1), reading(), *SET)
    kx.apply(settings(1), o.labelled(reading(), release="2"), *SET)
    first = stamp(kube)
    kube.patch(settings(1), {"data": {"version": "by hand"}}, by="kubectl-edit")
    kx("rollback", *SET, "deployment/web")
    assert stamp(kube) == first


def test_a_read_only_plan_leaves_a_rewritten_value_that_it_showed_as_unchanged(kube, webhook, kx, tmp_path):
    rewrite = mutate({"op": "add", "path": "/data/leader", "value": "assigned"})
    webhook.decide = lambda request: (
        rewrite if (request["name"], request["operation"]) == ("settings", "CREATE") else None
    )
    kx.apply(settings(1), *SET)
    for version in (1, 2, 3):
        kx.diff(
            settings(version), *SET, "--read-only", "--save-plan", plan := tmp_path / "plan.json", code=int(version > 1)
        )
        kx.apply(settings(version), *SET, "--plan", plan)
        assert kube.get(settings(1))["data"] == {"leader": "assigned", "version": str(version)}


@pytest.mark.parametrize("path", ["data.password", "stringData.password"])
def test_a_secrets_key_is_found_under_either_name(kube, kx, path):
    secret = o.make("v1", "Secret", "login", stringData={"password": "first"})
    assert "matches nothing" not in kx.apply(o.annotated(secret, {"kapplyx/ignore": path})).err


def test_drift_in_one_source_does_not_hide_a_change_to_another(kube, kx):
    sources = [{"configMapRef": {"name": name}} for name in ("settings", "other")]
    web = o.annotated(o.deployment(container={"envFrom": sources}), {"kapplyx/restart-on-change": "true"})
    for version in (1, 2):
        kx.apply(settings(version), o.config_map("other"), web, *SET)
    second = stamp(kube)
    kube.patch(o.config_map("other"), {"data": {"a": "by hand"}}, by="kubectl-edit")
    kx("rollback", *SET, "configmap/settings", "deployment/web")
    assert stamp(kube) != second


def test_a_hook_that_is_created_anew_keeps_it_but_a_job_does_not(kube, kx):
    for version in (1, 2):
        job = o.job(image=f"app:{version}")
        hooks = [o.annotated(each, {"helm.sh/hook": "pre-install,pre-upgrade"}) for each in (settings(version), job)]
        process = kx.start("apply", *hooks, o.secret(value=str(version)), *SET, *LEADER, "--ignore", IMAGE)
        images = [f"app:{version}"]
        eventually(lambda due=images: [each["spec"]["containers"][0]["image"] for each in kube.list(o.pod())] == due)
        kubelet.finish(kube, job)
        assert process.finish().code == 0
        if version == 1:
            kube.patch(settings(1), {"data": {"leader": "me"}})
    assert kube.get(settings(1))["data"] == {"leader": "me", "version": "2"}


def test_it_stays_inside_a_list_that_has_one_owner(kube, kx, unique):
    def routes(version, **more):
        return o.widget(unique, spec={"version": version, "routes": [{"host": "a", **more}]})

    kx.apply(o.crd(unique), routes(1))
    kube.patch(routes(1), routes(1, weight=5))
    kx.apply(routes(2), "--ignore", "spec.routes[*].weight")
    assert kube.get(routes(2))["spec"] == routes(2, weight=5)["spec"]


def test_the_undo_leaves_it_in_a_map_that_the_run_has_added(kube, kx):
    empty = o.edited(settings(1), {"data": None})
    kx.apply(empty, *SET)
    process = kx.start("apply", o.config_map(), o.deployment(), *SET, *LEADER, "--atomic")
    process.says("Waiting for deployment")
    kube.patch(empty, {"data": {"leader": "me"}})
    process.finish(signal.SIGTERM)
    assert kube.get(empty)["data"] == {"leader": "me"}


def test_a_rollback_of_one_object_leaves_what_its_target_ignored(kube, kx):
    other = o.config_map("other", {"leader": "nobody"})
    kx.apply(settings(1), other, *SET, "--ignore", "cm:data.leader")
    kx.apply(o.config_map(data={"version": "2"}), other, *SET)
    for each in (settings(1), other):
        kube.patch(each, {"data": {"leader": "me"}})
    kx("rollback", *SET, "cm/settings")
    assert kube.get(settings(1))["data"] == {"leader": "me", "version": "1"}
    assert kx.diff(*SET).actions == {"ConfigMap/settings": "unchanged", "ConfigMap/other": "replaced"}


def test_a_rollback_tells_namesakes_in_two_namespaces_apart(kube, kx, unique):
    home = o.namespace(f"{unique}-two")
    twin = o.edited(settings(1), {"metadata": {"namespace": f"{unique}-two"}})
    kx.apply(home, settings(1), twin, *SET)
    edited = o.edited(twin, {"data": {"leader": "second"}})
    kx.apply(home, o.annotated(settings(2), {"kapplyx/ignore": "data.leader"}), edited, *SET)
    kx("rollback", *SET)
    assert kube.get(twin)["data"]["leader"] == "nobody"


@pytest.mark.parametrize("manifest", [settings(1), o.edited(settings(1), {"data": None})], ids=["stated", "unstated"])
def test_what_show_prints_goes_on_ignoring(kube, kx, manifest):
    kx.apply(manifest, o.service(), *SET, "--ignore", "data.leader")
    kube.patch(settings(1), {"data": {"leader": "me"}}, by="kubectl-edit")
    (shown := kx.folder / "shown.yaml").write_text(kx("show", *SET).out)
    assert kx.apply("-f", shown, *SET).actions["Service/web"] == "unchanged"
    assert kube.get(settings(1))["data"]["leader"] == "me"


def test_a_rollback_remembers_an_annotation_that_only_the_live_object_has(kube, kx):
    kx.apply(settings(1), *SET)
    kx.apply(o.annotated(settings(2), {"kapplyx/ignore": "data.leader"}), *SET)
    kx.apply(o.secret(), *SET)
    kube.patch(settings(1), {"data": {"leader": "me"}})
    for _ in range(2):
        kx("rollback", *SET, "--to", 1)
        assert kube.get(settings(1))["data"] == {"leader": "me", "version": "1"}


def test_a_rollback_goes_by_the_newest_input_that_it_can_read(kube, kx):
    for version, flags in ((1, ()), (2, LEADER), (3, LEADER)):
        kx.apply(settings(version), *SET, *flags)
    kube.patch(settings(1), {"data": {"leader": "me"}})
    kube.delete(o.secret(kube.list(o.secret())[-1]["metadata"]["name"]))
    assert "revision 3 cannot be read" in kx("rollback", *SET, "--to", 1).err
    assert kube.get(settings(1))["data"] == {"leader": "me", "version": "1"}
