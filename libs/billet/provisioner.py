"""Turns a few functions into a pool's provisioner.

Just before it acts on an event, it asks Billet whether the event still applies. So a backlog or a
repeat never creates what is no longer wanted. Although events are acknowledged as they are read,
a crash loses nothing, because each start finds the outstanding work by query.
"""

import asyncio

from billet._provisioning.functions import (
    Create,
    Declined,
    Evict,
    Functions,
    OutcomeUnknown,
    Provisioned,
    Resize,
)
from billet._provisioning.workers import Migrator, Provisioner
from billet.client import Client

__all__ = [
    "Create",
    "Declined",
    "Evict",
    "OutcomeUnknown",
    "Provisioned",
    "Resize",
    "provision",
    "run_migrator",
]


async def provision(
    client: Client,
    *,
    create: Create,
    stop: Evict | None = None,
    migrate: Evict | None = None,
    resize: Resize | None = None,
    concurrency: int = 8,
    until: asyncio.Event | None = None,
) -> None:
    """Be the provisioner of the client's pool, until cancelled.

    `create` is called for `workload.placed`, while that attempt is current and unconfirmed. It
    returns None, the shard where the workload went instead, or a `Provisioned`. `stop` is called
    for `workload.evicting`, and for nothing else; without it, evictions are refused. `migrate`
    takes its place for a live move, if the event has a `to`, and may also return a `Provisioned`.
    `resize` is called for `workload.resizing`, with the whole new size; without it, resizes are
    refused. If a resize needs a live move, `migrate` only moves, and `resize` is called after it.
    A function that is not async runs in a thread. Calls for one workload never overlap, and at
    most `concurrency` run at once.

    A function that returns has done its work, and one that raises `Declined` has done nothing.
    After any other failure the outcome is unknown: it is logged, nothing is sent, and the
    reservation stays. After a restart, a function may be called again for the same `attempt`.

    One provisioner of a pool is active, and any others stand by. Once `until` is set, it starts
    nothing more, and returns when the running calls have ended. It outlasts any outage, and
    raises `Forbidden` if NATS denies it a subject. While the pool has a migrator (see
    `run_migrator`), every move is left to that.
    """
    functions = Functions(create=create, stop=stop, migrate=migrate, resize=resize)
    await Provisioner(client, functions).run(concurrency, until)


async def run_migrator(client: Client, migrate: Evict, *, concurrency: int = 2) -> None:
    """Perform the pool's moves and nothing else, until cancelled. A provisioner may run beside it.

    `migrate` is as for `provision`, except that after an unknown outcome it is called again, for
    as long as the move is wanted. So it must first look for a migration that is under way.

    One migrator of a pool is active, and any others stand by. Provisioners leave the moves alone
    from its first start until it has been away for a week, or `billet migrator retire` is run.
    """
    await Migrator(client, Functions(migrate=migrate)).run(concurrency)
