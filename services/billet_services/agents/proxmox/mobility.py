"""Whether Billet may move a guest by itself, and to which hosts. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from billet.errors import quoted
from billet.messages import ListedRequest
from billet_services.agents.proxmox.cluster_rules import ClusterRules
from billet_services.agents.proxmox.guest_config import GuestConfig, Volume
from billet_services.agents.proxmox.resources import Resource
from billet_services.agents.proxmox.stores import Stores
from billet_services.agents.proxmox.tags import TagRules

_HA_AT_REST = ("started", "stopped", "disabled")
_COPIES_SNAPSHOTS = ("zfspool", "btrfs")


class Verdict(NamedTuple):
    request: ListedRequest
    obstacle: str | None
    """What keeps it from moving, unless that is temporary or what its tags ask for."""


@dataclass(frozen=True)
class Mobility:
    configs: Mapping[int, GuestConfig]
    stores: Stores
    rules: ClusterRules
    restart_containers: bool

    def of(self, guest: Resource, tags: TagRules, *, is_sole: bool) -> Verdict:
        """`is_sole` says that no other guest has its ID."""
        config = self.configs.get(guest.vmid)
        is_meant_to_stay = tags.is_ignored or tags.is_pinned or self._needs_consent(guest, tags)
        obstacle = tags.fault()
        if config and not (obstacle or is_meant_to_stay):
            obstacle = self._obstacle(guest, config)
        is_known = is_sole and config is not None and self._is_all_seen(guest, config)
        hosts = self._allowed_hosts(guest, tags)
        request = ListedRequest(
            group=min(tags.apart, default=None),
            max_per_domain=1 if tags.apart else None,
            bundle=min(tags.together, default=None),
            selector={"name": sorted(hosts)} if hosts else {},
            movable=is_known and not (is_meant_to_stay or obstacle or _is_busy(guest)),
        )
        return Verdict(request, obstacle)

    def _needs_consent(self, guest: Resource, tags: TagRules) -> bool:
        return guest.moves_by_restart and not (self.restart_containers or tags.may_restart)

    def _is_all_seen(self, guest: Resource, config: GuestConfig) -> bool:
        """Whether the token can see all that could tie it. If not, the collector has warned."""
        if guest.is_under_ha and self.rules.ha_failure:
            return False
        return all(volume.store in self.stores.by_name for volume in config.volumes)

    def _allowed_hosts(self, guest: Resource, tags: TagRules) -> set[str]:
        """Empty if any will do. Only a tag can rule out its own host, and so ask for a move."""
        own = guest.node.lower()
        if tags.is_pinned:
            return {own}
        limits = [tags.hosts] if tags.hosts else []
        if guest.is_under_ha and guest.vmid in self.rules.preferred_hosts:
            limits.append(self.rules.preferred_hosts[guest.vmid] | {own})
        # Proxmox migrates a running, replicated VM only to a host that has a replica.
        if guest.type == "qemu" and guest.vmid in self.rules.replicas:
            limits.append(self.rules.replicas[guest.vmid] | {own})
        return (set.intersection(*limits) or {own}) if limits else set()

    def _obstacle(self, guest: Resource, config: GuestConfig) -> str | None:
        if config.devices:
            return f"it uses a device or a path of its host ({', '.join(config.devices)})"
        if guest.moves_live and config.offline_only:
            return f"Proxmox cannot migrate it live ({', '.join(config.offline_only)})"
        if guest.is_under_ha and (rule := self.rules.tied_by.get(guest.vmid)):
            return f"the HA rule {quoted(rule)} ties it to other guests; use Billet's tags instead"
        for volume in config.volumes:
            store = self.stores.by_name.get(volume.store)
            if store and not store.shared and (cause := self._of_local(guest, config, volume)):
                return f"{volume.key}, on the local storage {quoted(volume.store)}, {cause}"
        return None

    def _of_local(self, guest: Resource, config: GuestConfig, volume: Volume) -> str | None:
        if volume.is_iso:
            return "is a CD image; eject it"
        if volume.is_linked_clone:
            return "is a linked clone"
        if not volume.size and self.stores.is_counted(volume.store):
            return (
                "is of unknown size, so no room can be reserved for it; if it is unused, remove it"
            )
        if config.has_snapshots and not self._takes_snapshots_along(guest, volume):
            return "has snapshots, which Proxmox cannot migrate"
        return None

    def _takes_snapshots_along(self, guest: Resource, volume: Volume) -> bool:
        if guest.moves_live:
            return guest.vmid in self.rules.replicas
        return volume.is_qcow2 or self.stores.by_name[volume.store].plugintype in _COPIES_SNAPSHOTS


def _is_busy(guest: Resource) -> bool:
    """As during a backup or a migration."""
    return bool(guest.lock) or (guest.is_under_ha and guest.hastate not in _HA_AT_REST)
