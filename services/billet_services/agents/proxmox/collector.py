"""Collects a snapshot of each host of a Proxmox cluster."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence

from billet.errors import quoted
from billet_services.agents.proxmox import health
from billet_services.agents.proxmox.accounting import Accounting
from billet_services.agents.proxmox.api import Api, Reply
from billet_services.agents.proxmox.cluster_rules import read_cluster_rules
from billet_services.agents.proxmox.config_cache import ConfigCache
from billet_services.agents.proxmox.health import ClusterEntry, HaStatus
from billet_services.agents.proxmox.identity import Identity
from billet_services.agents.proxmox.mobility import Mobility
from billet_services.agents.proxmox.permissions import GRANT, hidden_guests
from billet_services.agents.proxmox.resources import Resource, guests_in, hosts_in, online_hosts
from billet_services.agents.proxmox.stores import MOST_STORES, Stores
from billet_services.agents.snapshot import Collected, CollectionFailed, Snapshot

NEW_GUEST_WAIT_S = 15.0
"""A host sends its guests' figures every 10 s, and the API keeps what it has read for 2 s."""
LOOK_AGAIN_EVERY_S = 2.0


class Collector:
    """Raises `CollectionFailed` if a call fails that every host's report needs."""

    def __init__(
        self,
        api: Api,
        identity: Identity,
        *,
        ignored_stores: Sequence[str] = (),
        restart_containers: bool = False,
    ) -> None:
        self.targets: list[str] = []
        """The hosts last seen, so that their reports can be marked not current if the API fails."""
        self._api = api
        self._identity = identity
        self._ignored_stores = ignored_stores
        self._restart_containers = restart_containers
        self._configs = ConfigCache(api)
        self._stayed_unknown: set[int] = set()
        """The guests that were waited for in vain. They do not hold up later rounds."""

    async def collect(self) -> Mapping[str, Collected]:
        resources = await self._api.resources()
        if not (hosts := hosts_in(resources)):
            raise CollectionFailed(
                "Proxmox lists no host; check that pve-cluster runs behind --url"
            )
        self.targets = sorted(host.node.lower() for host in hosts)
        if cause := hidden_guests(await self._api.permissions()):
            raise CollectionFailed(cause)

        resources = await self._wait_for_new_guests(resources)
        # This call and those about HA need Sys.Audit on /. A token without it does without them.
        status = await self._api.get_if_offered("cluster/status", Reply[list[ClusterEntry]])
        unhealthy = health.unhealthy_hosts(
            resources, await self._ha_states(hosts), quorate=health.has_quorum(status or [])
        )
        configs = await self._configs.configs_of(resources)
        mobility = Mobility(
            configs,
            Stores(resources, configs, self._ignored_stores),
            await read_cluster_rules(self._api, resources),
            self._restart_containers,
        )
        snapshots = Accounting(resources, self._identity, mobility).snapshots(unhealthy)
        seen = {host.lower(): snapshot for host, snapshot in sorted(snapshots.items())}
        if first := next((one for one in seen.values() if isinstance(one, Snapshot)), None):
            first.warnings.update(_cluster_warnings(mobility, knows_quorum=status is not None))
        return seen

    async def _wait_for_new_guests(self, resources: list[Resource]) -> list[Resource]:
        """Fill in the guests that are too new for Proxmox to know their name and size.

        All else stays as it was first listed, so guests that keep coming cannot prolong the wait.
        """
        deadline = time.monotonic() + NEW_GUEST_WAIT_S
        while awaited := _unknown_guests(resources) - self._stayed_unknown:
            if time.monotonic() >= deadline:
                break
            await asyncio.sleep(LOOK_AGAIN_EVERY_S)
            later = [entry for entry in await self._api.resources() if entry.vmid in awaited]
            resources = [entry for entry in resources if entry.vmid not in awaited] + later
        self._stayed_unknown = _unknown_guests(resources)
        return resources

    async def _ha_states(self, hosts: Sequence[Resource]) -> Mapping[str, str]:
        if states := {host.node: host.hastate for host in hosts if host.hastate}:
            return states
        # Either high availability is not in use, or Proxmox VE is older than 8.3.
        status = await self._api.get_if_offered("cluster/ha/status/manager_status", Reply[HaStatus])
        return status.manager_status.node_status if status else {}


def _cluster_warnings(mobility: Mobility, *, knows_quorum: bool) -> Iterator[str]:
    if not knows_quorum:
        yield f"Proxmox does not tell this token whether the cluster has quorum; {GRANT}"
    if failure := mobility.rules.ha_failure:
        yield f"no guest under HA is movable, as HA's rules could not be read: {failure}"
    configs, stores = mobility.configs.values(), mobility.stores
    used = {volume.store for config in configs for volume in config.volumes}
    if hidden := sorted(used - stores.by_name.keys()):
        yield (
            f"Proxmox does not list the storage {', '.join(map(quoted, hidden[:5]))}, so disks "
            "there are not counted and their guests are not movable; if it is enabled, the token "
            f"lacks Datastore.Audit on it: {GRANT}"
        )
    if stores.are_too_many:
        yield (
            f"more than {MOST_STORES} storages hold guests' disks, so none is counted; leave some "
            "out with --ignore-storage"
        )


def _unknown_guests(resources: Sequence[Resource]) -> set[int]:
    """The guests that have no size yet, on online hosts. Other hosts send no figures."""
    online = online_hosts(resources)
    return {g.vmid for g in guests_in(resources) if g.lacks_size and g.node in online}
