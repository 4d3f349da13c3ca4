"""`/openapi.json`, made from the contract's types.

Litestar's own generator reads a handler's signature, which here says nothing: a body is checked as
a message on the bus would be, so that both give the same errors.
"""

from typing import Any

import msgspec

from billet import events, messages
from billet import limits as contract
from billet.queries.catalogue import QUERIES
from billet_services.api import limits, problems
from billet_services.api.inputs import parameter_types

Json = dict[str, Any]

_SCHEMAS = "#/components/schemas"
_POOL = "/v1/pools/{pool}"
_TEXT = {"type": "string"}
_NAME = _TEXT | {"pattern": r"^[A-Za-z0-9][A-Za-z0-9_-]*(\.[A-Za-z0-9][A-Za-z0-9_-]*)*$"}
_TYPES = {
    "Message": messages.Message,
    "Event": events.AnyEvent,
    "WorkloadEvent": events.AnyWorkloadEvent,
}


def document() -> Json:
    schemas = _schemas()
    paths = _workload_paths() | _other_paths()
    for name in QUERIES:
        paths[f"/queries/{name}"] = _query_path(name, schemas)
    pool = _TEXT | {"pattern": "^[a-z0-9][a-z0-9_-]*$", "maxLength": contract.POOL_NAME_LENGTH}
    shared = [
        _parameter("pool", "path", pool | {"examples": ["default"]}, "The pool."),
        _parameter("traceparent", "header", _TEXT, "A W3C trace context, which Billet continues."),
    ]
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Billet",
            "version": "1",
            "description": "Version 1 only grows. Skip the fields, reasons and types of event that "
            "you do not know.",
            "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
        },
        "security": [{"token": []}, {}],
        "paths": {
            _POOL + path: item | {"parameters": shared + item.get("parameters", [])}
            for path, item in paths.items()
        },
        "components": {
            "schemas": schemas,
            "responses": {
                f"Status{status.value}": {
                    "description": f"The reason is {' or '.join(reasons)}.",
                    "content": {problems.MEDIA_TYPE: {"schema": _ref("Problem")}},
                }
                for status, reasons in problems.STATUSES.items()
            },
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _schemas() -> Json:
    others = [problems.Problem, *(kind for query in QUERIES.values() for kind in query)]
    unions, schemas = msgspec.json.schema_components(
        [*_TYPES.values(), *others], ref_template=_SCHEMAS + "/{name}"
    )
    schemas |= zip(_TYPES, unions, strict=False)
    report = schemas["CapacityReported"]
    schemas["WorkloadBody"] = _without(schemas["WorkloadRequested"], "type", "workload")
    schemas["ReportBody"] = _without(report, "type") | {"title": "ReportBody", "required": []}
    schemas["WorkloadBody"]["title"] = "WorkloadBody"
    # In `/messages` a report is as in a file.
    report["properties"]["target"] = _NAME
    report["required"] = ["type", "target"]
    return schemas


def _without(schema: Json, *fields: str) -> Json:
    return schema | {
        "properties": {k: v for k, v in schema["properties"].items() if k not in fields},
        "required": [name for name in schema["required"] if name not in fields],
    }


def _workload_paths() -> Json:
    id_ = _TEXT | {"minLength": 1, "maxLength": contract.WORKLOAD_ID_LENGTH}
    longest = f"{limits.LONGEST_WAIT_S // 60}m"
    wait = _parameter(
        "wait", "query", _TEXT, f"How long to wait for a place: 30s, up to {longest}."
    )
    state = _content("WorkloadEvent")
    return {
        "/workloads/{id}": {
            "parameters": [
                _parameter("id", "path", id_, "The workload's ID. It may hold slashes.")
            ],
            "put": _operation(
                "placeWorkload",
                "Ask for a place.",
                {"200": ("It has a place.", state), "202": ("It has no place.", state)},
                body="WorkloadBody",
                parameters=[wait, _idempotency_key()],
            ),
            "get": _operation("getWorkload", "Read its state.", {"200": ("Its state.", state)}),
            "delete": _operation(
                "releaseWorkload",
                "Release it. An unknown ID is no error.",
                {"200": ("Its state.", state)},
                parameters=[_idempotency_key()],
            ),
        }
    }


def _other_paths() -> Json:
    answer = {"200": ("The event that answers it.", _content("Event"))}
    seq = _TEXT | {"pattern": "^[0-9]{1,16}$"}
    stream = "Each has its `seq` as `id`, its type as `event`, and an `Event` as `data`."
    return {
        "/targets/{name}/report": {
            "parameters": [_parameter("name", "path", _NAME, "The target.")],
            "put": _operation(
                "reportCapacity",
                "Send a whole snapshot of a target. A missing `observed_at` is now.",
                answer,
                body="ReportBody",
                parameters=[_idempotency_key()],
            ),
        },
        "/messages": {
            "post": _operation(
                "sendMessage",
                "Send any one message.",
                answer,
                body="Message",
                parameters=[_idempotency_key()],
            )
        },
        "/events": {
            "get": _operation(
                "followEvents",
                "Follow the pool's events, as server-sent events.",
                {"200": (stream, {"text/event-stream": {"schema": {}}})},
                parameters=[
                    _parameter("Last-Event-ID", "header", seq, "Resume after this `seq`."),
                    _parameter("after", "query", seq, "The same. 0 gives all that are kept."),
                    _parameter("type", "query", _TEXT, "Such as workload.placed or workload.*."),
                    _parameter(
                        "follow",
                        "query",
                        {"type": "boolean", "default": True},
                        "If false, the stream ends after the stored events.",
                    ),
                ],
            )
        },
    }


def _query_path(name: str, schemas: Json) -> Json:
    request, reply = QUERIES[name]
    schema, types = schemas[request.__name__], parameter_types(request)
    summary, replies = f"Ask `{name}`.", {"200": ("The reply.", _content(reply.__name__))}
    path = {"post": _operation(f"ask{name.title()}", summary, replies, body=request.__name__)}
    if types.keys() >= set(schema["required"]):
        parameters = [
            _field_as_parameter(field, schema["properties"][field])
            | {"required": field in schema["required"]}
            for field in types
        ]
        path["get"] = _operation(f"get{name.title()}", summary, replies, parameters=parameters)
    return path


def _field_as_parameter(name: str, schema: Json) -> Json:
    if schema.get("type") == "object":
        pairs = {"type": "array", "items": _TEXT | {"pattern": "="}}
        return _parameter(name, "query", pairs, "NAME=VALUE. Repeat it for each.")
    # A parameter cannot be null. It is left out instead.
    stated = next((one for one in schema.get("anyOf", ()) if one != {"type": "null"}), schema)
    return {"name": name, "in": "query", "schema": stated}


def _operation(
    name: str,
    summary: str,
    replies: dict[str, tuple[str, Json]],
    *,
    body: str | None = None,
    parameters: list[Json] | None = None,
) -> Json:
    responses: Json = {
        status: {"description": words, "content": content}
        for status, (words, content) in replies.items()
    }
    for error in problems.STATUSES:
        responses[str(error.value)] = {"$ref": f"#/components/responses/Status{error.value}"}
    return {
        "operationId": name,
        "summary": summary,
        "parameters": parameters or [],
        **({"requestBody": {"content": _content(body)}} if body else {}),
        "responses": responses,
    }


def _idempotency_key() -> Json:
    return _parameter(
        "Idempotency-Key",
        "header",
        _TEXT | {"minLength": 1, "maxLength": contract.REF_LENGTH},
        "The message's ref. A repeat with the same key is only answered again.",
    )


def _parameter(name: str, place: str, schema: Json, description: str) -> Json:
    required = place == "path"
    return {
        "name": name,
        "in": place,
        "required": required,
        "description": description,
        "schema": schema,
    }


def _content(name: str) -> Json:
    return {"application/json": {"schema": _ref(name)}}


def _ref(name: str) -> Json:
    return {"$ref": f"{_SCHEMAS}/{name}"}
