"""A gang gets its places in one transaction, and a claimant takes all of it or none."""

from tests.soak.checks.promises import GANG_IN_PART

_TAKEN_WHOLE = ("preempt", "reclaim", "stale_gang")


def judge(step):
    mates = step.books.mates(step.entry)
    if not mates:
        return
    if step.is_placement and not any(one.is_staying for one in (step.entry, *mates)):
        step.count("gangs placed")
        yield from _all_follow(step, mates)
    elif step.is_eviction and step.event["reason"] in _TAKEN_WHOLE:
        if not any(mate.evicted_at == step.event["time"] for mate in mates):
            step.count("gangs evicted")
        yield from _all_follow(step, [mate for mate in mates if mate.is_staying])


def _all_follow(step, mates):
    names = (mate.order.name for mate in mates)
    if left_out := [name for name in names if not step.is_followed_by(step.event["type"], name)]:
        yield GANG_IN_PART, f"{left_out} did not go with it"
