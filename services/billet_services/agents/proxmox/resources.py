"""The entries of Proxmox's `/cluster/resources`. Pure."""

from collections.abc import Sequence
from urllib.parse import quote

from msgspec import Struct


class Resource(Struct, frozen=True):
    """A host, a guest, or a storage on one host. Sizes are bytes, and `cpu` a share of `maxcpu`."""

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
    memhost: int = 0
    """A VM's memory as its host sees it, from Proxmox VE 9 on."""
    lock: str = ""
    storage: str = ""
    plugintype: str = ""
    content: str = ""
    shared: int | bool = 0
    maxdisk: int = 0
    disk: int = 0

    @property
    def path(self) -> str:
        """A guest's place in the API."""
        return f"{host_path(self.node)}/{self.type}/{self.vmid}"

    @property
    def is_under_ha(self) -> bool:
        return self.hastate not in (None, "", "ignored")

    @property
    def moves_live(self) -> bool:
        return self.type == "qemu" and self.status != "stopped"

    @property
    def moves_by_restart(self) -> bool:
        return self.type != "qemu" and self.status != "stopped"

    @property
    def lacks_size(self) -> bool:
        return self.status == "unknown" or not self.maxmem or self.maxcpu is None


def host_path(host: str) -> str:
    return f"nodes/{quote(host, safe='')}"


def hosts_in(resources: Sequence[Resource]) -> list[Resource]:
    return [resource for resource in resources if resource.type == "node"]


def guests_and_templates(resources: Sequence[Resource]) -> list[Resource]:
    return [resource for resource in resources if resource.type in ("qemu", "lxc", "openvz")]


def guests_in(resources: Sequence[Resource]) -> list[Resource]:
    """The VMs and containers, without the templates."""
    return [guest for guest in guests_and_templates(resources) if not guest.template]


def online_hosts(resources: Sequence[Resource]) -> set[str]:
    return {host.node for host in hosts_in(resources) if host.status == "online"}
