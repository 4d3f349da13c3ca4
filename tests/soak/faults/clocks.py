"""A clock jumps, and later jumps back to the right time. Go ignores libfaketime, so not NATS's."""

import asyncio

from tests.support.faketime import HOUR_S

_JUMPS_S = (5, 45, 120, HOUR_S)
"""Within a lease's life, within the skew that a report may have, past `report_ttl`, past all."""
_SERVICES_NOTICE_S = 2


async def jump_postgres(context, direction):
    clocks = [database.clock for database in context.rig.databases]
    # No failover meanwhile: a jump would time out the copy that rebuilds the standby.
    with context.claim(context.rig.databases[1]):
        await _jump(context, clocks, direction, context.client.note_clock_jump)


async def jump_services(context, direction):
    await _jump(context, [replica.clock for replica in context.some_replicas()], direction)


async def _jump(context, clocks, direction, note=lambda: None):
    async def set_all(ahead_s):
        for clock in clocks:
            clock.set(ahead_s)
        note()
        await asyncio.sleep(_SERVICES_NOTICE_S)
        note()

    with context.claim(*clocks):
        await set_all(direction * context.dice.choice(_JUMPS_S))
        await context.last()
        await set_all(0)
