"""What a rollback does not take back: data, CRDs, autoscaled replicas, create-only content and keep marks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from kapplyx.cluster import discovery
from kapplyx.cluster.deletion import why_spared
from kapplyx.cluster.preview import ServerPreview
from kapplyx.core.errors import ApiError, Denied, Forbidden
from kapplyx.core.model import PART_OF, Body, Collection, Ref, group_kind
from kapplyx.core.options import Mode, ReadAhead, Validation
from kapplyx.core.paths import dig, is_terminating, label, with_value, without
from kapplyx.core.plan import Check, DeleteTarget, Plan, Step
from kapplyx.core.values import is_subset
from kapplyx.release.reads.read_ahead import read_ahead
from kapplyx.release.sets.session import SetSession
from kapplyx.release.steps.data import DataCheck
from kapplyx.rules import annotations, kinds
from kapplyx.rules.fields import ignored
from kapplyx.rules.fields.normalize import with_new_digest
from kapplyx.rules.formats.generated_names import lineage_of
from kapplyx.rules.formats.revisions import Revision, key
from kapplyx.rules.ordering import order
from kapplyx.rules.ordering.hooks import hook_of
from kapplyx.rules.protection import keep_marks, why_protected

_REPLICAS = ("spec", "replicas")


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
    return replace(plan.with_steps(exceptions.fitted), options=options, sparing=exceptions.sparing)


class _Exceptions:
    def __init__(self, session: SetSession, plan: Plan, target: Revision, live: dict[Ref, Body]) -> None:
        self._session = session
        self._plan = plan
        self._target = target
        self._created_since = session.history.created_since(target)
        self._unused = set(target.unused)
        self._live = live
        self._data = DataCheck(session.cluster)
        self._autoscalers = cache(lambda namespace: session.cluster.items(Collection(kinds.AUTOSCALERS, namespace)))

    def sparing(self, unwanted: Sequence[DeleteTarget], staying: Sequence[DeleteTarget]) -> list[Check]:
        """The reasons for which a rollback does not prune a member. What stays keeps what it needs."""
        own: list[Check] = [
            lambda each: self._why_older(each.live),
            lambda each: self._data.why_holds_data(each.live),
            lambda each: "it is create-only" if self._session.history.calls_create_only(each.live) else None,
        ]
        spared = [each for each in unwanted if why_spared(each, own) or why_protected(each.live) or hook_of(each.live)]
        users = {
            need: each.ref
            for each in (*staying, *spared)
            for need in order.dependencies(each.target, each.live, optional=True)
        }
        return [*own, lambda each: f"{users[each.ref]} stays, and needs it" if each.ref in users else None]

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
        body, warnings = step.body, []
        for path in keep_marks(live).keys() - keep_marks(body).keys():
            body = with_value(body, path, dig(live, *path))
        if kinds.of(live).holds_data and kinds.of(live).stage != kinds.Stage.DEFINITIONS:
            if not is_subset(body.get("spec"), live["spec"]):
                body = {**body, "spec": live["spec"]}
                warnings.append("its spec is not rolled back, because it holds data")
        elif dig(body, *_REPLICAS) not in (None, dig(live, *_REPLICAS)) and type(dig(live, *_REPLICAS)) is int:
            stays, warnings = self._replicas(step, live)
            body = without(body, _REPLICAS) if stays else body
        left = self._why_left(step, live)
        ignore = tuple(ignored.as_sent(each, step.ref) for each in annotations.ignored_paths(live).values())
        return replace(
            step,
            body=body if body is step.body else with_new_digest(body, step.policy.keep),
            policy=step.policy._replace(
                left_alone=left and f"not rolled back, because {left}",
                ignore=(*step.policy.ignore, *ignore),
                keep=(*step.policy.keep, *ignore),
            ),
            warnings=tuple(warnings),
        )

    def _why_not_recreated(self, live: Body) -> str | None:
        reason = "it holds data" if kinds.of(live).holds_data else self._data.why_holds_data(live)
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

    def _replicas(self, step: Step, live: Body) -> tuple[bool, list[str]]:
        """Whether the live number stays, and what to warn of."""
        now, then = dig(live, *_REPLICAS), dig(step.body, *_REPLICAS)
        if isinstance(then, int) and then < now and any(map(kinds.of(live).scaling_deletes_claims, (live, step.body))):
            return True, [f"its {now} replicas stay, because scaling it down to {then} would delete claims"]
        if not now:  # an autoscaler leaves a workload alone while it is scaled to zero
            return False, []
        try:
            scalers = [each for each in self._autoscalers(step.ref.namespace) if _scaled_by(each) == step.ref]
        except ApiError as error:
            was_scaled = any(each.get("subresource") == "scale" for each in live["metadata"].get("managedFields") or ())
            warning = f"its {now} replicas stay, because it has been scaled and autoscalers cannot be listed: {error}"
            return was_scaled, [warning] * was_scaled
        restored = [each.body for each in self._plan.steps if each.ref.group_kind == kinds.AUTOSCALERS.group_kind]
        if any(_scaled_by(each) == step.ref for each in restored) or not all(map(self._is_pruned, scalers)):
            return True, []
        return False, [f"its autoscaler is pruned, so its replicas go from {now} to {then}" for _ in scalers[:1]]

    def _is_pruned(self, scaler: Body) -> bool:
        is_wanted = Ref.of(scaler) in self._plan.lineages | self._plan.kept
        is_unwanted = label(scaler, PART_OF) == self._session.set.id and not is_wanted
        return self._plan.options.prune and is_unwanted and not (self._why_older(scaler) or why_protected(scaler))


def _scaled_by(autoscaler: Body) -> Ref:
    scaled = {"apiVersion": "", "kind": "", "name": "", **(dig(autoscaler, "spec", "scaleTargetRef") or {})}
    return Ref(*group_kind(scaled), autoscaler["metadata"]["namespace"], scaled["name"])
