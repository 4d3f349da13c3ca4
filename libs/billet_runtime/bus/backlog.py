"""How far the services are behind, as the work-queue streams tell it."""

from datetime import UTC, datetime
from typing import Any

from billet import subjects

WORK_QUEUES = {
    subjects.INTENTS_STREAM: "placement",
    subjects.PROVISIONING_STREAM: "placement-sync",
    subjects.REPORTS_STREAM: "capacity-reporting",
}
"""Each with the service that reads it. They keep a message only until it is handled."""


def oldest_age_s(state: dict[str, Any]) -> float:
    """The age of a stream's first message, from the `state` of its info; 0 if it has none."""
    first = datetime.fromisoformat(state["first_ts"])
    # Go's zero time stands for one that the server has not looked up.
    if not state["messages"] or first.year <= 1970:
        return 0
    return max(0, (datetime.now(UTC) - first).total_seconds())
