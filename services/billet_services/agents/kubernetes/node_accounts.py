"""What is taken on each of a target's open nodes, and the totals that follow from it. Pure.

A node is never charged more than it has. So the pods of one whose device plugin is down take no
GPU from the others, and nothing at all is charged for a node that is not open.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from billet_services.agents.kubernetes.node_states import NodeState, state_of
from billet_services.agents.kubernetes.objects import Node
from billet_services.agents.kubernetes.pod_needs import PodNeeds
from billet_services.agents.kubernetes.target_nodes import TargetNodes
from billet_services.agents.snapshot import Amounts, add

_MEASURED = ("cpu", "memory")


@dataclass(slots=True)
class NodeAccount:
    node: Node
    allocatable: Amounts
    requested: Amounts = field(default_factory=dict)
    bound: Amounts = field(default_factory=dict)
    """The part of `requested` that the cluster's scheduler has put here. The rest is a guess."""
    of_workloads: Amounts = field(default_factory=dict)
    """The part of `requested` that belongs to workloads."""
    usage: Amounts | None = None
    """None if the node has no metrics."""

    def charge(self, requests: Amounts, *, is_workload: bool) -> None:
        add(self.requested, requests)
        if is_workload:
            add(self.of_workloads, requests)

    def capped(self, amounts: Amounts) -> Amounts:
        return {name: min(size, self.allocatable.get(name, 0)) for name, size in amounts.items()}


@dataclass(frozen=True, slots=True)
class PendingPod:
    needs: PodNeeds
    is_workload: bool
    is_held_back: bool
    """It is gated, or the cluster's scheduler has found no node for it."""


class NodeAccounts:
    """Charge every bound pod first, then call `lay_out` once, and then read the totals."""

    def __init__(self, nodes: TargetNodes) -> None:
        self._nodes = nodes
        self.by_name = {
            name: NodeAccount(node, nodes.allocatable[name]) for name, node in nodes.open.items()
        }
        self._without_node: Amounts = {}
        """The requests of workloads' pending pods that no node has room for."""
        self._on_future_nodes: dict[str, Amounts] = {growth.group: {} for growth in nodes.growth}

    def charge(self, node_name: str, requests: Amounts, *, is_workload: bool) -> None:
        """Charge a pod to its node, which may be any in the cluster."""
        if account := self.by_name.get(node_name):
            account.charge(requests, is_workload=is_workload)
            add(account.bound, requests)
            return
        node = self._nodes.selected.get(node_name)
        if node and state_of(node) is NodeState.NOT_READY:
            # The ceiling has this node or its replacement, where the pod will run.
            add(self._on_future_nodes.get(self._nodes.groups.group_of(node), {}), requests)

    def lay_out(self, pending: Counter[PendingPod]) -> None:
        """Charge each pending pod to the first node that has room for it, workloads' pods first."""
        for pod in sorted(pending, key=lambda pod: not pod.is_workload):
            left = pending[pod] if pod.is_held_back else self._charge_to_nodes(pod, pending[pod])
            if left:
                self._charge_without_node(pod, left)

    def capacity(self) -> Amounts:
        return _total(account.allocatable for account in self.by_name.values())

    def ceiling(self) -> Amounts:
        """The capacity, plus what is left of the future nodes once their known pods are on them."""
        if not self._nodes.groups.max_nodes:
            return {}
        total = self.capacity()
        for growth in self._nodes.growth:
            taken = self._on_future_nodes[growth.group]
            sizes = growth.node_size.items()
            add(total, {r: max(0, size * growth.count - taken.get(r, 0)) for r, size in sizes})
        return total

    def requested(self) -> Amounts:
        on_nodes = (account.capped(account.requested) for account in self.by_name.values())
        return _total([*on_nodes, self._without_node])

    def requested_by_workloads(self) -> Amounts:
        on_nodes = (account.capped(account.of_workloads) for account in self.by_name.values())
        return _total([*on_nodes, self._without_node])

    def usage(self) -> Amounts:
        """A node that has no metrics counts as using its requests."""
        total: Amounts = {}
        for account in self.by_name.values():
            assumed = {name: account.requested.get(name, 0) for name in _MEASURED}
            add(total, account.capped(assumed if account.usage is None else account.usage))
        return total

    def _charge_to_nodes(self, pod: PendingPod, count: int) -> int:
        """Returns how many of these pods found no room."""
        requests = dict(pod.needs.requests)
        for name in self._nodes.open_to(pod.needs):
            account = self.by_name[name]
            while count and pod.needs.fits(account.allocatable, account.requested):
                account.charge(requests, is_workload=pod.is_workload)
                count -= 1
            if not count:
                break
        return count

    def _charge_without_node(self, pod: PendingPod, count: int) -> None:
        requests = dict(pod.needs.requests)
        if pod.is_workload:
            # Billet promised it this room, and must not give it to another while it waits.
            if not self._nodes.is_tied_to_excluded_nodes(pod.needs):
                add(self._without_node, requests, count)
        elif growth := next((g for g in self._nodes.growth if g.could_hold(pod.needs)), None):
            add(self._on_future_nodes[growth.group], requests, count)


def _total(parts: Iterable[Mapping[str, int]]) -> Amounts:
    total: Amounts = {}
    for part in parts:
        add(total, part)
    return total
