"""`only_in_queues`: a message that may touch only the workloads of some queues.

It is checked in the transaction that applies the message, because an ID can pass to another queue
between any earlier check and then.
"""

from billet.errors import forbidden, quoted
from billet.messages import WorkloadDeleted
from billet.subjects import workload_key
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.index.ties import ties_of
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.model.workload import PLACELESS, Request, Workload
from billet_scheduling.select.movers import with_its_bundle, with_their_gang


def check_confinement(index: PoolIndex, message: ParsedMessage) -> None:
    """Raises `Rejected` if the message reaches beyond its `only_in_queues`."""
    assert message.workload is not None
    pool, queues, command = index.pool, message.only_in_queues, message.command
    key = workload_key(message.workload)
    old, is_listed = pool.workloads.get(key), key in pool.listed_on
    # Any queue may use a released ID again, unless a request would adopt what still runs there.
    may_take_id = old is None or (isinstance(command, Request) and old.phase == "released")
    is_own = old is not None and old.request.queue in queues
    if not is_own and (is_listed or not may_take_id):
        raise forbidden(f"workload {quoted(message.workload)} is not in {_named(queues)}")
    if isinstance(command, Request):
        _check_request(index, command, old, queues)
    elif old and old.phase not in PLACELESS and not isinstance(command, WorkloadDeleted):
        _check_movers(index, old, queues)


def _check_request(
    index: PoolIndex, asked: Request, old: Workload | None, queues: tuple[str, ...]
) -> None:
    if asked.queue not in queues:
        raise forbidden(f"queue: {asked.queue} is not allowed; ask in {_named(queues)}")
    if asked.running_on is not None:
        raise forbidden("running_on: adoption passes every quota; have an operator request it")
    # Joining one of these would decide where the other queue's workloads may go, and when.
    joined = ties_of(old.request) if old and old.phase != "released" else []
    for field, name in ties_of(asked):
        users = index.ties.queues.get((field, name), ())
        if (field, name) not in joined and any(queue not in queues for queue in users):
            raise forbidden(f"{field}: {quoted(name)} is used by another queue; give another name")


def _check_movers(index: PoolIndex, workload: Workload, queues: tuple[str, ...]) -> None:
    """A resize can become a move, and a move takes others along."""
    movers = with_their_gang(index, with_its_bundle(index, workload))
    if any(mover.request.queue not in queues for mover in movers):
        raise forbidden(
            f"{quoted(workload.id)} moves together with a workload of another queue; "
            "ask an operator"
        )


def _named(queues: tuple[str, ...]) -> str:
    return f"the queue {' or '.join(queues)}"
