"""The readiness rule for each kind that a well-known operator defines.

A kind is listed if its controller always writes a status, or if the conventions would misread it. The other kinds of
these groups, such as ReferenceGrant and ServiceMonitor, go by `any_other`, and so are ready without a status.
"""

from kapplyx.core.model import Body, GroupKind, group_kind
from kapplyx.core.paths import dig
from kapplyx.rules.kinds.row import Kind
from kapplyx.rules.kinds.table import TABLE
from kapplyx.rules.readiness import operators as read
from kapplyx.rules.readiness.conditions import has_status
from kapplyx.rules.readiness.conventions import by_conventions
from kapplyx.rules.readiness.rows import Row, Rule, paused_by
from kapplyx.rules.readiness.status import Readiness

_READY = Row("Ready")
_CURRENT = "status.observedGeneration?>=metadata.generation"
_CROSSPLANE_PAUSE = paused_by("crossplane.io/paused=true")
_CROSSPLANE_RESOURCE = Row("Synced?", "LastAsyncOperation?", "Ready", held=_CROSSPLANE_PAUSE)
_CROSSPLANE_FIELDS = ("forProvider", "compositionRef", "compositionSelector", "compositionUpdatePolicy", "crossplane")
_ACK_RESOURCE = Row("*ResourceSynced", waits=["*Terminal", "*Recoverable"])
_STRIMZI_PAUSE = paused_by("strimzi.io/pause-reconciliation=true")
_ELASTIC_PAUSE = paused_by("eck.k8s.elastic.co/managed=false")
_ELASTIC = Row(
    waits=[f"status.{to}ssociationStatus=Pending|Failed" for to in ("a", "elasticsearchA", "kibanaA")],
    held=_ELASTIC_PAUSE,
    then=read.elastic_application,
)
_THREESCALE_TROUBLE = ["Failed", "Invalid", "Orphan", "Waiting"]
_KRUISE_WORKLOAD = Row(
    held=paused_by("spec.updateStrategy.paused=true", "spec.updateStrategy.rollingUpdate.paused=true"),
    then=by_conventions,
)
_MARIADB: dict[str, Rule] = {
    "MariaDB": Row(
        "Ready", waits=["Updated=False:Updating"], held={"Ready=False:Cordoned": "cordoned for maintenance"}
    ),
    "Connection Database ExternalMariaDB Grant MaxScale User": _READY,
    # A Job that has failed is `Complete` too. With a schedule, there is no run to wait for.
    "Backup PhysicalBackup Restore SqlJob": Row(
        "Complete",
        held=paused_by("spec.schedule.suspend=true"),
        fails=["spec.schedule.cron= & Complete:JobFailed"],
        waits=["Complete:JobFailed", "Complete=False:Failed"],
        passes=["spec.schedule.cron & status.conditions", "Complete=False:CronJobScheduled"],
    ),
}


def _gloo(*, needs_status: bool) -> Row:
    """Each installation reports by its namespace. A state may be a number, and Pending is then left out."""
    return Row(
        "status.statuses.*.state=Accepted|1",
        "status.state?=Accepted|1",
        waits=["status.statuses.*.subresourceStatuses.*.state=Rejected|2", "status.reportedBy & status.state="],
        then=Row(waits=["status.statuses= & status.state="]) if needs_status else None,
        needs_status=needs_status,
    )


def _after(version: str, rule: Rule) -> Rule:
    """Under that early version of its API, a kind may get no conditions, and goes by the conventions."""
    return lambda body: (by_conventions if str(body.get("apiVersion")).endswith(f"/{version}") else rule)(body)


def _flink(*ready: str) -> Row:
    """A session cluster has no job. A job that has run to its end loses its JobManager after a while."""
    return Row(
        *ready,
        "status.lifecycleState?=STABLE|DEPLOYED",
        "status.reconciliationStatus.state?=DEPLOYED",
        held={"spec.job.state=suspended & status.jobStatus.state!=RUNNING": "suspended by spec.job.state"},
        waits=["status.error", "spec.job & status.jobStatus.state!=RUNNING|FINISHED"],
        passes=[f"status.jobStatus.state=FINISHED & status.lifecycleState=STABLE & {_CURRENT}"],
    )


# By group, and then by kinds, which are separated by spaces.
READINESS: dict[str, dict[str, Rule]] = {
    # Gateway API. Its policies get a status only once a route uses their target.
    "gateway.networking.k8s.io": {
        "GatewayClass": Row("Accepted"),
        "Gateway ListenerSet": read.gateway,
        "HTTPRoute GRPCRoute TCPRoute TLSRoute UDPRoute": read.route,
    },
    "gateway.networking.x-k8s.io": {"XListenerSet": read.gateway},
    # cert-manager. A Certificate is retried for ever, and a request is tried once.
    "cert-manager.io": {
        "Certificate": Row("Ready", waits=["Issuing"]),
        "CertificateRequest": Row("Ready", fails=["Denied", "InvalidRequest", "Ready=False:Failed|Denied"]),
        "Issuer ClusterIssuer": _READY,
    },
    "acme.cert-manager.io": {
        "Order Challenge": Row("status.state=valid", fails=["status.state=invalid|expired|errored"])
    },
    "trust.cert-manager.io": {"Bundle": Row("Synced")},
    # Flux. A repository of type `oci` only holds an address. It, and newer alerts, keep `observedGeneration: -1`.
    "source.toolkit.fluxcd.io": {
        "Bucket GitRepository HelmChart OCIRepository": _READY,
        "HelmRepository": Row("Ready", passes=["spec.type=oci & status.conditions="]),
    },
    "kustomize.toolkit.fluxcd.io": {"Kustomization": _READY},
    "helm.toolkit.fluxcd.io": {"HelmRelease": _READY},
    "image.toolkit.fluxcd.io": {"ImagePolicy ImageRepository ImageUpdateAutomation": _READY},
    "notification.toolkit.fluxcd.io": {
        "Receiver": _READY,
        "Alert Provider": Row("Ready", passes=["status.conditions="]),
    },
    # Argo Rollouts and Workflows
    "argoproj.io": {
        "Rollout": Row(then=read.rollout),
        "AnalysisRun Experiment": Row("status.phase=Successful", fails=["status.phase=Failed|Error|Inconclusive"]),
        "Workflow": Row(
            "status.phase=Succeeded",
            held={"status.phase=Running & status.nodes.*.type=Suspend": "it has reached a suspend step"},
            fails=["status.phase=Failed|Error"],
        ),
    },
    # External Secrets
    "external-secrets.io": {
        "ExternalSecret": Row("Ready", then=read.external_secret),
        "PushSecret": Row("Ready", then=read.synced_secret),
        "ClusterPushSecret SecretStore ClusterSecretStore": _READY,
        "ClusterExternalSecret": Row("Ready", waits=["NotReady", "PartiallyReady"]),
    },
    # KEDA. `Active` is false whenever there is no load, and `Fallback` is true while a scaler fails.
    "keda.sh": {
        "ScaledObject ScaledJob": Row(
            "Ready",
            waits=["Fallback"],
            held=paused_by("autoscaling.keda.sh/paused=true", "autoscaling.keda.sh/paused-replicas"),
        )
    },
    # Crossplane. For managed and composite resources, see `of_family`. Version 2 splits a revision's `Healthy` in two.
    "pkg.crossplane.io": {
        "Provider Configuration Function": Row("Installed", "Healthy", held=_CROSSPLANE_PAUSE),
        "ProviderRevision ConfigurationRevision FunctionRevision": Row("*Healthy", held=_CROSSPLANE_PAUSE),
    },
    "apiextensions.crossplane.io": {
        "CompositeResourceDefinition": Row(
            "Established",
            held=_CROSSPLANE_PAUSE,
            then=lambda body: Row("Offered", passes=["spec.claimNames="])(body),
        ),
        "Usage": _CROSSPLANE_RESOURCE,
    },
    "protection.crossplane.io": {"Usage ClusterUsage": _CROSSPLANE_RESOURCE},
    # Prometheus Operator. Even for an agent in DaemonSet mode it looks for a StatefulSet, and finds none.
    "monitoring.coreos.com": {
        "Alertmanager Prometheus PrometheusAgent ThanosRuler": Row(
            "Reconciled?",
            "Available",
            passes=["spec.mode=DaemonSet & Available=False:StatefulSetNotFound & Reconciled"],
            then=read.prometheus,
        )
    },
    # CloudNativePG. The sentence for an unrecoverable cluster differs between versions.
    "postgresql.cnpg.io": {
        "Cluster": Row(
            "status.phase=Cluster in healthy state",
            "status.readyInstances?>=spec.instances",
            held=paused_by("cnpg.io/hibernation=on", "cnpg.io/reconciliationLoop=disabled")
            | {
                "spec.primaryUpdateStrategy=supervised & status.phase=Waiting for user action": (
                    "paused until a supervised switchover"
                )
            },
            fails=["status.phase=*unrecoverable*"],
            waits=["status.phase & status.phase!=Cluster in healthy state"],
        ),
        "Backup": Row("status.phase=completed", fails=["status.phase=failed|invalid backup definition"]),
        "Database DatabaseRole Publication Subscription": Row(
            "status.applied=true",
            held={"status.applied= & status.message=*become primary*": "paused until its replica cluster is promoted"},
            waits=["status.applied=false"],  # `observedGeneration` moves only on success
        ),
        "Pooler": Row(
            "status.phase?=active",
            "status.instances>=spec.instances",
            held=paused_by("spec.pgbouncer.paused=true"),
        ),
    },
    # Strimzi
    "kafka.strimzi.io": {
        "Kafka KafkaBridge KafkaConnect KafkaConnector KafkaMirrorMaker KafkaMirrorMaker2 KafkaUser": Row(
            "Ready",
            held=_STRIMZI_PAUSE
            | {f"spec.state={how} & Ready": f"{how} by spec.state" for how in ("paused", "stopped")},
            waits=[
                "NotReady",
                "status.connectorStatus.connector.state=FAILED",
                "status.connectorStatus.tasks.*.state=FAILED",
            ],
        ),
        "KafkaTopic": Row("Ready", held=_STRIMZI_PAUSE | paused_by("strimzi.io/managed=false"), waits=["NotReady"]),
        "KafkaRebalance": Row(
            "Ready",
            held=_STRIMZI_PAUSE
            | {
                f"ProposalReady & {_CURRENT} & strimzi.io/rebalance!=approve"
                " & strimzi.io/rebalance-auto-approval!=true": "paused until its proposal is approved"
            },
            waits=["NotReady", "PendingProposal", "ProposalReady", "Rebalancing", "Stopped"],
            passes=["strimzi.io/rebalance-template=true"],
        ),
    },
    "core.strimzi.io": {"StrimziPodSet": Row("status.currentPods>=status.pods", "status.readyPods>=status.pods")},
    # Knative. `Ready` sums up the other conditions, and may turn true again after it was false.
    "serving.knative.dev": {"Configuration DomainMapping Revision Route Service": _READY},
    "eventing.knative.dev": {"Broker Trigger": _READY},
    "messaging.knative.dev": {"Channel InMemoryChannel KafkaChannel Subscription": _READY},
    "flows.knative.dev": {"Parallel Sequence": _READY},
    "sources.knative.dev": {"ApiServerSource ContainerSource KafkaSource PingSource SinkBinding": _READY},
    "operator.knative.dev": {"KnativeEventing KnativeServing": _READY},
    # Elastic
    "elasticsearch.k8s.elastic.co": {
        "Elasticsearch": Row("status.phase=Ready", held=_ELASTIC_PAUSE, then=read.elasticsearch)
    },
    "agent.k8s.elastic.co": {"Agent": _ELASTIC},
    "apm.k8s.elastic.co": {"ApmServer": _ELASTIC},
    "beat.k8s.elastic.co": {"Beat": _ELASTIC},
    "enterprisesearch.k8s.elastic.co": {"EnterpriseSearch": _ELASTIC},
    "kibana.k8s.elastic.co": {"Kibana": _ELASTIC},
    "logstash.k8s.elastic.co": {"Logstash": _ELASTIC},
    "maps.k8s.elastic.co": {"ElasticMapsServer": _ELASTIC},
    "stackconfigpolicy.k8s.elastic.co": {"StackConfigPolicy": Row("status.phase=Ready", held=_ELASTIC_PAUSE)},
    # Gloo Edge
    "gateway.solo.io": {
        "Gateway RouteTable VirtualService": _gloo(needs_status=True),
        "MatchableHttpGateway MatchableTcpGateway RouteOption VirtualHostOption": _gloo(needs_status=False),
    },
    "gloo.solo.io": {"Proxy Settings Upstream UpstreamGroup": _gloo(needs_status=False)},
    "enterprise.gloo.solo.io": {"AuthConfig": _gloo(needs_status=False)},
    # 3scale
    "apps.3scale.net": {
        "APIManager": Row("Preflights?", "Available", waits=["status.deployments.starting"]),
        "APIManagerBackup APIManagerRestore": Row("status.completed=true"),
    },
    "capabilities.3scale.net": {
        "Backend Product": Row("Synced", waits=_THREESCALE_TROUBLE),
        "ActiveDoc Application ApplicationAuth CustomPolicyDefinition DeveloperAccount DeveloperUser OpenAPI"
        " ProxyConfigPromote": Row("Ready", waits=_THREESCALE_TROUBLE),
        "Tenant": Row("Ready?", passes=["status.conditions= & status.tenantId"], waits=["status.tenantId=0"]),
    },
    # Karmada. A binding for a dependency is not scheduled.
    "work.karmada.io": {
        "ResourceBinding ClusterResourceBinding": Row(
            "Scheduled?",
            "FullyApplied",
            "status.aggregatedStatus.*.health?=Healthy",
            held=paused_by("spec.suspension.dispatching=true", "spec.suspension.scheduling=true"),
        ),
        "Work": Row(
            "Applied",
            "status.manifestStatuses.*.health?=Healthy",
            held=paused_by("spec.suspendDispatching=true"),
            waits=["Degraded"],
        ),
    },
    "cluster.karmada.io": {"Cluster": _READY},
    "operator.karmada.io": {"Karmada": _READY},
    # Numaflow, whose conditions must all be true, and Numaplane. Both retry what has failed.
    "numaflow.numaproj.io": {
        "InterStepBufferService MonoVertex Pipeline ServingPipeline Vertex": Row(
            "status.phase=Running",
            "*?",
            "status.readyReplicas>=status.desiredReplicas",
            "status.updatedReadyReplicas?>=status.desiredReplicas",
            held=paused_by("spec.lifecycle.desiredPhase=Paused & status.phase=Paused"),
            waits=["spec.lifecycle.desiredPhase=Paused & status.phase=Running"],
        )
    },
    "numaplane.numaproj.io": {
        "ISBServiceRollout MonoVertexRollout NumaflowController NumaflowControllerRollout PipelineRollout": Row(
            "status.phase=Deployed",
            "ChildResourcesHealthy",
            held=paused_by(
                "spec.pipeline.spec.lifecycle.desiredPhase=Paused & PipelinePausingOrPaused",
                "spec.monoVertex.spec.lifecycle.desiredPhase=Paused & MonoVertexPausingOrPaused",
            ),
            waits=["ProgressiveUpgradeSucceeded=False", "status.upgradeInProgress", "PausingPipelines"],
        )
    },
    # MinIO. Any error's text may stand in `currentState`.
    "minio.min.io": {"Tenant": Row("status.currentState=Initialized", "status.healthStatus?=green")},
    # OpenKruise. A SidecarSet cannot bring every change to Pods that exist, so only those that it has updated count.
    "apps.kruise.io": {
        "CloneSet DaemonSet StatefulSet UnitedDeployment": _KRUISE_WORKLOAD,
        "SidecarSet": Row("status.updatedReadyPods>=status.updatedPods"),
        "BroadcastJob": Row(
            "status.phase=completed",
            fails=["status.phase=failed"],
            passes=["spec.completionPolicy.type=Never & status.phase=running & status.succeeded>=status.desired"],
        ),
        "ImagePullJob ImageListPullJob ResourceDistribution": Row(
            "status.succeeded>=status.desired", waits=["*Failed", "ConflictOccurred"]
        ),
    },
    "game.kruise.io": {"GameServerSet": _KRUISE_WORKLOAD},
    "rollouts.kruise.io": {
        "Rollout": Row(held=paused_by("spec.disabled=true", "spec.strategy.paused=true"), then=read.kruise_rollout)
    },
    # Open Cluster Management. A policy that is placed on no cluster has no compliance.
    "cluster.open-cluster-management.io": {
        "ManagedCluster": Row(
            "HubAcceptedManagedCluster?",
            "ManagedClusterJoined?",
            "ManagedClusterConditionAvailable",
            held=paused_by("spec.hubAcceptsClient=false"),
        ),
        "ManagedClusterSetBinding": Row("Bound"),
        "Placement": Row("PlacementSatisfied", waits=["PlacementMisconfigured"]),
    },
    "work.open-cluster-management.io": {
        "ManifestWork": Row("Applied", "Available", waits=["Degraded"]),
        "ManifestWorkReplicaSet": Row("PlacementVerified?", "PlacementRolledOut?", "ManifestworkApplied"),
    },
    "addon.open-cluster-management.io": {"ManagedClusterAddOn": Row("Available", waits=["Degraded", "Progressing"])},
    "operator.open-cluster-management.io": {
        "ClusterManager Klusterlet": Row("Applied", "Available?", waits=["*Degraded", "Progressing"])
    },
    "policy.open-cluster-management.io": {
        "Policy PolicySet": Row(
            "status.compliant?=Compliant",
            "status.status.*.compliant=Compliant",
            held=paused_by("spec.disabled=true"),
            needs_status=False,
        ),
        "CertificatePolicy ConfigurationPolicy OperatorPolicy": Row(
            "status.lastEvaluatedGeneration?>=metadata.generation", "status.compliant=Compliant"
        ),
    },
    # Grafana Operator. Early versions write no conditions.
    "grafana.integreatly.org": {
        "Grafana": Row("status.stageStatus=success", "status.stage=complete", "GrafanaReady?"),
        "GrafanaAlertRuleGroup GrafanaContactPoint GrafanaDashboard GrafanaDatasource GrafanaFolder GrafanaLibraryPanel"
        " GrafanaManifest GrafanaMuteTiming GrafanaNotificationPolicy GrafanaNotificationTemplate"
        " GrafanaServiceAccount": Row(
            "*Synchronized?",
            waits=["InvalidSpec", "NoMatching*", "*LoopDetected", "status.NoMatchingInstances", "status.lastMessage"],
        ),
    },
    # MariaDB Operator, under its present and its former group
    "k8s.mariadb.com": _MARIADB,
    "mariadb.mmontes.io": _MARIADB,
    # OpenTelemetry Operator
    "opentelemetry.io": {
        "OpenTelemetryCollector": Row(
            held=paused_by("spec.managementState=unmanaged"),
            waits=["Ready=False"],
            passes=["spec.mode=sidecar"],
            then=read.collector,
        )
    },
    # VictoriaMetrics Operator, which has renamed the field and may leave the old one
    "operator.victoriametrics.com": {
        "VLAgent VLCluster VLogs VLSingle VMAgent VMAlert VMAlertmanager VMAnomaly VMAuth VMCluster VMDistributed"
        " VMSingle VTCluster VTSingle": Row(
            *(f"status.{field}?=operational" for field in ("updateStatus", "clusterStatus", "singleStatus", "status")),
            passes=[f"status.updateStatus=operational & {_CURRENT}"],
        )
    },
    # Karpenter. `NodeRegistrationHealthy` is unknown until the pool has launched a node.
    "karpenter.sh": {
        "NodeClaim": _READY,
        "NodePool": _after("v1beta1", Row("Ready", waits=["NodeRegistrationHealthy=False"])),
    },
    "karpenter.k8s.aws": {"EC2NodeClass": _after("v1beta1", _READY)},
    "karpenter.azure.com": {"AKSNodeClass": _after("v1alpha2", _READY)},
    # Config Connector. For its cloud resources, see `of_family`.
    "core.cnrm.cloud.google.com": {
        "ConfigConnector ConfigConnectorContext": Row("status.healthy=true", waits=["status.errors"])
    },
    # Rook. Ceph warns of much that does not keep it from serving, such as a crash last week.
    "ceph.rook.io": {
        "CephBlockPool CephBlockPoolRadosNamespace CephBucketNotification CephBucketTopic CephClient CephCluster"
        " CephFilesystem CephFilesystemMirror CephFilesystemSubVolumeGroup CephNFS CephObjectRealm CephObjectStore"
        " CephObjectStoreUser CephObjectZone CephObjectZoneGroup CephRBDMirror": Row(
            "status.phase=Ready|Connected",
            # `observedGeneration` moves only on success.
            waits=["status.phase=Failure|*Failed", "status.ceph.health=HEALTH_ERR"],
        )
    },
    # Trident
    "trident.netapp.io": {
        "TridentOrchestrator": Row(
            "status.status=Installed", held={"spec.uninstall & status.status=Uninstalled": "removed by spec.uninstall"}
        ),
        "TridentBackendConfig TridentConfigurator": Row(
            "status.lastOperationStatus=Success", "status.phase=Bound|Done"
        ),
        "TridentActionMirrorUpdate TridentActionSnapshotRestore": Row(
            "status.state=Succeeded", fails=["status.state=Failed"]
        ),
    },
    # Operator Lifecycle Manager
    "operators.coreos.com": {
        "Subscription": Row(
            "status.state=AtLatestKnown",
            held={"status.installedCSV & InstallPlanPending:RequiresApproval": "its upgrade awaits approval"},
            waits=["*Failed", "CatalogSourcesUnhealthy", "InstallPlanPending", "BundleUnpacking"],
        ),
        "CatalogSource": Row("status.connectionState.lastObservedState=READY"),
        "ClusterServiceVersion": Row("status.phase=Succeeded"),
        "InstallPlan": Row("status.phase=Complete", fails=["status.phase=Failed"]),
    },
    # Flink
    "flink.apache.org": {
        "FlinkDeployment": _flink("status.jobManagerDeploymentStatus=READY"),
        "FlinkSessionJob": _flink(),
    },
    # Databases
    "postgres-operator.crunchydata.com": {
        "PostgresCluster": Row(held=paused_by("spec.shutdown=true"), then=read.postgres_instances)
    },
    "mysql.oracle.com": {"InnoDBCluster": Row("status.cluster.status=ONLINE")},
    "cassandra.datastax.com": {
        "CassandraDatacenter": Row(
            "Ready", "status.cassandraOperatorProgress?=Ready", held=paused_by("spec.stopped=true"), then=by_conventions
        )
    },
    # Keycloak
    "k8s.keycloak.org": {
        "Keycloak": Row(
            "Ready", held={"spec.instances=0": "scaled to zero by spec.instances"}, waits=["HasErrors", "RollingUpdate"]
        )
    },
    # Kubeflow. Training may take days, so it is enough that it runs.
    "kubeflow.org": {
        "JAXJob MPIJob PaddleJob PyTorchJob TFJob XGBoostJob": Row(
            "Running", held=paused_by("spec.runPolicy.suspend=true"), fails=["Failed"], passes=["Succeeded"]
        )
    },
    # Kueue
    "kueue.x-k8s.io": {"ClusterQueue LocalQueue": Row("Active", held=paused_by("spec.stopPolicy=Hold*"))},
    # VolSync. `Synchronizing` is true during each run, and for as long as a destination awaits its source.
    "volsync.backube": {"ReplicationDestination ReplicationSource": Row(waits=["Synchronizing=False:Error"])},
    # Gatekeeper
    "templates.gatekeeper.sh": {
        "ConstraintTemplate": Row("status.created=true", waits=["status.byPod.*.errors.*.message"])
    },
}


def of_family(body: Body) -> Rule | None:
    """Return the rule for a resource of Crossplane, Config Connector or ACK. Their kinds are too many to list."""
    group = group_kind(body)[0]
    if group.endswith(".services.k8s.aws"):
        return _ACK_RESOURCE
    if group.endswith(".cnrm.cloud.google.com") and not group.endswith("core.cnrm.cloud.google.com"):
        return _READY
    return _CROSSPLANE_RESOURCE if any(dig(body, "spec", field) is not None for field in _CROSSPLANE_FIELDS) else None


def any_other(body: Body) -> Readiness:
    """Judge the readiness of a custom resource whose kind is not listed above."""
    return (of_family(body) or by_conventions)(body)


ROWS: dict[GroupKind, Kind] = {
    (group, kind): Kind(readiness=rule)
    for group, rows in READINESS.items()
    for names, rule in rows.items()
    for kind in names.split()
}
ANY_OTHER = Kind(readiness=any_other)


def has_row(body: Body) -> bool:
    """Whether a rule was written for this object's kind, or for its family, such as Crossplane's.

    A row that lets an object go without a status does not count until there is one, so a wait allows time for it.
    """
    row = TABLE.get(key := group_kind(body)) or ROWS.get(key)
    if row is None:
        return of_family(body) is not None
    return not isinstance(row.readiness, Row) or row.readiness.needs_status or has_status(body)
