"""Setting aside the workload or the action that made a round fail, so that the pool goes on.

The round that failed is rolled back. The next one leaves the action out, so that its messages are
answered, and then records here what is to be left out of later rounds.
"""

from msgspec import Struct

from billet_scheduling.actions import commit
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.fault import PLACING
from billet_scheduling.model.workload import PLACELESS, Workload
from billet_scheduling.state.faults import note_fault

_WORKLOADS_BEFORE_ITS_ACTION = 2
"""An action that fails for more workloads than this in a row is set aside itself, if it can be."""


class Failure(Struct, frozen=True):
    action: str
    cause: str
    workload: str | None
    """The key of the workload whose turn it was, if any."""


def set_aside(index: PoolIndex, failure: Failure) -> None:
    tolerated = None if failure.action in PLACING else _WORKLOADS_BEFORE_ITS_ACTION
    fault = note_fault(
        index.pool, failure.action, failure.cause, tolerated=tolerated if failure.workload else 0
    )
    workload = index.pool.workloads.get(failure.workload or "")
    if workload and workload.phase in PLACELESS:
        commit.set_aside(index, _with_those_like_it(index, workload), fault)
    elif workload and workload.next_resize and failure.action in PLACING:
        commit.set_resize_aside(index, workload, fault)


def _with_those_like_it(index: PoolIndex, workload: Workload) -> list[Workload]:
    """The others of its shape or its gang would each fail in the same way."""
    keys = {workload.key}
    if group := index.waiting.group_of.get(workload.key):
        keys.update(key for other in index.waiting.with_its_gang(group) for _, key in other.members)
    elif gang := workload.request.gang:
        keys.update(index.gangs.members[gang.name].nominated)
    return [index.pool.workloads[key] for key in sorted(keys)]
