"""What the parts of one target have free. Devices and nodes answer the same questions here."""

from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from billet_scheduling.model.amounts import ONE, Amounts
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.workload import Pods
from billet_scheduling.parts import devices
from billet_scheduling.parts.footprint import Footprint
from billet_scheduling.parts.nodes import Nodes


class Parts(Struct, frozen=True, eq=False):
    devices: dict[str, Amounts]
    """For each resource, what is free on each device. It may be negative."""
    nodes: Nodes | None

    def is_same_as(self, other: "Parts") -> bool:
        if self.nodes and other.nodes:
            return self.devices == other.devices and self.nodes.is_same_as(other.nodes)
        return (self.devices, self.nodes) == (other.devices, other.nodes)

    def taking(self, footprints: Sequence[Footprint], times: int = 1) -> Self:
        """These parts with more workloads on them. With `times` of -1, with fewer."""
        free = {resource: dict(shares) for resource, shares in self.devices.items()}
        for footprint in footprints:
            for resource in footprint.devices.keys() & free.keys():
                for name, share in footprint.devices[resource].items():
                    free[resource][name] -= share * times
        nodes = self.nodes
        if nodes and any(footprint.nodes or footprint.pods for footprint in footprints):
            nodes = nodes.taking(footprints, times)
        return type(self)(free, nodes)

    def emptied(self) -> Self:
        free = {resource: dict.fromkeys(shares, ONE) for resource, shares in self.devices.items()}
        return type(self)(free, self.nodes and self.nodes.emptied())

    def short_of_devices(self, needs: Amounts, times: int = 1) -> list[str]:
        """The resources whose devices have no room for this many such workloads."""
        wanted = (resource for resource in self.devices if resource in needs)
        return [r for r in wanted if devices.copies(self.devices[r], needs[r]) < times]

    def short_of_nodes(self, pods: Pods, basis: Basis, times: int = 1) -> bool:
        return bool(pods and self.nodes and not self.nodes.has_room(pods, basis, times))

    def have_room(self, needs: Amounts, pods: Pods, basis: Basis, times: int = 1) -> bool:
        return not (self.short_of_devices(needs, times) or self.short_of_nodes(pods, basis, times))

    def copies(self, needs: Amounts, pods: Pods, basis: Basis, most: int) -> int:
        """How many such workloads they have room for, up to `most`."""
        for resource in self.devices.keys() & needs.keys():
            most = min(most, devices.copies(self.devices[resource], needs[resource]))
        return self.nodes.copies(pods, basis, most) if pods and self.nodes and most else most

    def devices_for(self, needs: Amounts) -> dict[str, tuple[str, ...]]:
        return {r: devices.choose(free, needs[r]) for r, free in self.devices.items() if r in needs}

    def have_kept_room_for(self, footprint: Footprint, basis: Basis) -> bool:
        """Whether a workload could stay on its devices and nodes, and leave no more pods stuck."""
        after = self.taking([footprint])
        shares = ((r, name) for r, shares in footprint.devices.items() for name in shares)
        if any(after.devices[r][name] < 0 for r, name in shares if r in after.devices):
            return False
        if self.nodes is None or after.nodes is None:
            return True
        return after.nodes.layout(basis).stuck <= self.nodes.layout(basis).stuck
