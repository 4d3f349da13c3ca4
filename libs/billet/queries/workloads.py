"""The replies that describe workloads."""

from datetime import datetime

from billet.events import AnyWorkloadEvent, Phase, RequestedPods
from billet.messages import DeviceNames, Gang, WorkloadRequested
from billet.queries.reply import Reply


class WorkloadsPage(Reply, frozen=True, kw_only=True):
    workloads: list[AnyWorkloadEvent]
    next: str | None


class ResizeView(Reply, frozen=True, kw_only=True):
    resources: dict[str, str]
    """The whole of the new size."""
    since: datetime
    reason: str | None = None
    """Why it waits. None if it is under way."""
    message: str | None = None


class WorkloadView(Reply, frozen=True, kw_only=True):
    """`phase`, `target`, `reason`, `for_workload` and `to` are as in the event for its phase."""

    workload: str
    phase: Phase
    target: str | None
    reason: str | None
    message: str | None
    """Why it waits, or the rule by which it is being evicted."""
    for_workload: str | None
    to: str | None
    needs_scale_up: bool
    resources: dict[str, str]
    queue: str
    priority: int
    changed_at: datetime
    arrived_by: str | None = None
    """How it came to `target`: `placement`, `adoption`, `move` (a live one) or `drift`."""
    came_from: str | None = None
    """The target that it moved or drifted from."""
    not_ready: bool = False
    """Its target lists it as not ready. It may be starting, powered off or broken."""
    overdue: bool = False
    """It was placed, and no report has listed it within `provision_timeout`, or since."""
    listed_twice: list[str] = []
    """The targets that list it, if more than one does."""
    devices: DeviceNames = {}
    """Those that it has on `target`."""
    models: dict[str, str] = {}
    scale_up: dict[str, int] = {}
    """While `needs_scale_up` is true, how many nodes its placement asked of each node group."""
    resizes: list[ResizeView] = []
    """The one under way, and the one that waits."""
    from_report: bool = False
    """`adopt_listed` adopted it, and nobody has requested it since."""
    failed: bool = False
    """It is released as `finished`, and did not succeed."""
    guarded: bool = False
    """It is nominated because it has waited too long, and nobody is evicted for it."""
    planned_start: datetime | None = None
    """If it is guarded, when the known durations free its room."""
    held_for: str | None = None
    """It has borrowed room that is held for this workload, and is evicted if it overruns."""
    ends_at: datetime | None = None
    """When its `duration` is over, or its time in borrowed room if that is sooner."""
    expires_at: datetime | None = None
    """When it is released, if it still has no place."""


class Found(Reply, frozen=True, kw_only=True):
    time: datetime
    total: int
    phases: dict[str, int]
    workloads: list[WorkloadView]
    arrivals: dict[str, int] = {}
    """Those in the phase `placed`, counted by `arrived_by`."""
    problems: dict[str, int] = {}
    """How many are `overdue`, `listed_twice` or `not_ready`."""


class Matches(Reply, frozen=True, kw_only=True):
    """The workload with this ID if there is one, or else those whose IDs end with it."""

    total: int
    workloads: list[str]
    """Whole IDs: the first few, with released workloads last."""


class Dependency(Reply, frozen=True, kw_only=True):
    """A workload whose end nobody knows."""

    workload: str
    queue: str
    target: str | None
    """None if it has yet to start itself."""
    overrun: bool
    """It has run past its `duration`. Otherwise it has none."""


class Upcoming(WorkloadView, frozen=True, kw_only=True):
    """If it has no place, when it will have one, should nothing new arrive."""

    estimated_start: datetime | None = None
    no_estimate: str | None = None
    """Why there is none: `unknown_end` (see `depends_on`), `expires` (its `wait_timeout` comes
    first), `blocked` (no workload's end would let it start), `too_far` or `failed`."""
    depends_on: list[Dependency] = []
    """The first few of `depends_on_total`."""
    depends_on_total: int = 0


class Waiting(Upcoming, frozen=True, kw_only=True):
    position: int | None
    """Counted from 1. None if it is gated, or waits for its queue or the rest of its gang."""


class Line(Reply, frozen=True, kw_only=True):
    time: datetime
    total: int
    workloads: list[Waiting]


class Intent(Reply, frozen=True, kw_only=True):
    """Where Billet has, or last had, its latest attempt. Drift and live moves overwrite it."""

    target: str
    shard: str
    at: datetime
    adopted: bool
    previous_target: str | None
    first_target: str | None = None
    """Where this attempt was placed or adopted. None if an earlier version did not record it."""


class Reality(Reply, frozen=True, kw_only=True):
    """What the provisioner and the reports say. The lists name targets."""

    confirmed: bool
    ready_on: list[str]
    not_ready_on: list[str]
    reserved_on: list[str]
    leaving: list[str]
    probes_on: list[str]
    overdue: bool
    missing_since: datetime | None
    resources: dict[str, str] = {}
    """Its size, its use and its nodes, if its target's report has them in `details`."""
    usage: dict[str, str] = {}
    nodes: dict[str, dict[str, str]] = {}


class Moment(Reply, frozen=True, kw_only=True):
    time: datetime
    what: str
    message: str


class RequestedGang(Gang, frozen=True, kw_only=True, forbid_unknown_fields=False):
    pass


class Requested(WorkloadRequested, frozen=True, kw_only=True, forbid_unknown_fields=False):
    """A request as it is read back. It allows unknown fields, which a later version may add."""

    gang: RequestedGang | None = None
    pods: list[RequestedPods] = []  # type: ignore[assignment]


class Shown(WorkloadView, frozen=True, kw_only=True):
    attempt: int
    request: Requested
    intent: Intent | None
    reality: Reality
    timeline: list[Moment]
    trace_id: str
