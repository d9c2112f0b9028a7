"""Check that admission will accept a workload's Pods, by creating one as a dry run and by the input's policies."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

from kapplyx.core.errors import ApiError, Conflict
from kapplyx.core.model import Body, Ref, Target
from kapplyx.core.plan import Step
from kapplyx.release.preview.pod_context import Finding, PodContext
from kapplyx.replace import replacement_body
from kapplyx.rules import kinds, server_errors
from kapplyx.rules.kinds import NAMESPACE, SERVICE_ACCOUNT, Stage
from kapplyx.rules.preflight import pod_policies, pod_refusals, pod_template
from kapplyx.rules.unchecked import mapping

CATCH_UP = 2
"""Seconds for a controller to give a new namespace its ServiceAccount, or a new quota its status."""

_ADMISSION_GROUPS = {group for (group, _), kind in kinds.TABLE.items() if kind.stage == Stage.WEBHOOKS}


class Admission:
    def __init__(self, context: PodContext) -> None:
        self._context = context
        self._policies = [step for step in context.input.values() if _limits_resources(step.ref)]
        self._pending = cache(self._pending_in)

    def try_pod(self, step: Step) -> Body | ApiError | None:
        """Create a Pod as a dry run. Return the admitted Pod, its refusal, or None if the server cannot say."""
        namespace = step.ref.namespace
        if self._context.is_new(namespace):
            self._context.unchecked.add(f"try Pods in the namespace {namespace}, which does not exist yet.")
            return None
        workload, answer = self._as_replaced(step), None
        for _ in self._context.cluster.deadline.attempts(CATCH_UP):
            answer = self._send(pod_template.trial_pod(workload, namespace, self._context.absent))
            if isinstance(answer, ApiError) and pod_refusals.lacks_account(answer):  # we had no right to read it
                needs = pod_template.requirements(workload, namespace)
                self._context.absent.update(each.ref for each in needs if each.ref.group_kind == SERVICE_ACCOUNT)
                answer = self._send(pod_template.trial_pod(workload, namespace, self._context.absent))
            if not (isinstance(answer, ApiError) and server_errors.is_early(answer)):
                break
        if not isinstance(answer, ApiError) or pod_refusals.is_verdict(answer):
            return answer
        if pod_refusals.is_unauthorized(answer):
            self._context.forbidden.add(f"create {kinds.PODS}")
        else:
            self._context.unchecked.add(
                f"try a Pod in the namespace {namespace}: {server_errors.without_subject(answer)}"
            )
        return None

    def _send(self, pod: Body) -> Body | ApiError:
        try:
            return self._context.cluster.create(
                Target.of(kinds.PODS, pod), pod, dry_run=True, validation="ignore", exists=True
            )
        except Conflict:  # admission comes before the check of the name
            return pod
        except ApiError as refusal:
            return refusal

    def _as_replaced(self, step: Step) -> Body:
        """Return the workload with the live template fields that a replace keeps, such as an autoscaler's resources."""
        change, path = self._context.written[step.ref].change, kinds.of(step.ref).pod_template or ()
        if change and any(each.path[: len(path)] == path for each in change.kept):
            with suppress(ApiError):
                if live := change.live or self._context.cluster.get(step.target):
                    return replacement_body(step, live)[0]
        return step.body

    def findings(self, step: Step, answer: Body | ApiError | None) -> Iterator[Finding]:
        if isinstance(answer, ApiError) and pod_refusals.will_stand(answer, self._pending_for(step)):
            yield Finding(server_errors.without_subject(answer))
            return
        # The server has not seen the policies that this run writes.
        admitted = answer if isinstance(answer, dict) else None
        spec = mapping(admitted or pod_template.template(step.body), "spec")
        home = Ref(*NAMESPACE, "", step.ref.namespace)
        objections = (
            list(pod_policies.pod_security(self._context.input[home].body, spec)) if self._changes_level(home) else []
        )
        policies = [each for each in self._policies if each.ref.namespace == home.name]
        supplied = pod_policies.defaults(each.body for each in policies)
        for each in policies:
            if each.ref in self._context.written and each.ref.group_kind == kinds.QUOTAS.group_kind:
                objections += pod_policies.quota(each.body, spec, supplied)
        yield from (Finding(each.text, certain=bool(admitted) or not each.is_omission) for each in objections)

    def _changes_level(self, home: Ref) -> bool:
        if not (did := self._context.written.get(home)):
            return False
        paths = (each.path for each in did.change.changes) if did.change else ()
        return home in self._context.absent or any(str(path[-1]).startswith(pod_policies.ENFORCE) for path in paths)

    def _pending_for(self, step: Step) -> pod_refusals.Pending:
        pending = self._pending(step.ref.namespace)
        # To a webhook, a trial Pod without its own account is another Pod.
        no_account = any(need.group_kind == SERVICE_ACCOUNT and need in self._context.absent for need in step.needs)
        return replace(
            pending,
            webhooks=pending.webhooks or no_account,
            usage=pending.usage or not pod_template.starts_pods_at_once(step.body),
        )

    def _pending_in(self, namespace: str) -> pod_refusals.Pending:
        home, touched = Ref(*NAMESPACE, "", namespace), {*self._context.written, *self._context.pruned}
        here = [ref for ref in touched if ref.namespace == namespace]
        quotas = [ref for ref in here if ref.group_kind == kinds.QUOTAS.group_kind]
        return pod_refusals.Pending(
            pod_security=self._changes_level(home),
            webhooks=home in touched or any(ref.group in _ADMISSION_GROUPS for ref in touched),
            limit_ranges=any(_limits_resources(ref) and ref not in quotas for ref in here),
            defaults=pod_policies.defaults(each.body for each in self._policies if each.ref.namespace == namespace),
            quotas={ref.name for ref in quotas},
            usage=any(kinds.of(ref).pod_template is not None and ref not in self._context.absent for ref in here),
        )


def _limits_resources(ref: Ref) -> bool:
    """Whether `ref` is a ResourceQuota or LimitRange: besides ServiceAccount, the only namespaced core policies."""
    is_policy = kinds.of(ref).stage == Stage.POLICIES
    return is_policy and not ref.group and bool(ref.namespace) and ref.group_kind != SERVICE_ACCOUNT
