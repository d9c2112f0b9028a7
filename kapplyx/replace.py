"""One object: create it, and if it exists, compare it in full and replace it.

1. Prepare the manifest (`preparing.py`, before the run starts).
2. POST it. If it exists, GET it.
3. Cheap verdict: is it plainly unchanged?
4. Build the body: the manifest, plus the live fields to keep.
5. Compare: PUT it as a dry run, and compare the answer with the live object.
6. Replace: PUT it. On a conflict, read again and go back to 3.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

from kapplyx import compare
from kapplyx.cluster.client import Cluster, wait_until_deleted
from kapplyx.core.deadline import backoff
from kapplyx.core.errors import ApiError, Cancelled, Failure, Unsettled
from kapplyx.core.model import DIGEST, PART_OF, Action, Body, FieldChange, KeptField, Target
from kapplyx.core.paths import annotation, dig, label, values_at, with_value, without
from kapplyx.core.plan import DeleteTarget, Options, Outcome, Wanted
from kapplyx.rules import kinds, managed_fields, merge, server_errors
from kapplyx.rules.redact import Masker
from kapplyx.rules.server_errors import shorten

ROUNDS = 12
"""How often one object is read afresh because somebody else wrote it first."""

# A POST of an existing object does not always get 409. A full quota or no `create` verb gives 403, a fixed
# nodePort or clusterIP 422, and a fixed healthCheckNodePort 500.
_MAY_EXIST = (403, 409, 422, 500)


class OtherSet(Failure):
    """The live object belongs to another set."""

    def __init__(self, set_id: str) -> None:
        super().__init__(f"it belongs to the set {set_id}; pass --adopt to take it over")
        self.set_id = set_id


def create_or_replace(cluster: Cluster, wanted: Wanted, options: Options, live: Body | None = None) -> Outcome:
    """Make the cluster say what `wanted` says. Pass `live` if the object was read ahead."""
    replacement = _Replacement(cluster, wanted, options, live)
    try:
        return replacement.run()
    except Failure as error:
        return replacement.failure(error)


def unchanged(wanted: Wanted, live: Body, options: Options) -> Outcome | None:
    """Step 3: the verdict that needs no request. None means only that the server has to be asked.

    The digest shows that the manifest dropped no field, the subset that it changed none, and the
    managers that no person added one.
    """
    settled = (
        not options.exact
        and annotation(live, DIGEST) == annotation(wanted.body, DIGEST)
        and not live["metadata"].get("deletionTimestamp")
        and compare.is_subset(wanted.body, live)
        and managed_fields.only_deployer(live)
        and not _joins_set(wanted, live)
    )
    if not settled:
        return None
    kept: list[KeptField] = []
    if options.details:
        _, kept = merge.merge(wanted.body, live, managed_fields.claims(live, wanted.body), keep=wanted.keep)
    fields = {"uid": live["metadata"]["uid"], "source": wanted.source, "kept": tuple(kept)}
    return replace(Outcome.of(wanted.target, Action.UNCHANGED, **fields), after=live)


def replacement_body(
    wanted: Wanted, live: Body, *, exact: bool = False, unowned: bool = True
) -> tuple[Body, list[KeptField]]:
    """Step 4. The uid and resourceVersion tie the PUT to exactly this state of this object."""
    claims = managed_fields.claims(live, wanted.body)
    body, kept = merge.merge(wanted.body, live, claims, keep=wanted.keep, exact=exact, unowned=unowned)
    metadata = {**body["metadata"], **{key: live["metadata"][key] for key in ("uid", "resourceVersion")}}
    if annotation(live, DIGEST) is None or not managed_fields.only_deployer(live) or _joins_set(wanted, live):
        metadata["managedFields"] = managed_fields.folded(live, wanted.body, claims)
    # A custom resource with no status subresource would lose its status.
    return {**body, "metadata": metadata, **({"status": live["status"]} if "status" in live else {})}, kept


def _joins_set(wanted: Wanted, live: Body) -> bool:
    return label(wanted.body, PART_OF) is not None and not managed_fields.owns_membership(live)


class _Replacement:
    def __init__(self, cluster: Cluster, wanted: Wanted, options: Options, live: Body | None) -> None:
        self._cluster = cluster
        self._wanted = wanted
        self._target = wanted.target
        self._options = options
        self._live = live
        self._warnings: list[str] = []
        self._sending: dict[str, Any] = {"validation": options.validate, "warnings": self._warnings}
        self._unsure: tuple[Outcome, float] | None = None
        """What a write whose reply was lost did if it arrived, and when it was sent."""

    def run(self) -> Outcome:
        for round_number in range(ROUNDS):
            if self._live is None and (created := self._create()):
                return created
            if self._live is not None:
                try:
                    if outcome := self._update(self._live):
                        return self._settle(outcome)
                except ApiError as error:
                    if error.status not in (404, 409):
                        raise
                self._cluster.deadline.sleep(backoff(round_number, first=0.01, cap=1))
                self._live = self._cluster.get(self._target)
        raise Failure(f"somebody else changed it each of the {ROUNDS} times that we tried; run again")

    def _create(self) -> Outcome | None:
        """Step 2. Returns None if it exists, having read it."""
        try:
            after = self._cluster.create(
                self._target, self._wanted.body, dry_run=self._options.dry_run, **self._sending
            )
        except ApiError as refusal:
            if refusal.status not in _MAY_EXIST:
                raise
            if isinstance(refusal, Unsettled) and not self._options.dry_run and "allocated" not in str(refusal):
                self._unsure = self._outcome(Action.CREATED), refusal.sent
            try:
                self._live = self._cluster.get(self._target)
            except ApiError:
                if refusal.status == 409:
                    raise
            if self._live is None and refusal.status != 409:
                raise
            return None
        return self._outcome(Action.CREATED, after=after)

    def _update(self, live: Body) -> Outcome | None:
        """Steps 3 to 6. Returns None if the object has to be read again."""
        if live["metadata"].get("deletionTimestamp"):
            return self._outlive(live)
        self._check_set(live)
        if verdict := unchanged(self._wanted, live, self._options):
            return verdict.amended(warnings=self._told())
        try:
            body, kept, answer = self._rehearse(live)
        except ApiError as refusal:
            if refusal.status != 422:
                raise
            return self._recreate(live, refusal)
        changes = compare.differences(live, answer)
        self._warn_of_limits(live, answer, kept, writing=bool(changes))
        if not changes and not _joins_set(self._wanted, live):
            return self._outcome(Action.UNCHANGED, after=live, kept=kept)
        if not self._options.dry_run:
            try:
                answer = self._cluster.update(self._target, body, **self._sending)
            except Unsettled as lost:
                self._unsure = self._outcome(Action.REPLACED, live, changes=changes, kept=kept), lost.sent
                raise
        return self._outcome(Action.REPLACED, live, answer, changes, kept)

    def _rehearse(self, live: Body) -> tuple[Body, list[KeptField], Body]:
        """Step 5. The server fills in defaults and normalises, so its answer can be compared as it is."""
        body, kept = replacement_body(self._wanted, live, exact=self._options.exact)
        try:
            return body, kept, self._cluster.update(self._target, body, dry_run=True, **self._sending)
        except ApiError as refusal:
            if refusal.status != 422:
                raise
            # Server-side apply leaves defaults unowned, and a kept `rollingUpdate` forbids `type: Recreate`.
            leaner, kept = replacement_body(self._wanted, live, exact=self._options.exact, unowned=False)
            if leaner == body:
                raise
            try:
                return leaner, kept, self._cluster.update(self._target, leaner, dry_run=True, **self._sending)
            except ApiError as second:
                raise (refusal if second.status == 422 else second) from None

    def _recreate(self, live: Body, refusal: ApiError) -> Outcome:
        body = successor(self._wanted, live)
        justify(self._cluster, self._wanted, live, refusal, self._options)
        after = swap(self._cluster, self._target, live, body, self._options.dry_run, self._sending)
        return self._outcome(Action.RECREATED, live, after, compare.stated_differences(live, body))

    def _outlive(self, live: Body) -> Outcome | None:
        """A PUT onto a terminating object could only hasten its end, so wait and then create."""
        if self._options.dry_run:
            self._warnings.append("it is being deleted, and would be created once it has gone")
            return self._outcome(Action.CREATED)
        if not self._options.await_deletions:
            raise Failure("it is being deleted, and will be created once it has gone")
        wait_until_deleted(self._cluster, DeleteTarget.of(self._target.resource, live))
        return None

    def _check_set(self, live: Body) -> None:
        ours, theirs = label(self._wanted.body, PART_OF), label(live, PART_OF)
        if ours and theirs and ours != theirs and not self._options.adopt:
            raise OtherSet(theirs)

    def _settle(self, outcome: Outcome) -> Outcome:
        """If a reply was lost and the object is now as we sent it, that write was ours."""
        if not self._unsure or outcome.result.action != Action.UNCHANGED or not outcome.after:
            return outcome
        assumed, sent = self._unsure
        born = datetime.fromisoformat(outcome.after["metadata"]["creationTimestamp"]).timestamp()
        if assumed.result.action == Action.CREATED and born < int(sent):
            return outcome
        return replace(assumed.amended(uid=outcome.result.uid), after=outcome.after)

    def _warn_of_limits(self, live: Body, answer: Body, kept: list[KeptField], *, writing: bool) -> None:
        entries = live["metadata"].get("managedFields") or []
        if writing and any(entry.get("manager") == "helm" for entry in entries):
            self._warnings.append("taking it over from Helm, whose upgrade or uninstall may still change or delete it")
        if kept and not entries and not self._options.exact:
            self._warnings.append(
                "the server has no record of who wrote its fields, so those not in the manifest are kept; "
                "--exact removes them"
            )
        if warning := kinds.of(live).sticky(self._wanted.body, answer):
            self._warnings.append(warning)

    def _outcome(
        self,
        action: Action,
        before: Body | None = None,
        after: Body | None = None,
        changes: Iterable[FieldChange] = (),
        kept: Iterable[KeptField] = (),
    ) -> Outcome:
        dry_run = self._options.dry_run
        if action == Action.CREATED and self._options.details:
            changes = compare.additions(self._wanted.body)
        identified = before if dry_run and action != Action.UNCHANGED else after
        outcome = Outcome.of(
            self._target,
            action,
            uid=dig(identified, "metadata", "uid"),
            source=self._wanted.source,
            changes=self._masker().changes(changes),
            kept=tuple(kept),
            warnings=self._told(),
        )
        wrote = not dry_run and action != Action.UNCHANGED
        return replace(outcome, written=action if wrote else None, before=before, after=after)

    def failure(self, error: Failure) -> Outcome:
        message = shorten(self._masker().text(str(error)))
        if isinstance(error, Cancelled) and self._unsure:
            message += "; its last write may or may not have been made"
        uid = dig(self._live, "metadata", "uid")
        outcome = Outcome.of(self._target, Action.FAILED, uid=uid, source=self._wanted.source, warnings=self._told())
        return replace(outcome.failed(message), before=self._live, cause=error)

    def _told(self) -> tuple[str, ...]:
        return tuple(map(self._masker().text, dict.fromkeys(self._warnings)))

    def _masker(self) -> Masker:
        return Masker() if self._options.show_secrets else Masker(self._wanted.body, self._live)


CONSENT = "kapplyx/recreate"

_RELEASE_TIME = 10  # seconds for the old object's ports and quota to come free


def successor(wanted: Wanted, live: Body) -> Body:
    """The object to create in place of `live`: the manifest, still in the same set."""
    if not label(wanted.body, PART_OF) and managed_fields.owns_membership(live):
        return with_value(wanted.body, ("metadata", "labels", PART_OF), label(live, PART_OF))
    return wanted.body


def justify(cluster: Cluster, wanted: Wanted, live: Body, refusal: ApiError, options: Options) -> None:
    """Return only if the manifest is valid as a new object, and deleting the old one is allowed.

    The wording of a 422 does not tell an immutable field from a bad manifest. A dry-run POST does:
    the server validates before it finds that the name is taken.
    """
    try:
        trial = _without_held_addresses(wanted, live)
        cluster.create(wanted.target, trial, dry_run=True, validation=options.validate, exists=True)
    except ApiError as verdict:
        if verdict.status == 403:
            raise Failure(f"{refusal} (--recreate cannot help, since a new one is refused: {verdict})") from None
        if verdict.status != 409:
            raise
    problem = f"{', '.join(server_errors.frozen_fields(refusal, wanted.body, live))} cannot be changed"
    consented = "true" in (annotation(wanted.body, CONSENT), annotation(live, CONSENT))
    if kinds.of(live).holds_data and not consented:
        raise Failure(
            f"{problem}, and deleting a {live['kind']} loses what it holds; "
            f'to allow that, annotate it {CONSENT}: "true" and use --recreate'
        )
    if not options.recreate:
        raise Failure(f"{problem}; use --recreate to delete it and create it again")


def swap(
    cluster: Cluster, target: Target, live: Body, body: Body, dry_run: bool, sending: dict[str, Any]
) -> Body | None:
    """Delete `live`, wait until it has gone, and create `body`."""
    uid = live["metadata"]["uid"]
    cluster.delete(target, uid, dry_run=dry_run)
    if dry_run:
        return None
    try:
        wait_until_deleted(cluster, DeleteTarget(target, uid))
        for _ in cluster.deadline.attempts(_RELEASE_TIME):
            try:
                return cluster.create(target, body, **sending)
            except ApiError as error:
                if error.status == 409 and (made := cluster.get(target)):
                    if not made["metadata"].get("deletionTimestamp") and _same_deploy(made, body):
                        return made  # our own reply was lost, or a racing run got there first
                    raise
                refusal = error
        raise refusal
    except Failure as error:
        raise Failure(f"the old one was deleted, but the new one was not created: {error}") from None


def _same_deploy(made: Body, body: Body) -> bool:
    return (
        managed_fields.only_deployer(made)
        and body["metadata"]["annotations"].items() <= (made["metadata"].get("annotations") or {}).items()
    )


def _without_held_addresses(wanted: Wanted, live: Body) -> Body:
    """A Service's own ports and addresses would fail the trial as "already allocated"."""
    body = wanted.body
    for pattern in kinds.of(live).allocated.of(live):
        body = without(body, pattern, only=list(values_at(live, pattern)).__contains__)
    return body
