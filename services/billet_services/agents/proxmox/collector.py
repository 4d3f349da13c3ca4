"""Collects a snapshot of each host of a Proxmox cluster."""

from collections.abc import Mapping

from billet_services.agents.proxmox import accounting
from billet_services.agents.proxmox.api import Api
from billet_services.agents.snapshot import Collected, CollectionFailed


class Collector:
    """Remembers the hosts, so that their reports can be marked not current if the API fails."""

    def __init__(self, api: Api, identity: accounting.Identity) -> None:
        self._api = api
        self._identity = identity
        self.targets: list[str] = []

    async def collect(self) -> Mapping[str, Collected]:
        resources = await self._api.resources()
        if not (hosts := accounting.hosts(resources)):
            raise CollectionFailed(
                "Proxmox lists no host; check that pve-cluster runs behind --url"
            )
        self.targets = sorted(host.node.lower() for host in hosts)
        if cause := accounting.hidden_guests(await self._api.permissions()):
            raise CollectionFailed(cause)
        seen = accounting.snapshots(resources, self._identity)
        return {host.lower(): snapshot for host, snapshot in sorted(seen.items())}
