"""Placement: applies intents, and is the only service that chooses a target or a victim."""

import logging
from collections.abc import Callable
from functools import partial

from billet import subjects
from billet._transport.nats_client import RawConnection
from billet_ledger.cache import PoolCaches, revisions
from billet_ledger.database import Outage
from billet_runtime import outages
from billet_runtime.ordered.reader import OrderedReader
from billet_runtime.process import Process
from billet_runtime.telemetry import tracing
from billet_runtime.writer import PING_PREFIX, Batch, Writer
from billet_scheduling.agenda import Agenda
from billet_scheduling.messages.recall import recall_for
from billet_scheduling.model.time import SECOND
from billet_scheduling.round import run_round
from billet_services.pool_removal import remove_or_place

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
    """Apply a batch of intents and run the actions. Returns the seconds until the next round."""
    cache = caches.cache_of(batch.pool)
    recall = recall_for(delivery.message for delivery in batch.deliveries)
    async with cache.reserved(), writer.begin(batch, recall) as write:
        now, round_at = write.transaction.head.now, write.transaction.head.next_round_at
        if write.messages or (round_at is not None and round_at <= now):
            async with cache.changing(write.transaction) as agenda:
                tracing.follow_decisions(agenda.pool)
                run_round(agenda, write.messages)
                await write.commit(agenda.pool, ends_round=True)
                round_at = agenda.pool.changes.round_at
    return None if round_at is None else (round_at - now) / SECOND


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
