"""The replies that describe a pool as it is."""

from datetime import datetime

from msgspec import Struct

from billet.events import AnyWorkloadEvent, Phase, RequestedPods
from billet.messages import DeviceNames, Gang, WorkloadRequested

Number = int | float
Figures = dict[str, Number]


class Reply(Struct, frozen=True, kw_only=True, gc=False):
    pass


class Failure(Reply, frozen=True, kw_only=True):
    """The reply to a query that failed."""

    error: str
    message: str


class WorkloadsPage(Reply, frozen=True, kw_only=True):
    workloads: list[AnyWorkloadEvent]
    next: str | None


class Pools(Reply, frozen=True, kw_only=True):
    pools: list[str]


class Slip(Reply, frozen=True, kw_only=True):
    """A warning of something that is valid, but is probably not what was meant."""

    code: str
    """`wrong_unit`, `unknown_resource`, `unknown_label`, `unknown_value`, `never_fits`,
    `no_model`, `slow_clock`, or `set_aside` for an action that failed."""
    kind: str
    """What it is about: a `workload`, `queue`, `target` or `pool`."""
    name: str
    others: int
    """How many more of that kind have the same warning."""
    message: str


class Warnings(Reply, frozen=True, kw_only=True):
    warnings: list[Slip]


class Usage(Reply, frozen=True, kw_only=True):
    """One resource of a target or of many. `limit` and `ceiling` include overcommit and headroom.

    A target's `free` is `limit - used - starting - reserved`, and may be negative. In a total it
    counts only what is free on ready targets.
    """

    used: Number
    starting: Number
    reserved: Number
    free: Number
    free_at_ceiling: Number
    limit: Number
    ceiling: Number
    checked: bool
    """False if overcommit is 0. It then rules nothing out, and `limit` is the capacity."""


class PartCount(Reply, frozen=True, kw_only=True):
    free: Number
    count: int


class Split(Reply, frozen=True, kw_only=True):
    """How what is free of one resource is split over devices or nodes, after all reservations."""

    resource: str
    kind: str
    """`device` or `node`."""
    parts: list[PartCount]
    """How many of them have how much free, the most first."""
    exact: bool = True
    """False if there were too many amounts to list. Each is then the least of a range."""


class NodeGroupView(Reply, frozen=True, kw_only=True):
    name: str
    labels: dict[str, str]
    taints: list[str]
    capacity: Figures
    """Of each node."""
    nodes: int
    can_add: int
    split: list[Split]


class TargetView(Reply, frozen=True, kw_only=True):
    name: str
    shard: str
    state: str
    """A `TargetState`: the first of `states`."""
    fresh: bool
    observed_at: datetime | None
    labels: dict[str, str]
    taints: list[str]
    probe: bool
    guests: int
    """How many workloads its report lists or it has a reservation for."""
    load: float
    """The share of its limit that is taken, in the checked resource where that is highest."""
    resources: dict[str, Usage]
    healthy: bool = True
    """As its latest report said, even if that is stale."""
    drained: bool = False
    """It is draining, and nothing is left on it."""
    models: dict[str, Usage] = {}
    """The part of `resources` that is of each model, under names such as `gpu:a100`."""
    split: list[Split] = []
    devices: dict[str, Figures] = {}
    """For each resource that has devices, the share of each that is free."""
    node_groups: list[NodeGroupView] = []
    unbound_pods: int = 0
    """The pods that Billet keeps room for, and that no report shows on a node yet."""
    stuck_pods: int = 0
    """Those of them that no node has room for today."""
    ceiling_retry_at: datetime | None = None
    """A scale-up did not come, so its ceiling is not counted until then."""
    capacity: Figures = {}
    """As reported, with no overcommit or headroom."""
    usage: Figures = {}
    """What is really in use, of the resources for which its report says so."""
    shared: list[str] = []
    """The shared resources that it reaches."""
    ready: list[str] | None = None
    """The IDs that its report lists, if they were asked for."""
    not_ready: list[str] | None = None

    @property
    def states(self) -> list[str]:
        """Every state that it is in. A cordoned target may also be stale, or unhealthy."""
        applies = {self.state: True, "stale": not self.fresh, "unhealthy": not self.healthy}
        return [state for state, is_in in applies.items() if is_in or state == self.state]


class Shared(Reply, frozen=True, kw_only=True):
    """A shared resource, by the figures that were observed last."""

    name: str
    account: Usage
    capacity: Number
    usage: Number
    """What is really in use, or 0 if the report does not say."""
    targets: int
    """How many reach it."""
    observed_at: datetime


class Move(Reply, frozen=True, kw_only=True):
    workload: str
    source: str
    to: str
    reason: str
    rule: str
    """Why it moves, in words."""
    resources: dict[str, str]
    since: datetime
    follows: str | None = None
    """In a plan, the workload that takes it along. A request to move that one moves both."""


class Broken(Reply, frozen=True, kw_only=True):
    """A constraint that does not hold where the workloads are, or will be once they have moved."""

    constraint: str
    """`selector`, `max_per_domain` or `bundle`."""
    workloads: list[str]
    """The first few."""
    message: str


class Loss(Reply, frozen=True, kw_only=True):
    """What would happen if the targets with one value of `survive_loss_of` were lost."""

    domain: str
    survives: bool
    without_place: int
    """How many of the workloads that need cover would have nowhere to go."""


class Targets(Reply, frozen=True, kw_only=True):
    """`total`, `states` and `resources` cover all matching targets, and not only this page."""

    time: datetime
    total: int
    states: dict[str, int]
    resources: dict[str, Usage]
    targets: list[TargetView]
    warnings: list[Slip] = []
    """About the matching targets, and the pool's policy."""
    shared: list[Shared] = []
    """This and the next four are about the whole pool."""
    moves: list[Move] = []
    """Those under way, the oldest first, up to 500."""
    broken: list[Broken] = []
    """Up to 500."""
    survive_loss_of: str | None = None
    losses: list[Loss] = []
    """One for each domain, if the pool has `survive_loss_of`."""
    models: dict[str, Usage] = {}
    """The totals by model, under names such as `gpu:a100`."""


class Summary(Reply, frozen=True, kw_only=True):
    pool: str
    time: datetime
    paused: bool
    strategy: str
    fit_against: str
    default_size: dict[str, str]
    queues: int
    states: dict[str, int]
    """How many targets are in each state."""
    resources: dict[str, Usage]
    phases: dict[str, int]
    reasons: dict[str, int]
    """How many workloads wait for each reason."""
    node_groups: int = 0
    """How many the targets have between them."""
    models: dict[str, Usage] = {}
    """The totals by model, under names such as `gpu:a100`."""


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


class QueueView(Reply, frozen=True, kw_only=True):
    """The counts and figures include the queues below it."""

    name: str
    parent: str | None
    depth: int
    rooted: bool
    """False while an ancestor does not exist. It then has no share."""
    priority: int
    weight: Number
    quota: Figures
    limit: Figures
    share: Figures
    allocation: Figures
    demand: Figures
    holding: int
    waiting: int


class Queues(Reply, frozen=True, kw_only=True):
    governed: list[str]
    totals: Figures
    """The amounts that fair share divides. Room that no queue can get is left out."""
    queues: list[QueueView]
    """Each is followed by its subtree."""
    warnings: list[Slip] = []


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
    """A request as it is read back, where an unknown field is no typo."""

    gang: RequestedGang | None = None
    pods: list[RequestedPods] = []  # type: ignore[assignment]


class Shown(WorkloadView, frozen=True, kw_only=True):
    attempt: int
    request: Requested
    intent: Intent | None
    reality: Reality
    timeline: list[Moment]
    trace_id: str
