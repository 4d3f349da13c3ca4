"""`rebalance`: mend broken constraints, and then even out the targets' loads."""

from msgspec.structs import replace

from billet_scheduling.actions import commit
from billet_scheduling.actions.action import MAY_GIVE_ROOM, Action, Context
from billet_scheduling.index.changes import Change
from billet_scheduling.model.policy import RebalancePolicy
from billet_scheduling.model.time import SECOND
from billet_scheduling.model.workload import HOLDING, Workload
from billet_scheduling.select.rebalancing.loads import Loads
from billet_scheduling.select.rebalancing.next_move import Move, MoveSearch, too_high

_STEPS_TO_LOOK_AT_A_WORKLOAD = 0.005
_REST_US_PER_STEP = 500
_LONGEST_REST_US = 10 * SECOND


class Rebalance(Action):
    """Every report wakes it, and each look reads the whole pool. So it rests between looks."""

    name = "rebalance"
    wakes_on = MAY_GIVE_ROOM | {Change.TARGET}
    rests_until = 0

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        if self.is_waiting:
            self.follows = tuple(HOLDING)

    def run(self) -> bool:
        """False if it began a move, since the other actions must then look again."""
        policy, nominees = self.pool.policy.rebalance, self.index.nominees
        if policy is None:
            self._note(None)
            return True
        if not self.is_due or not self.is_time(self.rests_until):
            return True
        if self.pool.state.paused or nominees.keys != nominees.starving:
            return True
        move, steps = self._next_move(policy)
        self.spend(steps)
        if move:
            commit.move(self.index, move.assignments, move.reason, move.rule)
            return False
        self.is_due = False
        self.rests_until = self.pool.now + min(_LONGEST_REST_US, int(steps * _REST_US_PER_STEP))
        return True

    def _next_move(self, policy: RebalancePolicy) -> tuple[Move | None, float]:
        pool, moving = self.pool, len(self.index.holders.moving)
        loads = Loads(self.index, policy.by) if pool.policy.strategy == "spread" else None
        is_time = self._is_time_to_even_out(too_high(loads, policy) if loads else (), policy)
        most = policy.max_moves - moving
        if most > 0 and not moving:
            # A bundle that is larger than `max_moves` goes when nothing else is moving.
            most = len(pool.workloads)
        search = MoveSearch(self.index, policy, most)
        move = search.next_move(loads if is_time else None) if most > 0 else None
        self.alarm.set(search.retry.at)
        return move, search.steps_taken() + len(pool.workloads) * _STEPS_TO_LOOK_AT_A_WORKLOAD

    def _is_time_to_even_out(self, high: tuple[str, ...], policy: RebalancePolicy) -> bool:
        """Evening out begins once one target has been too high for `after`.

        So short spikes on one target after another do not begin it. It ends once no target has been
        too high for `after`. If it ended at the first good report, noise would leave the gap just
        at the threshold.
        """
        state, now = self.pool.state, self.pool.now
        since, even_since = state.uneven_since, state.even_since
        if even_since and self.is_time(even_since + policy.after_us):
            since = even_since = None
        has_begun = since is not None and since + policy.after_us <= now
        if high and has_begun:
            self._note(since)
            return True
        if high:
            still_high = tuple(name for name in state.too_high if name in high)
            since = since if since and still_high else now
            self._note(since, too_high=still_high or high)
            return self.is_time(since + policy.after_us)
        if has_begun and not self.is_time((even_since or now) + policy.after_us):
            self._note(since, even_since=even_since or now)
        else:
            self._note(None)
        return False

    def _note(
        self, since: int | None, *, too_high: tuple[str, ...] = (), even_since: int | None = None
    ) -> None:
        state = self.pool.state
        noted = replace(state, uneven_since=since, too_high=too_high, even_since=even_since)
        if noted != state:
            self.pool.put_state(noted)

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        self.is_due = True  # Even a plain placement changes a load.

    @property
    def is_waiting(self) -> bool:
        return self.pool.policy.rebalance is not None
