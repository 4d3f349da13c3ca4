"""A stay: the time that a workload spent on one target, at one size and on the same terms."""

from enum import StrEnum, auto

from msgspec import Struct

from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.resource_models import Models
from billet_scheduling.model.workload import Request


class Cause(StrEnum):
    """Why a stay began or ended. Clients see these codes, so they never change."""

    # These only begin a stay.
    PLACED = auto()
    ADOPTED = auto()
    FOUND = auto()
    # These end one stay and begin the next, within one attempt.
    MOVED = auto()
    DRIFTED = auto()
    RESIZED = auto()
    CHANGED = auto()
    # These only end a stay.
    RELEASED = auto()
    EVICTED = auto()
    STOPPED = auto()
    REFUSED = auto()
    LOST = auto()
    TARGET_FAILED = auto()
    # A replica that wrote no history began or ended it, during an upgrade.
    UNRECORDED = auto()


IN_PLACE = (Cause.RESIZED, Cause.CHANGED)
"""The workload goes on where it is."""
CONTINUED = (Cause.MOVED, Cause.DRIFTED, *IN_PLACE)
INTERRUPTED = (Cause.EVICTED, Cause.MOVED, Cause.DRIFTED, Cause.LOST, Cause.TARGET_FAILED)
"""The workload lost its target, and neither its requester nor its provisioner had ended it."""


class Ending(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    cause: Cause
    reason: str | None = None
    """That of the eviction, the move or the release. For a resize, `requested` or `reported`."""
    message: str | None = None
    """The rule that allowed an eviction or a move, the words of a refusal, or what changed."""
    claimant: str | None = None
    to: str | None = None
    """The target that it went straight to."""
    ordered_at: int | None = None
    """When it was told to stop or to move."""
    failed: bool = False


class Stay(Struct, kw_only=True, gc=False):
    """It is in no pool's records. It can be changed, since it may end before it is stored."""

    key: str
    arrival: int
    """It tells the stays of this workload from those of an earlier one with its ID."""
    attempt: int
    request: Request
    target: str
    size: Amounts
    """In name order, and with no zeros."""
    models: Models
    began_at: int
    began_by: Cause
    waited_us: int | None = None
    """The time since its request, if this is its first placement."""
    ready_at: int | None = None
    ended_at: int | None = None
    ending: Ending | None = None
    number: int = 0
    """The ledger gives each stay a higher one than the last."""

    @property
    def ordered_at(self) -> int | None:
        """When it was told to stop or to move. A fall of the clock brings back only its end."""
        told = self.ending.ordered_at if self.ending else None
        return told and self.ended_at and min(told, self.ended_at)


class StayUpdate(Struct, kw_only=True, gc=False):
    """What a transaction adds to the stay that a workload had when it began."""

    ready_at: int | None = None
    ended_at: int | None = None
    ending: Ending | None = None
