"""Placement: applies intents, and is the only service that chooses a target or a victim."""

from functools import partial

from billet import subjects
from billet._transport.nats_client import RawConnection
from billet_runtime import outages
from billet_runtime.ordered.reader import OrderedReader
from billet_runtime.process import Process
from billet_runtime.writer import PING_PREFIX, Batch, Writer
from billet_scheduling.model.time import SECOND
from billet_scheduling.round import run_round
from billet_services.placement.pool_caches import CATCH_UP_EVERY_S, PoolCaches


async def serve(process: Process) -> None:
    def on_ping(subject: str, *_: object) -> None:
        if subjects.is_pool_name(pool := subject.rpartition(".")[2]):
            reader.wake(pool)

    caches = PoolCaches(process.database)
    async with Writer.running(process) as writer:
        reader = OrderedReader(
            writer, subjects.INTENTS_STREAM, partial(place_batch, writer, caches)
        )
        catch_up = partial(caches.catch_up, reader.is_mine)
        writer.tasks.create_task(outages.every(CATCH_UP_EVERY_S, "catch up with pools", catch_up))
        async with RawConnection.of(process.bus).listening(f"{PING_PREFIX}.*", on_ping):
            await reader.run()


async def place_batch(writer: Writer, caches: PoolCaches, batch: Batch) -> float | None:
    """Apply a batch of intents and run the actions. Returns the seconds until the next round."""
    cache = caches.cache_of(batch.pool)
    async with cache.reserved(), writer.begin(batch) as write:
        now, round_at = write.transaction.head.now, write.transaction.head.next_round_at
        if write.messages or (round_at is not None and round_at <= now):
            async with cache.changing(write.transaction) as agenda:
                run_round(agenda, write.messages)
                await write.commit(agenda.pool, ends_round=True)
                round_at = agenda.pool.changes.round_at
    return None if round_at is None else (round_at - now) / SECOND
