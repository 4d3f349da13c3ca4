"""Which losses a pool with `survive_loss_of` would survive."""

from billet import queries
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.select.failover.losses import without_place_by_domain
from billet_scheduling.select.failover.outlook import Outlook


def losses(index: PoolIndex) -> list[queries.Loss]:
    counts = without_place_by_domain(Outlook(index)) if index.cover else {}
    return [
        queries.Loss(domain=domain, survives=not count, without_place=count)
        for domain, count in counts.items()
    ]
