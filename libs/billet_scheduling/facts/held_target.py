"""The last check of a target that has been held for a probe or a move, before the placement."""

from functools import cached_property

from msgspec.structs import replace

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts, needs_of, total_of
from billet_scheduling.model.holds import reserved_by
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.resource_models import accepts_all
from billet_scheduling.model.workload import Decision, Hardware, Workload
from billet_scheduling.parts.devices import count_for, share_of_each
from billet_scheduling.parts.footprint import Footprint
from billet_scheduling.parts.occupancy import Occupancy, node_table_of
from billet_scheduling.parts.parts import Parts
from billet_scheduling.select import fit
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.filters import first_against
from billet_scheduling.select.scope import Scope
from billet_scheduling.state.capacity import account_of
from billet_scheduling.state.pool import Pool


class HeldTarget:
    """It may have changed since it was chosen for the workload.

    A fact has only a slice of the pool, so the workload is judged in a pool of this one target.
    It has counted in its queue all along, and `actions.held_domains` checks its domains.
    """

    def __init__(self, pool: Pool, workload: Workload, name: str) -> None:
        self._pool, self._workload, self._target = pool, workload, pool.targets[name]
        self._hardware = workload.hardware_on(name)
        self._is_reserved = name in workload.reserved

    def is_still_usable(self) -> bool:
        """Whether the workload would still be given this target."""
        pool, workload, target = self._pool, self._workload, self._target
        move = workload.eviction if workload.moving_to else None
        if workload.request.gates or (move and move.outside_domain):
            return False
        if not accepts_all(workload.request.constraints, self._hardware.models, pool.policy.models):
            return False
        if self._is_reserved and target.report.has_parts and not self._keeps_its_parts():
            return False
        room, gang = self._room_without_it(), workload.request.gang
        together_by = gang.together_by if gang else None
        scope = Scope(may_probe=workload.phase == "probing", together_by=together_by)
        return not first_against(room, workload, scope, target.name) and self._fits_totals(room)

    def as_of_now(self, decision: Decision) -> tuple[Decision, Hardware]:
        """What was decided for a target that is still usable, with the scale-up that is now due."""
        if not (self._workload.pods and self._target.report.node_groups and self._is_reserved):
            return decision, self._hardware
        parts, own = self._parts_and_footprint
        grows = parts.short_of_nodes(own.pods, Basis.CURRENT)
        scale_up = parts.nodes.scale_up(own.pods) if parts.nodes and grows else {}
        decision = replace(decision, needs_scale_up=decision.needs_scale_up or grows)
        return decision, replace(self._hardware, scale_up=scale_up)

    def _room_without_it(self) -> Availability:
        """The target's room without this workload, in a pool that has no other target."""
        pool, target = self._pool, self._target
        alone = Pool(pool.name)
        alone.begin(pool.now)
        alone.load_state(pool.state)
        report = replace(target.report, ready=frozenset(), not_ready={})
        alone.load_target(replace(target, report=report))
        room = Availability(PoolIndex(alone))
        alone.observe(None)
        account = account_of(pool, target)
        room.take(target.name, total_of((account.starting, account.reserved)), None)
        room.free(target.name, reserved_by(self._workload).get(target.name, {}))
        return room

    def _fits_totals(self, room: Availability) -> bool:
        pool, name = self._pool, self._target.name
        needs = needs_of(reserved_by(self._workload).get(name, {}))
        if not fit.shortfall(room, name, needs):
            return True
        # Nominees hold room that is not free yet, so they do not count against it.
        for other in map(pool.workloads.__getitem__, pool.reservations[name]):
            if other.phase == "nominated":
                room.free(name, reserved_by(other)[name])
        return not fit.shortfall(room, name, needs)

    def _keeps_its_parts(self) -> bool:
        """Whether the devices that it was promised are still free, and its pods have nodes."""
        parts, own = self._parts_and_footprint
        for resource, free in parts.devices.items():
            if need := self._pool.size_to_place(self._workload).get(resource):
                names = self._hardware.devices.get(resource, ())
                # A report may show that it has grown since it was promised them.
                if len(names) < count_for(need):
                    return False
                if any(free.get(name, 0) < share_of_each(need) for name in names):
                    return False
        return not parts.short_of_nodes(own.pods, self._pool.policy.widest_basis)

    @cached_property
    def _parts_and_footprint(self) -> tuple[Parts, Footprint]:
        """The target's parts without this workload or any nominee, and what it held of them."""
        pool, target = self._pool, self._target
        occupancy = Occupancy(pool, target, node_table_of(pool, target))
        own = occupancy.footprint(self._workload.key)
        others = map(occupancy.footprint, pool.reservations[target.name])
        nominees = (other for other in others if other.is_nominee)
        return occupancy.parts.taking([own, *nominees], -1), own


def only_for_size(hardware: Hardware, size: Amounts) -> Hardware:
    """A move that shrinks a workload holds devices for its old size, since it may be live."""
    devices = {
        r: names[: count_for(size[r])] for r, names in hardware.devices.items() if size.get(r)
    }
    return replace(hardware, devices=devices)
