"""Harm to one process, at any time or at a chosen moment of its work."""

import asyncio
import contextlib
import signal

from tests.soak.faults.context import Missed
from tests.soak.proxy import Trap

_READERS = ("placement", "placement-sync", "capacity-reporting")
_TRAP_WAITS_S = 8


async def kill(context, child):
    child.kill()
    await context.last(at_most_s=3)
    await asyncio.to_thread(child.launch)


async def restart(_context, child):
    await asyncio.to_thread(child.stop)
    await asyncio.to_thread(child.launch)


async def freeze(context, child):
    with frozen(child):
        await context.last()


async def cut(_context, replica):
    replica.proxy.cut()


async def isolate(context, replica):
    with replica.proxy.silenced():
        await context.last()


async def at_any_time(context, harm):
    replica = context.dice.choice(context.rig.replicas)
    with context.claim(replica):
        await harm(context, replica)


async def at_moment(context, moment, harm):
    service = context.dice.choice(_READERS)
    replicas = [r for r in context.rig.replicas_of(service) if r not in context.busy]
    lets_through = harm is freeze  # Late, once it has thawed.
    with context.claim(*replicas):
        async with trapped(replicas, moment, lets_through=lets_through) as caught:
            await harm(context, caught)


@contextlib.asynccontextmanager
async def trapped(replicas, moment, *, lets_through=False):
    """Gives the first of the replicas to reach the moment, and holds it there."""
    trap = Trap(moment)
    for replica in replicas:
        replica.proxy.trap = trap
    try:
        await asyncio.wait([trap.sprung], timeout=_TRAP_WAITS_S)
        if trap.sprung.cancel():
            raise Missed
        yield next(replica for replica in replicas if replica.proxy is trap.sprung.result())
    finally:
        trap.lets_through.set_result(lets_through)


@contextlib.contextmanager
def frozen(*children):
    for child in children:
        child.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for child in children:
            child.send_signal(signal.SIGCONT)
