"""Find the workloads whose Pods could not start, from the outcomes of a dry run. Nothing is written."""

from collections.abc import Iterator, Set

from kapplyx.core.errors import Failure
from kapplyx.core.events import Warn
from kapplyx.core.model import Action, Ref
from kapplyx.core.options import Mode, Preflight
from kapplyx.core.outcome import Outcome, Outcomes
from kapplyx.release.run import Run
from kapplyx.rules import kinds


class CannotStart(Failure):
    """The server accepts a workload, but its Pods would not start."""


def check(run: Run, trial: Outcomes, pruned: Set[Ref]) -> Iterator[Outcome]:
    """Warn of workloads whose Pods could not start. With `--preflight fail`, yield a failure where that is certain."""
    if run.options.preflight == Preflight.OFF or not any(each.writes for each in trial):
        return
    from kapplyx.release.preview.pod_checks import check_pods
    from kapplyx.release.preview.pod_context import Finding

    is_strict = run.options.preflight == Preflight.FAIL
    try:
        found = check_pods(run, trial, pruned)
    except Failure as error:  # the deadline, which must not pass for a clean result
        unchecked = [each for each in trial if is_strict and each.ok and each.writes]
        yield from (
            each.failed(CannotStart(str(error)))
            for each in unchecked
            if each.action != Action.PRUNED and kinds.of(each.ref).pod_template is not None
        )
        return
    for target, findings in found.items():
        if causes := [each.cause for each in findings if is_strict and each.certain]:
            yield trial[target].failed(CannotStart(str(Finding("; ".join(causes)))))
        for each in (each for each in findings if not (is_strict and each.certain)):
            run.results.warn(target, str(each))
            if run.options.wait and run.options.mode == Mode.WRITE:  # its results may be minutes away
                run.emit(Warn(f"{target.ref}: {each}"))
