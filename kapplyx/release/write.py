"""Write a run's objects: stage after stage, and within a stage all at once."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from kapplyx import compare
from kapplyx.cluster import discovery
from kapplyx.cluster.client import Cluster
from kapplyx.cluster.discovery import defined_by
from kapplyx.core.errors import ApiError, Failure
from kapplyx.core.model import WRITES, Action, Body, Observer, Ref
from kapplyx.core.plan import Options, Outcome, Wanted
from kapplyx.core.pool import as_finished
from kapplyx.release.prefetch import read_ahead
from kapplyx.replace import create_or_replace, unchanged
from kapplyx.rules import kinds, order, server_errors
from kapplyx.rules.kinds import CRD, NAMESPACE, Stage
from kapplyx.rules.readiness import readiness_of
from kapplyx.rules.redact import Masker

CATCH_UP = 10
"""Seconds for a controller to give a new namespace its ServiceAccount, or a new quota its status."""
SETTLE = 3
"""Seconds for the server's own caches to show a dependency that this run has just written."""
ESTABLISH = 60


class Writer:
    """`outcomes` fills as the work goes, so it is true even if `write` raises."""

    def __init__(
        self,
        cluster: Cluster,
        options: Options,
        observer: Observer,
        known: Mapping[Ref, Body | None],
    ) -> None:
        """`known` holds live objects that need not be read: None for one that is absent."""
        self._cluster = cluster
        self._options = options
        self._observer = observer
        self._known = known
        self._live: dict[Ref, Body] = {ref: body for ref, body in self._known.items() if body}
        self._by_name: set[Ref] = set()
        self._written: set[Ref] = set()
        self._broken: set[Ref] = set()
        self.outcomes: dict[Ref, Outcome] = {}

    def write(self, wanted: Sequence[Wanted]) -> None:
        first = [each for each in wanted if kinds.of(each.target.ref).stage == Stage.DEFINITIONS]
        rest = [each for each in wanted if kinds.of(each.target.ref).stage != Stage.DEFINITIONS]
        # The rest is read only once its namespaces and kinds exist, and are the ones that will stay.
        for part in (first, rest):
            self._read_ahead(part)
            for stage in order.stages(part, lambda each: each.target.ref):
                self._write_stage(stage)

    def _read_ahead(self, wanted: list[Wanted]) -> None:
        new = {
            ref.name
            for ref, outcome in self.outcomes.items()
            if ref.group_kind == NAMESPACE and outcome.result.action == Action.CREATED
        }
        unread = [w for w in wanted if w.target.ref not in self._known and w.target.namespace not in new]
        if unread and not self._cluster.deadline.reason:
            found, self._by_name = read_ahead(self._cluster, unread, self._options)
            self._live |= found

    def _write_stage(self, stage: list[Wanted]) -> None:
        todo = []
        for each in stage:
            if outcome := self._without_requests(each):
                self._record(outcome)
            else:
                todo.append(each)
        deadline = self._cluster.deadline
        try:
            for _, outcome in as_finished(self._write_one, todo, self._cluster.concurrency, deadline):
                self._record(outcome)
        finally:
            for each in todo:
                if each.target.ref not in self.outcomes:
                    error = f"{deadline.reason} with no answer from the server; it may or may not have been written"
                    self._record(Outcome.of(each.target, Action.FAILED, source=each.source, error=error))

    def _without_requests(self, wanted: Wanted) -> Outcome | None:
        ref = wanted.target.ref
        if self._broken:
            for need in order.dependencies(wanted.target, wanted.body):
                if need in self._broken:
                    return skipped(wanted, f"it needs {need}, which was not applied")
        live = self._live.get(ref)
        if live is None or (ref.group_kind == CRD and not readiness_of(live).ready):
            return None
        return unchanged(wanted, live, self._options)

    def _write_one(self, wanted: Wanted) -> Outcome:
        if reason := self._cluster.deadline.reason:
            return skipped(wanted, reason)
        ref = wanted.target.ref
        live = self._live.get(ref)
        if ref in self._by_name:
            with suppress(Failure):  # the POST will tell
                live = self._cluster.get(wanted.target)
        outcome = create_or_replace(self._cluster, wanted, self._options, live)
        if outcome.cause:
            outcome = self._reconsider(wanted, outcome)
        if ref.group_kind == CRD and outcome.after and not self._options.dry_run:
            try:
                outcome = replace(outcome, after=self._establish(outcome, outcome.after))
            except Failure as error:
                outcome = outcome.failed(str(error))
        return outcome

    def _reconsider(self, wanted: Wanted, outcome: Outcome) -> Outcome:
        """A refusal may mean only that the server has not seen what this run wrote, or would write, before."""
        fresh = [need for need in order.dependencies(wanted.target, wanted.body) if need in self._written]
        if self._options.dry_run:
            need = server_errors.blamed(outcome.cause, fresh)
            return self._predict(wanted, outcome, need) if need else outcome
        with suppress(Failure):
            for attempt in self._cluster.deadline.attempts(
                CATCH_UP if server_errors.is_early(outcome.cause) else SETTLE
            ):
                if attempt:
                    outcome = create_or_replace(self._cluster, wanted, self._options, outcome.before)
                if not (server_errors.is_early(outcome.cause) or server_errors.blamed(outcome.cause, fresh)):
                    break
        return outcome

    def _predict(self, wanted: Wanted, refused: Outcome, need: Ref) -> Outcome:
        """What a dry run would have said, had `need` really been written."""
        live, revised = refused.before, self.outcomes[need].result.action != Action.CREATED
        if revised and not live:
            with suppress(ApiError):
                live = self._cluster.get(wanted.target)
        changes = compare.stated_differences(live, wanted.body) if live else compare.additions(wanted.body)
        masker = Masker() if self._options.show_secrets else Masker(wanted.body, live)
        outcome = Outcome.of(
            wanted.target,
            Action.REPLACED if live else Action.CREATED,
            uid=live["metadata"]["uid"] if live else None,
            source=wanted.source,
            changes=masker.changes(changes),
        )
        return outcome.warned(f"not checked by the server, because {need} is not applied yet")

    def _establish(self, outcome: Outcome, crd: Body) -> Body:
        """Wait until the CRD's kind can be used, by us and by whoever runs next."""
        if not outcome.written and readiness_of(crd).ready:
            return crd
        for attempt in self._cluster.deadline.attempts(ESTABLISH, cap=0.5):
            crd = (attempt and self._cluster.get(outcome.target)) or crd
            state = readiness_of(crd)
            if state.failed:
                raise Failure(state.detail)
            if state.ready and all(r.kind in discovery.served(self._cluster, r.api_version) for r in defined_by(crd)):
                return crd
        raise Failure(f"it was not established within {ESTABLISH}s")

    def _record(self, outcome: Outcome) -> None:
        ref, options = outcome.target.ref, self._options
        self._live.pop(ref, None)
        if outcome.result.error:
            self._broken.add(ref)
        elif outcome.result.action in WRITES:
            self._written.add(ref)
        if not (options.wait or options.atomic) and outcome.after:
            # No later phase needs the whole object, and ten thousand of them take a lot of memory.
            version = {"resourceVersion": outcome.after["metadata"].get("resourceVersion")}
            outcome = Outcome(outcome.target, outcome.result, outcome.written, None, {"metadata": version})
        self.outcomes[ref] = outcome
        self._observer.advance()


def skipped(wanted: Wanted, reason: str) -> Outcome:
    return Outcome.of(wanted.target, Action.SKIPPED, source=wanted.source, error=reason)
