"""The values of a chart's last run. They are reused if that is asked for, and never give way to defaults unasked."""

from kapplyx.core.errors import InputError
from kapplyx.core.options import Mode, ReadAhead
from kapplyx.core.plan import Plan
from kapplyx.manifests.chart import Chart
from kapplyx.manifests.reused_values import beneath
from kapplyx.manifests.sources import SOURCE_PREFIX
from kapplyx.release.reads.read_ahead import read_ahead
from kapplyx.release.sets.history import History
from kapplyx.release.sets.session import SetSession
from kapplyx.rules.formats.record import is_installed, unstored_values
from kapplyx.rules.formats.revisions import Revision, Status
from kapplyx.rules.ordering import hooks
from kapplyx.rules.owners import helm_release

_NONE_TO_REUSE = "the set's history has no values to reuse; pass all of them once, without --reuse-values"


def with_stored_values(chart: Chart, history: History) -> Chart:
    """The chart with the values of its last successful run beneath the given ones, if that is asked for."""
    if _starts_anew(chart):
        return chart
    had_values, last = unstored_values(history.record), None  # None: nothing tells
    if had_values is None and (last := _last_of_a_chart(history)):
        had_values = last.has_values
    elif had_values is None and not is_installed(history.record):
        had_values = False
    if had_values and not chart.reuse_values:
        run = f"revision {last.revision}" if last else "the last run, which kept no history,"
        reuse = "--reuse-values to take that revision's, or " if last else ""
        raise InputError(
            f"{run} was given values, and this run has none; pass them, or {reuse}"
            "--reset-values for the chart's defaults"
        )
    if not chart.reuse_values or had_values is False:
        return chart
    if not (last and had_values and (stored := history.input_of(last).chart)):
        raise InputError(_NONE_TO_REUSE)
    return chart._replace(values=beneath(stored, chart.values))


def refuse_unknown_values(chart: Chart, session: SetSession, plan: Plan) -> None:
    """For an upgrade of objects that the set has never deployed, and whose values are therefore not known."""
    if plan.event != hooks.UPGRADE or session.history.lasting or is_installed(session.record) or _starts_anew(chart):
        return
    steps = [step for step in plan.steps if not step.policy.is_from_crds]
    live = read_ahead(session.cluster, steps, ReadAhead.ALWAYS, Mode.WRITE).found
    if release := next(filter(None, map(helm_release, live.values())), None):
        raise InputError(
            f"the values of {release} are not known: it has another name than the set, or no deployed revision that "
            "you may read. Pass all values without --reuse-values, or --reset-values for the chart's defaults"
        )
    if chart.reuse_values:
        raise InputError(_NONE_TO_REUSE)


def _starts_anew(chart: Chart) -> bool:
    """Whether the run says that earlier values do not matter, by `--reset-values` or by giving only its own."""
    return chart.reuse_values is False or bool(chart.values and not chart.reuse_values)


def _last_of_a_chart(history: History) -> Revision | None:
    """A run that had only files says nothing of the values. Before format 4, only the input tells which it was."""

    def may_be_of_a_chart(revision: Revision) -> bool:
        if revision.has_values is not None or not (stored := history.input_if_readable(revision)):
            return True
        return any(each.source and each.source.file.startswith(SOURCE_PREFIX) for each in stored.manifests)

    candidates = [each for each in history.readable if each.status == Status.SUCCEEDED] or history.lasting
    if all(each.has_values is None for each in candidates):
        return candidates[-1] if candidates else None
    return next(filter(may_be_of_a_chart, reversed(candidates)))
