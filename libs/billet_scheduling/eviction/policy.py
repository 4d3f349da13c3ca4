"""An eviction policy says who may be a victim. The search for victims is the same for them all."""

from typing import ClassVar, Protocol

from billet_scheduling.index.columns import Mask
from billet_scheduling.index.evictable import EvictableTable
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.trial import Trial, Victim


class EvictionPolicy(Protocol):
    moves: ClassVar[bool]
    """Its victims get another target. They stay in their gang and in their queue's allocation."""

    def candidates(self, table: EvictableTable) -> Mask:
        """The slots of all the workloads that it might allow. `victim` makes the exact decision."""

    def victim(self, trial: Trial, workloads: tuple[Workload, ...]) -> Victim | None:
        """What taking these workloads next would mean, if the policy allows it.

        The first is the one that was picked. Any others are its gang, which must go with it.
        """
