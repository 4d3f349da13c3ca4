"""A server's disk is full. Once there is room, only what the runbook says is done."""

import asyncio
import contextlib

from billet_services.embedded.child import START_TIMEOUT_S, wait_for
from tests.soak.faults.context import Missed, until
from tests.support.small_disk import fill, free, use_up_log_files


async def fill_postgres(context):
    """First its tables cannot grow. Then it needs a new file for its log, and crashes."""
    postgres = context.rig.postgres
    with context.claim(postgres):
        before = _complaints(postgres)
        async with _full(context.rig.disks[postgres]):
            await context.last()
            await asyncio.to_thread(use_up_log_files, postgres.bin_dir, postgres.url)
            await context.last(at_most_s=4)
        await asyncio.to_thread(_start_if_it_ends, postgres)
        if _complaints(postgres) == before:
            raise Missed


async def fill_nats(context):
    nodes = list(context.rig.nodes.values())
    with context.claim(*nodes):
        node = context.dice.choice(nodes)
        before = _complaints(node)
        async with _full(context.rig.disks[node]):
            has_struck = await until(lambda: _complaints(node) > before, 8)
            await context.last()
        if not await asyncio.to_thread(node.serves):
            node.kill()  # One that hangs does not heed SIGTERM.
            await asyncio.sleep(1)  # The client notices that it is gone.
            context.client.note_lost_inputs()
            await asyncio.to_thread(node.start)
        elif not has_struck:
            raise Missed


@contextlib.asynccontextmanager
async def _full(disk):
    """Whatever room the server frees is taken too."""
    is_over = False

    async def keep_full():
        while not is_over:
            await asyncio.to_thread(fill, disk)
            await asyncio.sleep(0.1)
        free(disk)

    await asyncio.to_thread(fill, disk)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(keep_full())
        yield
        is_over = True


def _complaints(server):
    return server.log().lower().count("no space left on device")


def _start_if_it_ends(postgres):
    """It may be in a recovery, which either succeeds or ends it."""
    wait_for(lambda: not postgres.running or postgres.takes_logins(), START_TIMEOUT_S)
    if not postgres.running:
        postgres.start()
