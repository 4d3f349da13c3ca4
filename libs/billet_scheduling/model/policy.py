"""A pool's policy."""

from enum import IntEnum
from typing import Literal, Self

from msgspec import Struct

from billet.errors import invalid, quoted
from billet.messages import FitAgainst, Strategy
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.time import MINUTE, SECOND

HUNDRED_PERCENT = 100_000
"""Overcommit is kept in thousandths of a percent."""

ACTIONS = ("allocate", "consolidation", "reclaim", "preempt", "stalegangeviction")


class Basis(IntEnum):
    """The capacity that a workload is fitted to."""

    CURRENT = 0
    CEILING = 1


_BASES: dict[FitAgainst, tuple[Basis, ...]] = {
    "current_then_ceiling": (Basis.CURRENT, Basis.CEILING),
    "current": (Basis.CURRENT,),
    "ceiling": (Basis.CEILING,),
}


class Actions(Struct, frozen=True):
    """What a round may do for waiting workloads, in running order."""

    names: tuple[str, ...]

    @classmethod
    def default(cls, strategy: Strategy = "spread") -> Self:
        # Consolidation packs workloads together, which is what `spread` is there to prevent.
        return cls(tuple(a for a in ACTIONS if a != "consolidation" or strategy != "spread"))

    @classmethod
    def of(cls, stated: list[str] | dict[str, bool], strategy: Strategy) -> Self:
        """A list replaces the default, and a map adjusts it. Raises `Rejected`."""
        for name in stated:
            if name not in ACTIONS:
                raise invalid(f"{quoted(name)} is not an action; use {', '.join(ACTIONS)}")
        default = cls.default(strategy).names
        if isinstance(stated, dict):
            names = tuple(name for name in ACTIONS if stated.get(name, name in default))
        else:
            names = tuple(stated) or default
        for name in ACTIONS:
            if names.count(name) > 1:
                raise invalid(f"{name} is named twice; name each action once")
        if "allocate" not in names:
            raise invalid("nothing would ever be placed without allocate; keep it among them")
        return cls(names)


class Policy(Struct, frozen=True, kw_only=True):
    """`pool.configured`, checked. It is stored whole, so a new default changes no pool."""

    strategy: Strategy = "spread"
    rank_by: tuple[str, ...] = ()
    prefer_fewer_guests: bool = False
    fit_against: FitAgainst = "current_then_ceiling"
    overcommit: dict[str, int] = {}
    default_resources: Amounts = {}
    learn: tuple[str, ...] = ()
    actions: Actions = Actions.default()
    in_quota_reclaim: bool = False
    on_overdue: Literal["hold", "release"] = "hold"
    new_targets: Literal["schedulable", "cordoned", "refused"] = "schedulable"
    max_moves: int = 16
    report_ttl_us: int = 5 * MINUTE
    provision_timeout_us: int = 30 * MINUTE
    lost_after_us: int = 10 * MINUTE
    retry_after_us: int = MINUTE
    probe_timeout_us: int = 30 * SECOND
    eviction_timeout_us: int = 10 * MINUTE
    stale_gang_after_us: int = MINUTE
    min_runtime_us: int = 0
    starvation_after_us: int | None = None

    @property
    def bases(self) -> tuple[Basis, ...]:
        """The capacities to try, in order. The last is the widest."""
        return _BASES[self.fit_against]
