"""Query: answers questions from its own copy of each pool, and writes nothing."""

import asyncio

from billet._transport import query_parts
from billet_runtime.process import Process
from billet_services.query import gauges
from billet_services.query.answers import Answers
from billet_services.query.pool_caches import PoolCaches


async def serve(process: Process) -> None:
    caches = PoolCaches(process.database)
    answers = Answers(process.database, caches)
    async with query_parts.serving(process.bus, answers.answer), asyncio.TaskGroup() as tasks:
        tasks.create_task(gauges.export(process, caches))
        await caches.drop_idle_ones()
