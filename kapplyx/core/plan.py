"""What a run intends: a plan of phases of steps. `release/plan.py` builds one, and `release/apply.py` follows it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

from kapplyx.core.errors import Failure, Source
from kapplyx.core.model import PART_OF, Body, Manifest, Path, Ref, Resource, Target
from kapplyx.core.options import Hooks, Options, Preflight, Validation
from kapplyx.core.paths import Pattern, label


class Policy(NamedTuple):
    """How one object is treated: what the flags, its annotations and its kind's row say together."""

    keep: tuple[Pattern, ...]
    exact: bool
    validate: Validation
    adopt: bool
    recreate: bool
    await_deletion: bool
    honour_pause: bool
    details: bool
    ignore: tuple[Pattern, ...] = ()
    """These are in `keep` too, so that the digest changes when one of them ends."""
    theirs: tuple[tuple[str, ...], ...] = ()
    """Those of `ignore` that `kept.fitted` has added. They must not become ours, or the next run would remove them."""
    is_autoscaled: Callable[["Step", Body], bool] = lambda step, live: False
    rewritten: Sequence[str] = ()
    """The record's hashes of what admission rewrote, if the run takes those values for no difference."""
    set: tuple[str, str] | None = None
    """The name and the namespace of the run's set."""
    left_alone: str | None = None
    """If the object is only to be created when it is missing: the warning that says why it is not replaced."""
    why_not_recreated: Callable[[Body], str | None] = lambda live: None
    """Says why a live object must not be recreated, whatever the flags and its annotations allow."""
    takes_from: frozenset[str] = frozenset()
    """The ids of the sets from which it may move to this one."""
    shares_with: frozenset[str] = frozenset()
    """Those of them that have it too. It stays in such a set for as long as it needs no change."""
    yields_to_owner: bool = False
    """Whether an object of another set or release is skipped, and so does not fail."""
    is_from_crds: bool = False
    """Whether it is from a chart's `crds/`. Such a CRD is written only if it is missing or the set's own."""
    is_editable: bool = True
    """Whether the user can change the manifest and its flags, so that a message may advise that."""


class Hook(NamedTuple):
    annotation: str
    """The one that makes it a hook, with its value."""
    events: frozenset[str] = frozenset()
    """Those that kapplyx runs it for, such as `pre-upgrade`."""
    weight: int = 0
    policies: frozenset[str] = frozenset()
    log_policies: frozenset[str] = frozenset()
    """After which of `hook-succeeded` and `hook-failed` its log is to be shown."""
    error: Failure | None = None
    """Why it cannot be run, as when its kind is not served."""

    @property
    def is_pre(self) -> bool:
        return any(event.startswith("pre-") for event in self.events)


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Step:
    """One object to write: its address, and its manifest as it is sent."""

    target: Target
    body: Body
    source: Source | None
    policy: Policy
    needs: tuple[Ref, ...]
    """The objects that it cannot work without, whether or not they are in the input."""
    prefix: str | None = None
    """Its `generateName`, if we choose the name."""
    incarnations: tuple[Body, ...] = ()
    """The metadata of all live objects with that prefix."""
    expired: tuple[Body, ...] = ()
    """Those of them that `keep_incarnations` has no room for."""
    wave: int | None = None
    """None if the input has no waves."""
    hook: Hook | None = None
    reads: tuple["Step", ...] = ()
    """The ConfigMaps and Secrets whose change restarts its Pods."""
    is_assumed: bool = False
    """Whether it is not in the input: a missing Namespace, or what a Helm release that is taken over leaves behind."""
    previous: Body | None = None
    """Its last manifest in the set's history. That is looked up only if a live mark may have to end."""
    warnings: tuple[str, ...] = ()
    ref: Ref = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "ref", self.target.ref)  # a run asks for it some twenty times

    @property
    def lineage(self) -> Ref:
        """The same for every incarnation."""
        return self.ref._replace(name=self.prefix or self.target.name)


class Unplanned(NamedTuple):
    """A manifest that could not be given an address."""

    target: Target
    source: Source | None
    error: Failure


class Phase(NamedTuple):
    """Steps that may be written at the same time."""

    steps: tuple[Step, ...]
    awaited: bool = False
    """Whether the run then waits until all that it has applied is ready."""


class Wave(NamedTuple):
    """The phases between two waits for readiness."""

    phases: list[Sequence[Step]]
    is_awaited: bool

    @property
    def steps(self) -> list[Step]:
        return [step for phase in self.phases for step in phase]


class DeleteTarget(NamedTuple):
    """One particular object, chosen for deletion."""

    target: Target
    live: Body
    """The state in which it was chosen, or only the metadata of that."""
    source: Source | None = None
    wave: int = 0

    @classmethod
    def of(cls, resource: Resource, live: Body, source: Source | None = None) -> Self:
        return cls(Target.of(resource, live), live, source)

    @property
    def ref(self) -> Ref:
        return self.target.ref

    @property
    def uid(self) -> str:
        return str(self.live["metadata"]["uid"])


Check = Callable[[DeleteTarget], str | None]
"""Says why an object must stay, or returns None."""


class ChartRelease(NamedTuple):
    """What a revision stores of the chart that its input was rendered from."""

    values: Body
    """Those that the user gave, merged."""
    integers: Sequence[Path]
    """Where those have a number that Helm took for an integer, and not for a float."""
    notes: str
    revision: int
    """The chart's `.Release.Revision`."""


class Restores(NamedTuple):
    """The earlier revision that an input comes from."""

    revision: int
    is_partial: bool
    """Whether only some objects come from it."""


@dataclass(frozen=True, repr=False, eq=False)
class Plan:
    """What a run is to make true, before it has looked at the cluster."""

    phases: tuple[Phase, ...]
    options: Options
    unplanned: tuple[Unplanned, ...] = ()
    manifests: Sequence[Manifest] = ()
    """The input, for the history."""
    namespace: str = ""
    """Where the manifests that name none go."""
    lacks_lookups: bool = field(default=False, kw_only=True)
    """Whether its chart was rendered without lookups, as only a read-only diff may be."""
    hooks: tuple[Step, ...] = ()
    """They are in no phase, since only the run can tell which are due."""
    known: Mapping[Ref, Body | None] = field(default_factory=dict)
    """Live objects that need not be read: None for one that is absent."""
    left: tuple[Step, ...] = ()
    """Objects that are wanted, and so never pruned, but that this run does not touch."""
    left_uids: frozenset[str | None] = frozenset()
    kept: frozenset[Ref] = frozenset()
    """Members outside the input that are not pruned either."""
    spares: Sequence[Check] = ()
    """A command's own reasons not to prune a member."""
    is_all_or_nothing: bool = False
    """Whether it writes nothing unless the server accepts its whole change set, whatever the options say."""
    restores: Restores | None = None
    chart: ChartRelease | None = None
    event: str | None = None
    """`install` or `upgrade`, if that was decided before the run, for a render."""
    rendered_twice: Callable[[], Sequence[Manifest]] | None = None
    """Gives the chart's manifests with their `known_at_apply`. That may cost a second render."""

    @cached_property
    def unread_fields(self) -> Mapping[Source, tuple[Pattern, ...]]:
        """Each manifest's fields that may hold what could not be looked up, if `--allow-unread` lets them pass."""
        manifests = self.manifests if self.lacks_lookups and self.options.allow_unread else ()
        return {each.source: each.known_at_apply for each in manifests if each.known_at_apply}

    @property
    def steps(self) -> list[Step]:
        return [step for phase in self.phases for step in phase.steps]

    @property
    def wanted(self) -> list[Step]:
        return [step for step in (*self.steps, *self.left) if not step.is_assumed]

    @property
    def inherited(self) -> list[Step]:
        """What a Helm release leaves behind. It joins the set, and is then pruned like any other member."""
        return [step for step in self.steps if step.is_assumed and label(step.body, PART_OF)]

    @property
    def runnable_hooks(self) -> list[Step]:
        return [step for step in self.hooks if step.hook and step.hook.events and self.options.hooks == Hooks.RUN]

    @property
    def all_or_nothing_by(self) -> str | None:
        """What makes the run one that writes nothing if any of its change set is refused."""
        rules = {
            f"a {self.options.command}": self.is_all_or_nothing,
            "--preflight fail": self.options.preflight == Preflight.FAIL,
            "--atomic": self.options.atomic,
            "a release with hooks": self.runnable_hooks,
        }
        return next((rule for rule, applies in rules.items() if applies), None)

    @property
    def waves(self) -> list[Wave]:
        groups: list[list[Sequence[Step]]] = [[]]
        for phase in self.phases:
            groups[-1] += [phase.steps] if phase.steps else []
            groups += [[]] if phase.awaited else []
        groups = list(filter(None, groups))
        return [Wave(phases, self.options.wait or phases is not groups[-1]) for phases in groups]

    @property
    def pauses(self) -> bool:
        """Whether the run may stand still for minutes, for a hook or for readiness."""
        return bool(self.hooks) or any(phase.awaited for phase in self.phases)

    @property
    def lineages(self) -> set[Ref]:
        return {step.lineage for step in self.wanted}

    def only(self, chosen: Callable[[Step], bool]) -> Self:
        phases = (phase._replace(steps=tuple(filter(chosen, phase.steps))) for phase in self.phases)
        return replace(self, phases=tuple(phases))

    def with_steps(self, change: Callable[[Step], Step]) -> Self:
        return replace(self, phases=tuple(each._replace(steps=tuple(map(change, each.steps))) for each in self.phases))

    def leaving(self, uids: Mapping[Ref, str | None]) -> Self:
        """The same plan, with these objects left alone. Each has its uid, if that is known."""
        left = tuple(step for step in self.steps if step.ref in uids)
        rest = self.only(lambda step: step.ref not in uids)
        return replace(rest, left=(*self.left, *left), left_uids=self.left_uids.union(uids.values()))
