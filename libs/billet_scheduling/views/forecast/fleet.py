"""What the targets have and what is taken of it today, as a forecast needs it."""

from collections import Counter, defaultdict

from msgspec import Struct

from billet_scheduling.model.amounts import ONE, Amounts, add_to
from billet_scheduling.model.resource_models import resource_of, with_models
from billet_scheduling.model.workload import PRESENT
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.stores import shared_shown
from billet_scheduling.views.targets import TargetFigures, target_figures


class Supply(Struct):
    """One resource of the pool as it is now. The amounts are in its own unit."""

    ceiling: float = 0
    taken: float = 0
    """By the workloads that have a stay, and by all else that the targets report."""
    beyond_stays: float = 0
    """The part of `taken` that has no history. It is assumed to have been the same all along."""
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


def fleet_of(pool: Pool) -> Fleet:
    targets, label = target_figures(pool), pool.policy.survive_loss_of
    stores = {
        store.name: Supply(store.account.limit, taken=store.account.limit - store.account.free)
        for store in shared_shown(pool)
        if store.account.checked
    }
    supplies = _supplies_of(targets, label) | stores
    staying, promised = _held_by_workloads(pool, set(stores))
    for resource, supply in supplies.items():
        in_stays, ahead = staying.get(resource, 0) / ONE, promised.get(resource, 0) / ONE
        supply.beyond_stays = max(0, supply.taken - ahead - in_stays)
        supply.taken = in_stays + supply.beyond_stays
    models = {name: base for name in supplies if (base := resource_of(name, pool.policy.models))}
    in_domain = Counter(one.target.label(label) for one in targets) if label else Counter()
    has_domain_each = all(count == 1 for domain, count in in_domain.items() if domain is not None)
    return Fleet(supplies, models, label, has_domain_each)


def _supplies_of(targets: list[TargetFigures], label: str | None) -> dict[str, Supply]:
    """The targets' own figures, summed. Here `taken` still includes every reservation."""
    supplies: defaultdict[str, Supply] = defaultdict(Supply)
    for figures in targets:
        domain = figures.target.label(label) if label else None
        for resource, use in (figures.uses | figures.models).items():
            if use.checked and use.ceiling > 0:
                supply, ceiling = supplies[resource], use.ceiling / ONE
                supply.ceiling += ceiling
                supply.taken += (use.used + use.starting + use.reserved) / ONE
                supply.target_ceilings.append(ceiling)
                if domain is not None:
                    supply.domain_ceilings[domain] = supply.domain_ceilings.get(domain, 0) + ceiling
    return dict(supplies)


def _held_by_workloads(pool: Pool, stores: set[str]) -> tuple[Amounts, Amounts]:
    """What the open stays hold, and what is only promised: to probes, nominees and moves."""
    staying: Amounts = {}
    promised: Amounts = {}
    for workload in pool.workloads.values():
        size = with_models(workload.size, workload.hardware.models)
        if workload.phase in PRESENT:
            add_to(staying, size)
        elif workload.held_targets:
            add_to(promised, size)
        if workload.moving_to:
            add_to(promised, {r: amount for r, amount in size.items() if r not in stores})
    return staying, promised
