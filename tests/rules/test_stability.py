import pytest

from kapplyx.core.model import Action, Resource, Target
from kapplyx.core.options import Options
from kapplyx.core.outcome import Outcome, State
from kapplyx.rules.readiness import pods, status
from kapplyx.rules.readiness.stability import Trial, is_brought, new_pods_since, trial_of
from tests.support import objects as o
from tests.support.kubelet import container

WRITTEN = "2026-01-05T10:00:00Z"
RUNNING = {"running": {}}


def live(image="app:1", available=1, kind="Deployment", **spec):
    body = o.deployment(kind=kind, image=image, restartPolicy="Always", spec=spec)
    metadata = {"uid": "w", "generation": 1, "managedFields": [{"manager": "kapplyx", "time": WRITTEN}]}
    status = {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "availableReplicas": available}
    return o.edited(body, {"metadata": metadata, "status": status})


def applied(before, after):
    target = Target(Resource("apps", "v1", "Deployment", "deployments", True), "shop", "web")
    return Outcome(target, None, State.DONE, "w", Action.REPLACED, before=before, after=after)


def pod(ready=True, restarts=0, since="t1", born=WRITTEN, name="web-0", state=RUNNING, **patch):
    conditions = [{"type": "Ready", "status": str(ready), "lastTransitionTime": since}]
    statuses = container(state, restarts, {"exitCode": 3, "reason": "Error"} if restarts else None, ready)
    metadata = {"uid": name, "creationTimestamp": born, "ownerReferences": [{"uid": "w"}]}
    body = o.edited(
        o.pod(name), {"metadata": metadata, "status": {"conditions": conditions, "containerStatuses": statuses}}
    )
    return o.edited(body, patch)


@pytest.mark.parametrize(
    ("before", "after", "since"),
    [
        (None, live(), ""),
        (live(), live("app:2"), WRITTEN),
        (live(available=0), live(available=0), ""),
        (live(), o.labelled(live(), a="b"), None),
        (live(), live("app:2", replicas=0), None),
        (None, o.annotated(live(), {"kapplyx/wait": "false"}), None),
    ],
)
def test_which_pods_are_new(before, after, since):
    assert new_pods_since(applied(before, after)) == since


@pytest.mark.parametrize(
    ("states", "relapse", "is_proving"),
    [
        ([pod(), pod()], None, True),
        ([pod(), pod(), pod(), pod(restarts=1)], None, False),
        ([pod(False), pod(False, restarts=1), pod(restarts=1), pod(restarts=1)], None, True),
        ([pod(), pod(restarts=1)], "container app restarted after Error (exit code 3)", True),
        ([pod(), pod(False)], "container app is running, but not ready", True),
        ([pod(), pod(since="t2")], "it was not ready for a moment", True),
        ([pod(), pod(False, metadata={"deletionTimestamp": "now"})], None, False),
        ([pod(), pod(False, status={"reason": "Evicted"})], None, False),
        ([pod(metadata={"generation": 2}, spec=o.pod_spec("app:2")), pod(restarts=1, since="t2")], None, True),
        ([pod(born="2020"), pod(False, born="2020")], None, False),
    ],
)
def test_a_new_pod_has_to_stay_ready_by_our_own_clock(states, relapse, is_proving):
    trial = Trial(WRITTEN, 10)
    found = [trial.note(each, now=5 * number) for number, each in enumerate(states)]
    assert found == [None] * (len(states) - 1) + [relapse and f"pod/web-0 did not stay ready for 10s: {relapse}"]
    assert trial.is_open(states[-1:], 5 * len(states) - 5, waited=0) == is_proving


@pytest.mark.parametrize(("second", "counts"), [("09", True), ("10", False)])
@pytest.mark.parametrize("sign", ["a restart", "its condition"])
def test_late_news_of_a_relapse_goes_by_the_nodes_clock(second, counts, sign):
    trial, then = Trial("", 10), f"2026-01-05T10:00:{second}Z"
    restarted = {"containerStatuses": container(RUNNING, 1, {"exitCode": 3, "finishedAt": then}, True)}
    trial.note(pod(since=WRITTEN), now=0)
    later = pod(since=WRITTEN, status=restarted) if sign == "a restart" else pod(False, since=then)
    assert bool(trial.note(later, now=60)) == counts


PROBED = {"name": "app", "readinessProbe": {"tcpSocket": {"port": 80}}}


@pytest.mark.parametrize(
    ("options", "spec", "seconds"),
    [
        ({"wait": True}, {}, 10),
        ({"wait": True}, {"containers": [PROBED]}, None),
        ({"wait": True}, {"containers": [PROBED, {"name": "other"}]}, 10),
        ({"wait": True}, {"containers": [PROBED], "initContainers": [{"restartPolicy": "Always"}]}, 10),
        ({"wait": True}, {"containers": [PROBED], "initContainers": [{"restartPolicy": "OnFailure"}]}, None),
        ({"wait": True, "atomic": True}, {"containers": [PROBED]}, 10),
        ({"wait": True, "stable_for": 3}, {"containers": [PROBED]}, 3),
        ({"wait": True, "stable_for": 0}, {}, None),
        ({"wait": True, "atomic": True, "simulated": True}, {}, None),
        ({}, {}, None),
    ],
)
def test_how_long_new_pods_are_on_trial(options, spec, seconds):
    workload = o.edited(live(), {"spec": {"template": {"spec": spec}}})
    trial = trial_of(applied(None, workload), Options(**options), is_retry=False)
    assert (trial and trial.seconds) == seconds


@pytest.mark.parametrize(
    ("selectors", "shared"),
    [
        ([{"app": "a", "tier": "x"}], "app=a,tier=x"),
        ([{"app": "a", "tier": "x"}, {"app": "b"}], "app in (a,b)"),
        ([{"app": "a"}, {"name": "b"}], ""),
        ([{"app": f"a{number}"} for number in range(51)], "app"),
    ],
)
def test_one_selector_covers_the_pods_of_many_workloads(selectors, shared):
    assert pods.shared_selector([{"spec": {"selector": {"matchLabels": each}}} for each in selectors]) == shared


@pytest.mark.parametrize(
    ("seconds", "waited", "phase", "is_proving"),
    [(3, 2, "Running", True), (3, 3, "Running", False), (60, 10, "Running", False), (3, 0, "Failed", False)],
)
def test_a_pod_never_seen_ready_holds_the_verdict_until_its_workload_can_tell(seconds, waited, phase, is_proving):
    found = [pod(False, status={"phase": phase})]
    assert Trial("", seconds).is_open(found, 0, waited) == is_proving


def old(name="db-0", state="CrashLoopBackOff", revision="old", **more):
    labels = {"labels": {"controller-revision-hash": revision}, **more.pop("metadata", {})}
    return pod(name=name, state={"waiting": {"reason": state}}, metadata=labels, **{"ready": False, **more})


@pytest.mark.parametrize(
    ("strategy", "found", "has_failed", "chosen"),
    [
        ({"rollingUpdate": {"partition": 0}}, [old("db-10"), old("db-2")], False, "db-2"),
        ({"type": "RollingUpdate"}, [old("db-10"), old("db-2")], False, "db-10"),
        ({}, [old(state="ImagePullBackOff"), old("db-1", revision="new", ready=True)], False, "db-0"),
        (
            {},
            [old(state="", status={"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]})],
            False,
            "db-0",
        ),
        ({}, [old(state="ContainerCreating")], False, None),
        ({}, [old(state="ContainerCreating")], True, "db-0"),
        ({}, [old(revision="new")], True, None),
        ({}, [old("db-1"), old(revision="new", state="ContainerCreating")], False, None),
        ({}, [old("db-1"), old(metadata={"deletionTimestamp": "now"})], False, None),
        ({"type": "OnDelete"}, [old()], True, None),
        ({"rollingUpdate": {"partition": 1}}, [old()], True, None),
    ],
)
def test_which_pod_blocks_a_stateful_set(strategy, found, has_failed, chosen):
    workload = o.edited(live(kind="StatefulSet", updateStrategy=strategy), {"status": {"updateRevision": "new"}})
    blocking = pods.blocking_update(workload, found, has_failed=has_failed)
    assert (blocking and blocking["metadata"]["name"]) == chosen


@pytest.mark.parametrize(("reason", "of_a_job"), [("CrashLoopBackOff", False), ("InvalidImageName", True)])
def test_a_jobs_pod_is_stuck_only_if_no_retry_can_help(reason, of_a_job):
    assert (pods.is_stuck(old(state=reason), live()), pods.is_stuck(old(state=reason), o.job())) == (True, of_a_job)


@pytest.mark.parametrize(("quoted", "counts"), [("app:2", True), ("app:1", False)])
def test_a_pod_with_a_new_image_fails_fast_only_over_that_image(quoted, counts):
    state = {"waiting": {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{quoted}"'}}
    changed = pod(False, state=state, metadata={"generation": 2, "uid": "w"}, spec=o.pod_spec("app:2"))
    assert is_brought(changed, applied(pod(metadata={"uid": "w"}), changed)) == counts


@pytest.mark.parametrize(("policy", "is_sidecar"), [("Always", True), ("OnFailure", False), ("Never", False)])
def test_only_an_init_container_that_always_restarts_is_a_sidecar(policy, is_sidecar):
    starting = o.pod(initContainers=[{"name": "app", "restartPolicy": policy}])
    starting["status"] = {"initContainerStatuses": container(RUNNING)}
    assert pods.is_running(starting) == ("init container" in status.pod_state(starting)) == (not is_sidecar)
