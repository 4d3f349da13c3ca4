"""`try_claim`: the checks that every placement passes, and the search for its targets."""

from billet_scheduling.select.claims import Claim
from billet_scheduling.select.failover.guard import Find, place_safely
from billet_scheduling.select.find_targets import find_targets
from billet_scheduling.select.trial import Assignment, Trial
from billet_scheduling.select.wait_reasons import why_stopped


def try_claim(start: Trial, claim: Claim, find: Find = find_targets) -> list[Assignment]:
    """Where a claim could be placed now. It is empty if the claim must wait. Nothing is changed.

    A caller that knows a better way to `find` the targets still gets all the checks.
    """
    if why_stopped(start, claim):
        return []
    return place_safely(start, claim, find) if start.index.cover else find(start, claim)
