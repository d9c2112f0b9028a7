"""What a refusal means. Every typed error of the API is made here, so that nothing else looks at HTTP codes."""

from typing import Any

from kapplyx.core.errors import ApiError, Conflict, Forbidden, Invalid, NotFound

_BY_CODE: dict[int, type[ApiError]] = {403: Forbidden, 404: NotFound, 409: Conflict, 422: Invalid}


def error_for(code: int, reason: str | None, body: Any) -> ApiError:
    """The error for a reply with this HTTP code and reason phrase, whose body was this JSON or None."""
    error = _BY_CODE.get(code, ApiError)
    if isinstance(body, dict) and "message" in body:
        return error(code, str(body["message"]), body.get("details"))
    # Anything but a Status comes from a proxy or a missing API, and may echo the request.
    return error(code, f"the server answered {code} {reason}")
