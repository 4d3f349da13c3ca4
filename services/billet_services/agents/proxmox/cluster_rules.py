"""Where Proxmox's own rules let a guest run: those of high availability and of replication."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from billet_services.agents.proxmox.api import Api, Refused, Reply
from billet_services.agents.proxmox.resources import Resource, guests_in
from billet_services.agents.snapshot import CollectionFailed

_NO_SUCH_PATH = (404, 501)


class _HaRule(Struct, frozen=True):
    rule: str
    type: str
    resources: str = ""
    nodes: str = ""
    disable: int | bool = 0


class _HaGroup(Struct, frozen=True):
    group: str
    nodes: str = ""


class _HaResource(Struct, frozen=True):
    sid: str
    group: str = ""


class _ReplicationJob(Struct, frozen=True):
    guest: int
    target: str


@dataclass
class ClusterRules:
    """Guests are given by `vmid`, and hosts in lower case."""

    preferred_hosts: dict[int, set[str]] = field(default_factory=dict)
    """High availability would move the guest back from any other host."""
    tied_by: dict[int, str] = field(default_factory=dict)
    """The rule that keeps the guest with others, or apart from them."""
    replicas: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    ha_failure: str | None = None
    """Why the rules of high availability could not be read."""


async def read_cluster_rules(api: Api, resources: Sequence[Resource]) -> ClusterRules:
    rules = ClusterRules()
    for job in await api.get_if_offered("cluster/replication", Reply[list[_ReplicationJob]]) or ():
        rules.replicas[job.guest].add(job.target.lower())
    if any(guest.is_under_ha for guest in guests_in(resources)):
        try:
            for rule in await _ha_rules(api):
                _add(rules, rule)
        except CollectionFailed as failure:
            rules.ha_failure = str(failure)
    return rules


async def _ha_rules(api: Api) -> list[_HaRule]:
    try:
        return await api.get("cluster/ha/rules", Reply[list[_HaRule]])
    except Refused as refusal:
        if refusal.status not in _NO_SUCH_PATH:
            raise
    # Before Proxmox VE 9 there are groups of hosts instead.
    groups = await api.get("cluster/ha/groups", Reply[list[_HaGroup]])
    nodes = {group.group: group.nodes for group in groups}
    return [
        _HaRule(member.group, "node-affinity", member.sid, nodes[member.group])
        for member in await api.get("cluster/ha/resources", Reply[list[_HaResource]])
        if member.group in nodes
    ]


def _add(rules: ClusterRules, rule: _HaRule) -> None:
    """Its resources read like `vm:100,ct:101`."""
    if rule.disable:
        return
    numbers = (sid.rpartition(":")[2] for sid in rule.resources.split(","))
    for vmid in map(int, filter(str.isdecimal, numbers)):
        if rule.type == "node-affinity":
            rules.preferred_hosts[vmid] = _of_highest_priority(rule.nodes)
        else:
            rules.tied_by[vmid] = rule.rule


def _of_highest_priority(nodes: str) -> set[str]:
    """`nodes` reads like `pve-1:2,pve-2:2,pve-3`."""
    parts = (node.strip().lower().partition(":") for node in nodes.split(","))
    priorities = {host: int(number) if number.isdecimal() else 0 for host, _, number in parts}
    highest = max(priorities.values())
    return {host for host, priority in priorities.items() if priority == highest}
