"""From a query's name to its answer."""

from collections.abc import Callable
from typing import Any

import msgspec

from billet import queries
from billet._transport.query_parts import Query
from billet.errors import invalid, quoted
from billet.queries.catalogue import QUERIES, read_request, unreadable_request
from billet.subjects import workload_key
from billet_ledger.cache import revisions
from billet_scheduling.messages.recall import NO_RECALL, Recall
from billet_scheduling.views import drains, explain, fill, queues, targets, waiting_line, workloads
from billet_scheduling.views.config import config
from billet_scheduling.views.dry_run import recall_for_documents
from billet_scheduling.views.plan import plan
from billet_scheduling.views.rebalancing import rebalancing
from billet_scheduling.views.status import status
from billet_scheduling.views.warnings import list_warnings
from billet_scheduling.views.without import without
from billet_services.query import estimates, matches, released, workload_pages
from billet_services.query.history import History
from billet_services.query.snapshots import Snapshot, Snapshots

_READERS: dict[str, Callable[[Snapshot, Any], Any]] = {
    "summary": lambda at, _: targets.summarize(at.pool, targets.target_figures(at.pool)),
    "status": lambda at, request: status(at.pool, request, at.index),
    "config": lambda at, _: config(at.pool),
    "targets": lambda at, request: targets.list_targets(at.pool, request, at.index),
    "find": lambda at, request: workloads.find(at.pool, request, at.waits()),
    "line": lambda at, request: waiting_line.list_line(at.index(), request),
    "queues": lambda at, _: queues.list_queues(at.index()) if at.pool.queues else queues.NO_QUEUES,
    "explain": lambda at, request: explain.explain(at.index(), request),
    "warnings": lambda at, request: list_warnings(at.index(), request),
    "drain": lambda at, request: drains.drain_progress(at.index(), request),
    "fill": lambda at, request: fill.fill(at.index(), request),
}


async def answer(snapshots: Snapshots, history: History, query: Query) -> bytes:
    pool, request = query.pool, _request_of(query)
    match query.name:
        case "workloads":
            return await workload_pages.page(snapshots, pool, request)
        case "match":
            return msgspec.json.encode(await matches.match(snapshots, pool, request))
        case "show":
            return await history.show(pool, request)
        case "history":
            return await history.history(pool, request)
        case "stays":
            return await history.stays(pool, request)
        case "usage":
            return await history.usage(pool, request)
        case "forecast":
            return await history.forecast(pool, request)
        case "pools":
            if pool != queries.EVERY_POOL:
                raise invalid(f"`pools` is about no one pool; ask it of {queries.EVERY_POOL}")
            names = list(await revisions(snapshots.database))
            return msgspec.json.encode(queries.Pools(pools=names))
        case "find" if released.reaches_the_archive(request):
            return await released.find(snapshots, pool, request)
        case "plan":
            return await snapshots.dry_run(pool, plan, request, _recall_for(request))
        case "without":
            return await snapshots.dry_run(pool, without, request, _recall_for(request))
        case "rebalance":
            return await snapshots.dry_run(pool, rebalancing, request)
        case "fill" if request.messages or request.without:
            return await snapshots.dry_run(pool, fill.fill_after, request, _recall_for(request))
    reader = _READERS[query.name]
    recall = _recall_for(request)
    if query.name in ("line", "explain") and request.estimate:
        return await estimates.answer(snapshots, pool, lambda at: reader(at, request), recall)
    return await snapshots.read(pool, lambda at: msgspec.json.encode(reader(at, request)), recall)


def _recall_for(request: object) -> Recall:
    """The archived workloads that a request may be about."""
    match request:
        case queries.ExplainRequest():
            return Recall(frozenset([workload_key(request.workload)]))
        case queries.PlanRequest() | queries.WithoutRequest() | queries.FillRequest():
            return recall_for_documents(request.messages)
    return NO_RECALL


def _request_of(query: Query) -> Any:
    if query.name not in QUERIES:
        raise invalid(f"{quoted(query.name)} is not a query; use one of {', '.join(QUERIES)}")
    try:
        fields = msgspec.json.decode(query.data or b"{}", type=dict[str, Any] | None) or {}
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        raise unreadable_request(query.name, error) from None
    return read_request(query.name, fields)
