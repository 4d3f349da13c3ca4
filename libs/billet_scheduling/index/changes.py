"""The kinds of change that the index reports, so that actions can tell when to look again."""

from enum import StrEnum, auto

from billet.events import Phase
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.model.workload import Workload


class Change(StrEnum):
    TARGET = auto()
    """Anything about any target. A report that changes nothing does not itself start a round."""
    ELIGIBILITY = auto()
    """A target was added or removed, or its labels, configuration or status changed.

    So did the largest workload that it can take, if it is overcommitted, or the labels or taints
    of its node groups.
    """
    ROOM = auto()
    """A target has more available. It is also reported with that target's name."""
    AVAILABLE = auto()
    """A target has more or less available, other than by a new reservation."""
    STORES = auto()
    """A shared resource has more available, or is new or gone."""
    COVER = auto()
    """Anything that the failover test reads. Only a pool with `survive_loss_of` reports it."""
    NODES = auto()
    """What some target's nodes have free changed, other than by a new reservation."""
    RELEASING = auto()
    """The room that is being released on a target changed, or the free room beside it did."""
    TOTALS = auto()
    """The pool's total capacity changed."""
    SHARED_ROOM = auto()
    """The room that the queues divide changed, and with it the fair shares."""

    HOLD_ENDED = auto()
    """A workload gave up its target, or now holds it on other terms."""
    HOLD_BEGAN = auto()
    """A workload took a target in a way that may change which victims are best."""
    DEMAND = auto()
    """A queue's demand may have changed, and with it the fair shares."""
    QUEUE_FILLED = auto()
    """A queue's allocation grew without a check of its quota, as it does on an adoption."""

    GROUP_MOVED = auto()
    """A member of the named group left a target, or came to one other than by a placement."""
    GROUP_GREW = auto()
    """A member of the named group was placed. That can only rule more targets out."""
    BUNDLE_MOVED = auto()
    """A member of the named bundle came to a target, or left one."""
    GANG_MOVED = auto()
    """Like `GROUP_MOVED`, for the named gang."""
    GANG_READINESS = auto()
    """The named gang must now start with more or fewer members, or with other ones."""
    GANG = auto()
    """Anything about a gang or one of its members. It is also reported with the gang's name."""

    QUEUES = auto()
    """A queue was configured or removed."""
    DEFAULT_SIZE = auto()
    PAUSE = auto()
    """The pool was paused or resumed."""
    TIME = auto()
    """The alarm that the actions share has gone off."""


Topic = Change | tuple[Change, str]
"""A kind of change, anywhere or for one named target, group, bundle or gang."""
Rise = tuple[str, str, int, int]
"""A target, a resource of which it now has more available, and the amounts before and after."""


class Listener:
    """Is told of changes once the index has taken them in. Override the methods that you need."""

    follows: tuple[Phase, ...] = ()
    """`workload_changed` is called for a workload that is, or just was, in one of these phases.

    It must be final by the time that the index introduces the workloads.
    """

    def notice(self, topics: set[Topic]) -> None:
        pass

    def room_freed(self, rises: list[Rise]) -> None:
        pass

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        pass

    def joined_group(self, group: ShapeGroup, workload: Workload) -> None:
        pass

    def left_group(self, group: ShapeGroup, workload: Workload) -> None:
        """A group that has no members left is gone for good."""

    def needs_changed(self, group: ShapeGroup) -> None:
        """The pool's default size changed, and with it the size of these workloads."""
