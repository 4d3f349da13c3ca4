"""Targets, and where their capacity goes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from billet import queries
from billet.quantities import format_resources
from billet.queries import TargetState
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.resource_models import model_name, resource_of
from billet_scheduling.model.target import NO_DETAILS, Target
from billet_scheduling.model.time import to_datetime
from billet_scheduling.model.workload import QUEUED
from billet_scheduling.select.rebalancing.breaches import constrained_in
from billet_scheduling.state.capacity import Account, account_of, ceiling_of, guests_on, may_grow
from billet_scheduling.state.pool import Pool
from billet_scheduling.views import numbers
from billet_scheduling.views.listed_guests import is_drained
from billet_scheduling.views.losses import losses
from billet_scheduling.views.moves import broken_shown, moves_under_way
from billet_scheduling.views.numbers import number
from billet_scheduling.views.parts import parts_shown
from billet_scheduling.views.stores import shared_shown
from billet_scheduling.views.warnings import about_targets


class ExactUsage(Struct, gc=False):
    """`queries.Usage`, in exact amounts."""

    used: int = 0
    starting: int = 0
    reserved: int = 0
    free: int = 0
    free_at_ceiling: int = 0
    limit: int = 0
    ceiling: int = 0
    checked: bool = False

    def shown(self) -> queries.Usage:
        return queries.Usage(
            used=number(self.used),
            starting=number(self.starting),
            reserved=number(self.reserved),
            free=number(self.free),
            free_at_ceiling=number(self.free_at_ceiling),
            limit=number(self.limit),
            ceiling=number(self.ceiling),
            checked=self.checked,
        )


class TargetFigures(Struct, frozen=True, gc=False):
    """All that is shown of a target, so two that are equal look the same."""

    target: Target
    state: TargetState
    fresh: bool
    guests: int
    drained: bool
    uses: dict[str, ExactUsage]
    models: dict[str, ExactUsage]
    may_grow: bool

    @property
    def load(self) -> float:
        shares = (1 - use.free / use.limit for use in self.uses.values() if _has_limit(use))
        return max(shares, default=0.0)

    def shown(self, details: dict[str, Any] | None = None) -> queries.TargetView:
        """`details` are the fields that are slow to work out, which only `targets` gives."""
        target = self.target
        return queries.TargetView(
            name=target.name,
            shard=target.shard,
            state=self.state,
            fresh=self.fresh,
            observed_at=to_datetime(target.observed_at) if target.observed_at else None,
            labels=target.report.labels | target.config.labels,
            taints=sorted(target.config.taints),
            probe=target.config.probe,
            guests=self.guests,
            load=round(self.load, 4),
            resources={resource: use.shown() for resource, use in self.uses.items()},
            healthy=target.is_healthy,
            drained=self.drained,
            models={name: use.shown() for name, use in self.models.items()},
            ceiling_retry_at=None if self.may_grow else to_datetime(target.ceiling_retry_at),
            capacity=numbers.figures(target.report.capacity),
            usage=numbers.figures(target.report.usage),
            shared=sorted(target.report.shared),
            **(details or {}),
        )


def _has_limit(use: ExactUsage) -> bool:
    return use.checked and use.limit > 0


def target_figures(pool: Pool, part_of_name: str = "") -> list[TargetFigures]:
    """The figures of the targets whose names contain this text, in name order."""
    names = sorted(name for name in pool.targets if part_of_name in name)
    return [_figures_of(pool, target) for target in map(pool.live_target, names) if target]


def list_targets(
    pool: Pool, request: queries.TargetsRequest, index: Callable[[], PoolIndex]
) -> queries.Targets:
    """An index is slow to build, so it is got only for a pool with constraints or failover."""
    found = target_figures(pool, request.name.lower())
    if request.state:
        found = [figures for figures in found if request.state in figures.shown().states]
    if request.order == "load":
        found.sort(key=lambda figures: -figures.load)

    def in_detail(figures: TargetFigures) -> queries.TargetView:
        ids = _ids_of(pool, figures.target) if request.ids else {}
        return figures.shown(parts_shown(pool, figures.target) | ids)

    return queries.Targets(
        time=pool.time,
        total=len(found),
        states=Counter(figures.state for figures in found),
        resources=_totals((figures, figures.uses) for figures in found),
        models=_totals((figures, figures.models) for figures in found),
        targets=list(map(in_detail, found[request.offset :][: request.limit])),
        warnings=about_targets(pool, [figures.target for figures in found]),
        shared=shared_shown(pool),
        moves=moves_under_way(pool),
        broken=broken_shown(index()) if constrained_in(pool) else [],
        survive_loss_of=pool.policy.survive_loss_of,
        losses=losses(index()) if pool.policy.survive_loss_of else [],
    )


def _ids_of(pool: Pool, target: Target) -> dict[str, list[str]]:
    def id_of(key: str) -> str:
        if workload := pool.workloads.get(key):
            return workload.id
        return target.report.details.get(key, NO_DETAILS).exact_id or key

    lists = {"ready": target.report.ready, "not_ready": target.report.not_ready}
    return {name: [id_of(key) for key in sorted(keys)] for name, keys in lists.items()}


def summarize(pool: Pool, targets: list[TargetFigures]) -> queries.Summary:
    workloads = pool.workloads.values()
    return queries.Summary(
        pool=pool.name,
        time=pool.time,
        paused=pool.state.paused,
        strategy=pool.policy.strategy,
        fit_against=pool.policy.fit_against,
        default_size=format_resources(pool.default_size),
        queues=len(pool.queues),
        states=Counter(figures.state for figures in targets),
        resources=_totals((figures, figures.uses) for figures in targets),
        models=_totals((figures, figures.models) for figures in targets),
        node_groups=sum(len(figures.target.report.node_groups) for figures in targets),
        phases=Counter(workload.phase for workload in workloads) + Counter(released=pool.archived),
        reasons=Counter((w.wait or QUEUED).reason for w in workloads if w.phase == "waiting"),
    )


def _usage_of(pool: Pool, target: Target, account: Account, resource: str) -> ExactUsage:
    checked, taken = resource not in account.unchecked, account.taken(resource)
    limits = account.limits if checked else (target.report.capacity, ceiling_of(pool, target))
    limit, ceiling = (amounts.get(resource, 0) for amounts in limits)
    return ExactUsage(
        used=account.reported.get(resource, 0),
        starting=account.starting.get(resource, 0),
        reserved=account.reserved.get(resource, 0),
        free=limit - taken,
        free_at_ceiling=ceiling - taken,
        limit=limit,
        ceiling=ceiling,
        checked=checked,
    )


def _figures_of(pool: Pool, target: Target) -> TargetFigures:
    account, report = account_of(pool, target), target.report
    named = {*account.limits[Basis.CEILING], *account.reported, *account.starting}
    uses, models = {}, {}
    for resource in sorted(named.union(account.reserved, report.capacity) - report.shared.keys()):
        use = _usage_of(pool, target, account, resource)
        if (base := resource_of(resource, pool.policy.models)) is None:
            uses[resource] = use
        elif use.checked and resource != model_name(base, ""):
            models[resource] = use
    return TargetFigures(
        target=target,
        state=state_of(pool, target),
        fresh=not pool.is_stale(target),
        guests=guests_on(pool, target),
        drained=is_drained(pool, target),
        uses=uses,
        models=models,
        may_grow=may_grow(pool, target),
    )


def state_of(pool: Pool, target: Target) -> TargetState:
    if target.draining:
        return "draining"
    if target.is_cordoned:
        return "cordoned"
    if pool.is_stale(target):
        return "stale"
    return "ready" if target.is_healthy else "unhealthy"


def _totals(
    targets: Iterable[tuple[TargetFigures, dict[str, ExactUsage]]],
) -> dict[str, queries.Usage]:
    totals: defaultdict[str, ExactUsage] = defaultdict(ExactUsage)
    for figures, uses in targets:
        for resource, use in uses.items():
            total = totals[resource]
            total.used += use.used
            total.starting += use.starting
            total.reserved += use.reserved
            total.limit += max(0, use.limit)
            total.ceiling += max(0, use.ceiling)
            total.checked |= use.checked
            if figures.state == "ready":
                total.free += max(0, use.free)
                total.free_at_ceiling += max(0, use.free_at_ceiling)
    return {resource: totals[resource].shown() for resource in sorted(totals)}
