"""Save what a diff showed, and later apply only if that is still just what would happen."""

import json
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import ApiError, Failure, Forbidden, InputError, Problem, Source
from kapplyx.core.events import Emit, Finished, Note, ignore
from kapplyx.core.model import PART_OF, WHOLE_KIND, Action, Manifest, Ref, Report, Result, Target
from kapplyx.core.options import Mode, Options, Preflight
from kapplyx.core.paths import dig
from kapplyx.core.plan import Plan
from kapplyx.core.pool import gather
from kapplyx.core.text import abridged
from kapplyx.release.apply import apply
from kapplyx.release.sets.applyset import ApplySet
from kapplyx.release.sets.session import Session
from kapplyx.rules.annotations import CONFIG_VERSION
from kapplyx.rules.fields import managed_fields
from kapplyx.rules.formats import rewrites, saved_plan
from kapplyx.rules.formats.saved_plan import SavedPlan, name_of
from kapplyx.rules.kinds import NAMESPACES, SECRETS
from kapplyx.rules.ordering.hooks import hook_of

_REPLICAS = ("spec", "replicas")


def save(cluster: Cluster, manifests: Sequence[Manifest], options: Options, report: Report, file: str) -> None:
    salt, namespace = saved_plan.new_salt(), options.set_namespace or cluster.namespace
    hashes, secrets = saved_plan.hash_input(manifests, salt)
    read_only = options.mode == Mode.LOCAL_PREVIEW
    unread = [each for each in report.results if each.action == Action.SKIPPED and each.source and not each.hook]
    intents = saved_plan.intents_of(report, manifests, salt)
    plan = SavedPlan(
        server=cluster.server,
        namespace=namespace,
        namespace_uid=_uid(cluster, namespace),
        set=_set(cluster, options),
        read_only=read_only,
        salt=salt,
        input=hashes,
        secrets=secrets,
        intents=intents,
        unread=[name_of(each.ref) for each in unread if read_only],
        overwritten=_hash_live(cluster, saved_plan.masked_paths(report, intents), salt),
        unlisted=[str(each.ref) for each in report.results if each.ref.name == WHOLE_KIND and not each.source],
        known_at_apply={
            name: each.known_at_apply for name, each in saved_plan.by_name(manifests) if each.known_at_apply
        },
    )
    if plan.known_at_apply:
        plan = replace(plan, values=saved_plan.slow_hash(options.chart_values, salt))
    try:
        Path(file).write_text(saved_plan.dumps(plan), encoding="utf-8")
    except OSError as error:
        raise InputError([Problem(f"cannot write the plan: {error.strerror}", Source(file))]) from None


class Review:
    """A plan file, for `apply --plan`."""

    def __init__(self, file: str) -> None:
        try:
            self._saved = saved_plan.loads(Path(file).read_bytes(), file)
        except OSError as error:
            raise InputError([Problem(f"cannot read it: {error.strerror}", Source(file))]) from None

    def refusal(self, session: Session, plan: Plan, emit: Emit) -> Report | None:
        """None if the run would do just what was reviewed. If another run gets in first, `acquire` will notice."""
        cluster, saved, options = session.cluster, self._saved, plan.options
        plan = replace(plan, manifests=saved_plan.as_reviewed(plan.manifests, saved))
        # Made in the same way as the review, or the two could differ with nothing changed.
        mode = Mode.of(dry_run=True, read_only=saved.read_only)
        trial = apply(
            cluster,
            plan.manifests,
            replace(options, mode=mode, show_secrets=False, preflight=Preflight.OFF, test=False),
            ignore,
        )
        causes = _other_premises(cluster, plan.manifests, options, saved)
        stale = _stale_objects(cluster, plan, trial, saved)
        causes += [f"{name}: {cause}" for name, cause in stale.items() if name not in _names(trial)]
        causes += _edited_secrets(cluster, trial, saved, stale)
        if causes or stale or not trial.ok:
            unseen = _unseen_prunes(trial, saved)
            report = _refusal(trial, causes, stale | unseen, emit)
            only_unseen = trial.ok and not causes and stale.keys() == unseen.keys()
            advice = "" if only_unseen else " To go on, make a new plan with diff --save-plan, and review it."
            emit(Note(f"Nothing was written.{advice}"))
            return report
        if saved.unread:
            emit(Note(f"The review could not read {', '.join(saved.unread)}, so nobody has seen what changes there"))
        return None

    def as_reviewed(self, session: Session, plan: Plan) -> Plan:
        """A read-only review shows a rewritten value as unchanged, so it stays even if admission does not repeat it."""
        listed = rewrites.listed_in(session.record) if self._saved.read_only else {}
        return plan.with_steps(lambda step: rewrites.relying_on(listed, step))


def _other_premises(cluster: Cluster, manifests: Sequence[Manifest], options: Options, saved: SavedPlan) -> list[str]:
    causes = []
    uid = saved.namespace_uid and _uid(cluster, saved.namespace)
    if (uid != saved.namespace_uid) if uid else (cluster.server != saved.server):
        causes.append(f"it is for another cluster ({saved.server}), or the namespace {saved.namespace} is a new one")
    if _set(cluster, options) != saved.set:
        causes.append(f"it is for the set {saved.set}" if saved.set else "it is for no set")
    hashes, secrets = saved_plan.hash_input(manifests, saved.salt)
    if differing := [name for name in {**hashes, **saved.input} if hashes.get(name, "") != saved.input.get(name, "")]:
        causes.append(f"the input differs in {abridged(differing, 5)}")
    if saved.known_at_apply and saved_plan.slow_hash(options.chart_values, saved.salt) != saved.values:
        causes.append("the chart's values differ")
    if secrets != saved.secrets:
        causes.append("a Secret of the input differs")
    return causes


def _stale_objects(cluster: Cluster, plan: Plan, trial: Report, saved: SavedPlan) -> dict[str, str]:
    # Through JSON, as the saved ones have been.
    made = replace(saved, intents=saved_plan.intents_of(trial, plan.manifests, saved.salt))
    actual = saved_plan.loads(saved_plan.dumps(made).encode(), "").intents
    targets = {name_of(step.ref): step.target for step in plan.steps}
    # What follows from a change to an unread Secret, or to a value known at apply, could not be reviewed either.
    is_partial = saved.unread or saved.known_at_apply
    hooks = [name for name, each in saved_plan.by_name(plan.manifests) if hook_of(each.body)]
    unreviewed = {*saved.unread, *([*hooks, *(name_of(step.ref) for step in plan.hooks)] if is_partial else ())}
    ignoring = [f"[{json.dumps(CONFIG_VERSION)}]"] if is_partial else []
    stale = {}
    for name in (name for name in {**actual, **saved.intents} if name not in unreviewed):
        pair = saved.intents.get(name), actual.get(name)
        cause = saved_plan.difference(*pair, ignoring=ignoring)
        if cause and name in targets and _is_autoscaled(cluster, targets[name]):
            cause = saved_plan.difference(*pair, ignoring=[*ignoring, ".".join(_REPLICAS)])
        if cause:
            stale[name] = cause
    return stale


def _unseen_prunes(trial: Report, saved: SavedPlan) -> dict[str, str]:
    """A new plan would not show them either. Nor may they be deleted first: the live release may still use them."""
    causes = {}
    for ref in (each.ref for each in trial.results if each.action == Action.PRUNED):
        if str(ref._replace(name=WHOLE_KIND)) in saved.unlisted and name_of(ref) not in saved.intents:
            where = ["-n", ref.namespace] if ref.namespace else []
            command = shlex.join(["kubectl", "label", *where, str(ref), f"{PART_OF}-"])
            causes[name_of(ref)] = (
                f"it would be pruned, and the review could not list its kind. Take it out of the set with `{command}`, "
                "apply the plan again, and delete it once the release works"
            )
    return causes


def _edited_secrets(cluster: Cluster, trial: Report, saved: SavedPlan, stale: dict[str, str]) -> list[str]:
    masked = saved_plan.masked_paths(trial, saved.intents)
    if not saved.overwritten or any(name_of(ref) in stale for ref in masked):
        return []
    if _hash_live(cluster, masked, saved.salt) in (None, saved.overwritten):
        return []
    return [f"a value that it would overwrite in {abridged([str(ref) for ref in masked], 5)} has been edited"]


def _hash_live(cluster: Cluster, masked: dict[Ref, list[list[str]]], salt: str) -> str | None:
    """None if there is nothing to hash, or for a user who may list Secrets but not get them."""

    def values(ref: Ref) -> str:
        live = cluster.get(Target(SECRETS, ref.namespace, ref.name))
        return json.dumps([ref, [[path, dig(live, *path)] for path in masked[ref]]], sort_keys=True)

    with suppress(Forbidden):
        return saved_plan.slow_hash(gather(values, masked, cluster.concurrency, cluster.deadline), salt)
    return None


def _is_autoscaled(cluster: Cluster, target: Target) -> bool:
    """A person's `kubectl scale` may be a kill switch."""
    live = cluster.get(target)
    writers = managed_fields.writers(live, _REPLICAS) if live and dig(live, *_REPLICAS) is not None else set()
    return bool(writers) and not any(each == "kapplyx" or each.startswith("kubectl") for each in writers)


def _refusal(trial: Report, causes: list[str], stale: dict[str, str], emit: Emit) -> Report:
    reason = "; ".join(["nothing is written, because the plan no longer holds", *causes])
    if not trial.results:
        raise Failure(reason)

    def refused(result: Result) -> Result:
        if result.error:
            return result
        if cause := stale.get(name_of(result.ref)):
            return replace(result, action=Action.FAILED, error="; ".join([f"not as reviewed: {cause}", *causes]))
        return replace(result, action=Action.SKIPPED, changes=(), error=reason)

    report = replace(trial, results=tuple(map(refused, trial.results)))
    emit(Finished(report, aborted=False))
    return report


def _names(report: Report) -> set[str]:
    return {name_of(each.ref) for each in report.results}


def _set(cluster: Cluster, options: Options) -> str | None:
    applyset = ApplySet.of(cluster, options)
    return f"{applyset.name} (namespace {applyset.home.name})" if applyset else None


def _uid(cluster: Cluster, namespace: str) -> str | None:
    with suppress(ApiError):
        uid: str | None = dig(cluster.get(Target(NAMESPACES, "", namespace)), "metadata", "uid")
        return uid
    return None
