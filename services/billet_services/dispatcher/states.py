"""What Billet last said of each Job's workload."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable

import billet
from billet.events import AnyWorkloadEvent, WorkloadEvent
from billet_services.agents.kubernetes.work_queue import until_done
from billet_services.dispatcher.cluster import Wake
from billet_services.dispatcher.lease import Lease
from billet_services.dispatcher.marks import JobId

_LOOK_FOR_RECONNECTION_S = 1.0

_log = logging.getLogger(__name__)


class States:
    """They are read by query when the lease is taken, and then follow the events."""

    def __init__(self, client: billet.Client, lease: Lease, wake: Wake) -> None:
        self._client, self._lease, self._wake = client, lease, wake
        self._states: dict[JobId, AnyWorkloadEvent] = {}
        self._is_outdated = asyncio.Event()
        self._reconnects_when_read: int | None = None
        """Events may be lost in a reconnection to NATS, so the states are read again after one."""

    @property
    def is_current(self) -> bool:
        is_read = self._reconnects_when_read == self._client.connection.reconnects
        return is_read and self._lease.is_held and not self._is_outdated.is_set()

    def of(self, job_id: JobId) -> AnyWorkloadEvent | None:
        return self._states.get(job_id)

    def job_ids(self) -> Iterable[JobId]:
        return self._states.keys()

    def take(self, event: AnyWorkloadEvent) -> None:
        if self._lease.is_held and (job_id := JobId.parse(event.workload)):
            known = self._states.get(job_id)
            if known is None or event.seq > known.seq:
                self._states[job_id] = event
                self._wake(job_id)

    def drop(self, job_id: JobId) -> None:
        self._states.pop(job_id, None)

    async def follow(self, on_current: Callable[[], None]) -> None:
        """Run until cancelled. Raises `Forbidden` if NATS denies it the events."""
        async with self._client.events("workload.*") as events, asyncio.TaskGroup() as tasks:
            tasks.create_task(self._lease.run(self._is_outdated.set))
            tasks.create_task(self._keep_read(on_current))
            async for event in events:
                if isinstance(event, WorkloadEvent):
                    self.take(event)

    async def _keep_read(self, on_current: Callable[[], None]) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_FOR_RECONNECTION_S):
                    await self._is_outdated.wait()
            if not self._lease.is_held:
                self._is_outdated.clear()
            elif not self.is_current:
                await until_done("cannot read the pool's workloads", self._read)
                _log.info("dispatching Jobs for pool %s", self._client.pool)
                on_current()

    async def _read(self) -> None:
        self._is_outdated.clear()
        reconnects = self._client.connection.reconnects
        # Billet may have been restored from a backup, so nothing that was known before is kept.
        self._reconnects_when_read, self._states = None, {}
        async for state in self._client.workloads():
            self.take(state)
        self._reconnects_when_read = reconnects
