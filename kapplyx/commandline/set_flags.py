"""Turn the flags that say what one set deploys, and how, into the input of `apply` or `diff`."""

import os
from dataclasses import replace
from typing import NamedTuple

from kapplyx.commandline.flags import (
    ApplyFlags,
    ChartFlags,
    CheckFlags,
    Common,
    Files,
    Labels,
    RolloutFlags,
    VerdictFlags,
)
from kapplyx.core.options import Mode, Options, Preflight
from kapplyx.manifests.incomplete import with_incomplete_input
from kapplyx.manifests.loading import load_sources
from kapplyx.manifests.sources import Input
from kapplyx.release.set_input import SetInput


class SetFlags(NamedTuple):
    """They come from the command line, or from a project file. A diff has no use for the last two groups."""

    files: Files
    labels: Labels
    charts: ChartFlags
    writing: ApplyFlags
    checks: CheckFlags
    rollout: RolloutFlags
    verdict: VerdictFlags

    @property
    def has_input(self) -> bool:
        return bool(self.files.filename or self.files.kustomize or self.charts.chart)

    def for_apply(self, common: Common, *, details: bool, plan: str | None, in_sandbox: bool) -> SetInput:
        given = self._input(common, ("--plan", plan))
        rollout = replace(self.rollout, wait=self.rollout.wait or self.verdict.test)
        is_checked = rollout.dry_run or rollout.atomic or in_sandbox
        commit = os.environ.get("GITHUB_SHA") or os.environ.get("CI_COMMIT_SHA")
        options = self.writing.options(
            common,
            given,
            simulated=in_sandbox,
            preflight=self.checks.preflight or (Preflight.WARN if is_checked else Preflight.OFF),
            rerun=self.checks.rerun,
            details=details,
            **vars(self.verdict),
            **rollout.values(default_note=commit),
        )
        return self._load(common, given, options, is_review=bool(plan))

    def for_diff(self, common: Common, *, mode: Mode, allow_unread: bool) -> SetInput:
        given = self._input(common)
        options = self.writing.options(
            common,
            given,
            mode=mode,
            allow_unread=allow_unread,
            preflight=self.checks.preflight or Preflight.WARN,
            rerun=self.checks.rerun,
            details=True,
        )
        return self._load(common, given, options, is_review=True)

    def _input(self, common: Common, *beside: tuple[str, str | None]) -> Input:
        named = [*self.charts.files(), *beside]
        return self.files.input(common, self.labels, with_chart=bool(self.charts.chart), beside=named)

    def _load(self, common: Common, given: Input, options: Options, *, is_review: bool) -> SetInput:
        """Read the files, of which a chart needs none, and tell the options what pruning has to know of them."""
        chart = self.charts.input(given, options, is_review=is_review, has_own_note=bool(self.rollout.note))
        files = given._replace(allow_empty=True) if chart else given
        loaded = load_sources(files, lambda problem: common.terminal.warn(str(problem)))
        return SetInput(loaded.manifests, with_incomplete_input(options, given, loaded), chart)
