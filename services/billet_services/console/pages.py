"""The pages of a pool as it is now. Each runs its queries and returns its template's content."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, get_args

import msgspec

from billet import BilletError, Client, Rejected, subjects
from billet.errors import invalid, quoted
from billet.events import Phase
from billet.queries import (
    Fill,
    FillRequest,
    Found,
    Line,
    Problem,
    Slip,
    Stays,
    Targets,
    Upcoming,
)
from billet_scheduling.model.workload import PLACELESS
from billet_services.console import columns, fit_form
from billet_services.console.context import Answer, Content, PageContext
from billet_services.console.fleet_map import MARKS, Fleet, MapOptions, lay_out, tile_of
from billet_services.console.urls import PAGE_ROWS, choice_in, number_in, offset_in
from billet_services.formatting import in_order

PHASES: tuple[str, ...] = get_args(Phase)
PROBLEMS: tuple[str, ...] = get_args(Problem)

_AFFECTED_SHOWN = 3
_WAITING_SHOWN = 8
_NOMINATED_SHOWN = 10
_VERDICTS_SHOWN = 10
_EVICTIONS_SHOWN = 5


async def fleet(context: PageContext) -> Content:
    options = MapOptions(
        search=context.text("q"),
        mark=choice_in(context.query, "show", MARKS),
        resource=context.query.get("resource", ""),
        by=context.query.get("by", ""),
        group=context.query.get("group", ""),
        block=number_in(context.query, "block"),
    )
    offset = offset_in(context.query)
    (whole, pool), status, line, tree, evictions = await asyncio.gather(
        context.ask(_whole_fleet, context.to_ceiling),
        context.ask(_if_supported, Client.status, limit=_AFFECTED_SHOWN),
        context.ask(_without_estimates, Client.line, limit=_WAITING_SHOWN),
        context.ask(Client.queues),
        context.ask(
            _if_supported, Client.stays, since="7d", interrupted=True, limit=_EVICTIONS_SHOWN
        ),
    )
    concerns = status.concerns if status else []
    warnings = await _warnings(context, (), settings=True)
    return {
        "concerns": concerns,
        "fleet": whole,
        "pool": pool,
        "options": options,
        "map": lay_out(whole, options),
        "columns": columns.of_fleet(context.summary, whole, line, options.resource),
        "shared_resource": columns.of_queues(tree, options.resource),
        "offset": offset,
        "line": line,
        "tree": tree,
        "evictions": evictions.stays if evictions else [],
        # An action that was set aside is among the concerns.
        "warnings": [slip for slip in warnings if not (concerns and slip.code == "set_aside")],
    }


async def _if_supported(
    client: Client, question: Callable[..., Awaitable[Answer]], *args: Any, **kwargs: Any
) -> Answer | None:
    """None if the query is rejected, as it is by an earlier version of Billet that lacks it."""
    try:
        return await question(client, *args, **kwargs)
    except Rejected:
        return None


async def _without_estimates(
    client: Client, question: Callable[..., Awaitable[Answer]], *args: Any, **kwargs: Any
) -> Answer:
    try:
        return await question(client, *args, estimate=False, **kwargs)
    except Rejected as error:
        if error.reason != "invalid":
            raise
        return await question(client, *args, **kwargs)  # An earlier version lacks the field.


async def _estimates(
    context: PageContext,
    question: Callable[..., Awaitable[Line | Upcoming]],
    *args: Hashable,
    **kwargs: Hashable,
) -> dict[str, Upcoming]:
    """The latest estimates, by workload. Empty if they fail, or have not come in time."""
    try:
        reply = await context.sources.estimates.ask(context.summary.pool, question, *args, **kwargs)
    except BilletError:
        return {}
    if reply is None:
        return {}
    rows = reply.workloads if isinstance(reply, Line) else [reply]
    return {row.workload: row for row in rows}


def _ids_in(listed: Line | Found) -> tuple[str, ...]:
    return tuple(row.workload for row in listed.workloads)


async def _warnings(context: PageContext, ids: tuple[str, ...], **others: Hashable) -> list[Slip]:
    return await context.ask(_if_supported, Client.warnings, ids, **others) or []


async def _whole_fleet(client: Client, to_ceiling: bool) -> tuple[Fleet, Targets]:
    """Fetch every target, so that all searches, groupings and pages can share one query."""
    pool = await client.targets()
    return Fleet.of(pool.targets, to_ceiling=to_ceiling), pool


async def target(context: PageContext) -> Content:
    name, offset = subjects.dotted_name(context.query["name"]), offset_in(context.query)
    matching = await context.ask(Client.targets, name)
    view = next((one for one in matching.targets if one.name == name), None)
    if view is None:
        message = f"this pool has no target {quoted(name)}; it may have been removed"
        raise Rejected("unknown_target", message)
    tile = tile_of(view, to_ceiling=context.to_ceiling)
    found = await context.ask(Client.find, target=name, offset=offset, limit=PAGE_ROWS)
    drain = await context.ask(Client.drain_progress, name) if view.state == "draining" else None
    warnings = await _warnings(context, _ids_in(found), targets=(name,))
    return {
        "target": view,
        "tile": tile,
        "pool": matching,
        "moves": [move for move in matching.moves if name in (move.source, move.to)],
        "found": found,
        "drain": drain,
        "offset": offset,
        "warnings": warnings,
    }


async def waiting(context: PageContext) -> Content:
    offset = offset_in(context.query)
    line, nominated = await asyncio.gather(
        context.ask(_without_estimates, Client.line, offset=offset, limit=PAGE_ROWS),
        context.ask(Client.find, phases=("nominated",), limit=_NOMINATED_SHOWN),
    )
    estimates = {}
    if line.workloads:
        estimates = await _estimates(context, Client.line, offset=offset, limit=PAGE_ROWS)
    return {
        "line": line,
        "nominated": nominated,
        "estimates": estimates,
        "offset": offset,
        "warnings": await _warnings(context, _ids_in(line)),
    }


async def workloads(context: PageContext) -> Content:
    phase, offset = choice_in(context.query, "phase", PHASES), offset_in(context.query)
    problem = choice_in(context.query, "problem", PROBLEMS)
    found = await context.ask(
        Client.find,
        context.text("q"),
        phases=(phase,) if phase else (),
        queue=context.text("queue") or None,
        problems=(problem,) if problem else (),
        offset=offset,
        limit=PAGE_ROWS,
    )
    return {
        "found": found,
        "phases": PHASES,
        "problems": PROBLEMS,
        "offset": offset,
        "warnings": await _warnings(context, _ids_in(found)),
    }


async def workload(context: PageContext) -> Content:
    if not (name := context.query.get("id")):
        raise invalid("this address names no workload; add ?id= and its ID")
    part = context.text("q").lower().removeprefix("name=")
    history = await context.ask(_history, name, context.text("after") or None)
    try:
        shown, explanation = await asyncio.gather(
            context.ask(Client.show, name),
            context.ask(
                _without_estimates, Client.explain, name, target=part, limit=_VERDICTS_SHOWN
            ),
        )
    except Rejected as error:
        if error.reason == "unknown_workload" and history and history.stays:
            return {"template": "forgotten", "history": history}
        raise
    estimates = {}
    if explanation.phase in PLACELESS:
        estimates = await _estimates(context, Client.explain, name, limit=0)
    return {
        "shown": shown,
        "history": history,
        "estimate": estimates.get(shown.workload),
        "explanation": explanation,
        "columns": columns.of_verdicts(explanation),
        "request": msgspec.to_builtins(shown.request),
        "warnings": explanation.warnings,
    }


async def _history(client: Client, workload: str, after: str | None) -> Stays | None:
    try:
        return await client.history(workload, after=after, limit=PAGE_ROWS)
    except Rejected as error:
        if after and error.reason == "invalid":
            raise
        return None  # The ID is unknown, or an earlier version of Billet does not have this query.


async def queues(context: PageContext) -> Content:
    tree = await context.ask(Client.queues)
    return {"tree": tree, "offset": offset_in(context.query), "warnings": tree.warnings}


async def fit(context: PageContext) -> Content:
    sizes, summary = fit_form.sizes_in(context.query), context.summary
    # Only the shared resources are needed. No name has a space, so this matches no target.
    shared = [one.name for one in (await context.ask(Client.targets, " ")).shared]
    content: Content = {
        "sizes": sizes,
        "resources": in_order({*summary.resources, *shared, *summary.default_size, *sizes}),
        "asks_for_pods": _asks_for_pods(context),
        "fill": None,
        "fault": None,
    }
    if context.query:
        try:
            request = fit_form.request_in(context.query)
            content["pods"] = request.pods
            content["fill"] = await context.ask(_fill, msgspec.json.encode(request))
            content["warnings"] = content["fill"].warnings
        except Rejected as error:
            content["fault"] = str(error)  # Shown beside the form, which keeps what was typed.
    return content


def _asks_for_pods(context: PageContext) -> bool:
    """Whether the form has fields for pods. They only matter where some target has nodes."""
    return bool(context.summary.node_groups) or any(map(context.text, fit_form.POD_FIELDS))


async def _fill(client: Client, request: bytes) -> Fill:
    """The request is encoded because it is a part of the cache's key, and so must be hashable."""
    return await client.query("fill", msgspec.json.decode(request, type=FillRequest), Fill)
