"""Finding a new target for one movable workload, within a search for victims."""

from msgspec.structs import replace

from billet_scheduling.model.holds import held_needs
from billet_scheduling.model.workload import Workload
from billet_scheduling.select.choose import Choice, choose_target
from billet_scheduling.select.movers import keeps_its_models
from billet_scheduling.select.scope import scope_of
from billet_scheduling.select.trial import Trial


def destination(trial: Trial, workload: Workload) -> Choice | None:
    """The best other target that has room for it now, in the models that it has."""
    assert workload.target
    pool, room, asked = trial.pool, trial.room_now, workload.request.constraints
    if not (keeps_its_models(pool, workload) and pool.is_fresh(pool.targets[workload.target])):
        return None
    if asked.bundle is not None and len(room.bundle(asked.bundle)) > 1:
        return None
    if asked.group is not None or asked.bundle is not None:
        room = room.fork()
        room.leave_out(workload)
    scope = replace(scope_of(trial.index, workload), may_probe=False, leaving=(workload.target,))
    return choose_target(room, workload, held_needs(workload), scope)
