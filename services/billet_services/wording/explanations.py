"""Why a workload waits or room runs out, in words: causes, quotas and warnings."""

from billet import queries
from billet_services.formatting import amount_available, amount_needed, counted
from billet_services.wording.targets import main_splits

SHARED_ROOM = (
    "That leaves out room that no queue can get: what is free on cordoned or unhealthy targets, "
    "and what is held outside the queues"
)
IF_FAILOVER = "More is free, but the pool's survive_loss_of keeps it in reserve"
IF_FRAGMENTED = "More is free in all, but split over devices or nodes in pieces that are too small"


def slip_in_words(slip: queries.Slip) -> str:
    others = f" and {counted(slip.others, 'other')}" if slip.others else ""
    return f"{slip.kind} {slip.name}{others}: {slip.message}"


def causes_in_words(causes: dict[str, int], ruled_out: list[queries.RuledOut]) -> dict[str, int]:
    """The counts of `causes`, with a filter's words in place of its code."""
    worded = {one.cause for one in ruled_out}
    others = {cause: count for cause, count in causes.items() if cause not in worded}
    return others | {one.message: one.count for one in ruled_out}


def place_in_queue(why: queries.Explanation) -> str:
    """A clause with its place in its own queue. Empty if no other queue has workloads in line."""
    if why.queue_position is None or why.queue_in_line == why.in_line:
        return ""
    return f", and number {why.queue_position:,} of {why.queue_in_line:,} in queue {why.queue}"


def quota_in_words(quota: queries.QuotaStop) -> str:
    held = amount_needed(quota.held, quota.resource)
    bound = amount_available(quota.bound, quota.resource, quota.held)
    firm = " that is not preemptible" if quota.kind == "quota" else ""
    return f"queue {quota.queue} has a {quota.kind} of {bound} {quota.resource}, holds {held}{firm}"


def deciding_splits(verdict: queries.Verdict) -> list[queries.Split]:
    """The splits that rule the target out, or the main ones if it fits."""
    if not verdict.causes:
        return main_splits(verdict.split)
    return [one for one in verdict.split if f"fragmented:{one.resource}" in verdict.causes]
