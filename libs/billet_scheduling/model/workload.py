"""A workload: what was asked for, and where that stands."""

from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from billet.events import Phase
from billet.messages import Gang
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.fault import Fault
from billet_scheduling.model.policy import Basis
from billet_scheduling.model.reasons import EvictionReason, ReleaseReason, SkipCause, WaitReason

HOLDING: frozenset[Phase] = frozenset({"probing", "nominated", "placed", "running", "evicting"})
"""The phases in which a workload holds room on a target."""
PRESENT: frozenset[Phase] = frozenset({"placed", "running", "evicting"})
"""The phases in which it is on its target, or is being created there."""
PLACELESS: frozenset[Phase] = frozenset({"waiting", "probing", "nominated"})
"""The phases in which it has yet to be placed."""

Match = tuple[tuple[str, tuple[str, ...]], ...]
"""Labels in name order, each with the values that match it, in the order given."""


class PodSet(Struct, frozen=True, kw_only=True, omit_defaults=True, cache_hash=True):
    count: int = 1
    needs: tuple[tuple[str, int], ...] = ()
    """Of each pod, in name order and with no zeros."""
    selector: Match = ()
    """A label with no values must be absent. Only Billet writes that, for hardware of no model."""
    tolerations: frozenset[str] = frozenset()


Pods = tuple[PodSet, ...]


class Constraints(Struct, frozen=True, kw_only=True, omit_defaults=True, cache_hash=True):
    """What a request says about the targets that it may use or prefers."""

    selector: Match = ()
    avoid: Match = ()
    prefer: Match = ()
    tolerations: frozenset[str] = frozenset()
    group: str | None = None
    spread_by: str | None = None
    max_per_domain: int | None = None
    pods: Pods = ()
    bundle: str | None = None


UNCONSTRAINED = Constraints()


class Request(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """`workload.requested`, checked."""

    id: str
    resources: Amounts = {}
    """It includes all the pods."""
    constraints: Constraints = UNCONSTRAINED
    gates: tuple[str, ...] = ()
    queue: str = "default"
    priority: int = 0
    preemptible: bool = False
    movable: bool = False
    gang: Gang | None = None
    running_on: str | None = None
    metadata: dict[str, str] = {}
    from_report: bool = False
    """Nobody sent it: `adopt_listed` made it up from a report, and it follows later ones."""
    duration_us: int | None = None
    wait_timeout_us: int | None = None

    @property
    def is_evictable(self) -> bool:
        return self.preemptible or self.movable


class Wait(Struct, frozen=True, gc=False):
    """Why a workload has no place."""

    reason: WaitReason
    message: str
    detail: dict[str, int] = {}
    """How many targets each cause ruled out."""

    def has_same_causes(self, other: "Wait | None") -> bool:
        """Counts and words change all the time; only a new reason or cause is worth an event."""
        if other is None:
            return False
        return self.reason == other.reason and self.detail.keys() == other.detail.keys()


QUEUED = Wait(WaitReason.QUEUED, "in line, and not yet tried")


class Decision(Struct, frozen=True, array_like=True, gc=False):
    """Why a target won, as it stood at the time."""

    basis: Basis
    needs_scale_up: bool
    narrowed: tuple[tuple[str, int], ...]
    """Each step, with how many targets were left after it: `targets`, `fit`, then criteria."""
    score: float | None = None
    """The winner's load, or its score under `balance`."""


class Hardware(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What a workload gets inside its target."""

    devices: dict[str, tuple[str, ...]] = {}
    models: dict[str, str] = {}
    """By resource. The model is empty where the target does not say which it has."""
    scale_up: dict[str, int] = {}
    """How many nodes each node group must add for it."""


NO_HARDWARE = Hardware()


class Relocation(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """A change of target within one attempt. A lost workload may be found on the same target."""

    source: str
    target: str
    at: int
    move: "Eviction | None" = None
    """The live move that Billet had asked for. Without one, the workload drifted."""


class Loan(Struct, frozen=True, gc=False):
    """The use of room that is held for a guarded workload."""

    held_for: str
    """That workload's ID."""
    until: int
    """Its planned start at the time. Asking again with a longer `duration` does not move it."""


class Placement(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """Where Billet put a workload in one attempt. An adoption has no `decision`."""

    target: str
    shard: str
    at: int
    previous_target: str | None = None
    decision: Decision | None = None
    confirmed: bool = False
    refused_eviction: bool = False
    """An order to stop, move or resize it has ended. A later refusal is about that order."""
    relocations: tuple[Relocation, ...] = ()
    """How it came to `target`, oldest first: the first relocation, and the latest few."""
    was_ready: bool = False
    """It ran before it was relocated or lost, which its phase no longer shows."""
    loan: Loan | None = None


class Nomination(Struct, frozen=True, gc=False):
    order: int
    """When room comes free on a target, the nominee with the lowest order gets it."""
    starving: bool = False
    planned_start: int | None = None
    """For one that is starving, when the known durations free its room."""


class Eviction(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    reason: EvictionReason
    rule: str
    """The rule that allowed it, in words."""
    since: int
    from_phase: Phase
    claimant: str | None = None
    """The ID of the workload that room is made for."""
    to: str | None = None
    to_shard: str | None = None
    decision: Decision | None = None
    """Why `to` was chosen."""
    outside_domain: bool = False
    """`to` has come to break its `max_per_domain` or its gang's `together_by`."""
    hardware: Hardware = NO_HARDWARE
    """What it gets on `to`."""
    usage: Amounts = {}
    """What it used when the move began, for the time in which no report lists it."""


class Resize(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    resources: Amounts
    """The new amount of each resource that it names."""
    arrival: int
    """Its own place in line."""
    since: int
    """When it was asked for, or once it is under way, when it began."""
    wait: Wait | None = None
    """Why it waits, as its latest event said. It is None until a round has tried it."""
    before: Amounts = {}
    """The workload's size when it began."""
    by_move: bool = False
    """It is to happen at the other end of the move that is under way."""
    is_ordered: bool = False
    """`workload.resizing` was sent."""
    done_at: int | None = None
    """When the provisioner said that it is done."""

    @property
    def awaits_answer(self) -> bool:
        return self.is_ordered and self.done_at is None

    @property
    def is_set_aside(self) -> bool:
        return self.wait is not None and self.wait.reason == WaitReason.SET_ASIDE


class Skip(Struct, frozen=True, gc=False):
    """The workload avoids a target for a while."""

    cause: SkipCause
    until: int


class Refusal(Struct, frozen=True, omit_defaults=True, gc=False):
    """The provisioner would not create, stop or resize it."""

    at: int
    message: str
    ref: str | None = None


class Departure(Struct, frozen=True, omit_defaults=True, gc=False):
    """The workload is leaving a target, whose reports may show it for a while yet."""

    since: int
    size: Amounts
    """With its models, as in `holds`."""
    listed: int = 0
    """How many successive reports of that target have listed it all the same, up to 2."""
    omitted: int = 0
    """How many successive reports of the workload's own target have left it out, up to 2."""
    devices: dict[str, tuple[str, ...]] = {}


class Restraint(Struct, frozen=True, gc=False):
    """A victim of reclaim may not evict others yet, or queues could evict each other for ever."""

    since_seq: int
    claimant: str
    """The key of the workload that it was evicted for."""


class Workload(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """
    waiting ─┬─────────────────► placed ─► running ─┬─► evicting ─► (stopped) ─► waiting
             ├─► probing ──────► ▲  │               └─► lost ─────► (listed) ──► running
             └─► nominated ────► ┘  └─► (refused) ─► waiting

    Any phase can end in `released`, and one with no place can be adopted straight into `placed`.
    """

    key: str
    request: Request
    arrival: int
    """Its place in line, which it keeps when it is evicted."""
    phase: Phase
    seq: int = 0
    """The `seq` of its latest event."""
    changed_at: int = 0
    """The time of its latest event."""
    attempt: int = 0
    target: str | None = None
    size: Amounts = {}
    """It is set when the workload comes to hold a target, and cleared when it waits again."""
    reported: Amounts = {}
    """The part of its size that came from reports. It is remembered while the workload waits."""
    resized: Amounts = {}
    """What resizes have made of its request, which is kept as it was sent."""
    resize: Resize | None = None
    """The one under way."""
    next_resize: Resize | None = None
    """The one that waits."""
    in_stores: Amounts = {}
    """What the figures of shared resources already count of it, although it has a new target."""
    is_restart: bool = False
    """It was lost, or its target failed, so it may use the failover reserve until it is up."""
    moved_at: int = 0
    """When it last moved or drifted, or refused to move."""
    hardware: Hardware = NO_HARDWARE
    since: int = 0
    """When it began to hold its target, or was released."""

    wait: Wait | None = None
    """Why it waits, as its latest event said. It is None until a round has tried it."""
    short_since: int | None = None
    """Since when it has waited for capacity."""
    expires_at: int | None = None
    """When its `wait_timeout` runs out. That matters only while it has no place."""
    last_wait: Wait | None = None
    """If it can expire, why it waited before it was last given a target."""
    placement: Placement | None = None
    nomination: Nomination | None = None
    eviction: Eviction | None = None
    """The eviction under way, or the one that cost it its last place."""
    refusal: Refusal | None = None
    release_reason: ReleaseReason | None = None
    failed: bool = False
    """It was released because it finished, and it did not succeed."""
    released_seq: int = 0
    still_listed: bool = False
    """It is released, and the last report of some target lists it."""

    seen: bool = False
    """A report of its target has listed it."""
    missing_since: int | None = None
    overdue: bool = False
    turned_not_ready: bool = False
    """Its target listed it as ready, and has since listed it as not ready."""
    spared_until: int = 0
    """It refused to stop, and is not asked again before this time."""
    overran: bool = False
    """It overran in borrowed room, so it borrows no more until it states another `duration`."""
    restraint: Restraint | None = None
    fault: Fault | None = None
    """A rule failed on its turn, so it is set aside."""
    failures: int = 0
    """How often that has happened since it was last requested or placed."""
    probes: dict[str, bool] = {}
    """The targets that it has an open probe on, and whether each has answered `reserved`."""
    probe_decision: Decision | None = None
    """Why the target that it is probing was chosen."""
    skips: dict[str, Skip] = {}
    departures: dict[str, Departure] = {}
    gone_at: int = 0
    """When this ID was last released or stopped. A report from before then shows the old one."""

    reserved: tuple[str, ...] = ()
    """The targets that hold capacity for it which their reports do not show."""
    watched: tuple[str, ...] = ()
    """The targets whose next report may matter to it, even with the same lists."""

    refs: tuple[str, ...] = ()
    traceparent: str | None = None

    @property
    def id(self) -> str:
        return self.request.id

    @property
    def pods(self) -> Pods:
        return self.request.constraints.pods

    @property
    def ends_at(self) -> int | None:
        """When its `duration` is over, if it has one and is on a target. It may be in the past."""
        if self.request.duration_us is None or self.phase not in PRESENT or not self.placement:
            return None
        return self.placement.at + self.request.duration_us

    def expires_by(self, at: int) -> bool:
        """Whether it is released by then, unless it gets a place."""
        return self.expires_at is not None and self.expires_at <= at and self.phase in PLACELESS

    @property
    def loan(self) -> Loan | None:
        return self.placement.loan if self.placement and self.phase in PRESENT else None

    @property
    def is_guarded(self) -> bool:
        return self.nomination is not None and self.nomination.starving

    @property
    def planned_start(self) -> int | None:
        return self.nomination.planned_start if self.nomination else None

    @property
    def leaves_at(self) -> int | None:
        """When its room is expected back: at the end of its `duration`, or sooner of its loan."""
        ends_at, loan = self.ends_at, self.loan
        return min(ends_at or loan.until, loan.until) if loan else ends_at

    @property
    def turn(self) -> tuple[int, int]:
        """Within a queue, the lowest is served first."""
        return -self.request.priority, self.arrival

    @property
    def eviction_under_way(self) -> Eviction | None:
        return self.eviction if self.phase == "evicting" else None

    @property
    def is_running(self) -> bool:
        """Its phase is `running`, or was when the eviction that is under way began."""
        eviction = self.eviction_under_way
        return (eviction.from_phase if eviction else self.phase) == "running"

    @property
    def has_run(self) -> bool:
        """Whether a report has shown it ready in this attempt."""
        return self.is_running or bool(self.placement and self.placement.was_ready)

    def succeeding(self, released: "Workload") -> Self:
        """This new workload, with what must be remembered of the last one that had its ID."""
        return replace(
            self,
            attempt=released.attempt,
            departures=released.departures,
            gone_at=released.gone_at,
            refs=released.refs,
        )

    def hardware_on(self, target: str) -> Hardware:
        """What it has on its own target, gets at the other end of a move, or had where it left."""
        if self.eviction and self.moving_to == target:
            return self.eviction.hardware
        if self.target == target:
            return self.hardware
        left = self.departures.get(target)
        return Hardware(devices=left.devices) if left and left.devices else NO_HARDWARE

    @property
    def is_archived(self) -> bool:
        """It affects no other workload and no target, so it is kept only in the ledger."""
        return self.phase == "released" and not self.still_listed

    @property
    def moving_to(self) -> str | None:
        return self.eviction.to if self.phase == "evicting" and self.eviction else None

    @property
    def held_targets(self) -> tuple[str, ...]:
        if self.target is None or self.phase not in HOLDING:
            return ()
        to = self.eviction and self.moving_to
        return (self.target, to) if to else (self.target,)

    @property
    def is_overdue(self) -> bool:
        """It became overdue, and no report has listed it since."""
        return self.overdue and self.phase == "placed" and not self.seen

    @property
    def is_staying(self) -> bool:
        """It holds a target, and is not being evicted for good."""
        return self.phase in HOLDING and (self.phase != "evicting" or self.moving_to is not None)

    @property
    def home(self) -> str | None:
        """The target that it will have once a move or an eviction that is under way is done."""
        return (self.moving_to or self.target) if self.is_staying else None
