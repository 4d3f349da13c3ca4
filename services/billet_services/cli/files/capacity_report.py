"""Reads ARO-HCP's `CapacityReport` resource as a report of the contract."""

from collections import Counter
from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from billet.errors import invalid
from billet.quantities import format_resources, parse_quantity
from billet_services.cli.files.scalars import type_of, typed

KIND = "CapacityReport"

_Time = Annotated[datetime, Meta(tz=True)]


class _Condition(Struct, rename="camel"):
    type: str
    status: str
    last_transition_time: _Time | None = None


class _Sku(Struct):
    allocatable: dict[str, str] = field(default_factory=dict)


class _ControlPlanes(Struct):
    ready: list[str] = field(default_factory=list, name="readyResourceIDs")
    not_ready: list[str] = field(default_factory=list, name="notReadyResourceIDs")


class _Status(Struct, rename="camel"):
    conditions: list[_Condition] = field(default_factory=list)
    last_reported_at: _Time | None = None
    nodes: list[_Sku] = field(default_factory=list)
    requested: dict[str, str] = field(default_factory=dict)
    usage: dict[str, str] = field(default_factory=dict)
    hosted_control_planes: _ControlPlanes = field(default_factory=_ControlPlanes)


class _Resource(Struct):
    status: _Status = field(default_factory=_Status)


def as_report(resource: dict[str, Any]) -> dict[str, Any]:
    """The fields of `capacity.reported`. Raises `Rejected` if the resource is malformed."""
    try:
        status = msgspec.convert(typed(resource, type_of(_Resource)), _Resource).status
    except msgspec.ValidationError as error:
        raise invalid(f"this {KIND} is malformed: {error}") from None
    condition = next((one for one in status.conditions if one.type == "ReportCurrent"), None)
    # YAML tools may write the status back as an unquoted `true`.
    if condition is None or condition.status.lower() != "true":
        # Use the time of the failure, or Billet would keep the last good report as the newer one.
        times = [status.last_reported_at, condition.last_transition_time if condition else None]
        return {"current": False, "observed_at": max(filter(None, times), default=None)}
    capacity: Counter[str] = Counter()
    for sku in status.nodes:
        for name, quantity in sku.allocatable.items():
            capacity[name] += parse_quantity(quantity, round_up=False)
    return {
        "observed_at": status.last_reported_at,
        "capacity": format_resources(capacity),
        "requested": status.requested,
        "usage": status.usage,
        "ready": status.hosted_control_planes.ready,
        "not_ready": status.hosted_control_planes.not_ready,
    }
