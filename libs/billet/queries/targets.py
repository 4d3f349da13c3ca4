"""The replies that describe targets, and where their capacity goes."""

from datetime import datetime

from billet.queries.reply import Figures, Number, Reply, Slip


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
        others = {"stale": not self.fresh, "unhealthy": not self.healthy}
        return [self.state, *(s for s, is_in in others.items() if is_in and s != self.state)]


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
    """Like `moves`, `broken` and `losses`, it is about the whole pool."""
    moves: list[Move] = []
    """Those under way, the oldest first, up to 500."""
    broken: list[Broken] = []
    """Up to 500."""
    survive_loss_of: str | None = None
    losses: list[Loss] = []
    """One for each domain, if the pool has `survive_loss_of`."""
    models: dict[str, Usage] = {}
    """The totals by model, under names such as `gpu:a100`."""
