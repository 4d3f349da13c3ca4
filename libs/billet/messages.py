"""The messages that clients send to Billet, as they stand on the wire."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from billet import subjects
from billet.errors import invalid
from billet.quantities import Duration, Quantity

Resources = dict[str, Quantity]
LabelMatch = dict[str, str | list[str]]
DeviceNames = dict[str, list[str]]
"""For each resource, the names of some of its devices."""
Strategy = Literal["spread", "pack", "balance"]
FitAgainst = Literal["current_then_ceiling", "current", "ceiling"]
LoadMeasure = Literal["usage", "requested"]
ProbeAnswer = Literal["reserved", "unschedulable", "gated"]


class _Message(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    pass


class _Intent(_Message, frozen=True, forbid_unknown_fields=True):
    """In an intent, an unknown field is a typo."""


class Rebalance(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Mend broken constraints, and even out loads that differ by over `threshold` points."""

    by: LoadMeasure = "usage"
    threshold: int | float = 20
    after: Duration = "5m"
    cooldown: Duration = "1h"
    max_moves: int = 2


class PoolConfigured(_Intent, frozen=True, kw_only=True, tag="pool.configured"):
    """The whole of a pool's policy: a field left out returns to its default."""

    strategy: Strategy = "spread"
    rank_by: list[str] = field(default_factory=list)
    prefer_fewer_guests: bool = False
    fit_against: FitAgainst = "current_then_ceiling"
    overcommit: dict[str, int | float] = field(default_factory=dict)
    default_resources: Resources = field(default_factory=dict)
    learn: list[str] = field(default_factory=list)
    actions: list[str] | dict[str, bool] = field(default_factory=list)
    in_quota_reclaim: bool = False
    on_overdue: Literal["hold", "release"] = "hold"
    new_targets: Literal["schedulable", "cordoned", "refused"] = "schedulable"
    max_moves: int = 16
    report_ttl: Duration = "5m"
    provision_timeout: Duration = "30m"
    lost_after: Duration = "10m"
    retry_after: Duration = "1m"
    probe_timeout: Duration = "30s"
    eviction_timeout: Duration = "10m"
    stale_gang_after: Duration = "60s"
    min_runtime: Duration = "0s"
    starvation_after: Duration | None = None
    models: dict[str, str] = field(default_factory=dict)
    ready_timeout: Duration | None = None
    ceiling_retry_after: Duration = "10m"
    adopt_listed: bool = False
    rebalance: Rebalance | None = None
    survive_loss_of: str | None = None


class PoolPaused(_Intent, frozen=True, kw_only=True, tag="pool.paused"):
    """A paused pool takes in every fact, and places, probes and evicts nothing."""

    paused: bool = True


class PoolRemoved(_Intent, frozen=True, kw_only=True, tag="pool.removed"):
    """Release every workload, and delete the pool. It needs `force` if any holds a target."""

    force: bool = False


class TargetConfigured(_Intent, frozen=True, kw_only=True, tag="target.configured"):
    """The whole of a target's configuration. It leaves a cordon as it is."""

    name: str
    shard: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[str] = field(default_factory=list)
    schedulable: bool = True
    probe: bool = False
    ceiling: Resources = field(default_factory=dict)
    headroom: Resources = field(default_factory=dict)
    overcommit: dict[str, int | float] = field(default_factory=dict)


class TargetCordoned(_Intent, frozen=True, kw_only=True, tag="target.cordoned"):
    """A cordoned target takes nothing new. A draining one also moves its movable workloads."""

    name: str
    cordoned: bool = True
    drain: bool = False


class TargetRemoved(_Intent, frozen=True, kw_only=True, tag="target.removed"):
    """Remove a target that no workload holds. With `force`, what it held is lost."""

    name: str
    force: bool = False


class TargetFailed(_Intent, frozen=True, kw_only=True, tag="target.failed"):
    """The target is really down, so place its workloads again. If it is not, they run twice."""

    name: str


class QueueConfigured(_Intent, frozen=True, kw_only=True, tag="queue.configured"):
    """The whole of a queue's configuration."""

    name: str
    parent: str | None = None
    priority: int = 0
    weight: int | float = 1
    quota: Resources = field(default_factory=dict)
    limit: Resources = field(default_factory=dict)


class QueueRemoved(_Intent, frozen=True, kw_only=True, tag="queue.removed"):
    """Remove a queue that has no workload and no child."""

    name: str


class Gang(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Workloads that are placed all together or not at all."""

    name: str
    size: int
    together_by: str | None = None


class PodSet(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Pods that are alike. Each needs `resources` on one node that it selects and tolerates."""

    count: int = 1
    resources: Resources = field(default_factory=dict)
    selector: LabelMatch = field(default_factory=dict)
    tolerations: list[str] = field(default_factory=list)


class WorkloadRequested(_Intent, frozen=True, kw_only=True, tag="workload.requested"):
    """Ask for a place. Asking again is answered with the event for the workload's phase."""

    workload: str
    resources: Resources = field(default_factory=dict)
    selector: LabelMatch = field(default_factory=dict)
    avoid: LabelMatch = field(default_factory=dict)
    prefer: LabelMatch = field(default_factory=dict)
    tolerations: list[str] = field(default_factory=list)
    group: str | None = None
    spread_by: str | None = None
    max_per_domain: int | None = None
    gates: list[str] = field(default_factory=list)
    queue: str = "default"
    priority: int = 0
    preemptible: bool = False
    movable: bool | None = None
    gang: Gang | None = None
    running_on: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    pods: list[PodSet] = field(default_factory=list)
    bundle: str | None = None
    only_in_queues: list[str] = field(default_factory=list)
    """If given, the message is `forbidden` unless all that it touches is in these queues."""
    duration: Duration | None = None
    """How long it is expected to run, from its placement."""
    wait_timeout: Duration | None = None
    """If it has had no place by then, it is released with the reason `expired`."""


class WorkloadDeleted(_Intent, frozen=True, kw_only=True, tag="workload.deleted"):
    """The workload is gone, or will never be created."""

    workload: str
    only_in_queues: list[str] = field(default_factory=list)


class WorkloadResizeRequested(_Intent, frozen=True, kw_only=True, tag="workload.resize_requested"):
    """The new amount of each resource that it names. It replaces a resize that still waits."""

    workload: str
    resources: Resources
    only_in_queues: list[str] = field(default_factory=list)


class WorkloadMoveRequested(_Intent, frozen=True, kw_only=True, tag="workload.move_requested"):
    """Move a workload, movable or not, to this target or else to the best one with room."""

    workload: str
    to: str | None = None
    only_in_queues: list[str] = field(default_factory=list)


class NodeGroup(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Nodes that are alike. `capacity` is that of each, and `nodes` has what is requested on each.

    `can_add` is how many more of them an autoscaler may add.
    """

    name: str
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[str] = field(default_factory=list)
    capacity: Resources = field(default_factory=dict)
    can_add: int = 0
    nodes: dict[str, Resources | None] = field(default_factory=dict)


class ListedRequest(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a report may ask for a workload that `adopt_listed` adopts. It has no queue."""

    group: str | None = None
    spread_by: str | None = None
    max_per_domain: int | None = None
    bundle: str | None = None
    selector: LabelMatch = field(default_factory=dict)
    movable: bool = False


class WorkloadDetails(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a target knows of one workload: its size, its use, and its devices or nodes."""

    resources: Resources = field(default_factory=dict)
    usage: Resources = field(default_factory=dict)
    devices: DeviceNames = field(default_factory=dict)
    nodes: dict[str, Resources] = field(default_factory=dict)
    request: ListedRequest | None = None


class SharedResource(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The figures of a resource that several targets draw on, such as a storage pool."""

    capacity: Quantity
    requested: Quantity = 0
    usage: Quantity = 0


class CapacityReported(_Message, frozen=True, kw_only=True, tag="capacity.reported"):
    """A whole snapshot of one target. The subject names the target."""

    observed_at: Annotated[datetime, Meta(tz=True)]
    capacity: Resources = field(default_factory=dict)
    ceiling: Resources = field(default_factory=dict)
    requested: Resources = field(default_factory=dict)
    usage: Resources = field(default_factory=dict)
    ready: list[str] = field(default_factory=list)
    not_ready: list[str] = field(default_factory=list)
    counted: dict[str, Resources] = field(default_factory=dict)
    finished: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    healthy: bool = True
    current: bool = True
    exact_name: str | None = None
    devices: dict[str, dict[str, Quantity]] = field(default_factory=dict)
    node_groups: list[NodeGroup] = field(default_factory=list)
    details: dict[str, WorkloadDetails] = field(default_factory=dict)
    shared: dict[str, SharedResource] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)
    """The part of `finished` that did not succeed."""


class WorkloadProvisioned(_Message, frozen=True, kw_only=True, tag="workload.provisioned"):
    """Where the workload really is being created, or has been moved to: a shard or a target.

    With `resources`, it also says that the resize to that size is done.
    """

    workload: str
    attempt: int | None = None
    shard: str | None = None
    target: str | None = None
    devices: DeviceNames = field(default_factory=dict)
    resources: Resources = field(default_factory=dict)


class WorkloadRefused(_Message, frozen=True, kw_only=True, tag="workload.refused"):
    """It could not be created there (`final`: nor anywhere). While evicting: it will not stop.

    While resizing: it keeps its size. Give that resize's `resources`, so that a resend of this
    message cannot end a later one.
    """

    workload: str
    attempt: int
    message: str = ""
    final: bool = False
    resources: Resources = field(default_factory=dict)


class WorkloadStopped(_Message, frozen=True, kw_only=True, tag="workload.stopped"):
    """It no longer runs, and wants a place again."""

    workload: str
    attempt: int


class ProbeAnswered(_Message, frozen=True, kw_only=True, tag="probe.answered"):
    """A target's answer to `workload.probing`."""

    workload: str
    target: str
    answer: ProbeAnswer


ConfigMessage = (
    PoolConfigured
    | PoolPaused
    | PoolRemoved
    | TargetConfigured
    | TargetCordoned
    | TargetRemoved
    | TargetFailed
    | QueueConfigured
    | QueueRemoved
)
WorkloadMessage = (
    WorkloadRequested | WorkloadDeleted | WorkloadResizeRequested | WorkloadMoveRequested
)
ProvisioningMessage = WorkloadProvisioned | WorkloadRefused | WorkloadStopped | ProbeAnswered
Message = ConfigMessage | WorkloadMessage | CapacityReported | ProvisioningMessage


def subject_for(message: Message, pool: str, *, target: str | None = None) -> str:
    """The subject on which a message must be sent. A report needs its `target`."""
    if isinstance(message, WorkloadMessage):
        return subjects.workload(pool)
    if isinstance(message, ConfigMessage):
        return subjects.config(pool)
    if isinstance(message, ProvisioningMessage):
        return subjects.provisioning(pool)
    if target is None:
        raise invalid("a report must say whose it is; give its `target`")
    return subjects.report(pool, target)
