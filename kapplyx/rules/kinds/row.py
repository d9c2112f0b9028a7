"""`Kind` is one row of the table of kinds: the facts that can differ from one Kubernetes kind to another."""

from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from kapplyx.core.model import Body, GroupKind, Path
from kapplyx.core.paths import Pattern, patterns
from kapplyx.rules.kinds import defaults
from kapplyx.rules.readiness import status
from kapplyx.rules.readiness.status import Readiness


class Stage(IntEnum):
    """The order in which kinds are written."""

    DEFINITIONS = 1
    """Other objects cannot exist without these."""
    POLICIES = 2
    """Admission consults these when the objects of later stages are created."""
    CONFIGURATION = 3
    """Pods read these as they start."""
    WORKLOADS = 4
    WEBHOOKS = 5
    """These route requests to workloads that may not be running yet, and would block the rest of the run."""


class Fields:
    """Field paths, some of which count only in certain objects."""

    def __init__(self, *parts: tuple[tuple[Pattern, ...], Callable[[Body], object]]) -> None:
        self._parts = parts

    def of(self, body: Body) -> tuple[Pattern, ...]:
        return tuple(path for paths, applies in self._parts if applies(body) for path in paths)

    def __add__(self, other: "Fields") -> "Fields":
        return Fields(*self._parts, *other._parts)


def fields(*paths: str, when: Callable[[Body], object] = lambda _: True) -> Fields:
    return Fields((patterns(*paths), when))


class Enforcer(NamedTuple):
    """A controller that appends expressions to a label selector, and puts them back if they are removed."""

    manager: str
    selector: str
    """The key under which the selector is."""
    appends: Callable[[Any], bool]
    """Whether an expression is one of those."""


class Kind(NamedTuple):
    """The facts about one kind. The defaults describe a namespaced kind with no special fields."""

    # Where it lives, and when it is written.
    cluster_scoped: bool = False
    stage: Stage = Stage.WORKLOADS
    references: Callable[[Body], Iterator[tuple[GroupKind, Any, Any]]] = lambda _: iter(())
    """The kind, namespace and name of each object that it needs, apart from what its Pods need."""
    pod_template: tuple[str, ...] | None = None
    """The path of the mapping that holds a Pod's `metadata` and `spec`."""
    pods_through: GroupKind | None = None
    """The kind that its controller creates, if not Pods directly."""
    updates_pods: bool = True
    """Whether a new template replaces its Pods."""

    # What is not sent.
    placeholders: Fields = Fields()
    """A blank here stands for what a controller fills in."""
    computed: Fields = Fields()
    """A controller overwrites these, whatever the manifest says."""
    export_residue: Fields = Fields()
    """In the output of `kubectl get`, these are true only of the cluster that it came from."""

    # What a replace keeps where the manifest is silent.
    always_kept: Fields = Fields()
    """These fields are kept whoever wrote them."""
    vital: Fields = Fields()
    """The object cannot work without these fields, so `--exact` keeps them as a normal replace would."""
    inherits_labels: Callable[[Body], object] = lambda _: False
    """Whether the server gives it the labels of its Pod template, if it has none."""
    shared_lists: Mapping[Path, tuple[str, ...]] = {}
    """Lists that deployers and controllers both add to, with the keys of their items. The server tracks none."""
    enforcer: Enforcer | None = None
    filled_by_admission: frozenset[str] = frozenset()
    """Keys that its creator owns as empty structs, which admission then fills."""
    sticky: Callable[[Body, Body], str | None] = lambda manifest, live: None
    """A live value that the manifest drops, and that the server puts back into every update."""

    # What the server does with a write, for a preview that cannot ask it.
    completion: defaults.Completion = lambda body, live: None
    """What the server fills in beyond the defaults of the object's structs."""
    immutable: Fields = Fields()
    """The server refuses a change to these fields. Their conditions are tested on the live object."""

    # Deleting it.
    holds_data: bool = False
    """Deleting it deletes data or other objects too."""
    deletes_claims: Callable[[Body], str | None] = lambda _: None
    """The setting by which deleting this one deletes PersistentVolumeClaims, if it has that setting."""
    scaling_deletes_claims: Callable[[Body], object] = lambda _: False
    """Whether scaling this one down deletes PersistentVolumeClaims."""
    scratch_claims: bool = False
    """The claims that it owns are meant to last no longer than it does."""
    allocated: Fields = Fields()
    """Values that only one object can hold at a time."""
    in_every_namespace: str | None = None
    """The name of the object of this kind that the control plane puts into each namespace."""
    from_openshift: Callable[[Body], object] = lambda _: False
    """Whether its metadata shows it to be one that OpenShift puts into each namespace, or generates for an account."""
    deleted_with: GroupKind | None = None
    """The object is deleted with the one of this kind that has its name, though it has no ownerReference."""
    spared_while_running: bool = False
    """With `--keep-incarnations`, an old one is not pruned while it is still running."""

    # The rest.
    readiness: Callable[[Body], Readiness] = status.by_conditions
    runs_to_completion: bool = False
    secret: bool = False
    """Its `data` and `stringData` are one map, whose values are never printed."""
    incidental: bool = False
    """Nobody deploys it. `list` leaves it out unless asked, and it does not keep a Namespace alive."""
    longest_name: int = 63
    not_an_object: str | None = None
    """What to tell a user whose input holds it."""
