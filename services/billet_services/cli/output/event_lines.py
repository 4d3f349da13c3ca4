"""Describes each event in one line."""

from billet import events
from billet_scheduling.views.advice import IF_LOST, IF_OVERDUE
from billet_services.cli.output.terminal import print_json, say
from billet_services.formatting import added_nodes, assignments, counted, hardware
from billet_services.wording.workloads import (
    IF_NOT_READY,
    WHY_EVICTED,
    plan_in_words,
    why_lost,
    why_overdue,
    why_released,
)


def sentence(event: events.AnyEvent) -> str:
    if isinstance(event, events.WorkloadEvent):
        return f"{event.workload} {_about_workload(event)}"
    match event:
        case events.ProbeCancelled():
            return f"{event.workload} no longer needs its probe on {event.candidate}"
        case events.CapacityUpdated():
            free = assignments(event.available, ", ")
            return f"{event.target} reported" + (f"; available: {free}" if free else "")
        case events.ConfigApplied():
            return f"{event.kind} {event.name}: {event.change or 'applied'}"
        case events.InputRejected():
            return f"rejected: {event.message} ({event.reason})"
        case events.InputAccepted():
            return "accepted"


def _about_workload(event: events.AnyWorkloadEvent) -> str:
    match event:
        case events.WorkloadWaiting():
            return f"is waiting ({event.reason}): {event.message}"
        case events.WorkloadProbing():
            return f"is probing {event.target}: that target is asked whether it can take it"
        case events.WorkloadNominated(guarded=True):
            plan = plan_in_words(event.planned_start)
            return f"is nominated on {event.target}, where room is held for it; {plan}"
        case events.WorkloadNominated():
            return f"is nominated on {event.target}, where room is being made; wait for that"
        case events.WorkloadPlaced():
            shard = f" (shard {event.shard})" if event.shard != event.target else ""
            nodes = f" by {added_nodes(event.scale_up)}" if event.scale_up else ""
            scale_up = f", which must scale up first{nodes}" if event.needs_scale_up else ""
            loan = f", in room held for {event.held_for}" if event.held_for else ""
            return f"is placed on {event.target}{shard}{loan}{scale_up}{_what_it_gets(event)}"
        case events.WorkloadConfirmed():
            return f"is confirmed on {event.target}{_open_resize(event)}"
        case events.WorkloadDrifted():
            return (
                f"is on {event.target}, though Billet expected it on {event.intended}. "
                "Billet has followed it; if nobody moved it, check the provisioner"
            )
        case events.WorkloadRunning():
            readiness = ", but not ready" if event.not_ready else ""
            return f"is running on {event.target}{readiness}{_open_resize(event)}"
        case events.WorkloadNotReady():
            return f"is no longer ready on {event.target}. {IF_NOT_READY}"
        case events.WorkloadOverdue():
            return f"is overdue: {why_overdue(event.target)}. {IF_OVERDUE}"
        case events.WorkloadEvicting():
            how = f"being evicted from {event.target}"
            if event.to:
                how = f"moving from {event.target} to {event.to}"
            claimant = f", for {event.for_workload}" if event.for_workload else ""
            why = f": {words}" if (words := WHY_EVICTED.get(event.reason)) else ""
            size = f" to become {assignments(event.resources)}" if event.reason == "resize" else ""
            return f"is {how}{size} ({event.reason}{claimant}){why or _what_it_gets(event)}"
        case events.WorkloadResizeWaiting():
            size = assignments(event.resources)
            return f"is waiting to be resized to {size} ({event.reason}): {event.message}"
        case events.WorkloadResizing():
            return f"is being resized to {assignments(event.resources)} on {event.target}"
        case events.WorkloadResized():
            return f"has the size {assignments(event.resources) or 'none'} on {event.target}"
        case events.WorkloadLost():
            return f"is lost: {why_lost(event.target)}. {IF_LOST}"
        case events.WorkloadReleased():
            why = why_released(event.reason, failed=event.failed)
            if event.wait_reason:
                why += f"; last waiting ({event.wait_reason}): {event.message}"
            return f"is released ({event.reason})" + (f": {why}" if why else "")


def _open_resize(event: events.WorkloadRunning | events.WorkloadConfirmed) -> str:
    return f", and is being resized to {assignments(event.resizing)}" if event.resizing else ""


def _what_it_gets(event: events.WorkloadPlaced | events.WorkloadEvicting) -> str:
    pods = sum(one.count for one in event.pods) if isinstance(event, events.WorkloadPlaced) else 0
    told = (counted(pods, "pod") if pods else "", hardware(event.devices, event.models))
    return f": {', '.join(filter(None, told))}" if any(told) else ""


def print_event(event: events.AnyEvent, *, as_json: bool) -> None:
    if as_json:
        print_json(event)
    else:
        say(sentence(event))
