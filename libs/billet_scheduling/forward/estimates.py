"""When workloads that have no place will start, if nothing new arrives.

A workload with no duration, or one that has overrun it, may end at any time. So the pool is run
forward twice: once with all of those running for ever, and once with each ending at once. A start
is given only if both runs agree on it.
"""

from collections.abc import Callable, Collection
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
    with _Run(pool, keys, do_unknown_end=False) as late:
        dependencies = Dependencies(late.forward.agenda.index, keys)
        late.go_on_until(NEVER, timer())
        last_at = max((outcome.at for outcome in late.outcomes.values()), default=-1)
        early = late
        if any(stay.since <= last_at for stay in late.unknown):
            with _Run(pool, late.outcomes, do_unknown_end=True) as early:
                early.go_on_until(last_at, timer())

    def estimate_for(key: str) -> Estimate:
        outcome, other = late.outcomes.get(key), early.outcomes.get(key)
        if outcome and outcome == other:
            return Estimate(at=outcome.at) if outcome.starts else Estimate(why_not="expires")
        # Either the runs disagree, or it never starts, or one of them stopped too soon to tell.
        can_tell = (other or early.reached > outcome.at) if outcome else late.reached == NEVER
        if not can_tell or is_up():
            return Estimate(why_not="too_far")
        stays = dependencies.of(key, late.unknown, outcome.at if outcome else NEVER)
        return Estimate(why_not="unknown_end" if stays else "blocked", depends_on=stays)

    is_up = timer()
    return {key: estimate_for(key) for key in keys}


class _Outcome(NamedTuple):
    at: int
    starts: bool
    """False if it expires."""


class _Run:
    """One run, on a copy of its own."""

    def __init__(self, pool: Pool, keys: Collection[str], *, do_unknown_end: bool) -> None:
        self.outcomes: dict[str, _Outcome] = {}
        self.reached = self._start = pool.now
        """Every outcome before this time is known."""
        self._keys, self._do_unknown_end = set(keys), do_unknown_end
        self.unknown = [OpenEnded(w, pool.now) for w in pool.workloads.values() if self._is_open(w)]
        """The workloads with no known end that have come to a target so far."""
        self.forward = ForwardRun(pool.copy(), self._ends_at)

    def __enter__(self) -> "_Run":
        return self

    def __exit__(self, *_: object) -> None:
        self.forward.pool.observe(None)  # Frees the copy now, and not at the next collection.

    def go_on_until(self, until: int, is_up: Callable[[], bool]) -> None:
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
        if self._is_open(workload):
            self.unknown.append(OpenEnded(workload, now))

    def _is_open(self, workload: Workload) -> bool:
        """Whether it is on a target, and nobody knows when it will end."""
        return workload.phase in PRESENT and has_no_known_end(workload, self._start)

    def _ends_at(self, workload: Workload) -> int | None:
        if self._is_open(workload):
            return self._start if self._do_unknown_end else None
        return workload.ends_at
