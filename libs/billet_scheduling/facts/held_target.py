"""The last check of a target that has been held for a probe or a move, before the placement."""

from msgspec.structs import replace

from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.amounts import Amounts, needs_of, total_of
from billet_scheduling.model.holds import reserved_by
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.resource_models import accepts_all
from billet_scheduling.model.target import Target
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


def may_still_use(pool: Pool, workload: Workload, name: str) -> bool:
    """Whether it would still be given this target, which may have changed since it was chosen.

    A fact has only a slice of the pool, so it is judged in a pool of this one target.
    The workload has counted in its queue all along, and `actions.held_domains` checks its domains.
    """
    move = workload.eviction if workload.moving_to else None
    if workload.request.gates or (move and move.outside_domain):
        return False
    models = workload.hardware_on(name).models
    if not accepts_all(workload.request.constraints, models, pool.policy.models):
        return False
    target, alone = pool.targets[name], Pool(pool.name)
    if (
        name in workload.reserved
        and target.report.has_parts
        and not _keeps_its_parts(pool, workload, target)
    ):
        return False
    alone.begin(pool.now)
    alone.load_state(pool.state)
    report = replace(target.report, ready=frozenset(), not_ready={})
    alone.load_target(replace(target, report=report))
    room, own = Availability(PoolIndex(alone)), reserved_by(workload).get(name, {})
    alone.observe(None)
    account = account_of(pool, target)
    room.take(name, total_of((account.starting, account.reserved)), None)
    room.free(name, own)
    together_by = gang.together_by if (gang := workload.request.gang) else None
    scope = Scope(may_probe=workload.phase == "probing", together_by=together_by)
    if first_against(room, workload, scope, name):
        return False
    if not fit.shortfall(room, name, needs_of(own)):
        return True
    # Nominees hold room that is not free yet, so they do not count against it.
    for other in map(pool.workloads.__getitem__, pool.reservations[name]):
        if other.phase == "nominated":
            room.free(name, reserved_by(other)[name])
    return not fit.shortfall(room, name, needs_of(own))


def as_of_now(
    pool: Pool, workload: Workload, name: str, decision: Decision
) -> tuple[Decision, Hardware]:
    """What was decided for a target that it may still use, with the scale-up that it needs now."""
    hardware, target = workload.hardware_on(name), pool.targets[name]
    if not (workload.pods and target.report.node_groups and name in workload.reserved):
        return decision, hardware
    parts, own = _parts_without(pool, workload, target)
    grows = parts.short_of_nodes(own.pods, Basis.CURRENT)
    scale_up = parts.nodes.scale_up(own.pods) if parts.nodes and grows else {}
    needs_scale_up = decision.needs_scale_up or grows
    return replace(decision, needs_scale_up=needs_scale_up), replace(hardware, scale_up=scale_up)


def only_for_size(hardware: Hardware, size: Amounts) -> Hardware:
    """A move that shrinks a workload holds devices for its old size, since it may be live."""
    devices = {
        r: names[: count_for(size[r])] for r, names in hardware.devices.items() if size.get(r)
    }
    return replace(hardware, devices=devices)


def _parts_without(pool: Pool, workload: Workload, target: Target) -> tuple[Parts, Footprint]:
    """The target's parts without this workload or any nominee, and what it held of them."""
    occupancy = Occupancy(pool, target, node_table_of(pool, target))
    own = occupancy.footprint(workload.key)
    others = map(occupancy.footprint, pool.reservations[target.name])
    return occupancy.parts.taking([own, *(other for other in others if other.is_nominee)], -1), own


def _keeps_its_parts(pool: Pool, workload: Workload, target: Target) -> bool:
    """Whether the devices that it was promised are still free for it, and its pods have nodes."""
    parts, own = _parts_without(pool, workload, target)
    promised = workload.hardware_on(target.name).devices
    for resource, free in parts.devices.items():
        if need := pool.size_to_place(workload).get(resource):
            names = promised.get(resource, ())
            if not names or any(free.get(name, 0) < share_of_each(need) for name in names):
                return False
    return not parts.short_of_nodes(own.pods, pool.policy.widest_basis)
