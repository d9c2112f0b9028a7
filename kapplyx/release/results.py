"""What a run reports. This is the only place where outcomes become results, and where Secrets are masked."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from kapplyx.core.errors import Failure, KapplyxError, SetChanged
from kapplyx.core.events import Emit, Event, Finished, Message, Written
from kapplyx.core.model import Action, Body, Report, Result, Target, UndoSummary, summary_of
from kapplyx.core.options import Mode, Options
from kapplyx.core.outcome import Outcome, Outcomes, State
from kapplyx.core.plan import Plan
from kapplyx.release.sets.revision_writer import Ending
from kapplyx.release.sets.session import Session, SetSession
from kapplyx.rules import kinds
from kapplyx.rules.fields import restart
from kapplyx.rules.fields.known_at_apply import noted
from kapplyx.rules.masking.redact import MASK, Masker
from kapplyx.rules.server_errors import shorten

_SHOWN_AS = {**dict.fromkeys((State.SPARED, State.UNSEEN, State.SKIPPED), Action.SKIPPED), State.FAILED: Action.FAILED}


def not_opened(session: Session, emit: Emit) -> Report:
    """The report of a run that could not open its set."""
    assert isinstance(session, SetSession) and session.error
    results = RunResults(session, Plan((), Options()), emit)
    results.send(Outcomes([Outcome.failure(session.set.record, session.error)]))
    return results.report


class RunResults:
    def __init__(self, session: Session, plan: Plan, emit: Emit) -> None:
        steps, show_secrets = [*plan.steps, *plan.hooks], plan.options.show_secrets
        self._session = session
        self._mode = plan.options.mode
        self.emit_masked = emit
        """For a message that has been through `masked` already."""
        self._special = {step.target: step for step in steps if step.hook or step.reads or step.wave is not None}
        self._rendered = {each.source: each for each in plan.manifests if each.template or each.known_at_apply}
        self._show_secrets = show_secrets
        self._secrets = {} if show_secrets else {each.target: each.body for each in steps if kinds.of(each.ref).secret}
        self._manifests, self._passwords = ((), ()) if show_secrets else (plan.manifests, plan.options.passwords)
        self._input = Masker.of(self._manifests, self._passwords)
        self._notes = plan.chart.notes if plan.chart and self._mode == Mode.WRITE and not plan.restores else None
        self._expected = Outcomes()
        self._warnings: dict[Target, list[str]] = {}
        self.rerun_hooks: set[Target] = set()
        self.unread: tuple[str, ...] = ()
        self.report = Report(())

    def expect(self, outcomes: Iterable[Outcome]) -> None:
        """Give objects their places in the report, each with the outcome that is true of it until it is tried."""
        self._expected.add(outcomes)

    def warn(self, target: Target, text: str) -> None:
        """Add a warning to an object's result, whatever becomes of the object."""
        self._warnings.setdefault(target, []).append(text)

    @contextmanager
    def close_set_and_report(self, done: Outcomes) -> Iterator[None]:
        """At the end of the block, also if an error ends it: mark the revision, unlock the set, and send the report."""
        try:
            yield
        except SetChanged:
            raise
        except BaseException as error:
            self.send(done, self._close(done, aborted=True) if isinstance(error, KapplyxError) else None, aborted=True)
            raise
        self.send(done, self._close(done, aborted=False))

    def send(self, done: Outcomes, revision: int | None = None, *, aborted: bool = False) -> None:
        outcomes = self._all(done)
        undo = UndoSummary(
            failed=tuple(each.ref for each in outcomes if each.error),
            not_rolled_back=tuple(each.ref for each in outcomes if each.rollback_error),
            not_ready_again=tuple(each.ref for each in outcomes if each.not_ready_again),
        )
        results = tuple(self.results_of(outcomes))
        context = self._session.cluster.context
        notes = self.masked(self._notes) if self._notes and done.ok and not aborted else None
        self.report = Report(results, context, revision, done.rollback, done.rollback_ready, undo, self.unread, notes)
        self.emit_masked(Finished(self.report, aborted))

    def _close(self, done: Outcomes, *, aborted: bool) -> int | None:
        session = self._session
        if self._mode != Mode.WRITE or not isinstance(session, SetSession):
            return None
        try:
            session.close(Ending(done.ok and not aborted, summary_of(map(_shown, self._all(done))), done))
        except Failure as error:
            done.add([Outcome.failure(session.set.record, error)] if done.ok else [])
        return session.revision

    def _all(self, done: Outcomes) -> Outcomes:
        return Outcomes([*self._expected, *done])

    def emit(self, event: Event) -> None:
        self.emit_masked(replace(event, text=self.masked(event.text)) if isinstance(event, Message) else event)

    def masked(self, text: str) -> str:
        """`text` without the values of the input's Secrets."""
        return self._input.long_values(text)

    def emit_writes(self, outcomes: Iterable[Outcome]) -> None:
        """Say at once what a stage wrote, since a run that is killed later never gets to its report."""
        if actions := tuple((each.ref, each.action) for each in outcomes if each.action and each.writes):
            self.emit_masked(Written(actions))

    def results_of(self, outcomes: Iterable[Outcome], *, with_quotations: bool = False) -> list[Result]:
        """What users may see of outcomes. `with_quotations` leaves a Secret's values in other objects' changes."""
        outcomes = list(outcomes)
        live = [each.before for each in outcomes if kinds.of(each.ref).secret and not self._show_secrets]
        masker = Masker.of(self._manifests, self._passwords, live)
        results = [self._result_of(each, masker) for each in outcomes]
        if with_quotations:
            return results
        return [replace(each, changes=masker.in_changes(each.changes)) if each.changes else each for each in results]

    def _result_of(self, outcome: Outcome, masker: Masker) -> Result:
        own = Masker(*self._own_secrets(outcome))

        def mask(text: str) -> str:
            return masker.long_values(own.text(text))

        errors = [shorten(mask(str(outcome.error)))] if outcome.error else []
        errors += [mask(outcome.reason)] if outcome.state == State.SKIPPED else []
        errors += map(mask, outcome.diagnosis)
        errors += [f"not rolled back: {shorten(mask(str(outcome.rollback_error)))}"] if outcome.rollback_error else []
        errors += [f"rolled back, but {mask(outcome.not_ready_again)}"] if outcome.not_ready_again else []
        step = self._special.get(outcome.target)
        hook = step.hook if step else None
        spared = (
            [f"not {'run' if hook else 'deleted'}, because {outcome.reason}"] if outcome.state == State.SPARED else []
        )
        unseen = [f"not compared, because {outcome.reason}"] if outcome.state == State.UNSEEN else []
        later = self._warnings.get(outcome.target, ())
        changes = own.changes(outcome.change.changes) if outcome.change else ()
        if step and not self._show_secrets and any(kinds.of(source.ref).secret for source in step.reads):
            changes = tuple(restart.without_stamps(each, MASK) for each in changes)
        rendered = self._rendered.get(outcome.source) if outcome.source else None
        spared = [] if hook and rendered else spared  # every chart has tests
        if rendered and rendered.known_at_apply:
            changes = tuple(
                noted(each, rendered.known_at_apply, is_written=self._mode == Mode.WRITE) for each in changes
            )
        return Result(
            action=_shown(outcome),
            ref=outcome.ref,
            api_version=outcome.target.resource.api_version,
            uid=outcome.uid,
            source=outcome.source,
            changes=changes,
            kept=outcome.change.kept if outcome.change else (),
            warnings=tuple(map(mask, dict.fromkeys((*outcome.warnings, *later, *spared, *unseen)))),
            error="\n".join(errors) or None,
            wave=step.wave if step else None,
            hook=tuple(sorted(hook.events, reverse=True)) if hook else (),
            ran_again=outcome.writes and outcome.target in self.rerun_hooks,
            template=rendered.template if rendered else None,
        )

    def _own_secrets(self, outcome: Outcome) -> list[Body | None]:
        if self._show_secrets or not kinds.of(outcome.target.resource).secret:
            return []
        return [self._secrets.get(outcome.target), outcome.before, outcome.after, outcome.target.stub()]


def _shown(outcome: Outcome) -> Action:
    action = Action.ROLLED_BACK if outcome.rolled_back else _SHOWN_AS.get(outcome.state, outcome.action)
    assert action
    return action
