"""The primary is lost and its synchronous standby takes over. The two then swap roles."""

import asyncio

from tests.soak.faults.context import Missed
from tests.soak.faults.network import split
from tests.soak.faults.pools import time_neighbour
from tests.support.standby import promote, start_as_standby


async def after_crash(context):
    with context.claim(*context.rig.databases):
        await _fail_over(context)


async def after_silence(context):
    """The primary's whole host is gone, so nothing closes or refuses a connection to it.

    It stays so until Billet answers again.
    """
    rig = context.rig
    with context.claim(*rig.databases), split(rig.replicas, [rig.postgres]):
        await _fail_over(context)
        await time_neighbour(context, "silent failover", lambda: True, patience_s=120)


async def after_standby_was_away(context):
    """A primary that restarts shows the commits that were still waiting for its standby.

    The failover then loses them, so Billet must not have answered or acknowledged on their word.
    """
    primary, standby = context.rig.databases
    # A client that catches up after a wipe would be told of them by the query.
    with context.claim(primary, standby, *context.rig.nodes.values()):
        if not all(record.is_caught_up for record in context.client.records.values()):
            raise Missed
        await asyncio.to_thread(standby.stop)
        await context.last(at_most_s=2)
        await asyncio.to_thread(primary.kill)
        await asyncio.to_thread(primary.start)
        await context.last()
        await _fail_over(context)


async def _fail_over(context):
    old, new = context.rig.databases
    old.kill()
    await context.last(at_most_s=4)
    if not new.running:
        await asyncio.to_thread(new.start)
    await asyncio.to_thread(promote, new)
    context.rig.databases.reverse()
    await asyncio.to_thread(start_as_standby, old, new)
