"""The events that Billet publishes. Reasons are plain text, since later versions may add some."""

from datetime import datetime
from typing import Literal, get_args

import msgspec
from msgspec import Struct

from billet.messages import DeviceNames, PodSet

Phase = Literal[
    "waiting", "probing", "nominated", "placed", "running", "evicting", "lost", "released"
]


class Event(Struct, kw_only=True, omit_defaults=True, tag_field="type", gc=False):
    """What every event has. `ref` is the `Billet-Ref` of the message that it answers, if any."""

    pool: str
    time: datetime
    seq: int
    ref: str | None = None

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class WorkloadEvent(Event, kw_only=True):
    """The one with the highest `seq` is the workload's state."""

    workload: str
    phase: Phase
    attempt: int
    target: str | None
    queue: str | None = None
    """None only in an event that an earlier version sent."""
    gang: str | None = None
    """The name of its gang, if it has one."""


class RequestedPods(PodSet, frozen=True, kw_only=True, forbid_unknown_fields=False):
    """A set of pods as it is read back. It allows unknown fields, which a later version may add."""


class WorkloadWaiting(WorkloadEvent, kw_only=True, tag="workload.waiting"):
    """It has no place. `detail` counts the targets under each cause that ruled any out."""

    reason: str
    message: str
    detail: dict[str, int]


class WorkloadProbing(WorkloadEvent, kw_only=True, tag="workload.probing"):
    """The target is asked whether it can take the workload."""

    resources: dict[str, str]
    metadata: dict[str, str]
    pods: list[RequestedPods] = []
    """As in `workload.placed`."""
    models: dict[str, str] = {}


class WorkloadNominated(WorkloadEvent, kw_only=True, tag="workload.nominated"):
    """Room is being made for it, or is held for it. It is sent again if the plan changes."""

    guarded: bool = False
    """It has waited for `starvation_after`, so freed room builds up for it. Nobody is evicted."""
    planned_start: datetime | None = None
    """If it is guarded, when the known durations free its room."""


class WorkloadPlaced(WorkloadEvent, kw_only=True, tag="workload.placed"):
    """Create it now, once per `attempt`."""

    shard: str
    resources: dict[str, str]
    metadata: dict[str, str]
    needs_scale_up: bool
    previous_target: str | None
    devices: DeviceNames = {}
    models: dict[str, str] = {}
    """The model that it is charged for, by resource. Keep it to that model."""
    pods: list[RequestedPods] = []
    """As requested, with each selector narrowed to the model. `resources` includes them."""
    scale_up: dict[str, int] = {}
    """How many nodes to add to each node group."""
    held_for: str | None = None
    """It borrows room that is held for this workload, and is evicted if it overruns."""


class WorkloadConfirmed(WorkloadEvent, kw_only=True, tag="workload.confirmed"):
    """The provisioner agreed, a live move ended, or it was adopted."""

    resizing: dict[str, str] = {}
    """As in `workload.running`."""


class WorkloadDrifted(WorkloadEvent, kw_only=True, tag="workload.drifted"):
    """It is on `target`, and not on `intended`, where it was placed."""

    intended: str


class WorkloadRunning(WorkloadEvent, kw_only=True, tag="workload.running"):
    """A report has listed it as ready. With `not_ready`, a later one lists it as not ready."""

    not_ready: bool = False
    resizing: dict[str, str] = {}
    """The size that `workload.resizing` asked for, until the provisioner has answered that."""


class WorkloadNotReady(WorkloadEvent, kw_only=True, tag="workload.not_ready"):
    """It was ready, and is not any more. `workload.running` follows if it is ready again."""


class WorkloadOverdue(WorkloadEvent, kw_only=True, tag="workload.overdue"):
    """No report showed it within `provision_timeout`."""


class WorkloadEvicting(WorkloadEvent, kw_only=True, tag="workload.evicting"):
    """Stop it and send `workload.stopped`; or, given `to`, migrate it live."""

    reason: str
    for_workload: str | None
    to: str | None
    to_shard: str | None
    devices: DeviceNames = {}
    """Those that it gets on `to`."""
    models: dict[str, str] = {}
    resources: dict[str, str] = {}
    """Its size. With the reason `resize`, the size that it is to have on `to`."""
    metadata: dict[str, str] = {}
    shard: str | None = None
    """The shard that it is on."""


class WorkloadResizeWaiting(WorkloadEvent, kw_only=True, tag="workload.resize_waiting"):
    """Its resize to `resources` cannot begin yet. The rest is as in `workload.waiting`."""

    resources: dict[str, str]
    reason: str
    message: str
    detail: dict[str, int]


class WorkloadResizing(WorkloadEvent, kw_only=True, tag="workload.resizing"):
    """Give it this size now, where it is. Any growth is reserved."""

    resources: dict[str, str]
    metadata: dict[str, str]
    shard: str | None = None
    """The shard that it is on."""


class WorkloadResized(WorkloadEvent, kw_only=True, tag="workload.resized"):
    """It has this size now, by a resize or because its target reports so."""

    resources: dict[str, str]


class WorkloadLost(WorkloadEvent, kw_only=True, tag="workload.lost"):
    """It left its target's reports for `lost_after`, or its target was removed by force."""


class WorkloadReleased(WorkloadEvent, kw_only=True, tag="workload.released"):
    """Billet holds nothing for it.

    The reason is `deleted`, `finished`, `refused`, `overdue`, `gone`, `expired` or `pool_removed`.
    """

    reason: str
    failed: bool = False
    """It is `finished`, and its target reported that it did not succeed."""
    wait_reason: str | None = None
    """If it `expired`, why it last waited. `message` and `detail` are as in `workload.waiting`."""
    message: str | None = None
    detail: dict[str, int] = {}


class ProbeCancelled(Event, kw_only=True, tag="probe.cancelled"):
    """The candidate target can drop its probe."""

    workload: str
    candidate: str


class CapacityUpdated(Event, kw_only=True, tag="capacity.updated"):
    """A report was taken in. `available` is against current capacity, and may be negative."""

    target: str
    available: dict[str, str]


class ConfigApplied(Event, kw_only=True, tag="config.applied"):
    """A configuration message was applied. `kind` is `pool`, `target` or `queue`."""

    kind: str
    name: str
    change: str | None = None
    """`created`, `changed`, `unchanged` or `removed`, for a policy, a target or a queue."""


class InputAccepted(Event, kw_only=True, tag="input.accepted"):
    """A message with a ref had no event of its own."""


class InputRejected(Event, kw_only=True, tag="input.rejected"):
    """Nothing changed. `message` names the field and the fix."""

    reason: str
    message: str
    subject: str
    workload: str | None


AnyWorkloadEvent = (
    WorkloadWaiting
    | WorkloadProbing
    | WorkloadNominated
    | WorkloadPlaced
    | WorkloadConfirmed
    | WorkloadDrifted
    | WorkloadRunning
    | WorkloadNotReady
    | WorkloadOverdue
    | WorkloadEvicting
    | WorkloadResizeWaiting
    | WorkloadResizing
    | WorkloadResized
    | WorkloadLost
    | WorkloadReleased
)
AnyEvent = (
    AnyWorkloadEvent
    | ProbeCancelled
    | CapacityUpdated
    | ConfigApplied
    | InputAccepted
    | InputRejected
)


class _Typed(Struct):
    type: str


_KNOWN_TYPES = frozenset(kind.__struct_config__.tag for kind in get_args(AnyEvent))
_DECODER: msgspec.json.Decoder[AnyEvent] = msgspec.json.Decoder(AnyEvent)


def decode_event(data: bytes) -> AnyEvent | None:
    """Read one event. Returns None for a type that a later version of Billet has added."""
    try:
        return _DECODER.decode(data)
    except msgspec.ValidationError:
        if msgspec.json.decode(data, type=_Typed).type in _KNOWN_TYPES:
            raise
        return None
