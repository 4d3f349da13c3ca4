"""The pages of a pool. Each runs its queries and returns the content for its template."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

import msgspec

from billet import Client, Rejected, subjects
from billet.errors import invalid, quoted
from billet.events import Phase
from billet.queries import Concern, Fill, FillRequest, Found, Line, Problem, Slip, Summary, Targets
from billet_services.console import columns, fit_form
from billet_services.console.fleet_map import MARKS, Fleet, MapOptions, lay_out, tile_of
from billet_services.console.query_cache import QueryCache
from billet_services.console.urls import PAGE_ROWS, choice_in, number_in, offset_in
from billet_services.formatting import in_order

Answer = TypeVar("Answer")
Content = dict[str, Any]

PHASES: tuple[str, ...] = get_args(Phase)
PROBLEMS: tuple[str, ...] = get_args(Problem)

_AFFECTED_SHOWN = 3
_WAITING_SHOWN = 8
_VERDICTS_SHOWN = 10


@dataclass(frozen=True)
class PageContext:
    cache: QueryCache
    summary: Summary
    query: Mapping[str, str]
    """The parameters of the URL, from its path and its query string."""

    async def ask(
        self, question: Callable[..., Awaitable[Answer]], *args: Hashable, **kwargs: Hashable
    ) -> Answer:
        return await self.cache.ask(self.summary.pool, question, *args, **kwargs)

    def text(self, name: str) -> str:
        return self.query.get(name, "").strip()

    @property
    def to_ceiling(self) -> bool:
        return self.summary.fit_against != "current"


async def fleet(context: PageContext) -> Content:
    focus = MapOptions(
        search=context.text("q"),
        mark=choice_in(context.query, "show", MARKS),
        resource=context.query.get("resource", ""),
        by=context.query.get("by", ""),
        group=context.query.get("group", ""),
        block=number_in(context.query, "block"),
    )
    offset = offset_in(context.query)
    (whole, pool), concerns, line, tree = await asyncio.gather(
        context.ask(_whole_fleet, context.to_ceiling),
        context.ask(_concerns),
        context.ask(Client.line, limit=_WAITING_SHOWN),
        context.ask(Client.queues),
    )
    warnings = await context.ask(_warnings, (), settings=True)
    return {
        "concerns": concerns,
        "fleet": whole,
        "pool": pool,
        "focus": focus,
        "map": lay_out(whole, focus),
        "columns": columns.of_fleet(context.summary, whole, line, focus.resource),
        "shared_resource": columns.of_queues(tree, focus.resource),
        "offset": offset,
        "line": line,
        "tree": tree,
        # An action that was set aside is among the concerns.
        "warnings": [slip for slip in warnings if not (concerns and slip.code == "set_aside")],
    }


async def _concerns(client: Client) -> list[Concern]:
    try:
        return (await client.status(limit=_AFFECTED_SHOWN)).concerns
    except Rejected:
        return []  # An earlier version of Billet does not have this query.


def _ids_in(listed: Line | Found) -> tuple[str, ...]:
    return tuple(row.workload for row in listed.workloads)


async def _warnings(client: Client, ids: tuple[str, ...], **others: Any) -> list[Slip]:
    try:
        return await client.warnings(ids, **others)
    except Rejected:
        return []  # An earlier version of Billet does not have this query.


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
    warnings = await context.ask(_warnings, _ids_in(found), targets=(name,))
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
    line = await context.ask(Client.line, offset=offset, limit=PAGE_ROWS)
    return {"line": line, "offset": offset, "warnings": await context.ask(_warnings, _ids_in(line))}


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
        "warnings": await context.ask(_warnings, _ids_in(found)),
    }


async def workload(context: PageContext) -> Content:
    if not (name := context.query.get("id")):
        raise invalid("this address names no workload; add ?id= and its ID")
    part = context.text("q").lower().removeprefix("name=")
    shown, explanation = await asyncio.gather(
        context.ask(Client.show, name),
        context.ask(Client.explain, name, target=part, limit=_VERDICTS_SHOWN),
    )
    return {
        "shown": shown,
        "explanation": explanation,
        "columns": columns.of_verdicts(explanation),
        "request": msgspec.to_builtins(shown.request),
        "warnings": explanation.warnings,
    }


async def queues(context: PageContext) -> Content:
    tree = await context.ask(Client.queues)
    return {"tree": tree, "offset": offset_in(context.query), "warnings": tree.warnings}


async def fit(context: PageContext) -> Content:
    sizes, summary = fit_form.sizes_in(context.query), context.summary
    # No target's name has a space, so no target's figures are worked out.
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
