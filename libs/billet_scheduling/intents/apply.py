"""The entry point for intents."""

from billet import messages
from billet.errors import Rejected
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.intents import pool_removal, pools, queues, running, targets, workloads
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.messages.commands import ResizeRequest
from billet_scheduling.model.policy import Policy
from billet_scheduling.model.queue import Queue
from billet_scheduling.model.target import TargetConfig
from billet_scheduling.model.workload import Request


def apply_intent(index: PoolIndex, message: ParsedMessage) -> None:
    """Apply one intent. Raises `Rejected`, having changed nothing."""
    pool = index.pool
    match command := message.command:
        case Request():
            workloads.request(index, command, message.ref, message.traceparent)
        case messages.WorkloadDeleted():
            queue = next(iter(message.only_in_queues), "default")
            workloads.delete(pool, command.workload, message.ref, queue)
        case ResizeRequest():
            running.resize(pool, command, message.ref)
        case messages.WorkloadMoveRequested():
            running.move(index, command, message.ref)
        case Policy():
            pools.configure(pool, command)
        case messages.PoolPaused():
            pools.pause(pool, command.paused)
        case messages.PoolRemoved():
            pool_removal.remove_at_once(index, command, message.ref)
        case TargetConfig():
            targets.configure(index, command)
        case messages.TargetCordoned():
            targets.cordon(pool, command)
        case messages.TargetRemoved():
            targets.remove(index, command)
        case messages.TargetFailed():
            targets.fail(index, command.name, message.ref)
        case Queue():
            queues.configure(index, command)
        case messages.QueueRemoved():
            queues.remove(pool, command.name)
        case _:
            assert isinstance(command, Rejected)
            raise command
