"""Run both checks of `--preflight`: the objects that a workload's Pods require, and their admission."""

from collections.abc import Callable, Sequence, Set

from kapplyx.cluster.client import Cluster
from kapplyx.core.events import Note
from kapplyx.core.model import Ref, Target
from kapplyx.core.options import Mode
from kapplyx.core.outcome import Outcomes
from kapplyx.core.pool import R, T
from kapplyx.release.preview.pod_admission import Admission
from kapplyx.release.preview.pod_context import Finding, PodContext
from kapplyx.release.preview.pod_requirements import RequiredObjects
from kapplyx.release.run import Run
from kapplyx.rules import kinds
from kapplyx.rules.preflight import pod_template


def check_pods(run: Run, trial: Outcomes, pruned: Set[Ref]) -> dict[Target, list[Finding]]:
    """Return the reasons why each workload's Pods could not start, and emit a note for each check left undone."""
    cluster, plan, emit = run.cluster, run.plan, run.emit
    context = PodContext(cluster, plan, trial, pruned, run.session.siblings)
    objects, admission = RequiredObjects(context), Admission(context)
    workloads = [context.input[ref] for ref in context.accepted if pod_template.template(context.input[ref].body)]
    changed = [step for step in workloads if step.ref in context.written]
    required = {step.ref: pod_template.requirements(step.body, step.ref.namespace) for step in workloads}
    unread = {need.ref: None for step in changed for need in required[step.ref] if objects.must_read(need)}
    _each(cluster, objects.read, list(unread))
    # The dry run of a Pod itself has been through admission already.
    tried = [step for step in changed if kinds.of(step.ref).pod_template]
    try_pod = admission.try_pod if plan.options.mode != Mode.LOCAL_PREVIEW else lambda _: None
    answers = dict(zip((step.ref for step in tried), _each(cluster, try_pod, tried), strict=True))
    found: dict[Target, list[Finding]] = {}
    for step in workloads:
        if step.ref in context.written:
            causes = [cause for need in required[step.ref] if (cause := objects.why_unmet(need))]
        elif kinds.of(step.ref).runs_to_completion:
            continue
        else:
            causes = [cause for need in required[step.ref] if (cause := objects.why_pruned(need.ref))]
        refused = admission.findings(step, answers[step.ref]) if step.ref in answers else ()
        if findings := [*map(Finding, causes), *refused]:
            found[step.target] = findings
    if context.forbidden:
        emit(Note(f"Preflight skips the checks that need these rights: {', '.join(sorted(context.forbidden))}."))
    for text in sorted(context.unchecked):
        emit(Note(f"Preflight cannot {text}"))
    for ref, provider in objects.assumed.items():
        emit(Note(f"Preflight takes it that {provider} provides {ref}."))
    return found


def _each(cluster: Cluster, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    answers = cluster.gather(work, items)
    if items:
        cluster.deadline.check()
    return answers
