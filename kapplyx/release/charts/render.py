"""Render a chart into a plan. A render reads the cluster, so each try of a run checks that it still holds."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from kapplyx.cluster import discovery
from kapplyx.cluster.lookups import Lookups
from kapplyx.core.errors import InputError, Problem, Source
from kapplyx.core.events import Emit, Event, Warn, ignore
from kapplyx.core.model import Manifest, Ref, Resource
from kapplyx.core.options import LONGEST_NOTE, Mode, Options
from kapplyx.core.paths import annotation
from kapplyx.core.plan import ChartRelease, Plan
from kapplyx.core.pool import Background, gather
from kapplyx.manifests import chart_files
from kapplyx.manifests.helm import Fetched, Helm, Release, Render
from kapplyx.manifests.loading import load_sources
from kapplyx.manifests.reused_values import integers_given
from kapplyx.manifests.sources import SOURCE_PREFIX, Input
from kapplyx.release.plan import build_plan, look_up_kinds
from kapplyx.release.sets.session import SetSession
from kapplyx.rules import kinds
from kapplyx.rules.fields import known_at_apply, unread
from kapplyx.rules.masking.redact import Masker
from kapplyx.rules.ordering import hooks
from kapplyx.rules.unchecked import mappings, text

_NO_LOOKUPS = (
    "the chart is rendered without lookups that you may not make. "
    "What it would look up, such as a password, may show as a change"
)


class Renderer:
    """The renders of one try of a run. They share the chart's CRDs, the server's kinds, and the answers to lookups."""

    def __init__(
        self,
        session: SetSession,
        helm: Helm,
        fetched: Fetched,
        given: Input,
        options: Options,
        *,
        is_review: bool,
        earlier: "Renderer | None",
    ) -> None:
        """The renders of an `earlier` try are used again, if all that they have read of the cluster is as it was."""
        cluster = self._cluster = session.cluster
        self._name = session.set.name, session.set.home.name
        self._helm, self._fetched, self._options, self._is_review = helm, fetched, options, is_review
        self._given = given._replace(files=(), kustomize=None, allow_empty=True)
        self._may_be_empty = given.allow_empty
        self._served = session.background.start(
            lambda until: session.known_kinds or discovery.catalog(cluster.within(until)).resources
        )
        earlier = earlier if earlier and earlier._helm.chart == helm.chart and earlier._made else None
        # Helm lists them before any render starts. A render that has the last free core may wait for them.
        files = [] if earlier else helm.crds(fetched, cluster.deadline)
        self._crds: Background[list[Manifest]] = (
            earlier._crds if earlier else Background(lambda: self._load_crds(files))
        )
        # Without its lookups a chart replaces its passwords, so only a run that cannot write may do without them.
        self.lookups = Lookups(cluster, self._kinds, forbidden_is_absent=options.mode == Mode.LOCAL_PREVIEW)
        self._made: dict[tuple[Release, int], Render] = {}
        if earlier and self.lookups.agrees_with(earlier.lookups) and self._capabilities() == earlier._capabilities():
            self._made = earlier._made
        self.said: list[Event] = []
        """The warnings about the latest plan."""

    @property
    def uses_revision(self) -> bool:
        values = (
            b"".join([each.text.encode(errors="replace"), *each.files.values()]) for each in self._helm.chart.values
        )
        return chart_files.uses_revision({**self._fetched.files, "given values": b"".join(values)})

    def plan(self, files: Sequence[Manifest], event: str, revision: int, has_own_note: bool) -> Plan:
        self.said, options, chart = [], self._options, self._helm.chart
        release = Release(*self._name, event == hooks.UPGRADE, revision)
        render, *again = self._renders(release, range(1 + self._is_review))
        rendered = self._load(render.text, self.said.append)

        @cache
        def twice() -> list[Manifest]:
            (second,) = again or self._renders(release, [1])
            return (
                rendered
                if second.text == render.text
                else known_at_apply.marked(rendered, self._load(second.text, ignore))
            )

        manifests = twice() if again else rendered
        if lacks_lookups := self.lookups.was_forbidden:
            self.said.append(Warn(_NO_LOOKUPS))
            manifests = [unread.with_checksums_unknown(each) for each in manifests]
        manifests = [*files, *manifests]
        taken = {each.ref._replace(namespace="") for each in manifests if not hooks.hook_of(each.body)}
        manifests[:0] = [each for each in self._crds.result() if each.ref._replace(namespace="") not in taken]
        selector = self._given.selector
        if not (self._may_be_empty or (manifests if selector else rendered or self._crds.result())):
            reason = f"no object matches the selector {selector}" if selector else "it renders no object"
            raise InputError([Problem(f"{reason}; pass --allow-empty if that is intended", Source(chart.source))])
        note = options.note if has_own_note else ", ".join(filter(None, (render.name_and_version, options.note)))
        options = replace(
            options,
            note=note and note[:LONGEST_NOTE],
            passwords=(*self._helm.passwords, *self._looked_up_passwords(manifests, render.notes)),
            chart_values=self._given_values() if self._is_review else (),
            chart_content=self._content(render) if self._is_review else (),
        )
        served = look_up_kinds(self._cluster, manifests, self._served.result())
        return replace(
            build_plan(self._cluster, manifests, options, self.said.append, served),
            event=event,
            chart=ChartRelease(render.values, integers_given(render.values, chart.values), render.notes, revision),
            rendered_twice=None if lacks_lookups else twice,
            lacks_lookups=lacks_lookups,
        )

    def _looked_up_passwords(self, manifests: Sequence[Manifest], notes: str) -> list[str]:
        """The values of other owners' Secrets that the chart has copied into its notes, or into what is no Secret."""
        own = {each.ref.name for each in manifests if kinds.of(each.body).secret}
        secrets = (each for each in self.lookups.found_of(kinds.SECRETS) if each["metadata"]["name"] not in own)
        others = [each for each in manifests if not kinds.of(each.body).secret]
        masker = Masker.of(others, (), secrets)
        bodies = [*(each.body for each in others), {"notes": notes}]
        return list(dict.fromkeys(quoted for body in bodies for quoted in masker.quoted_in(body)))

    def _renders(self, release: Release, numbers: Sequence[int]) -> list[Render]:
        """The first or the second render of a release, or both. They differ if the chart makes random values."""
        deadline = self._cluster.deadline

        def render(number: int) -> None:
            self._made[release, number] = self._helm.render(self._fetched, release, kubeconfig, deadline)

        try:
            if missing := [number for number in numbers if (release, number) not in self._made]:
                with self.lookups.served() as kubeconfig:
                    gather(render, missing, 2, deadline)
            return [self._made[release, number] for number in numbers]
        except InputError:
            self._served.result()
            self._crds.result()
            if self.lookups.fault:
                raise self.lookups.fault from None
            if not (release.is_upgrade and self.lookups.was_forbidden and self._options.mode == Mode.LOCAL_PREVIEW):
                raise
        # Many charts refuse an upgrade in which they do not find their password.
        return self._renders(release._replace(is_upgrade=False), numbers)

    def _capabilities(self) -> set[tuple[str, str]]:
        return {(each.api_version, each.kind) for each in self._kinds()}

    def _kinds(self) -> Sequence[Resource]:
        served = self._served.result()
        return discovery.with_defined(
            served, (each.body for each in self._crds.result() if each.ref.group_kind == kinds.CRD)
        )

    def _load_crds(self, files: Sequence[tuple[str, bytes]]) -> list[Manifest]:
        """Of two copies the first counts."""
        found: dict[Ref, Manifest] = {}
        for name, content in files:
            for each in load_sources(self._given, lambda _: None, [(f"{SOURCE_PREFIX}{name}>", content)]).manifests:
                found.setdefault(each.ref, replace(each, template=name))
        return list(found.values())

    def _load(self, render: bytes, emit: Emit) -> list[Manifest]:
        chart = self._helm.chart
        manifests = load_sources(self._given, lambda each: emit(Warn(str(each))), [(chart.source, render)]).manifests
        if "--no-hooks" in chart.arguments:
            manifests = [each for each in manifests if annotation(each.body, hooks.HELM) is None]
        if "--skip-tests" in chart.arguments:
            manifests = [each for each in manifests if not hooks.is_test(each.body)]
        return manifests

    @property
    def inputs(self) -> list[str]:
        """Texts that change whenever the chart's templates or its given values do, whether or not it renders."""
        files = (content.hex() for each in self._helm.chart.values for content in each.files.values())
        return [*self._digests(), *self._given_values(), *files]

    def _digests(self) -> list[str]:
        return [f"{path} {hashlib.sha256(content).hexdigest()}" for path, content in self._fetched.files.items()]

    def _given_values(self) -> tuple[str, ...]:
        """The values that the user gives, with the content of each values file in place of its name."""
        given: list[str] = []
        for flag, flag_text, files in self._helm.chart.values:
            given += (
                [each.hex() for each in files.values()] if flag == "--values" and files else [f"{flag}={flag_text}"]
            )
        return tuple(given)

    def _content(self, render: Render) -> tuple[str, ...]:
        """All that a template can read. A file beside `Chart.yaml` may be a plan, and counts only if it is named."""
        files = self._fetched.files
        named = (
            each
            for each in mappings(render.chart, "files")
            if "/" in text(each, "name") or any(text(each, "name").encode() in content for content in files.values())
        )
        others = (f"{text(each, 'name')} {text(each, 'data')}" for each in named)
        return (*self._digests(), *others, json.dumps(render.values, sort_keys=True))
