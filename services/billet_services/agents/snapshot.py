"""What an agent saw of one target, and the report that it makes. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from typing import NamedTuple

import msgspec

from billet import limits
from billet.errors import BilletError, quoted
from billet.messages import CapacityReported, NodeGroup, Resources, SharedResource, WorkloadDetails
from billet.quantities import format_quantity
from billet.subjects import workload_key

Amounts = dict[str, int]
"""Resource name to thousandths."""

LARGEST_AMOUNT = limits.QUANTITY * 1000


def add(total: Amounts, more: Mapping[str, int], times: int = 1) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount * times


def whole_mebibytes(size_bytes: int) -> int:
    """As an amount, rounded down, so that it is short to write and to read."""
    return (size_bytes >> 20 << 20) * 1000


class SharedAmounts(NamedTuple):
    capacity: int
    requested: int
    usage: int


class State(IntEnum):
    """A workload is in the highest state of any of its parts."""

    FINISHED = 0
    FAILED = 1
    """The part has finished, and did not succeed."""
    IDLE = 2
    """The part exists but runs nothing. The workload can be ready without it."""
    READY = 3
    NOT_READY = 4


@dataclass(slots=True)
class _Listing:
    workload: str
    state: State
    counted: Amounts = field(default_factory=dict)
    details: WorkloadDetails | None = None


@dataclass
class Snapshot:
    """Totals, and the workloads that are in them. `warnings` are for the agent's log."""

    capacity: Amounts = field(default_factory=dict)
    ceiling: Amounts = field(default_factory=dict)
    requested: Amounts = field(default_factory=dict)
    usage: Amounts = field(default_factory=dict)
    shared: dict[str, SharedAmounts] = field(default_factory=dict)
    healthy: bool = True
    exact_name: str | None = None
    node_groups: list[NodeGroup] = field(default_factory=list)
    warnings: set[str] = field(default_factory=set)
    _listings: dict[str, _Listing] = field(default_factory=dict)

    def list_workload(
        self,
        workload: str,
        state: State,
        counted: Mapping[str, int],
        details: WorkloadDetails | None = None,
    ) -> None:
        """List a part of a workload, and leave the totals alone. `details` are of all of it."""
        if len(workload) > limits.WORKLOAD_ID_LENGTH or not workload.isprintable():
            # Billet would reject the whole report, and so one tenant could stop a cluster.
            self.warnings.add(
                f"{quoted(workload)} is not a workload ID, so it is counted but not listed; "
                f"use up to {limits.WORKLOAD_ID_LENGTH} printable characters"
            )
            return
        listing = self._listings.setdefault(workload_key(workload), _Listing(workload, state))
        listing.state = max(listing.state, state)
        add(listing.counted, counted)
        listing.details = details or listing.details

    def report(self, observed_at: datetime, labels: Mapping[str, str]) -> CapacityReported:
        listings = [self._listings[key] for key in sorted(self._listings)]
        starting = [each for each in listings if each.state in (State.IDLE, State.NOT_READY)]
        # The use of an idle resource is 0, which is not the same as unknown.
        usage = {name: used for name, used in self.usage.items() if used or self.capacity.get(name)}
        return CapacityReported(
            observed_at=observed_at,
            capacity=quantities(self.capacity),
            ceiling=quantities(self.ceiling),
            requested=quantities(self.requested),
            usage=quantities(usage, with_zeros=True),
            ready=[each.workload for each in listings if each.state is State.READY],
            not_ready=[each.workload for each in starting],
            counted={each.workload: quantities(each.counted) for each in starting if each.counted},
            finished=[each.workload for each in listings if each.state <= State.FAILED],
            failed=[each.workload for each in listings if each.state is State.FAILED],
            labels=dict(labels),
            healthy=self.healthy,
            exact_name=self.exact_name,
            node_groups=self.node_groups,
            details={each.workload: each.details for each in listings if each.details},
            shared={
                name: SharedResource(**quantities(amounts._asdict(), with_zeros=True))
                for name, amounts in sorted(self.shared.items())
            },
        )


def quantities(amounts: Amounts, *, with_zeros: bool = False) -> Resources:
    # A large cluster's disks add up to more than the contract's 1Pi. Capping supply and demand
    # alike can only make a target look fuller than it is.
    return {
        name: format_quantity(min(amount, LARGEST_AMOUNT))
        for name, amount in sorted(amounts.items())
        if amount or with_zeros
    }


class CollectionFailed(BilletError):
    """An agent cannot read all of a target. `healthy` is false if it is known to be down."""

    def __init__(self, cause: str, *, healthy: bool = True) -> None:
        super().__init__(cause)
        self.healthy = healthy

    def report(self, observed_at: datetime) -> CapacityReported:
        return CapacityReported(observed_at=observed_at, current=False, healthy=self.healthy)


Collected = Snapshot | CollectionFailed


def past_the_limit(report: CapacityReported) -> CollectionFailed | None:
    size = len(msgspec.json.encode(report))
    if size <= limits.MESSAGE_BYTES:
        return None
    return CollectionFailed(
        f"the report has {size:,} bytes, past the limit of {limits.MESSAGE_BYTES // 1024} KiB a "
        f"message ({len(report.ready):,} workloads ready, {len(report.not_ready):,} not ready, "
        f"{len(report.finished):,} finished); delete finished workloads, or shorten their IDs"
    )
