"""Fields of a chart that may hold what it was not allowed to look up, such as a checksum over a password."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kapplyx import compare
from kapplyx.core.model import Body, Manifest, Path
from kapplyx.core.paths import Pattern, covers, pattern_of
from kapplyx.rules import kinds
from kapplyx.rules.fields.authors import attributed
from kapplyx.rules.fields.ignored import with_live_values
from kapplyx.rules.unchecked import mapping

_CHECKSUM_KEY = re.compile(r"checksum|sha\d*sum", re.IGNORECASE)
_CHECKSUM = re.compile(r"[0-9a-f]{6,}")
_SHA256 = re.compile(r"[0-9a-f]{63,64}")  # a label holds only 63 characters


def with_checksums_unknown(manifest: Manifest) -> Manifest:
    """Mark a Pod template's checksums as known at apply. One over a lookup that found nothing looks fixed.

    No readable change hides behind them: the ConfigMap that a checksum is over is compared itself.
    """
    unknown = dict.fromkeys((*manifest.known_at_apply, *_checksums(manifest.body)))
    return replace(manifest, known_at_apply=tuple(unknown))


def _checksums(body: Body) -> Iterator[Pattern]:
    if (template := kinds.of(body).pod_template) is None:
        return
    for place in ((*template, "metadata", "annotations"), (*template, "metadata", "labels")):
        for key, value in mapping(body, *place).items():
            if (_CHECKSUM if _CHECKSUM_KEY.search(key) else _SHA256).fullmatch(str(value)):
                yield (*place, key)


def as_live(body: Body, live: Body, unknown: Sequence[Pattern]) -> tuple[Body, list[Path]]:
    """Return `body` with the live values of its unknown fields, and their paths.

    A field that is missing, or that somebody has edited, is a difference whatever the lookup would have found.
    """
    changes = [
        each
        for each in compare.differences(live, body)
        if each.op == "change" and any(covers(pattern, each.path) for pattern in unknown)
    ]
    paths = [each.path for each in attributed(changes, live) if not each.undoes_an_edit]
    return with_live_values(body, live, [pattern_of(each) for each in paths]), paths
