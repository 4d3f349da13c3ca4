"""What a filter is made of, and what it may read."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from billet_scheduling.index.changes import Change, Topic
from billet_scheduling.index.columns import Ints, Mask
from billet_scheduling.model.workload import Constraints, Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.scope import Scope


class Terms(Struct, frozen=True, gc=False):
    """All that a filter may read of a workload.

    This is also the workload's key in the score cache, so no filter can be left out of that key.
    """

    constraints: Constraints
    scope: Scope
    skips: tuple[tuple[str, str], ...] = ()
    """Each target that it avoids at the moment, with the cause."""
    departures: tuple[str, ...] = ()


def terms_of(workload: Workload, scope: Scope, now: int) -> Terms:
    if not workload.skips and not workload.departures:
        return Terms(workload.request.constraints, scope)
    skips = tuple((name, skip.cause) for name, skip in workload.skips.items() if skip.until > now)
    return Terms(workload.request.constraints, scope, skips, tuple(workload.departures))


class Filter(Struct, frozen=True, kw_only=True):
    cause: str
    """The code that events and `explain` give for a target that it rules out."""
    words: str
    """What follows a count of such targets: "3 cordoned". It must also suit a count of 1."""
    detail: Callable[[Availability, Terms, Ints], str] | None = None
    """Says what it found on some rows that it rules out. Keep it short, and quick to build."""
    advice: str = ""
    """What to do about it. It follows "to place it,"."""
    rules_out: Callable[[Availability, Terms], Mask]
    """Gives True for each target that the workload may not use."""
    applies: Callable[[Terms], object] = lambda _: True
    depends_on: Callable[[Terms], Iterable[Topic]] = lambda _: (Change.TIME,)
    """What can change its verdict. A workload that it blocks is tried again when that happens.

    The default suits any filter, but is slow: the verdict is never cached, and the workload is
    tried again every second.
    """
    keeps_nominees: bool = False
    """The cause tends to pass by itself, so a nominee goes on waiting for such a target."""
    hides_capacity: bool = False
    """Such a target might have room, so a workload that fits nowhere has `capacity_unknown`."""
    keeps_room: bool = False
    """Such a target has room that is kept back, so the reason is `insufficient_capacity`."""
    is_lasting: bool = False
    """Waiting never changes its verdict: the request, or a target's settings, must change."""


def eligibility(_: Terms) -> Iterable[Topic]:
    """The `depends_on` of a filter that reads only the targets' labels, configuration and status.

    The status is whether a target is cordoned, draining, stale or unhealthy. Only such filters are
    cached.
    """
    return (Change.ELIGIBILITY,)
