"""Proxmox's list of resources, read as one snapshot for each host. Pure."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction

from billet.errors import quoted
from billet.messages import WorkloadDetails
from billet.subjects import workload_key
from billet_services.agents.proxmox.identity import Identity
from billet_services.agents.proxmox.mobility import Mobility
from billet_services.agents.proxmox.permissions import GRANT
from billet_services.agents.proxmox.resources import Resource, guests_in, hosts_in
from billet_services.agents.proxmox.tags import rules_in, tags_of
from billet_services.agents.snapshot import (
    Amounts,
    Collected,
    CollectionFailed,
    Snapshot,
    State,
    add,
    quantities,
    whole_mebibytes,
)
from billet_services.formatting import first_few

_CHECK_PVESTATD = "if it lasts, check that pvestatd runs on the host"
_RUNNING = ("running", "inmigrate", "finish-migrate", "postmigrate")
"""A VM's status is QEMU's own, which has these values for a moment of a live migration."""


class Accounting:
    def __init__(
        self, resources: Sequence[Resource], identity: Identity, mobility: Mobility
    ) -> None:
        self._hosts = hosts_in(resources)
        self._identity = identity
        self._mobility = mobility
        self._configs, self._stores = mobility.configs, mobility.stores
        self._guests_on: defaultdict[str, list[Resource]] = defaultdict(list)
        self._guests_with_id: defaultdict[str, list[Resource]] = defaultdict(list)
        for guest in guests_in(resources):
            self._guests_on[guest.node].append(guest)
            for workload in identity.of(guest):
                self._guests_with_id[workload_key(workload)].append(guest)

    def snapshots(self, unhealthy: Mapping[str, str]) -> dict[str, Collected]:
        """By the host's name. `unhealthy` has the cause for each host that must take nothing."""
        seen: dict[str, Collected] = {}
        for host in self._hosts:
            trouble = unhealthy.get(host.node)
            if missing := _missing_data(host, self._guests_on[host.node]):
                cause = f"{trouble}; {missing}" if trouble else missing
                seen[host.node] = CollectionFailed(cause, healthy=trouble is None)
            else:
                seen[host.node] = self._snapshot(host, trouble)
        return seen

    def _snapshot(self, host: Resource, trouble: str | None) -> Snapshot:
        snapshot = Snapshot(capacity=_listed_size(host), healthy=trouble is None)
        if host.node != host.node.lower():
            snapshot.exact_name = host.node
        snapshot.usage = {"cpu": _cores_in_use(host), "memory": host.mem * 1000}
        if trouble:
            snapshot.warnings.add(f"it is reported as unhealthy: {trouble}")
        guests = self._guests_on[host.node]
        if unread := sorted(guest.vmid for guest in guests if guest.vmid not in self._configs):
            snapshot.warnings.add(
                f"the configuration of {_named(unread)} could not be read; until it is, a guest "
                "is not movable, its disks are not counted, and a container with no limit counts "
                "as all the host's CPUs; if it lasts, check that pveproxy runs there"
            )
        for guest in guests:
            self._add_guest(snapshot, guest)
        self._stores.add_to(snapshot, host.node)
        return snapshot

    def _add_guest(self, snapshot: Snapshot, guest: Resource) -> None:
        charged = _listed_size(guest)
        if not self._has_cpu_limit(guest):
            # It was promised no CPUs, so it counts with those that it uses.
            charged["cpu"] = _cores_in_use(guest)
        add(snapshot.requested, charged)
        if workload := self._workload_of(guest, snapshot.warnings):
            # A clone that has not started may still have its template's size. Until it runs it is
            # not ready, so Billet goes on holding whatever it lacks of the size that was asked for.
            state = State.READY if guest.status in _RUNNING else State.NOT_READY
            details = self._details(workload, guest, snapshot.warnings)
            snapshot.list_workload(workload, state, charged | self._stores.size_of(guest), details)

    def _workload_of(self, guest: Resource, warnings: set[str]) -> str | None:
        workloads = self._identity.of(guest)
        if len(workloads) > 1:
            warnings.add(
                f"guest {guest.vmid} has several tags that start with "
                f"{quoted(self._identity.tag_prefix)}, so it is counted but not listed; keep one"
            )
        return workloads[0] if len(workloads) == 1 else None

    def _details(self, workload: str, guest: Resource, warnings: set[str]) -> WorkloadDetails:
        namesakes = self._guests_with_id[workload_key(workload)]
        if len(namesakes) > 1:
            warnings.add(
                f"{_named(sorted(each.vmid for each in namesakes))} share the ID "
                f"{quoted(workload_key(workload))}; each is counted, but Billet takes them for "
                "one workload, and moves none; give each its own ID"
            )
        tags = rules_in(tag for tag in tags_of(guest) if not self._identity.is_id(tag))
        request, obstacle = self._mobility.of(guest, tags, is_sole=len(namesakes) == 1)
        if obstacle:
            warnings.add(f"{quoted(workload)} (guest {guest.vmid}) is not movable: {obstacle}")
        size: Amounts = {}
        usage: Amounts = {}
        for each in namesakes:
            if each.node == guest.node:
                add(size, self._size_of(each))
                add(usage, self._usage_of(each))
        return WorkloadDetails(
            resources=quantities(size, with_zeros=True),
            usage=quantities(usage, with_zeros=True),
            request=request,
        )

    def _size_of(self, guest: Resource) -> Amounts:
        size = _listed_size(guest) | self._stores.size_of(guest)
        if guest.type == "lxc" and guest.vmid not in self._configs:
            del size["cpu"]  # The list may show its host's CPUs.
        # Its use must not count as its size, or every report would resize it.
        return size if self._has_cpu_limit(guest) else size | {"cpu": 0}

    def _usage_of(self, guest: Resource) -> Amounts:
        # `mem` is what a VM says of itself, without its caches. A move frees what the host sees.
        memory = whole_mebibytes(guest.memhost or guest.mem)
        return {"cpu": _cores_in_use(guest), "memory": memory} | self._stores.usage_of(guest)

    def _has_cpu_limit(self, guest: Resource) -> bool:
        config = self._configs.get(guest.vmid)
        return config is None or config.has_cpu_limit


def _missing_data(host: Resource, guests: Sequence[Resource]) -> str | None:
    if host.status == "offline":
        # For five minutes Proxmox goes on showing its guests as they last were.
        return "nothing is known of its guests"
    if host.status != "online":
        return "Proxmox does not know the host's status; check that pvestatd runs on it"
    if not (host.maxmem and host.maxcpu):
        return f"Proxmox hides the host's size from a token without Sys.Audit; {GRANT}"
    if sizeless := sorted(guest.vmid for guest in guests if guest.lacks_size):
        return f"Proxmox gives no size for {_named(sizeless)}; {_CHECK_PVESTATD}"
    return None


def _listed_size(resource: Resource) -> Amounts:
    # A container's CPU limit may be a fraction. Going through text keeps 0.1 exact.
    cores = Fraction(str(resource.maxcpu or 0))
    return {"cpu": math.ceil(cores * 1000), "memory": (resource.maxmem or 0) * 1000}


def _cores_in_use(resource: Resource) -> int:
    return max(0, round(resource.cpu * (resource.maxcpu or 0) * 1000))


def _named(vmids: Sequence[int]) -> str:
    return f"{'guests' if len(vmids) > 1 else 'guest'} {first_few(vmids, 5)}"
