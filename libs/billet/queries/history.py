"""The replies about a pool's past, and about where it is heading."""

from datetime import date, datetime

from billet.queries.reply import Figures, Number, Reply
from billet.queries.workloads import Requested


class Stay(Reply, frozen=True, kw_only=True):
    """The time that a workload spent on one target, at one size and on the same terms."""

    stay: int
    """Its own number. A workload's later stays have higher ones."""
    workload: str
    arrival: int
    """The same in every stay of one workload, and higher once its ID is used again."""
    attempt: int
    queue: str
    gang: str | None
    target: str
    resources: dict[str, str]
    models: dict[str, str]
    request: Requested
    """As it stood when the stay began."""
    requested_at: datetime
    began_at: datetime
    began_by: str
    """`placed`, `adopted` or `found`, or else the `ended_by` of the stay before."""
    waited_s: float | None
    """The time since its request, if this is its first placement."""
    ready_at: datetime | None
    ended_at: datetime | None
    ended_by: str | None
    """`released`, `evicted`, `stopped`, `refused`, `lost` or `target_failed`. Or, if the attempt
    goes on in another stay: `moved`, `drifted`, `resized` or `changed`. Either end of a stay is
    `unrecorded` if it fell within the upgrade that began history."""
    reason: str | None = None
    """That of the release, the eviction or the move. For a resize, `requested` or `reported`."""
    message: str | None = None
    """The rule that allowed the eviction or the move, the words of a refusal, or what changed."""
    for_workload: str | None = None
    to: str | None = None
    """The target that it went straight to."""
    ordered_at: datetime | None = None
    """When it was told to stop or to move."""
    failed: bool = False


class Stays(Reply, frozen=True, kw_only=True):
    time: datetime
    stays: list[Stay]
    next: str | None
    """If there are more, what to give as `after`."""


class WaitTimes(Reply, frozen=True, kw_only=True):
    """From request to first placement, of the workloads that were first placed in the period."""

    count: int
    median_s: float
    p95_s: float


class UsageRow(Reply, frozen=True, kw_only=True):
    """Its figures are resource-hours, in the resource's own unit: core-hours, byte-hours."""

    name: str | None
    """None for the stays that have no model, or lack the key of `metadata`, and for the total."""
    hours: Figures
    lost_hours: Figures
    """The part of `hours` that was spent in attempts which ended in an eviction."""
    evictions: int
    waits: WaitTimes | None
    series: dict[str, list[float]] = {}
    """For each resource, the mean amount that was held in each of the reply's `steps`."""


class UsageReport(Reply, frozen=True, kw_only=True):
    since: datetime
    until: datetime
    """It is no later than now."""
    complete_since: datetime | None
    """Set if history is whole only from a time after `since`: an upgrade, or its retention."""
    by: str
    total: UsageRow
    groups: int
    """How many rows there are without `offset` and `limit`."""
    rows: list[UsageRow]
    """The largest first, by their greatest share of any resource."""
    steps: list[datetime] = []
    """When each step of the series begins. The last ends at `until`."""


class Projected(Reply, frozen=True, kw_only=True):
    """The busiest hour of one day, as the trend has it."""

    day: date
    low: float
    expected: float
    high: float


class RunOut(Reply, frozen=True, kw_only=True):
    """When a resource reaches one limit. A date is None if it is not within three years."""

    limit: Number
    reached: bool
    """It is at the limit now. There are then no dates."""
    days_at_limit: int
    """On how many of the reply's `days` the busiest hour reached it, to within 1%."""
    earliest: date | None
    expected: date | None
    latest: date | None
    targets_to_add: int | None
    """How many typical targets would make it last to `until`, at the high end of the range.

    It is None without `until`, with too little history, and for a shared resource. With an
    `unsteady` trend it is None in place of 0.
    """


class ResourceForecast(Reply, frozen=True, kw_only=True):
    resource: str
    """A model has one of its own, under a name such as `gpu:a100`."""
    taken: Number
    """Now, with what the targets report beyond Billet's workloads."""
    trend: str
    """`growing`, `flat`, `falling`, `too_little_history`, or `unsteady` if no straight line fits.

    The first gives dates. So does the last, if its latest days grow.
    """
    per_day: float | None
    """If it is `unsteady`, the growth of its latest days, or None."""
    peaks: list[float]
    """What was taken in the busiest hour of each of the reply's `days`."""
    projected: list[Projected]
    """From the first of `days` on. It goes past today only if there is growth, and then past
    the dates below. If those are far off, it has only the busiest day of each week."""
    target_size: Number | None
    """What a typical target has of it: the median of their ceilings."""
    at_ceiling: RunOut
    keeping_reserve: RunOut | None
    """With room left to lose the largest domain, if the pool has `survive_loss_of`."""

    @property
    def first_limit(self) -> RunOut:
        return self.keeping_reserve or self.at_ceiling


class Forecast(Reply, frozen=True, kw_only=True):
    """Days are those of UTC."""

    time: datetime
    days: list[date]
    """The whole days of history that it rests on: up to the last 30."""
    days_needed: int
    until: date | None
    survive_loss_of: str | None
    resources: list[ResourceForecast]
    targets_to_add: int | None
    """The most that any resource needs, with the models of one resource added up.

    0 does not mean that all is well: see each one's `trend`, `reached` and `days_at_limit`, and
    the dates of a shared resource.
    """
