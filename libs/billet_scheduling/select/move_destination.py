"""Finding a new target for a movable workload."""

from msgspec.structs import replace

from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.holds import held_needs
from billet_scheduling.model.reasons import WaitReason
from billet_scheduling.model.resource_models import accepts_all
from billet_scheduling.model.workload import Wait, Workload
from billet_scheduling.select.availability import Availability
from billet_scheduling.select.choose import Choice, choose_target
from billet_scheduling.select.filters import eligible_for
from billet_scheduling.select.no_fit import why_no_fit
from billet_scheduling.select.scope import Scope, scope_of
from billet_scheduling.select.trial import Trial


def destination(trial: Trial, workload: Workload) -> Choice | None:
    """The best other target that has room for it now, in the models that it has."""
    return choose_target(*_move_of(trial, workload)) if _keeps_its_models(trial, workload) else None


def has_eligible_destination(trial: Trial, workload: Workload) -> bool:
    """Whether the filters leave it any other target, with or without room."""
    room, _, _, scope = _move_of(trial, workload)
    return bool(eligible_for(room, workload, scope).any())


def why_no_destination(trial: Trial, workload: Workload) -> Wait:
    if not _keeps_its_models(trial, workload):
        message = "a move keeps its model, which it does not accept; select that model, or stop it"
        return Wait(WaitReason.NO_ELIGIBLE_TARGET, message)
    return why_no_fit(*_move_of(trial, workload)).wait


def _keeps_its_models(trial: Trial, workload: Workload) -> bool:
    asked, labels = workload.request.constraints, trial.pool.policy.models
    return accepts_all(asked, workload.hardware.models, labels)


def _move_of(trial: Trial, workload: Workload) -> tuple[Availability, Workload, Amounts, Scope]:
    assert workload.target
    room, group = trial.room_now, workload.request.constraints.group
    if group is not None:
        # It must not count itself among the members that its own domain already has.
        room = room.fork()
        room.take(workload.target, {}, group, -1)
    scope = replace(scope_of(trial.index, workload), may_probe=False, leaving=(workload.target,))
    return room, workload, held_needs(workload), scope
