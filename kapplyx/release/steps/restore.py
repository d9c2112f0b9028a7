"""Put one object back as it was before an --atomic run. Each function raises Failure if that cannot be done."""

from dataclasses import replace

from kapplyx.cluster import discovery
from kapplyx.cluster.client import Cluster
from kapplyx.cluster.conflicts import retry_on_conflict
from kapplyx.core.errors import Failure, Invalid, Unanswered, Unsettled
from kapplyx.core.model import Action, Body, Ref, Target
from kapplyx.core.outcome import Change, Outcome
from kapplyx.core.paths import Pattern, format_path, is_terminating
from kapplyx.rules.fields import revert, storage
from kapplyx.rules.fields.managed_fields import is_applied_server_side, with_earlier_deployers
from kapplyx.rules.kinds import CRD
from kapplyx.rules.protection import why_protected

SETTLE = 3
"""Seconds for a write that got no answer to show, and for the server to take up a restored CRD."""

_RECREATED = "the old object was deleted, which cannot be undone"


class _NotTakenBack(Failure):
    pass


def inspect(cluster: Cluster, outcome: Outcome, decided: Change | None) -> tuple[Outcome, Body | None]:
    """The outcome, corrected if a write that got no clear answer was made after all, and the object as it is now."""
    current = cluster.get(outcome.target)
    if outcome.change and outcome.change.keeps_pods and outcome.before and outcome.after:
        outcome = replace(outcome, before=storage.with_templates_of(outcome.before, outcome.after))
        outcome = outcome.warned("its claim templates are not rolled back, because a claim cannot shrink")
    elif outcome.action == Action.RECREATED:
        raise Failure(_RECREATED)
    if outcome.writes:
        is_kept = outcome.action == Action.CREATED and current and why_protected(current)  # the mark is no edit
        check_untouched(outcome, None if is_kept else outcome.after, current)
        return outcome, current
    assert decided
    if decided.action == Action.RECREATED and decided.live:
        if not current or is_terminating(current) or current["metadata"]["uid"] != decided.live["metadata"]["uid"]:
            raise Failure(_RECREATED)
        return outcome, current
    in_flight = isinstance(outcome.error, Unanswered)
    for attempt in cluster.deadline.attempts(SETTLE if in_flight else 0):
        current = cluster.get(outcome.target) if attempt else current
        if current and revert.has_landed(decided, current):
            made = replace(outcome, action=decided.action, uid=current["metadata"]["uid"], change=decided)
            return replace(made, before=decided.live, after=decided.body), current
    if in_flight:
        raise Failure("its write has not arrived, and still may")
    return outcome, current


def put_back(cluster: Cluster, outcome: Outcome, seen: Body | None, restored_crds: dict[Ref, Body]) -> None:
    """`seen` is what `inspect` found. A CRD is added to `restored_crds`, even if one of its versions has to stay."""
    before, written, target = outcome.before, outcome.after, outcome.target
    assert before and written and seen

    def attempt() -> None:
        current = cluster.get(target)
        if current and not revert.not_undone(before, written, current) and revert.edit_since(seen, current):
            return  # by an attempt whose reply was lost
        check_untouched(outcome, seen, current)
        assert current
        body = revert.reverted(before, written, current, _ignored(outcome))
        if outcome.ref.group_kind != CRD:
            _put(cluster, target, body, written)
            return
        body, staying = revert.with_stored_versions(body, current)
        _put(cluster, target, body, current)
        restored_crds[target.ref] = body
        if staying:
            raise Failure(f"all is as before but {', '.join(staying)}, which has been stored and so stays, unserved")

    retry_on_conflict(cluster.deadline, attempt)


def under_old_crd(cluster: Cluster, outcome: Outcome, crd: Body, first_read: Body | None) -> None:
    """For an object whose CRD has been restored. `first_read` is how it read before the CRD changed."""
    before, written, served = first_read or outcome.before, outcome.after, list(discovery.defined_by(crd))
    assert before and written
    resource = next((each for each in served if each.api_version == before["apiVersion"]), served[0])
    target = outcome.target._replace(resource=resource)

    def attempt() -> None:
        for _ in cluster.deadline.attempts(SETTLE):
            current = cluster.get(target)
            if not current or is_terminating(current) or current["metadata"]["uid"] != outcome.uid:
                problem = Failure("somebody else has deleted it")
                continue
            # All but its metadata may read differently now, so all of that is put back.
            ours = {**current, "metadata": written["metadata"]}
            body = revert.reverted({**before, "apiVersion": resource.api_version}, ours, current, _ignored(outcome))
            try:
                _put(cluster, target, body, current, dry_run=True)
            except (Invalid, _NotTakenBack) as refusal:  # the server still goes by the new schema
                problem = refusal
                continue
            _put(cluster, target, body, current)
            return
        raise problem

    retry_on_conflict(cluster.deadline, attempt)


def hand_fields_back(cluster: Cluster, outcome: Outcome) -> None:
    """Let a tool that applies server-side, such as Helm 4, go on with an object that has been put back.

    It takes a write of its own, since the server gives each field that a write changes to the writer.
    """

    def attempt() -> None:
        if before and (current := cluster.get(outcome.target)) and current["metadata"]["uid"] == outcome.uid:
            cluster.update(outcome.target, with_earlier_deployers(current, before), validation="ignore")

    if (before := outcome.before) and is_applied_server_side(before):
        retry_on_conflict(cluster.deadline, attempt)


def _put(cluster: Cluster, target: Target, body: Body, written: Body, *, dry_run: bool = False) -> None:
    try:
        stored = cluster.update(target, body, validation="ignore", dry_run=dry_run)
    except Unsettled:
        if not (now := cluster.get(target)) or revert.not_undone(body, written, now):
            raise
        return
    if field := revert.not_undone(body, written, stored):
        raise _NotTakenBack(f"the server does not take back the old {format_path(field)}")


def check_untouched(outcome: Outcome, known: Body | None, current: Body | None) -> None:
    """A created object may have gone. Nothing else may have happened to it but a controller's routine work."""
    if not current or is_terminating(current):
        if outcome.action != Action.CREATED:
            raise Failure("somebody else has deleted it")
    elif current["metadata"]["uid"] != outcome.uid:
        raise Failure("somebody else has created it anew")
    elif known and (edit := revert.edit_since(known, current, _ignored(outcome))):
        raise Failure(f"somebody else has edited {format_path(edit.path)}")


def _ignored(outcome: Outcome) -> tuple[Pattern, ...]:
    return outcome.change.step.policy.ignore if outcome.change else ()
