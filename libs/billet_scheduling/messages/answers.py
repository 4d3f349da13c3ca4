"""Every message gets one answer, which carries its ref."""

from billet import events
from billet.errors import Rejected
from billet.events import AnyEvent
from billet.subjects import workload_key
from billet_scheduling.messages import ParsedMessage
from billet_scheduling.state.pool import Pool

# A hostile sender must not be able to make an event too large to publish.
_LONGEST_ECHO = 2048


def answer(pool: Pool, message: ParsedMessage, first_event: int) -> None:
    """Put the ref on the message's direct result, among the events from `first_event` on."""
    if message.ref is None:
        return
    results = [e for e in pool.changes.events[first_event:] if _is_result(e, message)]
    if not results:
        results = [events.InputAccepted(pool=pool.name, time=pool.time, seq=pool.next_seq())]
        pool.emit(results[0])
    # A workload that waited for a moment and was nominated is best answered with that.
    outcomes = (event for event in results if not isinstance(event, events.WorkloadWaiting))
    next(outcomes, results[-1]).ref = message.ref


def _is_result(event: AnyEvent, message: ParsedMessage) -> bool:
    if message.workload is None:
        return isinstance(event, events.ConfigApplied | events.CapacityUpdated)
    key = workload_key(message.workload)
    return isinstance(event, events.WorkloadEvent) and workload_key(event.workload) == key


def reject(pool: Pool, message: ParsedMessage, rejection: Rejected) -> None:
    pool.emit(
        events.InputRejected(
            pool=pool.name,
            time=pool.time,
            seq=pool.next_seq(),
            ref=message.ref and message.ref[:_LONGEST_ECHO],
            reason=rejection.reason,
            message=rejection.message[:_LONGEST_ECHO],
            subject=message.subject[:_LONGEST_ECHO],
            workload=message.workload,
        )
    )


def confirm_config(pool: Pool, kind: str, name: str) -> None:
    seq = pool.next_seq()
    pool.emit(events.ConfigApplied(pool=pool.name, time=pool.time, seq=seq, kind=kind, name=name))
