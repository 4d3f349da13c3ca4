"""Skipping the rounds in which a forward run would only guard the same claim again.

A guarded claim may be withdrawn and chosen afresh every `eviction_timeout`. That is 2,000 rounds
while a job runs for two weeks. Once all other timeouts have passed, each has the same result.
"""

from billet_scheduling.actions.nominees import times_out_at
from billet_scheduling.index.pool_index import PoolIndex


class IdleRepeats:
    def __init__(self, longest_pause_us: int) -> None:
        self._longest_pause_us = longest_pause_us
        self._held: list[object] = []
        self._same_since = 0

    def next_round(self, index: PoolIndex, round_at: int, changed_at: int, until: int) -> int:
        """When to run the round that is due at `round_at`. Ask each time the pool is at rest.

        Nothing but rounds happens between `changed_at` and `until`. The last repeat before `until`
        is still run, so that the repeats after it come at the same times as without skipping.
        """
        pool, guarded = index.pool, index.guarded
        held: list[object] = [(w.key, w.target, w.hardware, w.planned_start) for w in guarded]
        if held != self._held:
            self._held, self._same_since = held, pool.now
        quiet_since = max(changed_at, self._same_since)
        if pool.now <= quiet_since + self._longest_pause_us or not _is_a_repeat(index, round_at):
            return round_at
        # The rules act on a stated end, even if the workload does not keep to it.
        ends = index.ends.between(pool.now - self._longest_pause_us, until)
        until, period_us = next((at for at, _, _ in ends), until), round_at - pool.now
        if until <= round_at:
            return round_at
        return round_at + (until - 1 - round_at) // period_us * period_us


def _is_a_repeat(index: PoolIndex, round_at: int) -> bool:
    """Whether the only nominees were guarded just now, and this round is due at their timeout."""
    pool, guarded = index.pool, index.guarded
    if not guarded or len(index.nominees.keys) > len(guarded) or pool.state.faults:
        return False
    return guarded[0].since == pool.now and round_at == times_out_at(pool, guarded[0])
