"""Custom resources: the conventions, and the rows for well-known operators. The states follow their API types."""

import random

import pytest

from kapplyx import Readiness, readiness_of
from kapplyx.rules import kinds
from kapplyx.rules.kinds import addons
from kapplyx.rules.readiness import status
from tests.rules.test_conventions import CONVENTIONS
from tests.rules.test_operator_rules import OPERATORS
from tests.support.custom import body, check, part, widget


def route(*parents, asked=("web",)):
    reports = [part(conditions, parentRef={"name": name}) for name, conditions in parents]
    return body(f"HTTPRoute.{GATEWAY}", spec={"parentRefs": [{"name": name} for name in asked]}, parents=reports)


def rollout(*args, **fields):
    return body("Rollout.argoproj.io", *args, **{"observedGeneration": "2", **fields})


def paused_rollout(reason, **strategy):
    pauses = [{"reason": reason}]
    return rollout(spec={"strategy": strategy}, phase="Paused", pauseConditions=pauses, currentStepIndex=1)


def search(nodes, **fields):
    return body("Elasticsearch.elasticsearch.k8s.elastic.co", spec={"nodeSets": [{"count": nodes}]}, **fields)


GATEWAY = "gateway.networking.k8s.io"
BUCKET, MANAGED = "Bucket.s3.aws.upbound.io", {"forProvider": {}}
POSTGRES, HEALTHY = "Cluster.postgresql.cnpg.io", "Cluster in healthy state"
PROMETHEUS = "Prometheus.monitoring.coreos.com"
REBALANCE = "KafkaRebalance.kafka.strimzi.io"
RELEASE = "HelmRelease.helm.toolkit.fluxcd.io"
REPOSITORY = "HelmRepository.source.toolkit.fluxcd.io"
SCALED = "ScaledObject.keda.sh"
XRD = "CompositeResourceDefinition.apiextensions.crossplane.io"
COUNTS = {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}

READY = [
    widget(),
    widget(phase="Running"),
    widget(phase="Sunny"),
    widget(state="ProvisioningSucceeded"),
    widget(status="Finished with no errors"),
    widget(observedGeneration="5f7d9c"),
    widget(lastRunStatus="Failed"),
    widget("Available Degraded=False Progressing:NewReplicaSetAvailable"),
    widget("Ready MetricsReady=False", readyReplicas=0, replicas=1),
    widget("Ready@2 Accepted@1 Degraded@1"),
    widget("UpgradeAvailable=False Warning=False:NoErrors"),
    widget("Error Initializing Ready"),
    widget("Ready=False Ready"),
    widget("Provisioning Provisioned"),
    widget(spec={"replicas": 2, "updateStrategy": {"partition": 1}}, readyReplicas=2, updatedReplicas=1),
    body(f"ReferenceGrant.{GATEWAY}"),
    body(f"BackendTLSPolicy.{GATEWAY}"),
    body(f"Gateway.{GATEWAY}", "Accepted@2 Programmed@2", listeners=[part("Programmed Conflicted=False")]),
    route(("web", "Accepted@2 ResolvedRefs@2"), ("dropped", "Accepted=False@1")),
    route(asked=()),
    body("Certificate.cert-manager.io", "Ready@2"),
    body("Order.acme.cert-manager.io", state="valid"),
    body(RELEASE, "Ready@2 Released@2", observedGeneration=2),
    body(REPOSITORY, spec={"type": "oci"}, observedGeneration=-1),
    body("Alert.notification.toolkit.fluxcd.io"),
    rollout("Healthy Paused=False", phase="Healthy"),
    rollout(**COUNTS, stableRS="a", currentPodHash="a"),
    body("AnalysisTemplate.argoproj.io"),
    body("AnalysisRun.argoproj.io", phase="Successful"),
    body("ExternalSecret.external-secrets.io", "Ready:SecretSynced"),
    body(SCALED, "Ready Active=False Fallback=Unknown Paused=Unknown"),
    body("TriggerAuthentication.keda.sh"),
    body(BUCKET, "Ready Synced", MANAGED),
    body("ProviderConfig.aws.upbound.io", users=2),
    body("Composition.apiextensions.crossplane.io"),
    body(XRD, "Established"),
    body("Provider.pkg.crossplane.io", "Installed Healthy"),
    body("ProviderRevision.pkg.crossplane.io", "RevisionHealthy RuntimeHealthy"),
    body(PROMETHEUS, "Available@2 Reconciled@2"),
    body("ServiceMonitor.monitoring.coreos.com"),
    body(POSTGRES, "Ready", {"instances": 3}, phase=HEALTHY, readyInstances=3),
    body("Database.postgresql.cnpg.io", applied=True),
    body("Kafka.kafka.strimzi.io", "Warning Ready", observedGeneration=2),
    body("KafkaNodePool.kafka.strimzi.io"),
    body("Revision.serving.knative.dev", "Active=False Ready"),
    search(3, phase="Ready", health="green", availableNodes=3),
    search(1, phase="Ready", health="yellow", availableNodes=1),
    body("Logstash.logstash.k8s.elastic.co", expectedNodes=1, availableNodes=1),
]

WAITING = [
    (widget("Available=False", phase="Failed"), "Available is False"),
    (widget("Ready Synced=False:Denied"), "Synced is False: Denied"),
    (widget("Healthy=Unknown"), "Healthy is Unknown"),
    (widget("Degraded Available"), "Degraded is True"),
    (widget("Ready Error"), "Error is True"),
    (widget("Available@1"), "not seen"),
    (widget("Available=False@1", observedGeneration=2), "not seen"),
    (widget("Available Progressing:Upgrading"), "Upgrading"),
    (widget("DatabaseReady=False"), "DatabaseReady"),
    (widget("Succeeded=Unknown"), "Succeeded"),
    (widget("Bootstrap=False:DownloadFailed"), "DownloadFailed"),
    (widget("Provisioning"), "Provisioning"),
    (widget(observedGeneration="1"), "not seen"),
    (widget(phase="Failed", message="no disk"), "phase is Failed: no disk"),
    (widget(phase="NotReady"), "NotReady"),
    (widget(phase="CompletedWithErrors"), "Errors"),
    (widget(state="CREATE_IN_PROGRESS"), "state is"),
    (widget(health={"status": "Degraded"}), "health.status is Degraded"),
    (widget(clusterState="initializing"), "clusterState"),
    (widget(errorMessage="no disk"), "no disk"),
    (widget(ready=False), "ready is false"),
    (widget(spec={"replicas": 3}, phase="Running", readyReplicas=1), "1 of 3 ready"),
    (widget(ancestors=[part("Accepted=False", ancestorRef={"name": "web"})]), "ancestor web: Accepted"),
    (body(f"GatewayClass.{GATEWAY}", "Accepted=Unknown:Pending"), "Pending"),
    (body(f"Gateway.{GATEWAY}", "Accepted"), "no Programmed"),
    (body(f"Gateway.{GATEWAY}", "Accepted@2 Programmed@1"), "not seen"),
    (body(f"Gateway.{GATEWAY}", "Programmed", listeners=[part("Conflicted", name="tls")]), "listener tls"),
    (route(("web", "Accepted ResolvedRefs=False:BackendNotFound")), "parent web: ResolvedRefs is False"),
    (route(("web", "Accepted PartiallyInvalid")), "PartiallyInvalid"),
    (route(("web", "Accepted@1")), "not seen"),
    (route(("web", "Accepted"), asked=("web", "typo")), "parent typo"),
    (body("Certificate.cert-manager.io", "Ready Issuing"), "Issuing"),
    (body("Certificate.cert-manager.io", "Ready=False:Failed"), "Failed"),
    (body("CertificateRequest.cert-manager.io", "Approved"), "no Ready"),
    (body("Order.acme.cert-manager.io", state="ready"), "state is ready"),
    (body(RELEASE, "Ready=False:InstallFailed@2", observedGeneration=-1), "InstallFailed"),
    (body(REPOSITORY, observedGeneration=-1), "not seen"),
    (rollout(phase="Healthy", observedGeneration="1"), "not seen"),
    (rollout(phase="Progressing", message="more replicas"), "more replicas"),
    (rollout("InvalidSpec", phase="Degraded"), "InvalidSpec"),
    (rollout("Progressing=False:ProgressDeadlineExceeded", phase="Degraded"), "Deadline"),
    (rollout(**COUNTS, stableRS="a", currentPodHash="b"), "not promoted"),
    (paused_rollout("CanaryPauseStep", canary={"steps": [{"pause": {}}, {"pause": {"duration": "1m"}}]}), "paused"),
    (paused_rollout("InconclusiveAnalysisRun"), "Inconclusive"),
    (body("AnalysisRun.argoproj.io", phase="Running"), "Running"),
    (body("ClusterExternalSecret.external-secrets.io", "Ready PartiallyReady"), "PartiallyReady"),
    (body(SCALED, "Ready Fallback"), "Fallback"),
    (body(BUCKET, "Synced", MANAGED), "no Ready"),
    (body(BUCKET, "Ready Synced=False:ReconcileError", MANAGED), "ReconcileError"),
    (body(XRD, "Established", {"claimNames": {"kind": "A"}}), "no Offered"),
    (body("Provider.pkg.crossplane.io", "Installed"), "no Healthy"),
    (body(PROMETHEUS, "Available=Degraded Reconciled"), "Available is Degraded"),
    (body(PROMETHEUS, "Available Reconciled=False"), "Reconciled"),
    (body(POSTGRES, "Ready", phase="Switchover in progress"), "Switchover"),
    (body(POSTGRES, "Ready", {"instances": 3}, phase=HEALTHY, readyInstances=2), "2 of 3"),
    (body("Backup.postgresql.cnpg.io", phase="running"), "running"),
    (body("Database.postgresql.cnpg.io", applied=False, message="no role"), "no role"),
    (body("Kafka.kafka.strimzi.io", "NotReady:Creating"), "Creating"),
    (body("KafkaConnector.kafka.strimzi.io", "Ready", connectorStatus={"tasks": [{"state": "FAILED"}]}), "tasks"),
    (body(REBALANCE, "Rebalancing"), "Rebalancing"),
    (body("StrimziPodSet.core.strimzi.io", pods=3, currentPods=3), "readyPods is 0 of 3"),
    (body("Service.serving.knative.dev", "Ready=False:RevisionFailed"), "RevisionFailed"),
    (search(3, phase="ApplyingChanges", health="green"), "ApplyingChanges"),
    (search(3, phase="Ready", health="yellow"), "yellow"),
    (search(3, phase="Ready", health="green", availableNodes=2), "2 of 3"),
    (body("Kibana.kibana.k8s.elastic.co", health="green", associationStatus="Pending"), "Pending"),
    (body("Beat.beat.k8s.elastic.co", health="red"), "red"),
]

FAILED = [
    (body("CertificateRequest.cert-manager.io", "Denied"), "Denied"),
    (body("CertificateRequest.cert-manager.io", "Ready=False:Failed"), "Failed"),
    (body("Order.acme.cert-manager.io", state="errored", reason="rate limit"), "rate limit"),
    (body(RELEASE, "Stalled:RetriesExceeded@2 Ready=False@2"), "RetriesExceeded"),
    (rollout("Progressing=False:RolloutAborted", phase="Degraded", abort=True), "Aborted"),
    (body("Experiment.argoproj.io", phase="Inconclusive"), "Inconclusive"),
    (body(POSTGRES, phase="Cluster is unrecoverable and needs manual intervention"), "unrecoverable"),
    (body("Backup.postgresql.cnpg.io", phase="failed", error="no bucket"), "no bucket"),
]

ON_HOLD = [
    (widget("Ready=False", {"paused": True}), "spec.paused"),
    (body(RELEASE, spec={"suspend": True}, observedGeneration=-1), "suspended"),
    (rollout(spec={"paused": True}, phase="Paused"), "spec.paused"),
    (paused_rollout("CanaryPauseStep", canary={"steps": [{"setWeight": 5}, {"pause": {}}]}), "promoted"),
    (paused_rollout("BlueGreenPause", blueGreen={"autoPromotionEnabled": False}), "promoted"),
    (body(SCALED, "Ready=Unknown", annotations={"autoscaling.keda.sh/paused-replicas": "0"}), "paused-replicas"),
    (body(BUCKET, "Synced=False:ReconcilePaused", MANAGED, {"crossplane.io/paused": "true"}), "crossplane.io/paused"),
    (body(POSTGRES, annotations={"cnpg.io/hibernation": "on"}), "hibernation"),
    (body("Kafka.kafka.strimzi.io", annotations={"strimzi.io/pause-reconciliation": "true"}), "paused"),
    (body(REBALANCE, "ProposalReady"), "approved"),
]


@pytest.mark.parametrize("state", READY)
def test_a_healthy_object_is_ready_with_no_detail(state):
    assert readiness_of(state) == Readiness(ready=True)


@pytest.mark.parametrize(
    ("state", "detail", "verdict"),
    [
        *((*case, (False, False)) for case in WAITING),
        *((*case, (False, True)) for case in FAILED),
        *((*case, (True, False)) for case in ON_HOLD),
    ],
)
def test_any_other_verdict_says_why(state, detail, verdict):
    found = readiness_of(state)
    assert (found.ready, found.failed) == verdict
    assert detail in found.detail


def test_a_kind_that_always_gets_a_status_waits_for_one():
    spec = {"parentRefs": [{"name": "web"}]}
    states = [*(body(f"{kind}.{group}", spec=spec) for group, kind in addons.ROWS), body(BUCKET, spec=MANAGED)]
    assert status.NO_STATUS not in map(readiness_of, states)  # the wait gives up on that one
    others = {state["kind"] for state in states if "no status" not in readiness_of(state).detail}
    assert others == {state["kind"] for state in states if readiness_of(state).ready}
    optional = {state["kind"] for state in states if not addons.has_row(state)}  # the wait allows time for a status
    assert others - optional == {"Alert", "Provider"} and {"Policy", "Upstream"} < optional


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (body(PROMETHEUS), True),
        (body(REPOSITORY, spec={"type": "oci"}), True),
        (body(BUCKET, spec=MANAGED), True),
        ({"apiVersion": "apps/v1", "kind": "Deployment"}, True),
        (body("SQLInstance.sql.cnrm.cloud.google.com"), True),
        (body("Upstream.gloo.solo.io", state=1), True),
        (body("Upstream.gloo.solo.io"), False),
        (body("ProviderConfig.aws.upbound.io"), False),
        (body("ServiceMonitor.monitoring.coreos.com"), False),
        (widget(), False),
    ],
)
def test_which_objects_count_as_having_a_row(state, expected):
    assert addons.has_row(state) is expected


def attached(asked, *reports, **spec):
    parents = [part(conditions, parentRef=ref) for ref, conditions in reports]
    made = body(f"HTTPRoute.{GATEWAY}", spec={"parentRefs": asked, **spec}, parents=parents)
    return {**made, "metadata": {**made["metadata"], "namespace": "shop"}}


WEB, MESH = {"name": "web"}, {"group": "", "kind": "Service", "name": "api"}
TLS = {**WEB, "sectionName": "tls"}
OTHER_PARENTS = [{"group": ""}, {"kind": "ListenerSet"}, {"namespace": "old"}, {"sectionName": "tls"}, {"port": 80}]
ROUTES = [
    (attached([WEB], ({"name": "old"}, "Accepted@2")), "waiting: parent web"),
    (attached([WEB], ({"name": "old"}, "Accepted=False@2")), "waiting: parent web"),
    (attached([WEB], (WEB, "Accepted@2"), ({**WEB, "namespace": "old"}, "Accepted=False@1")), "ready"),
    (attached([WEB], ({**WEB, "group": GATEWAY, "kind": "Gateway", "namespace": "shop"}, "Accepted")), "ready"),
    (attached([{**WEB, "group": GATEWAY, "kind": "Gateway", "namespace": "shop"}], (WEB, "Accepted")), "ready"),
    *((attached([WEB], ({**WEB, **other}, "Accepted@2")), "waiting: parent web") for other in OTHER_PARENTS),
    *((attached([{**WEB, **other}], (WEB, "Accepted@2")), "waiting: parent web") for other in OTHER_PARENTS),
    (attached([{**WEB, "port": 80}, {**WEB, "port": 443}], ({**WEB, "port": 80}, "Accepted")), "waiting: web:443"),
    (attached([WEB], (WEB, "Accepted"), (WEB, "Accepted=False")), "waiting: Accepted is False"),
    (attached([WEB], (WEB, "Accepted=False@1"), (WEB, "Accepted@2")), "ready"),
    (attached([WEB], (WEB, "Accepted@1"), (WEB, "Accepted=False@2")), "waiting: Accepted is False"),
    (attached([WEB, TLS], (TLS, "Accepted@1"), (WEB, "Accepted@2")), "ready"),
    (attached([WEB, TLS], (TLS, "Accepted=False@1"), (WEB, "Accepted@2")), "waiting: web:tls"),
    (attached([WEB, {"name": "b"}], ({"name": "b"}, "Accepted@1"), (WEB, "Accepted@2")), "waiting: not seen"),
    (attached([], (WEB, "Accepted=False@1")), "ready"),
    (attached([WEB, MESH], (WEB, "Accepted")), "ready"),
    (attached([MESH], ({**MESH, "group": "core"}, "Accepted")), "ready"),
    (attached([MESH]), "waiting: no status"),
    (attached([], useDefaultGateways="All"), "waiting: no status"),
    (attached([], (WEB, "Accepted@2"), useDefaultGateways="All"), "ready"),
    (attached([], (WEB, "Accepted@1"), useDefaultGateways="All"), "waiting: not seen"),
    (attached([], (WEB, "Accepted=False@2"), useDefaultGateways="All"), "waiting: Accepted is False"),
]


@pytest.mark.parametrize(("state", "expected"), ROUTES)
def test_a_route_goes_by_the_reports_of_its_present_parents(state, expected):
    check(state, expected)


AGENT = "PrometheusAgent.monitoring.coreos.com"
UP, NO_SET = "Available@2 Reconciled@2", "Available=False:StatefulSetNotFound@2"
MONITORING = [
    *(
        (body(f"{kind}.monitoring.coreos.com", UP, {"replicas": 2}, updatedReplicas=1), "waiting: 1 of 2 updated")
        for kind in ("Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler")
    ),
    (body(PROMETHEUS, UP, updatedReplicas=0), "waiting: 0 of 1 updated"),
    (body(PROMETHEUS, UP, {"shards": 0}, updatedReplicas=0), "waiting: 0 of 1 updated"),
    (body(PROMETHEUS, UP, {"replicas": 2, "shards": 3}, updatedReplicas=4), "waiting: 4 of 6 updated"),
    (body(PROMETHEUS, UP, {"replicas": 2, "shards": 3}, updatedReplicas=6), "ready"),
    (body(PROMETHEUS, UP, {"updateStrategy": {"type": "OnDelete"}}, updatedReplicas=0), "ready"),
    (body(AGENT, f"{NO_SET} Reconciled@2", {"mode": "DaemonSet"}, updatedReplicas=0), "ready"),
    (body(AGENT, f"{NO_SET} Reconciled=False@2", {"mode": "DaemonSet"}), "waiting: Reconciled is False"),
    (body(AGENT, f"{NO_SET} Reconciled@1", {"mode": "DaemonSet"}), "waiting: not seen"),
    (body(AGENT, "Available=False:NoPodReady Reconciled", {"mode": "DaemonSet"}), "waiting: NoPodReady"),
    (body(AGENT, f"{NO_SET} Reconciled@2"), "waiting: StatefulSetNotFound"),
]


@pytest.mark.parametrize(("state", "expected"), MONITORING)
def test_a_prometheus_needs_the_replicas_of_all_shards_updated(state, expected):
    check(state, expected)


def secret(synced, conditions="Ready", kind="ExternalSecret", **spec):
    return body(f"{kind}.external-secrets.io", conditions, spec, syncedResourceVersion=synced)


SECRETS = [
    (secret("2-abc"), "ready"),
    (secret("1-abc"), "waiting: not seen"),
    (secret("1-abc", "Ready=False:SecretSyncedError"), "waiting: SecretSyncedError"),
    (secret("1-abc", refreshPolicy="Periodic", refreshInterval="0h10m"), "waiting: not seen"),
    (secret("1-abc", refreshPolicy="OnChange", refreshInterval="0s"), "waiting: not seen"),
    (secret("1-abc", refreshPolicy="CreatedOnce", refreshInterval="1h"), "ready"),
    (secret("1-abc", refreshPolicy="Periodic", refreshInterval="0"), "ready"),
    *((secret("1-abc", refreshInterval=never), "ready") for never in ("0", "0s", "0h0m0s", "-1h")),
    (secret("1-abc", kind="PushSecret", refreshInterval="0s"), "waiting: not seen"),
    (secret("2-abc", kind="PushSecret"), "ready"),
]


@pytest.mark.parametrize(("state", "expected"), SECRETS)
def test_a_secret_is_synced_at_this_generation_unless_it_never_will_be(state, expected):
    check(state, expected)


DATABASE, ON_REPLICA = "Database.postgresql.cnpg.io", "waiting for the cluster to become primary"
POSTGRES_OBJECTS = [
    *(
        (body(f"{kind}.postgresql.cnpg.io", message=ON_REPLICA), "held: replica cluster")
        for kind in ("Database", "Publication", "Subscription")
    ),
    (body(DATABASE, message=ON_REPLICA, observedGeneration=1), "held: replica cluster"),
    (body(DATABASE, message="something else"), "waiting: something else"),
    (body(DATABASE, applied=False, message="no role", observedGeneration=1), "waiting: no role"),
    (body(DATABASE, applied=True, observedGeneration=1), "waiting: not seen"),
    (body("Backup.postgresql.cnpg.io", phase="invalid backup definition", error="no method"), "failed: no method"),
]


@pytest.mark.parametrize(("state", "expected"), POSTGRES_OBJECTS)
def test_postgres_objects_on_a_replica_are_held_and_an_invalid_backup_fails(state, expected):
    check(state, expected)


ZERO = {"replicas": 0}
STOPPED = [
    (widget(spec=ZERO, readyReplicas=0), "held: scaled to zero"),
    (widget("Ready=False:NoPods@2 Available=False@2 Failed=False", ZERO), "held: scaled to zero"),
    (widget(spec=ZERO, phase="Unavailable", ready=False), "held: scaled to zero"),
    (widget("Ready=False", ZERO, replicas=1), "waiting: not ready"),
    (widget("Ready=False", ZERO, observedGeneration=1), "waiting: not seen"),
    (widget("Ready=False@1", ZERO), "waiting: not seen"),
    (widget("Ready=False:ReconcileError", ZERO), "waiting: ReconcileError"),
    (widget("Synced=False", ZERO), "waiting: Synced"),
    (widget(spec=ZERO, phase="Failed"), "waiting: Failed"),
    (widget(spec=ZERO, errorMessage="no disk"), "waiting: no disk"),
    (widget("Stalled", ZERO), "failed: stalled"),
    (widget("Ready=False", {"pause": True}), "held: spec.pause"),
    (widget("Ready=False", {"runPolicy": {"suspend": True}}), "held: spec.runPolicy.suspend"),
    (widget("Ready=False", {"runStrategy": "Halted"}), "held: spec.runStrategy"),
    (widget("Ready=False", {"runStrategy": "Always", "pause": 1}), "waiting: not ready"),
    (body(BUCKET, "Ready=False", {**MANAGED, **ZERO}), "waiting: not ready"),
    (rollout(spec=ZERO, phase="Healthy"), "held: scaled to zero"),
    (rollout("InvalidSpec", ZERO, phase="Degraded"), "waiting: InvalidSpec"),
    (body(PROMETHEUS, UP, ZERO, updatedReplicas=0), "held: scaled to zero"),
    (body(PROMETHEUS, spec=ZERO), "waiting: no status"),
    (body("KafkaConnect.kafka.strimzi.io", "Ready", ZERO), "held: scaled to zero"),
    (body("KafkaConnector.kafka.strimzi.io", "Ready", {"state": "stopped"}), "held: stopped"),
    (body("Logstash.logstash.k8s.elastic.co", spec={"count": 0}, observedGeneration=2), "held: scaled to zero"),
    (body("Kibana.kibana.k8s.elastic.co", spec={"count": 0}, health="red"), "held: scaled to zero"),
    (body("Kibana.kibana.k8s.elastic.co", spec={"count": 0}, observedGeneration=1), "waiting: not seen"),
]


@pytest.mark.parametrize(("state", "expected"), STOPPED)
def test_a_workload_that_is_stopped_on_purpose_is_held(state, expected):
    check(state, expected)


JUNK = [None, True, False, -1, 0, 3, 1.5, float("nan"), float("inf"), "", "²", "9" * 5000, "True", "Failed", [], {}]
JUNK += [[None], [[]], [{}], {1: 2}, {"type": []}, [{"type": {}, "name": [], "state": {"waiting": 1}}]]
CONTAINER = {"name": "a", "image": "a:1", "state": {"running": {"startedAt": "1"}, "waiting": {"reason": "A"}}}
BUILT_IN = widget(
    "Ready Complete=False PodScheduled=False NamesAccepted",
    {"replicas": 1, "containers": [CONTAINER], "updateStrategy": {"rollingUpdate": {"partition": 1}}},
    containerStatuses=[CONTAINER],
    observedGeneration=2,
    **COUNTS,
)
BUILT_IN["metadata"]["managedFields"] = [{"time": "2", "fieldsV1": {"f:spec": {"f:a": {}}}}]
ASKING = [
    widget("Ready", annotations={"kapplyx/ready-when": value})
    for value in ("condition=Ready", "status.conditions[*].type=Ready", "status.conditions[name=a].type=Ready")
]


def damaged(value, chance):
    if chance.random() < 0.08:
        return chance.choice(JUNK)
    if isinstance(value, dict):
        return {key: damaged(item, chance) for key, item in value.items() if chance.random() > 0.03}
    return [damaged(item, chance) for item in value] if isinstance(value, list) else value


def test_no_shape_raises_and_a_guess_never_fails():
    chance = random.Random(1)
    states = [*READY, *(state for state, _ in (*WAITING, *FAILED, *ON_HOLD)), *ASKING, *[BUILT_IN] * 30]
    states += [
        state for state, _ in (*ROUTES, *MONITORING, *SECRETS, *POSTGRES_OBJECTS, *STOPPED, *CONVENTIONS, *OPERATORS)
    ]
    rows = [*kinds.TABLE, *addons.ROWS]
    for _ in range(20_000):
        state = chance.choice(states)
        if state is BUILT_IN or chance.random() < 0.3:
            group, kind = chance.choice(rows)
            state = {**state, "apiVersion": f"{group}/v1".lstrip("/"), "kind": kind}
        state = {key: damaged(value, chance) for key, value in state.items()}
        found = readiness_of(state)
        assert [type(each) for each in found] == [bool, bool, str], state
        assert not (found.ready and found.failed) and (found.ready or found.detail), state
        assert not (found.failed and state["kind"] == "Widget") or "Stalled" in str(state), state
        assert isinstance(status.pod_state(state), str) and isinstance(status.has_finished(state), bool)
