"""Every error as `application/problem+json` (RFC 9457), with Billet's reason and message."""

import logging
from http import HTTPStatus
from typing import Any

import msgspec
from litestar import Request, Response
from litestar.exceptions import HTTPException

from billet import BilletError, Forbidden, Rejected, Unavailable
from billet_runtime.telemetry.logs import without_secrets

MEDIA_TYPE = "application/problem+json"
STATUSES = {
    HTTPStatus.BAD_REQUEST: ("invalid", "clock_skew"),
    HTTPStatus.UNAUTHORIZED: ("unauthenticated",),
    HTTPStatus.FORBIDDEN: ("forbidden",),
    HTTPStatus.NOT_FOUND: ("unknown_workload", "unknown_target", "unknown_route"),
    HTTPStatus.METHOD_NOT_ALLOWED: ("wrong_method",),
    HTTPStatus.REQUEST_TIMEOUT: ("too_slow",),
    HTTPStatus.CONFLICT: ("immutable", "in_use", "no_room", "not_movable", "outdated"),
    HTTPStatus.GONE: ("expired",),
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: ("too_large",),
    HTTPStatus.UNSUPPORTED_MEDIA_TYPE: ("not_json",),
    HTTPStatus.MISDIRECTED_REQUEST: ("wrong_host",),
    HTTPStatus.TOO_MANY_REQUESTS: ("too_many",),
    HTTPStatus.INTERNAL_SERVER_ERROR: ("internal",),
    HTTPStatus.SERVICE_UNAVAILABLE: ("unavailable",),
}
"""The reasons that have each status."""

_STATUS_OF = {reason: status for status, reasons in STATUSES.items() for reason in reasons}
_HEADERS = {
    "unauthenticated": {"WWW-Authenticate": "Bearer"},
    "too_many": {"Retry-After": "1"},
    "unavailable": {"Retry-After": "1"},
}

_log = logging.getLogger(__name__)


class Problem(msgspec.Struct, kw_only=True):
    """An error. `message` names the cause and the fix."""

    title: str
    status: int
    detail: str
    """The same as `message`, under the name that RFC 9457 gives it."""
    reason: str
    message: str


class MayStillBeApplied(Unavailable):
    """A message was sent, and has had no answer."""


def problem_for(request: Request[Any, Any, Any], error: Exception) -> Response[bytes]:
    reason, message = _reason_and_message(error)
    message = without_secrets(message)  # It may quote a token that was put in the wrong place.
    # A reason that a later Billet adds is still a refusal of this request.
    status = _STATUS_OF.get(reason, HTTPStatus.CONFLICT)
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        _log.info("refused: %s", message, extra={"token_name": request.state.get("token_name")})
    problem = Problem(
        title=status.phrase, status=status.value, detail=message, reason=reason, message=message
    )
    headers = _HEADERS.get(reason) or getattr(error, "headers", None)
    return Response(
        msgspec.json.encode(problem), status_code=status, media_type=MEDIA_TYPE, headers=headers
    )


def _reason_and_message(error: BaseException) -> tuple[str, str]:
    match error:
        case Rejected():
            return error.reason, error.message
        case MayStillBeApplied():
            advice = "The message may still be applied; send it again with the same Idempotency-Key"
            return "unavailable", f"{error}. {advice}"
        case Unavailable():
            return "unavailable", str(error)
        case Forbidden():
            return "forbidden", f"the API's own login is too narrow: {error}"
        case BilletError():
            return "internal", str(error)
        case HTTPException(status_code=HTTPStatus.NOT_FOUND):
            return "unknown_route", "there is no such route; /openapi.json lists them"
        case HTTPException(status_code=HTTPStatus.METHOD_NOT_ALLOWED):
            return "wrong_method", "this route does not take that method; see /openapi.json"
        case HTTPException() if error.status_code < HTTPStatus.INTERNAL_SERVER_ERROR:
            return "invalid", error.detail
    _log.error("cannot answer a request", exc_info=error)
    return "internal", "the API failed; its log has the cause"
