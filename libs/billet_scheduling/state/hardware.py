"""Keeping a workload's devices and models in line with its target. Reality wins."""

from msgspec.structs import replace

from billet_scheduling.model.resource_models import accepted, groups_by_model
from billet_scheduling.model.sizes import moving_size
from billet_scheduling.model.target import NO_DETAILS, Details, Target
from billet_scheduling.model.workload import PRESENT, Workload
from billet_scheduling.state.pool import Pool


def with_real_hardware(pool: Pool, holder: Workload) -> Workload:
    """The workload on the devices that its report names, and with the models that it has there."""
    target, old = pool.targets[holder.held_targets[0]], holder.hardware
    details = target.report.details.get(holder.key) if holder.phase in PRESENT else None
    if not (details or old.models or pool.policy.models):
        return holder
    details = details or NO_DETAILS
    models = {
        resource: _model_of(holder, target, details, resource, label)
        for resource, label in pool.policy.models.items()
        if holder.size.get(resource) or _may_regain(holder, target, resource)
    }
    new = replace(old, devices=old.devices | details.devices, models=models)
    return holder if new == old else replace(holder, hardware=new)


def _may_regain(holder: Workload, target: Target, resource: str) -> bool:
    """It has none now, but a move or a resize may give it some, and neither chooses a model."""
    waiting = holder.next_resize.resources if holder.next_resize else {}
    if resource in holder.hardware.models:
        return bool(waiting.get(resource) or moving_size(holder).get(resource))
    # A move gives it no model of what it has none of, but it may then grow where it has arrived.
    return bool(waiting.get(resource) and target.report.capacity.get(resource))


def _model_of(holder: Workload, target: Target, details: Details, resource: str, label: str) -> str:
    by_model = groups_by_model(target, resource, label)
    held = {
        model: sum(
            amounts.get(resource, 0)
            for node, amounts in details.nodes.items()
            if any(node in group.nodes for group in groups)
        )
        for model, groups in by_model.items()
    }
    if any(held.values()):
        return max(held, key=held.__getitem__)
    chosen = holder.hardware.models.get(resource)
    # A report may leave out the nodes that it is on, as when they are cordoned.
    is_on_other_nodes = any(amounts.get(resource) for amounts in details.nodes.values())
    if chosen is not None and (chosen in by_model or (chosen and is_on_other_nodes)):
        return chosen
    return (accepted(holder.request.constraints, resource, label, by_model) or list(by_model))[0]
