"""Whether a workload's queues allow it: they must exist, and it must keep within their bounds."""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct

from billet_scheduling.index.queues import QueueTree
from billet_scheduling.model.amounts import Amounts, in_words
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.wording import some_of
from billet_scheduling.model.workload import Wait

ByQueue = Mapping[str, Amounts]
_NONE: ByQueue = {}


class Excess(Struct, frozen=True):
    """A limit or a quota that a workload would exceed."""

    kind: Literal["limit", "quota"]
    queue: str
    resource: str
    bound: int
    held: int
    needed: int

    @property
    def is_lasting(self) -> bool:
        """It would exceed the bound even if the queue held nothing."""
        return self.needed > self.bound

    @property
    def words(self) -> str:
        needed, held = (in_words(amount, round_up=True) for amount in (self.needed, self.held))
        bound = in_words(self.bound)
        state = f"holds {held} of its limit of {bound}"
        if self.kind == "quota":
            state = (
                f"has a quota of {bound} for work that is not preemptible, and uses {held} of it"
            )
        return f"needs {needed} {self.resource}; queue {self.queue} {state}"

    @property
    def advice(self) -> str:
        first = "ask for less" if self.is_lasting else "release another of the queue's workloads"
        if self.kind == "quota":
            return f"{first}, raise the quota, or request it as preemptible"
        return f"{first}, or raise the limit"

    @property
    def wait(self) -> Wait:
        return Wait(WaitReason.QUOTA, f"{self.words}. To place it, {self.advice}")


def why_unknown(tree: QueueTree | None, name: str) -> Wait | None:
    """Why a workload may not name this queue. In a pool with no queues, it may name any."""
    if tree is None or name in tree.leaves:
        return None
    if not tree.is_rooted(name):
        path = tree.path(name)
        missing = tree.queues[path[-1]].parent if path else name
        message = (
            f"queue {missing} does not exist; create it with queue.configured, "
            "or name one that `billet queues` lists"
        )
        return Wait(WaitReason.UNKNOWN_QUEUE, message)
    below = some_of(tree.children[name])
    message = f"queue {name} has queues below it ({below}); name a queue that has none"
    return Wait(WaitReason.UNKNOWN_QUEUE, message)


def over_limit(tree: QueueTree, leaf: str, needs: Amounts, change: ByQueue = _NONE) -> list[Excess]:
    """Each limit that these needs would exceed, given a trial's `change` in the allocations."""
    if not tree.has_limits:
        return []
    bounds = ((n, r, limit) for n in tree.path(leaf) for r, limit in tree.queues[n].limit.items())
    return _excesses("limit", bounds, tree.allocation, change, needs)


def over_quota(tree: QueueTree, leaf: str, needs: Amounts, change: ByQueue = _NONE) -> list[Excess]:
    """Each quota that these needs would exceed, for a workload that is not preemptible."""
    governed = sorted(tree.governed.intersection(needs))
    bounds = ((n, r, tree.queues[n].quota.get(r, 0)) for n in tree.path(leaf) for r in governed)
    return _excesses("quota", bounds, tree.not_preemptible, change, needs)


def stays_within(tree: QueueTree, held: Amounts, needs: Amounts, bound: Amounts) -> bool:
    """Whether a queue that holds this much keeps within a bound, in each governed need."""
    for resource, need in needs.items():
        if held.get(resource, 0) + need > bound.get(resource, 0) and resource in tree.governed:
            return False
    return True


def excess_over(
    tree: QueueTree, name: str, needs: Amounts, bound: Amounts, given_up: Amounts
) -> Amounts:
    """By how much a queue that gives up this much would exceed a bound, in each governed need."""
    held, governed = tree.allocation[name], tree.governed.intersection(needs)
    over = {r: held.get(r, 0) - given_up.get(r, 0) + needs[r] - bound.get(r, 0) for r in governed}
    return {resource: amount for resource, amount in over.items() if amount > 0}


def _excesses(
    kind: Literal["limit", "quota"],
    bounds: Iterable[tuple[str, str, int]],
    allocation: ByQueue,
    change: ByQueue,
    needs: Amounts,
) -> list[Excess]:
    found = []
    for name, resource, bound in bounds:
        held = allocation[name].get(resource, 0) + change.get(name, {}).get(resource, 0)
        if resource in needs and held + needs[resource] > bound:
            found.append(Excess(kind, name, resource, bound, held, needs[resource]))
    return found
