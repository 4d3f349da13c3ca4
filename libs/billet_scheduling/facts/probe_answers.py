"""Applying a target's answer to a probe."""

from msgspec.structs import replace

from billet.errors import Rejected
from billet.messages import ProbeAnswered
from billet_scheduling.facts.held_target import HeldTarget
from billet_scheduling.model.reasons import SkipCause
from billet_scheduling.model.workload import Workload
from billet_scheduling.state import lifecycle
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload

_CAUSES = {"gated": SkipCause.PROBE_GATED, "unschedulable": SkipCause.PROBE_UNSCHEDULABLE}


def apply_probe_answer(pool: Pool, workload: Workload, message: ProbeAnswered) -> Workload:
    target = message.target
    if not pool.live_target(target):
        raise Rejected("unknown_target", f"target {target} is unknown; send target.configured")
    if target not in workload.probes:
        return workload
    is_reserved = message.answer == "reserved"
    is_held = workload.phase == "probing" and workload.target == target
    held = HeldTarget(pool, workload, target)
    if is_reserved and is_held and not pool.state.paused and held.is_still_usable():
        assert workload.probe_decision
        return lifecycle.place(pool, workload, target, *held.as_of_now(workload.probe_decision))
    workload = replace(workload, probes=workload.probes | {target: is_reserved})
    if is_reserved:
        pool.wake_placement()  # Only placement can tell whether it still fits there.
    elif is_held:
        return lifecycle.wait_again(pool, workload, skipping=_CAUSES[message.answer])
    return store_workload(pool, workload)
