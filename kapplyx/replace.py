"""One object: create it, and if it exists, compare it in full and replace it.

1. Prepare the manifest. That happens while planning (`rules/fields/normalize.py`).
2. Create it. If it exists, read it.                                       `create_or_replace`
3. See whether it is plainly unchanged, which needs no request.            `decide`
4. Build the body: the manifest, plus the live fields to keep.
5. Compare: preview the write, and compare the answer with the live object.
6. Replace it. On a conflict, read it again and go back to 3.              `commit`
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from kapplyx import compare, growth
from kapplyx.cluster.client import Cluster
from kapplyx.cluster.conflicts import retry_on_conflict
from kapplyx.cluster.deletion import delete_and_create, wait_until_deleted
from kapplyx.cluster.preview import Preview, ServerPreview
from kapplyx.core.errors import (
    ApiError,
    Cancelled,
    Conflict,
    Failure,
    Invalid,
    NotFound,
    OtherSet,
    Unanswered,
    Unsettled,
)
from kapplyx.core.model import DIGEST, PART_OF, PAUSED, Action, Body, Collection, FieldChange, KeptField
from kapplyx.core.outcome import Change, CheckedBy, Outcome
from kapplyx.core.paths import annotation, dig, is_paused, is_terminating, label, with_value
from kapplyx.core.plan import DeleteTarget, Step
from kapplyx.core.values import is_subset
from kapplyx.rules import kinds, owners, server_errors
from kapplyx.rules.fields import clashes, dropped, managed_fields, marks, merge, recreate, resized, storage
from kapplyx.rules.fields.authors import attributed
from kapplyx.rules.fields.kept import REPLICAS, fitted
from kapplyx.rules.fields.normalize import without_server_fields
from kapplyx.rules.formats import rewrites

STILL_BEING_DELETED = "it is being deleted, and will be created once it has gone"
SHARED = "it is already as the input has it, and stays in the other set that has it"


def create_or_replace(
    cluster: Cluster, step: Step, live: Body | None = None, *, dry_run: bool = False, decided: Change | None = None
) -> Outcome:
    """Make the cluster say what `step` says. Pass `live` if it was read ahead, or `decided` if it was previewed."""
    attempts = _Attempts(cluster, step, dry_run, decided.live if decided else live, decided)
    try:
        outcome = retry_on_conflict(cluster.deadline, attempts.next)
    except Failure as error:
        outcome = attempts.failure(_name_holders(step, error, ServerPreview(cluster, [])))
    return outcome.warned(*attempts.warnings) if attempts.warnings else outcome


def decide(step: Step, live: Body | None, preview: Preview) -> Change:
    """Work out what it takes to make `live` say what `step` says. Nothing is written."""
    if live is None:
        preview.create(step)
        return creation(step, preview.checked_by)
    if is_terminating(live):
        warning = "it is being deleted, and would be created once it has gone"
        return replace(creation(step, CheckedBy.NOBODY), live=live, warnings=(warning,))
    if step.policy.honour_pause and is_paused(live):
        warning = f'it is annotated {PAUSED}: "true"'
        return Change(step, Action.SKIPPED, CheckedBy.NOBODY, live, warnings=(warning,), is_unused=True)
    if owners.is_others_crd(step, live):
        return _others_crd(step, live)
    if label(live, PART_OF) in step.policy.shares_with and (shared := _shared(step, live, preview)):
        return replace(shared, warnings=())
    if objection := owners.objection(step, live):
        if isinstance(objection, OtherSet) and (shared := _shared(step, live, preview)):
            return shared
        if not step.policy.yields_to_owner:
            raise objection
        warning = f"left as it is, because it is now in {owners.helm_release(live) or 'another set'}"
        return Change(step, Action.SKIPPED, CheckedBy.NOBODY, live, warnings=(warning,), is_unused=True)
    wanted = fitted(rewrites.as_ignored(step, live), live)
    if marks.is_create_only(step, live):
        return replace(_left_as_it_is(wanted, live, preview), step=step)
    change = _plainly_unchanged(wanted, live) or growth.with_lagging_claims(
        _replacement(wanted, live, preview), preview
    )
    return replace(change, step=step)


def _replacement(step: Step, live: Body, preview: Preview) -> Change:
    """Build the body that would replace `live`, and find out by a preview what that changes."""
    if not is_subset(step.body, live):
        compare.prepare()
    try:
        body, kept, stored = _dry_run_update(step, live, preview)
    except Invalid as refusal:
        return _after_refusal(step, live, refusal, preview)
    if recreate.frozen_fields(step, live):
        return _recreation(step, live, None, preview)
    changes = tuple(attributed(_changes(step, live, body, stored, preview), live))
    action = Action.REPLACED if changes or managed_fields.joins_set(step.body, live) else Action.UNCHANGED
    warnings = _limits(step, live, kept, writing=bool(changes)) + _doubts(step, live, stored, kept, preview)
    return Change(step, action, preview.checked_by, live, body, changes, tuple(kept), warnings)


def commit(cluster: Cluster, change: Change, warnings: list[str]) -> Body | None:
    """Write a change, and return the object as stored. Raises Conflict if it has changed since the decision."""
    step, body = change.step, change.body
    if body is None or change.action == Action.UNCHANGED:
        return change.live
    for done, claim in enumerate(change.claims):  # first, so that a kill leaves none behind its template
        with growth.growing_claim(claim, after=change.claims[:done]) as target:
            cluster.update(target, claim, warnings=warnings)
    if change.action == Action.RECREATED:
        stored = delete_and_create(cluster, change, warnings, recreate.is_successor)
    else:
        write = cluster.create if change.action == Action.CREATED else cluster.update
        stored = write(step.target, body, validation=step.policy.validate, warnings=warnings)
    return _disown_carried(cluster, step, stored) if change.keeps_pods else stored


def _disown_carried(cluster: Cluster, step: Step, created: Body) -> Body:
    """Give up the fields that a new object has from the old one. As ours, the next change would remove them."""

    def attempt() -> Body:
        live = cluster.get(step.target)
        if not live or live["metadata"]["uid"] != created["metadata"]["uid"]:
            return created
        return cluster.update(step.target, managed_fields.owning_only(live, step.body), validation="ignore")

    with suppress(Failure):  # the object itself is as it should be
        return retry_on_conflict(cluster.deadline, attempt)
    return created


def creation(step: Step, checked_by: CheckedBy) -> Change:
    changes = tuple(compare.additions(step.body)) if step.policy.details else ()
    return Change(step, Action.CREATED, checked_by, body=step.body, changes=changes)


def plainly_unchanged(step: Step, live: Body) -> Change | None:
    """Tell without a dry run that `live` needs no write. None means only that the server has to be asked."""
    change = _plainly_unchanged(fitted(step, live), live)
    return replace(change, step=step) if change and change.step is not step else change


def _plainly_unchanged(step: Step, live: Body) -> Change | None:
    """The digest shows that the manifest dropped no field, the subset that it changed none, and the managers that no
    person added one.
    """
    settled = (
        not step.policy.exact
        and not growth.may_grow_claims(step)
        and annotation(live, DIGEST) == annotation(step.body, DIGEST)
        and not is_terminating(live)
        and is_subset(step.body, live)
        and managed_fields.only_deployer(live)
        and not managed_fields.joins_set(step.body, live)
        and not recreate.frozen_fields(step, live)
    )
    if not settled:
        return None
    kept = replacement_body(step, live)[1] if step.policy.details else []
    return Change(step, Action.UNCHANGED, CheckedBy.DIGEST, live, kept=tuple(kept))


def replacement_body(
    step: Step, live: Body, *, unowned: bool = True, exact: bool = False
) -> tuple[Body, list[KeptField]]:
    """The manifest plus the live fields to keep, ready to be PUT, and a list of those fields."""
    ours_alone = annotation(live, DIGEST) is not None and managed_fields.only_deployer(live)
    fold = not ours_alone or managed_fields.joins_set(step.body, live) or managed_fields.restorer(live) is not None
    if moved := managed_fields.under_own_version(live):
        live, fold = moved, True
    live = marks.without_ended(step, dropped.reclaimed(step, live))
    claims, exact = managed_fields.claims(live, step.body, step.policy.ignore), exact or step.policy.exact
    body, kept = merge.merge(step.body, live, claims, keep=step.policy.keep, exact=exact, unowned=unowned)
    if not exact:
        body, sizes = resized.with_live_sizes(body, live)
        kept += sizes
    if theirs := step.policy.theirs:
        writers = managed_fields.Owners(live).writers
        kept += [KeptField(path, min(writers(path), default=None)) for path in theirs]
    if fold:
        body = with_value(body, ("metadata", "managedFields"), managed_fields.folded(live, step.body, claims, theirs))
    return _onto(live, body), kept


def _shared(step: Step, live: Body, preview: Preview) -> Change | None:
    """Leave a CRD or Namespace to the other set that has it, if it is already as this manifest has it."""
    if kinds.of(live).stage != kinds.Stage.DEFINITIONS:
        return None
    body = with_value(step.body, ("metadata", "labels", PART_OF), label(live, PART_OF))
    theirs = replace(step, body=body, policy=step.policy._replace(shares_with=frozenset()))
    with suppress(Invalid):
        if not decide(theirs, live, preview).changes:
            return Change(step, Action.UNCHANGED, preview.checked_by, live, warnings=(SHARED,))
    return None


def _others_crd(step: Step, live: Body) -> Change:
    from kapplyx.rules.fields import schemas  # few runs need it

    has_more = step.ref.group_kind == kinds.CRD and schemas.narrowed(live, step.body)
    is_same = is_subset(step.body.get("spec"), live.get("spec")) and not has_more
    warning = "it differs from the chart's, and stays so because this set did not create it; --adopt replaces it"
    return Change(
        step, Action.UNCHANGED, CheckedBy.DIGEST, live, warnings=() if is_same else (warning,), is_unused=True
    )


def _left_as_it_is(step: Step, live: Body, preview: Preview) -> Change:
    """Decide about a create-only object that exists: only its keep marks, and its joining a set, are written."""
    body, warnings = marks.with_keep_marks(step, live), marks.unused_content_warnings(step, live)
    if (ours := label(step.body, PART_OF)) and not (
        ours == label(live, PART_OF) and managed_fields.owns_membership(live)
    ):
        claims = managed_fields.claims(live, step.body, step.policy.ignore)
        managers = managed_fields.folded(live, step.body, claims, step.policy.theirs)
        body = with_value(
            with_value(body, ("metadata", "labels", PART_OF), ours), ("metadata", "managedFields"), managers
        )
    if body is live:
        return Change(step, Action.UNCHANGED, CheckedBy.DIGEST, live, warnings=warnings, is_unused=True)
    changes = tuple(compare.differences(live, preview.update(step, body, live)))
    return Change(step, Action.REPLACED, preview.checked_by, live, body, changes, warnings=warnings, is_unused=True)


def _onto(live: Body, body: Body) -> Body:
    """Tie a PUT of `body` to exactly this state of this object, by its uid and resourceVersion."""
    metadata = {**body["metadata"], **{key: live["metadata"][key] for key in ("uid", "resourceVersion")}}
    # A custom resource with no status subresource would lose its status.
    return {**body, "metadata": metadata, **({"status": live["status"]} if "status" in live else {})}


def _dry_run_update(step: Step, live: Body, preview: Preview) -> tuple[Body, list[KeptField], Body]:
    """Preview a replace. Returns the body, the fields that it keeps, and the object as it would be stored."""
    body, kept = replacement_body(step, live)
    try:
        return body, kept, preview.update(step, body, live)
    except Invalid as refusal:
        # Server-side apply leaves defaults unowned, and a kept `rollingUpdate` forbids `type: Recreate`.
        leaner, kept = replacement_body(step, live, unowned=False)
        if leaner != body:
            with suppress(Invalid):
                return leaner, kept, preview.update(step, leaner, live)
        raise refusal


def _changes(step: Step, live: Body, body: Body, stored: Body, preview: Preview) -> tuple[FieldChange, ...]:
    """How `stored` differs, unless admission does all of that to any write, as it does with a timestamp."""
    changes = compare.differences(live, stored)
    if changes and not compare.asks_for_any(live, body, changes) and (echo := preview.try_update(step, live, live)):
        regardless = {change.path for change in compare.differences(live, echo)}
        if all(change.path in regardless for change in changes):
            return ()
    return tuple(changes)


def _limits(step: Step, live: Body, kept: list[KeptField], *, writing: bool) -> tuple[str, ...]:
    """Warnings about what a replace cannot settle."""
    entries = live["metadata"].get("managedFields") or []
    warnings = [takeover] if writing and (takeover := owners.takeover_warning(step, live)) else []
    warnings += resized.warning(step.body, live, kept)
    if kept and not entries and step.policy.is_editable and not step.policy.exact:
        warnings.append(
            "the server has no record of who wrote its fields, so those not in the manifest are kept; "
            "--exact removes them"
        )
    return tuple(warnings)


def _doubts(step: Step, live: Body, stored: Body, kept: list[KeptField], preview: Preview) -> tuple[str, ...]:
    """A warning about kept fields that the manifest may have dropped. A default, which would come back, is not one."""
    if fields := dropped.in_doubt(step, live, kept):
        exact, vital = replacement_body(step, live, exact=True)
        fields = _less(fields, vital)
        if fields and (bare := preview.try_update(step, exact, live)):
            is_removed = compare.touching(compare.differences(stored, bare))
            fields = [each for each in fields if is_removed(each.path)]
    return (dropped.warning(step, fields),) if fields else ()


def _less(fields: Iterable[KeptField], others: Iterable[KeptField]) -> list[KeptField]:
    left_out = set(others)
    return [each for each in fields if each not in left_out]


def _after_refusal(step: Step, live: Body, refusal: Invalid, preview: Preview) -> Change:
    """Find out why an update is refused: for a kept field, the manifest, or a field that only a recreate changes."""
    _, kept = replacement_body(step, live, unowned=False)
    exact, vital = replacement_body(step, live, unowned=False, exact=True)
    if (optional := _less(kept, vital)) and preview.try_update(step, exact, live):
        raise clashes.with_kept_fields(step, refusal, optional, exact_helps=True)
    if vital and preview.try_update(step, _onto(live, step.body), live):
        raise clashes.with_kept_fields(step, refusal, vital, exact_helps=False)
    if not recreate.is_an_option(step, live, refusal):
        raise refusal
    return _recreation(step, live, refusal, preview)


def _recreation(step: Step, live: Body, refusal: Invalid | None, preview: Preview) -> Change:
    """Decide to delete `live` and create it anew. Raises unless both would be accepted, and the user allows it."""
    same_pods = _successor_with_same_pods(step, live, preview)
    body, kept = same_pods or recreate.successor(step, live)
    trial = recreate.without_held_addresses(body, live)
    try:
        preview.validate_as_new(step, trial)
    except ApiError as verdict:
        raise recreate.refused_as_new(refusal, verdict) from None
    # A dry run does not notice that an address is taken.
    wanted = clashes.allocated_values(trial)
    if wanted and (holders := clashes.holders(step, wanted, preview.of_same_kind(step))):
        raise recreate.refused_as_new(refusal, Failure(holders))
    namespace = step.target.namespace
    claims = preview.neighbours(Collection(kinds.CLAIMS, namespace), metadata_only=True) if namespace else []
    is_servers = preview.checked_by != CheckedBy.LOCAL
    grown = growth.grown_claims(step, live, preview) if step.policy.recreate or storage.shrunk(body, live) else ()
    keeps_pods, owned = bool(same_pods), recreate.owned_by(live, claims)
    recreate.check_allowed(step, live, refusal, owned, quote_refusal=is_servers, keeps_pods=keeps_pods)
    if keeps_pods and dig(body, *REPLICAS) != dig(step.body, *REPLICAS):
        growth.listed_for(
            preview, Collection(kinds.PODS, namespace), "to restore its replicas after a kill", metadata_only=True
        )
    preview.delete(step, live)
    changes = tuple(attributed(recreate.changes(live, body, preview.with_defaults(step, trial)), live))
    change = Change(step, Action.RECREATED, preview.checked_by, live, body, changes, tuple(kept))
    return replace(change, claims=grown, keeps_pods=keeps_pods, warnings=storage.summary(grown, keeps_pods=keeps_pods))


def _successor_with_same_pods(step: Step, live: Body, preview: Preview) -> tuple[Body, list[KeptField]] | None:
    """For a StatefulSet whose storage is resized, and whose other changes could be made in place: the new one.

    It keeps all that a replace would, so that its Pods restart only if the manifest changes their template.
    """
    if not storage.resized(step.body, live) or storage.templates(step.body).keys() != storage.templates(live).keys():
        return None
    with suppress(Invalid):
        body, kept, _ = _dry_run_update(replace(step, body=storage.with_templates_of(step.body, live)), live, preview)
        return storage.with_templates_of(without_server_fields(body), step.body), kept
    return None


def _name_holders(step: Step, error: Failure, preview: Preview) -> Failure:
    """Add to an error who has the port that it calls taken, which the server does not say."""
    if not (taken := clashes.taken_values(step, error)):
        return error
    holders = None
    with suppress(Cancelled):
        holders = clashes.holders(step, taken, preview.of_same_kind(step))
    return Failure(f"{error}. {holders or clashes.unknown_holder(step, taken)}")


@dataclass(repr=False, eq=False)
class _Attempts:
    """What the attempts at one object share."""

    cluster: Cluster
    step: Step
    dry_run: bool
    live: Body | None
    decided: Change | None
    stale: bool = False
    warnings: list[str] = field(default_factory=list)
    lost: tuple[Change, float] | None = None
    """A write whose reply was lost, and when it was sent."""

    def next(self) -> Outcome:
        if self.stale:
            self.live, self.stale = self.cluster.get(self.step.target), False
        if self.live is None:
            try:
                return self._create()
            except ApiError as refusal:
                self.live = self._read_existing(refusal)
        self.stale = True
        if is_terminating(self.live) and not self.dry_run:
            self._await_deletion(self.live)
        try:
            change, self.decided = self.decided or decide(self.step, self.live, self._preview), None
            return self._claim_lost_write(self._carry_out(change))
        except NotFound as gone:
            raise Conflict(gone.status, str(gone)) from None

    def failure(self, error: Failure) -> Outcome:
        if isinstance(error, Cancelled) and self.lost:
            error = Unanswered(f"{error}; its last write may or may not have been made")
        return replace(Outcome.failure(self.step, error), uid=dig(self.live, "metadata", "uid"), before=self.live)

    @property
    def _preview(self) -> ServerPreview:
        return ServerPreview(self.cluster, self.warnings)

    def _create(self) -> Outcome:
        """Create the object. A real run does not preview that: the POST is the check."""
        self.decided = None
        step = growth.resumed(self.step, self._preview)
        change = decide(step, None, self._preview) if self.dry_run else creation(step, CheckedBy.NOBODY)
        return self._carry_out(change if step is self.step else replace(change, step=self.step, keeps_pods=True))

    def _read_existing(self, refusal: ApiError) -> Body:
        """The object that stood in the way of a POST. Raises `refusal` if there is none."""
        if not server_errors.may_exist(refusal):
            raise refusal
        try:
            live = self.cluster.get(self.step.target)
        except ApiError:
            if isinstance(refusal, Conflict):
                raise
            live = None
        if live is None:
            raise refusal
        return live

    def _await_deletion(self, live: Body) -> None:
        """A PUT onto a terminating object could only hasten its end, so wait and then start again."""
        if not self.step.policy.await_deletion:
            raise Failure(STILL_BEING_DELETED)
        wait_until_deleted(self.cluster, DeleteTarget.of(self.step.target.resource, live))
        raise Conflict(409, "it has been deleted")

    def _carry_out(self, change: Change) -> Outcome:
        if self.dry_run:
            return Outcome.from_change(change)
        try:
            return Outcome.from_change(change, commit(self.cluster, change, self.warnings))
        except Unsettled as unsettled:
            # A Service's fixed healthCheckNodePort gives 500 because the Service exists, not because we made it.
            if "allocated" not in str(unsettled):
                self.lost = change, unsettled.sent
            raise

    def _claim_lost_write(self, outcome: Outcome) -> Outcome:
        """If a reply was lost and the object is now as we sent it, that write was ours."""
        if not self.lost or outcome.action != Action.UNCHANGED or not outcome.after:
            return outcome
        change, sent = self.lost
        born = datetime.fromisoformat(outcome.after["metadata"]["creationTimestamp"]).timestamp()
        if change.action == Action.CREATED and born < int(sent):
            return outcome
        return Outcome.from_change(change, outcome.after)
