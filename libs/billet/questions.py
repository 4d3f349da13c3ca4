"""What a client can ask. Every answer comes from a snapshot, and nothing is written."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any, Literal, TypeVar

import msgspec

from billet import queries
from billet._transport import query_parts
from billet._transport.sender import encoded
from billet.connection import Connection
from billet.errors import Forbidden, Unavailable
from billet.events import Phase
from billet.messages import CapacityReported, LabelMatch, LoadMeasure, Message, PodSet, Strategy
from billet.quantities import Quantity

Reply = TypeVar("Reply")
Planned = Message | tuple[str, CapacityReported] | Mapping[str, object]
"""A message; a report with its target; or a map, as in a file for `billet apply`."""
When = date | str | None
"""A date, which begins at midnight UTC; a `datetime`; or text, such as `2026-11-01` or `30d`."""

_POOLS_TIMEOUT_S = 2.0


class Questions(ABC):
    """The read side of `Client`. A `limit` of None is no limit."""

    connection: Connection
    pool: str

    @abstractmethod
    async def query(self, name: str, request: object, reply_type: type[Reply]) -> Reply:
        """Ask the query service about this pool."""

    async def pools(self) -> list[str]:
        """Every pool that was ever written. A role that is confined to one gets only its own."""
        try:
            reply = await query_parts.ask(
                self.connection, queries.EVERY_POOL, "pools", b"", timeout_s=_POOLS_TIMEOUT_S
            )
        except (Forbidden, Unavailable):
            # Across NATS accounts a refusal looks like silence. This raises if it is an outage.
            await self.query("workloads", {"limit": 1}, msgspec.Raw)
            return [self.pool]
        return msgspec.json.decode(reply, type=queries.Pools).pools

    async def summary(self) -> queries.Summary:
        """The pool's switches, totals and counts."""
        return await self.query("summary", queries.NoRequest(), queries.Summary)

    async def status(self, *, limit: int | None = 5) -> queries.Status:
        """The pool at a glance, and all that needs a person. Each concern names up to `limit`."""
        return await self.query("status", queries.StatusRequest(limit=limit), queries.Status)

    async def config(self) -> queries.Config:
        """The pool's policy, configured targets and queues, as the messages that make them."""
        return await self.query("config", queries.NoRequest(), queries.Config)

    async def targets(
        self,
        name: str = "",
        *,
        state: queries.TargetState | None = None,
        order: Literal["name", "load"] = "name",
        offset: int = 0,
        limit: int | None = None,
        ids: bool = False,
    ) -> queries.Targets:
        """The targets whose name contains `name`. By `load`, the fullest come first.

        With `ids`, each has the IDs that its report lists as `ready` and as `not_ready`.
        """
        request = queries.TargetsRequest(
            name=name, state=state, order=order, offset=offset, limit=limit, ids=ids
        )
        return await self.query("targets", request, queries.Targets)

    async def find(
        self,
        name: str = "",
        *,
        phases: Sequence[Phase] = (),
        target: str | None = None,
        queue: str | None = None,
        workloads: Iterable[str] = (),
        problems: Sequence[queries.Problem] = (),
        offset: int = 0,
        limit: int | None = 100,
    ) -> queries.Found:
        """The workloads whose ID contains `name`. Released ones only if `phases` asks for them.

        A `queue` includes those below it. `workloads`, unless it is empty, keeps only those IDs,
        and `problems` only the workloads that have one of them.
        """
        request = queries.FindRequest(
            name=name,
            phases=list(phases),
            target=target,
            queue=queue,
            workloads=list(workloads),
            problems=list(problems),
            offset=offset,
            limit=limit,
        )
        return await self.query("find", request, queries.Found)

    async def match(self, workload: str) -> queries.Matches:
        """The workload with this ID if there is one, or else those whose IDs end with it."""
        return await self.query("match", queries.MatchRequest(workload=workload), queries.Matches)

    async def line(
        self, *, offset: int = 0, limit: int | None = 100, estimate: bool = True
    ) -> queries.Line:
        """The waiting workloads, in the order in which they would be served if all fitted."""
        request = queries.LineRequest(offset=offset, limit=limit, estimate=estimate)
        return await self.query("line", request, queries.Line)

    async def queues(self) -> queries.Queues:
        """The queue tree, with quota, fair share, allocation and demand."""
        return await self.query("queues", queries.NoRequest(), queries.Queues)

    async def show(self, workload: str) -> queries.Shown:
        """A workload's intent beside reality. Raises `Rejected` for an unknown ID."""
        return await self.query("show", queries.ShowRequest(workload=workload), queries.Shown)

    async def explain(
        self, workload: str, *, target: str = "", limit: int | None = 20, estimate: bool = True
    ) -> queries.Explanation:
        """Why a workload waits or went where it did, with the targets whose name has `target`."""
        request = queries.ExplainRequest(
            workload=workload, target=target, limit=limit, estimate=estimate
        )
        return await self.query("explain", request, queries.Explanation)

    async def warnings(
        self, workloads: Iterable[str] = (), *, targets: Iterable[str] = (), settings: bool = False
    ) -> list[queries.Slip]:
        """Likely slips in these workloads and targets, and with `settings` in all the settings."""
        request = queries.WarningsRequest(
            workloads=list(workloads), targets=list(targets), settings=settings
        )
        return (await self.query("warnings", request, queries.Warnings)).warnings

    async def drain_progress(self, target: str) -> queries.Drain:
        """What is leaving a target, and what a drain cannot move and why. It starts no drain."""
        return await self.query("drain", queries.DrainRequest(target=target), queries.Drain)

    async def plan(
        self, messages: Iterable[Planned], *, strategy: Strategy | None = None
    ) -> queries.Plan:
        """What sending these messages would do. `strategy` overrides the pool's and theirs."""
        request = queries.PlanRequest(messages=_documents(messages), strategy=strategy)
        return await self.query("plan", request, queries.Plan)

    async def without(self, *targets: str, after: Iterable[Planned] = ()) -> queries.Without:
        """Whether the workloads of these targets would fit on the rest, `after` some messages."""
        request = queries.WithoutRequest(targets=list(targets), messages=_documents(after))
        return await self.query("without", request, queries.Without)

    async def rebalance(
        self, *, by: LoadMeasure | None = None, threshold: float | None = None, limit: int = 1000
    ) -> queries.Rebalancing:
        """The moves that would mend broken constraints and even out the load. It starts none.

        `by` and `threshold` override the pool's `rebalance`. It stops once `limit` workloads
        would move. To have them made, pass the reply's `moves` to `move_all`.
        """
        request = queries.RebalanceRequest(by=by, threshold=threshold, limit=limit)
        return await self.query("rebalance", request, queries.Rebalancing)

    async def fill(
        self,
        resources: Mapping[str, Quantity] | None = None,
        *,
        pods: Sequence[PodSet] = (),
        selector: LabelMatch | None = None,
        avoid: LabelMatch | None = None,
        tolerations: Sequence[str] = (),
        group: str | None = None,
        spread_by: str | None = None,
        max_per_domain: int | None = None,
        queue: str | None = None,
        preemptible: bool = False,
        without: Sequence[str] = (),
        after: Iterable[Planned] = (),
    ) -> queries.Fill:
        """How many more workloads like this fit, with nobody evicted, `after` some messages.

        Its size is `resources` plus all its `pods`. Quotas and limits count only if a `queue` is
        given. The targets in `without` are taken as lost, and their workloads as placed again.
        """
        request = queries.FillRequest(
            resources=dict(resources or {}),
            pods=list(pods),
            selector=selector or {},
            avoid=avoid or {},
            tolerations=list(tolerations),
            group=group,
            spread_by=spread_by,
            max_per_domain=max_per_domain,
            queue=queue,
            preemptible=preemptible,
            without=[without] if isinstance(without, str) else list(without),
            messages=_documents(after),
        )
        return await self.query("fill", request, queries.Fill)

    async def history(
        self, workload: str, *, after: str | None = None, limit: int = 1000
    ) -> queries.Stays:
        """A page of the stays of this ID, the newest first. Raises `Rejected` for an unknown ID."""
        request = queries.HistoryRequest(workload=workload, after=after, limit=limit)
        return await self.query("history", request, queries.Stays)

    async def stays(
        self,
        *,
        since: When = None,
        until: When = None,
        queue: str | None = None,
        interrupted: bool = False,
        after: str | None = None,
        limit: int = 1000,
    ) -> queries.Stays:
        """A page of the stays that reach into a period: the open ones, then the latest to end.

        With `interrupted`, only those that an eviction, a move, a drift, a loss or a failover ended
        in the period. A stay that ends between two pages may be on both.
        """
        request = queries.StaysRequest(
            since=_text_of(since),
            until=_text_of(until),
            queue=queue,
            interrupted=interrupted,
            after=after,
            limit=limit,
        )
        return await self.query("stays", request, queries.Stays)

    async def all_stays(
        self, *, since: When = None, until: When = None, queue: str | None = None
    ) -> list[queries.Stay]:
        """Every stay that reaches into a period, once, in the order in which they began."""
        found: dict[int, queries.Stay] = {}
        after = None
        while True:
            page = await self.stays(since=since, until=until, queue=queue, after=after)
            found |= {stay.stay: stay for stay in page.stays}
            if (after := page.next) is None:
                return [found[number] for number in sorted(found)]

    async def usage(
        self,
        *,
        since: When = None,
        until: When = None,
        by: str = "queue",
        queue: str | None = None,
        step: str | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> queries.UsageReport:
        """Resource-hours, waits and hours lost to evictions, in the last 30 days or another period.

        `by` is `queue`, `target`, `model`, `workload` or `metadata.KEY`. A `queue` includes those
        below it. With a `step`, such as `1d`, each row also has a series over time.
        """
        request = queries.UsageRequest(
            since=_text_of(since),
            until=_text_of(until),
            by=by,
            queue=queue,
            step=step,
            offset=offset,
            limit=limit,
        )
        return await self.query("usage", request, queries.UsageReport)

    async def forecast(self, *, until: When = None) -> queries.Forecast:
        """When each resource runs out, and how many targets to add to last `until` a date."""
        request = queries.ForecastRequest(until=_text_of(until))
        return await self.query("forecast", request, queries.Forecast)


def _text_of(when: When) -> str | None:
    """As elsewhere in Python, a `datetime` with no zone is in local time."""
    if isinstance(when, datetime):
        return when.astimezone().isoformat()
    return when.isoformat() if isinstance(when, date) else when


def _documents(messages: Iterable[Planned]) -> list[dict[str, Any]]:
    return [
        _document(one[1]) | {"target": one[0]} if isinstance(one, tuple) else _document(one)
        for one in messages
    ]


def _document(message: Message | Mapping[str, object]) -> dict[str, Any]:
    data = encoded(dict(message) if isinstance(message, Mapping) else message)
    return msgspec.json.decode(data, type=dict[str, Any])
