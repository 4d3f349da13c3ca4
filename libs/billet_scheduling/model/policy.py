"""A pool's policy."""

from enum import IntEnum
from typing import Literal, Self

from msgspec import Struct

from billet.errors import invalid, quoted
from billet.messages import FitAgainst, LoadMeasure, PoolConfigured, Strategy
from billet.quantities import parse_duration
from billet_scheduling.model.amounts import Amounts

HUNDRED_PERCENT = 100_000
"""Overcommit is kept in thousandths of a percent."""

ACTIONS = ("allocate", "consolidation", "reclaim", "preempt", "stalegangeviction")
_DEFAULT = PoolConfigured()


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
    def default(cls, strategy: Strategy) -> Self:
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


class RebalancePolicy(Struct, frozen=True, kw_only=True):
    by: LoadMeasure
    threshold: float
    """In points of load."""
    after_us: int
    cooldown_us: int
    max_moves: int


class Policy(Struct, frozen=True, kw_only=True):
    """`pool.configured`, checked. It is stored whole, so a new default changes no pool."""

    strategy: Strategy = _DEFAULT.strategy
    rank_by: tuple[str, ...] = ()
    prefer_fewer_guests: bool = _DEFAULT.prefer_fewer_guests
    fit_against: FitAgainst = _DEFAULT.fit_against
    overcommit: dict[str, int] = {}
    default_resources: Amounts = {}
    learn: tuple[str, ...] = ()
    actions: Actions = Actions.default(_DEFAULT.strategy)
    in_quota_reclaim: bool = _DEFAULT.in_quota_reclaim
    on_overdue: Literal["hold", "release"] = _DEFAULT.on_overdue
    new_targets: Literal["schedulable", "cordoned", "refused"] = _DEFAULT.new_targets
    max_moves: int = _DEFAULT.max_moves
    report_ttl_us: int = parse_duration(_DEFAULT.report_ttl)
    provision_timeout_us: int = parse_duration(_DEFAULT.provision_timeout)
    lost_after_us: int = parse_duration(_DEFAULT.lost_after)
    retry_after_us: int = parse_duration(_DEFAULT.retry_after)
    probe_timeout_us: int = parse_duration(_DEFAULT.probe_timeout)
    eviction_timeout_us: int = parse_duration(_DEFAULT.eviction_timeout)
    stale_gang_after_us: int = parse_duration(_DEFAULT.stale_gang_after)
    min_runtime_us: int = parse_duration(_DEFAULT.min_runtime)
    starvation_after_us: int | None = None
    models: dict[str, str] = {}
    """For each resource that comes in models, the label that tells them apart."""
    ready_timeout_us: int | None = None
    ceiling_retry_after_us: int = parse_duration(_DEFAULT.ceiling_retry_after)
    adopt_listed: bool = False
    rebalance: RebalancePolicy | None = None
    survive_loss_of: str | None = None

    @property
    def bases(self) -> tuple[Basis, ...]:
        """The capacities to try, in order."""
        return _BASES[self.fit_against]

    @property
    def widest_basis(self) -> Basis:
        """A workload that does not fit this capacity fits no other."""
        return _BASES[self.fit_against][-1]
