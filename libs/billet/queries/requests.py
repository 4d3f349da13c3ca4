"""The requests of the queries. An unknown field is rejected, since it is likely a typo."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from billet import limits
from billet.events import Phase
from billet.messages import LabelMatch, LoadMeasure, PodSet, Resources, Strategy

EVERY_POOL = "every-pool"
"""`pools` is answered only under this name, so that a role confined to one pool cannot ask it."""

Count = Annotated[int, Meta(ge=0, le=10**9)]
StayCount = Annotated[int, Meta(ge=1, le=5000)]
TargetState = Literal["ready", "draining", "cordoned", "stale", "unhealthy"]
Problem = Literal["overdue", "listed_twice", "not_ready"]


class _Request(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class NoRequest(_Request, frozen=True):
    """For `pools`, `summary`, `config` and `queues`."""


class StatusRequest(_Request, frozen=True, kw_only=True):
    limit: Count | None = None
    """How many of the workloads or targets of each concern to list."""


class WorkloadsRequest(_Request, frozen=True, kw_only=True):
    limit: Annotated[int, Meta(ge=1)] = limits.PAGE_SIZE
    after: str | None = None
    workload: str | None = None
    """Only the one with this ID."""


class TargetsRequest(_Request, frozen=True, kw_only=True):
    name: str = ""
    """A part of the name."""
    state: TargetState | None = None
    order: Literal["name", "load"] = "name"
    offset: Count = 0
    limit: Count | None = None
    ids: bool = False
    """Also give the IDs that each target lists as ready and as not ready."""


class LineRequest(_Request, frozen=True, kw_only=True):
    offset: Count = 0
    limit: Count | None = None
    estimate: bool = True
    """Without estimated starts, the answer is quicker."""


class FindRequest(_Request, frozen=True, kw_only=True):
    name: str = ""
    """A part of the ID."""
    phases: list[Phase] = []
    """If empty, every phase but `released`."""
    target: str | None = None
    queue: str | None = None
    """The queues below it are included."""
    workloads: list[str] = []
    """If not empty, only those with these IDs."""
    problems: list[Problem] = []
    """If not empty, only those that have one of these."""
    offset: Count = 0
    limit: Count | None = None


class WarningsRequest(_Request, frozen=True, kw_only=True):
    workloads: list[str] = []
    """The IDs of the workloads to check."""
    targets: list[str] = []
    settings: bool = False
    """Also check the pool's policy, and all its queues and targets."""


class MatchRequest(_Request, frozen=True, kw_only=True):
    workload: str
    """An ID, or the end of one."""


class ShowRequest(_Request, frozen=True, kw_only=True):
    workload: str


class ExplainRequest(_Request, frozen=True, kw_only=True):
    workload: str
    target: str = ""
    """A part of the name of the targets to list."""
    limit: Count | None = None
    estimate: bool = True
    """Without estimated starts, the answer is quicker."""


class DrainRequest(_Request, frozen=True, kw_only=True):
    target: str


class PlanRequest(_Request, frozen=True, kw_only=True):
    messages: list[dict[str, Any]]
    """As in a file: a report names its `target`, and a missing `observed_at` is now."""
    strategy: Strategy | None = None


class WithoutRequest(_Request, frozen=True, kw_only=True):
    targets: list[str]
    messages: list[dict[str, Any]] = []
    """The answer assumes that these were applied first."""


class RebalanceRequest(_Request, frozen=True, kw_only=True):
    """What is left out is as in the pool's `rebalance`, or else has its default."""

    by: LoadMeasure | None = None
    threshold: Annotated[float, Meta(ge=0, le=100)] | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 1000
    """Stop once this many workloads would move."""


class FillRequest(_Request, frozen=True, kw_only=True):
    resources: Resources = {}
    selector: LabelMatch = {}
    avoid: LabelMatch = {}
    tolerations: list[str] = []
    group: str | None = None
    spread_by: str | None = None
    max_per_domain: int | None = None
    queue: str | None = None
    """Without a queue, no quota or limit counts."""
    preemptible: bool = False
    pods: list[PodSet] = []
    without: list[str] = []
    """The answer assumes that these targets are lost, and their workloads placed again."""
    messages: list[dict[str, Any]] = []
    """The answer assumes that these were applied first."""


class HistoryRequest(_Request, frozen=True, kw_only=True):
    workload: str
    only_in_queues: list[str] = []
    """If not empty, only the stays in exactly these queues."""
    after: str | None = None
    limit: StayCount = 1000


class _PeriodRequest(_Request, frozen=True, kw_only=True):
    since: str | None = None
    """A date, a time, or a duration before now. With no offset it is UTC. By default it is 30 days
    before `until`."""
    until: str | None = None
    """It is not included. By default it is now."""
    queue: str | None = None
    """The queues below it are included."""
    only_in_queues: list[str] = []
    """If not empty, only the stays in exactly these queues."""


class StaysRequest(_PeriodRequest, frozen=True, kw_only=True):
    interrupted: bool = False
    """Only those that an eviction, a move, a drift, a loss or a failover ended in the period."""
    after: str | None = None
    limit: StayCount = 1000


class UsageRequest(_PeriodRequest, frozen=True, kw_only=True):
    by: str = "queue"
    """`queue`, `target`, `model`, `workload` or `metadata.KEY`."""
    step: str | None = None
    """A duration. With it, each row has a series over time."""
    offset: Count = 0
    limit: Count | None = None


class ForecastRequest(_Request, frozen=True, kw_only=True):
    until: str | None = None
    """A date, or a duration from now, up to which the pool should last."""
