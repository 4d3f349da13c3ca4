"""Decoding JSON into the message types that a subject allows."""

import json
import re
from collections import Counter
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, get_args

import msgspec

from billet import limits, messages, subjects
from billet.errors import Rejected, invalid, quoted, too_large
from billet.messages import Message

_DEEPEST_FIELD = 5
_INNER_TYPES = {"gang": messages.Gang, "pods": messages.PodSet, "rebalance": messages.Rebalance}
_ERRORS = (msgspec.MsgspecError, RecursionError, UnicodeDecodeError)


class _Channel:
    """The types that may be sent on one kind of subject."""

    def __init__(self, pattern: str, allowed: Any) -> None:
        self.pattern = f"{subjects.PREFIX}.{pattern}"
        self.decoder: msgspec.json.Decoder[Message] = msgspec.json.Decoder(allowed)
        self.types: dict[str, type[Message]] = {
            kind.__struct_config__.tag: kind for kind in get_args(allowed) or (allowed,)
        }


_CONFIG = _Channel("intent.<pool>.config", messages.ConfigMessage)
_WORKLOAD = _Channel("intent.<pool>.workload", messages.WorkloadMessage)
_REPORT = _Channel("report.<pool>.<target>", messages.CapacityReported)
_PROVISIONING = _Channel("provisioning.<pool>", messages.ProvisioningMessage)
_CHANNELS = (_CONFIG, _WORKLOAD, _REPORT, _PROVISIONING)


class _Typed(msgspec.Struct):
    type: str


class _Addressed(msgspec.Struct):
    workload: str


def decode(subject: str, data: bytes) -> tuple[Message, str]:
    """The message, and for a report the target that its subject names."""
    channel, target = _channel_of(subject)
    if len(data) > limits.MESSAGE_BYTES:
        raise too_large(f"the message has {len(data)} bytes; the limit is 512 KiB")
    message = _decode(channel, data)
    if isinstance(message, messages.CapacityReported) and (message.node_groups or message.devices):
        _refuse_repeated_keys(data)
    return message, target


def _refuse_repeated_keys(data: bytes) -> None:
    """Of two equal keys msgspec keeps the last, which would hide what is used on the first."""
    try:
        json.loads(data, object_pairs_hook=refuse_repeats, parse_int=str)
    except (RecursionError, ValueError):  # msgspec does not look into the fields that it skips.
        raise invalid("an unknown field is not UTF-8, or is nested too deeply; drop it") from None


def refuse_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise invalid(f"{quoted(name)} is named twice; name each node, device and field once")
    return found


def _decode(channel: _Channel, data: bytes) -> Message:
    try:
        if channel is _REPORT:
            # A decoder with only one type accepts a message that has no `type`, so check that.
            msgspec.json.decode(data, type=_Typed)
        return channel.decoder.decode(data)
    except _ERRORS:
        return _decode_or_explain(channel, data)


def workload_named_in(data: bytes) -> str | None:
    """The workload that a refused message was about, if that much can be read."""
    try:
        workload = msgspec.json.decode(data, type=_Addressed).workload
    except _ERRORS:
        return None
    return workload if len(workload) <= limits.WORKLOAD_ID_LENGTH else None


@lru_cache(maxsize=4096)
def _channel_of(subject: str) -> tuple[_Channel, str]:
    match subject.split(".")[2:]:
        case ["intent", pool, "config"]:
            found = _CONFIG, ""
        case ["intent", pool, "workload"]:
            found = _WORKLOAD, ""
        case ["provisioning", pool]:
            found = _PROVISIONING, ""
        case ["report", pool, *target] if target:
            found = _REPORT, subjects.dotted_name(".".join(target))
        case _:
            known = ", ".join(channel.pattern for channel in _CHANNELS)
            raise invalid(f"{quoted(subject)} is not a subject of Billet's; use one of {known}")
    subjects.pool_name(pool)
    return found


def _decode_or_explain(channel: _Channel, data: bytes) -> Message:
    """Decode again, treating `null` as absent. If that fails too, say what is wrong."""
    try:
        body = msgspec.json.decode(data)
    except RecursionError:
        raise invalid("the message is nested too deeply; send the fields of its type") from None
    except msgspec.ValidationError as error:
        raise too_large(f"{error}; use a smaller number") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise invalid(f"the message is not JSON ({error}); send one JSON object") from None
    if not isinstance(body, dict):
        raise invalid("the message is not a JSON object; send one object with a `type`")
    name = body.get("type")
    if not isinstance(name, str) or name not in channel.types:
        raise _wrong_type(channel, name)
    kind = channel.types[name]
    try:
        return msgspec.convert(_without_nulls(body, _DEEPEST_FIELD), kind)
    except msgspec.ValidationError as error:
        raise _wrong_field(kind, str(error)) from None


def _without_nulls(value: Any, depth: int) -> Any:
    if depth and isinstance(value, list):
        # Only the fields of a pod set or a node group: a node with nothing after it is empty.
        return [_without_nulls(one, 1) if isinstance(one, dict) else one for one in value]
    if not depth or not isinstance(value, dict):
        return value
    return {k: _without_nulls(v, depth - 1) for k, v in value.items() if v is not None}


def _wrong_type(channel: _Channel, name: object) -> Rejected:
    for other in _CHANNELS:
        if isinstance(name, str) and name in other.types:
            return invalid(f"type: {name} is not allowed here; send it on {other.pattern}")
    cause = f"{quoted(name)} is unknown" if isinstance(name, str) else "it is missing, or not text"
    return invalid(f"type: {cause}; on this subject use {' or '.join(channel.types)}")


def _wrong_field(kind: type[Message], error: str) -> Rejected:
    cause, _, path = error.rpartition(" - at `$.") if " - at `$." in error else (error, "", "")
    path = path.removesuffix("`")
    owner: Any = _INNER_TYPES.get(re.split(r"[.\[]", path)[0], kind)
    if unknown := re.fullmatch("Object contains unknown field `(.*)`", cause, re.DOTALL):
        fields = owner.__struct_fields__
        close = get_close_matches(unknown[1][:80], fields, n=1)
        fix = f"did you mean {close[0]}?" if close else f"the fields are {', '.join(fields)}"
        return invalid(f"{path or 'the message'} has an unknown field {quoted(unknown[1])}; {fix}")
    if missing := re.fullmatch("Object missing required field `(.*)`", cause):
        return invalid(f"{path}{'.' * bool(path)}{missing[1]} is missing; add it")
    if cause.startswith("Invalid enum value"):
        name = path.rpartition(".")[2]
        hint = next(field.type for field in msgspec.structs.fields(owner) if field.name == name)
        value = cause.removeprefix("Invalid enum value ")[:80]
        return invalid(f"{path}: {value} is not allowed; use {' or '.join(get_args(hint))}")
    if path == "rebalance":
        return invalid("rebalance: give a map, such as {} for the defaults, or leave it out")
    if path == "observed_at":
        return invalid(f"{path}: use RFC 3339 with an offset, such as 2030-01-31T12:00:00Z")
    return invalid(f"{path}: {cause[:1].lower()}{cause[1:200]}; see the wire reference")
