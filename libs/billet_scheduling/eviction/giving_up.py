"""What the claimant's own branch of the queue tree may give up, so that it can reclaim from others.

A queue reclaims only while it stays within its fair share or its quota. Victims inside the queue
count toward that. Say a team with a quota of 8 runs a spot job of 2, a borrower holds the other 6,
and the team asks for 8. It may reclaim the 6 only once it has given up the 2.
"""

from collections.abc import Iterator
from typing import NamedTuple

from billet_scheduling.index.queues import QueueTree
from billet_scheduling.model.amounts import Amounts, add_to
from billet_scheduling.model.holds import freed_by
from billet_scheduling.select.claims import Claim
from billet_scheduling.select.quota import excess_over
from billet_scheduling.select.trial import Trial, Victim


class Bound(NamedTuple):
    """The most that one of the claimant's queues may hold once the claim is placed."""

    queue: str
    amounts: Amounts


def excess_in(trial: Trial, bound: Bound, kept: Amounts | None = None) -> Amounts:
    """By how much a queue exceeds its bound once a trial's victims have gone, except `kept`."""
    tree, given_up = trial.index.queues, trial.given_up(bound.queue)
    assert tree
    add_to(given_up, kept or {}, -1)
    return excess_over(tree, bound.queue, trial.claimed, bound.amounts, given_up)


def is_needed_for(trial: Trial, victim: Victim, bound: Bound) -> bool:
    """Whether a queue that is within its bound would exceed it if this victim stayed."""
    tree, queue = trial.index.queues, victim.workloads[0].request.queue
    if not tree or bound.queue not in tree.path(queue) or excess_in(trial, bound):
        return False
    return bool(excess_in(trial, bound, freed_by(victim.workloads)))


class OwnBranch:
    """The claimant's queue and its ancestors."""

    def __init__(self, tree: QueueTree, claim: Claim) -> None:
        self._tree, self._path = tree, tree.path(claim.first.request.queue)
        self._needs = {r: need for r, need in claim.most_needs.items() if r in tree.governed}

    def bounds_to_try(self, *, may_preempt: bool) -> Iterator[list[Bound]]:
        """For each search, the bounds that victims must restore first, from the leaf up.

        The first search restores only the leaf's fair share, which every rule needs. The next adds
        the fair shares of its ancestors, and the last adds the quotas.
        """
        tree, path = self._tree, self._path
        own_share = Bound(path[0], tree.share(path[0]))
        from_leaf = self._excess(own_share, {})
        if from_leaf and not may_preempt:
            return
        bounds = [own_share] if from_leaf else []
        yield bounds
        # Only `preempt` takes victims in the leaf, and only a queue with siblings can reclaim.
        names = list(filter(tree.has_siblings, path if may_preempt else path[1:]))
        shares = [Bound(name, tree.share(name)) for name in names]
        quotas = [Bound(name, tree.queues[name].quota) for name in names]
        for more in (shares, quotas):
            if more := [one for one in more if self._may_restore(one, from_leaf, may_preempt)]:
                bounds = sorted(bounds + more, key=lambda bound: path.index(bound.queue))
                yield bounds

    def gives_up_too_much(self, trial: Trial, bounds: list[Bound]) -> bool:
        """Whether a trial takes more from a queue than its bound asks, so another may do better."""
        return any(
            trial.given_up(bound.queue).get(resource, 0) > excess
            for bound in bounds
            for resource, excess in self._excess(bound, {}).items()
        )

    def losses(self, trial: Trial) -> list[float]:
        """What each queue gives up, from the top down, as a part of what is claimed."""
        return [
            sum(given_up.get(resource, 0) / need for resource, need in self._needs.items())
            for given_up in map(trial.given_up, reversed(self._path))
        ]

    def _may_restore(self, bound: Bound, from_leaf: Amounts, may_preempt: bool) -> bool:
        needs, excess = self._needs, self._excess(bound, from_leaf)
        if not excess or any(needs[r] > bound.amounts.get(r, 0) for r in excess):
            return False
        # A queue that is above the bound even without the claim would have to give up more than is
        # claimed. It does so only as the last resort, together with `preempt`.
        return may_preempt or all(amount <= needs[r] for r, amount in excess.items())

    def _excess(self, bound: Bound, given_up: Amounts) -> Amounts:
        return excess_over(self._tree, bound.queue, self._needs, bound.amounts, given_up)
