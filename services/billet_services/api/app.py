"""The routes."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any, Literal

import msgspec
from litestar import Litestar, Response, get, route
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp

from billet import (
    AnyEvent,
    Rejected,
    WorkloadDeleted,
    WorkloadEvent,
    WorkloadRequested,
    parse_duration,
    queries,
)
from billet import limits as contract
from billet.errors import quoted, too_large
from billet.queries.catalogue import QUERIES, read_request
from billet_scheduling.model.workload import PRESENT
from billet_services.api import access, inputs, limits, openapi
from billet_services.api.calls import Api, Call
from billet_services.api.event_stream import stream_events
from billet_services.api.inputs import AnyRequest
from billet_services.api.problems import problem_for

Method = Literal["GET", "PUT", "POST", "DELETE"]
Handler = Callable[[Call], Awaitable[Response[bytes]]]

_POOL = "/v1/pools/{pool:str}"


async def put_workload(call: Call) -> Response[bytes]:
    wait_s = _wait_in(inputs.single_parameters(call.request, "wait"))
    body = await inputs.object_in_body(call.request, contract.MESSAGE_BYTES)
    workload = inputs.workload_in(call.request, call.pool)
    message, _ = call.message_in(
        inputs.with_path_fields(body, type="workload.requested", workload=workload)
    )
    assert isinstance(message, WorkloadRequested)
    with call.sending() as client:
        if wait_s:
            with call.api.waits.one():
                async with call.until_interrupted():
                    state = await client.place(
                        message, ref=call.ref, wait=True, longest_wait_s=wait_s
                    )
            call.check_token_again()
        else:
            state = await client.place(message, ref=call.ref)
    status = HTTPStatus.OK if state.phase in PRESENT else HTTPStatus.ACCEPTED
    return _event_reply(call, state, status)


async def get_workload(call: Call) -> Response[bytes]:
    access.check_reading(call.grant)
    inputs.single_parameters(call.request)
    workload = inputs.workload_in(call.request, call.pool)
    return _event_reply(call, await call.api.client_of(call.pool).state(workload))


async def delete_workload(call: Call) -> Response[bytes]:
    workload = inputs.workload_in(call.request, call.pool)
    return await _send(call, {"type": "workload.deleted", "workload": workload})


async def put_report(call: Call) -> Response[bytes]:
    body = await inputs.object_in_body(call.request, contract.MESSAGE_BYTES)
    target = call.request.path_params["name"]
    return await _send(call, inputs.with_path_fields(body, type="capacity.reported", target=target))


async def post_message(call: Call) -> Response[bytes]:
    return await _send(call, await inputs.object_in_body(call.request, contract.MESSAGE_BYTES))


async def get_query(call: Call) -> Response[bytes]:
    name = _query_named_in(call)
    fields = inputs.fields_in_parameters(call.request, QUERIES[name].request)
    return await _ask(call, name, read_request(name, fields, from_text=True))


async def post_query(call: Call) -> Response[bytes]:
    name = _query_named_in(call)
    inputs.single_parameters(call.request)
    fields = await inputs.object_in_body(call.request, limits.QUERY_BYTES)
    return await _ask(call, name, read_request(name, fields))


_ROUTES: list[tuple[Method, str, Handler]] = [
    ("PUT", "/workloads/{id:path}", put_workload),
    ("GET", "/workloads/{id:path}", get_workload),
    ("DELETE", "/workloads/{id:path}", delete_workload),
    ("PUT", "/targets/{name:str}/report", put_report),
    ("POST", "/messages", post_message),
    ("GET", "/queries/{name:str}", get_query),
    ("POST", "/queries/{name:str}", post_query),
]


async def _send(call: Call, document: dict[str, Any]) -> Response[bytes]:
    inputs.single_parameters(call.request)
    message, target = call.message_in(document)
    with call.sending() as client:
        answer = await client.send(message, target=target, ref=call.ref)
    if isinstance(message, WorkloadDeleted):
        _check_released(call, answer)
    return _event_reply(call, answer)


def _check_released(call: Call, answer: AnyEvent) -> None:
    """A deletion with the key of its request counts as a repeat, and must not pass for done."""
    access.check_answer(call.grant, answer)
    if isinstance(answer, WorkloadEvent) and answer.phase != "released":
        raise Rejected(
            "outdated",
            f"{quoted(answer.workload)} is {answer.phase}, and an earlier message for it had this "
            "Idempotency-Key. If that was this deletion, it was applied, and the ID has been "
            "requested anew since. If it was the request, give the deletion a key of its own",
        )


async def _ask(call: Call, name: str, request: object) -> Response[bytes]:
    request = access.allowed_query(call.grant, name, request)
    client = call.api.client_of(call.pool)
    if name == "pools":
        pools = [pool for pool in await client.pools() if access.has_pool(call.grant, pool)]
        return _json(queries.Pools(pools=pools))
    if call.grant and call.grant.queues:
        reply = await client.query(name, request, QUERIES[name].reply)
        return _json(access.visible_reply(call.grant.queues, reply))
    return _json(await client.query(name, request, msgspec.Raw))


def _query_named_in(call: Call) -> str:
    name: str = call.request.path_params["name"]
    if name not in QUERIES:
        raise Rejected(
            "unknown_route", f"{quoted(name)} is not a query; use one of {', '.join(QUERIES)}"
        )
    return name


def _wait_in(parameters: dict[str, str]) -> float:
    try:
        wait_s = parse_duration(parameters.get("wait", 0)) / 1e6
    except Rejected as error:
        raise Rejected(error.reason, f"wait: {error}") from None
    if wait_s > limits.LONGEST_WAIT_S:
        raise too_large(f"wait: use up to {limits.LONGEST_WAIT_S // 60}m, and then ask again")
    return wait_s


def _event_reply(call: Call, event: AnyEvent, status: int = HTTPStatus.OK) -> Response[bytes]:
    access.check_answer(call.grant, event)
    return _json(event, status)


def _json(value: object, status: int = HTTPStatus.OK) -> Response[bytes]:
    return Response(msgspec.json.encode(value), status_code=status, media_type="application/json")


def create_app(api: Api) -> Litestar:
    description = msgspec.json.encode(openapi.document())

    def routed(method: Method, path: str, handler: Handler) -> HTTPRouteHandler:
        @route(_POOL + path, http_method=method, status_code=HTTPStatus.OK)
        async def handle(request: AnyRequest) -> Response[bytes]:
            with api.admit(request) as call:
                return await handler(call)

        return handle

    @get(_POOL + "/events")
    async def events(request: AnyRequest) -> ASGIApp:
        async def respond(_scope: Any, _receive: Any, send: Any) -> None:
            with api.admit(request) as call:
                await stream_events(call, send)

        return respond

    @get("/openapi.json")
    async def described() -> Response[bytes]:
        return Response(description, media_type="application/json")

    @get("/livez")
    async def livez() -> str:
        return "OK\n"

    @get("/readyz")
    async def readyz() -> str:
        api.bus.connected()
        return "OK\n"

    return Litestar(
        [*(routed(*one) for one in _ROUTES), events, described, livez, readyz],
        exception_handlers={Exception: problem_for},
        openapi_config=None,
        logging_config=None,
        debug=False,
    )
