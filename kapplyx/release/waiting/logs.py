"""Show containers' logs during and after a wait. A log that cannot be read is left out, and never fails a run.

A Job's controller may delete its Pod before the Job is seen to fail, so the logs of Jobs are followed from the start.
"""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from kapplyx.cluster.client import Cluster
from kapplyx.core.deadline import Deadline
from kapplyx.core.errors import KapplyxError
from kapplyx.core.events import Note, Warn
from kapplyx.core.model import Body, Ref, Target
from kapplyx.core.options import Logs
from kapplyx.core.outcome import Outcome
from kapplyx.core.paths import dig, is_terminating
from kapplyx.core.pool import Background
from kapplyx.release.run import Run
from kapplyx.release.waiting import diagnose
from kapplyx.rules import kinds
from kapplyx.rules.masking.redact import Masker
from kapplyx.rules.ordering import hooks
from kapplyx.rules.readiness import pods, status

TAIL = 20
HOOK_TAIL = 1000
"""Lines, for a hook whose `helm.sh/hook-output-log-policy` asks for its log."""
MOST_STREAMS = 8
LOG_TIME = 5.0
"""Seconds for the end of a log to arrive."""
REMOVAL_TIME = 15.0
"""Seconds for a failed Job's Pod to go, or else to show that its container has started after all."""
_RUNS_KEPT = 4  # of each Job
_NO_LOG = "unable to retrieve container logs"  # what the kubelet sends, with a 200, once the container is gone


class _Stream(NamedTuple):
    pod: Body
    container: str
    lines: deque[str]


class ContainerLogs:
    def __init__(self, run: Run, cluster: Cluster) -> None:
        """Streams end when `cluster.deadline` does."""
        self._run = run
        self._cluster = cluster
        self._mode = Logs.NONE if run.options.simulated else run.options.logs
        self._followed: set[tuple[str, str, int]] = set()
        self._readers: list[Background[None]] = []
        self._kept: dict[Ref, deque[_Stream]] = {}

    def follow(self, job: Outcome, found: Sequence[Body]) -> None:
        """Start on each run of a container of this Job or Pod that is not followed yet, as far as there is room."""
        if self._mode == Logs.NONE or not _runs_once(job):
            return
        for pod, container in ((one, each) for one in found for each in status.container_statuses(one)):
            is_between_runs = dig(container, "state", "waiting") is not None
            ended = dig(container, "lastState" if is_between_runs else "state", "terminated")
            key = pod["metadata"]["uid"], container["name"], container.get("restartCount", 0)
            if key in self._followed or (is_between_runs and not ended):
                continue
            self._readers = [each for each in self._readers if not each.is_done]
            if len(self._readers) < MOST_STREAMS:
                self._followed.add(key)
                self._start(job, pod, container["name"], previous=is_between_runs)
            elif self._mode == Logs.ALL:
                self._run.emit(
                    Warn(f"only {MOST_STREAMS} logs are followed at a time, so some come late or not at all")
                )

    def rescue(self, failed: Iterable[Outcome]) -> None:
        """A node may report a container only after its Job has failed, just before the Pod and its log go."""
        end = time.monotonic() + REMOVAL_TIME
        for job in filter(_runs_once, failed if self._mode != Logs.NONE else ()):
            with suppress(KapplyxError):
                while job.ref not in self._kept and time.monotonic() < end:
                    if not (going := list(filter(is_terminating, self._pods_now(job)))):
                        break
                    self.follow(job, going)
                    self._cluster.deadline.sleep(0.25)
            if streams := self._kept.get(job.ref):
                self._await(or_a_line_in=streams[-1].lines)

    def finish(self, applied: Iterable[Outcome], failed: Iterable[Ref]) -> None:
        """Read the logs that the user has asked for to their end, and show those that hooks ask for."""
        asked = [
            each
            for each in applied
            if _runs_once(each) and (self._mode == Logs.ALL or hooks.SUCCEEDED in _policies(each))
        ]
        if self._mode == Logs.NONE or not asked or self._cluster.deadline.reason:
            return
        for job in asked:  # a quick one may have come and gone between two looks
            with suppress(KapplyxError):
                self.follow(job, self._pods_now(job))
        self._await()
        for job in asked if self._mode != Logs.ALL else ():
            for stream in () if job.ref in failed else self._kept.get(job.ref, ()):
                self._show(self._cluster, stream.pod, stream.container, list(stream.lines))

    def explain(self, cluster: Cluster, failed: Outcome, found: Sequence[Body]) -> None:
        """Show the end of the log that may explain a failure, unless it has been shown as it came."""
        kept = [each for each in self._kept.get(failed.ref, ()) if _is_log(each.lines)]
        if self._mode == Logs.NONE or (self._mode == Logs.ALL and kept):
            return
        tail = HOOK_TAIL if hooks.FAILED in _policies(failed) else TAIL
        newest = sorted(found, key=lambda pod: (not status.pod(pod).ready, pod["metadata"]["creationTimestamp"]))[::-1]
        for pod, (container, previous) in [(pod, blamed) for pod in newest if (blamed := pods.container_to_blame(pod))][
            :1
        ]:
            with suppress(KapplyxError):
                hurried = cluster.within(Deadline(LOG_TIME, cluster.deadline))
                lines = list(hurried.log(Target.of(kinds.PODS, pod), container, previous=previous, tail=tail))
                if _is_log(lines) or not kept:
                    self._show(cluster, pod, container, lines)
                    return
        if kept:
            self._show(cluster, kept[-1].pod, kept[-1].container, list(kept[-1].lines)[-tail:])

    def _pods_now(self, job: Outcome) -> list[Body]:
        live = job.after if kinds.of(job.ref).pod_template else self._cluster.get(job.target)
        return diagnose.list_pods(self._cluster, live) if live else []

    def _start(self, job: Outcome, pod: Body, container: str, *, previous: bool) -> None:
        lines: deque[str] = deque(maxlen=HOOK_TAIL if _policies(job) else TAIL)
        is_shown, name = self._mode == Logs.ALL, f"{pod['metadata']['name']}/{container}"

        def read() -> None:
            masker = self._masker(self._cluster, pod, container) if is_shown else None
            tail = None if masker and job.writes else lines.maxlen
            with suppress(KapplyxError):
                for line in self._cluster.log(
                    Target.of(kinds.PODS, pod), container, previous=previous, tail=tail, follow=True
                ):
                    lines.append(line)
                    if masker:
                        self._run.emit(Note(f"[{name}] {masker.text(line.rstrip())}"))

        self._readers.append(Background(read))
        self._kept.setdefault(job.ref, deque(maxlen=_RUNS_KEPT)).append(_Stream(pod, container, lines))

    def _await(self, or_a_line_in: Sequence[str] = ()) -> None:
        end = time.monotonic() + LOG_TIME
        with suppress(KapplyxError):
            while time.monotonic() < end and not (or_a_line_in or all(each.is_done for each in self._readers)):
                self._cluster.deadline.sleep(0.05)

    def _show(self, cluster: Cluster, pod: Body, container: str, lines: Sequence[str]) -> None:
        if masker := self._masker(cluster, pod, container):
            # Line by line, since a long text would be cut short as it is masked.
            text = "\n".join(self._run.results.masked(masker.text(line.rstrip())) for line in lines) or "(it is empty)"
            self._run.results.emit_masked(Note(f"The log of {Ref.of(pod)}, container {container} ends:\n{text}"))

    def _masker(self, cluster: Cluster, pod: Body, container: str) -> Masker | None:
        """A program may print any Secret that it uses, so its log is shown only if all of those can be masked."""
        run = self._run
        masker = Masker() if run.options.show_secrets else diagnose.masker_of(cluster, pod, run.secret_versions)
        if not masker:
            why = "its Secrets cannot be read, and so not masked"
            run.emit(Note(f"The log of {Ref.of(pod)}, container {container} is not shown: {why}"))
        return masker


def _is_log(lines: Sequence[str]) -> bool:
    return bool(lines) and not lines[0].startswith(_NO_LOG)


def _runs_once(outcome: Outcome) -> bool:
    return kinds.of(outcome.ref).runs_to_completion and dig(outcome.after, "spec", "restartPolicy") != "Always"


def _policies(outcome: Outcome) -> frozenset[str]:
    return outcome.change.step.hook.log_policies if outcome.change and outcome.change.step.hook else frozenset()
