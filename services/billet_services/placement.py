"""Placement: applies intents, and is the only service that chooses a target or a victim."""

import logging
from collections.abc import Callable
from functools import partial

from billet import subjects
from billet._transport.nats_client import RawConnection
from billet_ledger.cache import PoolCache, PoolCaches, revisions
from billet_ledger.database import Database, Outage
from billet_ledger.records import read_head
from billet_runtime import outages
from billet_runtime.ordered.reader import OrderedReader
from billet_runtime.process import Process
from billet_runtime.rule_runner import RuleFailed
from billet_runtime.telemetry import tracing
from billet_runtime.writer import PING_PREFIX, Batch, Write, Writer
from billet_scheduling.actions.set_aside import Failure
from billet_scheduling.agenda import Agenda
from billet_scheduling.messages.recall import recall_for
from billet_scheduling.model.fault import ROUND
from billet_scheduling.model.time import SECOND
from billet_scheduling.round import run_round
from billet_scheduling.state.faults import is_set_aside
from billet_scheduling.state.pool import Pool
from billet_services.pool_removal import remove_or_place

ROUND_S = 0.25
"""After this long, a round's actions must stop, and it soon takes no more messages."""

_CATCH_UP_EVERY_S = 2.0
_KEPT_FOR_S = 30 * 60.0
"""Far longer than a lease, so that a large pool with few requests is not loaded for each."""

_log = logging.getLogger(__name__)


async def serve(process: Process) -> None:
    def on_ping(subject: str, *_: object) -> None:
        if subjects.is_pool_name(pool := subject.rpartition(".")[2]):
            reader.wake(pool)

    caches = PoolCaches(process.database, Agenda)
    async with Writer.running(process) as writer:
        handle = partial(remove_or_place, writer, caches, partial(place_batch, writer, caches))
        reader = OrderedReader(writer, subjects.INTENTS_STREAM, handle)
        catch_up = partial(_catch_up, caches, reader.is_mine)
        writer.tasks.create_task(outages.every(_CATCH_UP_EVERY_S, "catch up with pools", catch_up))
        async with RawConnection.of(process.bus).listening(f"{PING_PREFIX}.*", on_ping):
            await reader.run()


async def place_batch(writer: Writer, caches: PoolCaches[Agenda], batch: Batch) -> float | None:
    """Apply a batch of intents and run the actions. Returns the seconds until the next round.

    That takes several rounds if the intents are slow, or if an action fails and must be left out.
    """
    cache, failures = caches.cache_of(batch.pool), list[Failure]()
    is_cold_wakeup = not batch.deliveries and not cache.is_loaded
    if is_cold_wakeup and await _are_rounds_put_off(caches.database, batch.pool):
        return None
    while True:
        try:
            delay_s, is_whole = await _place(writer, cache, batch, failures)
        except _ActionFailed as error:
            failure = error.failure
            writer.report_failure(
                batch.pool, failure.action, failure.cause, workload=failure.workload
            )
            failures.append(failure)
            continue
        if is_whole:
            return delay_s
        failures.clear()


class _ActionFailed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


async def _place(
    writer: Writer, cache: PoolCache[Agenda], batch: Batch, failures: list[Failure]
) -> tuple[float | None, bool]:
    """One round. Returns the seconds until the next, and whether it took all of the batch."""
    recall = recall_for(delivery.message for delivery in batch.deliveries)
    async with cache.reserved(), writer.begin(batch, recall) as write:
        now, round_at = write.transaction.head.now, write.transaction.head.next_round_at
        if write.messages or (round_at is not None and round_at <= now):
            async with cache.changing(write.transaction) as agenda:
                tracing.follow_decisions(agenda.pool)
                await _run_round(write, agenda, failures)
                await write.commit(agenda.pool, ends_round=True)
                round_at = agenda.pool.changes.round_at
    return None if round_at is None else (round_at - now) / SECOND, write.is_whole


async def _run_round(write: Write, agenda: Agenda, failures: list[Failure]) -> None:
    try:
        rule = partial(run_round, agenda, failures=failures)
        await write.decide(rule, for_s=ROUND_S, hurry=agenda.cut_short)
    except RuleFailed as error:
        if (action := agenda.at_work.action) is None:
            raise
        key = workload.key if (workload := agenda.at_work.workload) else None
        raise _ActionFailed(Failure(action, str(error), key)) from error


async def _are_rounds_put_off(database: Database, name: str) -> bool:
    """It is asked before the pool is loaded, since that may be the very thing that fails."""
    async with database.session() as session:
        (await read_head(session, name)).apply_to(pool := Pool(name))
    return is_set_aside(pool.state.faults, ROUND, pool.now)


async def _catch_up(caches: PoolCaches[Agenda], is_mine: Callable[[str], bool]) -> None:
    """Drop the pools that are idle or owned elsewhere, and read what was written to the rest.

    So the first request after many reports does not have to read them all.
    """
    if not caches.by_name:
        return
    latest = await revisions(caches.database)
    await caches.prune(_KEPT_FOR_S, is_mine)
    for name, cache in list(caches.by_name.items()):
        if cache.is_loaded and cache.revision < latest.get(name, 0):
            try:
                async with cache.snapshot():
                    pass
            except Outage:
                pass  # The pool's next round meets the same trouble, and deals with it.
            except Exception:
                _log.exception("a pool could not be caught up", extra={"pool": name})
