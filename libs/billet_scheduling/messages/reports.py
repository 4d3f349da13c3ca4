"""From `capacity.reported` to a checked observation."""

from collections.abc import Collection, Mapping

from msgspec.structs import asdict

from billet import messages
from billet.errors import Rejected, invalid, quoted
from billet.subjects import workload_key
from billet_scheduling.messages import fields, parts
from billet_scheduling.messages.constraints import constraints_of
from billet_scheduling.model.target import Details, Observation, Report, Store
from billet_scheduling.model.time import to_microseconds
from billet_scheduling.model.workload import UNCONSTRAINED, Constraints


def observation_of(message: messages.CapacityReported, target: str) -> Observation:
    observed_at = to_microseconds(message.observed_at)
    if observed_at <= 0:
        raise invalid("observed_at: it is before 1970; give the time when collection began")
    if not message.current:
        return Observation(target, observed_at, None, down=not message.healthy)
    counted = {workload_key(id_): amounts for id_, amounts in message.counted.items()}
    not_ready = {
        key: fields.supply("counted", counted.get(key, {}))
        for key in sorted(fields.keys("not_ready", message.not_ready))
    }
    ready, failed = fields.keys("ready", message.ready), fields.keys("failed", message.failed)
    capacity = fields.supply("capacity", message.capacity)
    groups = parts.node_groups(message.node_groups)
    report = Report(
        capacity=capacity,
        ceiling=parts.ceiling_with_added_nodes(capacity, groups)
        | fields.supply("ceiling", message.ceiling),
        requested=fields.demand("requested", message.requested),
        usage=fields.demand("usage", message.usage),
        ready=ready.difference(not_ready) if not_ready else ready,
        not_ready=not_ready,
        finished=fields.keys("finished", message.finished) | failed,
        failed=failed,
        labels=fields.labels("labels", message.labels),
        healthy=message.healthy,
        exact_name=_exact_name(message.exact_name, target),
        devices=parts.device_shares(message.devices),
        node_groups=groups,
        details=_details(message.details, ready.union(not_ready)) if message.details else {},
        shared=_stores(message, observed_at),
    )
    return Observation(target, observed_at, report)


def _exact_name(name: str | None, target: str) -> str | None:
    if name is not None and not (name.isascii() and name.lower() == target):
        raise invalid(
            f"exact_name: it may differ from {target} only in letter case; for any other name, "
            "give the target a `shard` with target.configured"
        )
    return name


def _details(
    stated: Mapping[str, messages.WorkloadDetails], listed: Collection[str]
) -> dict[str, Details]:
    """Those of an ID that the report does not list are checked, and left out."""
    found = {workload_key(id_): _details_of(id_, one) for id_, one in stated.items()}
    return {key: one for key, one in found.items() if key in listed}


def _details_of(workload_id: str, stated: messages.WorkloadDetails) -> Details:
    field, request = f"details.{workload_id}", stated.request
    return Details(
        resources=fields.demand(f"{field}.resources", stated.resources),
        usage=fields.demand(f"{field}.usage", stated.usage),
        devices=parts.device_names(f"{field}.devices", stated.devices),
        nodes=parts.by_node(f"{field}.nodes", stated.nodes),
        constraints=_constraints(f"{field}.request", request) if request else UNCONSTRAINED,
        movable=bool(request and request.movable),
        exact_id=None if workload_id == workload_key(workload_id) else workload_id,
    )


def _constraints(field: str, stated: messages.ListedRequest) -> Constraints:
    try:
        return constraints_of(messages.WorkloadRequested(workload="", **asdict(stated)))
    except Rejected as rejection:
        raise Rejected(rejection.reason, f"{field}.{rejection.message}") from None


def _stores(message: messages.CapacityReported, observed_at: int) -> dict[str, Store]:
    stores = {}
    for name in fields.names("shared", message.shared):
        own = (message.capacity, message.ceiling, message.requested, message.usage, message.devices)
        if any(name in figures for figures in own):
            raise invalid(f"shared: {quoted(name)} is among the target's own too; name it once")
        field, stated = f"shared.{name}", message.shared[name]
        stores[name] = Store(
            **fields.supply(field, {"capacity": stated.capacity}),
            **fields.demand(field, {"requested": stated.requested, "usage": stated.usage}),
            observed_at=observed_at,
        )
    return stores
