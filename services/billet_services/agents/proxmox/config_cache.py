"""A cache of the guests' configurations.

Proxmox's list of resources has no guest's disks or devices, and shows a container with no limit on
CPUs as having all its host's. Only the configuration tells, and that takes a call for each guest.
"""

import asyncio
import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from billet_services.agents.proxmox.api import Api, Reply
from billet_services.agents.proxmox.guest_config import GuestConfig, read_config
from billet_services.agents.proxmox.resources import Resource, guests_and_templates, online_hosts
from billet_services.agents.snapshot import CollectionFailed

READ_AGAIN_AFTER_S = 300.0


@dataclass(frozen=True)
class _Reading:
    config: GuestConfig
    listed_as: tuple[object, ...]
    at: float


class ConfigCache:
    """Remembers what it has read, so that a round makes few calls and survives a failed one."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._readings: dict[int, _Reading] = {}

    async def configs_of(self, resources: Sequence[Resource]) -> dict[int, GuestConfig]:
        """By `vmid`. A guest is left out if its configuration could never be read."""
        guests, online = guests_and_templates(resources), online_hosts(resources)
        vmids = {guest.vmid for guest in guests}
        self._readings = {vmid: one for vmid, one in self._readings.items() if vmid in vmids}

        due: defaultdict[str, list[Resource]] = defaultdict(list)
        for guest in sorted(guests, key=self._age_s, reverse=True):
            if guest.node in online and self._age_s(guest) >= READ_AGAIN_AFTER_S:
                due[guest.node].append(guest)
        # Each call is passed on to the guest's host, so one that hangs delays only its own.
        # What is not read in time is read in the next round.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._api.timeout_s):
                await asyncio.gather(*map(self._read_each, due.values()))
        return {vmid: reading.config for vmid, reading in self._readings.items()}

    def _age_s(self, guest: Resource) -> float:
        reading = self._readings.get(guest.vmid)
        if reading is None or reading.listed_as != _listed_as(guest):
            return math.inf
        return time.monotonic() - reading.at

    async def _read_each(self, guests: Sequence[Resource]) -> None:
        for guest in guests:
            # It may have been moved or destroyed since it was listed.
            with contextlib.suppress(CollectionFailed):
                # Without `current`, Proxmox gives the values that wait for the next restart.
                path = f"{guest.path}/config?current=1"
                config = read_config(
                    guest.type, await self._api.get(path, Reply[dict[str, object]])
                )
                self._readings[guest.vmid] = _Reading(config, _listed_as(guest), time.monotonic())


def _listed_as(guest: Resource) -> tuple[object, ...]:
    """A change in any of these hints at a new configuration."""
    return guest.node, guest.name, guest.status, guest.lock, guest.maxcpu, guest.maxdisk
