"""What one workload takes inside one target."""

from msgspec import Struct
from msgspec.structs import replace

from billet_scheduling.model.amounts import ONE, Amounts, add_to, larger
from billet_scheduling.model.resource_models import pinned
from billet_scheduling.model.sizes import held_on
from billet_scheduling.model.target import NO_DETAILS, Report, Target
from billet_scheduling.model.workload import Hardware, Pods, PodSet, Workload
from billet_scheduling.parts.devices import share_of_each
from billet_scheduling.parts.node_table import POD_SLOTS
from billet_scheduling.state.pool import Pool

PartName = tuple[str, str]
"""A device, by its resource and its name; or a node, by "" and its name."""


class Footprint(Struct, frozen=True, kw_only=True, gc=False):
    devices: dict[str, Amounts] = {}
    """For each resource, its share of each device."""
    nodes: dict[str, Amounts] = {}
    """What its bound pods hold on each node."""
    pods: Pods = ()
    """Those that have no node yet."""
    is_nominee: bool = False
    scale_up: dict[str, int] = {}
    """The nodes that were asked for with those pods."""

    def by_part(self) -> dict[PartName, Amounts]:
        on_nodes = {("", name): held for name, held in self.nodes.items()}
        shares = ((r, *pair) for r, shares in self.devices.items() for pair in shares.items())
        return on_nodes | {(resource, name): {resource: share} for resource, name, share in shares}


def promised_footprint(pool: Pool, size: Amounts, pods: Pods, hardware: Hardware) -> Footprint:
    """That of a workload which is about to be given this hardware."""
    return Footprint(
        devices={
            r: dict.fromkeys(names, share_of_each(size[r])) for r, names in hardware.devices.items()
        },
        pods=pinned(pods, hardware.models, pool.policy.models),
        scale_up=hardware.scale_up,
    )


def footprint_of(pool: Pool, target: Target, key: str, workload: Workload | None) -> Footprint:
    """That of an ID which the target lists, or has a reservation for. Billet may not know it."""
    name, report = target.name, target.report
    is_reserved = workload is not None and name in workload.reserved
    details = NO_DETAILS if is_reserved else report.details.get(key, NO_DETAILS)
    devices, pods = details.devices, Pods()
    if workload and name in workload.held_targets:
        devices = workload.hardware_on(name).devices | devices
        if is_reserved or key in report.not_ready:
            pods = pinned(workload.pods, workload.hardware.models, pool.policy.models)
    elif workload and name in workload.departures:
        devices = workload.departures[name].devices | devices
    return Footprint(
        devices=_shares(report, size_on(target, key, workload), devices) if devices else {},
        nodes=details.nodes,
        pods=pods,
        scale_up=workload.hardware_on(name).scale_up if workload and pods else {},
        is_nominee=is_reserved and workload is not None and workload.phase == "nominated",
    )


def size_on(target: Target, key: str, workload: Workload | None) -> Amounts:
    """The size of a workload on a target, as far as Billet's records or the report tell it."""
    size: Amounts = {}
    if workload and target.name in workload.held_targets:
        size = held_on(workload, target.name)
    elif workload and target.name in workload.departures:
        size = workload.departures[target.name].size
    details = target.report.details.get(key)
    return larger(size, details.resources) if details else size


def _shares(report: Report, size: Amounts, named: dict[str, tuple[str, ...]]) -> dict[str, Amounts]:
    found = {}
    for resource, names in named.items():
        reported, share = report.devices.get(resource, {}), share_of_each(size.get(resource, 0))
        # If its size is unknown, it has the reported share. If that is 0 too, the whole device.
        if shares := {name: share or reported[name] or ONE for name in names if name in reported}:
            found[resource] = shares
    return found


def not_on_devices(footprint: Footprint, resource: str, need: int) -> int:
    """How much of a need is on no device that the target has. Nobody named one, or it is gone."""
    return max(0, need - ONE * len(footprint.devices.get(resource, ())))


def largest_sets_first(pods: Pods) -> list[PodSet]:
    """By the size of one pod."""
    return sorted(pods, key=lambda one: -sum(amount for _, amount in one.needs))


def with_bound_pods(footprint: Footprint, on_nodes: set[str]) -> tuple[Footprint, Footprint]:
    """A not-ready workload's footprint without its bound pods, and what must be given back for it.

    A pod counts as bound on a node where the workload holds enough for it. It will not move, so it
    is not laid out again. What the workload holds on other nodes may belong to the pods that are
    left, so that is given back, or those pods would count twice.
    """
    held = {node: dict(amounts) for node, amounts in footprint.nodes.items()}
    unmatched, unbound = dict(footprint.nodes), []
    for one in largest_sets_first(footprint.pods):
        needs = {r: amount for r, amount in one.needs if r in on_nodes} or {POD_SLOTS: ONE}
        count = one.count
        for node, amounts in held.items():
            if bound := min(count, *(amounts.get(r, 0) // need for r, need in needs.items())):
                add_to(amounts, needs, -bound)
                unmatched.pop(node, None)
                count -= bound
        if count:
            unbound.append(replace(one, count=count))
    given_back = unmatched if unbound else {}
    nodes = {node: amounts for node, amounts in footprint.nodes.items() if node not in given_back}
    return replace(footprint, nodes=nodes, pods=tuple(unbound)), Footprint(nodes=given_back)
