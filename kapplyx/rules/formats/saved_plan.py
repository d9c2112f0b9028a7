"""What a diff showed, as a file that is safe to keep as a CI artifact. docs/reference/plans.md describes the format."""

import hashlib
import json
import secrets
import threading
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from itertools import count
from typing import Any

from kapplyx.core.errors import InputError, Problem, Source
from kapplyx.core.model import WRITES, Action, Manifest, Ref, Result
from kapplyx.core.paths import Named, Pattern, dig, format_path
from kapplyx.core.text import abridged
from kapplyx.rules import kinds
from kapplyx.rules.fields.known_at_apply import NAME, UNKNOWN, blanked
from kapplyx.rules.formats import plan_v1, typed
from kapplyx.rules.masking.redact import MASK
from kapplyx.rules.ordering.hooks import numbered

KIND = "kapplyx-plan"
PROJECT_KIND = "kapplyx-project-plan"
MAX_BYTES = 256 * 2**20
VERSION = 2
_HASHING = threading.Semaphore(2)  # each slow hash takes 64 MB


@dataclass(frozen=True)
class Edit:
    """What is to happen to one field, with the path and the values that `diff` prints."""

    path: str
    op: str
    old: Any
    new: Any
    masked: bool = False
    """Whether a Secret's value is masked in it, though the object is no Secret."""


@dataclass(frozen=True)
class Intent:
    """What is to happen to one object."""

    action: str
    uid: str | None
    """Hashed, because a Secret's uid is the salt of the restart stamps that `changes` may hold."""
    changes: Sequence[Edit]


@dataclass(frozen=True, kw_only=True)
class SavedPlan:
    version: int = VERSION
    server: str
    namespace: str
    namespace_uid: str | None
    """It tells clusters apart better than their addresses do."""
    set: str | None
    read_only: bool
    salt: str
    input: Mapping[str, str | None]
    """A hash of each manifest, or None for a Secret and for an object that holds a value of one."""
    secrets: str | None
    """One slow hash of them all."""
    intents: Mapping[str, Intent]
    unread: Sequence[str]
    """Objects of the input that the review had no right to read."""
    overwritten: str | None = None
    """One slow hash of the live Secret values that are masked in `intents`."""
    masked_edits: str | None = None
    """One slow hash of the edits that are `masked`, as they really are."""
    unlisted: Sequence[str] = ()
    """The set's kinds that the review had no right to list, such as `secret/*`."""
    known_at_apply: Mapping[str, Sequence[Sequence[Any]]] = field(default_factory=dict)
    """The fields of each object that its chart renders anew each time. They are in no hash and no intent."""
    values: str | None = None
    """If there are any such fields, one slow hash of the chart's values."""
    chart: str | None = None
    """The same for the chart's files, and the content of each `--set-file`."""


def by_name(manifests: Sequence[Manifest]) -> list[tuple[str, Manifest]]:
    """Each manifest with its name in a plan. One whose name is known only at apply goes by its place among such."""
    places = count(1)

    def name(ref: Ref, nth: int, manifest: Manifest) -> str:
        if NAME in manifest.known_at_apply:
            return ref._replace(name=f"{UNKNOWN} {next(places)}").in_full
        return f"{ref.in_full} ({nth + 1})" if nth else ref.in_full

    return [(name(ref, nth, each), each) for (ref, nth), each in numbered(manifests).items()]


def as_reviewed(manifests: Sequence[Manifest], saved: SavedPlan) -> list[Manifest]:
    """Also with the fields that only the review could not know, as when it had no right to look a password up."""

    def pattern(steps: Sequence[Any]) -> Pattern:
        return tuple(Named(str(step[0])) if step and isinstance(step, list) else step for step in steps)

    return [
        replace(each, known_at_apply=(*each.known_at_apply, *map(pattern, saved.known_at_apply.get(name, ()))))
        for name, each in by_name(manifests)
    ]


def new_salt() -> str:
    return secrets.token_hex(16)


def hash_input(
    manifests: Sequence[Manifest], salt: str, quoting: Container[str]
) -> tuple[dict[str, str | None], str | None]:
    """`quoting` names the objects that hold a Secret's value. A fast hash of one would let a guess be tested."""
    hashes: dict[str, str | None] = {}
    hidden = []
    for name, each in by_name(manifests):
        text = json.dumps(blanked(each.body, each.known_at_apply), sort_keys=True)
        is_secret = kinds.of(each.ref).secret or name in quoting
        hidden += [text] * is_secret
        hashes[name] = None if is_secret else hashlib.sha256(text.encode()).hexdigest()
    return hashes, slow_hash(hidden, salt)


def slow_hash(texts: Sequence[str], salt: str) -> str | None:
    return _scrypt("\n".join(sorted(texts)), salt) if texts else None


@cache  # each set of a project is held to its plan twice
def _scrypt(text: str, salt: str) -> str:
    with _HASHING:
        return hashlib.scrypt(text.encode(), salt=salt.encode(), n=2**16, r=8, p=2, maxmem=2**27).hex()


def masked_paths(results: Iterable[Result], intents: Mapping[str, Intent]) -> dict[Ref, list[list[str]]]:
    """Where the intents replace a live value that reads as a mask, before and after any edit."""
    found = {
        result.ref: sorted(list(map(str, each.path)) for each in result.changes if MASK in json.dumps(each.old))
        for result in results
        if kinds.of(result.ref).secret and result.ref.in_full in intents
    }
    return {ref: paths for ref, paths in found.items() if paths}


def intents_of(results: Iterable[Result], manifests: Sequence[Manifest], salt: str, version: int) -> dict[str, Intent]:
    """The writes and deletes among results that are masked already, as that version of the file has them."""
    prefixes = [each.ref for each in manifests if each.generated and (kinds.of(each.ref).secret or each.known_at_apply)]
    renamed = {each.source: name for name, each in by_name(manifests) if name != each.ref.in_full}
    found = {}
    for result in (each for each in results if each.action in WRITES):
        # A generated name is a fast hash of the content.
        ref = next((p for p in prefixes if p[:3] == result.ref[:3] and result.ref.name.startswith(p.name)), result.ref)
        uid = result.uid and hashlib.sha256(f"{salt}{result.uid}".encode()).hexdigest()[:32]
        if (changes := _edits(result, version)) or not (result.action == Action.REPLACED and result.changes):
            found[(result.source and renamed.get(result.source)) or ref.in_full] = Intent(
                str(result.action), uid, changes
            )
    return found


def _edits(result: Result, version: int) -> list[Edit]:
    """The input's hash says all about a created object."""
    changes = [each for each in result.changes if result.action != Action.CREATED and not each.known_at_apply]
    spelled = plan_v1.spelled(changes) if version == 1 else [(format_path(each.path), each) for each in changes]
    return [Edit(path, each.op, each.old, each.new) for path, each in spelled]


def with_masks_marked(shown: Mapping[str, Intent], real: Mapping[str, Intent]) -> dict[str, Intent]:
    """The intents as they are shown, with each edit marked that is not the real one."""

    def marked(edits: Sequence[Edit], others: Sequence[Edit]) -> list[Edit]:
        return [replace(each, masked=each != other) for each, other in zip(edits, others, strict=True)]

    return {name: replace(each, changes=marked(each.changes, real[name].changes)) for name, each in shown.items()}


def masked_as(reviewed: Mapping[str, Intent], real: Mapping[str, Intent]) -> tuple[dict[str, Intent], list[str]]:
    """The real intents with the masks of the reviewed ones, and the texts of the edits that those hide.

    The review may have known other Secrets than this run does, so only the plan can say what is masked.
    """
    found, hidden = dict(real), []
    for name in real.keys() & reviewed.keys():
        masks: dict[tuple[str, str], list[Edit]] = {}
        for edit in reviewed[name].changes:
            masks.setdefault((edit.path, edit.op), []).append(edit)
        edits = []
        for edit in real[name].changes:
            shown = (masks.get((edit.path, edit.op)) or [edit]).pop(0)
            edits.append(shown if shown.masked else edit)
            hidden += [json.dumps([name, vars(edit)], sort_keys=True)] if shown.masked else []
        found[name] = replace(real[name], changes=edits)
    return found, hidden


def difference(reviewed: Intent | None, actual: Intent | None, *, ignoring: Sequence[str] = ()) -> str | None:
    """Say how what would happen to an object now is not what was reviewed. Paths that end as `ignoring` are let by."""
    was, now = (each or Intent(Action.UNCHANGED, None, []) for each in (reviewed, actual))
    old, new = (
        Counter((each.path, json.dumps(vars(each), sort_keys=True)) for each in side.changes) for side in (was, now)
    )
    paths = list({path: None for path, _ in (new - old) + (old - new) if not path.endswith(tuple(ignoring))})
    if reviewed and actual and was.uid and now.uid and was.uid != now.uid:
        return "it has been deleted and created again"
    in_place = {was.action, now.action} <= {Action.REPLACED, Action.UNCHANGED} and (was.changes or now.changes)
    if was.action != now.action and not in_place:
        return f"it would be {now.action}, and was to be {was.action}"
    if paths and not actual:
        return "it no longer needs the change that was reviewed"
    return f"the change at {abridged(paths, 3)} differs from what was reviewed" if paths else None


def dumps(plan: SavedPlan) -> str:
    return json.dumps({"kind": KIND, **asdict(plan)}, indent=1) + "\n"


def loads(data: bytes, name: str) -> SavedPlan:
    with refusing_damage(name, f"version 1 or {VERSION}", "diff --save-plan"):
        document = json.loads(data)
        if dig(document, "kind") == PROJECT_KIND:
            raise InputError([Problem("this is the plan of a project; apply it with -e", Source(name))])
        if dig(document, "kind") != KIND or dig(document, "version") not in (1, VERSION):
            raise ValueError
        plan = typed.read(SavedPlan, plan_v1.upgraded(document) if document["version"] == 1 else document)
        check_salts(plan.salt)
    return plan


def check_salts(*salts: str) -> None:
    if not all(each.isascii() for each in salts):
        raise typed.Damaged('"salt" is not hex')


@contextmanager
def refusing_damage(name: str, kind: str, command: str) -> Iterator[None]:
    """Turn whatever is wrong with the plan file `name` into an error that says which `command` makes a new one."""
    try:
        yield
    except (ValueError, RecursionError) as error:
        what = f" ({error})" if isinstance(error, typed.Damaged) else ""
        message = f"this is not a whole plan of {kind}{what}; make one with kapplyx {command}"
        raise InputError([Problem(message, Source(name))]) from None
