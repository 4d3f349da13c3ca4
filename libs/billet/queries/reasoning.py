"""The replies that explain a decision or predict one."""

from datetime import datetime

from billet.events import Phase
from billet.queries.configuration import ConfigChange
from billet.queries.pool import Summary
from billet.queries.reply import Figures, Number, Reply, Slip
from billet.queries.targets import Broken, Move, Split, TargetView
from billet.queries.workloads import Upcoming, WorkloadView


class Step(Reply, frozen=True, kw_only=True):
    """A step of a decision, and how many targets it left."""

    step: str
    left: int
    message: str


class Decided(Reply, frozen=True, kw_only=True):
    """Why a target won, as recorded at the time."""

    target: str | None
    """The workload may have drifted from it since. None if an earlier version did not record it."""
    at: datetime
    basis: str
    """`current` or `ceiling`."""
    needs_scale_up: bool
    score: float | None
    steps: list[Step]


class Evicted(Reply, frozen=True, kw_only=True):
    """The eviction or move under way, or the one that took the workload off its last target."""

    reason: str
    rule: str
    for_workload: str | None
    to: str | None
    at: datetime


class QuotaStop(Reply, frozen=True, kw_only=True):
    queue: str
    kind: str
    """`quota` or `limit`."""
    resource: str
    bound: Number
    held: Number
    needed: Number


class Verdict(Reply, frozen=True, kw_only=True):
    """One target, with its rank or its causes. Unchecked resources have no figure."""

    target: str
    rank: int | None
    causes: list[str]
    needs_scale_up: bool
    score: float | None
    free: Figures
    free_at_ceiling: Figures
    why: str = ""
    """What `causes` and `free` leave unsaid, such as the labels that do not match."""
    split: list[Split] = []
    """Of what it needs, over the devices, or over the nodes that its pods may use."""
    models: dict[str, str] = {}
    """Those that it would get there."""


class RuledOut(Reply, frozen=True, kw_only=True):
    """Some targets that are ruled out, whatever their room. Several may share a `cause`."""

    cause: str
    count: int
    message: str
    """The words that follow the count."""
    advice: str


class Explanation(Upcoming, frozen=True, kw_only=True):
    """The targets are judged as of now, as if the workload held nothing."""

    needs: Figures
    position: int | None
    """Its place in the line of the whole pool, which has `in_line` workloads."""
    in_line: int
    quotas: list[QuotaStop]
    decision: Decided | None
    eviction: Evicted | None
    victims: list[WorkloadView]
    """The workloads that are being evicted for it."""
    total: int
    fitting: int
    causes: dict[str, int]
    targets: list[Verdict]
    """The best first, then the nearest misses, then the rest."""
    queue_position: int | None = None
    """Its place among the `queue_in_line` of those that are in its own queue."""
    queue_in_line: int = 0
    ruled_out: list[RuledOut] = []
    warnings: list[Slip] = []
    free_by_model: Figures = {}
    """What the eligible targets have free today of each model that it accepts, in its order."""
    time: datetime | None = None


class Staying(WorkloadView, frozen=True, kw_only=True):
    cause: str
    """`turn` if it will move; else `not_movable`, `no_room`, `protected`, `stale` or `paused`."""
    why: str


class Listed(Reply, frozen=True, kw_only=True):
    """A guest that a target's report lists, though Billet holds nothing for it there."""

    workload: str
    cause: str
    """`unknown` (never requested, or released), `left` (but listed since), or `duplicate`."""
    why: str


class Drain(Reply, frozen=True, kw_only=True):
    target: str
    draining: bool
    leaving: list[WorkloadView]
    staying: list[Staying]
    unknown: int
    """How many guests its report lists that were never requested, or were released."""
    listed: list[Listed] = []
    fresh: bool = True
    """False if it has no fresh report, and so may have guests that are not listed."""

    @property
    def is_empty(self) -> bool:
        return not (self.leaving or self.staying or self.unknown or self.listed)


class Outcome(WorkloadView, frozen=True, kw_only=True):
    phase_before: Phase | None
    target_before: str | None


class Refusal(Reply, frozen=True, kw_only=True):
    index: int
    """The position of the message, from 0."""
    reason: str
    message: str


class TargetChange(Reply, frozen=True, kw_only=True):
    name: str
    before: TargetView | None
    after: TargetView | None


class Plan(Reply, frozen=True, kw_only=True):
    workloads: list[Outcome]
    """The workloads that the messages name, then any other that would change."""
    rejected: list[Refusal]
    before: Summary
    after: Summary
    targets: list[TargetChange]
    targets_in_use: int
    """How many targets would have a workload."""
    warnings: list[Slip] = []
    """About what the messages name, as it would be afterwards."""
    config: list[ConfigChange] = []
    """How the configuration would change. Only `plan` gives it."""


class Without(Plan, frozen=True, kw_only=True):
    fits: bool
    """Every workload that Billet knows there would have a place on the rest."""
    unknown: int
    """Guests there that were never requested, or were released, so that they have no size."""


class TargetLoad(Reply, frozen=True, kw_only=True):
    """An open target's load in percent, with the moves that are under way counted as done."""

    target: str
    before: float
    after: float
    resource: str | None
    """Its fullest resource, before."""


class Rebalancing(Reply, frozen=True, kw_only=True):
    """The moves that rebalancing would make now. All of them can be under way at once."""

    enabled: bool
    """Whether the pool's policy makes such moves by itself."""
    by: str
    threshold: float
    moves: list[Move]
    loads: list[TargetLoad]
    gap_before: float
    """The highest load less the lowest, in points."""
    gap_after: float
    broken: list[Broken]
    """What would still be broken afterwards."""
    message: str
    """Why there are no more moves."""


class Room(Reply, frozen=True, kw_only=True):
    count: int | None
    """None if nothing bounds it."""
    limited_by: str | None
    """The resource that runs out first on the most targets, `max_per_domain` or `quota`.

    It is `failover` if the rest of the room is kept for `survive_loss_of`.
    It is `fragmented:<resource>` if devices or nodes run out before the totals do.
    """
    by_resource: dict[str, int]
    """How many would fit if each resource were the only one."""
    targets: int
    """How many targets have room for one or more."""
    by_model: dict[str, int] = {}
    """How many of `count` would get each model, under names such as `gpu:a100`."""


class Fill(Reply, frozen=True, kw_only=True):
    resources: dict[str, str]
    now: Room
    at_ceiling: Room
    fit_against: str
    paused: bool
    quota: QuotaStop | None
    """The tightest quota or limit of the queue."""
    eligible: int
    causes: dict[str, int]
    workloads: list[Outcome]
    """What the request's messages would do first, as in a plan."""
    rejected: list[Refusal]
    ruled_out: list[RuledOut] = []
    warnings: list[Slip] = []
