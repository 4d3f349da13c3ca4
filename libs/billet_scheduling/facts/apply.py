"""The entry point for reports and provisioning messages."""

from collections.abc import Iterable

from billet.errors import Rejected
from billet.messages import ProvisioningMessage
from billet_scheduling.facts.provisioning import apply_provisioning
from billet_scheduling.facts.reports import apply_report
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.messages.answers import answer, reject
from billet_scheduling.model.target import Observation
from billet_scheduling.state.pool import Pool


def apply_facts(pool: Pool, messages: Iterable[ParsedMessage]) -> None:
    for message in messages:
        apply_fact(pool, message)


def apply_fact(pool: Pool, message: ParsedMessage) -> None:
    """Apply one report or provisioning message, and answer it."""
    first_event = len(pool.changes.events)
    command = message.command
    try:
        if isinstance(command, Observation):
            apply_report(pool, command)
        elif isinstance(command, ProvisioningMessage):
            apply_provisioning(pool, command, message.ref)
        else:
            assert isinstance(command, Rejected)
            raise command
    except Rejected as rejection:
        reject(pool, message, rejection)
    else:
        answer(pool, message, first_event)
        if pool.changes.workloads:
            pool.wake_placement_if_waiting()
