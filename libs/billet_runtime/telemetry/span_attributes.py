"""What a span says. A workload's `metadata` may hold secrets, so it is never among it."""

from billet import events
from billet.quantities import format_resources
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.workload import Decision, Workload
from billet_scheduling.state.pool import Pool

Attributes = dict[str, str | int | float]

_TOLD = (
    *("seq", "phase", "attempt", "target", "shard", "previous_target", "needs_scale_up"),
    *("reason", "message", "intended", "for_workload", "to", "candidate"),
)


def of_workload(pool: Pool, workload: Workload) -> Attributes:
    return {"billet.pool": pool.name, "billet.workload": workload.id}


def of_request(pool: Pool, workload: Workload) -> Attributes:
    request = workload.request
    return of_workload(pool, workload) | {
        "billet.resources": _listed(request.resources),
        "billet.queue": request.queue,
        "billet.priority": request.priority,
    }


def of_event(pool: Pool, workload: Workload, event: events.Event) -> Attributes:
    said = of_workload(pool, workload)
    said |= {f"billet.{f}": value for f in _TOLD if (value := getattr(event, f, None)) is not None}
    match event:
        case events.WorkloadWaiting():
            said |= {f"billet.ruled_out.{cause}": n for cause, n in event.detail.items()}
        case events.WorkloadPlaced() if workload.placement and workload.attempt == event.attempt:
            said |= _of_decision(pool, workload.placement.target, workload.placement.decision)
        case events.WorkloadProbing() if event.target and workload.target == event.target:
            said |= _of_decision(pool, event.target, workload.probe_decision)
        case events.WorkloadEvicting() if workload.eviction:
            said["billet.why"] = workload.eviction.rule
    return said


def _of_decision(pool: Pool, target: str, decision: Decision | None) -> Attributes:
    if decision is None:
        return {}
    basis = decision.basis.name.lower()
    steps = ", ".join(f"{step} {left}" for step, left in decision.narrowed)
    said: Attributes = {
        "billet.strategy": pool.policy.strategy,
        "billet.fitted_to": basis,
        "billet.why": f"{target} won on its {basis} capacity; left after each step: {steps}",
    }
    said |= {f"billet.left_after.{step}": left for step, left in decision.narrowed}
    if decision.score is not None:
        said["billet.score"] = float(decision.score)
    return said


def _listed(amounts: Amounts) -> str:
    return ", ".join(f"{name}={amount}" for name, amount in format_resources(amounts).items())
