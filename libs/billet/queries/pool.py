"""The replies that describe a pool as a whole, and its queues."""

from datetime import datetime

from billet.queries.reply import Figures, Number, Reply, Slip
from billet.queries.targets import Usage


class Pools(Reply, frozen=True, kw_only=True):
    pools: list[str]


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


class Warnings(Reply, frozen=True, kw_only=True):
    warnings: list[Slip]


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
