"""What each shared resource has available."""

from collections.abc import Iterable

from billet_scheduling.index.targets import TargetIndex
from billet_scheduling.model.amounts import Amounts, add_to
from billet_scheduling.model.sizes import new_in_stores
from billet_scheduling.state.pool import WorkloadChange
from billet_scheduling.state.stores import StoreAccount, reserved_in_stores, store_accounts


class StoreIndex:
    """Most pools have no store, so reservations are summed only while there is one."""

    def __init__(self, targets: TargetIndex) -> None:
        self.by_name: dict[str, StoreAccount] = {}
        self._targets = targets
        self._reaching: set[str] = set()
        self._reserved: Amounts = {}
        self._has_risen = False

    def free(self, resource: str) -> int | None:
        """None if it is no store, or is not checked."""
        account = self.by_name.get(resource)
        if account is None or account.limit is None:
            return None
        return account.limit - account.reported - account.starting - self._reserved.get(resource, 0)

    def workload_changed(self, change: WorkloadChange) -> None:
        before, after = new_in_stores(change.old), new_in_stores(change.new)
        add_to(self._reserved, after)
        add_to(self._reserved, before, -1)
        self._has_risen |= any(before.get(r, 0) > after.get(r, 0) for r in self.by_name)

    def refresh(self, changed_targets: Iterable[str]) -> bool:
        """True if a store may have more available than at the last refresh."""
        pool = self._targets.pool
        changed = [
            n for n in changed_targets if n in self._reaching or pool.targets[n].report.shared
        ]
        if changed:
            before = {resource: self.free(resource) for resource in self.by_name}
            self._count_again(changed)
            self._has_risen |= before.keys() != self.by_name.keys() or any(
                (self.free(resource) or 0) > (had or 0) for resource, had in before.items()
            )
        has_risen, self._has_risen = self._has_risen, False
        return has_risen

    def _count_again(self, changed: list[str]) -> None:
        pool, accounts = self._targets.pool, self._targets.accounts
        self._reaching = {n for n in self._reaching.union(changed) if pool.targets[n].report.shared}
        if not self.by_name:
            self._reserved = reserved_in_stores(pool)
        reaching = ((pool.targets[name], accounts[name].starting) for name in self._reaching)
        self.by_name = store_accounts(pool, reaching)
