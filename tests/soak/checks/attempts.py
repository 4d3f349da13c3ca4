"""An attempt is placed on one target, and only once the attempt before it has stopped."""

from tests.soak.checks.books import PRESENT
from tests.soak.checks.promises import TWO_TARGETS


def judge(step):
    entry, event = step.entry, step.event
    if event["type"] != "workload.placed":
        return
    if event["attempt"] < entry.attempt:
        yield TWO_TARGETS, f"it is past that attempt, at {entry.attempt}"
    elif not step.is_placement and event["target"] != entry.target:
        yield TWO_TARGETS, f"that attempt was on {entry.target}"
    elif step.is_placement and entry.phase in PRESENT and not step.ends_a_hold:
        yield TWO_TARGETS, f"attempt {entry.attempt} on {entry.target} never stopped"
