"""Query: answers questions from its own copy of each pool, and writes nothing."""

import asyncio
from functools import partial

from billet._transport import query_parts
from billet_runtime import outages
from billet_runtime.process import Process
from billet_services.query import answers, gauges
from billet_services.query.history import History
from billet_services.query.snapshots import Snapshots

_KEPT_FOR_S = 300.0
_PRUNE_EVERY_S = 60.0


async def serve(process: Process) -> None:
    snapshots = Snapshots(process.database)
    history = History(snapshots, process.settings.history_kept_us)
    answer = partial(answers.answer, snapshots, history)
    prune = partial(snapshots.prune, _KEPT_FOR_S)
    async with query_parts.serving(process.bus, answer), asyncio.TaskGroup() as tasks:
        tasks.create_task(gauges.export(process, snapshots))
        await outages.every(_PRUNE_EVERY_S, "drop idle pools", prune)
