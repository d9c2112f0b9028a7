"""The readiness of a custom resource that has no row in the table of kinds, from what operators commonly write.

Apart from the `Stalled` of kstatus, all of this is a guess. So it may say "not yet", and never says "failed".
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from kapplyx.core.model import Body
from kapplyx.core.paths import dig
from kapplyx.rules.readiness import status
from kapplyx.rules.readiness.conditions import by_type, describe, holds, is_current, is_false, is_stale, is_true
from kapplyx.rules.readiness.status import READY, UNSEEN, Readiness, waiting
from kapplyx.rules.unchecked import mapping, mappings, number, text


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Conditions that speak for the whole object, in lower case.
_MUST_HOLD = _set("ready available healthy synced accepted programmed resolvedrefs reconciled established admitted")
_MUST_NOT_HOLD = _set("degraded failed failure error errored invalid notready unhealthy conflicted partiallyinvalid")
# Last words of conditions that may speak for only a part, such as `DatabaseReady`.
_PART_IS_WELL = _MUST_HOLD | _set("succeeded successful success valid validated installed deployed applied provisioned")
_OPTIONAL = _set("not no update updates upgrade upgrades new backup backups")
_PARTS = ("parents", "ancestors", "listeners", "ingress")

# Words in a phase, state or health. One that is in neither set says nothing.
_GOOD = _set(
    """ready running healthy available active succeeded successful successfully success complete completed
    green bound established deployed synced reconciled provisioned online ok stable done"""
)
_BROKEN = _set(
    """fail failed failing failure error errors errored invalid degraded unhealthy unavailable unready notready red
    yellow crash crashed backoff rejected denied aborted stalled blocked lost broken unreachable unschedulable
    unrecoverable missing timeout expired offline faulted inconclusive terminal"""
)
_BUSY = _set(
    """pending progressing progress inprogress creating provisioning initializing initialising starting restarting
    waiting queued submitted scheduling reconciling deploying installing updating upgrading scaling resizing applying
    configuring preparing processing building syncing migrating restoring recovering importing cloning bootstrapping
    rolling promoting finalizing finalising verifying validating retrying replacing stopping deleting terminating
    unknown"""
)
_UNSETTLED = _BROKEN | _BUSY
_SUMMARIES = ("phase", "state", "status", "health")
_ERRORS = ("error", "errorMessage", "failureMessage", "failureReason")
_NOT_THE_PRESENT = _set("last previous desired target backup")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

# The fields of a spec that stop an object on purpose, with the value that does.
_HOLDS = (
    ("paused", True, "paused"),
    ("pause", True, "paused"),
    ("suspend", True, "suspended"),
    ("suspended", True, "suspended"),
    ("runPolicy.suspend", True, "suspended"),
    ("runStrategy", "Halted", "halted"),
)
# Conditions that may be false at zero replicas, and words that zero replicas do not explain.
_NEEDS_PODS = _set("ready available healthy")
_NOT_AT_REST = _set("fail failed failure error errors errored invalid denied rejected stalled reconciling")


def paused(body: Body) -> Readiness | None:
    for field, value, word in _HOLDS:
        found = dig(body, "spec", *field.split("."))
        if found == value and type(found) is type(value):
            return status.on_hold(f"{word} by spec.{field}")
    return None


def scaled_to_zero(body: Body, field: str = "replicas") -> Readiness | None:
    return status.on_hold(f"scaled to zero by spec.{field}") if number(body, "spec", field) == 0 else None


def _is_at_rest(body: Body) -> bool:
    """Whether the status is current, counts no Pods, and complains of nothing but their absence."""
    state = mapping(body, "status")
    if status.unseen(body) or any(number(state, field) for field in ("replicas", "readyReplicas", "availableReplicas")):
        return False
    signs = [value for field in _SUMMARIES for _, value in _summaries(field, state.get(field))]
    signs += [field for field in _ERRORS if state.get(field)]
    for name, each in by_type(state).items():
        if name.lower() in _MUST_HOLD and (is_stale(each, body) or not (is_true(each) or name.lower() in _NEEDS_PODS)):
            return False
        if is_true(each):
            signs.append(name)
        elif name.lower() in _NEEDS_PODS:
            signs.append(text(each, "reason"))
    return _NOT_AT_REST.isdisjoint(word for sign in signs for word in _words(sign))


def cells_of(table: Body) -> dict[str, str]:
    """The cells of a Table's first row that speak of readiness, by column. A bare count does not."""
    cells = dig(next(iter(mappings(table, "rows")), None), "cells")
    return {
        name: "" if cell is None else str(cell)
        for column, cell in zip(mappings(table, "columnDefinitions"), cells or [], strict=False)
        if (name := text(column, "name").title()) in ("Ready", "Status", "Phase", "Health")
        and column.get("type") in ("string", "boolean")
    }


def _of_cell(name: str, cell: str, body: Body) -> bool | None:
    """Whether a cell says that all is well. None if it does not say."""
    conditions = by_type(body.get("status"))
    if counts := re.fullmatch(r"(\d{1,9}) ?/ ?(\d{1,9})", cell):
        return int(counts[1]) >= int(counts[2])
    if cell.lower() in ("true", "yes", "false", "no"):
        # A Status column may show the status of whichever condition is first, such as `Degraded`.
        return None if name in ("Status", "Phase") and conditions else cell.lower() in ("true", "yes")
    if is_false(conditions.get(cell, {})) or len(cell.split()) > 5:  # the name of a condition, or a message
        return None
    return False if _is_unsettled(cell) else True if _GOOD.intersection(_words(cell)) else None


def by_conventions(body: Body, cells: Mapping[str, str] | None = None) -> Readiness:
    """Judge an object by its status, and by the `cells` of its printer columns if they have been read."""
    if on_hold := paused(body):
        return on_hold
    if (on_hold := scaled_to_zero(body)) and _is_at_rest(body):
        return on_hold
    state = status.by_conditions(body)
    return next(_objections(body, mapping(body, "status"), cells or {}), READY) if state.ready else state


def of_conditions(body: Body, part: Body, where: str = "") -> Iterator[Readiness]:
    """Yield each reason for not being ready that the well-known conditions of a status, or of a part of it, give."""
    known = {name.lower(): each for name, each in by_type(part).items()}
    seen = any(is_current(each, body) for each in (part, *known.values()))
    vouched = any(is_current(known.get(name, {}), body) for name in ("ready", "available"))
    for name, each in known.items():
        if name in _MUST_HOLD:
            wrong = not is_true(each)
        else:
            wrong = name in _MUST_NOT_HOLD and is_true(each) and (name == "degraded" or not _is_over(each, part))
        if not is_stale(each, body):
            if wrong and each.get("severity") != "Info":
                yield waiting(where + describe(each))
        elif (wrong and not vouched) or (name in _MUST_HOLD and not seen):
            yield UNSEEN


def of_parts(body: Body) -> Iterator[Readiness]:
    """Yield each reason for not being ready that the conditions of a parent, ancestor or listener give."""
    for field in _PARTS:
        for part in mappings(body, "status", field):
            name = part.get("name") or dig(part, "parentRef", "name") or dig(part, "ancestorRef", "name")
            yield from of_conditions(body, part, f"{field.removesuffix('s')} {name}: " if name else "")


def _objections(body: Body, state: Body, cells: Mapping[str, str]) -> Iterator[Readiness]:
    """Yield reasons for not being ready, clearest first. Weak ones count only if nothing says that all is well."""
    yield from of_conditions(body, state)
    yield from of_parts(body)
    said = {name: _of_cell(name, cell, body) for name, cell in cells.items()}
    yield from (waiting(f"its {name} column is {cells[name]}") for name, is_well in said.items() if is_well is False)
    vouched = any(said.values())
    if cells.get("Ready") == "" and not vouched:
        yield waiting("its Ready column is empty")
    summaries = [each for field in _SUMMARIES for each in _summaries(field, state.get(field))]
    if not vouched:
        yield from _unsettled(summaries, state)
    if said.get("Ready") or holds(body, "Ready") or state.get("ready") is True:
        return
    if state.get("ready") is False:
        yield waiting("status.ready is false")
    yield from _too_few(body, state)
    if not vouched and not any(_GOOD.intersection(_words(value)) for _, value in summaries):
        yield from _weak_signs(body, state)


def _weak_signs(body: Body, state: Body) -> Iterator[Readiness]:
    current = {name: each for name, each in by_type(state).items() if not is_stale(each, body)}
    progress = current.get("Progressing", {})
    reason = text(progress, "reason")
    if reason == "ProgressDeadlineExceeded" or (is_true(progress) and _is_unsettled(reason)):
        yield waiting(describe(progress))
    if not any(holds(body, name) for name in ("Available", "Healthy", "Succeeded", "Complete", "Completed")):
        for name, each in current.items():
            if _looks_wrong(name, each) and not (is_true(each) and _is_over(each, state)):
                yield waiting(describe(each))
        yield from _other_fields(state)


def _is_over(found: Body, part: Body) -> bool:
    """Whether a later good condition supersedes this one. Some controllers add `Ready` and never clear `Error`."""
    since = text(found, "lastTransitionTime")
    return bool(since) and any(
        name.lower() in _GOOD and is_true(each) and text(each, "lastTransitionTime") > since
        for name, each in by_type(part).items()
    )


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _is_unsettled(value: str) -> bool:
    words = _words(value)
    for before, word in zip(["", *words], words, strict=False):
        if word in _GOOD and before == "not":
            return True
        # `ProvisioningSucceeded` is over, and `CompletedWithErrors` is not well.
        over = word in _BUSY and words[-1] in _GOOD and words[0] not in ("waiting", "pending")
        if word in _UNSETTLED and not over and before not in ("no", "not", "without"):
            return True
    return False


def _summaries(field: str, value: Any) -> Iterator[tuple[str, str]]:
    """Yield the words that sum up the object, with their fields. One may be a level down, as in `health.status`."""
    if isinstance(value, str):
        yield field, value
    for inner in _SUMMARIES:
        if found := text(value, inner):
            yield f"{field}.{inner}", found


def _unsettled(summaries: list[tuple[str, str]], state: Body) -> Iterator[Readiness]:
    why = text(state, "message") or text(state, "reason")
    for field, value in summaries:
        if _is_unsettled(value):
            yield waiting(f"{field} is {value}: {why}" if why else f"{field} is {value}")


def _too_few(body: Body, state: Body) -> Iterator[Readiness]:
    asked = (state.get("desiredReplicas"), dig(body, "spec", "replicas"), state.get("replicas"))
    replicas = next((count for count in map(number, asked) if count is not None), 0)
    nodes = number(state, "desiredNumberScheduled") or 0
    may_hold_back = dig(body, "spec", "updateStrategy")  # as a partition does
    for field, wanted, word in (
        ("updatedReplicas", 0 if may_hold_back else replicas, "updated"),
        ("readyReplicas", replicas, "ready"),
        ("availableReplicas", replicas, "available"),
        ("numberReady", nodes, "ready"),
    ):
        if short := status.too_few(body, field, wanted, word, absent=None):
            yield short


def _looks_wrong(name: str, found: Body) -> bool:
    words = _words(name)
    if not words or found.get("severity") == "Info":
        return False
    if is_true(found):
        # `Progressing=True` with a reason such as `NewReplicaSetAvailable` says that a rollout is over.
        return _is_unsettled(name) and not _GOOD.intersection(_words(text(found, "reason")))
    if words[-1] in _PART_IS_WELL and not _OPTIONAL.intersection(words):
        return is_false(found) or len(words) == 1
    reason = text(found, "reason")
    blames = _is_unsettled(reason) and not _BROKEN.isdisjoint(_words(reason))
    return is_false(found) and blames and not _is_unsettled(name)


def _other_fields(state: Body) -> Iterator[Readiness]:
    """Yield the reasons for not being ready in fields such as `clusterState` and `errorMessage`."""
    for field, value in state.items():
        words = _words(text(field))
        if words and words[-1] in _SUMMARIES and not _NOT_THE_PRESENT.intersection(words):
            yield from _unsettled(list(_summaries(field, value)), state)
        elif field in _ERRORS and (message := text(value) or text(value, "message")):
            yield waiting(f"{field}: {message}")
