"""Splits between replicas and servers. The clients still reach NATS and the API."""

import contextlib

from tests.soak.faults.context import Missed, until


async def split_all(context):
    await _split(context, context.rig.replicas, context.rig.servers)


async def split_some(context):
    await _split(context, context.some_replicas(), context.rig.servers)


async def split_from_postgres(context):
    await _split(context, context.some_replicas(), context.rig.databases)


async def split_from_nats(context):
    await _split(context, context.some_replicas(), context.rig.nodes.values())


@contextlib.contextmanager
def split(replicas, servers):
    with contextlib.ExitStack() as splits:
        for replica in replicas:
            splits.enter_context(replica.proxy.split_from(*servers))
        yield


async def _split(context, replicas, servers):
    def dropped_bytes():
        return sum(replica.proxy.dropped_bytes for replica in replicas)

    with context.claim("network"), split(replicas, servers):
        before = dropped_bytes()
        if not await until(lambda: dropped_bytes() > before, 5):
            raise Missed
        await context.last()
