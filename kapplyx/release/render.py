"""The input of a run with `--chart`. A render reads the cluster, so each try of the run makes its own."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from kapplyx.cluster import discovery
from kapplyx.core.errors import ApiError, InputError, Problem, Source
from kapplyx.core.events import Emit, Warn, ignore
from kapplyx.core.model import Body, Manifest, Ref, Resource, Target
from kapplyx.core.options import LONGEST_NOTE, Mode, Options
from kapplyx.core.paths import annotation, dig
from kapplyx.core.plan import Plan
from kapplyx.core.pool import Background, gather
from kapplyx.manifests.helm import TEMPLATE_ANNOTATION, Helm, LookupForbidden, Release, as_without_post_renderer
from kapplyx.manifests.loading import load_sources
from kapplyx.manifests.sources import Input
from kapplyx.release.plan import build_plan, look_up_kinds
from kapplyx.release.sets import helm_releases
from kapplyx.release.sets.session import Session, SetSession
from kapplyx.rules.fields import known_at_apply, unread
from kapplyx.rules.fields.normalize import fold_string_data
from kapplyx.rules.formats.record import is_installed
from kapplyx.rules.kinds import SECRET, SECRETS
from kapplyx.rules.ordering import hooks
from kapplyx.rules.owners import HelmRelease

_NO_LOOKUPS = (
    "the chart is rendered without lookups, because you may not make them. "
    "What it would look up, such as a password, may show as a change"
)


class ChartInput:
    def __init__(self, helm: Helm, given: Input, *, has_own_note: bool, is_review: bool) -> None:
        """A review renders twice, to see what is known only at apply."""
        self._renders = 2 if is_review else 1
        self._helm = helm
        self._given = given._replace(files=(), kustomize=None, allow_empty=True)
        self._may_be_empty = given.allow_empty
        self._has_own_note = has_own_note
        self._values = helm.values() if is_review else ()

    def plan(self, session: Session, files: Sequence[Manifest], options: Options, emit: Emit) -> Plan:
        """Render the chart, and plan it together with the objects of `-f` and `-k`."""
        assert isinstance(session, SetSession)
        cluster = session.cluster
        about = (
            session.background.start(self._helm.describe)
            if options.mode == Mode.WRITE and not self._has_own_note
            else None
        )
        (release, resources), has_lookups = _ask_the_cluster(session), True
        try:
            rendered = self._render(session, release, emit, lookups=True)
            # A chart may generate its passwords on any install, though a failed run or an ended set has left some.
            if not release.is_upgrade and (lost := _overwritten_values(session, rendered)):
                again = self._render(session, release._replace(is_upgrade=True), emit, lookups=True)
                if _overwritten_values(session, again) < lost:
                    rendered, release = again, release._replace(is_upgrade=True)
        except LookupForbidden:
            if options.mode != Mode.LOCAL_PREVIEW:  # without its lookups, a chart replaces its passwords
                raise
            emit(Warn(_NO_LOOKUPS))
            rendered, has_lookups = self._render_without_lookups(session, release, emit), False
        manifests = [*files, *rendered]
        if not (manifests or self._may_be_empty):
            raise InputError(
                f"no object matches the selector {self._given.selector}; pass --allow-empty if that is intended"
            )
        if about:
            options = replace(
                options, note=", ".join(filter(None, (about.result(), options.note)))[:LONGEST_NOTE] or None
            )
        options = replace(options, chart_values=self._values, passwords=self._helm.passwords)
        plan = build_plan(cluster, manifests, options, emit, look_up_kinds(cluster, manifests, resources))

        def twice() -> Sequence[Manifest]:
            if self._renders > 1:
                return rendered
            return known_at_apply.marked(rendered, self._render(session, release, ignore, lookups=True))

        return replace(plan, rendered_twice=twice) if has_lookups else replace(plan, lacks_lookups=True)

    def _render_without_lookups(self, session: Session, release: Release, emit: Emit) -> list[Manifest]:
        """Many charts refuse an upgrade in which they do not find their password. Those are rendered as an install."""
        try:
            rendered = self._render(session, release, emit, lookups=False)
        except InputError:
            if not release.is_upgrade:
                raise
            rendered = self._render(session, release._replace(is_upgrade=False), emit, lookups=False)
        return [unread.with_checksums_unknown(each) for each in rendered]

    def _render(self, session: Session, release: Release, emit: Emit, *, lookups: bool) -> list[Manifest]:
        cluster = session.cluster
        first, *again = gather(
            lambda _: self._helm.render(cluster, release, lookups=lookups), range(self._renders), 2, cluster.deadline
        )
        renders = [self._load(text, emit) for text in dict.fromkeys((first, *again))]
        if any(annotation(each.body, TEMPLATE_ANNOTATION) for each in renders[0]):
            plain: dict[Ref, Body] = {}
            with suppress(InputError):
                plain = {
                    each.ref: each.body
                    for each in self._load(
                        self._helm.render(cluster, release._replace(is_upgrade=False), lookups=False), ignore
                    )
                }
            renders = [[as_without_post_renderer(each, plain.get(each.ref)) for each in render] for render in renders]
        return known_at_apply.marked(*renders) if renders[1:] else renders[0]

    def _load(self, text: bytes, emit: Emit) -> list[Manifest]:
        chart = self._helm.chart
        manifests, occupied, _ = load_sources(self._given, lambda each: emit(Warn(str(each))), [(chart.source, text)])
        if not (occupied or self._may_be_empty):
            raise InputError(
                [Problem("it renders no object; pass --allow-empty if that is intended", Source(chart.source))]
            )
        if "--no-hooks" in chart.arguments:
            manifests = [each for each in manifests if annotation(each.body, hooks.HELM) is None]
        if "--skip-tests" in chart.arguments:
            manifests = [each for each in manifests if not hooks.is_test(each.body)]
        return manifests


def _overwritten_values(session: Session, manifests: Sequence[Manifest]) -> int:
    """How many values of live Secrets differ from those of the manifests."""

    def count(secret: Manifest) -> int:
        with suppress(ApiError):
            live = cluster.get(Target(SECRETS, secret.ref.namespace or cluster.namespace, secret.ref.name))
            values = fold_string_data(secret.body).get("data") or {}
            return sum(dig(live, "data", key) not in (None, value) for key, value in values.items())
        return 0

    cluster, secrets = session.cluster, [each for each in manifests if each.ref.group_kind == SECRET]
    return sum(cluster.gather(count, secrets))


def _ask_the_cluster(session: SetSession) -> tuple[Release, list[Resource]]:
    """Helm 3 does not ask for the capabilities itself."""
    cluster, name = session.cluster, HelmRelease(session.set.name, session.set.home.name)
    version = Background(lambda: discovery.server_version(cluster))
    is_upgrade = Background(lambda: is_installed(session.record) or helm_releases.is_deployed(cluster, name))
    resources = discovery.catalog(cluster).resources
    kinds: dict[str, list[str]] = {}
    for each in resources:
        kinds.setdefault(each.api_version, [each.api_version]).append(f"{each.api_version}/{each.kind}")
    return Release(*name, is_upgrade.result(), version.result(), [",".join(each) for each in kinds.values()]), resources
