"""Postgres or NATS goes down, NATS loses its data, or a cluster loses a leader."""

import asyncio

from tests.soak.faults.context import Missed
from tests.soak.faults.pools import send_flood
from tests.soak.faults.processes import trapped
from tests.soak.faults.streams import INTENTS, STREAMS
from tests.soak.proxy import DELETING_CONSUMER, MOMENTS
from tests.soak.rig import side_by_side


async def postgres_down(context, how, for_s=None):
    await _down(context, [context.rig.postgres], how, for_s)


async def nats_down(context, how, for_s=None):
    await _down(context, context.rig.nodes.values(), how, for_s)


async def wipe_nats(context):
    nodes = context.rig.nodes.values()
    with context.claim(*nodes):
        await asyncio.to_thread(context.rig.wipe_nats)
        await asyncio.sleep(1)  # The client reads what had already reached it.
        context.client.note_wipe()
        await side_by_side(node.start for node in nodes)


async def lose_leader(context, harm):
    with context.claim(*context.rig.nodes.values()):
        leader = await _leader_of(context, context.dice.choice(STREAMS))
        await harm(context, leader)
        await asyncio.to_thread(leader.wait_ready)


async def lose_in_handover(context, harm):
    """The intents' leader goes while consumers with unacknowledged messages are replaced."""
    owners = context.rig.replicas_of("placement")
    with context.claim(*owners, *context.rig.nodes.values()):
        leader = await _leader_of(context, INTENTS)
        send_flood(context, 300)
        async with trapped(owners, MOMENTS["before-acknowledgement"]) as owner:
            owner.proxy.cut()
        async with trapped(owners, DELETING_CONSUMER, lets_through=True):
            pass
        await asyncio.sleep(context.dice.uniform(0, 0.01))
        await harm(context, leader)
        await asyncio.to_thread(leader.wait_ready)


async def _down(context, servers, how, for_s):
    with context.claim(*servers):
        await side_by_side(getattr(server, how) for server in servers)
        await (asyncio.sleep(for_s) if for_s else context.last(at_most_s=4))
        await side_by_side(server.start for server in servers)


async def _leader_of(context, stream):
    info = await context.jetstream(f"STREAM.INFO.{stream}")
    if not (leader := info.get("cluster", {}).get("leader")):
        raise Missed
    return context.rig.nodes[leader]
