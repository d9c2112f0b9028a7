"""Find the Secret values that a run would replace by ones that a chart has only just made up."""

import base64
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from kapplyx.core.model import Body, Manifest, Ref
from kapplyx.core.paths import covers, format_path, with_value, without
from kapplyx.core.plan import Plan, Step
from kapplyx.core.text import abridged
from kapplyx.manifests.sources import SOURCE_PREFIX
from kapplyx.release.run import Run
from kapplyx.rules import consent, kinds
from kapplyx.rules.unchecked import mapping

_CERTIFICATE = b"-----BEGIN CERTIFICATE-----"
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----")
# A bcrypt hash, alone or in a line of htpasswd; or the time, which some charts store beside such a hash.
_RENEWED = re.compile(rb"(?:(?:[^\s:]+:)?\$2[aby]\$\d\d\$\S{53}\s*)+|\d{4}-\d\d-\d\dT[\d:.+Z-]+")


def is_piped(run: Run, step: Step) -> bool:
    """Whether it comes from the output of `helm template`. A rollback brings old values back on purpose."""
    return step.source in run.templated and not (run.plan.restores or is_rendered(step))


def is_rendered(step: Step) -> bool:
    return bool(step.source and step.source.file.startswith(SOURCE_PREFIX))


def piped_losses(run: Run, secrets: Sequence[tuple[Step, Body]]) -> Iterator[tuple[Step, str]]:
    """Nothing tells a generated value from a given one there, except that text with white space is no password."""
    for step, live in secrets:
        if keys := [key for key, value in _replaced(step, live).items() if len(value.split()) == 1]:
            cause = "under helm template a chart cannot look a generated value up, and makes a new one each time"
            yield step, f"this would replace {abridged(keys, 3)}: {cause}. Use --chart, or {_ignore(step, keys)}"


def generated_losses(run: Run, secrets: Sequence[tuple[Step, Body]]) -> Iterator[tuple[Step, str]]:
    for step, keys in _generated_keys(run.plan, secrets):
        advice = f"Set it in the values, or {_ignore(step, keys)}"
        yield step, f"this would replace {abridged(keys, 3)}: the chart makes a new one each time. {advice}"


def keeping_passwords(plan: Plan, live: Mapping[Ref, Body]) -> Plan:
    """An install leaves the generated values that exist. An earlier attempt may have started a database with them.

    They go into the manifests too, which the history stores, so that no rollback writes a value that was never live.
    """
    steps = (step for step in (*plan.steps, *plan.runnable_hooks) if not consent.is_given(plan, step.target))
    secrets = [(step, live[step.ref]) for step in steps if kinds.of(step.ref).secret and step.ref in live]
    kept = {
        step.source: {key: live[step.ref]["data"][key] for key in keys} for step, keys in _generated_keys(plan, secrets)
    }

    def keeping(step: Step) -> Step:
        ignore = (*step.policy.ignore, *(("data", key) for key in kept.get(step.source, ())))
        return replace(step, policy=step.policy._replace(ignore=ignore)) if step.source in kept else step

    def as_live(manifest: Manifest) -> Manifest:
        body = manifest.body
        for key, value in kept.get(manifest.source, {}).items():
            body = with_value(without(body, ("stringData", key)), ("data", key), value)
        return replace(manifest, body=body)

    return replace(
        plan.with_steps(keeping), hooks=tuple(map(keeping, plan.hooks)), manifests=tuple(map(as_live, plan.manifests))
    )


def _generated_keys(plan: Plan, secrets: Sequence[tuple[Step, Body]]) -> Iterator[tuple[Step, list[str]]]:
    """The live values that would give way to generated ones, which are those that differ in a second render."""
    changed = {step: keys for step, live in secrets if (keys := list(_less_renewed(step, _replaced(step, live))))}
    if not (changed and plan.rendered_twice):
        return
    unknown = {each.source: each.known_at_apply for each in plan.rendered_twice()}
    for step, keys in changed.items():
        patterns = unknown.get(step.source, ()) if step.source else ()
        if keys := [key for key in keys if any(covers(each, ("data", key)) for each in patterns)]:
            yield step, keys


def _replaced(step: Step, live: Body) -> dict[str, bytes]:
    """The new value of each key whose live value would go."""
    old = mapping(live, "data")
    return {
        key: _decoded(new) for key, new in mapping(step.body, "data").items() if old.get(key) not in (None, "", new)
    }


def _less_renewed(step: Step, values: dict[str, bytes]) -> Iterator[str]:
    """Charts renew certificates, their keys and bcrypt hashes on purpose."""
    has_certificate = any(_CERTIFICATE in _decoded(each) for each in mapping(step.body, "data").values())
    for key, value in values.items():
        is_for_tls = value.lstrip().startswith(_CERTIFICATE) or (has_certificate and _PRIVATE_KEY.match(value.lstrip()))
        if not (is_for_tls or _RENEWED.fullmatch(value)):
            yield key


def _decoded(value: str) -> bytes:
    with suppress(ValueError, TypeError):  # the server will refuse it
        return base64.b64decode(value)
    return b""


def _ignore(step: Step, keys: Sequence[str]) -> str:
    rules = (shlex.quote(f"secret/{step.ref.name}:{format_path(('data', key))}") for key in keys)
    return "keep what is live with " + " ".join(f"--ignore {rule}" for rule in rules)
