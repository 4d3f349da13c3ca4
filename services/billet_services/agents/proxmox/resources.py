"""The entries of Proxmox's `/cluster/resources`. Pure."""

from collections.abc import Sequence

from msgspec import Struct


class Resource(Struct, frozen=True):
    """A host, a guest or something else. Memory is in bytes, and `cpu` a share of `maxcpu`."""

    type: str
    node: str = ""
    status: str = "unknown"
    hastate: str | None = None
    """Its state under high availability. A host has it from Proxmox VE 8.3 on."""
    vmid: int = 0
    name: str = ""
    tags: str = ""
    template: int | bool = 0
    maxcpu: float | None = None
    maxmem: int | None = None
    cpu: float = 0
    mem: int = 0

    @property
    def lacks_size(self) -> bool:
        return self.status == "unknown" or not self.maxmem or self.maxcpu is None


def hosts_in(resources: Sequence[Resource]) -> list[Resource]:
    return [resource for resource in resources if resource.type == "node"]


def guests_in(resources: Sequence[Resource]) -> list[Resource]:
    """The VMs and containers, without the templates."""
    return [r for r in resources if r.type in ("qemu", "lxc", "openvz") and not r.template]


def online_hosts(resources: Sequence[Resource]) -> set[str]:
    return {host.node for host in hosts_in(resources) if host.status == "online"}
