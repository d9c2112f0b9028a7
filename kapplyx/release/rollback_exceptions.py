"""What a rollback does not take back: data, CRDs, create-only content and keep marks."""

from dataclasses import replace

from kapplyx.cluster import discovery
from kapplyx.cluster.preview import ServerPreview
from kapplyx.core.errors import ApiError, Denied, Forbidden
from kapplyx.core.model import Body, Ref
from kapplyx.core.options import Mode, ReadAhead, Validation
from kapplyx.core.paths import dig, is_terminating, without
from kapplyx.core.plan import DeleteTarget, Plan, Step
from kapplyx.core.text import abridged
from kapplyx.core.values import is_subset
from kapplyx.release.losses.claims import Claims
from kapplyx.release.losses.passwords import is_rendered
from kapplyx.release.reads.read_ahead import read_ahead
from kapplyx.release.sets.session import SetSession
from kapplyx.rules import annotations, kinds
from kapplyx.rules.fields import ignored, storage
from kapplyx.rules.fields.kept import REPLICAS, keys_of_others
from kapplyx.rules.fields.normalize import fold_string_data, with_new_digest
from kapplyx.rules.formats.generated_names import lineage_of
from kapplyx.rules.formats.revisions import Revision, key
from kapplyx.rules.ordering import order
from kapplyx.rules.protection import keep_marks


def with_exceptions(session: SetSession, plan: Plan, target: Revision) -> Plan:
    """Fit the plan of the target's input to the live objects, and give it what a rollback spares. It only reads."""
    cluster = session.cluster
    live = read_ahead(cluster, plan.steps, ReadAhead.ALWAYS, Mode.WRITE).found
    unread = [step for step in plan.steps if step.ref not in live]

    def read(step: Step) -> Body | None:
        """Unlike a read ahead, this raises if the server does not answer."""
        try:
            return cluster.get(step.target)
        except Forbidden:  # the dry run will say so
            return None

    found = cluster.gather(read, unread)
    live |= {step.ref: body for step, body in zip(unread, found, strict=True) if body}
    exceptions = _Exceptions(session, plan, target, live)
    # The rollback may remove an annotation that ignores a field, so its revision has to store that as a flag.
    annotated = (
        ignored.rule_for(step.lineage, path)
        for step in plan.steps
        for path in annotations.ignored_paths(live.get(step.ref, {})).keys() - annotations.ignored_paths(step.body)
    )
    options = replace(plan.options, ignore=tuple(dict.fromkeys((*plan.options.ignore, *sorted(annotated)))))
    return replace(plan.with_steps(exceptions.fitted), options=options, spares=[exceptions.why_spared])


class _Exceptions:
    def __init__(self, session: SetSession, plan: Plan, target: Revision, live: dict[Ref, Body]) -> None:
        self._session = session
        self._plan = plan
        self._target = target
        self._created_since = session.history.created_since(target)
        self._unused = set(target.unused)
        self._live = live
        self._claims = Claims(session.cluster)

    def why_spared(self, member: DeleteTarget) -> str | None:
        """Why a rollback does not prune a member that `apply` would."""
        live = member.live
        reason = self._why_older(live) or _why_vital(live)
        return reason or ("it is create-only" if self._session.history.calls_create_only(live) else None)

    def _why_older(self, member: Body) -> str | None:
        """That the target does not list an object is no evidence that the object came later."""
        if self._created_since is None or key(lineage_of(member)) in self._created_since:
            return None
        return f"the history does not show that a run after revision {self._target.revision} created it"

    def fitted(self, step: Step) -> Step:
        """The step, less what is not to be taken back of its live object."""
        live = self._live.get(step.ref)
        policy = step.policy._replace(
            why_not_recreated=self._why_not_recreated, yields_to_owner=True, is_editable=False
        )
        step = replace(step, policy=policy)
        if not live or is_terminating(live):
            warning = "it is created from content that was never live, since that revision's run left the object alone"
            return replace(step, warnings=(warning,)) if key(step.lineage) in self._unused else step
        body, warnings, kind = step.body, [], kinds.of(live)
        now, then = dig(live, *REPLICAS), dig(body, *REPLICAS)
        if kind.holds_data and kind.stage != kinds.Stage.DEFINITIONS and not is_subset(body.get("spec"), live["spec"]):
            body = {**body, "spec": live["spec"]}
            warnings.append("its spec is not rolled back, because it holds data")
        elif any(map(kind.scaling_deletes_claims, (live, body))) and isinstance(then, int) and then < now:
            body = without(body, REPLICAS)
            warnings.append(f"its {now} replicas stay, because scaling it down to {then} would delete claims")
        if storage.shrunk(body, live):
            body = storage.unshrunk(body, live)
            warnings.append("the size of its claim templates is not rolled back, because a claim cannot shrink")
        left = self._why_left(step, live)
        if rotated := [] if left else self._only_copies(step, live):
            names = abridged([path[1] for path in rotated], 3)
            warnings.append(f"{names} is not rolled back, because somebody has set a value that no revision holds")
        marks = tuple(path for path in keep_marks(live) if path not in keep_marks(body))
        ignore = (*(ignored.as_sent(each, step.ref) for each in annotations.ignored_paths(live).values()), *marks)
        return replace(
            step,
            body=with_new_digest(body, (*step.policy.keep, *marks)) if marks or body is not step.body else body,
            policy=step.policy._replace(
                left_alone=left and f"not rolled back, because {left}",
                ignore=(*step.policy.ignore, *ignore, *rotated),
                keep=(*step.policy.keep, *ignore),
            ),
            warnings=tuple(warnings),
        )

    def _only_copies(self, step: Step, live: Body) -> list[tuple[str, str]]:
        """The values of a chart's Secret that were set by hand. Its lookups keep those, so no file has them."""
        if not (is_rendered(step) and kinds.of(live).secret):
            return []
        history, theirs = self._session.history, keys_of_others(live)
        inputs = (history.input_if_readable(each) for each in history.lasting if theirs)
        stored = [fold_string_data(body) for each in inputs if each and (body := each.find(step.lineage))]
        paths = (("data", name) for name in theirs if dig(step.body, "data", name))
        return [path for path in paths if all(dig(each, *path) != dig(live, *path) for each in (step.body, *stored))]

    def _why_not_recreated(self, live: Body) -> str | None:
        reason = "it holds data" if kinds.of(live).holds_data else _why_vital(live) or self._claims.why_holds_data(live)
        return reason and f"a rollback does not recreate it, because {reason}"

    def _why_left(self, step: Step, live: Body) -> str | None:
        if key(step.lineage) in self._unused:
            return "that revision's run left it alone, so its content there was never live"
        if self._session.history.calls_create_only(live):
            return "it is create-only"
        if step.ref.group_kind == kinds.CRD and self._can_be_written_under(live):
            return "others' objects could lose fields under an older CRD"
        return None

    def _can_be_written_under(self, crd: Body) -> bool:
        """Whether the target's own objects of that kind are valid under the CRD as it is now."""
        served = {each.api_version for each in discovery.defined_by(crd)}
        for step in (step for step in self._plan.steps if order.definition_of(step.target) == Ref.of(crd)):
            if step.target.resource.api_version not in served:
                return False
            strict = replace(step, policy=step.policy._replace(validate=Validation.STRICT))
            try:
                # As a new object. A rule on updates, such as "it can only grow", would hold under the old CRD too.
                ServerPreview(self._session.cluster, []).validate_as_new(strict, step.body)
            except ApiError as error:
                if error.status in (400, 422) and not isinstance(error, Denied):
                    return False
        return True


def _why_vital(live: Body) -> str | None:
    if Ref.of(live).group_kind == kinds.CRD:
        return "it is a CRD, and others' objects may depend on it"
    return "it has a finalizer, and so may stand for a database or a bucket" if order.has_operator(live) else None
