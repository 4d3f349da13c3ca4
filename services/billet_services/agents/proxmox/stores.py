"""The storages that hold guests' disks, as resources named `storage/NAME`. Pure."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from billet_services.agents.proxmox.guest_config import GuestConfig
from billet_services.agents.proxmox.resources import Resource, guests_and_templates
from billet_services.agents.snapshot import Amounts, SharedAmounts, Snapshot, whole_mebibytes

MOST_STORES = 48
"""A pool has up to 64 resource names, and a report with more is rejected."""

_EVERY_HOST = ""


class Stores:
    def __init__(
        self,
        resources: Sequence[Resource],
        configs: Mapping[int, GuestConfig],
        ignored: Sequence[str],
    ) -> None:
        """`ignored` has patterns such as `scratch-*`."""
        entries = [entry for entry in resources if entry.type == "storage"]
        self.by_name = {entry.storage: entry for entry in entries}
        """Some host's entry for each storage that the token may see."""
        names = {
            entry.storage
            for entry in entries
            if {"images", "rootdir"}.intersection(entry.content.split(","))
            and not any(fnmatchcase(entry.storage, pattern) for pattern in ignored)
        }
        self.are_too_many = len(names) > MOST_STORES
        self._counted = set() if self.are_too_many else names
        self._configs = configs
        self._available: defaultdict[str, dict[str, Resource]] = defaultdict(dict)
        for entry in entries:
            if entry.storage in self._counted and entry.status == "available":
                self._available[entry.node][entry.storage] = entry
        self._promised: Counter[tuple[str, str]] = Counter()
        for guest in guests_and_templates(resources):
            for store, size in self._disks_of(guest).items():
                self._promised[self._place(store, guest.node)] += size

    def is_counted(self, store: str) -> bool:
        return store in self._counted

    def size_of(self, guest: Resource) -> Amounts:
        """Every store is named, so that Billet sees when a disk has left one."""
        if guest.vmid not in self._configs:
            return {}
        disks = self._disks_of(guest)
        return {_resource(store): disks[store] * 1000 for store in self._counted}

    def usage_of(self, guest: Resource) -> Amounts:
        """An estimate: an auditor may not list volumes, so each is taken to be equally full."""
        usage = {}
        for store, size in self._disks_of(guest).items():
            if size and (entry := self._available[guest.node].get(store)):
                promised = self._promised[self._place(store, guest.node)]
                usage[_resource(store)] = whole_mebibytes(
                    size * min(entry.disk, promised) // promised
                )
        return usage

    def add_to(self, snapshot: Snapshot, host: str) -> None:
        for store, entry in self._available[host].items():
            name, capacity = _resource(store), whole_mebibytes(entry.maxdisk)
            requested = self._promised[self._place(store, host)] * 1000
            usage = whole_mebibytes(entry.disk)
            if entry.shared:
                snapshot.shared[name] = SharedAmounts(capacity, requested, usage)
            else:
                snapshot.capacity[name] = capacity
                snapshot.requested[name] = requested
                snapshot.usage[name] = usage

    def _disks_of(self, guest: Resource) -> Counter[str]:
        disks: Counter[str] = Counter()
        config = self._configs.get(guest.vmid)
        for volume in config.volumes if config else ():
            if volume.store in self._counted and not volume.is_iso:
                disks[volume.store] += volume.size
        return disks

    def _place(self, store: str, host: str) -> tuple[str, str]:
        return store, _EVERY_HOST if self.by_name[store].shared else host


def _resource(store: str) -> str:
    return f"storage/{store}"
