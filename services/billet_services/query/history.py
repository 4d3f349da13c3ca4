"""The queries that read stays. Those are in Postgres only, and no cache holds them."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from billet import queries
from billet.errors import invalid, quoted
from billet.subjects import workload_key
from billet_ledger import history
from billet_ledger.history import Selection
from billet_runtime.telemetry.spans import trace_id_of
from billet_scheduling.messages import fields
from billet_scheduling.messages.recall import Recall
from billet_scheduling.model.stay import Stay
from billet_scheduling.model.time import NEVER, to_datetime
from billet_scheduling.model.workload import Workload
from billet_scheduling.views import forecast, workloads
from billet_scheduling.views.periods import HOUR, Period, last_day, period_of
from billet_scheduling.views.stays import stay_shown
from billet_scheduling.views.timeline import timeline_of
from billet_scheduling.views.usage import UsageSums, check_grouping, step_of
from billet_services.query.snapshots import Snapshot, Snapshots

_STAYS_IN_A_TIMELINE = 100


class History:
    def __init__(self, snapshots: Snapshots, kept_us: int) -> None:
        self._snapshots, self._database, self._kept_us = snapshots, snapshots.database, kept_us

    async def show(self, pool: str, request: queries.ShowRequest) -> bytes:
        key = workload_key(request.workload)

        def read(at: Snapshot) -> tuple[Workload, queries.Shown]:
            found = workloads.workload_named(at.pool, request.workload)
            return found, workloads.show(at.pool, found, at.waits(), trace_id_of(pool, found))

        workload, shown = await self._snapshots.read(pool, read, Recall(frozenset([key])))
        latest = []
        if workload.placement:
            latest = await history.stays_of(
                self._database, Selection(pool), key, before=None, limit=_STAYS_IN_A_TIMELINE
            )
        return msgspec.json.encode(replace(shown, timeline=timeline_of(workload, latest[::-1])))

    async def history(self, pool: str, request: queries.HistoryRequest) -> bytes:
        key = workload_key(fields.name("workload", request.workload))
        selection = await self._selection(pool, None, request.only_in_queues)
        [before] = _numbers_in(request.after, 1) if request.after else [None]
        found = await history.stays_of(
            self._database, selection, key, before=before, limit=request.limit + 1
        )
        if not found and not await history.is_known(self._database, pool, key):
            raise workloads.unknown_workload(pool, request.workload)
        now, _ = await self._times(pool)
        return await _encoded(_page, found, request.limit, now, lambda stay: [stay.number])

    async def stays(self, pool: str, request: queries.StaysRequest) -> bytes:
        now, _ = await self._times(pool)
        found = await history.stays_during(
            self._database,
            await self._selection(pool, request.queue, request.only_in_queues),
            period_of(request.since, request.until, now),
            interrupted=request.interrupted,
            before=_numbers_in(request.after, 3) if request.after else None,
            limit=request.limit + 1,
        )
        return await _encoded(_page, found, request.limit, now, history.position_of)

    async def usage(self, pool: str, request: queries.UsageRequest) -> bytes:
        check_grouping(request.by)
        now, complete_since = await self._times(pool)
        period = period_of(request.since, request.until, now)
        step_us = step_of(request.step, period)
        selection = await self._selection(pool, request.queue, request.only_in_queues)
        sums = await self._sums(selection, period, request.by, step_us)
        return await _encoded(sums.report, request, complete_since)

    async def forecast(self, pool: str, request: queries.ForecastRequest) -> bytes:
        now, complete_since = await self._times(pool)
        until = last_day(request.until, now)
        fleet = await self._snapshots.read(pool, lambda at: forecast.fleet_of(at.pool))
        days = forecast.whole_days(now, complete_since)
        sums = await self._sums(Selection(pool), days, "model", HOUR, with_losses=False)
        return await _encoded(forecast.forecast, fleet, sums, now, until)

    async def _times(self, pool: str) -> tuple[int, int]:
        """Now, and the time since which no stay is missing."""
        now, recorded_since = await history.read_times(self._database, pool)
        return now, max(recorded_since, now - self._kept_us)

    async def _selection(self, pool: str, queue: str | None, only: list[str]) -> Selection:
        allowed = {name.lower() for name in only}
        if queue is None:
            return Selection(pool, list(allowed) or None)
        name = queue.lower()
        exists, below = await self._snapshots.read(
            pool, lambda at: (name in at.pool.queues, workloads.with_descendants(at.pool, name))
        )
        if not exists and name != "default":
            async with self._snapshots.summing(pool) as session:
                if not await history.has_any(session, Selection(pool, [name])):
                    raise invalid(
                        f"queue: pool {pool} has no queue {quoted(queue)}, and no stay names it; "
                        "see `billet queues`"
                    )
        return Selection(pool, list(below & allowed if allowed else below))

    async def _sums(
        self,
        selection: Selection,
        period: Period,
        by: str,
        step_us: int | None,
        *,
        with_losses: bool = True,
    ) -> UsageSums:
        sums = UsageSums(period, step_us)
        async with self._snapshots.summing(selection.pool) as session:
            # Otherwise a stay that ends between two pages would be counted twice.
            await session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            pages = history.usage_pages(session, selection, period, by, with_losses=with_losses)
            async for page in pages:
                await asyncio.to_thread(sums.add, page)
            await session.execute("COMMIT")
        return sums


async def _encoded(work: Callable[..., object], *arguments: Any) -> bytes:
    """A long reply is made in a thread, so that other queries go on."""
    return await asyncio.to_thread(lambda: msgspec.json.encode(work(*arguments)))


def _page(
    found: list[Stay], limit: int, now: int, position_of: Callable[[Stay], Sequence[int]]
) -> queries.Stays:
    """`found` has one more than the limit if there is another page."""
    after = ".".join(map(str, position_of(found[limit - 1]))) if len(found) > limit else None
    stays = list(map(stay_shown, found[:limit]))
    return queries.Stays(time=to_datetime(now), stays=stays, next=after)


def _numbers_in(after: str, count: int) -> list[int]:
    parts = after.split(".")
    numbers = [int(part) for part in parts if part.isdecimal() and len(part) < 20]
    if not len(parts) == len(numbers) == count or max(numbers) > NEVER:
        raise invalid(f"after: {quoted(after)} is not a place; give the `next` of the page before")
    return numbers
