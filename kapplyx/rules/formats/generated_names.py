"""Names for `generateName` objects. They follow from content, so a retried create cannot make a duplicate.

A name is printed, and so follows from no Secret's value: whoever saw it could test a guess. Whether such a value has
changed is told from the live object.
"""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kapplyx.core.model import CONTENT, DIGEST, INCARNATION, PART_OF, Body, Ref
from kapplyx.core.paths import Pattern, annotation, covers, dig, label, without
from kapplyx.rules import kinds
from kapplyx.rules.masking.redact import MASK, Masker, masked

# Not content: where the object is, and what we add to it.
_OURS = (
    ("metadata", "name"),
    ("metadata", "namespace"),
    ("metadata", "annotations", DIGEST),
    ("metadata", "annotations", INCARNATION),
    ("metadata", "annotations", CONTENT),
    ("metadata", "labels", PART_OF),
)


class Incarnation(NamedTuple):
    """They sort oldest first: by number, then by name."""

    number: int
    name: str
    set_id: str | None = None

    def has_content(self, content: str) -> bool:
        return self.name.rpartition("-")[0].endswith(content)


def content_hash(body: Body) -> str:
    for path in _OURS:
        body = without(body, path)
    return hashlib.sha256(json.dumps(body, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:10]


def without_secrets(body: Body, masker: Masker) -> Body:
    """What a name follows from. `masker` is that of the whole input."""
    if not kinds.of(body).secret:
        return masker.in_fields(body) if masker.quoted_in(body) else body
    data = body.get("data")
    return masked(body) | ({"data": {key: value and MASK for key, value in data.items()}} if data else {})


def same_content(body: Body, ignored: Sequence[Pattern] = ()) -> Callable[[Incarnation, Body], bool]:
    """A test of whether a live incarnation was made from this manifest. Of a Secret it needs the whole object."""
    content = content_hash(body)
    unvalued = content_hash(without_secrets(body, Masker())) if kinds.of(body).secret else None

    def has_value(live: Body, key: str, value: str | None) -> bool:
        if not value or any(covers(each, ("data", key)) for each in ignored):
            return True
        return _bytes(dig(live, "data", key) or "") == _bytes(value)

    def test(incarnation: Incarnation, live: Body) -> bool:
        if unvalued and incarnation.has_content(unvalued):
            return all(has_value(live, *each) for each in (body.get("data") or {}).items())
        recorded = annotation(live, CONTENT)
        return recorded == content if recorded else incarnation.has_content(content)

    return test


def _bytes(encoded: str) -> bytes | str:
    """The server takes base64 in several lines, and returns it in one."""
    try:
        return base64.b64decode(encoded)
    except ValueError:
        return encoded


def incarnation_name(body: Body, number: int) -> str:
    suffix = f"{content_hash(body)}-{number}"
    return f"{body['metadata']['generateName'][: kinds.of(body).longest_name - len(suffix)]}{suffix}"


def incarnation_of(live: Body, prefix: str) -> Incarnation | None:
    """None unless we named it, with this prefix."""
    number = annotation(live, INCARNATION) or ""
    if live["metadata"].get("generateName") != prefix or not re.fullmatch("[0-9]{1,9}", number):
        return None
    return Incarnation(int(number), live["metadata"]["name"], label(live, PART_OF))


def lineage_of(live: Body) -> Ref:
    """The object's `Ref`, with its prefix for a name if we generated that."""
    prefix = annotation(live, INCARNATION) and live["metadata"].get("generateName")
    return Ref.of(live)._replace(name=prefix) if prefix else Ref.of(live)


def choose(
    body: Body,
    existing: Sequence[Incarnation],
    set_id: str | None,
    *,
    rerun: bool = False,
    is_same: Callable[[Incarnation], bool] | None = None,
) -> Incarnation:
    """The incarnation that stands for this manifest: the newest if it has this content, or else the next.

    A set counts its own and those of no set. Without a set, all count. `is_same` tells which have this content,
    where their names do not.
    """
    content = content_hash(body)
    ours = [each for each in existing if set_id is None or each.set_id in (None, set_id)]
    sequences = [ours, *([each for each in existing if each.set_id == other] for other in _other_sets(existing, ours))]
    for newest in (_newest(sequence) for sequence in sequences if sequence and not rerun):
        if is_same(newest) if is_same else newest.has_content(content):
            if set_id in (None, newest.set_id):
                return newest
            # Adopted, it has to come after everything that the set already has.
            return newest._replace(number=max(newest.number, _next(each for each in ours if each != newest)))
    number, taken = _next(ours), {each.name for each in existing}
    while incarnation_name(body, number) in taken:
        number += 1
    return Incarnation(number, incarnation_name(body, number), set_id)


def expired(existing: Sequence[Incarnation], current: Incarnation, set_id: str | None, keep: int) -> list[Incarnation]:
    """All but the newest `keep`, which include `current`, oldest first. Other sets' are not ours to delete."""
    owners = (None, set_id or current.set_id)
    older = sorted((each for each in existing if each.name != current.name and each.set_id in owners), key=_age)
    return older[: max(0, len(older) - keep + 1)]


def _age(incarnation: Incarnation) -> tuple[int, str]:
    return incarnation.number, incarnation.name


def _newest(sequence: Iterable[Incarnation]) -> Incarnation:
    return max(sequence, key=_age)


def _next(sequence: Iterable[Incarnation]) -> int:
    return max((each.number for each in sequence), default=0) + 1


def _other_sets(existing: Sequence[Incarnation], ours: Sequence[Incarnation]) -> list[str]:
    return sorted({each.set_id for each in existing if each.set_id and each not in ours})
