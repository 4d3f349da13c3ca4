"""What each page of a pool needs. A page asks, and hands the answers to its template."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

import msgspec

from billet import Client, Rejected, subjects
from billet.errors import invalid, quoted
from billet.events import Phase
from billet.queries import Summary
from billet_services.console import asking, fit_form
from billet_services.console.addresses import PAGE_ROWS, choice_in, number_in, offset_in
from billet_services.console.fleet_map import MARKS, Fleet, Focus, lay_out, share_of, spot_of
from billet_services.console.source import Source
from billet_services.formatting import in_order

Answer = TypeVar("Answer")
Content = dict[str, Any]

PHASES: tuple[str, ...] = get_args(Phase)

_HEAD_OF_LINE = 8
_RESOURCE_COLUMNS = 4


@dataclass(frozen=True)
class Visit:
    source: Source
    summary: Summary
    query: Mapping[str, str]
    """What the address holds, in its path or its query."""

    async def ask(self, question: Callable[..., Awaitable[Answer]], *arguments: Hashable) -> Answer:
        return await self.source.ask(self.summary.pool, question, *arguments)

    def text(self, name: str) -> str:
        return self.query.get(name, "").strip()

    @property
    def to_ceiling(self) -> bool:
        return self.summary.fit_against != "current"


async def fleet(visit: Visit) -> Content:
    focus = Focus(
        search=visit.text("q"),
        mark=choice_in(visit.query, "show", MARKS),
        resource=visit.query.get("resource", ""),
        by=visit.query.get("by", ""),
        group=visit.query.get("group", ""),
        block=number_in(visit.query, "block"),
    )
    offset = offset_in(visit.query)
    whole: Fleet
    whole, line, tree = await asyncio.gather(
        visit.ask(asking.fleet, visit.to_ceiling),
        visit.ask(asking.line, 0, _HEAD_OF_LINE),
        visit.ask(Client.queues),
    )
    totals = visit.summary.resources
    in_use_first = sorted(in_order(totals), key=lambda name: not share_of(totals[name], True))
    columns = in_order(in_use_first[:_RESOURCE_COLUMNS])
    if focus.resource in totals and focus.resource not in columns:
        columns[-1] = focus.resource
    return {
        "fleet": whole,
        "focus": focus,
        "map": lay_out(whole, focus),
        "columns": columns,
        "offset": offset,
        "line": line,
        "tree": tree,
    }


async def target(visit: Visit) -> Content:
    name, offset = subjects.dotted_name(visit.query["name"]), offset_in(visit.query)
    matching = await visit.ask(Client.targets, name)
    view = next((one for one in matching.targets if one.name == name), None)
    if view is None:
        raise Rejected("unknown_target", f"this pool has no target {quoted(name)}")
    return {
        "target": view,
        "spot": spot_of(view, to_ceiling=visit.to_ceiling),
        "found": await visit.ask(asking.find, "", None, name, "", offset, PAGE_ROWS),
        "drain": await visit.ask(Client.drain_progress, name) if view.state == "draining" else None,
        "offset": offset,
    }


async def waiting(visit: Visit) -> Content:
    offset = offset_in(visit.query)
    return {"line": await visit.ask(asking.line, offset, PAGE_ROWS), "offset": offset}


async def workloads(visit: Visit) -> Content:
    phase, offset = choice_in(visit.query, "phase", PHASES), offset_in(visit.query)
    found = await visit.ask(
        asking.find, visit.text("q"), phase or None, "", visit.text("queue"), offset, PAGE_ROWS
    )
    return {"found": found, "phases": PHASES, "offset": offset}


async def workload(visit: Visit) -> Content:
    if not (name := visit.query.get("id")):
        raise invalid("this address names no workload; add ?id= and its ID")
    shown, explanation = await asyncio.gather(
        visit.ask(Client.show, name), visit.ask(asking.explain, name, visit.text("q"))
    )
    request = msgspec.to_builtins(shown.request)
    return {"shown": shown, "explanation": explanation, "request": request}


async def queues(visit: Visit) -> Content:
    return {"tree": await visit.ask(Client.queues), "offset": offset_in(visit.query)}


async def fit(visit: Visit) -> Content:
    sizes = fit_form.sizes_in(visit.query)
    content: Content = {
        "sizes": sizes,
        "resources": in_order({*visit.summary.resources, *visit.summary.default_size, *sizes}),
        "fill": None,
        "fault": None,
    }
    if visit.query:
        try:
            request = msgspec.json.encode(fit_form.request_in(visit.query))
            content["fill"] = await visit.ask(asking.fill, request)
        except Rejected as error:
            content["fault"] = str(error)  # Beside the form, so that what was typed is kept.
    return content
