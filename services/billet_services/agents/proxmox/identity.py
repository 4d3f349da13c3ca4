"""Which workload a guest is. Pure."""

from dataclasses import dataclass
from typing import Literal

from billet_services.agents.proxmox.resources import Resource
from billet_services.agents.proxmox.tags import is_rule, tags_of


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
        return sorted({tag[len(self.tag_prefix) :] for tag in tags_of(guest) if self.is_id(tag)})

    def is_id(self, tag: str) -> bool:
        if self.by != "tag" or is_rule(tag):
            return False
        return tag.lower().startswith(self.tag_prefix.lower()) and len(tag) > len(self.tag_prefix)
