"""Which hosts must take nothing new, and why. Pure."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from billet_services.agents.proxmox.resources import Resource, guests_in, hosts_in


class ClusterEntry(Struct, frozen=True):
    """One entry of `/cluster/status`. Only that of the cluster itself has `quorate`."""

    quorate: bool | None = None


class _Manager(Struct, frozen=True):
    node_status: dict[str, str] = {}


class HaStatus(Struct, frozen=True):
    """`/cluster/ha/status/manager_status`, which is empty if high availability was never used."""

    manager_status: _Manager = field(default_factory=_Manager)


def has_quorum(entries: Sequence[ClusterEntry]) -> bool:
    """A host that is in no cluster has no `quorate`, and needs no quorum."""
    return not any(entry.quorate is False for entry in entries)


def unhealthy_hosts(
    resources: Sequence[Resource], ha_states: Mapping[str, str], *, quorate: bool
) -> dict[str, str]:
    """The cause for each such host, by its name. `ha_states` has the hosts' `hastate`."""
    # With no guest to look after, the HA manager goes idle. A host that was away at that moment
    # then stays `unknown` to it for good, although the host is back.
    is_ha_at_work = any(guest.hastate for guest in guests_in(resources))
    causes = {}
    for host in hosts_in(resources):
        state = ha_states.get(host.node)
        if not quorate:
            causes[host.node] = (
                "the host at --url has no quorum, and Proxmox starts no guest without it; "
                "if the other hosts have it, give one of them as --url"
            )
        elif host.status == "offline":
            causes[host.node] = "the host is offline"
        elif state == "maintenance":
            causes[host.node] = "the host is in HA maintenance mode"
        elif state == "fence":
            causes[host.node] = "the host is being fenced"
        elif state in ("unknown", "gone") and is_ha_at_work:
            causes[host.node] = "the HA manager does not count the host as part of the quorum"
    return causes
