"""Reading a request's path, parameters and body. Each function raises `Rejected` for a fault."""

import asyncio
import json
import math
from collections.abc import Collection
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec.inspect
from litestar import Request

from billet import Rejected
from billet.errors import invalid, quoted, too_large
from billet_scheduling.messages.decoding import refuse_repeats
from billet_services.api import limits

AnyRequest = Request[Any, Any, Any]


def workload_in(request: AnyRequest, pool: str) -> str:
    """It is read from the path as it was sent, since the router drops repeated slashes."""
    prefix = f"/v1/pools/{pool}/workloads/"
    try:
        path = unquote(request.scope["raw_path"].decode(), errors="strict")
    except UnicodeError:
        raise invalid("the workload's ID is not UTF-8; percent-encode it as that") from None
    if not path.startswith(prefix):
        raise invalid(f"write the path as {prefix}ID")
    return path.removeprefix(prefix)


def parameters_of(request: AnyRequest, known: Collection[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    try:
        text = request.scope["query_string"].decode()
        pairs = parse_qsl(text, keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise invalid("a parameter is not UTF-8; percent-encode it as that") from None
    for name, value in pairs:
        if name not in known:
            fix = f"use {', '.join(known)}" if known else "this route takes none"
            raise invalid(f"{quoted(name)} is not a parameter here; {fix}")
        found.setdefault(name, []).append(value)
    return found


def single_parameters(request: AnyRequest, *known: str) -> dict[str, str]:
    return {name: _only(name, values) for name, values in parameters_of(request, known).items()}


def _only(name: str, values: list[str]) -> str:
    if len(values) > 1:
        raise invalid(f"{name} is given twice; keep one")
    return values[0]


def parameter_types(kind: type[msgspec.Struct]) -> dict[str, msgspec.inspect.Type]:
    """The fields of a query's request that can be parameters. Lists of objects need a body."""
    info = msgspec.inspect.type_info(kind)
    assert isinstance(info, msgspec.inspect.StructType)
    nested = (msgspec.inspect.StructType, msgspec.inspect.DictType)
    return {
        field.name: field.type
        for field in info.fields
        if not isinstance(getattr(field.type, "item_type", None), nested)
    }


def fields_in_parameters(request: AnyRequest, kind: type[msgspec.Struct]) -> dict[str, Any]:
    """A list is a repeated parameter, and so is a map: `resources=cpu=2&resources=gpu=1`."""
    types, fields = parameter_types(kind), dict[str, Any]()
    for name, values in parameters_of(request, types).items():
        if isinstance(types[name], msgspec.inspect.DictType):
            fields[name] = _map_of(name, values)
        elif isinstance(types[name], msgspec.inspect.ListType):
            fields[name] = values
        else:
            fields[name] = _only(name, values)
    return fields


def _map_of(name: str, pairs: list[str]) -> dict[str, str | list[str]]:
    found: dict[str, list[str]] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise invalid(f"{name}: {quoted(pair)} is not NAME=VALUE; write it like {name}=a=1")
        found.setdefault(key, []).append(value)
    return {key: values if len(values) > 1 else values[0] for key, values in found.items()}


async def object_in_body(request: AnyRequest, most_bytes: int) -> dict[str, Any]:
    """An empty body is an empty object."""
    body = await _body_of(request, most_bytes)
    try:
        value = json.loads(
            body or b"{}",
            object_pairs_hook=refuse_repeats,
            parse_float=_finite,
            parse_constant=_finite,
        )
    except (ValueError, RecursionError) as error:
        raise invalid(f"the body is not JSON ({str(error)[:200]}); send one JSON object") from None
    if not isinstance(value, dict):
        raise invalid("the body is not a JSON object; send one object")
    return value


def _finite(text: str) -> float:
    """On the bus, NaN and infinity would become `null`, and so pass for a field left out."""
    if not math.isfinite(number := float(text)):
        raise invalid(f"{quoted(text)} is not a finite number; give one")
    return number


async def _body_of(request: AnyRequest, most_bytes: int) -> bytes:
    body, size = bytearray(), request.content_length or 0
    try:
        async with asyncio.timeout(limits.BODY_TIMEOUT_S):
            while size <= most_bytes:
                event = await request.receive()
                if event["type"] != "http.request":
                    raise invalid("the connection closed before the body was whole")
                body += event.get("body", b"")
                size = len(body)
                if size <= most_bytes and not event.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        raise Rejected("too_slow", f"send the body within {limits.BODY_TIMEOUT_S} s") from None
    raise too_large(f"the body is over the limit of {most_bytes // 1024:,} KiB; make it smaller")


def with_path_fields(document: dict[str, Any], **fields: str) -> dict[str, Any]:
    """Add what the route says. The body may repeat that, but not contradict it."""
    for name, value in fields.items():
        if str(document.get(name) or value).lower() != value.lower():
            raise invalid(f"{name}: the route says {quoted(value)}; leave it out of the body")
    return document | fields
