"""What a replace removes and what it keeps, judged by the real server's managedFields."""

import base64
import os
import random
import time

import pytest

from tests.support import objects as o
from tests.support.kube import eventually

BUNDLE = base64.b64encode(b"injected").decode()

FIRST_DEPLOYERS = {
    "kubectl create": lambda kube, obj: kube.kubectl("create", "-f", "-", stdin=obj),
    "client-side apply": lambda kube, obj: kube.kubectl("apply", "-f", "-", stdin=obj),
    "server-side apply": lambda kube, obj: kube.kubectl("apply", "--server-side", "-f", "-", stdin=obj),
    "helm": lambda kube, obj: kube.create(obj, by="helm"),
    "unknown client": lambda kube, obj: kube.create(obj, by="fabric8"),
    "unknown applier": lambda kube, obj: kube.server_side_apply(obj, by="kustomize-controller"),
}


def assert_loses_nothing(kube, kx, *manifests, flags=()):
    """A second run is unchanged, and adding a label changes that label alone."""
    assert set(kx.apply(*manifests, *flags).actions.values()) == {"unchanged"}
    before = [kube.get(each) for each in manifests]
    relabelled = [o.labelled(each, added="yes") for each in manifests]
    for result in kx.apply(*relabelled, *flags).results:
        assert [change["path"] for change in result["changes"]] == [["metadata", "labels", "added"]]
    for manifest, old in zip(manifests, before, strict=True):
        assert o.content(kube.get(manifest)) == o.content(o.labelled(old, added="yes"))
    assert set(kx.apply(*relabelled, *flags).actions.values()) == {"unchanged"}


def settled(kube, workload):
    """Once its controller has written what it always writes."""
    return eventually(
        lambda: (live := kube.get(workload))["status"].get("observedGeneration") == live["metadata"]["generation"]
    )


def container(live):
    return live["spec"]["template"]["spec"]["containers"][0]


with_and_without_exact = pytest.mark.parametrize("flags", [(), ("--exact",)], ids=["usual", "exact"])


@with_and_without_exact
def test_a_bound_volume_stays_bound(kube, kx, unique, flags):
    volume, claim = o.volume(unique), o.claim(unique)
    kx.apply(volume, claim)
    eventually(lambda: kube.get(claim)["status"]["phase"] == kube.get(volume)["status"]["phase"] == "Bound", 40)
    assert_loses_nothing(kube, kx, volume, claim, flags=flags)


@with_and_without_exact
def test_services_keep_their_addresses_and_ports(kube, kx, flags):
    base = 30000 + 10 * len(flags)
    services = [
        o.service("plain"),
        o.service("headless", clusterIP="None"),
        o.service("blank", clusterIP=""),
        o.service("fixed-ip", clusterIP=f"10.96.0.{base - 29980}"),
        o.service(
            "node", type="NodePort", ports=[{"name": "t", "port": 53}, {"name": "u", "port": 54, "protocol": "UDP"}]
        ),
        o.service("fixed-node", type="NodePort", ports=[{"port": 80, "nodePort": base + 1}]),
        o.service("balancer", type="LoadBalancer", externalTrafficPolicy="Local"),
        o.service("fixed-health", type="LoadBalancer", externalTrafficPolicy="Local", healthCheckNodePort=base + 2),
        o.make("v1", "Service", "external", spec={"type": "ExternalName", "externalName": "db.example.com"}),
    ]
    kx.apply(*services)
    assert_loses_nothing(kube, kx, *services, flags=flags)


@with_and_without_exact
def test_workloads_lose_nothing(kube, kx, flags):
    limits = o.make("v1", "LimitRange", "limits", spec={"limits": [{"type": "Container", "default": {"cpu": "1"}}]})
    storage = {"metadata": {"name": "data"}, "spec": o.claim("none")["spec"]}
    controlled = [
        o.deployment(container={"resources": {"limits": {"cpu": 0.5, "memory": "3072Mi"}}}),
        o.deployment("db", "StatefulSet", {"serviceName": "db", "volumeClaimTemplates": [storage]}),
        o.deployment("agent", "DaemonSet"),
    ]
    pod = o.pod(tolerations=[{"key": "a", "operator": "Exists"}], volumes=[{"name": "scratch", "emptyDir": {}}])
    kx.apply(limits, *controlled, pod, o.job())
    kube.must("POST", kube.path(pod) + "/binding", {"metadata": {"name": "one"}, "target": {"name": "node"}})
    for each in controlled:
        settled(kube, each)
    assert kube.get(pod)["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "1"}
    kx.apply(pod, *flags)  # --exact removes the LimitRange's annotation, which a Pod can live without
    assert_loses_nothing(kube, kx, *controlled, pod, o.job(), flags=flags)


@pytest.mark.parametrize("command", [("rollout", "restart"), ("scale", "--replicas=5")])
def test_a_restarted_or_scaled_deployment_stays_so(kube, kx, command):
    kx.apply(o.deployment())
    kube.kubectl(*command, "deployment/web")
    settled(kube, o.deployment())
    assert_loses_nothing(kube, kx, o.deployment())


def test_dropping_replicas_does_not_scale_to_one(kube, kx):
    kx.apply(o.deployment(spec={"replicas": 3}))
    kx.apply(o.deployment(image="app:2"))
    assert kube.get(o.deployment())["spec"]["replicas"] == 3


@pytest.mark.parametrize("own", [[], [{"name": "own"}]])
def test_injected_pull_secrets_stay(kube, kx, own):
    account = o.make("v1", "ServiceAccount", "robot", **({"imagePullSecrets": own} if own else {}))
    kx.apply(account)
    kube.patch(account, {"imagePullSecrets": [*own, {"name": "injected"}], "secrets": [{"name": "token"}]})
    assert_loses_nothing(kube, kx, account)


@with_and_without_exact
def test_aggregated_rules_stay(kube, kx, unique, flags):
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
    selectors = {"clusterRoleSelectors": [{"matchLabels": {"into": unique}}]}
    whole = o.make(o.RBAC, "ClusterRole", unique, aggregationRule=selectors, rules=[])
    kx.apply(whole, o.make(o.RBAC, "ClusterRole", f"{unique}-part", {"into": unique}, rules=rules))
    eventually(lambda: kube.get(whole).get("rules") == rules)
    assert_loses_nothing(kube, kx, whole, flags=flags)


def test_aggregated_rules_go_with_the_aggregation(kube, kx, unique):
    rules = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]
    plain = o.make(o.RBAC, "ClusterRole", unique)
    whole = {**plain, "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"into": unique}}]}}
    kx.apply(whole, o.make(o.RBAC, "ClusterRole", f"{unique}-part", {"into": unique}, rules=rules))
    eventually(lambda: kube.get(whole).get("rules") == rules)
    assert [each["path"] for each in kx.diff(plain, "--keep", "rules").result["changes"]] == [["aggregationRule"]]
    kx.apply(plain)
    assert not kube.get(plain).get("rules")
    assert kx.apply(plain).result["action"] == "unchanged"


@with_and_without_exact
@pytest.mark.parametrize("blank", [{}, {"caBundle": ""}])
def test_an_injected_ca_bundle_stays(kube, kx, unique, blank, flags):
    hook = o.webhook(unique, **blank)
    kx.apply(hook)
    kube.patch(
        hook, {"webhooks": [{"name": "check.example.com", "clientConfig": {"caBundle": BUNDLE}}]}, strategic=True
    )
    assert_loses_nothing(kube, kx, hook, flags=flags)


def test_a_controller_that_applied_one_field_of_an_item_is_not_taken_for_the_deployer(kube, kx, unique):
    hook = o.webhook(unique)
    kube.create(hook)
    injected = [{"name": "check.example.com", "clientConfig": {"caBundle": BUNDLE}}]
    kube.server_side_apply({**hook, "webhooks": injected}, by="cainjector")
    assert_loses_nothing(kube, kx, hook)
    kx.apply({**hook, "webhooks": [{**hook["webhooks"][0], "name": "other.example.com"}]})
    assert [each["name"] for each in kube.get(hook)["webhooks"]] == ["other.example.com"]


def controller_marks(kube):
    owner = kube.create(o.config_map("owner"))
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}
    return {"finalizers": ["example.com/hold"], "ownerReferences": [reference], "annotations": {"seen": "yes"}}


def test_a_controllers_finalizer_owner_and_annotation_stay_and_are_listed(kube, kx):
    kx.apply(o.config_map())
    kube.patch(o.config_map(), {"metadata": controller_marks(kube)})
    assert {(tuple(each["path"]), each["manager"]) for each in kx.apply(o.config_map()).result["kept"]} == {
        (("metadata", "finalizers"), "some-controller"),
        (("metadata", "ownerReferences"), "some-controller"),
        (("metadata", "annotations", "seen"), "some-controller"),
    }
    assert "= metadata.finalizers kept (some-controller)" in kx("apply", "-v", o.config_map()).out
    assert_loses_nothing(kube, kx, o.config_map())


def test_exact_keeps_only_finalizers_and_owners(kube, kx):
    kx.apply(o.config_map())
    kube.patch(o.config_map(), {"metadata": controller_marks(kube), "data": {"theirs": "x"}})
    changes = kx.apply(o.config_map(), "--exact").result["changes"]
    assert [change["path"] for change in changes] == [["data", "theirs"], ["metadata", "annotations", "seen"]]
    assert {"finalizers", "ownerReferences"} <= kube.get(o.config_map())["metadata"].keys()


def test_the_manifests_own_finalizer_goes_and_the_controllers_stays(kube, kx):
    kx.apply(o.edited(o.config_map(), {"metadata": {"finalizers": ["example.com/ours"]}}))
    kube.patch(o.config_map(), {"metadata": {"finalizers": ["example.com/ours", "example.com/theirs"]}})
    kx.apply(o.config_map())
    assert kube.get(o.config_map())["metadata"]["finalizers"] == ["example.com/theirs"]


@pytest.mark.parametrize("subresource", [False, True])
def test_a_custom_resource_keeps_its_status(kube, kx, unique, subresource):
    widget = o.widget(unique, status={"from": "the manifest"})
    kx.apply(o.crd(unique, status=subresource), widget)
    kube.patch(widget, {"status": {"phase": "Up"}}, sub="status" * subresource)
    assert_loses_nothing(kube, kx, widget)
    assert kube.get(widget)["status"] == {"phase": "Up"}


@pytest.mark.own_plane
def test_what_admission_set_at_creation_stays(kube, kx):
    default = {"ingressclass.kubernetes.io/is-default-class": "true"}
    priority = o.make("scheduling.k8s.io/v1", "PriorityClass", "usual", value=1, globalDefault=True)
    kx.apply(
        o.make("networking.k8s.io/v1", "IngressClass", "usual", None, default, spec={"controller": "a.b/c"}), priority
    )
    dry = {"dryRun": "All"}
    eventually(
        lambda: "ingressClassName" in kube.must("POST", kube.collection(o.ingress()), o.ingress(), **dry)["spec"]
    )
    kx.apply(o.ingress())
    assert_loses_nothing(kube, kx, priority, o.ingress())
    assert kube.get(o.ingress())["spec"]["ingressClassName"] == "usual"


@pytest.mark.parametrize("deploy", FIRST_DEPLOYERS.values(), ids=FIRST_DEPLOYERS)
def test_takeover_removes_what_was_deployed_or_hand_added_now_and_later(kube, kx, deploy):
    def version(*names, **more):
        env = [{"name": name, "value": "1"} for name in names]
        return o.labelled(o.deployment(container={"env": env}, **more), **dict.fromkeys(names, "1"))

    def state():
        live = kube.get(version())
        names = [each["name"] for each in container(live)["env"]]
        return names, sorted(live["metadata"]["labels"])

    deploy(kube, version("a", "b", "c", serviceAccountName="robot", nodeSelector={"disk": "ssd"}))
    sidecar = {"containers": [{"name": "app", "env": [{"name": "injected", "value": "1"}]}]}
    kube.patch(
        version(), {"metadata": {"labels": {"injected": "1"}}, "spec": {"template": {"spec": sidecar}}}, strategic=True
    )
    kube.kubectl("label", "deployment/web", "by-hand=1")
    result = kx.apply(version("a", "b")).result
    assert state() == (["injected", "a", "b"], ["a", "b", "injected"])
    assert not {"serviceAccountName", "nodeSelector"} & kube.get(version())["spec"]["template"]["spec"].keys()
    assert any("Helm" in warning for warning in result["warnings"]) == (deploy is FIRST_DEPLOYERS["helm"])
    assert kx.apply(version("a", "b")).result["action"] == "unchanged"
    kube.kubectl("set", "env", "deployment/web", "BY_HAND=1")
    kx.apply(version("a"))
    assert state() == (["injected", "a"], ["a", "injected"])


@pytest.mark.parametrize("deploy", FIRST_DEPLOYERS.values(), ids=FIRST_DEPLOYERS)
def test_takeover_of_a_secret_keeps_the_keys_that_no_manifest_had(kube, kx, deploy):
    deploy(kube, o.make("v1", "Secret", "login", stringData={"password": "a", "old": "b"}))
    for value in ("first", "second"):
        kx.apply(o.secret(value=value))
    assert list(kube.get(o.secret())["data"]) == ["old", "password"]
    kx.apply(o.secret(), "--exact")
    assert list(kube.get(o.secret())["data"]) == ["password"]


def test_an_unknown_creator_is_recognised_without_a_shared_field(kube, kx, unique):
    kube.create(o.config_map(data={"old": "1"}))
    kube.create(o.make("v1", "ServiceAccount", "robot", {"old": "1"}))
    ran = kx.apply(o.config_map(data={"new": "1"}), o.make("v1", "ServiceAccount", "robot"))
    assert ran.json["summary"] == {"replaced": 2}
    assert kube.get(o.config_map())["data"] == {"new": "1"}


def test_unowned_defaults_give_way_when_they_forbid_the_change(kube, kx):
    kube.server_side_apply(o.deployment(), by="kubectl")
    kx.apply(o.deployment(spec={"strategy": {"type": "Recreate"}}))
    assert kube.get(o.deployment())["spec"]["strategy"] == {"type": "Recreate"}


@pytest.mark.parametrize("applied", [False, True])
def test_a_dropped_struct_takes_its_defaults_along(kube, kx, applied):
    probed = o.deployment(container={"livenessProbe": {"httpGet": {"port": 80}}})
    kube.server_side_apply(probed, by="kubectl") if applied else kx.apply(probed)
    kx.apply(o.deployment())
    assert "livenessProbe" not in container(kube.get(probed))


def test_a_controllers_fields_in_a_struct_that_the_manifest_never_had_stay(kube, kx):
    kx.apply(o.deployment())
    tuned = {"containers": [{"name": "app", "resources": {"requests": {"cpu": "2"}}}]}
    kube.patch(o.deployment(), {"spec": {"template": {"spec": tuned}}}, strategic=True)
    settled(kube, o.deployment())
    assert_loses_nothing(kube, kx, o.deployment())


def test_dropping_all_data_keeps_a_controllers_key(kube, kx):
    kx.apply(o.config_map())
    kube.patch(o.config_map(), {"data": {"ca.crt": "x"}})
    kx.apply(o.edited(o.config_map(), {"data": None}))
    assert kube.get(o.config_map())["data"] == {"ca.crt": "x"}


def test_a_key_dropped_from_an_atomic_map_goes(kube, kx):
    kx.apply(o.service(selector={"a": "1", "b": "2"}))
    kx.apply(o.service(selector={"a": "1"}))
    assert kube.get(o.service())["spec"]["selector"] == {"a": "1"}


def test_a_service_can_change_its_type_and_back(kube, kx):
    address = None
    for kind in ("LoadBalancer", "ClusterIP", "NodePort", "ClusterIP"):
        kx.apply(o.service(type=kind))
        spec = kube.get(o.service())["spec"]
        address = address or spec["clusterIP"]
        assert (spec["type"], spec["clusterIP"], "nodePort" in spec["ports"][0]) == (kind, address, kind != "ClusterIP")


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"container": {"env": []}}, "containers"),
        ({"nodeSelector": None}, "spec"),
        ({"hostname": "b"}, "spec.hostname"),
    ],
)
def test_a_pod_change_that_cannot_be_made_is_an_error(kube, kx, change, field):
    first = {"container": {"env": [{"name": "A"}]}, "nodeSelector": {"a": "b"}, "hostname": "a"}
    kx.apply(o.pod(**first))
    second = {key: value for key, value in (first | change).items() if value is not None}
    error = kx.apply(o.pod(**second), code=3).result["error"]
    assert field in error and "cannot be changed" in error
    assert kx.apply(o.pod(**first, image="app:2")).result["action"] == "replaced"


@pytest.mark.parametrize(
    "path", ["metadata.annotations.example.com/note", 'metadata.annotations["example.com/*"]', "metadata"]
)
def test_keep_spares_a_persons_field_only_while_it_is_given(kube, kx, path):
    kx.apply(o.config_map())
    kube.kubectl("annotate", "configmap/settings", "example.com/note=mine")
    second = o.config_map(data={"a": "2"})
    kx.apply(second, "--keep", path)
    assert kube.get(second)["metadata"]["annotations"]["example.com/note"] == "mine"
    assert kx.apply(second, "--keep", path).result["action"] == "unchanged"
    kx.apply(second)
    assert "example.com/note" not in kube.get(second)["metadata"]["annotations"]


def test_keep_reaches_into_list_items(kube, kx):
    kx.apply(o.deployment())
    kube.kubectl("set", "env", "deployment/web", "A=1", "B=2")
    kx.apply(o.deployment(), "--keep", "spec.template.spec.containers[name=app].env[name=B]")
    assert container(kube.get(o.deployment()))["env"] == [{"name": "B", "value": "2"}]


def test_an_object_without_managed_fields_keeps_its_extras_and_is_tracked_from_then_on(kube, kx):
    kube.create(o.config_map(data={"a": "1", "b": "1", "unknown": "1"}))
    kube.patch(o.config_map(), {"metadata": {"managedFields": [{}]}})
    assert "--exact removes them" in kx.apply(o.config_map(data={"a": "2", "b": "1"})).result["warnings"][0]
    kx.apply(o.config_map(data={"a": "2"}))
    assert kube.get(o.config_map())["data"] == {"a": "2", "unknown": "1"}
    kx.apply(o.config_map(data={"a": "2"}), "--exact")
    assert kube.get(o.config_map())["data"] == {"a": "2"}


def test_fields_deployed_under_another_api_version_can_be_dropped(kube, kx, unique):
    kube.define(o.crd(unique, versions=("v1", "v2")))
    kube.create(o.widget(unique, spec={"a": 1, "b": 1, "c": 1}), by="helm")
    for spec in ({"a": 1, "b": 1}, {"a": 1}, {"a": 1, "data": {}}, {"a": 1}):  # an empty map is a field too
        kx.apply(o.widget(unique, version="v2", spec=spec))
        assert kube.get(o.widget(unique))["spec"] == spec


def test_fields_merged_into_ancient_changes_stay(kube, kx):
    kube.create(o.make("v1", "ConfigMap", "settings", {"first": "1"}), by="a-controller")
    for number in range(11):
        time.sleep(number == 3)  # so that just one of those that stay apart has written in the second of its creation
        kube.patch(o.config_map(), {"data": {f"k{number}": "1"}}, by=f"controller-{number:02}")
    kept = kx.apply(o.config_map(data={"k0": "1", "mine": "1"})).result["kept"]
    assert "ancient-changes" in {each["manager"] for each in kept}
    assert len(kube.get(o.config_map())["data"]) == 12


@pytest.mark.own_plane
def test_an_export_converges_here_and_in_another_cluster(kube, kx, shared_plane, unique):
    from tests.support.kube import Kube

    manifests = [o.volume(unique), o.claim(unique), o.deployment(), o.service(), o.job(), o.pod(), o.secret()]
    for each in manifests:
        eventually(
            lambda each=each: kube.request("POST", kube.collection(each), each, fieldManager="kubectl-create")[0] == 201
        )
    kube.patch(
        o.secret(), {"metadata": {"ownerReferences": controller_marks(kube)["ownerReferences"]}}, by="kubectl-edit"
    )
    kube.kubectl("rollout", "restart", "deployment/web")
    settled(kube, o.deployment())
    eventually(lambda: kube.get(o.claim(unique))["status"]["phase"] == "Bound", 40)
    names = [f"{each['kind']}/{each['metadata']['name']}" for each in [o.namespace(unique), *manifests]]
    export = kx.folder / "export.yaml"
    export.write_text(kube.kubectl("get", "-o", "yaml", *names))
    assert kx.apply("-f", export).json["summary"] == {"unchanged": 8}

    other = Kube(shared_plane, unique)
    assert kx.apply("-f", export, "--kubeconfig", shared_plane).json["summary"] == {"created": 8}
    eventually(
        lambda: (
            other.get(o.claim(unique))["status"]["phase"] == other.get(o.volume(unique))["status"]["phase"] == "Bound"
        ),
        40,
    )
    settled(other, o.deployment())
    assert "ownerReferences" not in other.get(o.secret())["metadata"]
    assert kx.apply("-f", export, "--kubeconfig", shared_plane).json["summary"] == {"unchanged": 8}


class Model:
    """A Deployment's labels, annotations and env, with what a controller has added to each."""

    PLACES = ("labels", "annotations", "env")

    def __init__(self, name):
        self.name = name
        self.stated = {place: {} for place in self.PLACES}
        self.controllers = {place: {} for place in self.PLACES}

    def patch(self, place, entries):
        if place != "env":
            return {"metadata": {place: entries}}
        env = [{"name": k, "value": v} if v else {"name": k, "$patch": "delete"} for k, v in entries.items()]
        return {"spec": {"template": {"spec": {"containers": [{"name": "app", "env": env}]}}}}

    def manifest(self):
        env = [{"name": key, "value": value} for key, value in self.stated["env"].items()]
        metadata = {place: self.stated[place] for place in self.PLACES[:2] if self.stated[place]}
        return o.edited(o.deployment(self.name, container=env and {"env": env}), {"metadata": metadata})

    def read(self, live):
        found = {place: live["metadata"].get(place, {}) for place in self.PLACES[:2]}
        found["env"] = {each["name"]: each["value"] for each in container(live).get("env", [])}
        return {place: {k: v for k, v in entries.items() if "/" not in k} for place, entries in found.items()}


@pytest.mark.parametrize("seed", range(int(os.environ.get("KAPPLYX_TEST_SEEDS", 1))))
def test_the_promise_holds_over_random_histories(kube, proxy, kx, seed):
    rng, model = random.Random(seed), Model("web")
    applies = 0
    for step in range(70):
        place, key, value = rng.choice(model.PLACES), rng.choice("abcd"), rng.choice([None, f"v{step}", f"v{step}"])
        move = rng.choices(["manifest", "person", "controller", "delete", "recreate", "apply"], [6, 4, 3, 1, 1, 6])[0]
        exists = kube.get(model.manifest()) is not None
        if move == "manifest":
            model.stated[place] = o.edited(model.stated[place], {key: value})
        elif move == "person" and exists:
            kube.patch(model.manifest(), model.patch(place, {key: value}), by="kubectl-edit", strategic=True)
        elif move == "controller" and exists:
            kube.patch(model.manifest(), model.patch(place, {f"c{key}": value}), strategic=True)
            model.controllers[place] = o.edited(model.controllers[place], {f"c{key}": value})
        elif move in ("delete", "recreate"):
            if exists:
                kube.delete(model.manifest())
            model.controllers = Model("").controllers
            if move == "recreate":
                rng.choice([kube.create, kube.server_side_apply])(
                    model.manifest(), rng.choice(["helm", "kubectl", "other"])
                )
        elif move == "apply":
            applies += 1
            foretold = kx.diff(model.manifest(), code=None)
            done = kx.apply(model.manifest()).result
            assert (foretold.result["action"], foretold.result["changes"]) == (done["action"], done["changes"])
            assert foretold.code == (done["action"] != "unchanged")
            promised = {place: model.stated[place] | model.controllers[place] for place in model.PLACES}
            assert model.read(kube.get(model.manifest())) == promised
            proxy.log.clear()
            assert kx.apply(model.manifest()).result["action"] == "unchanged"
            assert not proxy.writes()
    assert applies > 10
