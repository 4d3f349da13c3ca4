"""The way in for intents."""

from billet import messages
from billet.errors import Rejected
from billet_scheduling.intents import pools, queues, targets, workloads
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.model.policy import Policy
from billet_scheduling.model.queue import Queue
from billet_scheduling.model.target import TargetConfig
from billet_scheduling.model.workload import Request
from billet_scheduling.placing.board import Board


def apply_intent(board: Board, letter: ParsedMessage) -> None:
    """Apply one intent. Raises `Rejected`, having changed nothing."""
    pool = board.pool
    match command := letter.command:
        case Request():
            workloads.request(board, command, letter.ref, letter.traceparent)
        case messages.WorkloadDeleted():
            workloads.delete(pool, command.workload, letter.ref)
        case Policy():
            pools.configure(pool, command)
        case messages.PoolPaused():
            pools.pause(pool, command.paused)
        case TargetConfig():
            targets.configure(pool, command)
        case messages.TargetCordoned():
            targets.cordon(pool, command)
        case messages.TargetRemoved():
            targets.remove(board, command)
        case Queue():
            queues.configure(board, command)
        case messages.QueueRemoved():
            queues.remove(pool, command.name)
        case _:
            assert isinstance(command, Rejected)
            raise command
