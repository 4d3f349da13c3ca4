"""Placement's handling of `pool.removed`, in as many short transactions as the pool's size needs.

Only the last one answers the message and moves the cursor. So the pool's later intents wait, and
after a crash the message comes again and the removal goes on where it was.
"""

from dataclasses import replace
from itertools import groupby

from billet.errors import Rejected
from billet.messages import PoolRemoved
from billet_ledger import removal
from billet_ledger.cache import PoolCaches
from billet_runtime.bus.pull_consumer import Delivery
from billet_runtime.ordered.pool_consumer import OrderedHandler
from billet_runtime.writer import Batch, Writer
from billet_scheduling.agenda import Agenda
from billet_scheduling.intents import pool_removal
from billet_scheduling.messages.answers import answer, reject


async def remove_or_place(
    writer: Writer, caches: PoolCaches[Agenda], place: OrderedHandler, batch: Batch
) -> float | None:
    """Apply a batch in order: each removal by itself, and what lies between them with `place`."""
    if not any(map(_is_removal, batch.deliveries)):
        return await place(batch)
    for are_removals, run in groupby(batch.deliveries, key=_is_removal):
        if not are_removals:
            await place(replace(batch, deliveries=list(run)))
            continue
        for delivery in run:
            alone = replace(batch, deliveries=[delivery])
            if await _begin(writer, alone):
                await caches.cache_of(batch.pool).clear()
                await _release_workloads(writer, replace(batch, deliveries=()))
                await _delete_rows_and_answer(writer, alone)
    return 0  # The next call finds out when a round is due.


def _is_removal(delivery: Delivery) -> bool:
    return type(delivery.message.command) is PoolRemoved


async def _begin(writer: Writer, batch: Batch) -> bool:
    """Whether the pool is to be removed. If it is not, the message has been answered."""
    async with writer.begin(batch) as write:
        if not write.messages:
            return False
        [message], pool = write.messages, write.transaction.empty_slice()
        assert isinstance(message.command, PoolRemoved)
        holders = await removal.holders(write.transaction)
        try:
            if pool_removal.begin(pool, message.command, message.ref, *holders):
                await write.transaction.commit(pool, [], next_round_at=None)
                return True
            answer(pool, message, first_event=0)
        except Rejected as rejection:
            reject(pool, message, rejection)
        await write.commit(pool)
        return False


async def _release_workloads(writer: Writer, no_messages: Batch) -> None:
    after = ""
    while True:
        async with writer.begin(no_messages) as write:
            pool = await removal.load_unreleased(write.transaction, after)
            if not pool.workloads:
                return
            after = max(pool.workloads)
            for key, workload in list(pool.workloads.items()):
                pool_removal.release(pool, workload)
                pool.put_workload(key, None)
            await write.commit(pool)


async def _delete_rows_and_answer(writer: Writer, batch: Batch) -> None:
    while True:
        async with writer.begin(batch) as write:
            if await removal.delete_page(write.transaction):
                await write.transaction.session.execute("COMMIT")
                continue
            # This is the transaction that found no row left, so no report has added one since.
            [message], pool = write.messages, write.transaction.empty_slice()
            pool_removal.finish(pool, message.ref)
            answer(pool, message, first_event=0)
            await write.commit(pool, ends_round=True)
            return
