"""Every message gets one answer, which carries its ref."""

from billet import events
from billet.errors import Rejected
from billet.events import AnyEvent
from billet.subjects import workload_key
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.messages.commands import ResizeRequest
from billet_scheduling.state.pool import Pool

# A hostile sender must not be able to make an event too large to publish.
_LONGEST_ECHO = 2048
_ABOUT_SIZES = (events.WorkloadResizeWaiting, events.WorkloadResizing, events.WorkloadResized)


def answer(pool: Pool, message: ParsedMessage, first_event: int) -> None:
    """Put the ref on the message's direct result, among the events from `first_event` on."""
    if message.ref is None:
        return
    key, result = message.workload and workload_key(message.workload), None
    for event in pool.changes.events[first_event:]:
        # Only a client that asks for resizes is sure to know their events.
        is_known = isinstance(message.command, ResizeRequest) or not isinstance(event, _ABOUT_SIZES)
        if is_known and _is_about(event, key):
            result = event
            # A workload that waited for a moment and was nominated is best answered with that.
            if not isinstance(event, events.WorkloadWaiting):
                break
    (result or pool.emit(events.InputAccepted)).ref = message.ref


def _is_about(event: AnyEvent, key: str | None) -> bool:
    if key is None:
        return isinstance(event, events.ConfigApplied | events.CapacityUpdated)
    if isinstance(event, events.WorkloadNotReady):
        return False  # An older client skips this type, and would never see its answer.
    return isinstance(event, events.WorkloadEvent) and workload_key(event.workload) == key


def reject(pool: Pool, message: ParsedMessage, rejection: Rejected) -> None:
    pool.emit(
        events.InputRejected,
        ref=message.ref and message.ref[:_LONGEST_ECHO],
        reason=rejection.reason,
        message=rejection.message[:_LONGEST_ECHO],
        subject=message.subject[:_LONGEST_ECHO],
        workload=message.workload,
    )


def confirm_config(pool: Pool, kind: str, name: str, change: str | None = None) -> None:
    pool.emit(events.ConfigApplied, kind=kind, name=name, change=change)


def change_between(old: object | None, new: object | None) -> str:
    """What became of a policy, a target's configuration or a queue. None is none at all."""
    if old == new:
        return "unchanged"
    return "created" if old is None else "removed" if new is None else "changed"
