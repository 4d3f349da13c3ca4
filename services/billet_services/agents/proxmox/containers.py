"""Finding the containers that have no limit on CPUs.

Proxmox lists such a container with all of its host's CPUs. Only its configuration tells it from
one that was really given that many, and that takes a call for each container.
"""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import quote

from msgspec import Struct

from billet_services.agents.proxmox.api import Api, Reply
from billet_services.agents.proxmox.resources import Resource, guests_in, hosts_in, online_hosts
from billet_services.agents.snapshot import CollectionFailed

READ_AGAIN_AFTER_S = 300.0


class _Config(Struct, frozen=True):
    cores: int = 0
    cpulimit: float = 0


class _Reading(Struct, frozen=True):
    is_unlimited: bool
    at: float


class ContainerLimits:
    """Remembers what it has read, so that a round makes few calls and outlasts a failed one."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._readings: dict[int, _Reading] = {}
        self.unlimited: set[int] = set()
        """The containers that have no limit, by `vmid`."""
        self.unread: list[Resource] = []
        """The containers on online hosts whose configuration could not be read."""

    async def update(self, resources: Sequence[Resource]) -> None:
        containers, online = _listed_with_all_cpus(resources), online_hosts(resources)
        vmids = {container.vmid for container in containers}
        self._readings = {vmid: one for vmid, one in self._readings.items() if vmid in vmids}

        due: defaultdict[str, list[Resource]] = defaultdict(list)
        for container in sorted(containers, key=self._age_s, reverse=True):
            if container.node in online and self._age_s(container) >= READ_AGAIN_AFTER_S:
                due[container.node].append(container)
        # Each call is passed on to the container's host, so one that hangs delays only its own.
        # What is not read in time is read in the next round.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._api.timeout_s):
                await asyncio.gather(*map(self._read_each, due.values()))

        self.unlimited = {vmid for vmid, one in self._readings.items() if one.is_unlimited}
        self.unread = [c for c in containers if c.node in online and c.vmid not in self._readings]

    def _age_s(self, container: Resource) -> float:
        reading = self._readings.get(container.vmid)
        return time.monotonic() - reading.at if reading else float("inf")

    async def _read_each(self, containers: Sequence[Resource]) -> None:
        for container in containers:
            # Without `current`, Proxmox gives the values that wait for the next restart.
            path = f"nodes/{quote(container.node, safe='')}/lxc/{container.vmid}/config?current=1"
            # It may have been moved or destroyed since it was listed.
            with contextlib.suppress(CollectionFailed):
                config = await self._api.get(path, Reply[_Config])
                is_unlimited = not (config.cores or config.cpulimit)
                self._readings[container.vmid] = _Reading(is_unlimited, time.monotonic())


def _listed_with_all_cpus(resources: Sequence[Resource]) -> list[Resource]:
    cpus = {host.node: host.maxcpu for host in hosts_in(resources) if host.maxcpu}
    return [
        guest
        for guest in guests_in(resources)
        if guest.type == "lxc" and guest.node in cpus and (guest.maxcpu or 0) >= cpus[guest.node]
    ]
