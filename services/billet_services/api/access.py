"""What each role and confinement may send, ask and see. Each check raises `Rejected` (`forbidden`).

A grant of None is that of an API without tokens, which may do everything.
"""

from typing import Any

from msgspec.structs import replace

from billet import AnyEvent, WorkloadEvent, messages, queries, subjects
from billet.errors import forbidden, quoted
from billet.messages import Message
from billet_services.api.tokens import EVERY_POOL, Grant, Role

_MAY_SEND: dict[Role, Any] = {
    "viewer": (),
    "requester": messages.WorkloadMessage,
    "operator": messages.WorkloadMessage | messages.ConfigMessage,
    "provisioner": messages.ProvisioningMessage,
    "agent": messages.CapacityReported,
}
_WORKLOAD_TYPES = [kind.__struct_config__.tag for kind in messages.WorkloadMessage.__args__]
_QUERIES_WHEN_CONFINED = (
    "pools",
    "summary",
    "queues",
    "find",
    "line",
    "show",
    "explain",
    "fill",
    "plan",
    "history",
    "stays",
    "usage",
)
"""The other queries name or count workloads without their queues, so they cannot be filtered."""


def has_pool(grant: Grant | None, pool: str) -> bool:
    return grant is None or pool in grant.pools or EVERY_POOL in grant.pools


def check_pool(grant: Grant | None, pool: str) -> None:
    if not has_pool(grant, pool):
        raise forbidden(f"this token is not for the pool {pool}; use one that is")


def check_reading(grant: Grant | None) -> None:
    if grant and grant.role == "agent":
        raise forbidden("the role agent may only report; use a token of another role")


def allowed_message(grant: Grant | None, message: Message, target: str) -> Message:
    """The message as it may be sent. Placement enforces the token's queues."""
    if grant is None:
        return message
    roles = [role for role, kinds in _MAY_SEND.items() if isinstance(message, kinds)]
    if grant.role not in roles:
        raise forbidden(
            f"the role {grant.role} may not send {message.__struct_config__.tag}; "
            f"use a token of the role {' or '.join(roles)}"
        )
    if grant.targets and target not in grant.targets:
        raise forbidden(f"this token may not report for {target}; use that target's own")
    if grant.queues and isinstance(message, messages.WorkloadMessage):
        return replace(message, only_in_queues=_narrowed(grant.queues, message.only_in_queues))
    return message


def _narrowed(allowed: list[str], asked: object) -> list[str]:
    if not asked:
        return allowed
    if not isinstance(asked, list) or not all(str(name).lower() in allowed for name in asked):
        raise forbidden(f"only_in_queues: this token has only {', '.join(allowed)}; leave it out")
    return asked


def may_see(grant: Grant | None, event: AnyEvent) -> bool:
    if not (grant and grant.queues):
        return True
    return isinstance(event, WorkloadEvent) and event.queue in grant.queues


def check_answer(grant: Grant | None, event: AnyEvent) -> None:
    """The ID may have passed to another queue since the message was applied."""
    if isinstance(event, WorkloadEvent) and not may_see(grant, event):
        raise _not_yours(event.workload)


def allowed_query(grant: Grant | None, name: str, request: Any) -> Any:
    """The request as it may be asked."""
    check_reading(grant)
    if not (grant and grant.queues):
        return request
    if name not in _QUERIES_WHEN_CONFINED:
        raise forbidden(
            f"a token that is confined to queues may not ask `{name}`; "
            f"it may ask {', '.join(_QUERIES_WHEN_CONFINED)}"
        )
    match request:
        case queries.FindRequest(queue=None) if len(grant.queues) == 1:
            return replace(request, queue=grant.queues[0])
        case (
            queries.FindRequest()
            | queries.StaysRequest(queue=str())
            | queries.UsageRequest(queue=str())
        ) if (request.queue or "").lower() not in grant.queues:
            raise forbidden(f"queue: give {' or '.join(grant.queues)}, which this token has")
        case queries.FillRequest() if request.messages or request.without:
            raise forbidden("a token that is confined to queues may not give messages or without")
        case queries.HistoryRequest() | queries.StaysRequest() | queries.UsageRequest():
            return replace(request, only_in_queues=_narrowed(grant.queues, request.only_in_queues))
        case queries.PlanRequest():
            planned = [_confined(grant.queues, document) for document in request.messages]
            return replace(request, messages=planned)
    return request


def _confined(allowed: list[str], document: dict[str, Any]) -> dict[str, Any]:
    if document.get("type") not in _WORKLOAD_TYPES:
        raise forbidden(
            f"a token that is confined to queues may plan only {', '.join(_WORKLOAD_TYPES)}"
        )
    return document | {"only_in_queues": _narrowed(allowed, document.get("only_in_queues"))}


def visible_reply(allowed: list[str], reply: Any) -> Any:
    """The reply to an `allowed_query`, without the workloads of other queues."""

    def own(rows: list[Any]) -> list[Any]:
        return [row for row in rows if row.queue in allowed]

    def with_own_dependencies(row: Any) -> Any:
        return replace(row, depends_on=own(row.depends_on))

    match reply:
        case queries.WorkloadView() if reply.queue not in allowed:
            raise _not_yours(reply.workload)
        case queries.Explanation():
            return with_own_dependencies(replace(reply, victims=own(reply.victims)))
        case queries.Line():
            return replace(reply, workloads=list(map(with_own_dependencies, own(reply.workloads))))
        case queries.Found():
            return replace(reply, workloads=own(reply.workloads))
        case queries.Plan():
            rows = own(reply.workloads)
            keys = {subjects.workload_key(row.workload) for row in rows}
            warnings = [one for one in reply.warnings if subjects.workload_key(one.name) in keys]
            return replace(reply, workloads=rows, warnings=warnings)
    return reply


def _not_yours(workload: str) -> Exception:
    return forbidden(f"workload {quoted(workload)} is in a queue that this token does not have")
