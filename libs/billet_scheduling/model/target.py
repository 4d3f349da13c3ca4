"""A target: what the operator says of it, and what its agent last saw."""

from collections.abc import Collection

from msgspec import Struct

from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.taints import untolerated
from billet_scheduling.model.time import MINUTE
from billet_scheduling.model.workload import UNCONSTRAINED, Constraints, PodSet

CLOCK_SKEW_US = MINUTE
"""How far ahead of the clock a report may be dated."""


class TargetConfig(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """`target.configured`, checked."""

    name: str
    shard: str
    labels: dict[str, str] = {}
    taints: frozenset[str] = frozenset()
    schedulable: bool = True
    probe: bool = False
    ceiling: Amounts = {}
    headroom: Amounts = {}
    overcommit: dict[str, int] = {}


class NodeGroup(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    name: str
    labels: dict[str, str] = {}
    taints: frozenset[str] = frozenset()
    capacity: Amounts = {}
    """Of each node."""
    can_add: int = 0
    nodes: dict[str, Amounts] = {}
    """What is requested on each."""

    @property
    def has_nodes(self) -> bool:
        """Today, or once it has grown."""
        return bool(self.nodes or self.can_add)


class Details(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What a report says of one workload."""

    resources: Amounts = {}
    usage: Amounts = {}
    devices: dict[str, tuple[str, ...]] = {}
    nodes: dict[str, Amounts] = {}
    constraints: Constraints = UNCONSTRAINED
    """This and the next two are for a workload that `adopt_listed` adopts."""
    movable: bool = False
    exact_id: str | None = None
    """Its ID, if that is not all in lower case."""


NO_DETAILS = Details()


class Store(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """A shared resource, as one report saw it."""

    capacity: int = 0
    requested: int = 0
    usage: int = 0
    observed_at: int


class Report(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The figures and lists of a current report. Workloads are named by key."""

    capacity: Amounts = {}
    ceiling: Amounts = {}
    requested: Amounts = {}
    usage: Amounts = {}
    ready: frozenset[str] = frozenset()
    not_ready: dict[str, Amounts] = {}
    """For each such workload, how much of it `requested` already counts."""
    finished: frozenset[str] = frozenset()
    failed: frozenset[str] = frozenset()
    """A part of `finished`."""
    labels: dict[str, str] = {}
    healthy: bool = True
    exact_name: str | None = None
    """The target's name in its own letter case."""
    devices: dict[str, Amounts] = {}
    """For each resource, the share of each device that is in use, from the lowest name up."""
    node_groups: tuple[NodeGroup, ...] = ()
    details: dict[str, Details] = {}
    shared: dict[str, Store] = {}

    @property
    def resource_names(self) -> tuple[Collection[str], ...]:
        totals = (self.capacity, self.ceiling, self.requested, self.usage)
        nodes = (group.capacity for group in self.node_groups)
        sizes = (details.resources for details in self.details.values())
        return (*totals, self.devices, self.shared, *nodes, *sizes)

    @property
    def has_parts(self) -> bool:
        return bool(self.devices or self.node_groups)

    @property
    def listed(self) -> frozenset[str]:
        return self.ready.union(self.not_ready) if self.not_ready else self.ready

    def listing_changes(self, new: "Report") -> tuple[frozenset[str], frozenset[str]]:
        """The keys that only this report lists, and those that only the new one does."""
        if new is self:
            return frozenset(), frozenset()
        before, after = self.listed, new.listed
        return before - after, after - before

    def lists(self, key: str) -> bool:
        return key in self.ready or key in self.not_ready


NO_REPORT = Report()


class Observation(Struct, frozen=True, gc=False):
    """`capacity.reported`, checked. It has no report if collection failed."""

    target: str
    observed_at: int
    report: Report | None
    sent_ns: int = 0
    """When its stream stored it. That orders two reports with the same `observed_at`."""
    down: bool = False


class Target(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    config: TargetConfig
    cordoned: bool = False
    draining: bool = False
    removed: bool = False
    """A removed target is remembered, so that its next report does not register it again."""
    report: Report = NO_REPORT
    """The last current report. It stands while later ones say that collection failed."""
    observed_at: int | None = None
    """When the latest report was observed, even if it says that collection failed."""
    sent_ns: int = 0
    current: bool = False
    down: bool = False
    """The latest report has no figures, but says that the target is unhealthy."""
    ceiling_retry_at: int = 0
    """A scale-up did not come, so its ceiling is not counted until then."""
    failure_refs: tuple[str, ...] = ()
    """The refs of the latest `target.failed` messages, so that a resend restarts nothing."""

    @property
    def name(self) -> str:
        return self.config.name

    @property
    def shard(self) -> str:
        """The name that the provisioner is given for it."""
        if self.config.shard != self.name:
            return self.config.shard
        return self.report.exact_name or self.name

    @property
    def is_healthy(self) -> bool:
        return self.report.healthy and not self.down

    @property
    def is_cordoned(self) -> bool:
        return self.cordoned or not self.config.schedulable

    def label(self, name: str) -> str | None:
        if name == "name":
            return self.name
        return self.config.labels.get(name, self.report.labels.get(name))

    def node_label(self, group: NodeGroup, name: str) -> str | None:
        return group.labels[name] if name in group.labels else self.label(name)

    def selects(self, group: NodeGroup, pod: PodSet) -> bool:
        """Whether a pod's selector matches the nodes of a group."""
        labels = ((self.node_label(group, name), values) for name, values in pod.selector)
        return all(value in values if values else not value for value, values in labels)

    def admits(self, group: NodeGroup, pod: PodSet) -> bool:
        """Whether a pod may use the nodes of a group."""
        return not untolerated(group.taints, pod.tolerations) and self.selects(group, pod)

    def is_dated_ahead(self, now: int) -> bool:
        """Whether its report is dated further ahead than any may be, because the clock fell."""
        return self.observed_at is not None and self.observed_at > now + CLOCK_SKEW_US

    def stale_at(self, ttl_us: int) -> int:
        """The first moment at which it is stale."""
        is_known = self.current or self.down
        return self.observed_at + ttl_us + 1 if is_known and self.observed_at else 0
