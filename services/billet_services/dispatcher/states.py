"""What Billet last said of each Job's workload."""

from collections.abc import Callable, Iterable

import billet
from billet._transport.event_consumers import provisioner_consumer
from billet._transport.event_lock import EventLock, Headers
from billet.events import AnyWorkloadEvent
from billet_services.dispatcher.cluster import Wake
from billet_services.dispatcher.marks import JobId


class States:
    """The dispatcher is its pool's provisioner, so it follows the events under that lock."""

    def __init__(self, client: billet.Client, wake: Wake) -> None:
        self._client, self._wake = client, wake
        self._lock = EventLock(
            client.connection,
            client.pool,
            provisioner_consumer(client.pool),
            rival="dispatcher or provisioner",
            work="dispatching Jobs",
        )
        self._states: dict[JobId, AnyWorkloadEvent] = {}
        self._traces: dict[JobId, Headers] = {}
        self._is_caught_up = False

    @property
    def is_current(self) -> bool:
        """False while it stands by."""
        return self._lock.is_held and self._is_caught_up

    def of(self, job_id: JobId) -> AnyWorkloadEvent | None:
        return self._states.get(job_id)

    def trace_of(self, job_id: JobId) -> Headers:
        return self._traces.get(job_id, {})

    def job_ids(self) -> Iterable[JobId]:
        return self._states.keys()

    async def follow(self, on_caught_up: Callable[[], None]) -> None:
        async def catch_up() -> None:
            # Billet may have been restored from a backup, so nothing known before is kept.
            self._is_caught_up, self._states, self._traces = False, {}, {}
            async for state in self._client.workloads():
                self.take(state, {})
            self._is_caught_up = True
            on_caught_up()

        await self._lock.follow(catch_up, self.take)

    def take(self, event: AnyWorkloadEvent, headers: Headers) -> None:
        if (job_id := JobId.parse(event.workload)) is None:
            return
        known = self._states.get(job_id)
        if headers:
            self._traces[job_id] = headers
        if known is None or event.seq > known.seq:
            self._states[job_id] = event
            self._wake(job_id)

    def drop(self, job_id: JobId) -> None:
        self._states.pop(job_id, None)
        self._traces.pop(job_id, None)
