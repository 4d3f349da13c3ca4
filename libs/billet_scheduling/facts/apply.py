"""The way in for reports and provisioning messages."""

from billet.errors import Rejected
from billet.messages import ProvisioningMessage
from billet_scheduling.facts.provisioning import apply_provisioning
from billet_scheduling.facts.reports import apply_report
from billet_scheduling.facts.timers import wake_for_changes
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.messages.answers import answer, reject
from billet_scheduling.model.target import Observation
from billet_scheduling.state.pool import Pool


def apply_fact(pool: Pool, letter: ParsedMessage) -> None:
    """Apply one report or provisioning message, and answer it."""
    first_event = len(pool.changes.events)
    command = letter.command
    try:
        if isinstance(command, Observation):
            apply_report(pool, command)
        elif isinstance(command, ProvisioningMessage):
            apply_provisioning(pool, command)
        else:
            assert isinstance(command, Rejected)
            raise command
    except Rejected as rejection:
        reject(pool, letter, rejection)
    else:
        answer(pool, letter, first_event)
        wake_for_changes(pool)
