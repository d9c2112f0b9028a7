"""Turn HTTP replies into typed errors, and check that a success has the expected shape. No other module makes these.

A code alone proves nothing: a gateway in front of the server sends the same ones, and a webhook picks its own.
"""

import base64
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from kapplyx.core.errors import ApiError, Conflict, Denied, Forbidden, ForeignReply, Invalid, NotFound
from kapplyx.core.model import Body
from kapplyx.core.paths import dig

UNSERVED = b"404 page not found\n"
"""What the API server says of a group or custom kind that it does not serve. So does many a gateway written in Go."""

REFUSALS = (401, 403)
"""The codes with which a proxy that checks access itself, such as Rancher's, turns a request away."""

_LONGEST_REASON = 400
_TELLING = 8  # so many characters in a row count as a quotation
_TITLE = re.compile(r"<title>([^<]*)", re.IGNORECASE)
_BY_CODE: dict[int, type[ApiError]] = {403: Forbidden, 404: NotFound, 409: Conflict, 422: Invalid}
# Only at the start of a message, since the rest may quote the user's own values.
_DENIAL = re.compile(
    r'(?:\S+ (?:"[^"]*" )?is forbidden: )?'
    r'(?:admission webhook "[^"]*" denied the request'
    r"|(?:\w+AdmissionPolicy|policy) '[^']*' (?:with binding '[^']*' )?denied request)"
)


def error_for(code: int, reason: str | None, body: Any, *, from_server: bool = False) -> ApiError:
    """The error for a reply with this HTTP code and reason phrase, whose body was this JSON or None.

    `from_server` says that the API server is known to have sent it, even if the body is no Status.
    """
    error = _BY_CODE.get(code, ApiError)
    answer = f"{code} {reason or ''}".strip()
    if code >= 400 and dig(body, "kind") == "Status":
        message, details = str(body.get("message") or f"the server answered {answer}"), body.get("details")
        error = Denied if _DENIAL.match(message) else error
        return error(code, message, details if isinstance(details, dict) else None)
    # Any other body may echo the request, so only `proxy_refusal` shows a part of one.
    if code >= 400 and from_server:
        return error(code, f"the server answered {answer}")
    return ForeignReply(code, f"the answer ({answer}) is not a Kubernetes API server's, but perhaps a gateway's")


def proxy_refusal(code: int, data: bytes, body: Any, logins: Iterable[str], sent: Body | None) -> ForeignReply:
    """The error for a proxy's own 401 or 403, with its reason. `body` is the JSON of `data`, or None.

    The reason may echo the request, so whatever it quotes of `logins` (the values of authorization headers) or of the
    data in the object that was `sent` is masked.
    """
    private = [secret for login in logins for secret in _secrets_in(login)]
    for key in ("data", "stringData"):
        if isinstance(values := dig(sent, key), dict):
            private += [value for value in values.values() if isinstance(value, str) and len(value) >= _TELLING]
    reason = _reason(data, body).strip()
    shown = " ".join(_masked(reason[: _LONGEST_REASON + _TELLING], private).split())
    if len(reason) > _LONGEST_REASON + _TELLING:
        shown = f"{shown[:-_TELLING]}..."  # the end may be the start of a quotation
    return ForeignReply(code, f"a proxy answered {code}{': ' if shown else ''}{shown}")


def _reason(data: bytes, body: Any) -> str:
    """The message in a JSON reply, the title of a web page, or plain text."""
    if body is not None:
        places = (("message",), ("Message",), ("error", "message"), ("error_description",), ("error",), ("detail",))
        return next((text for place in places if isinstance(text := dig(body, *place), str)), "")
    text = data[:10_000].decode(errors="replace")
    if text.lstrip().startswith("<"):
        return title[1] if (title := _TITLE.search(text)) else ""
    return text


def _secrets_in(login: str) -> list[str]:
    scheme, _, value = login.partition(" ")
    if scheme == "Basic":
        with suppress(ValueError):
            return [value, base64.b64decode(value).decode(errors="replace").partition(":")[2]]
    return [value]


def _masked(text: str, private: list[str]) -> str:
    hidden: set[int] = set()
    for secret in filter(None, private):
        width = min(len(secret), _TELLING)
        for start in range(len(text) - width + 1):
            if text[start : start + width] in secret:
                hidden.update(range(start, start + width))
    return "".join(each if at not in hidden else "" if at - 1 in hidden else "***" for at, each in enumerate(text))


def is_unserved(path: str, discover: Callable[[str], Body | None]) -> bool:
    """Whether discovery agrees that nothing is served at `path`. `discover` gives None for no proper answer."""
    root, *parts = path.strip("/").split("/")
    if root != "apis" or len(parts) < 2 or not (groups := discover("/apis")):
        return False
    group, version, *rest = parts
    versions = [each for entry in groups.get("groups") or [] for each in entry.get("versions") or []]
    if not any(each.get("groupVersion") == f"{group}/{version}" for each in versions):
        return True
    if not rest or not (served := discover(f"/apis/{group}/{version}")):
        return False
    plural = rest[2] if rest[0] == "namespaces" and len(rest) > 2 else rest[0]
    return all(entry["name"] != plural for entry in served.get("resources") or [])


# What the body of a success must look like. Each request names one of these.


def is_typed(body: Body) -> bool:
    """Check only that the body has a kind: a POST or DELETE may answer with a Status, or an object of another kind."""
    if body.get("kind") == "Status":
        return body.get("status") == "Success"
    return isinstance(body.get("kind"), str) and isinstance(body.get("metadata"), dict)


def is_object(body: Body) -> bool:
    return is_typed(body) and isinstance(dig(body, "metadata", "name"), str)


def is_list(body: Body) -> bool:
    items = body.get("items") or []
    return (
        is_typed(body)
        and ("items" in body or body["kind"].endswith(("List", "Table")))
        and isinstance(items, list)
        and all(isinstance(dig(item, "metadata"), dict) for item in items)
    )


def is_discovery(body: Body) -> bool:
    """Whether the body is a discovery document. Some aggregated servers leave its kind out."""
    kinds = ("APIVersions", "APIGroupList", "APIGroupDiscoveryList", "APIResourceList")
    return body.get("kind") in kinds or "groupVersion" in body


def is_version(body: Body) -> bool:
    return "gitVersion" in body


def is_event(line: Any) -> bool:
    """Whether a line of a watch is a well-formed event."""
    if dig(line, "type") == "ERROR":
        return bool(dig(line, "object", "kind") == "Status")
    return dig(line, "type") in ("ADDED", "MODIFIED", "DELETED", "BOOKMARK") and isinstance(
        dig(line, "object", "metadata", "resourceVersion"), str
    )
