"""The rules of a provisioner: which orders still apply, and which answers are still true.

An *order* is an event that asks the provisioner to create, stop, move or resize a workload.
"""

from typing import TypeGuard

from msgspec import Struct
from msgspec.structs import replace

from billet.events import (
    AnyWorkloadEvent,
    WorkloadConfirmed,
    WorkloadEvent,
    WorkloadEvicting,
    WorkloadPlaced,
    WorkloadResized,
    WorkloadResizing,
    WorkloadRunning,
)
from billet.messages import ProvisioningMessage, WorkloadProvisioned

Order = WorkloadPlaced | WorkloadEvicting | WorkloadResizing
Reminder = WorkloadRunning | WorkloadConfirmed
"""With `resizing`, these say that a resize has no answer yet. A restart relies on them."""


class _Intent(Struct):
    shard: str


class _Reality(Struct):
    confirmed: bool


class _Request(Struct):
    metadata: dict[str, str] = {}


class _Resize(Struct):
    resources: dict[str, str]
    reason: str | None = None
    """Why it waits. None if it is under way."""


class Shown(Struct):
    """A workload as it is now: the fields that a provisioner needs of the reply to `show`."""

    phase: str
    attempt: int
    target: str | None
    to: str | None
    request: _Request
    reality: _Reality
    intent: _Intent | None = None
    resizes: list[_Resize] = []

    @property
    def resizing_to(self) -> dict[str, str] | None:
        """The new size, if a resize is under way."""
        return next((one.resources for one in self.resizes if one.reason is None), None)


def is_move(event: Order | Reminder) -> TypeGuard[WorkloadEvicting]:
    return isinstance(event, WorkloadEvicting) and event.to is not None


def is_open(order: WorkloadPlaced | WorkloadEvicting, now: Shown) -> bool:
    """Whether Billet still waits for this order to be carried out."""
    if (now.phase, now.attempt) != (order.phase, order.attempt):
        return False
    return now.to == order.to if isinstance(order, WorkloadEvicting) else not now.reality.confirmed


def open_resize(
    event: WorkloadResizing | Reminder, now: Shown, tried: list[Order]
) -> WorkloadResizing | None:
    """The resize that is under way now, unless it was tried and has not been ordered anew."""
    # During an eviction it has to wait. A reminder brings it back when the eviction ends.
    is_at_rest = now.attempt == event.attempt and now.phase in ("placed", "running")
    if not is_at_rest or (size := now.resizing_to) is None:
        return None
    for earlier in tried:
        is_anew = isinstance(event, WorkloadResizing) and event.seq > earlier.seq
        if isinstance(earlier, WorkloadResizing) and earlier.resources == size and not is_anew:
            return None
    envelope = {name: getattr(event, name) for name in WorkloadEvent.__struct_fields__}
    envelope["target"] = now.target
    shard = now.intent.shard if now.intent else None
    return WorkloadResizing(**envelope, resources=size, metadata=now.request.metadata, shard=shard)


def may_be_open_after(order: Order, event: AnyWorkloadEvent) -> bool:
    """False once an event shows that the order is over, so that it can be forgotten."""
    if event.seq <= order.seq:
        return True
    if event.attempt != order.attempt:
        return False
    if isinstance(order, WorkloadResizing):
        is_over = isinstance(event, WorkloadResizing | WorkloadResized)
        return event.phase in ("placed", "running", "evicting") and not is_over
    return event.phase in (order.phase, "evicting")


def updated_answer(
    order: Order, answer: ProvisioningMessage, now: Shown
) -> ProvisioningMessage | None:
    """The answer to send, if a migrator or a report changed the workload during the call.

    Billet would read a late confirmation as a drift back to the old target, so it is corrected.
    It would read a late refusal as a refusal to create, and have a second copy made. So for that
    the result is None.
    """
    if now.attempt != order.attempt:
        return answer
    if isinstance(answer, WorkloadProvisioned):
        has_moved = answer.target and now.target not in (None, answer.target)
        return replace(answer, target=now.target, devices={}) if has_moved else answer
    if isinstance(order, WorkloadEvicting):
        return answer if (now.phase, now.to) == (order.phase, order.to) else None
    return None if now.resizing_to is None else answer
