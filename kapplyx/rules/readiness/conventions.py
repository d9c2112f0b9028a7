"""The readiness of a custom resource that has no row in the table of kinds, from what operators commonly write.

Apart from the `Stalled` of kstatus, all of this is a guess. So it may say "not yet", and never says "failed".
"""

import math
import re
from collections.abc import Iterator, Mapping

from kapplyx.core.model import Body
from kapplyx.core.paths import dig
from kapplyx.rules.readiness import signs, status
from kapplyx.rules.readiness.conditions import by_type, describe, holds, is_current, is_false, is_stale, is_true
from kapplyx.rules.readiness.status import READY, UNSEEN, Readiness, waiting
from kapplyx.rules.readiness.words import ACHIEVED, BROKEN, FAILING, GOOD, is_unsettled, says, word_set, words_of
from kapplyx.rules.unchecked import mapping, mappings, number, text

# Conditions that speak for the whole object, in lower case.
_MUST_HOLD = word_set("ready available healthy synced accepted programmed resolvedrefs reconciled established admitted")
_MUST_NOT_HOLD = word_set(
    "degraded failed failure error errored invalid notready unhealthy conflicted partiallyinvalid"
)
_NEEDS_PODS = word_set("ready available healthy")
_ROLLOUT = word_set("updating upgrading rollingout scalingup scalingdown updateinprogress upgradeinprogress")
_OF_PODS = re.compile(r"(Pods?|Replicas|Deployments?|StatefulSets?|DaemonSets?|Workers|Instances)(Ready|Available)$")
_FINISHED = word_set("succeeded complete completed finished done")
# Words in the type of a condition about something that an object can do without, and reasons that say so.
_OPTIONAL = word_set("not no last update updates upgrade upgrades new backup backups")
_NOT_WANTED = re.compile(r"Disabled|Skipped|AsExpected|Not(Enabled|Required|Requested|Needed|Applicable|Configured)")

# Fields of a status.
_PARTS = ("parents", "ancestors", "listeners", "ingress", "bindings")
_SUMMARIES = ("phase", "state", "status", "health")
_OF_THE_WHOLE = word_set("current overall health")
_NOT_THE_PRESENT = word_set("last previous desired target backup")
_FLAGS = ("readyToUse", "healthy", "applied")
_ERRORS = ("error", "errors", "errorMessage", "failureMessage", "failureReason", "validationErrors", "problems")

# The signs of a spec that stops an object on purpose, with the note for each.
PAUSED = {
    "spec.paused=true": "paused by spec.paused",
    "spec.pause=true": "paused by spec.pause",
    "spec.suspend=true": "suspended by spec.suspend",
    "spec.suspended=true": "suspended by spec.suspended",
}
_STOPPED = PAUSED | {
    f"spec.{field}={value}": f"stopped by spec.{field}"
    for fields, value in (
        ("runPolicy.suspend schedule.suspend stop stopped shutdown hibernate disabled", "true"),
        ("running", "false"),
        ("state job.state desiredState powerState runStrategy", "suspended|paused|stopped|halted|hibernat*"),
    )
    for field in fields.split()
}


def by_conventions(body: Body, cells: Mapping[str, str] | None = None) -> Readiness:
    """Judge an object by its status, and by the `cells` of its printer columns if they have been read."""
    if on_hold := held(body, _STOPPED):
        return on_hold
    if (on_hold := scaled_to_zero(body)) and _is_at_rest(body):
        return on_hold
    state = status.by_conditions(body)
    return next(_objections(body, mapping(body, "status"), cells or {}), READY) if state.ready else state


# Objects that are stopped on purpose


def held(body: Body, notes: Mapping[str, str]) -> Readiness | None:
    """Judge an object that shows one of these signs of being stopped on purpose. It is ready unless it is failing."""
    note = next((note for sign, note in notes.items() if signs.shown(sign, body)), None)
    if not note:
        return None
    failure = None if status.unseen(body) else next(_failures(body), None)
    return waiting(f"{note}, but {failure}") if failure else status.on_hold(note)


def scaled_to_zero(body: Body, field: str = "replicas") -> Readiness | None:
    return status.on_hold(f"scaled to zero by spec.{field}") if number(body, "spec", field) == 0 else None


def _is_at_rest(body: Body) -> bool:
    """Whether the status is current, counts no Pods, and complains of nothing but their absence."""
    state = mapping(body, "status")
    if status.unseen(body) or any(number(state, field) for field in ("replicas", "readyReplicas", "availableReplicas")):
        return False
    for name, each in by_type(state).items():
        if name.lower() in _MUST_HOLD and (is_stale(each, body) or not (is_true(each) or name.lower() in _NEEDS_PODS)):
            return False
    return not holds(body, "Reconciling") and not any(_failures(body))


def _failures(body: Body) -> Iterator[str]:
    """Describe each failure in the status that being stopped does not explain."""
    state = mapping(body, "status")
    yield from (f"{field} is {value}" for field, value, _ in _summaries(state) if says(value, FAILING))
    yield from _errors(state)
    for name, each in by_type(state).items():
        said = name if is_true(each) else text(each, "reason") if name.lower() in _MUST_HOLD else ""
        if says(said, FAILING) and not is_stale(each, body) and not _is_over(each, state):
            yield describe(each)


# Printer columns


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
    return False if is_unsettled(cell) else True if says(cell, GOOD) else None


# Signs of not being ready


def _objections(body: Body, state: Body, cells: Mapping[str, str]) -> Iterator[Readiness]:
    """Yield reasons for not being ready, clearest first. Weak ones count only if nothing says that all is well."""
    yield from of_conditions(body, state)
    yield from of_parts(body)
    said = {name: _of_cell(name, cell, body) for name, cell in cells.items()}
    yield from (waiting(f"its {name} column is {cells[name]}") for name, is_well in said.items() if is_well is False)
    vouched = any(said.values())
    if cells.get("Ready") == "" and not vouched:
        yield waiting("its Ready column is empty")
    summaries = [each for each in _summaries(state) if each[2]]
    if not vouched:
        yield from _unsettled(summaries, state)
    yield from (waiting(signs.report(state, flag)) for flag in _FLAGS if signs.shown(f"status.{flag}=false", body))
    says_ready = bool(said.get("Ready") or holds(body, "Ready") or state.get("ready") is True)
    yield from _too_few(body, state, says_ready=says_ready)
    if says_ready:
        return
    if signs.shown("status.ready=false", body):
        yield waiting("status.ready is false")
    current = {name: each for name, each in by_type(state).items() if not is_stale(each, body)}
    yield from (waiting(describe(each)) for name, each in current.items() if _is_trouble(name, each, state))
    if _runs_once(body):
        under_way = (signs.shown(f"status.{field}=running|started|accepted", body) for field in ("phase", "state"))
        yield from map(waiting, filter(None, under_way))
    if not vouched and not any(says(value, GOOD) for _, value, _ in summaries):
        yield from _weak_signs(body, state, current)


def of_conditions(body: Body, part: Body, where: str = "") -> Iterator[Readiness]:
    """Yield each reason for not being ready that the well-known conditions of a status, or of a part of it, give."""
    known = {name.lower(): each for name, each in by_type(part).items()}
    vouched = any(is_current(known.get(name, {}), body) for name in ("ready", "available"))
    for name, each in known.items():
        if name in _MUST_HOLD:
            wrong = not is_true(each)
        elif name.endswith(("healthy", "synchronized")) and not name.endswith(("unhealthy", "unsynchronized")):
            wrong = is_false(each) and not _is_optional(each)
        else:
            is_bad = name in _MUST_NOT_HOLD or name.startswith("failed")
            is_bad |= name in _FINISHED and says(text(each, "reason"), FAILING)
            wrong = is_bad and is_true(each) and (name == "degraded" or not _is_over(each, part))
        if not is_stale(each, body):
            if wrong and each.get("severity") != "Info":
                yield waiting(where + describe(each))
        elif (wrong and not vouched) or (name in _MUST_HOLD and not is_up_to_date(part, body)):
            yield UNSEEN


def is_up_to_date(part: Body, body: Body) -> bool:
    """Whether a status, or a part of one, says anywhere that it is about this generation."""
    return any(is_current(each, body) for each in (part, *mappings(part, "conditions")))


def of_parts(body: Body) -> Iterator[Readiness]:
    """Yield each reason for not being ready that the conditions of a parent, ancestor or listener give."""
    for field in mapping(body, "status"):
        parts = [each for each in mappings(body, "status", field) if field in _PARTS or "controllerName" in each]
        for part in parts:
            if not is_superseded(part, parts, body):
                name = _name(part)[-1]
                yield from of_conditions(body, part, f"{str(field).removesuffix('s')} {name}: " if name else "")


def is_superseded(part: Body, parts: list[Body], body: Body) -> bool:
    """Whether an entry is outdated, and its parent has a current one. A controller may leave old entries behind."""
    if is_up_to_date(part, body) or not any(is_stale(each, body) for each in mappings(part, "conditions")):
        return False
    own = text(body, "metadata", "namespace")
    return any(_name(each, own) == _name(part, own) and is_up_to_date(each, body) for each in parts)


def _name(part: Body, namespace: str = "") -> tuple[str, str]:
    ref = mapping(part, "parentRef") or mapping(part, "ancestorRef") or part
    return text(ref, "namespace") or namespace, text(ref, "name")


def _weak_signs(body: Body, state: Body, current: Mapping[str, Body]) -> Iterator[Readiness]:
    progress = current.get("Progressing", {})
    reason = text(progress, "reason")
    if reason == "ProgressDeadlineExceeded" or (is_true(progress) and is_unsettled(reason)):
        yield waiting(describe(progress))
    if not any(holds(body, name) for name in ("Available", "Healthy", "Succeeded", "Complete", "Completed")):
        for name, each in current.items():
            if _looks_wrong(name, each) and not (is_true(each) and _is_over(each, state)):
                yield waiting(describe(each))
        yield from _unsettled(list(_summaries(state)), state)
        yield from map(waiting, _errors(state))


def _is_trouble(name: str, found: Body, state: Body) -> bool:
    """Whether a condition outweighs a good phase, as `ReconcileError`, `Updating` and `PodsReady=False` do."""
    if is_false(found) and _OF_PODS.search(name) and not _is_optional(found):
        ends = [value for _, value, is_whole in _summaries(state) if is_whole]
        ends += [other for other, each in by_type(state).items() if is_true(each) and other.lower() in _FINISHED]
        return not any(says(each, _FINISHED) for each in ends)
    if not is_true(found) or _is_over(found, state):
        return False
    is_bad = name.lower() in _ROLLOUT or (says(name, FAILING | {"degraded"}) and not _is_optional(found))
    return is_bad and not says(text(found, "reason"), GOOD)


def _runs_once(body: Body) -> bool:
    """Whether it is a single backup or restore, which is not done while it runs."""
    kind = text(body, "kind")
    return kind.endswith(("Backup", "Restore")) and not re.search("(?i)schedule|cron", f"{kind} {body.get('spec')}")


def _looks_wrong(name: str, found: Body) -> bool:
    words, reason = words_of(name), text(found, "reason")
    if not words or found.get("severity") == "Info":
        return False
    if is_true(found):
        # `Progressing=True` with a reason such as `NewReplicaSetAvailable` says that a rollout is over.
        return is_unsettled(name) and not says(reason, GOOD)
    if words[-1] in ACHIEVED and not _is_optional(found):
        return is_false(found) or len(words) == 1
    return is_false(found) and says(reason, BROKEN) and not is_unsettled(name)


def _is_optional(found: Body) -> bool:
    is_extra = not _OPTIONAL.isdisjoint(words_of(text(found, "type")))
    return is_extra or found.get("severity") == "Info" or bool(_NOT_WANTED.search(text(found, "reason")))


def _is_over(found: Body, part: Body) -> bool:
    """Whether a later good condition supersedes this one. Some controllers add `Ready` and never clear `Error`."""
    since = text(found, "lastTransitionTime")
    return bool(since) and any(
        name.lower() in GOOD and is_true(each) and text(each, "lastTransitionTime") > since
        for name, each in by_type(part).items()
    )


def _summaries(state: Body) -> Iterator[tuple[str, str, bool]]:
    """Yield fields such as `phase` and `clusterState`, their values, and whether each speaks for the whole object.

    A value may be a level down, as in `health.status`.
    """
    for field, value in state.items():
        *about, last = words_of(text(field)) or [""]
        if last in _SUMMARIES and _NOT_THE_PRESENT.isdisjoint(about):
            found = {field: text(value)} | {f"{field}.{inner}": text(value, inner) for inner in _SUMMARIES}
            yield from ((path, word, _OF_THE_WHOLE.issuperset(about)) for path, word in found.items() if word)


def _unsettled(summaries: list[tuple[str, str, bool]], state: Body) -> Iterator[Readiness]:
    why = text(state, "message") or text(state, "reason")
    for field, value, _ in summaries:
        if is_unsettled(value):
            yield waiting(f"{field} is {value}: {why}" if why else f"{field} is {value}")


def _errors(state: Body) -> Iterator[str]:
    for field in _ERRORS:
        value = state.get(field)
        for each in value if isinstance(value, list) else [value]:
            if message := text(each) or text(each, "message"):
                yield f"{field}: {message}"


# Counts


def _too_few(body: Body, state: Body, *, says_ready: bool) -> Iterator[Readiness]:
    asked = [number(state, "desiredReplicas"), number(body, "spec", "replicas"), number(state, "replicas")]
    known = [count for count in asked if count is not None]
    # An autoscaler may overrule `spec.replicas`. So to doubt `Ready`, it takes two counts that both want more.
    replicas = (min(known) if len(known) > 1 else 0) if says_ready else next(iter(known), 0)
    nodes = number(state, "desiredNumberScheduled") or 0
    # Go leaves out a count of zero.
    is_none_ready = bool(number(state, "updatedReplicas") or number(state, "unavailableReplicas")) and not says_ready
    is_none_ready &= {"readyReplicas", "availableReplicas", "updatedReadyReplicas"}.isdisjoint(state)
    for field, wanted, word in (
        ("updatedReplicas", _to_update(body, replicas), "updated"),
        ("readyReplicas", replicas, "ready"),
        ("availableReplicas", replicas, "available"),
        ("updatedReadyReplicas", _to_update(body, replicas), "updated and ready"),
        ("updatedNumberScheduled", _to_update(body, nodes), "updated"),
        ("numberReady", nodes, "ready"),
        ("numberAvailable", nodes, "available"),
        ("readyInstances", number(body, "spec", "instances"), "ready"),
    ):
        absent = 0 if is_none_ready and field == "readyReplicas" else None
        if short := status.too_few(body, field, wanted, word, absent=absent):
            yield short


def _to_update(body: Body, pods: int) -> int:
    """How many Pods the update strategy brings to the new version. Zero if it holds back an unknown number."""
    strategy = mapping(body, "spec", "updateStrategy")
    strategy = {**strategy, **mapping(strategy, "rollingUpdate")}
    kind = text(body, "spec", "updateStrategy") or text(strategy, "type")
    if kind in ("OnDelete", "Never") or any(strategy.get(key) for key in ("paused", "selector", "manualUpdate")):
        return 0
    partition = strategy.get("partition")
    percent = number(text(partition)[:-1]) if text(partition).endswith("%") else None
    return max(pods - (math.ceil(min(percent, 100) * pods / 100) if percent else number(partition) or 0), 0)
