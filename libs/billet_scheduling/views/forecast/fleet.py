"""What the targets have and what is taken of it today, as a forecast needs it."""

from collections import Counter, defaultdict

from msgspec import Struct

from billet_scheduling.model.amounts import ONE, Amounts, add_to
from billet_scheduling.model.resource_models import resource_of, with_models
from billet_scheduling.model.workload import PRESENT
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.stores import shared_shown
from billet_scheduling.views.targets import ExactUsage, TargetFigures, target_figures


class Supply(Struct):
    """One resource of the pool as it is now. The amounts are in its own unit."""

    ceiling: float = 0
    taken: float = 0
    """By the workloads that have a stay, and by all else that the targets report."""
    beyond_stays: float = 0
    """`taken` less the open stays. It has no history, so it is assumed never to have changed.

    It is negative if the stays include much on targets that do not check the resource.
    """
    target_ceilings: list[float] = []
    domain_ceilings: dict[str, float] = {}
    """By the value of `survive_loss_of`."""


class Fleet(Struct, frozen=True):
    supplies: dict[str, Supply]
    models: dict[str, str]
    """For a model such as `gpu:a100`, its resource."""
    survive_loss_of: str | None
    has_domain_each: bool
    """No two targets share a domain, so a new one would not either."""


class _Held(Struct):
    """What Billet's workloads hold now."""

    in_stays: Amounts = {}
    """On any target, as in their history."""
    counted: Amounts = {}
    """The part of that which is on targets that count for the resource."""
    promised: Amounts = {}
    """What such targets keep for probes, nominees and moves. That is in no stay."""


def fleet_of(pool: Pool) -> Fleet:
    targets, label = target_figures(pool), pool.policy.survive_loss_of
    stores = {
        store.name: Supply(store.account.limit, taken=store.account.limit - store.account.free)
        for store in shared_shown(pool)
        if store.account.checked
    }
    supplies = _supplies_of(targets, label) | stores
    held = _held_by_workloads(pool, targets, set(stores))
    for resource, supply in supplies.items():
        reported = supply.taken - held.promised.get(resource, 0) / ONE
        supply.taken = max(reported, held.counted.get(resource, 0) / ONE)
        supply.beyond_stays = supply.taken - held.in_stays.get(resource, 0) / ONE
    models = {name: base for name in supplies if (base := resource_of(name, pool.policy.models))}
    in_domain = Counter(one.target.label(label) for one in targets) if label else Counter()
    has_domain_each = all(count == 1 for domain, count in in_domain.items() if domain is not None)
    return Fleet(supplies, models, label, has_domain_each)


def _counted_on(figures: TargetFigures) -> dict[str, ExactUsage]:
    """A target counts only for the resources that it has and checks."""
    uses = figures.uses | figures.models
    return {resource: use for resource, use in uses.items() if use.checked and use.ceiling > 0}


def _supplies_of(targets: list[TargetFigures], label: str | None) -> dict[str, Supply]:
    """The targets' own figures, summed. Here `taken` still includes every reservation."""
    supplies: defaultdict[str, Supply] = defaultdict(Supply)
    for figures in targets:
        domain = figures.target.label(label) if label else None
        for resource, use in _counted_on(figures).items():
            supply, ceiling = supplies[resource], use.ceiling / ONE
            supply.ceiling += ceiling
            supply.taken += (use.used + use.starting + use.reserved) / ONE
            supply.target_ceilings.append(ceiling)
            if domain is not None:
                supply.domain_ceilings[domain] = supply.domain_ceilings.get(domain, 0) + ceiling
    return dict(supplies)


def _held_by_workloads(pool: Pool, targets: list[TargetFigures], stores: set[str]) -> _Held:
    held = _Held()
    counted = {one.target.name: stores.union(_counted_on(one)) for one in targets}

    def counted_part(size: Amounts, target: str) -> Amounts:
        return {r: amount for r, amount in size.items() if r in counted.get(target, ())}

    for workload in pool.workloads.values():
        size = with_models(workload.size, workload.hardware.models)
        if workload.phase in PRESENT:
            add_to(held.in_stays, size)
            add_to(held.counted, counted_part(size, workload.held_targets[0]))
        elif workload.held_targets:
            add_to(held.promised, counted_part(size, workload.held_targets[0]))
        if workload.moving_to:
            own = {r: amount for r, amount in size.items() if r not in stores}
            add_to(held.promised, counted_part(own, workload.moving_to))
    return held
