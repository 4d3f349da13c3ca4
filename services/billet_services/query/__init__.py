"""Query: answers questions from its own copy of each pool, and writes nothing."""

import asyncio

from billet._transport import query_parts
from billet_runtime.process import Process
from billet_services.query import gauges
from billet_services.query.answers import Answers
from billet_services.query.copies import Copies


async def serve(process: Process) -> None:
    copies = Copies(process.database)
    answers = Answers(process.database, copies)
    async with query_parts.serving(process.bus, answers.answer), asyncio.TaskGroup() as tasks:
        tasks.create_task(gauges.export(process, copies))
        await copies.drop_idle_ones()
