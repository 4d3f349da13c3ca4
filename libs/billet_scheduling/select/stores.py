"""Whether the shared resources have room for what a workload would add to them."""

from msgspec import Struct

from billet_scheduling.index.stores import StoreIndex
from billet_scheduling.model.amounts import Amounts, in_words
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.wording import named
from billet_scheduling.model.workload import Wait
from billet_scheduling.select.no_fit import insufficient


class FullStore(Struct, frozen=True):
    resource: str
    needed: int
    available: int
    targets: int
    """How many reach it."""

    def wait(self, verb: str = "place") -> Wait:
        message = (
            f"needs {in_words(self.needed, round_up=True)} {named(self.resource)}, which is shared "
            f"and has {in_words(max(0, self.available))} free. To {verb} it, free some of that, "
            "or raise its overcommit"
        )
        detail = {insufficient(self.resource): self.targets}
        return Wait(WaitReason.INSUFFICIENT_CAPACITY, message, detail)


def full_store(stores: StoreIndex, more: Amounts, taken: Amounts) -> FullStore | None:
    """The first that has no room for this much `more`, after what a trial has `taken`."""
    for resource, account in stores.by_name.items():
        needed, available = more.get(resource, 0), stores.free(resource)
        if not needed or available is None:
            continue
        if needed > (left := available - taken.get(resource, 0)):
            return FullStore(resource, needed, left, account.targets)
    return None
