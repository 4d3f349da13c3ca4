"""A claim: one workload, or the members of a gang that must be placed together."""

from msgspec import Struct
from msgspec.structs import replace

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.index.shapes import ShapeGroup
from billet_scheduling.model.amounts import Amounts, needs_of
from billet_scheduling.model.holds import held_needs
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.quota import why_unknown
from billet_scheduling.select.scope import Scope, scope_of


class Member(Struct, frozen=True, gc=False):
    workload: Workload
    needs: Amounts


class Claim(Struct, frozen=True, gc=False):
    members: list[Member]
    """In line order."""
    count: int
    """How many must be placed. A gang may have members to spare, or too few."""
    scope: Scope

    @property
    def first(self) -> Workload:
        return self.members[0].workload

    @property
    def least_needs(self) -> Amounts:
        """No choice of `count` members needs less than this, in all."""
        return self._needs(largest=False)

    @property
    def most_needs(self) -> Amounts:
        return self._needs(largest=True)

    def _needs(self, *, largest: bool) -> Amounts:
        if len(self.members) == 1:
            return self.members[0].needs
        total = {}
        for resource in set[str]().union(*(member.needs for member in self.members)):
            amounts = [member.needs.get(resource, 0) for member in self.members]
            if self.count < len(amounts):
                amounts.sort(reverse=largest)
            total[resource] = sum(amounts[: self.count])
        return needs_of(total)


def claim_alone(index: PoolIndex, workload: Workload, scope: Scope) -> Claim:
    return Claim([Member(workload, needs_of(index.pool.size_of(workload)))], 1, scope)


def claim_of(index: PoolIndex, group: ShapeGroup) -> Claim:
    """The claim of a waiting group's first member, with the rest of its gang if it needs them."""
    head, gang = index.waiting.head(group), group.request.gang
    missing = index.gangs.missing(gang.name) if gang else 0
    members = [Member(head, group.needs)]
    # Gathering a large gang is slow, and is wasted on a claim that is barred whoever is in it.
    if missing and is_in_line(index, group) and not index.pool.state.paused:
        members = [
            Member(index.pool.workloads[key], other.needs)
            for other in index.waiting.with_its_gang(group)
            for _, key in other.members
        ]
        members.sort(key=lambda m: m.workload.turn)
    return Claim(members, missing or 1, scope_of(index, head))


def claim_in_held_room(index: PoolIndex, group: ShapeGroup, member: Workload) -> Claim:
    """The claim of any one member of a group, or of its gang. Held room is never probed for."""
    claim = claim_of(index, group)
    members = claim.members if len(claim.members) > 1 else [Member(member, group.needs)]
    return Claim(members, claim.count, replace(claim.scope, may_probe=False))


def claim_of_nominees(index: PoolIndex, nominees: list[Workload], count: int) -> Claim:
    """They claim the models that they hold. A nominee is never probed for."""
    members = [Member(nominee, held_needs(nominee)) for nominee in nominees]
    return Claim(members, count, replace(scope_of(index, nominees[0]), may_probe=False))


def is_in_line(index: PoolIndex, group: ShapeGroup) -> bool:
    """False if it has gates, an unknown queue or an incomplete gang, so that it has no turn."""
    return index.waiting.is_ready(group) and not why_unknown(index.queues, group.request.queue)
