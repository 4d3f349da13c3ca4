"""What every filter provides."""

from collections.abc import Iterable
from typing import ClassVar, Self

from msgspec import Struct

from billet_scheduling.index.changes import Change, Topic
from billet_scheduling.index.columns import Mask
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.scope import Scope
from billet_scheduling.state.pool import Pool


class Filter(Struct, frozen=True, gc=False):
    """One rule, as it applies to one workload.

    Its fields hold all that it reads of the workload, so the filter is its own key in the score
    cache. The fields must be hashable.
    """

    cause: ClassVar[str]
    """The code that events and `explain` give for a target that it rules out."""
    words: ClassVar[str]
    """What follows a count of such targets: "3 cordoned"."""
    keeps_nominees: ClassVar[bool] = False
    """The cause tends to pass by itself, so a nominee goes on waiting for such a target."""
    hides_capacity: ClassVar[bool] = False
    """Such a target might have room, so a workload that fits nowhere has `capacity_unknown`."""

    @classmethod
    def of(cls, pool: Pool, workload: Workload, scope: Scope) -> Self | None:
        """The filter for this workload, or None if the rule does not apply to it."""
        return cls()

    def rules_out(self, room: Availability) -> Mask:
        """True for each target that the workload may not use."""
        raise NotImplementedError

    def depends_on(self) -> Iterable[Topic]:
        """What can change its verdict. A workload that it blocks is tried again when that happens.

        The default is always right, but slow: the verdict is never cached, and the workload is
        tried again every second.
        """
        return (Change.TIME,)


class StableFilter(Filter, frozen=True):
    """A filter that reads only the labels, configuration and state of targets. It can be cached."""

    def depends_on(self) -> Iterable[Topic]:
        return (Change.ELIGIBILITY,)
