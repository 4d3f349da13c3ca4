"""Starting one guest's migration, and following it to its end.

Where the guest is at the end decides the outcome, and not how a task ended: a task can fail after
the guest has arrived, and a request to high availability succeeds before anything has moved.
"""

import asyncio
import logging
import time
from collections.abc import Mapping

from billet_services.agents.proxmox.api import Api, Refused, Reply
from billet_services.agents.proxmox.resources import Resource, guests_in, hosts_in
from billet_services.agents.snapshot import CollectionFailed
from billet_services.migrator.proxmox.tasks import Task, failure_of, migration_tasks

TASK_WAIT_S = 120.0
"""How long a request may take to become a migration. High availability works in rounds of 10 s."""
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 2.0
_LAST_OWN_STATUS = 501
"""A higher status is a proxy's, which cannot tell whether the host acted."""

_log = logging.getLogger(__name__)


class Migration:
    """Call `is_under_way` first, so that the tasks of earlier migrations are known."""

    def __init__(self, api: Api, vmid: int, source: str, destination: str) -> None:
        self._api = api
        self._vmid, self._source, self._destination = vmid, source, destination
        self._earlier: set[str] | None = None
        self._tasks: list[Task] = []
        self._cause: str | None = None
        """What went wrong outside any task."""
        self.guest: Resource | None = None
        """As last listed, or None if it is gone."""

    async def is_under_way(self) -> bool:
        # The guest is looked up last, or a task that ends in between would seem to have failed.
        try:
            tasks = await migration_tasks(self._api, self._source, self._vmid)
        except CollectionFailed:
            hosts = await self._look_up()
            # If both seem down, it may be the host at --url that is cut off.
            if (hosts.get(self._source), hosts.get(self._destination)) != ("offline", "online"):
                raise
            self._cause = f"{self._source} is offline"
            return False
        if self._earlier is None:
            self._earlier = {task.upid for task in tasks if not task.is_running}
        self._tasks = [task for task in tasks if task.upid not in self._earlier]
        if any(task.is_running for task in tasks):
            return True
        await self._look_up()
        return self.guest is not None and self.guest.hastate in ("migrate", "relocate")

    @property
    def is_at_source(self) -> bool:
        return self.guest is not None and self.guest.node == self._source

    @property
    def may_start(self) -> bool:
        return self.is_at_source and self._cause is None

    async def start(self, options: Mapping[str, str]) -> None:
        """For a guest under high availability, Proxmox passes this request on to that."""
        assert self.guest
        form = {"target": self._destination, **options}
        try:
            await self._api.post(f"{self.guest.path}/migrate", form, Reply[str])
        except CollectionFailed as failure:
            if isinstance(failure, Refused) and failure.status <= _LAST_OWN_STATUS:
                self._cause = f"Proxmox refused: {failure.words}"
            else:
                _log.warning("guest %d: looking whether it began, since %s", self._vmid, failure)

    async def follow(self) -> None:
        """Return once nothing more will happen. It keeps trying through any outage of the API."""
        began, pause_s, logged = time.monotonic(), _FIRST_PAUSE_S, ""
        while True:
            try:
                if not await self.is_under_way() and not self._may_yet_begin(began):
                    return
            except CollectionFailed as failure:
                if str(failure) != logged:
                    logged = str(failure)
                    _log.warning("guest %d: will look again, since %s", self._vmid, failure)
            await asyncio.sleep(pause_s)
            pause_s = min(1.5 * pause_s, _LONGEST_PAUSE_S)

    async def trouble(self) -> str | None:
        """What went wrong, in Proxmox's words if it has any."""
        if failed := next((task for task in self._tasks if task.has_failed), None):
            return await failure_of(self._api, self._source, failed)
        return self._cause

    def _may_yet_begin(self, asked_at: float) -> bool:
        has_run = any(task.has_failed or not task.is_ha_request for task in self._tasks)
        return self.may_start and not has_run and time.monotonic() - asked_at < TASK_WAIT_S

    async def _look_up(self) -> dict[str, str]:
        """Note where the guest is, and return each host's status."""
        resources = await self._api.resources()
        self.guest = next((one for one in guests_in(resources) if one.vmid == self._vmid), None)
        return {host.node: host.status for host in hosts_in(resources)}
