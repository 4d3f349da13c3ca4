"""A short cut for the commonest intent: a new workload that fits, and affects no other.

It is placed without joining the line or waking the actions. The result is exactly what
`apply_intent` and the rest of the round would give.
"""

from billet.subjects import workload_key
from billet_scheduling.actions import commit
from billet_scheduling.actions.allocate import Allocate
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.index.shapes import scheduling_key
from billet_scheduling.intents.workloads import new_workload, refuse_model_names
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.model.workload import Request, Workload
from billet_scheduling.select.claims import claim_alone
from billet_scheduling.select.scope import ANYWHERE


def place_at_once(allocate: Allocate, message: ParsedMessage) -> bool:
    """Place the workload that a message asks for, in a settled pool. If False, nothing changed."""
    index, pool, asked = allocate.index, allocate.pool, message.command
    if type(asked) is not Request or asked.gang or asked.running_on is not None or index.cover:
        return False
    key = workload_key(asked.id)
    is_known = key in pool.workloads or key in pool.listed_on
    if is_known or not pool.state.resources.issuperset(asked.resources):
        return False
    if pool.policy.models:
        refuse_model_names(pool, asked)
    seq = pool.seq
    workload = new_workload(pool, key, asked, message.ref, message.traceparent)
    if not _concerns_others(index, workload):
        allocate.work_on(workload)
        found = allocate.try_now(claim_alone(index, workload, ANYWHERE))
        if found and not pool.targets[found[0].choice.target].config.probe:
            commit.place(index, found)
            return True
    pool.seq = seq
    return False


def _concerns_others(index: PoolIndex, workload: Workload) -> bool:
    """Whether others of its shape are ahead of it, or placing it could change anything for others.

    Taking free room can do that only through fair shares, a group or bundle, room that is being
    released, or parts on which the place of some workload is only guessed. The first possible
    victim also gives a guarded workload a reason to be chosen afresh.
    """
    asked = workload.request.constraints
    if asked.bundle is not None:
        return True
    if not index.waiting.groups and not index.nominees.keys:
        return False
    if index.nominees.starving and not index.evictable.keys and workload.request.is_evictable:
        return True
    if index.queues or index.targets.releasing or asked.group is not None:
        return True
    return bool(index.targets.parts.unsettled) or scheduling_key(workload) in index.waiting.groups
