"""What the keys of a set in a project file are, and the JSON Schema that tells editors of them."""

from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from typing import Literal, NamedTuple

from kapplyx.core.model import Body
from kapplyx.core.text import abridged


class Key(NamedTuple):
    """One flag of `apply`, as the file gives it."""

    type: Literal["boolean", "integer", "duration", "string", "version"]
    repeats: bool
    help: str
    convert: Callable[[str], object]
    """Makes the flag's value of a text whose variables are replaced. Raises InputError."""
    choices: Sequence[str] = ()


Keys = Mapping[str, Key]

TOP = {
    "name": "The project. It is recorded on each of its sets.",
    "environments": "Where the project runs. Each pins its cluster.",
    "defaults": "The keys of every set that has none of its own.",
    "sets": "What is deployed. Each has its own lock and history.",
}
OF_ENVIRONMENT = {
    "context": "The kubeconfig context to use.",
    "server": "The address that the cluster must have.",
    "vars": "What each ${NAME} in this file stands for.",
}
OF_SET = {
    "needs": "The sets that have to be ready before this one starts.",
    "environments": "The environments that have this set. Default: all.",
}


def nearest(word: str, known: Sequence[str]) -> str:
    """The end of a message about a name that is not known."""
    if close := get_close_matches(word.lower(), known, n=1):
        return f"; did you mean {close[0]}?"
    return f"; there {'is' if len(known) == 1 else 'are'} {abridged(known, 10)}" if known else ""


def schema(keys: Keys) -> Body:
    def mapping(described: Mapping[str, str], types: Mapping[str, Body], **more: object) -> Body:
        properties = {name: {"description": text, **types[name]} for name, text in described.items()}
        return {"type": "object", "properties": properties, "additionalProperties": False, **more}

    def named(value: Body) -> Body:
        return {"type": "object", "minProperties": 1, "additionalProperties": value}

    text: Body = {"type": "string"}
    variables = {"type": ["object", "null"], "additionalProperties": {"type": ["string", "integer", "boolean"]}}
    pinned = [{"required": ["context"]}, {"required": ["server"]}]
    environment = mapping(OF_ENVIRONMENT, {"context": text, "server": text, "vars": variables}, anyOf=pinned)
    flags = {name: {"$ref": f"#/definitions/{name}"} for name in keys}
    helps = {name: key.help for name, key in keys.items()}
    own = dict.fromkeys(OF_SET, _repeated(text))
    parts = {
        "name": text,
        "environments": named(environment),
        "defaults": mapping(helps, flags) | {"type": ["object", "null"]},
        "sets": named(mapping(helps | OF_SET, flags | own) | {"type": ["object", "null"]}),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "kapplyx.yaml",
        **mapping(TOP, parts, required=["name", "environments", "sets"]),
        "definitions": {name: _repeated(_value(key)) if key.repeats else _value(key) for name, key in keys.items()},
    }


def _value(key: Key) -> Body:
    variable = {"type": "string", "pattern": r"\$\{"}
    if key.choices:
        return {"anyOf": [{"enum": list(key.choices)}, variable]}
    if key.type in ("boolean", "integer"):
        return {"anyOf": [{"type": key.type}, variable]}
    return {"type": {"duration": ["string", "number"], "version": "string"}.get(key.type, ["string", "integer"])}


def _repeated(value: Body) -> Body:
    return {"anyOf": [value, {"type": ["array", "null"], "items": value}]}
