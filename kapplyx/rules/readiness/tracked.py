"""What is known of one awaited object, and what each piece of news makes of that."""

import math
from collections.abc import Sequence

from kapplyx.core.errors import ApiError, Forbidden
from kapplyx.core.events import Message, Note, Warn
from kapplyx.core.model import Body
from kapplyx.core.outcome import Outcome
from kapplyx.rules import kinds
from kapplyx.rules.readiness import pods, status
from kapplyx.rules.readiness.rows import UNREPORTED
from kapplyx.rules.readiness.stability import Trial, is_brought, is_only_scaled
from kapplyx.rules.readiness.status import NO_STATUS, READY, UNSEEN, Readiness

FIRST_STATUS = 5.0
"""Seconds for a controller to write a first status, and to take notice before its silence is worth a line."""
_QUIET = 2.0  # seconds between two notes on one object


class Tracked:
    """Times are seconds by our own clock, since a node's may be wrong."""

    def __init__(
        self, outcome: Outcome, live: Body, trial: Trial | None, now: float, state: Readiness = UNSEEN
    ) -> None:
        self.outcome = outcome
        self.ref = outcome.ref
        self.live = live
        self.trial = trial
        """What its new Pods have to prove."""
        self.state = state
        self.warning = ""
        self.ready_at: float | None = None
        """When it was first ready."""
        self.selects_pods = bool(kinds.of(self.ref).pod_template and pods.selector(live))
        self.pods: dict[str, Body] | None = None
        """The Pods of a workload of this name, by uid. None until they have been listed."""
        self.pods_error: ApiError | None = None
        self._cause: Readiness | None = None
        self._current: Sequence[Body] = ()
        self._known_trouble: set[str] = set()
        self._began = self._now = self._looked_at = now
        self._told, self._told_at = "", now - _QUIET

    @property
    def own_pods(self) -> list[Body]:
        return [pod for pod in list((self.pods or {}).values()) if pods.belongs_to(pod, self.live)]

    @property
    def has_ended(self) -> bool:
        """Whether it is a Job or Pod that has succeeded, and so may be cleaned up."""
        is_over = self.selects_pods or status.has_finished(self.live)  # a Job may be known only by its events
        return self.state == READY and kinds.of(self.ref).runs_to_completion and is_over

    @property
    def needs_watch(self) -> bool:
        """Whether its own state is still of interest. While it is on trial, that of its Pods is enough."""
        return not self.state.ready or bool(self.trial and (self._is_blind or not self.selects_pods))

    @property
    def reason(self) -> str:
        """Its own state, and the cause behind that. For a Pod the second begins with the first."""
        detail, behind = self.state.detail, self._cause.detail if self._cause and not self.state.ready else ""
        return behind if behind.startswith(detail) else f"{detail}; {behind}" if behind else detail

    @property
    def _is_blind(self) -> bool:
        return isinstance(self.pods_error, Forbidden)

    def is_proving(self) -> bool:
        """Whether it has new Pods that have yet to stay ready for long enough."""
        if not self.trial:
            return False
        waited = 0 if self.ready_at is None else self._now - self.ready_at
        if self._is_blind:
            return waited < self.trial.seconds
        if self.pods is None or self.pods_error or self.ready_at is None:
            return True
        return self.trial.is_open(self.pods.values(), self._now, waited)

    def place_in_line(self) -> float:
        """The lowest is the next whose cause is looked for. One with a Pod that has just gone wrong is first."""
        return -math.inf if self._troubled() - self._known_trouble else self._looked_at

    def tick(self, now: float) -> None:
        """Let time pass. What no controller gives a status counts as ready in the end."""
        self._now = max(self._now, now)
        if self.state == NO_STATUS and (not self.outcome.writes or now - self._began > FIRST_STATUS):
            self.state, self.warning = READY, "it counts as ready, though no controller has written its status"
        if self.state.ready and self.ready_at is None:
            self.ready_at = now

    def hear_of_state(self, live: Body | None, state: Readiness, now: float) -> None:
        """A failure is final, and so is the end of a Job or Pod."""
        if self.state.failed or self.has_ended:
            return
        # What was let through with no status, or with no volume, still is.
        is_let_through = state == NO_STATUS or (self.ref.group_kind == kinds.CLAIM and not state.failed)
        if self.ready_at is not None and is_let_through:
            state = self.state if self.state.ready else READY
        self.live, self.state = live or self.live, state
        self.tick(now)
        if kinds.of(self.ref).pod_template == ():
            self.hear_of_pod(self.live, now)
        self._judge_without_pods()

    def hear_of_pod(self, pod: Body, now: float, *, is_gone: bool = False) -> None:
        """Until the workload is ready, a Pod that fails may be an old one, which the release is there to mend."""
        self.pods = {} if self.pods is None else self.pods
        if is_gone:
            self.pods.pop(pod["metadata"]["uid"], None)
            return
        self.pods[pod["metadata"]["uid"]] = pod
        relapse = self.trial and pods.belongs_to(pod, self.live) and self.trial.note(pod, now)
        if relapse and self.ready_at is not None:
            self._fail(relapse)

    def hear_of_cause(self, cause: Readiness | None, current: Sequence[Body], now: float) -> None:
        """`current` has the Pods of its current template."""
        self._cause, self._current, self._looked_at = cause, current, now
        self._known_trouble = self._troubled()
        for pod in current:
            if self.trial and (relapse := self.trial.relapses.get(pod["metadata"]["uid"])):
                self._fail(relapse)
        if cause and cause.ready and not self.state.failed:
            self.state = cause
            self.tick(now)

    def fail_if_stuck(self) -> None:
        """Give up if the last look has found a stuck Pod that the run has brought."""
        stuck = (pod for pod in self._current if pods.is_stuck(pod, self.live))
        if self._cause and self._cause.failed and any(is_brought(pod, self.outcome) for pod in stuck):
            self._fail(self._cause.detail)

    def news(self, now: float) -> Message | None:
        """What to tell the user about it, if that is new and the last line is not too recent."""
        state, message = self.state, Message("")
        is_early = state in (UNSEEN, NO_STATUS, UNREPORTED) and now - self._began < FIRST_STATUS
        if state.ready and self.trial and self._is_blind:
            message = Warn("Pods cannot be listed, so a restart counts only if the workload's status shows it")
        elif state.ready and state.detail:
            message = Note(f"{self.ref} counts as ready: {state.detail}")
        elif not (state.ready or state.failed or is_early or now - self._told_at < _QUIET):
            message = Note(f"Waiting for {self.ref}: {self.reason}")
        if message.text in ("", self._told):
            return None
        self._told, self._told_at = message.text, now
        return message

    def _judge_without_pods(self) -> None:
        """Where Pods cannot be listed, only the workload's own status can show that one has not stayed ready."""
        is_on_trial = self._is_blind and self.ready_at is not None and self.is_proving()
        if self.trial and is_on_trial and not (self.state.ready or is_only_scaled(self.outcome, self.live)):
            self._fail(f"it did not stay ready for {self.trial.seconds:g}s: {self.state.detail}")

    def _troubled(self) -> set[str]:
        stuck = {pod["metadata"]["uid"] for pod in self.own_pods if pods.is_stuck(pod, self.live)}
        return stuck.union(self.trial.relapses if self.trial else ())

    def _fail(self, reason: str) -> None:
        if not self.state.failed:
            self.state = status.failed(reason)
