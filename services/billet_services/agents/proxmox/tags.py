"""The tags with which an administrator says where a guest may run. Pure.

They start with `billet.`, so that none is taken for an ID, whose usual prefix is `billet-`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from billet.errors import quoted
from billet_services.agents.proxmox.resources import Resource

PREFIX = "billet."
RESTART = f"{PREFIX}restart"

_RULE = re.compile(
    r"billet\.(?:(apart|together|pinned)\.([-+.\w]{1,253})|(pinned|ignored|restart))",
    re.ASCII | re.IGNORECASE,
)


@dataclass
class TagRules:
    apart: set[str] = field(default_factory=set)
    together: set[str] = field(default_factory=set)
    hosts: set[str] = field(default_factory=set)
    """The only hosts that it may run on, if there are any."""
    is_pinned: bool = False
    """To the host that it is on."""
    is_ignored: bool = False
    may_restart: bool = False
    unknown: list[str] = field(default_factory=list)

    def fault(self) -> str | None:
        """Why Billet cannot tell all that the tags ask for."""
        if self.unknown:
            return (
                f"its tag {quoted(self.unknown[0])} is unknown; after `{PREFIX}` comes apart.NAME, "
                "together.NAME, pinned, pinned.HOST, ignored or restart"
            )
        for kind, names in (("apart", self.apart), ("together", self.together)):
            if len(names) > 1:
                return f"it has several tags that start with `{PREFIX}{kind}`; keep one"
        return None


def tags_of(guest: Resource) -> list[str]:
    return re.findall(r"[^;,\s]+", guest.tags)


def is_rule(tag: str) -> bool:
    return _RULE.fullmatch(tag) is not None


def rules_in(tags: Iterable[str]) -> TagRules:
    rules = TagRules()
    for tag in map(str.lower, tags):
        found = _RULE.fullmatch(tag)
        match found.groups() if found else None:
            case ("apart", str(name), _):
                rules.apart.add(name)
            case ("together", str(name), _):
                rules.together.add(name)
            case ("pinned", str(host), _):
                rules.hosts.add(host)
            case (_, _, "pinned"):
                rules.is_pinned = True
            case (_, _, "ignored"):
                rules.is_ignored = True
            case (_, _, "restart"):
                rules.may_restart = True
            case _ if tag.startswith(PREFIX):
                rules.unknown.append(tag)
    return rules
