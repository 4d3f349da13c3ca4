"""How many more workloads of one shape leave the failover reserve whole."""

from bisect import bisect_left

from msgspec.structs import replace

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.claims import Claim, claim_alone
from billet_scheduling.select.failover.guard import loss_made_worse, place_safely
from billet_scheduling.select.failover.outlook import Outlook
from billet_scheduling.select.find_targets import find_targets
from billet_scheduling.select.scope import ANYWHERE
from billet_scheduling.select.trial import Assignment, Trial

MOST_COUNTED = 10_000
_MOST_ONE_BY_ONE = 100


def placed_within_reserve(index: PoolIndex, example: Workload, most: int) -> list[Assignment]:
    """Where up to `most` copies would go.

    The failover test is too slow to make for each. So all are placed without it, and a binary
    search finds how many of them pass. The next few may pass on other targets, so each of those is
    then placed with the test.
    """

    def claim(number: int) -> Claim:
        copy = replace(example, key=f" {number}", arrival=index.pool.seq + 1 + number)
        return claim_alone(index, copy, ANYWHERE)

    trial = Trial(index)
    while len(trial.assignments) < most and (
        found := find_targets(trial, claim(len(trial.assignments)))
    ):
        trial.assign(*found[0])
    now, unguarded = Outlook(index), trial.assignments

    def fails(count: int) -> bool:
        return loss_made_worse(now, now.after(unguarded[:count])) is not None

    count = len(unguarded)
    if fails(count):
        count = bisect_left(range(1, count + 1), True, key=fails)
    trial = Trial(index)
    for assignment in unguarded[:count]:
        trial.assign(*assignment)
    for number in range(count, min(len(unguarded), count + _MOST_ONE_BY_ONE)):
        if not (found := place_safely(trial, claim(number), find_targets)):
            break
        trial.assign(*found[0])
    return trial.assignments
