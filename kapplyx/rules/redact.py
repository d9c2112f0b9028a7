"""Keep Secret values out of changes, errors and listed objects."""

import base64
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from kapplyx.core.model import LAST_APPLIED, Body, FieldChange, Path
from kapplyx.rules import kinds

MASK = "***"
"""Not valid base64, so masked output cannot be applied by mistake."""

_VALUE_MAPS = ("data", "stringData")
# Annotations in which deployment tools keep a copy of the whole manifest, old values included.
_COPIES = frozenset({LAST_APPLIED, "kapp.k14s.io/original", "objectset.rio.cattle.io/applied"})
_SHORT = 8


class Masker:
    """Hides the values of the given objects, if they are Secrets."""

    def __init__(self, *bodies: Body | None) -> None:
        self._secrets = [body for body in bodies if body and kinds.of(body).secret]

    def text(self, text: str) -> str:
        """A server's message with every spelling of the values taken out."""
        for value in self._spellings:
            # A short value such as "1" is masked only as a whole word, to leave the message readable.
            pattern = re.escape(value)
            if value in text:
                text = re.sub(pattern if len(value) >= _SHORT else rf"(?<!\w){pattern}(?!\w)", MASK, text)
        return text

    def long_values(self, text: str) -> str:
        """For text about other objects, in which a short value such as "web" is most likely a coincidence."""
        for value in self._spellings:
            if len(value) >= _SHORT:
                text = text.replace(value, MASK)
        return text

    def changes(self, changes: Iterable[FieldChange]) -> tuple[FieldChange, ...]:
        if not self._secrets:
            return tuple(changes)
        return tuple(
            change._replace(old=self.value(change.old, change.path), new=self.value(change.new, change.path))
            for change in changes
        )

    def value(self, value: Any, path: Path = ()) -> Any:
        """A masked copy of what stands at `path` in the object."""
        if not self._secrets or value is None:
            return value
        if isinstance(value, dict):
            return {key: self.value(item, (*path, key)) for key, item in value.items()}
        if path[0] in _VALUE_MAPS:
            return MASK
        if path[:2] == ("metadata", "annotations") and isinstance(value, str):
            quotes_one = any(len(secret) >= _SHORT and secret in value for secret in self._spellings)
            return MASK if path[-1] in _COPIES or quotes_one else value
        return value

    @cached_property
    def _spellings(self) -> list[str]:
        found = set()
        for body in self._secrets:
            for name in _VALUE_MAPS:
                values = body.get(name)
                for value in map(str, values.values() if isinstance(values, dict) else ()):
                    found.add(value)
                    with suppress(ValueError):
                        plain = base64.b64decode(value).decode()
                        found |= {plain, plain.strip(), json.dumps(plain)[1:-1]}
        return sorted(filter(None, found), key=len, reverse=True)


def masked(body: Body) -> Body:
    copy: Body = Masker(body).value(body)
    return copy
