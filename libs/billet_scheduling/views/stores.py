"""The shared resources, and where their capacity goes."""

from billet import queries
from billet_scheduling.model.time import to_datetime
from billet_scheduling.state.capacity import starting_on
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.stores import StoreAccount, reserved_in_stores, store_accounts
from billet_scheduling.views.numbers import number


def shared_shown(pool: Pool) -> list[queries.Shared]:
    reaching = (target for target in pool.targets.values() if target.report.shared)
    accounts = store_accounts(pool, ((target, starting_on(pool, target)) for target in reaching))
    reserved = reserved_in_stores(pool) if accounts else {}
    return [_shown(name, account, reserved.get(name, 0)) for name, account in accounts.items()]


def _shown(name: str, account: StoreAccount, reserved: int) -> queries.Shared:
    figures = account.figures
    limit = figures.capacity if account.limit is None else account.limit
    free = number(limit - account.reported - account.starting - reserved)
    usage = queries.Usage(
        used=number(account.reported),
        starting=number(account.starting),
        reserved=number(reserved),
        free=free,
        free_at_ceiling=free,
        limit=number(limit),
        ceiling=number(limit),
        checked=account.limit is not None,
    )
    return queries.Shared(
        name=name,
        account=usage,
        capacity=number(figures.capacity),
        usage=number(figures.usage),
        targets=account.targets,
        observed_at=to_datetime(figures.observed_at),
    )
