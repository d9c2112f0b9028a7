"""Growing a StatefulSet's storage. Its claim templates cannot be changed, and a new one resizes no existing claim."""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from kapplyx.core.errors import Failure
from kapplyx.core.model import Body, Ref
from kapplyx.core.paths import annotation, dig, is_terminating, owner_uids, with_value
from kapplyx.core.text import abridged
from kapplyx.rules import kinds
from kapplyx.rules.fields import managed_fields
from kapplyx.rules.fields.quantities import amount
from kapplyx.rules.unchecked import mappings, number, text

TEMPLATES = ("spec", "volumeClaimTemplates")
_SIZE = ("spec", "resources", "requests", "storage")
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


class CannotResize(Failure):
    """The claims cannot follow their template."""


def templates(body: Body) -> dict[str, Body]:
    """A StatefulSet's claim templates, by name. Any other kind has none."""
    found = mappings(body, *TEMPLATES) if Ref.of(body).group_kind == kinds.STATEFUL_SETS.group_kind else []
    return {text(each, "metadata", "name"): each for each in found}


def resized(body: Body, live: Body) -> dict[str, Body]:
    """The claim templates of `body` that ask for another size than the live ones."""
    old = templates(live)
    return {name: each for name, each in templates(body).items() if name in old and 0 < _size(each) != _size(old[name])}


def shrunk(body: Body, live: Body) -> list[str]:
    """The names of the claim templates that ask for less than the live ones."""
    return [name for name, each in resized(body, live).items() if _size(each) < _size(templates(live)[name])]


def with_templates_of(body: Body, other: Body) -> Body:
    return with_value(body, TEMPLATES, dig(other, *TEMPLATES))


def unshrunk(body: Body, live: Body) -> Body:
    """`body`, with the live size in each claim template that asks for less."""
    smaller, old = shrunk(body, live), templates(live)
    fitted = [
        with_value(one, _SIZE, dig(old[name], *_SIZE)) if name in smaller else one
        for name, one in templates(body).items()
    ]
    return with_value(body, TEMPLATES, fitted)


def grown_claims(body: Body, live: Body, claims: Sequence[Body]) -> Iterator[Body]:
    """Each claim that has to grow, as it is to be written. Raises if one would have to shrink.

    Those of Pods that were scaled away count too, since those Pods may come back.
    """
    for name, template in resized(body, live).items():
        wanted = dig(template, *_SIZE)
        for claim, _ in _numbered(claims, f"{name}-{live['metadata']['name']}"):
            if _size(claim) < _size(template):
                yield with_value(claim, _SIZE, wanted)
            elif _size(claim) > _size(template) and name in shrunk(body, live):
                raise CannotResize(
                    f"its claim template {name} asks for {wanted}, but {Ref.of(claim)} has {dig(claim, *_SIZE)} and "
                    "cannot shrink; keep that size, or copy the data to a StatefulSet with another name"
                )


def lagging_claims(body: Body, claims: Sequence[Body]) -> Iterator[Body]:
    """Each claim that was made from an earlier, smaller template, as it is to be written.

    One that somebody made in the controller's place has the size that they chose.
    """
    for name, template in templates(body).items():
        for claim, _ in _numbered(claims, f"{name}-{body['metadata']['name']}"):
            makers = managed_fields.writers(claim, ("spec", "accessModes"))
            if _size(claim) < _size(template) and makers == {managed_fields.CONTROL_PLANE}:
                yield with_value(claim, _SIZE, dig(template, *_SIZE))


def sizes(claims: Sequence[Body]) -> str:
    return abridged([f"{each['metadata']['name']} to {dig(each, *_SIZE)}" for each in claims], 3)


def summary(claims: Sequence[Body], *, keeps_pods: bool) -> tuple[str, ...]:
    """What a run does besides writing the StatefulSet."""
    said = [f"its claims grow: {sizes(claims)}"] * bool(claims) + ["its Pods are not deleted with it"] * keeps_pods
    return ("; ".join(said),) if said else ()


def as_orphans_show(body: Body, found: Sequence[Body]) -> Body | None:
    """The StatefulSet with the replicas and the last restart of the Pods that a namesake has left. None if none."""
    orphans = [(pod, ordinal) for pod, ordinal in _numbered(found, body["metadata"]["name"]) if not owner_uids(pod)]
    if not orphans:
        return None
    last, ordinal = max(orphans, key=lambda each: each[1])  # the first to get a new template
    path = ("spec", "template", "metadata", "annotations", _RESTARTED_AT)
    if not dig(body, *path) and (restarted := annotation(last, _RESTARTED_AT)):
        body = with_value(body, path, restarted)
    return with_value(
        body, ("spec", "replicas"), max(ordinal + 1 - (number(body, "spec", "ordinals", "start") or 0), 1)
    )


def taken_over(live: Body, pods: Sequence[Body], claims: Sequence[Body]) -> list[Ref]:
    """The Pods and claims that are older than a StatefulSet, and would be deleted with it."""
    name, born = live["metadata"]["name"], live["metadata"]["creationTimestamp"]
    found = [pod for pod, _ in _numbered(pods, name) if owner_uids(pod) <= {live["metadata"]["uid"]}]
    for template in templates(live) if kinds.of(live).deletes_claims(live) else ():
        found += [claim for claim, _ in _numbered(claims, f"{template}-{name}")]
    return [Ref.of(each) for each in found if each["metadata"]["creationTimestamp"] < born]


def _numbered(objects: Iterable[Body], prefix: str) -> Iterator[tuple[Body, int]]:
    for each in objects:
        if not is_terminating(each) and (
            found := re.fullmatch(f"{re.escape(prefix)}-([0-9]+)", each["metadata"]["name"])
        ):
            yield each, int(found[1])


def _size(claim: Body) -> Decimal:
    return amount(str(dig(claim, *_SIZE))) or Decimal(0)
