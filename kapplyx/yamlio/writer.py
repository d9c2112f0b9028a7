"""Write YAML that kubectl, and we, read back as the same values."""

import io
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from kapplyx.yamlio.scalars import resolve

_BLOCK_SAFE = re.compile(r"[^\s][ -~\n]*")
# Text that a CI runner could take for a command is escaped as it is printed, which only double quotes allow.
_LIKE_A_COMMAND = re.compile(r"##\w*\[|^[^\S\n]*::", re.MULTILINE)


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        style: str | None
        if _LIKE_A_COMMAND.search(text):
            style = '"'
        elif "\n" in text:
            style = "|" if _BLOCK_SAFE.fullmatch(text) else '"'
        else:
            style = None if resolve(text) is text and text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_Representer.add_representer(str, _Representer.represent_text)


def dump(value: Any) -> str:
    yaml = YAML(typ="safe")
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.width = 2**30
    stream = io.StringIO()
    yaml.dump(value, stream)
    return stream.getvalue()
