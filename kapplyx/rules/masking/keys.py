"""What the name of a key says of its value: that it is a password, or that it is none."""

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SENSITIVE = re.compile(
    r"(?:pass(?:word|wd|phrase)|pwd|token|secret|credential|(?<![a-z])(?:pass|salt|dsn|keybase)|secret key base"
    r"|(?:api|secret|access|private|encryption|signing|license|master|auth|erlang) ?(?:key|cookie))s?$"
)
_REFERENCE = re.compile(r"^existing |pull secrets?$")
_PUBLIC = re.compile(
    r"(?:^| )(?:(?:user|host|db|database)(?:name)?|name|namespace|port|server|address|endpoint|domain|region|bucket"
    r"|schema|scheme|protocol|driver|type|provider|environment|sslmode|mode|version)s?$"
)
_PLAIN = re.compile(rb"[\w.:/,@-]{1,253}")
_IN_URL = re.compile(rb"://[^\s:/@]*:([^\s/]+)@")


def is_sensitive(key: str) -> bool:
    """Whether a key such as `adminPassword` holds a password. `existingSecret` and `secretName` only point to one."""
    words = _words(key)
    return bool(_SENSITIVE.search(words)) and not _REFERENCE.search(words)


def is_public(key: str, value: bytes) -> bool:
    """Whether this is a plain name under a key such as `username` or `DB_HOST`, which other objects often repeat."""
    words = _words(key)
    is_about_a_password = any(map(is_sensitive, words.split())) and not words.endswith(("name", "namespace"))
    is_plain = _PLAIN.fullmatch(value.strip()) and not (b":" in value and b"@" in value)
    return bool(_PUBLIC.search(words) and is_plain) and not is_about_a_password


def passwords_in_urls(value: bytes) -> list[bytes]:
    return _IN_URL.findall(value)


def _words(key: str) -> str:
    return " ".join(_WORD.findall(key)).lower()
