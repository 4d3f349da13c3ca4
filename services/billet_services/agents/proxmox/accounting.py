"""Proxmox's list of resources, read as one snapshot for each host. Pure."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from msgspec.structs import replace

from billet.errors import quoted
from billet.subjects import workload_key
from billet_services.agents.proxmox.resources import Resource, guests_in, hosts_in
from billet_services.agents.snapshot import Amounts, Collected, CollectionFailed, Snapshot, State

Permissions = Mapping[str, Mapping[str, int | bool]]
"""For each path and privilege, whether the paths below inherit the privilege."""

GRANT = "give the role PVEAuditor on / to both the token and its user"
_CHECK_PVESTATD = "if it lasts, check that pvestatd runs on the host"


@dataclass(frozen=True)
class Identity:
    """Where a guest carries its workload's ID."""

    by: Literal["name", "vmid", "tag"] = "name"
    tag_prefix: str = "billet-"

    def of(self, guest: Resource) -> list[str]:
        if self.by == "vmid":
            return [str(guest.vmid)]
        if self.by == "name":
            return [guest.name] if guest.name else []
        prefix = self.tag_prefix.lower()
        tags = re.split(r"[;,\s]+", guest.tags)
        found = {tag[len(prefix) :] for tag in tags if tag.lower().startswith(prefix)}
        return sorted(found - {""})


def hidden_guests(permissions: Permissions) -> str | None:
    """Why the list may leave guests out. Proxmox drops those without VM.Audit, silently."""
    # A path with no privilege at all is left out. So where the rights on / are seen to reach
    # /access and not /vms, a NoAccess entry stands in their way.
    inherited = {} if "/access" in permissions else permissions.get("/", {})
    if not permissions.get("/vms", inherited).get("VM.Audit"):
        return f"the token lacks VM.Audit on all of /vms, so Proxmox hides guests from it; {GRANT}"
    for path, privileges in sorted(permissions.items()):
        if path.startswith("/vms/") and "VM.Audit" not in privileges:
            return (
                f"the token lacks VM.Audit on {quoted(path)}, so Proxmox hides that guest from "
                "it; add the role PVEAuditor on that path"
            )
    return None


def snapshots(
    resources: Sequence[Resource],
    identity: Identity,
    unhealthy: Mapping[str, str],
    unlimited: Set[int],
) -> dict[str, Collected]:
    """Each host's snapshot, by the host's name.

    `unhealthy` has the cause for each host that must take nothing, and `unlimited` the `vmid` of
    each container that has no limit on CPUs.
    """
    guests: defaultdict[str, list[Resource]] = defaultdict(list)
    vmids_by_id: defaultdict[str, list[int]] = defaultdict(list)
    for guest in guests_in(resources):
        guests[guest.node].append(_at_present_use(guest) if guest.vmid in unlimited else guest)
        for workload in identity.of(guest):
            vmids_by_id[workload_key(workload)].append(guest.vmid)

    seen: dict[str, Collected] = {}
    for host in hosts_in(resources):
        trouble = unhealthy.get(host.node)
        if missing := _missing_data(host, guests[host.node]):
            cause = f"{trouble}; {missing}" if trouble else missing
            seen[host.node] = CollectionFailed(cause, healthy=trouble is None)
        else:
            seen[host.node] = _snapshot(host, guests[host.node], identity, vmids_by_id, trouble)
    return seen


def _at_present_use(container: Resource) -> Resource:
    """A container with no limit was promised no CPUs, so it counts with those that it uses."""
    return replace(container, maxcpu=round(container.cpu * (container.maxcpu or 0), 3))


def _missing_data(host: Resource, guests: Sequence[Resource]) -> str | None:
    sizeless = sorted(guest.vmid for guest in guests if guest.lacks_size)
    if host.status == "offline":
        return f"Proxmox gives no size for {_named(sizeless)}" if sizeless else None
    if host.status != "online":
        return "Proxmox does not know the host's status; check that pvestatd runs on it"
    if not (host.maxmem and host.maxcpu):
        return f"Proxmox hides the host's size from a token without Sys.Audit; {GRANT}"
    if sizeless:
        return f"Proxmox gives no size for {_named(sizeless)}; {_CHECK_PVESTATD}"
    return None


def _snapshot(
    host: Resource,
    guests: Sequence[Resource],
    identity: Identity,
    vmids_by_id: Mapping[str, list[int]],
    trouble: str | None,
) -> Snapshot:
    snapshot = Snapshot(capacity=_size(host), healthy=trouble is None)
    if host.node != host.node.lower():
        snapshot.exact_name = host.node
    if host.status == "online":
        cores = round(host.cpu * (host.maxcpu or 0) * 1000)
        snapshot.usage = {"cpu": cores, "memory": host.mem * 1000}
    if trouble:
        snapshot.warnings.add(f"it is reported as unhealthy: {trouble}")
    for guest in guests:
        # A clone that has not started may still have its template's size. Until it runs it is
        # not ready, so Billet goes on holding whatever it lacks of the size that was asked for.
        state = State.READY if guest.status == "running" else State.NOT_READY
        workloads = identity.of(guest)
        if len(workloads) > 1:
            snapshot.warnings.add(
                f"guest {guest.vmid} has several tags that start with "
                f"{quoted(identity.tag_prefix)}, so it is counted but not listed; keep one"
            )
        workload = workloads[0] if len(workloads) == 1 else None
        if workload and len(vmids := vmids_by_id[workload_key(workload)]) > 1:
            snapshot.warnings.add(
                f"{_named(sorted(vmids))} share the ID {quoted(workload_key(workload))}; each is "
                "counted, but Billet takes them for one workload; give each its own ID"
            )
        snapshot.count(workload, state, _size(guest))
    return snapshot


def _size(resource: Resource) -> Amounts:
    # A container's CPU limit may be a fraction. Going through text keeps 0.1 exact.
    cores = Fraction(str(resource.maxcpu or 0))
    return {"cpu": math.ceil(cores * 1000), "memory": (resource.maxmem or 0) * 1000}


def _named(vmids: Sequence[int], most: int = 5) -> str:
    more = f" and {len(vmids) - most} more" if len(vmids) > most else ""
    return f"guest{'s' * (len(vmids) > 1)} {', '.join(map(str, vmids[:most]))}{more}"
