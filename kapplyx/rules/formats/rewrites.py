"""The values that admission has rewritten, as the set's record lists them for a diff that cannot ask the server.

Each is a hash over the object's uid, the path, the manifest's value and the stored one, and counts only while both
are so. Whoever cannot read the object lacks the uid to test a guess with. Secrets are left out all the same.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kapplyx.core.items import identify
from kapplyx.core.model import DIGEST, Action, Body, Path
from kapplyx.core.outcome import Outcome
from kapplyx.core.paths import covers, dig, pattern_of, with_value, without
from kapplyx.core.plan import Step
from kapplyx.rules import kinds
from kapplyx.rules.formats import typed
from kapplyx.rules.formats.revisions import key

_REWRITTEN = ("data", "rewritten")
_LONGEST = 200_000  # bytes; the history may take 700,000 of the record's 1 MiB

Rewrites = dict[str, list[str]]


def listed_in(record: Body | None) -> Rewrites:
    with suppress(ValueError, RecursionError):
        return typed.read(Rewrites, json.loads(dig(record, *_REWRITTEN) or "{}"))
    return {}


def with_outcomes(record: Body, outcomes: Iterable[Outcome]) -> Body:
    listed = listed_in(record)
    for each in (each for each in outcomes if not each.rolled_back):
        if each.action == Action.PRUNED:
            listed.pop(key(each.ref), None)
        elif each.after and each.change and not (each.change.is_unused or each.change.step.hook):
            found = list(_found(each.change.step, each.after))
            if found or listed:
                listed[key(each.ref)] = found
    text = json.dumps({name: hashes for name, hashes in listed.items() if hashes}, separators=(",", ":"))
    return (
        with_value(record, _REWRITTEN, text) if text != "{}" and len(text) <= _LONGEST else without(record, _REWRITTEN)
    )


def relying_on(listed: Rewrites, step: Step) -> Step:
    known = listed.get(key(step.ref)) if listed else None
    return replace(step, policy=step.policy._replace(rewritten=known)) if known else step


def as_ignored(step: Step, live: Body) -> Step:
    """The step, ignoring the fields in which it and the live object differ just as they did after it was applied."""
    if not (known := step.policy.rewritten):
        return step
    paths = (pattern_of(path) for hashed, path in _found(step, live).items() if hashed in known)
    return replace(step, policy=step.policy._replace(ignore=(*step.policy.ignore, *paths)))


def _found(step: Step, stored: Body) -> dict[str, Path]:
    if kinds.of(step.ref).secret:
        return {}
    return {
        hashlib.sha256(
            json.dumps([dig(stored, "metadata", "uid"), pattern_of(path), *values], sort_keys=True).encode()
        ).hexdigest()[:12]: path
        for path, *values in _differing(step.body, stored, ())
        if path[-1] != DIGEST and not any(covers(pattern, path) for pattern in step.policy.ignore)
    }


def _differing(sent: Any, stored: Any, path: Path) -> Iterator[tuple[Path, Any, Any]]:
    """Only what was sent counts. A field or a named item that admission adds has no owner, and so is kept anyway."""
    if sent == stored or (stored is None and not sent):
        return
    if isinstance(sent, dict) and isinstance(stored, dict):
        for name, value in sent.items():
            yield from _differing(value, stored.get(name), (*path, name))
        return
    if isinstance(sent, list) and isinstance(stored, list):
        # The stored hashes go by names, so no merge key is asked for.
        ours, theirs = identify(sent), {(step.key, step.nth): step for step in identify(stored)}
        is_whole = len(sent) == len(stored) or all(step.key for step in ours)
        if is_whole and all((step.key, step.nth) in theirs for step in ours):
            for step in ours:
                partner = theirs[step.key, step.nth]
                step.shares_name = partner.shares_name
                yield from _differing(sent[step], stored[partner], (*path, step))
            return
    yield path, sent, stored
