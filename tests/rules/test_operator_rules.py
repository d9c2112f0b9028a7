"""Healthy, unfinished and failed states of each operator that has rows. They are model-labelled, from its API types."""

from types import SimpleNamespace

import pytest

from kapplyx.core.model import Ref
from kapplyx.rules.readiness.status import NO_STATUS, READY
from kapplyx.rules.readiness.verdict import judge
from tests.support.custom import body, check


def kind(name):
    return lambda *args, **fields: body(name, *args, **fields)


pooler = kind("Pooler.postgresql.cnpg.io")
POSTGRES = [
    (pooler(spec={"instances": 2}, instances=2), "ready"),
    (pooler(spec={"instances": 2}, secrets={"a": 1}), "waiting: instances is 0 of 2"),
    (pooler(phase="inactive", phaseReason="no cluster"), "waiting: no cluster"),
    (pooler(spec={"pgbouncer": {"paused": True}}, phase="paused"), "held: spec.pgbouncer.paused"),
    (pooler(spec={"pgbouncer": {"paused": True}}, phase="failed"), "waiting: failed"),
    (body("DatabaseRole.postgresql.cnpg.io", applied=False, message="no secret"), "waiting: no secret"),
    (body("ScheduledBackup.postgresql.cnpg.io", lastCheckTime="now"), "ready"),
    (body("ScheduledBackup.postgresql.cnpg.io", error="bad schedule"), "waiting: bad schedule"),
]

service, upstream = kind("VirtualService.gateway.solo.io"), kind("Upstream.gloo.solo.io")
GLOO = [
    *((service(statuses={"gloo": {"state": state}}), "ready") for state in ("Accepted", 1)),
    *((service(statuses={"gloo": {"state": state}}), "waiting: state is") for state in ("Pending", "Warning", 2, 3)),
    (service(statuses={"a": {"state": 1}, "b": {"state": 2, "reason": "clash"}}), "waiting: [b].state is 2: clash"),
    (service(statuses={"gloo": {"reportedBy": "gloo"}}), "waiting: no statuses[gloo].state"),
    (service(statuses={"gloo": {"state": 1, "subresourceStatuses": {"proxy": {"state": 2}}}}), "waiting: [proxy]"),
    (service(statuses={}), "waiting: no state"),
    (upstream(), "ready"),
    (upstream(state=1, reportedBy="gloo"), "ready"),
    (upstream(state=2), "waiting: state is 2"),
    (upstream(reportedBy="gloo"), "waiting: no state"),
]

manager, product = kind("APIManager.apps.3scale.net"), kind("Product.capabilities.3scale.net")
THREESCALE = [
    (manager("Available Warning Preflights", deployments={"ready": ["zync"]}), "ready"),
    (manager("Available", deployments={"starting": ["zync", "apicast"]}), "waiting: zync, apicast"),
    (manager("Available Preflights=False"), "waiting: Preflights"),
    (body("APIManagerBackup.apps.3scale.net", completed=True), "ready"),
    (body("APIManagerRestore.apps.3scale.net", mainStepsCompleted=True), "waiting: no completed"),
    (product("Synced Orphan=False Invalid=False Failed=False"), "ready"),
    (product("Orphan Synced=False"), "waiting: Orphan"),
    (product("Failed=False"), "waiting: no Synced"),
    (body("DeveloperAccount.capabilities.3scale.net", "Ready", accountState="pending"), "ready"),
    (body("DeveloperAccount.capabilities.3scale.net", "Waiting Ready=False"), "waiting: Waiting"),
    (body("Tenant.capabilities.3scale.net", tenantId=2), "ready"),
    (body("Tenant.capabilities.3scale.net", tenantId=0), "waiting: tenantId"),
    (body("Tenant.capabilities.3scale.net", "Ready=False", tenantId=2), "waiting"),
]

binding, work = kind("ResourceBinding.work.karmada.io"), kind("Work.work.karmada.io")
KARMADA = [
    (binding("Scheduled FullyApplied", aggregatedStatus=[{"applied": True, "health": "Healthy"}]), "ready"),
    (binding("FullyApplied", aggregatedStatus=[{"applied": True}]), "ready"),
    (binding("Scheduled"), "waiting: no FullyApplied"),
    (binding("Scheduled=False:NoClusterFit"), "waiting: NoClusterFit"),
    (binding("Scheduled FullyApplied", aggregatedStatus=[{"health": "Unhealthy"}]), "waiting: [0].health is Unhealthy"),
    (binding("Scheduled", {"suspension": {"dispatching": True}}), "held: suspension"),
    (work("Applied", manifestStatuses=[{"health": "Healthy"}]), "ready"),
    (work("Applied", manifestStatuses=[{"health": "Unknown"}]), "waiting: Unknown"),
    (work("Applied=False:AppliedFailed"), "waiting: AppliedFailed"),
]

pipeline, plane = kind("Pipeline.numaflow.numaproj.io"), kind("PipelineRollout.numaplane.numaproj.io")
PAUSE = {"lifecycle": {"desiredPhase": "Paused"}}
NUMAFLOW = [
    (pipeline("Configured Deployed VerticesHealthy", phase="Running"), "ready"),
    (pipeline("Configured Deployed VerticesHealthy=Unknown", phase="Running"), "waiting: VerticesHealthy"),
    (pipeline("Configured=False", phase="Failed", message="no sink"), "waiting: no sink"),
    (pipeline("Deployed", PAUSE, phase="Paused"), "held: desiredPhase"),
    (pipeline("Deployed", PAUSE, phase="Pausing"), "waiting: Pausing"),
    (pipeline("Deployed", PAUSE, phase="Running"), "waiting: Running"),
    (pipeline("Deployed", phase="Paused"), "waiting: Paused"),
    (body("MonoVertex.numaflow.numaproj.io", phase="Running", desiredReplicas=2, updatedReadyReplicas=1), "waiting"),
    (body("Vertex.numaflow.numaproj.io", "PodsHealthy", phase="Running", desiredReplicas=1), "waiting: 0 of 1"),
    (body("Vertex.numaflow.numaproj.io", phase="Running", desiredReplicas=1, readyReplicas=1), "ready"),
    (plane("ChildResourcesHealthy@2 ProgressiveUpgradeSucceeded=False@1", phase="Deployed"), "ready"),
    (plane("ChildResourcesHealthy@2 ProgressiveUpgradeSucceeded=False@2", phase="Deployed"), "waiting: Progressive"),
    (plane("ChildResourcesHealthy", phase="Deployed", upgradeInProgress="Progressive"), "waiting: upgradeInProgress"),
    (plane("ChildResourcesHealthy=False:Progressing", phase="Deployed"), "waiting: Progressing"),
    (plane("PipelinePausingOrPaused", {"pipeline": {"spec": PAUSE}}, phase="Deployed"), "held: desiredPhase"),
]

tenant = kind("Tenant.minio.min.io")
MINIO = [
    (tenant(currentState="Initialized", healthStatus="green"), "ready"),
    (tenant(currentState="Initialized"), "ready"),
    (tenant(currentState="Initialized", healthStatus="yellow", healthMessage="Healing"), "waiting: Healing"),
    (tenant(currentState="Restarting MinIO"), "waiting: Restarting"),
    (tenant(currentState="Statefulset not controlled by operator"), "waiting: not controlled"),
]

clones, broadcast = kind("CloneSet.apps.kruise.io"), kind("BroadcastJob.apps.kruise.io")
TWO = {"replicas": 2, "readyReplicas": 2, "availableReplicas": 2}


def canary(state, pause, phase="Progressing"):
    spec = {"strategy": {"canary": {"steps": [{"pause": pause}, {}]}}}
    step = {"currentStepIndex": 1, "currentStepState": state}
    return body("Rollout.rollouts.kruise.io", spec=spec, phase=phase, canaryStatus=step)


KRUISE = [
    (clones(spec={"replicas": 2}, **TWO, updatedReplicas=2, updatedReadyReplicas=2), "ready"),
    (
        clones(spec={"replicas": 2, "updateStrategy": {"type": "InPlaceOnly"}}, **TWO, updatedReplicas=1),
        "waiting: 1 of",
    ),
    (clones(spec={"replicas": 2, "updateStrategy": {"partition": 1}}, **TWO, updatedReplicas=1), "ready"),
    (clones(spec={"updateStrategy": {"paused": True}}, **TWO, updatedReplicas=0), "held: updateStrategy.paused"),
    (clones("FailedScale", **TWO), "waiting: FailedScale"),
    (body("UnitedDeployment.apps.kruise.io", "SubsetFailure", **TWO), "waiting: SubsetFailure"),
    (body("DaemonSet.apps.kruise.io", desiredNumberScheduled=2, numberReady=1), "waiting: 1 of 2 ready"),
    (body("SidecarSet.apps.kruise.io", matchedPods=3, updatedPods=2, updatedReadyPods=2), "ready"),
    (body("SidecarSet.apps.kruise.io", matchedPods=3, updatedPods=2), "waiting: 0 of 2"),
    (broadcast(phase="completed"), "ready"),
    (broadcast(phase="running", desired=2, succeeded=2), "waiting: running"),
    (broadcast(spec={"completionPolicy": {"type": "Never"}}, phase="running", desired=2, succeeded=2), "ready"),
    (broadcast(phase="failed"), "failed: phase is failed"),
    (body("ImagePullJob.apps.kruise.io", desired=2, succeeded=1, failed=1), "waiting: 1 of 2"),
    (body("ResourceDistribution.apps.kruise.io", "GetResourceFailed=False", desired=1, succeeded=1), "ready"),
    (body("ResourceDistribution.apps.kruise.io", "ConflictOccurred"), "waiting: Conflict"),
    (canary("Completed", {}, "Healthy"), "ready"),
    (canary("StepPaused", {}), "held: approved"),
    (canary("StepPaused", {"duration": 60}), "waiting: Progressing"),
    (canary("StepUpgrade", {}), "waiting: Progressing"),
]

OCM = "open-cluster-management.io"
cluster, policy = kind(f"ManagedCluster.cluster.{OCM}"), kind(f"Policy.policy.{OCM}")
CLUSTER_MANAGEMENT = [
    (cluster("HubAcceptedManagedCluster ManagedClusterJoined ManagedClusterConditionAvailable"), "ready"),
    (cluster("ManagedClusterJoined ManagedClusterConditionAvailable=Unknown"), "waiting: Unknown"),
    (cluster(spec={"hubAcceptsClient": False}), "held: hubAcceptsClient"),
    (body(f"ManagedClusterSet.cluster.{OCM}", "ClusterSetEmpty=False"), "ready"),
    (body(f"Placement.cluster.{OCM}", "PlacementMisconfigured=False PlacementSatisfied"), "ready"),
    (body(f"Placement.cluster.{OCM}", "PlacementSatisfied=False"), "waiting: PlacementSatisfied"),
    (body(f"ManifestWork.work.{OCM}", "Applied@2 Available@2"), "ready"),
    (body(f"ManifestWork.work.{OCM}", "Applied@2"), "waiting: no Available"),
    (body(f"ManifestWorkReplicaSet.work.{OCM}", "PlacementVerified=False"), "waiting: PlacementVerified"),
    (body(f"ManagedClusterAddOn.addon.{OCM}", "Available Progressing=False"), "ready"),
    (body(f"ManagedClusterAddOn.addon.{OCM}", "Available Progressing"), "waiting: Progressing"),
    (body(f"Klusterlet.operator.{OCM}", "Applied Available HubConnectionDegraded=False"), "ready"),
    (body(f"Klusterlet.operator.{OCM}", "Applied Available HubConnectionDegraded"), "waiting: HubConnection"),
    (policy(compliant="Compliant", status=[{"compliant": "Compliant"}]), "ready"),
    (policy(placement=[{"placement": "none"}]), "ready"),
    (policy(status=[{"clustername": "a"}]), "waiting: no status[0].compliant"),
    (policy(compliant="NonCompliant"), "waiting: NonCompliant"),
    (policy(spec={"disabled": True}), "held: spec.disabled"),
    (body(f"ConfigurationPolicy.policy.{OCM}", compliant="Compliant", lastEvaluatedGeneration=2), "ready"),
    (body(f"ConfigurationPolicy.policy.{OCM}", compliant="Compliant", lastEvaluatedGeneration=1), "waiting: 1 of 2"),
    (body(f"OperatorPolicy.policy.{OCM}", compliant="NonCompliant"), "waiting: NonCompliant"),
]

grafana, dashboard = kind("Grafana.grafana.integreatly.org"), kind("GrafanaDashboard.grafana.integreatly.org")
GRAFANA = [
    (grafana("GrafanaReady", stage="complete", stageStatus="success"), "ready"),
    (grafana(stage="deployment", stageStatus="success"), "waiting: stage is deployment"),
    (grafana(stage="ingress", stageStatus="failed", lastMessage="no host"), "waiting: no host"),
    (dashboard("DashboardSynchronized@2"), "ready"),
    (dashboard(hash="abc"), "ready"),
    (dashboard("DashboardSynchronized@1"), "waiting: not seen"),
    (dashboard("DashboardSynchronized=False:ApplyFailed"), "waiting: ApplyFailed"),
    *((dashboard(name), f"waiting: {name}") for name in ("InvalidSpec", "NoMatchingInstance", "NoMatchingFolder")),
    (dashboard(NoMatchingInstances=True), "waiting: NoMatchingInstances"),
    (dashboard("Suspended", {"suspend": True}), "held: spec.suspend"),
]

mariadb, backup = kind("MariaDB.k8s.mariadb.com"), kind("Backup.k8s.mariadb.com")
NIGHTLY = {"schedule": {"cron": "0 0 * * *"}}
LAST_RUN_FAILED = [{"type": "Complete", "status": "False", "reason": "CronJobScheduled", "message": "Failed"}]
MARIADB = [
    (mariadb("Ready:PendingUpdate Updated=False:PendingUpdate"), "ready"),
    (mariadb("Ready Updated=False:Updating"), "waiting: Updating"),
    (mariadb("Ready=False:Cordoned"), "held: cordoned"),
    (body("User.mariadb.mmontes.io", "Ready=False:Failed"), "waiting: Failed"),
    (backup("Complete:JobComplete"), "ready"),
    (backup("Complete=False:JobRunning"), "waiting: JobRunning"),
    (backup("Complete:JobFailed"), "failed: JobFailed"),
    (backup("Complete=False:CronJobScheduled", NIGHTLY), "ready"),
    (backup("Complete:JobFailed", NIGHTLY), "waiting: JobFailed"),
    ({**backup(spec=NIGHTLY), "status": {"conditions": LAST_RUN_FAILED}}, "waiting: Failed"),
]


def collector(counts, conditions="", **spec):
    return body("OpenTelemetryCollector.opentelemetry.io", conditions, spec, scale={"statusReplicas": counts})


OPENTELEMETRY = [
    (collector("2/2"), "ready"),
    (collector("1/2", "Ready"), "waiting: 1 of 2 ready"),
    (collector("0/0"), "waiting: 0 of 1 ready"),
    (collector("0/0", replicas=0), "held: scaled to zero"),
    (collector("0/0", mode="daemonset"), "ready"),
    (body("OpenTelemetryCollector.opentelemetry.io", spec={"mode": "sidecar"}), "ready"),
    (collector("", "Ready=False:ReconcileError", mode="sidecar"), "waiting: ReconcileError"),
    (collector("0/1", managementState="unmanaged"), "held: managementState"),
]

metrics, rule = kind("VMCluster.operator.victoriametrics.com"), kind("VMRule.operator.victoriametrics.com")
VICTORIAMETRICS = [
    (metrics(updateStatus="operational", clusterStatus="expanding", observedGeneration=2), "ready"),
    (metrics(updateStatus="operational", observedGeneration=1), "waiting: not seen"),
    (metrics(clusterStatus="expanding"), "waiting: expanding"),
    (metrics(updateStatus="failed", reason="no disk"), "waiting: no disk"),
    (metrics(spec={"paused": True}, updateStatus="paused"), "held: spec.paused"),
    *((rule(updateStatus=word), "ready") for word in ("operational", "ignored")),
    (rule(updateStatus="failed", reason="bad expr"), "waiting: bad expr"),
]

pool, sql = kind("NodePool.karpenter.sh"), kind("SQLInstance.sql.cnrm.cloud.google.com")
CLOUDS = [
    (pool("NodeClassReady NodeRegistrationHealthy=Unknown Ready"), "ready"),
    (pool("NodeRegistrationHealthy=False Ready"), "waiting: NodeRegistrationHealthy"),
    (body("NodeClaim.karpenter.sh", "Launched Registered=Unknown"), "waiting: no Ready"),
    (body("EC2NodeClass.karpenter.k8s.aws", "Ready=False:SubnetsNotFound"), "waiting: SubnetsNotFound"),
    (pool(), "waiting: no status"),
    ({**pool(), "apiVersion": "karpenter.sh/v1beta1"}, "ready"),
    ({**pool("Ready=False"), "apiVersion": "karpenter.sh/v1beta1"}, "waiting"),
    ({**body("EC2NodeClass.a", subnets=[{"id": "a"}]), "apiVersion": "karpenter.k8s.aws/v1beta1"}, "ready"),
    ({**body("AKSNodeClass.a"), "apiVersion": "karpenter.azure.com/v1alpha2"}, "ready"),
    (body("Bucket.s3.services.k8s.aws", "ACK.ResourceSynced"), "ready"),
    (body("Bucket.s3.services.k8s.aws", "ACK.Recoverable ACK.ResourceSynced=Unknown"), "waiting: Recoverable"),
    (body("Bucket.s3.services.k8s.aws"), "waiting: no status"),
    (body("FieldExport.services.k8s.aws"), "ready"),
    (sql("Ready:UpToDate", state="PENDING_ACCEPT"), "ready"),
    (sql(), "waiting: no status"),
    (sql("Ready=False:UpdateFailed"), "waiting: UpdateFailed"),
    (body("ConfigConnector.core.cnrm.cloud.google.com", healthy=True), "ready"),
    (body("ConfigConnectorContext.core.cnrm.cloud.google.com", healthy=False, errors=["no key"]), "waiting: no key"),
    (body("ControllerResource.customize.core.cnrm.cloud.google.com", healthy=True), "ready"),
]

ceph = kind("CephCluster.ceph.rook.io")
trident, backend = kind("TridentOrchestrator.trident.netapp.io"), kind("TridentBackendConfig.trident.netapp.io")
STORAGE = [
    *((ceph("Ready", phase="Ready", ceph={"health": health}), "ready") for health in ("HEALTH_OK", "HEALTH_WARN")),
    (ceph("Connected", phase="Connected"), "ready"),
    (ceph("Ready Progressing", phase="Progressing"), "waiting: Progressing"),
    (ceph("Ready", phase="Ready", ceph={"health": "HEALTH_ERR"}), "waiting: ceph.health is HEALTH_ERR"),
    (body("CephBlockPool.ceph.rook.io", phase="Failure", observedGeneration=1), "waiting: Failure"),
    (trident(status="Installed"), "ready"),
    (trident(status="Uninstalled"), "waiting: Uninstalled"),
    (trident(spec={"uninstall": True}, status="Uninstalled"), "held: spec.uninstall"),
    (backend(phase="Bound", lastOperationStatus="Success"), "ready"),
    (backend(phase="Bound", lastOperationStatus="Failed", message="no login"), "waiting: no login"),
    (backend(phase="Lost", lastOperationStatus="Success"), "waiting: Lost"),
    (body("TridentActionSnapshotRestore.trident.netapp.io", state="Failed"), "failed: Failed"),
]

subscription, APPROVAL = kind("Subscription.operators.coreos.com"), "InstallPlanPending:RequiresApproval"
OLM = [
    (subscription("CatalogSourcesUnhealthy=False InstallPlanMissing", state="AtLatestKnown"), "ready"),
    (subscription(APPROVAL, state="UpgradePending", installedCSV="a.v1"), "held: awaits approval"),
    (subscription(APPROVAL, state="UpgradePending"), "waiting: RequiresApproval"),
    (subscription(f"{APPROVAL} ResolutionFailed", installedCSV="a.v1"), "waiting: ResolutionFailed"),
    (subscription("InstallPlanPending:Installing", installedCSV="a.v1"), "waiting: Installing"),
    (subscription("InstallPlanFailed", state="AtLatestKnown"), "waiting: InstallPlanFailed"),
    (body("CatalogSource.operators.coreos.com", connectionState={"lastObservedState": "READY"}), "ready"),
    (body("CatalogSource.operators.coreos.com", connectionState={"lastObservedState": "CONNECTING"}), "waiting"),
    (body("ClusterServiceVersion.operators.coreos.com", phase="InstallReady"), "waiting: InstallReady"),
    (body("InstallPlan.operators.coreos.com", phase="Failed"), "failed: Failed"),
]


def flink(wanted, job, manager="READY", **fields):
    spec = {"job": {"state": wanted}} if wanted else {}
    fields |= {"jobStatus": {"state": job}, "jobManagerDeploymentStatus": manager}
    return body("FlinkDeployment.flink.apache.org", spec=spec, **fields)


FLINK = [
    (flink("running", "RUNNING", lifecycleState="STABLE"), "ready"),
    (flink(None, None), "ready"),
    (flink(None, None, "DEPLOYING"), "waiting: DEPLOYING"),
    (flink("running", "FINISHED", "MISSING", lifecycleState="STABLE"), "ready"),
    (flink("running", "FINISHED", "MISSING", lifecycleState="STABLE", observedGeneration=1), "waiting: not seen"),
    (flink("running", "RESTARTING"), "waiting: RESTARTING"),
    (flink("running", "RUNNING", lifecycleState="ROLLED_BACK"), "waiting: ROLLED_BACK"),
    (flink("running", "RUNNING", error="no jar"), "waiting: no jar"),
    (flink("running", "SUSPENDED", "MISSING"), "waiting: SUSPENDED"),
    (flink("suspended", "FINISHED", "MISSING"), "held: spec.job.state"),
    (flink("suspended", "FAILED", "MISSING"), "waiting: FAILED"),
]

crunchy = kind("PostgresCluster.postgres-operator.crunchydata.com")
cassandra, PAIR = kind("CassandraDatacenter.cassandra.datastax.com"), {"instances": [{"replicas": 2}]}
DATABASES = [
    (crunchy(spec=PAIR, instances=[{"name": "00", "readyReplicas": 2, "updatedReplicas": 2}]), "ready"),
    (crunchy(spec=PAIR, instances=[{"name": "00", "replicas": 2, "updatedReplicas": 2}]), "waiting: 0 of 2 ready"),
    (crunchy(spec=PAIR, instances=[{"name": "00", "readyReplicas": 2, "updatedReplicas": 1}]), "waiting: 1 of 2 upd"),
    (crunchy(spec={**PAIR, "shutdown": True}, instances=[{"name": "00"}]), "held: spec.shutdown"),
    (body("InnoDBCluster.mysql.oracle.com", cluster={"status": "ONLINE"}), "ready"),
    (body("InnoDBCluster.mysql.oracle.com", cluster={"status": "ONLINE_PARTIAL"}), "waiting: ONLINE_PARTIAL"),
    (cassandra("Ready Updating=False", cassandraOperatorProgress="Ready"), "ready"),
    (cassandra("Ready Updating", cassandraOperatorProgress="Updating"), "waiting: Updating"),
    (cassandra("Ready=False Stopped", {"stopped": True}), "held: spec.stopped"),
]

workflow, training = kind("Workflow.argoproj.io"), kind("PyTorchJob.kubeflow.org")
keycloak, constraint = kind("Keycloak.k8s.keycloak.org"), kind("ConstraintTemplate.templates.gatekeeper.sh")
OTHERS = [
    (workflow(phase="Succeeded"), "ready"),
    (workflow(phase="Running"), "waiting: Running"),
    (workflow(phase="Running", nodes={"a": {"type": "Suspend"}}), "held: suspend step"),
    (workflow(phase="Error", nodes={"a": {"type": "Suspend"}}), "failed: Error"),
    (training("Created"), "waiting: no Running"),
    (training("Created Running"), "ready"),
    (training("Created Running=False Succeeded"), "ready"),
    (training("Created Running=False Failed"), "failed: Failed"),
    (training("Suspended", {"runPolicy": {"suspend": True}}), "held: runPolicy.suspend"),
    (keycloak("Ready HasErrors=False RollingUpdate=False"), "ready"),
    (keycloak("Ready RollingUpdate"), "waiting: RollingUpdate"),
    (keycloak("Ready=False", {"instances": 0}), "held: spec.instances"),
    (body("ClusterQueue.kueue.x-k8s.io", "Active"), "ready"),
    (body("ClusterQueue.kueue.x-k8s.io", "Active=False:FlavorNotFound"), "waiting: FlavorNotFound"),
    (body("LocalQueue.kueue.x-k8s.io", "Active=False:Stopped", {"stopPolicy": "Hold"}), "held: stopPolicy"),
    (body("ReplicationDestination.volsync.backube", "Synchronizing:SyncInProgress"), "ready"),
    (body("ReplicationSource.volsync.backube", "Synchronizing=False:Error"), "waiting: Error"),
    (constraint(created=True, byPod=[{"id": "a"}]), "ready"),
    (constraint(byPod=[{"id": "a"}]), "waiting: no created"),
    (constraint(created=True, byPod=[{"errors": [{"message": "bad rego"}]}]), "waiting: bad rego"),
]

OPERATORS = [*POSTGRES, *GLOO, *THREESCALE, *KARMADA, *NUMAFLOW, *MINIO, *KRUISE, *CLUSTER_MANAGEMENT, *GRAFANA]
OPERATORS += [*MARIADB, *OPENTELEMETRY, *VICTORIAMETRICS, *CLOUDS, *STORAGE, *OLM, *FLINK, *DATABASES, *OTHERS]


@pytest.mark.parametrize(
    ("state", "expected"), OPERATORS, ids=lambda value: value["kind"] if isinstance(value, dict) else value
)
def test_a_well_known_kind_goes_by_its_row(state, expected):
    check(state, expected)


@pytest.mark.parametrize(("statuses", "expected"), [({}, NO_STATUS), ({"gloo": {"state": 1}}, READY)])
def test_a_wait_does_not_take_the_default_of_a_crd_for_a_status(statuses, expected):
    live = upstream(statuses=statuses)
    live["metadata"]["uid"] = "a"
    target = SimpleNamespace(resource=SimpleNamespace(has_status=True))
    assert judge(SimpleNamespace(uid="a", change=None, target=target, ref=Ref.of(live)), live) == expected
