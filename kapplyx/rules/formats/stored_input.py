"""The input of one revision, as its Secrets hold it: one gzipped JSON document, cut into parts. `pack` has its keys.

Format 3 added `ignore`, and format 4 `chart`. In format 2, `others` lists only the members that were meant to stay.
"""

import gzip
import hashlib
import json
import zlib
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from kapplyx.core.errors import Failure, InputError, Source
from kapplyx.core.model import Body, Manifest, Ref
from kapplyx.core.options import Options, Validation
from kapplyx.core.paths import Keyed, Named, Pattern, PatternStep, dig, with_value
from kapplyx.core.plan import ChartRelease, Plan
from kapplyx.rules import annotations, kinds
from kapplyx.rules.fields.ignored import Rule
from kapplyx.rules.formats import typed
from kapplyx.rules.formats.revisions import key
from kapplyx.rules.masking.redact import Masker
from kapplyx.rules.ordering import hooks

FORMAT = 4
PART_SIZE = 900_000
"""Bytes. A Secret holds 1 MiB."""


@dataclass(frozen=True, kw_only=True, repr=False)
class StoredInput:
    manifests: Sequence[Manifest]
    namespace: str
    """For manifests that name none."""
    others: frozenset[Ref] | None = None
    """The members outside the input when its run began. None if they could not be listed."""
    exact: bool
    keep: tuple[Pattern, ...]
    validate: Validation
    ignore: tuple[str, ...] = ()
    passwords: tuple[str, ...] = ()
    """What is masked in it beside the values of its Secrets."""
    chart: ChartRelease | None = None

    @classmethod
    def of(cls, plan: Plan) -> Self:
        options = plan.options
        masker = Masker(passwords=options.passwords)  # one that no object holds, such as a registry's, is not stored
        others = [each.body for each in plan.manifests if not kinds.of(each.body).secret]
        others += [{"notes": plan.chart.notes}] if plan.chart else []
        return cls(
            manifests=plan.manifests,
            namespace=plan.namespace,
            exact=options.exact,
            keep=options.keep,
            validate=options.validate,
            ignore=options.ignore,
            chart=plan.chart,
            passwords=tuple(dict.fromkeys(text for body in others for text in masker.quoted_in(body))),
        )

    def applied_to(self, options: Options) -> Options:
        """With the flags that this input was applied with. What `options` ignore is ignored too."""
        ignore = tuple(dict.fromkeys((*self.ignore, *options.ignore)))
        options = replace(options, passwords=tuple(dict.fromkeys((*self.passwords, *options.passwords))))
        return replace(options, exact=self.exact, keep=self.keep, validate=self.validate, ignore=ignore)

    @property
    def values(self) -> Body:
        return self.chart.values if self.chart else {}

    @cached_property
    def placed(self) -> list[Manifest]:
        """The manifests in the namespace that they first went to, whatever the context says today."""
        path = ("metadata", "namespace")
        return [
            each if dig(each.body, *path) else replace(each, body=with_value(each.body, path, self.namespace))
            for each in self.manifests
        ]

    def find(self, ref: Ref) -> Body | None:
        return self._by_ref.get(ref)

    @cached_property
    def digest(self) -> str | None:
        """None if it holds a Secret or values, since whoever may read the record could then test a guess at one."""
        if self.values or any(kinds.is_meant_as_secret(each.body) for each in self.manifests):
            return None
        return _digest([*(each.body for each in sorted(self.placed, key=lambda each: each.ref)), *self.ignore])

    @cached_property
    def upgrade_hooks(self) -> list[Body]:
        """But for those that are create-only, whose content is often random."""
        found = sorted(
            (each for each in self.placed if hooks.runs_for(each.body, hooks.UPGRADE)), key=lambda each: each.ref
        )
        return [each.body for each in found if not annotations.is_on(each.body, annotations.CREATE_ONLY)]

    @cached_property
    def hooks_digest(self) -> str | None:
        """Of a Secret, only the name counts."""
        bodies = [Ref.of(each) if kinds.of(each).secret else each for each in self.upgrade_hooks]
        return _digest(bodies) if bodies else None

    def content(self, unused: Container[str]) -> dict[tuple[Ref, int], object]:
        """What tells two inputs apart. Of an object whose `key` is in `unused`, that is only its create-only mark.

        Tests do not, since they often have random names.
        """

        def is_unused(ref: Ref) -> bool:
            return bool(unused) and (key(ref) in unused or key(ref._replace(namespace="")) in unused)

        return {
            name: annotations.is_on(each.body, annotations.CREATE_ONLY) if is_unused(each.ref) else each.body
            for name, each in hooks.numbered(
                each for each in self.placed if not hooks.is_only_a_test(each.body)
            ).items()
        }

    @cached_property
    def _by_ref(self) -> dict[Ref, Body]:
        """A manifest does not show whether its kind has namespaces, so each is there with and without."""
        firsts = (each for (_, nth), each in hooks.numbered(self.placed).items() if not nth)
        return {ref: each.body for each in firsts for ref in (each.ref, each.ref._replace(namespace=""))}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:32]


def pack(stored: StoredInput) -> list[bytes]:
    document = {
        "format": FORMAT,
        "namespace": stored.namespace,
        "others": None if stored.others is None else sorted(stored.others),
        "exact": stored.exact,
        "keep": [
            [step._asdict() if isinstance(step, Named | Keyed) else step for step in path] for path in stored.keep
        ],
        "validate": stored.validate,
        "ignore": stored.ignore,
        **({"passwords": stored.passwords} if stored.passwords else {}),
        **({"chart": stored.chart._asdict()} if stored.chart else {}),
        "objects": [
            {"source": each.source[:2], "body": each.body} | ({"template": each.template} if each.template else {})
            for each in stored.manifests
        ],
    }
    data = gzip.compress(json.dumps(document, separators=(",", ":")).encode(), compresslevel=4, mtime=0)
    return [data[start : start + PART_SIZE] for start in range(0, len(data), PART_SIZE)]


def unpack(parts: Sequence[bytes]) -> StoredInput:
    def value(name: str, kind: Any) -> Any:
        return typed.read(kind, document[name], f'"{name}"')

    try:
        document = json.loads(gzip.decompress(b"".join(parts)))
        if value("format", int) > FORMAT:
            raise Failure("a later release of kapplyx stored it")
        others = value("others", list[list[str]] | None)
        return StoredInput(
            manifests=[
                _manifest(each["body"], each.get("template"), *each["source"]) for each in value("objects", list[Body])
            ],
            namespace=value("namespace", str),
            others=None if others is None else frozenset(Ref(*each) for each in others),
            exact=value("exact", bool),
            keep=tuple(tuple(map(_step, steps)) for steps in value("keep", list[list[Any]])),
            validate=Validation(document["validate"]),
            chart=_chart(value("chart", Body)) if "chart" in document else None,
            passwords=tuple(typed.read(list[str], document.get("passwords", []), '"passwords"')),
            ignore=tuple(
                Rule.parse(each).text for each in typed.read(list[str], document.get("ignore", []), '"ignore"')
            ),
        )
    except (OSError, EOFError, zlib.error, ValueError, TypeError, KeyError, RecursionError, InputError) as error:
        raise damaged(str(error) if isinstance(error, typed.Damaged) else "it cannot be unpacked") from None


def damaged(what: str) -> Failure:
    return Failure(f"what its Secrets hold is damaged ({what}); choose another revision")


def _manifest(body: Any, template: Any, file: Any, line: Any) -> Manifest:
    return Manifest(
        typed.read(dict, body, '"body"'),
        Source(typed.read(str, file, '"source"'), typed.read(int, line, '"source"')),
        template=template and typed.read(str, template, '"template"'),
    )


def _chart(stored: Body) -> ChartRelease:
    return ChartRelease(
        typed.read(dict, stored["values"], '"values"'),
        [tuple(path) for path in typed.read(list[list[Any]], stored["integers"], '"integers"')],
        typed.read(str, stored["notes"], '"notes"'),
        typed.read(int, stored["revision"], '"revision"'),
    )


def _step(step: Any) -> PatternStep:
    if isinstance(step, dict) and "key" in step:
        return Keyed(typed.read(str, step["key"], '"keep"'))
    if isinstance(step, dict):
        return Named(typed.read(str, step["name"], '"keep"'))
    return step if type(step) is int else typed.read(str, step, '"keep"')
