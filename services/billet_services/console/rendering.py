"""Templates and assets. Whatever a template prints is escaped; a chart escapes its own text."""

from datetime import UTC, datetime
from hashlib import blake2b
from http import HTTPStatus
from importlib.resources import files
from typing import Any

import jinja2
from litestar import Request, Response
from markupsafe import Markup

from billet_scheduling.model.workload import PRESENT
from billet_services import charts, formatting
from billet_services.console import axes, bars, fleet_map, urls, usage_charts, usage_form
from billet_services.console.short_names import short_names
from billet_services.wording import explanations, history, starts, targets, workloads

_REASONS = {
    "queued": "In line, and not yet tried.",
    "paused": "The pool is paused. Resume it to place again.",
    "gated": "It has gates, and holds nothing until it is requested without them.",
    "unknown_queue": "Its queue is missing, or has queues below it. Create it, or name another.",
    "set_aside": "One of Billet's rules failed on its turn. Run billet doctor.",
    "gang_incomplete": "Not all of its gang has been requested. Request the rest.",
    "quota": "It would pass a queue's quota or limit. Raise that, or release a workload.",
    "capacity_unknown": "A target that might take it has no fresh report. Check its agent.",
    "insufficient_capacity": "No target that it may use has room. Free some, or add a target.",
    "no_eligible_target": "Every target is ruled out. Change the request, or a target.",
}
_WHY_INTERRUPTED = {
    "drifted": "it turned up on another target, and Billet had not asked for that",
    "lost": "its target stopped reporting it",
    "target_failed": "its target was declared to have failed",
}
"""For the ways in which a stay can end with no message."""

MEDIA_TYPES = {
    "console.css": "text/css",
    "fleet.css": "text/css",
    "history.css": "text/css",
    "console.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}
ASSETS = {name: (files(__package__) / "static" / name).read_bytes() for name in MEDIA_TYPES}
ASSETS["history.css"] += charts.STYLE.encode()


def _digest(content: bytes) -> str:
    return blake2b(content, digest_size=8).hexdigest()


def _printable(value: object) -> object:
    """Spell out control and invisible characters, which could disguise or reorder a page's text."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return formatting.printable(value) if is_text else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_printable,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters.update(
    added_nodes=formatting.added_nodes,
    age=lambda time: formatting.age(time, datetime.now(UTC)),
    amount=formatting.amount,
    available=formatting.amount_available,
    causes=formatting.causes,
    counted=formatting.counted,
    in_order=formatting.in_order,
    needed=formatting.amount_needed,
    number="{:,}".format,
    percent=formatting.percent,
    pod_set=formatting.pod_set,
    roughly=axes.roughly,
    short_names=short_names,
    shortened=formatting.shortened,
    size=formatting.assignments,
    size_in_pods=formatting.size,
    split=formatting.split,
    time_span=formatting.time_span,
    timestamp=lambda time: formatting.timestamp(time, UTC),
    words=formatting.words,
)
_TEMPLATES.globals.update(
    assets={name: f"/static/{name}?v={_digest(content)}" for name, content in ASSETS.items()},
    bars=bars,
    fleet_map=fleet_map,
    hardware=formatting.hardware,
    usage_charts=usage_charts,
    usage_form=usage_form,
    wording={
        "explanations": explanations,
        "history": history,
        "starts": starts,
        "targets": targets,
        "workloads": workloads,
    },
    UTC=UTC,
    PRESENT=PRESENT,
    PAGE_ROWS=urls.PAGE_ROWS,
    REASONS=_REASONS,
    WHY_INTERRUPTED=_WHY_INTERRUPTED,
)


def render(
    request: Request[Any, Any, Any], page: str, content: dict[str, Any], status: int = HTTPStatus.OK
) -> Response[bytes]:
    """A page, or `304 Not Modified` for a viewer who has it already."""
    body = _TEMPLATES.get_template(f"{page}.html").render(content, page=page).encode()
    headers = {"Cache-Control": "no-cache", "ETag": f'W/"{_digest(body)}"'}
    if status == HTTPStatus.OK and request.headers.get("If-None-Match") == headers["ETag"]:
        body, status = b"", HTTPStatus.NOT_MODIFIED
    return Response(body, status_code=status, media_type="text/html", headers=headers)
