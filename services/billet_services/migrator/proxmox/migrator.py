"""Makes Billet's moves in a Proxmox cluster. It keeps no state: Proxmox's tasks are the record."""

import logging
from collections.abc import Sequence

from billet import BilletError, Declined, WorkloadEvicting
from billet.errors import quoted
from billet.provisioner import OutcomeUnknown
from billet.subjects import workload_key
from billet_services.agents.proxmox.api import Api
from billet_services.agents.proxmox.identity import Identity
from billet_services.agents.proxmox.permissions import has_on_all
from billet_services.agents.proxmox.resources import Resource, guests_in, hosts_in
from billet_services.agents.proxmox.tags import RESTART, rules_in, tags_of
from billet_services.agents.snapshot import CollectionFailed
from billet_services.migrator.proxmox.migration import Migration

_log = logging.getLogger(__name__)


class Migrator:
    def __init__(self, api: Api, identity: Identity, *, restart_containers: bool = False) -> None:
        self._api = api
        self._identity = identity
        self._restart_containers = restart_containers

    async def check_token(self) -> None:
        """Raise if it could migrate nothing, or could not see the tasks that others start."""
        permissions = await self._api.permissions()
        lacking = [
            f"{privilege} on /vms"
            for privilege in ("VM.Audit", "VM.Migrate")
            # It may be meant for some guests only. Proxmox then refuses the others.
            if not any(privilege in granted for granted in permissions.values())
        ]
        if not has_on_all(permissions, "/nodes", "Sys.Audit"):
            lacking.append("Sys.Audit on /nodes")
        if lacking:
            raise BilletError(
                f"the token lacks {' and '.join(lacking)}; give the migrator a token of its own, "
                "and grant that to both the token and its user"
            )

    async def migrate(self, move: WorkloadEvicting) -> None:
        """Returns once the guest is on `move.to`, and raises `Declined` if it does not arrive."""
        name = f"{quoted(move.workload)} from {move.target} to {move.to}"
        try:
            await self._migrate(move, name)
        except Declined as declined:
            _log.warning("%s: refused: %s", name, declined)
            raise
        except CollectionFailed as failure:
            raise OutcomeUnknown(f"{failure}; it will be tried again") from None

    async def _migrate(self, move: WorkloadEvicting, name: str) -> None:
        resources = await self._api.resources()
        source, destination = _host(resources, move.target), _host(resources, move.to)
        guest = self._guest(resources, move.workload)
        migration = Migration(self._api, guest.vmid, source, destination)
        if await migration.is_under_way():
            _log.info("%s: following the migration that is under way", name)
        elif migration.may_start:
            options = self._options(guest)
            _log.info("%s: starting (%s)", name, move.reason)
            await migration.start(options)
        await migration.follow()

        trouble = await migration.trouble()
        if migration.guest is None:
            raise Declined(trouble or f"guest {guest.vmid} is gone")
        if migration.is_at_source:
            raise Declined(
                trouble or f"Proxmox began no migration; see the tasks and HA's log on {source}"
            )
        if migration.guest.node != destination:
            raise Declined(f"something else has moved it to {migration.guest.node}")
        if trouble:
            _log.warning("%s: done, but check it: %s", name, trouble)
        else:
            _log.info("%s: done", name)

    def _guest(self, resources: Sequence[Resource], workload: str) -> Resource:
        key = workload_key(workload)
        found = [g for g in guests_in(resources) if key in map(workload_key, self._identity.of(g))]
        if not found:
            raise Declined(
                f"the migrator sees no guest with that {self._identity.by}; check its token, and "
                "that its --identify-by is the agent's"
            )
        if len(found) > 1:
            vmids = ", ".join(str(guest.vmid) for guest in found)
            raise Declined(f"the guests {vmids} share that ID; give each its own")
        return found[0]

    def _options(self, guest: Resource) -> dict[str, str]:
        if guest.type == "qemu":
            # The listed status may be 10 s old. Proxmox ignores `online` for a stopped VM.
            return {"online": "1", "with-local-disks": "1"}
        if self._restart_containers or rules_in(tags_of(guest)).may_restart:
            return {"restart": "1"}
        if guest.moves_by_restart:
            raise Declined(
                f"a container must be restarted to move; to allow that, tag it {RESTART}, or run "
                "the migrator with --restart-containers"
            )
        return {}


def _host(resources: Sequence[Resource], target: str | None) -> str:
    """The host's name in its own letter case."""
    for host in hosts_in(resources):
        if host.node.lower() == target:
            return host.node
    raise Declined(f"the migrator's cluster has no host {target}; give each cluster its own pool")
