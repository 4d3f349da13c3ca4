"""When workloads that have no place will start, if nothing new arrives.

A workload with no duration, or one that has overrun it, may end at any time. So the pool is run
forward twice: in the *late* run all of those run for ever, and in the *early* run each ends at
once. A start is given only if both runs agree on it.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import Literal, NamedTuple

from msgspec import Struct

from billet_scheduling.forward.dependencies import Dependencies, OpenEnded, has_no_known_end
from billet_scheduling.forward.run import ForwardRun
from billet_scheduling.model.time import NEVER
from billet_scheduling.model.workload import PLACELESS, PRESENT, Workload
from billet_scheduling.state.pool import Pool

Timer = Callable[[], Callable[[], bool]]
"""Starts the clock for one part of the work. The result says whether its time is up."""
Why = Literal["unknown_end", "expires", "blocked", "too_far", "failed"]


class Estimate(Struct, frozen=True, gc=False):
    at: int | None = None
    why_not: Why | None = None
    depends_on: list[OpenEnded] = []


def estimate_starts(pool: Pool, keys: Collection[str], timer: Timer) -> dict[str, Estimate]:
    """Each of these workloads must have no place. The pool is not changed."""
    with _Run(pool, keys, ends_open_ended=False) as late:
        dependencies = Dependencies(late.forward.agenda.index, keys)
        late.run_until(NEVER, timer())
        last_at = max((outcome.at for outcome in late.outcomes.values()), default=-1)
        early = late
        if any(one.since <= last_at for one in late.open_ended):
            with _Run(pool, late.outcomes, ends_open_ended=True) as early:
                early.run_until(last_at, timer())

    def estimate_for(key: str) -> Estimate:
        outcome, other = late.outcomes.get(key), early.outcomes.get(key)
        if outcome and outcome == other:
            return Estimate(at=outcome.at) if outcome.starts else Estimate(why_not="expires")
        # Either the runs disagree, or it never starts, or one of them stopped too soon to tell.
        can_tell = (other or early.reached > outcome.at) if outcome else late.reached == NEVER
        if not can_tell or is_up():
            return Estimate(why_not="too_far")
        holders = dependencies.of(key, late.open_ended, outcome.at if outcome else NEVER)
        return Estimate(why_not="unknown_end" if holders else "blocked", depends_on=holders)

    is_up = timer()
    return {key: estimate_for(key) for key in keys}


class _Outcome(NamedTuple):
    at: int
    starts: bool
    """False if it expires."""


class _Run:
    """One run, on a copy of its own."""

    def __init__(self, pool: Pool, keys: Collection[str], *, ends_open_ended: bool) -> None:
        self.outcomes: dict[str, _Outcome] = {}
        self.reached = self._start = pool.now
        """Every outcome before this time is known."""
        self._keys = set(keys)
        at_start = (one for one in pool.workloads.values() if _is_open_ended(one, pool.now))
        self.open_ended = [OpenEnded(workload, pool.now) for workload in at_start]
        """The workloads with no known end that have come to a target so far."""
        # A method of its own would make a cycle, which keeps the copy until the next collection.
        ends_at = partial(_ends_at, start=pool.now, ends_open_ended=ends_open_ended)
        self.forward = ForwardRun(pool.copy(), ends_at)

    def __enter__(self) -> "_Run":
        return self

    def __exit__(self, *_: object) -> None:
        self.forward.pool.observe(None)  # Frees the copy now, and not at the next collection.

    def run_until(self, until: int, is_up: Callable[[], bool]) -> None:
        pool = self.forward.pool
        for changes in self.forward.transactions():
            self.reached = pool.now
            for key, old in changes.workloads.items():
                if old and old.phase in PLACELESS:
                    self._note(pool.workloads[key])
            if not self._keys or pool.now > until or is_up():
                return
        self.reached = NEVER

    def _note(self, workload: Workload) -> None:
        now = self.forward.pool.now
        if workload.key in self._keys and workload.phase not in PLACELESS:
            self._keys.remove(workload.key)
            self.outcomes[workload.key] = _Outcome(now, workload.phase != "released")
        if _is_open_ended(workload, self._start):
            self.open_ended.append(OpenEnded(workload, now))


def _is_open_ended(workload: Workload, start: int) -> bool:
    """Whether it is on a target, and nobody knows when it will end."""
    return workload.phase in PRESENT and has_no_known_end(workload, start)


def _ends_at(workload: Workload, start: int, *, ends_open_ended: bool) -> int | None:
    if _is_open_ended(workload, start):
        return start if ends_open_ended else None
    return workload.ends_at
