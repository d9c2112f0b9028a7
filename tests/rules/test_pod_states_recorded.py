"""The rules, on Pod states and events that a real kubelet reported. `make e2e RECORD=yes` records them again."""

import json
import re
from types import SimpleNamespace

import pytest

from kapplyx.core.model import Target
from kapplyx.release.waiting import diagnose
from kapplyx.rules import kinds
from kapplyx.rules.readiness import pods, status
from kapplyx.rules.readiness.stability import Trial
from tests.support import objects as o
from tests.support.recording import recorded

STATES = recorded("pod_states")
LOOPS = "container app: CrashLoopBackOff: back-off .*; its last run ended with "
# Whether it is ready, failed or awaited; its state in words; whose log explains it, and whether of the run before.
EXPECTED = {
    "ready": ("ready", "Running", None),
    "crashed after it was ready": ("awaited", r"container app: Error \(exit code 9\)", ("app", False)),
    "crash loop": ("awaited", LOOPS + r"Error \(exit code 2\)", ("app", True)),
    "out of memory": ("awaited", LOOPS + r"OOMKilled \(exit code 137, memory limit 24Mi\)", ("app", True)),
    "probe fails": ("awaited", "container app is running, but not ready", ("app", False)),
    "init container hangs": ("awaited", "init container schema is still running", ("schema", False)),
    "volume cannot be mounted": ("awaited", "container app: ContainerCreating", None),
    "job between retries": ("awaited", LOOPS + r"Error \(exit code 1\)", ("app", True)),
    "job succeeded": ("ready", "Succeeded", None),
    "job failed": ("failed", r"container app: Error \(exit code 7\)", ("app", False)),
}


@pytest.mark.parametrize("name", sorted({*STATES, *EXPECTED}))
def test_each_state_is_judged_described_and_blamed(name):
    pod, (verdict, words, blamed) = STATES[name]["pod"], EXPECTED[name]
    readiness = status.pod(pod)
    assert (readiness.ready, readiness.failed) == (verdict == "ready", verdict == "failed")
    assert re.fullmatch(words, status.pod_state(pod))
    assert pods.container_to_blame(pod) == blamed


def test_only_a_crash_loop_is_stuck_and_a_jobs_is_not():
    def stuck(workload):
        return {name for name, each in STATES.items() if pods.is_stuck(each["pod"], workload)}

    assert stuck(o.deployment()) == {"crash loop", "out of memory", "job between retries"}
    assert stuck(o.job()) == set()


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("probe fails", "but not ready; Readiness probe failed: 3 shards to go"),
        ("volume cannot be mounted", "hostPath type check failed: /kapplyx-absent is not a directory"),
    ],
)
def test_a_cause_that_only_an_event_tells_is_found(name, ending):
    pod, events = STATES[name]["pod"], STATES[name]["events"]
    cluster = SimpleNamespace(pages=lambda collection, query: iter([{"items": events}]))
    cause = diagnose.cause(cluster, Target.of(kinds.PODS, pod), pod, [pod], {})
    assert cause.detail.endswith(ending) and not cause.failed


def test_a_crash_after_readiness_is_a_relapse():
    ready, crashed = STATES["ready"]["pod"], STATES["crashed after it was ready"]["pod"]
    trial = Trial("", 10)
    assert trial.note(ready, now=0) is None
    assert "did not stay ready for 10s: container app: Error" in trial.note(crashed, now=6)


def test_the_recording_holds_no_address_or_path():
    assert not re.search(r"\d+\.\d+\.\d+\.\d+|://|[\"' ]/(?!kapplyx-absent)\w", json.dumps(STATES))
