"""Collects a snapshot of each host of a Proxmox cluster."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import TypeVar

import httpx

from billet_services.agents.proxmox import accounting, health
from billet_services.agents.proxmox.accounting import GRANT, Identity, Permissions
from billet_services.agents.proxmox.api import Api, Refused, Reply
from billet_services.agents.proxmox.containers import ContainerLimits
from billet_services.agents.proxmox.health import ClusterEntry, HaStatus
from billet_services.agents.proxmox.resources import Resource, guests_in, hosts_in, online_hosts
from billet_services.agents.snapshot import Collected, CollectionFailed, Snapshot

T = TypeVar("T")

NEW_GUEST_WAIT_S = 15.0
"""A host sends its guests' figures every 10 s, and the API keeps what it has read for 2 s."""
LOOK_AGAIN_EVERY_S = 2.0

_NOT_OFFERED = (httpx.codes.FORBIDDEN, httpx.codes.NOT_FOUND, httpx.codes.NOT_IMPLEMENTED)


class Collector:
    """Raises `CollectionFailed` if a call fails that every host's report needs."""

    def __init__(self, api: Api, identity: Identity) -> None:
        self.targets: list[str] = []
        """The hosts last seen, so that their reports can be marked not current if the API fails."""
        self._api = api
        self._identity = identity
        self._containers = ContainerLimits(api)
        self._stayed_unknown: set[int] = set()
        """The guests that were waited for in vain. They do not hold up later rounds."""

    async def collect(self) -> Mapping[str, Collected]:
        resources = await self._resources()
        if not (hosts := hosts_in(resources)):
            raise CollectionFailed(
                "Proxmox lists no host; check that pve-cluster runs behind --url"
            )
        self.targets = sorted(host.node.lower() for host in hosts)
        permissions = await self._api.get("access/permissions", Reply[Permissions])
        if cause := accounting.hidden_guests(permissions):
            raise CollectionFailed(cause)

        resources = await self._wait_for_new_guests(resources)
        await self._containers.update(resources)
        status = await self._get_if_offered("cluster/status", Reply[list[ClusterEntry]])
        unhealthy = health.unhealthy_hosts(
            resources, await self._ha_states(hosts), quorate=health.has_quorum(status or [])
        )
        seen = accounting.snapshots(
            resources, self._identity, unhealthy, self._containers.unlimited
        )
        self._add_warnings(seen, knows_quorum=status is not None)
        return {host.lower(): snapshot for host, snapshot in sorted(seen.items())}

    async def _resources(self) -> list[Resource]:
        return await self._api.get("cluster/resources", Reply[list[Resource]])

    async def _wait_for_new_guests(self, resources: list[Resource]) -> list[Resource]:
        """Fill in the guests that are too new for Proxmox to know their name and size.

        All else stays as it was first listed, so guests that keep coming cannot prolong the wait.
        """
        deadline = time.monotonic() + NEW_GUEST_WAIT_S
        while awaited := _unknown_guests(resources) - self._stayed_unknown:
            if time.monotonic() >= deadline:
                break
            await asyncio.sleep(LOOK_AGAIN_EVERY_S)
            later = [entry for entry in await self._resources() if entry.vmid in awaited]
            resources = [entry for entry in resources if entry.vmid not in awaited] + later
        self._stayed_unknown = _unknown_guests(resources)
        return resources

    async def _ha_states(self, hosts: Sequence[Resource]) -> Mapping[str, str]:
        if states := {host.node: host.hastate for host in hosts if host.hastate}:
            return states
        # Either high availability is not in use, or Proxmox VE is older than 8.3.
        status = await self._get_if_offered("cluster/ha/status/manager_status", Reply[HaStatus])
        return status.manager_status.node_status if status else {}

    async def _get_if_offered(self, path: str, kind: type[Reply[T]]) -> T | None:
        """These calls need Sys.Audit on /. A token for /nodes and /vms alone does without them."""
        try:
            return await self._api.get(path, kind)
        except Refused as refusal:
            if refusal.status not in _NOT_OFFERED:
                raise
            return None

    def _add_warnings(self, seen: Mapping[str, Collected], *, knows_quorum: bool) -> None:
        snapshots = {host: one for host, one in seen.items() if isinstance(one, Snapshot)}
        for container in self._containers.unread:
            if snapshot := snapshots.get(container.node):
                snapshot.warnings.add(
                    f"the configuration of container {container.vmid} could not be read, so it "
                    "counts as all the host's CPUs; if it lasts, check that pveproxy runs there"
                )
        if not knows_quorum:
            for snapshot in snapshots.values():
                snapshot.warnings.add(
                    f"Proxmox does not tell this token whether the cluster has quorum; {GRANT}"
                )


def _unknown_guests(resources: Sequence[Resource]) -> set[int]:
    """Those on online hosts. No figures can be expected from any other."""
    online = online_hosts(resources)
    return {g.vmid for g in guests_in(resources) if g.lacks_size and g.node in online}
