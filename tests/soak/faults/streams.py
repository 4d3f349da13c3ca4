"""A stream refuses messages, or loses its consumers."""

import asyncio
import contextlib

from tests.soak.client import CONFIG, EVENTS, NoReply
from tests.soak.faults.context import Missed, until
from tests.soak.faults.pools import NOISY, send_flood
from tests.soak.faults.processes import frozen
from tests.soak.rig import STREAM_BYTES

INTENTS, PROVISIONING, REPORTS = "BILLET_INTENTS", "BILLET_PROVISIONING", "BILLET_REPORTS"
STREAMS = (INTENTS, PROVISIONING, REPORTS, EVENTS)


async def delete_consumers(context):
    """With messages on their way, as an operator or a failing server might."""
    stream = context.dice.choice([INTENTS, INTENTS, PROVISIONING, REPORTS])
    names = (await context.jetstream(f"CONSUMER.NAMES.{stream}"))["consumers"]
    if not names:
        raise Missed
    send_flood(context, 200)
    await asyncio.sleep(0.05)
    for name in names:
        with contextlib.suppress(NoReply):
            await context.client.jetstream(f"CONSUMER.DELETE.{stream}.{name}")


async def fill_events(context):
    """It refuses every event, while the other streams work."""
    with context.claim(*context.rig.nodes.values()):
        config = (await context.jetstream(f"STREAM.INFO.{EVENTS}"))["config"]
        try:
            await context.jetstream(f"STREAM.UPDATE.{EVENTS}", config | {"max_msg_size": 1})
            await context.last()
        finally:
            for _ in range(60):
                with contextlib.suppress(NoReply):
                    await context.client.jetstream(f"STREAM.UPDATE.{EVENTS}", config)
                    break
                await asyncio.sleep(1)


async def fill_intents(context):
    """Nobody reads it while one pool fills it, until it refuses its publishers."""
    readers, client = context.rig.replicas_of("placement"), context.client
    with context.claim(*readers), frozen(*readers):
        before, filler = client.refusals, b" " * 500_000
        for _ in range(STREAM_BYTES // len(filler) + 2):
            client.send(NOISY, CONFIG, filler)
            await asyncio.sleep(0.02)
        if not await until(lambda: client.refusals > before, 5):
            raise Missed
        await context.last(at_most_s=3)
